"""What a project's own build does to a cell, apart from what the compiler says."""

import hashlib
from collections.abc import Sequence

from msgspec.structs import replace

from harness.diagnose.controls import explain_refusal
from harness.diagnose.diagnosis import ARCH_CAUSES, Diagnosis, measured
from harness.diagnose.messages import errors_of
from harness.model.builds import Recorded, Stop, StopKind
from harness.model.cells import Cause, Target, sm_number
from harness.model.outcome import Location
from harness.model.results import Result, ToolchainInfo
from harness.support.patterns import deferred

_LIMITS: dict[StopKind, Cause] = {"timeout": "timeout", "out-of-memory": "out-of-memory"}
_READ_THE_LOG = "Read the build's log. It may need a switch in `build_args`, or a package in `packages`."
_NAMES_TARGET = deferred(r"(sm|compute|lto)_\d")


def explain_uncompiled(cell: Result, recorded: Recorded, info: ToolchainInfo) -> Diagnosis:
    if not recorded.stop:
        return Diagnosis("skipped", why=recorded.left_out)
    diagnosis = _explain_stop(recorded.stop, cell.target, info)
    digest = hashlib.sha256(f"{diagnosis.cause} {diagnosis.why}".encode()).hexdigest()[:12]
    return replace(diagnosis, fingerprint=digest if diagnosis.status == "fail" else None)


def _explain_stop(stop: Stop, card: Target, info: ToolchainInfo) -> Diagnosis:
    location = Location(stop.file, stop.line) if stop.file else None
    message = stop.message.rstrip(".")
    if stop.kind == "refused-target":
        assert stop.target
        refusal = explain_refusal(info, stop.target, None)
        if stop.target == card:
            return refusal
        return replace(
            refusal,
            status="fail",
            why=f"the build names {stop.target}, and {refusal.why}",
            location=location,
            statements=(measured(f"This toolkit refuses {stop.target}, whatever the card."), *refusal.statements),
            fix=f"Have the build name {stop.target} only for the toolkits that have it.",
        )
    if stop.kind == "refuses":
        fix = "If that is meant, declare it with `archmatrix accept`, or leave these cells out with `[[exclude]]`."
        return Diagnosis("fail", "build-refuses", f"the build stops: {message}", location=location, fix=fix)
    if stop.kind == "torch-mismatch":
        fix = stop.fix or "Choose another release in `torch`, or leave these cells out with `[[exclude]]`."
        return Diagnosis("unsupported", "torch-mismatch", message, fix=fix)
    why = message if stop.kind in (*_LIMITS, "trouble") else f"the build stops: {message}"
    why += f". {stop.fix.rstrip('.')}" if stop.fix else ""  # some reports show no more than this
    return Diagnosis("error", _LIMITS.get(stop.kind, "unknown"), why, location=location, fix=stop.fix or _READ_THE_LOG)


def in_its_build(diagnosis: Diagnosis, cell: Result, siblings: Sequence[Result]) -> Diagnosis:
    """`siblings` are the cells of its kernel and toolchain. A build may give each card other settings."""
    recorded = cell.recorded
    assert recorded
    unlike = [other for other in siblings if other.outcome and _settings(other) != _settings(cell)]
    if diagnosis.cause == "absent" and unlike:  # the build's macros decide which functions there are, in host code too
        diagnosis = Diagnosis("pass")
    if diagnosis.status == "pass" and cell.outcome and not cell.outcome.functions and sm_number(cell.target):
        diagnosis = replace(diagnosis, why="no device code: it builds, but has no kernel function for this card")
    if diagnosis.cause == "missing-header" and recorded.empty_submodule:
        fix = "Run `git submodule update --init --recursive`"
        why = f"{diagnosis.why}, and the submodule {recorded.empty_submodule} is empty. {fix}"
        return replace(diagnosis, status="error", why=why, fix=f"{fix}.")
    said = []
    passing = next((other for other in unlike if other.outcome and other.outcome.ending == "built"), None)
    if passing and cell.outcome and diagnosis.status == "fail":
        errors = errors_of(cell.outcome, cell.built_for)
        own = " ".join(sorted(_settings(cell) - _settings(passing))) or "nothing more"
        theirs = " ".join(sorted(_settings(passing) - _settings(cell))) or "nothing more"
        said.append(measured(f"The build gives this card {own}, and {passing.target}, for which it builds, {theirs}."))
        if diagnosis.cause in ARCH_CAUSES and errors and not any(error.concerns_toolchain for error in errors):
            why = f"with the settings that the build gives this card: {errors[0].sentence}"
            diagnosis = Diagnosis(
                "fail", "source-error", why, location=diagnosis.location, fingerprint=diagnosis.fingerprint
            )
    if recorded.target and recorded.target != cell.target:
        said.append(measured(f"Of what the build makes, this card runs the code for {recorded.target}."))
    if recorded.command and diagnosis.status not in ("pass", "skipped"):
        said.append(measured(f"The build's command: {recorded.command}"))
    return replace(diagnosis, statements=(*diagnosis.statements, *said))


def _settings(cell: Result) -> set[str]:
    words = cell.recorded.command.split() if cell.recorded and cell.recorded.command else ()
    return {word for word in words if word.startswith("-") and not _NAMES_TARGET.search(word)}
