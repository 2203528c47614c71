"""What a compile database does not say, and the build's rules do: its device links, and the headers that it makes."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.matrix.inputs import MAX_DATABASE_BYTES, read_text
from harness.support.patterns import deferred

# The second is CMAKE_INTERMEDIATE_DIR_STRATEGY=SHORT's.
TARGET_FOLDER = r"CMakeFiles/[^/]+\.dir/|\.o/[0-9a-f]{8}/"
_PATH = deferred(r'"([^"]+)"|((?:\$.|\\.|[^\s"])+)')  # as Make and Ninja write one
_NINJA_LINK = deferred(r"^build (.*?): \w+?_(STATIC_LIBRARY|DEVICE)_LINKER__\S*(.*)", re.MULTILINE)


def linked_targets(folders: Iterable[str]) -> dict[str, set[str]]:
    """For each target's object folder, those of its device link. A library's is that of its smallest user."""
    known = {os.path.normpath(folder): folder for folder in folders if re.search(TARGET_FOLDER, folder)}

    def owners(files: Iterable[Path]) -> set[str]:
        return {known[str(folder)] for file in files for folder in file.parents if str(folder) in known}

    paths = [Path(folder) for folder in known]
    rules = [*_make_rules(paths), *_ninja_rules(paths)]
    archives = {output: owners(inputs) for output, inputs in rules if output.suffix == ".a"}
    by_name = {output.name: members for output, members in archives.items()}

    def members_of(file: Path) -> set[str]:
        return archives.get(file) or by_name.get(file.name, set())

    links = {
        output: owners([output, *inputs]).union(*map(members_of, inputs))
        for output, inputs in sorted(rules)
        if output.suffix != ".a"
    }
    own = {folder: members for output, members in links.items() for folder in owners([output])}
    return {
        folder: own.get(folder) or min((each for each in links.values() if folder in each), key=len, default={folder})
        for folder in known.values()
    }


def _make_rules(folders: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """The output and the inputs of each archive and device link. Targets with no CUDA file of their own link too."""
    tops = {top for folder in folders for top in folder.parents if (top / "Makefile").is_file()}
    listed = (_text(top / "CMakeFiles/TargetDirectories.txt").splitlines() for top in tops)
    for folder in {*folders, *(Path(line) for lines in listed for line in lines)}:
        cwd = folder.parent.parent
        if (folder / "dlink.txt").is_file():
            text = " ".join(map(_text, (folder / "dlink.txt", *folder.glob("device*.rsp"))))
            yield folder / "dlink.o", _paths(text, cwd)
        elif (folder / "cmake_clean_target.cmake").is_file():  # only a static library has one
            files = _paths(_text(folder / "link.txt"), cwd)
            yield from [(file, files) for file in files if file.suffix == ".a"][:1]


def _ninja_rules(folders: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    for top in {top for folder in folders for top in folder.parents if (top / "build.ninja").is_file()}:
        for output, _, inputs in _NINJA_LINK.findall(_ninja_text(top)):
            yield _paths(output, top)[0], _paths(inputs.partition(" || ")[0], top)


def _ninja_text(top: Path) -> str:
    """Ninja Multi-Config keeps its rules in further files."""
    files = (top / "build.ninja", top / "CMakeFiles/common.ninja", *top.glob("CMakeFiles/impl-*.ninja"))
    return "\n".join(map(_text, files))


def not_yet_generated(database: Path) -> list[Path]:
    """The outputs of the build's custom commands that do not exist."""
    top = database if database.is_dir() else database.resolve().parent
    rules = re.findall(r"^build (.*?): CUSTOM_COMMAND", _ninja_text(top), re.MULTILINE)
    hashed = re.findall(r"^[0-9a-f]{32} (.+)", _text(top / "CMakeFiles/CMakeRuleHashes.txt"), re.MULTILINE)  # for Make
    outputs = [*(path for rule in rules for path in _paths(rule.partition(" | ")[0], top)), *map(top.joinpath, hashed)]
    return [path for path in outputs if not os.path.lexists(path)]


def _paths(text: str, cwd: Path) -> list[Path]:
    names = (quoted or re.sub(r"[$\\](.)", r"\1", plain) for quoted, plain in _PATH.findall(text))
    return [Path(os.path.normpath(cwd / name)) for name in names]


def _text(path: Path) -> str:
    with contextlib.suppress(ValueError):
        return read_text(path, MAX_DATABASE_BYTES)
    return ""
