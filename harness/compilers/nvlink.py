"""The device link of relocatable code, where calls across files and shared memory are first checked."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.compilers.workspace import Workspace
from harness.model.cells import Target
from harness.model.command import Command
from harness.support.patterns import deferred

_ERROR = deferred(r"^nvlink (?:error|fatal).*", re.MULTILINE)
_ENTRY = deferred(r"Entry function '([^']+)'", re.IGNORECASE)


def command(cubins: Sequence[Path], target: Target, space: Workspace) -> Command:
    layout = space.layout
    assert layout.nvcc
    folders = (f"{layout.cuda_root}/lib", f"{layout.cuda_root}/lib64", *(each.folder / "lib" for each in space.headers))
    libraries = (*(f"-L{folder}" for folder in folders), "-lcudadevrt")
    nvlink = str(Path(layout.nvcc).with_name("nvlink"))
    return space.command([nvlink, "-m64", f"--arch={target}", *map(str, cubins), *libraries, "-o", str(linked(space))])


def linked(space: Workspace) -> Path:
    return space.folder / "linked.bin"


def concerning(output: str, own: Path, ptx: str, others: Sequence[Path]) -> str | None:
    """A failed link's output without the errors that are other files' alone. None if they all are."""

    def is_others(error: str) -> bool:
        if entry := _ENTRY.search(error):
            return entry[1] not in ptx
        return str(own) not in error and any(str(other) in error for other in others)

    errors = _ERROR.findall(output)
    foreign = set(filter(is_others, errors))
    if foreign and all(error in foreign or "merge_elf failed" in error for error in errors):
        return None
    return "".join(line for line in output.splitlines(keepends=True) if line.rstrip("\n") not in foreign)
