"""Trivial kernels, which tell a toolchain's failure from the project's."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from harness.engine.units import Unit
from harness.matrix.includes import IncludeScanner
from harness.model.cells import Kernel, Language
from harness.model.outcome import Outcome
from harness.support.patterns import deferred

_KERNEL = "__global__ void control(float *x) { x[threadIdx.x] += 1.0f; }\n"
_CONTROLS: dict[Language, tuple[str, str]] = {
    "cuda": ("control.cu", _KERNEL),
    "c": ("control.c", "float control(float x) { return x + 1.0f; }\n"),
}
_TOOLKIT_HEADER = deferred(r"<cuda>/(?:.*?/)?include/(?:cccl/)?([\w./+-]+)")
_MOST_HEADERS = 3
# The toolkit offers these, so a header that fails under them has a fault of its own.
_OFFERED = deferred(r"-D__CUDA_NO_\w+(=.*)?|-std=c\+\+(17|2\d)")


def control_for(unit: Unit) -> Unit:
    language = unit.kernel.language
    path, text = _CONTROLS[language]
    return Unit(unit.root, Kernel("control", path, language), unit.toolchain, text)


def suspect_headers(unit: Unit, failure: Outcome, includes: IncludeScanner) -> list[str]:
    """Where the first error was raised in a toolkit header, those that might raise it with no help from the kernel."""
    first = failure.diagnostics[0] if failure.diagnostics else None
    if not first or first.stage not in ("preprocessor", "front-end"):
        return []
    place = first.origin or first.location
    raised_in = _TOOLKIT_HEADER.fullmatch(place.file) if place else None
    if not raised_in:
        return []
    header = re.sub(r"\.hpp$", ".h", raised_in[1])  # cuda_fp16.hpp is the inside of cuda_fp16.h
    library = header.partition("/")[0]
    named = [name for name in includes.names_in(unit.kernel.path) if re.match(rf"{re.escape(library)}[/.]", name)]
    return list(dict.fromkeys([*named, header]))[-_MOST_HEADERS:]


def header_control(unit: Unit, header: str) -> Unit:
    """Under the kernel's flags, and with none of the project's files."""
    alone = replace(unit.kernel, name="control", path="control.cu", include=(), system_include=(), pre_include=())
    alone = replace(alone, instantiate=(), rdc=False, link_with=(), link_unlike=(), dropped=())
    return Unit(unit.root, alone, unit.toolchain, f"#include <{header}>\n")


def own_settings(control: Unit) -> dict[str, Unit]:
    """A header's control under each of the project's settings alone, as that is spelt, and under "" with none."""
    kernel, compiler = control.kernel, control.toolchain.compiler
    options = _options(kernel.flags_for(compiler))
    defined = [*(f"-D{macro}" for macro in kernel.define), *map("".join, options)]
    offered = tuple(flag[2:] for flag in defined if flag.startswith("-D") and _OFFERED.fullmatch(flag))
    bare = replace(
        kernel, define=offered, flags=(), std=kernel.std if _OFFERED.fullmatch(f"-std={kernel.std}") else None
    )
    kernels = {f"-D{macro}": replace(bare, define=(*offered, macro)) for macro in kernel.define if macro not in offered}
    if bare.std != kernel.std:
        kernels[f"-std={kernel.std}"] = replace(bare, std=kernel.std)
    for option in options:
        if not _OFFERED.fullmatch("".join(option)):
            kernels[" ".join(option)] = replace(bare, flags=((compiler, option),))
    return {setting: replace(control, kernel=each) for setting, each in ({"": bare} | kernels).items() if kernels}


def _options(words: Sequence[str]) -> list[tuple[str, ...]]:
    """Each flag with its value, which may look like a flag where it is for another tool: `-Xptxas -v`."""
    options: list[tuple[str, ...]] = []
    for word in words:
        awaits_value = options and len(options[-1]) == 1 and re.fullmatch(r"-X[\w-]+|--\w+-options", options[-1][0])
        if options and (awaits_value or not word.startswith("-")):
            options[-1] += (word,)
        else:
            options.append((word,))
    return options


def fails_alike(control: Outcome | None, failure: Outcome | None) -> bool:
    """An inner header may fail alone for reasons of its own."""
    if not control or not failure or control.ending != failure.ending or not control.diagnostics:
        return False
    ours, theirs = control.diagnostics[0], failure.diagnostics[0]
    return (ours.message, ours.origin or ours.location) == (theirs.message, theirs.origin or theirs.location)
