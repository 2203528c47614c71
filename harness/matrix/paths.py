"""Paths and globs, relative to the matrix."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path


class Places:
    """Makes paths relative to the sources' root, which may be another commit's copy of the matrix's folder."""

    def __init__(self, folder: Path, root: Path) -> None:
        self.folder = folder
        self.root = root
        self._folders: dict[Path, str | None] = {}

    def _relative(self, path: Path) -> str:
        # Links inside the project keep their names. Elsewhere, and before `..`, only the real place has a meaning.
        inside = path.is_relative_to(self.folder) and ".." not in path.parts
        return os.path.relpath(path if inside else os.path.realpath(path), self.folder)

    def has_file(self, relative: str) -> bool:
        return (self.root / relative).is_file()

    def file(self, path: Path) -> str:
        """A linked file keeps its own name, since a compiler looks for its headers beside the link."""
        path = self.folder / path
        return os.path.normpath(f"{self._relative(path.parent)}/{path.name}")

    def existing(self, path: Path) -> str | None:
        """A folder or header. What the other commit lacks, such as a build folder, comes from the work tree."""
        if path not in self._folders:
            absolute = self.folder / path
            relative = self.file(absolute) if absolute.is_file() else self._relative(absolute)
            if (self.root / relative).exists():
                self._folders[path] = relative
            else:
                self._folders[path] = os.path.relpath(absolute.resolve(), self.root) if absolute.exists() else None
        return self._folders[path]

    def matches(self, pattern: str) -> list[str]:
        """The files that a path or glob names. A name that exists is no glob, whatever brackets it has."""
        if Path(pattern).is_absolute():
            pattern = self.file(Path(pattern))
        if self.has_file(pattern):
            return [self.file(Path(pattern))]
        return sorted({self.file(Path(name)) for name in _expand(pattern, self.root) if self.has_file(name)})


def _expand(pattern: str, root: Path) -> Iterator[str]:
    """wcmatch is slow to import, and needed only for classes, a `**` that follows no link, and great depth."""
    if "**" not in pattern and "[" not in pattern and pattern.count("/") < 100:
        return glob.iglob(pattern, root_dir=root)  # noqa: PTH207 (Path.glob takes hidden files)
    from wcmatch import glob as wide

    return wide.iglob(pattern, root_dir=root, flags=wide.GLOBSTAR)


def glob_matcher(pattern: str, *, star_crosses_folders: bool = False) -> Callable[[str], bool]:
    """Tests a whole name. A pattern with no slash may also match the name's last part."""
    from wcmatch import fnmatch, glob

    if star_crosses_folders:
        matcher = fnmatch.compile([pattern, pattern.replace("**/", "")], flags=fnmatch.DOTMATCH)
        return lambda name: matcher.match(name) or ("/" not in pattern and matcher.match(name.rpartition("/")[2]))
    # wcmatch takes the `**` of `src/**.cu` for `*`, and lets no wildcard match `..`.
    spellings = [pattern, re.sub(r"(?<=[^/])\*\*|\*\*(?=[^/])", "*/**/*", pattern)]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.MATCHBASE
    globs = glob.compile([spelling.replace("../", "\0/") for spelling in spellings], flags=flags)
    return lambda name: globs.match(name.replace("../", "\0/"))


def ignore_matcher(pattern: str) -> Callable[[str], bool]:
    """For an item of `ignore`: a path, a folder or a glob."""
    pattern = os.path.normpath(pattern)
    matches, inside = glob_matcher(pattern), glob_matcher(f"{pattern}/**")
    return lambda path: path == pattern or matches(path) or inside(path)


class KernelNames:
    """Finds kernels by their exact name, else by their file's path, else by a glob over both."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths
        self._names: dict[str, list[str]] = {}
        for name, path in paths.items():
            self._names.setdefault(path, []).append(name)

    def find(self, pattern: str, *, star_crosses_folders: bool = False) -> list[str]:
        for text in (pattern, os.path.normpath(pattern)):
            if text in self._paths:
                return [text]
            if text in self._names:
                return self._names[text]
        matches = glob_matcher(os.path.normpath(pattern), star_crosses_folders=star_crosses_folders)
        folder = os.path.normpath(pattern) + "/"
        return [name for name, path in self._paths.items() if matches(path) or matches(name) or path.startswith(folder)]
