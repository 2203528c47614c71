"""The targets that an nvcc command names, and which of them a card would run.

Source: the nvcc manual's "GPU Compilation", and the CUDA programming guide's "Binary Compatibility".
"""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.compilers.arguments import Option
from harness.model.cells import Target, sm_number, sm_suffix, target_order
from harness.support.patterns import deferred

_NAME = deferred(r"(sm|compute|lto)_(\d+[af]?)")


class Code(Struct, frozen=True):
    """One piece of device code."""

    virtual: Target  # what the source is compiled for, which sets __CUDA_ARCH__
    real: Target | None  # what it is assembled for. None: it stays PTX.

    @property
    def label(self) -> str:
        return self.real or self.virtual.replace("sm_", "compute_")


def named_targets(options: Iterable[Option]) -> list[Target]:
    values = (option.value or "" for option in options if option.name in ("arch", "code", "gencode"))
    return list(dict.fromkeys(f"sm_{number}" for value in values for _, number in _NAME.findall(value)))


def codes_of(options: Sequence[Option], card: Target, listed: Sequence[Target], default: Target) -> list[Code]:
    """`listed` and `default` are the toolkit's."""
    codes = []
    for value in (option.value or "" for option in options if option.name == "gencode"):
        arch = re.search(r"arch=\W*\w+?_(\d+[af]?)", value)
        if arch:
            codes += _assembled(f"sm_{arch[1]}", value.replace(arch[0], ""))
    arch_value = next((option.value for option in reversed(options) if option.name == "arch"), None)
    code_values = ",".join(option.value or "" for option in options if option.name == "code")
    if arch_value == "native":
        return [*codes, Code(plain := f"sm_{sm_number(card)}", plain)]
    if arch_value in ("all", "all-major"):
        every = sorted(listed, key=target_order)
        majors = [target for target in every if target.endswith("0") or target == every[0]]
        return [*codes, *(Code(it, it) for it in (every if arch_value == "all" else majors)), Code(majors[-1], None)]
    if not (named := _NAME.search(arch_value or "")):
        return codes or (_assembled(default, code_values) or [Code(default, default), Code(default, None)])
    target = f"sm_{named[2]}"
    if code_values:
        return [*codes, *_assembled(target, code_values)]
    plain = f"sm_{sm_number(target)}"
    return [*codes, Code(target, None), *([] if named[1] == "compute" else [Code(target, target), Code(plain, None)])]


def _assembled(virtual: Target, names: str) -> list[Code]:
    """Code for link-time optimisation is assembled by the link, for the same target."""
    return [Code(virtual, None if kind == "compute" else f"sm_{number}") for kind, number in _NAME.findall(names)]


def code_for(card: Target, codes: Iterable[Code]) -> Code | None:
    """As the driver chooses: machine code before PTX, and the newest of either."""

    def rank(code: Code) -> tuple[bool, int, int]:
        target = code.real or code.virtual
        return code.real is not None, sm_number(target) or 0, ("", "f", "a").index(sm_suffix(target))

    return max((code for code in codes if _runs(card, code)), key=rank, default=None)


def _runs(card: Target, code: Code) -> bool:
    target = code.real or code.virtual
    own, number = sm_number(card) or 0, sm_number(target) or 0
    if sm_suffix(target) == "a":
        return number == own
    return number <= own and (number // 10 == own // 10 or not (code.real or sm_suffix(target)))


def default_target(listed: Sequence[Target]) -> Target:
    """What nvcc builds for when it is given no target: sm_52 from CUDA 11.0, and sm_75, its oldest, from 13.0."""
    return "sm_52" if "sm_52" in listed else min(listed, key=target_order, default="sm_52")
