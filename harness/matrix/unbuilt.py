"""The project's `.cu` files that no group builds, includes or ignores. A green run says nothing about them."""

import contextlib
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.matrix.includes import IncludeScanner
from harness.matrix.paths import ignore_matcher
from harness.model.cells import Kernel
from harness.support.files import is_within
from harness.support.git import GitError, git
from harness.support.patterns import deferred

MOST_NAMED = 30
MOST_LINKED_NAMES = 200_000  # a link may lead to a whole disk
_NOT_SOURCES = {"node_modules", "__pycache__", "site-packages", "CMakeFiles"}
_SIGNS_OF_A_TOOL = {"CMakeCache.txt", "meson-info", "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
_COPIED_BY_SETUPTOOLS = deferred(r"(.*/)?build/(lib|temp|bdist)(\..*)?")


def is_generated(folder: str, names: Iterable[str]) -> bool:
    """Whether a folder with these entries is an environment, or a build's."""
    is_named_so = folder.rpartition("/")[2] in _NOT_SOURCES or _COPIED_BY_SETUPTOOLS.fullmatch(folder)
    return bool(is_named_so or _SIGNS_OF_A_TOOL.intersection(names))


def unbuilt_notes(root: Path, kernels: Iterable[Kernel], ignore: Iterable[str]) -> list[str]:
    """`ignore` holds the patterns of every group."""
    found, unsearched = _kernel_files(root, ignore)
    sources = [(kernel.path, kernel) for kernel in kernels]
    if left := _without(root, found, {path for path, _ in sources}):
        left = _without(root, left, set(filter(_is_kernel, IncludeScanner(root).follow(sources)[0])))
    notes = [f"The linked folder {link} is too large to search for kernels. Add it to `ignore`." for link in unsearched]
    if left:
        count, them = (f"{len(left):,} .cu files", "them") if len(left) > 1 else ("1 .cu file", "it")
        notes.append(f"No group builds {count}: {_named(left)}. Add {them} to `files`, or to `ignore`.")
    return [note.encode(errors="backslashreplace").decode() for note in notes]


def _is_kernel(path: str) -> bool:
    return path.lower().endswith(".cu")


def _without(root: Path, paths: list[str], known: set[str]) -> list[str]:
    """A file may have several names."""
    left = [path for path in paths if path not in known]
    files = {_identity(root, path) for path in known} if left else set()
    return [path for path in left if _identity(root, path) not in files]


def _identity(root: Path, path: str) -> tuple[int, int] | str:
    try:
        status = os.stat(f"{root}/{path}")  # noqa: PTH116 (a project may have thousands)
    except OSError:
        return path
    return status.st_dev, status.st_ino


def _kernel_files(root: Path, ignore: Iterable[str]) -> tuple[list[str], list[str]]:
    """Also the links that were not searched to their end."""
    matchers, by_git = list(map(ignore_matcher, ignore)), _ignored_by_git(root)
    found, unsearched, linked_names = [], set[str](), 0
    searched = [str(root)]  # real paths
    pending = deque([("", "")])  # a folder, and the link that it is behind
    while pending:
        folder, link = pending.popleft()
        entries: dict[str, os.DirEntry[str]] = {}
        with contextlib.suppress(OSError), os.scandir(root / folder) as listing:
            entries = {entry.name: entry for entry in listing if not entry.name.startswith(".")}
        if folder and (is_generated(folder, entries) or "matrix.toml" in entries):  # or another project's
            continue
        if link and (linked_names := linked_names + len(entries)) > MOST_LINKED_NAMES:
            unsearched.add(link)
            continue
        for name, entry in sorted(entries.items()):
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112 (never raises)
            if not is_folder and not _is_kernel(name):
                continue
            path = f"{folder}/{name}" if folder else name
            if path in by_git or any(matches(path) for matches in matchers):
                continue
            if not is_folder:
                found.append(path)
            elif not entry.is_symlink():
                pending.append((path, link))
            elif _is_new(real := os.path.realpath(entry), searched):
                searched.append(real)
                pending.append((path, link or path))
    return sorted(found), sorted(unsearched)


def _is_new(real: str, searched: Sequence[str]) -> bool:
    """Not a folder that is searched under another name, nor one that holds the project."""
    return not is_within(searched[0], real) and not any(is_within(real, other) for other in searched)


def _ignored_by_git(root: Path) -> set[str]:
    try:
        listed = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    except GitError:
        return set()
    return {path.rstrip("/") for path in listed.split("\0")}


def _named(paths: Sequence[str]) -> str:
    """Of too many, the folders with the fewest come first: a forgotten kernel must not drown in a vendored library."""
    if len(paths) <= MOST_NAMED:
        return ", ".join(paths)
    by_top = defaultdict(list)
    for path in paths:
        by_top[path.partition("/")[0]].append(path)
    names: list[str] = []
    groups = sorted(by_top.items(), key=lambda pair: len(pair[1]))
    for top, members in groups[:MOST_NAMED]:
        fits = len(members) <= max(3, MOST_NAMED - len(names))
        names += members if fits else [*members[:3], f"{len(members) - 3:,} more in {top}/"]
    rest = sum(len(members) for _, members in groups[MOST_NAMED:])
    return ", ".join(names) + (f" and {rest:,} more" if rest else "")
