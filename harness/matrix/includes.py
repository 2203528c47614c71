"""Which headers a project's sources ask for, read without a preprocessor."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.matrix.inputs import MAX_SOURCE_BYTES
from harness.matrix.settings import Settings
from harness.model.cells import Kernel
from harness.support.patterns import deferred

_INCLUDE = deferred(rb'\n[ \t]*#[ \t]*include[ \t]*[<"]([^<>"\n\0]{1,300})[>"]')  # ^ would be tried at every byte


class IncludeScanner:
    """Follows `#include` lines whatever conditions they are under. Reads each file once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[str, list[str]] = {}

    def names_in(self, path: str) -> list[str]:
        if path not in self._names:
            try:
                with (self._root / path).open("rb") as file:
                    text = file.read(MAX_SOURCE_BYTES).removeprefix(b"\xef\xbb\xbf")
            except OSError:  # the compiler will say so
                text = b""
            self._names[path] = [os.fsdecode(name) for name in _INCLUDE.findall(b"\n" + text)]
        return self._names[path]

    def unresolved(self, sources: Iterable[str], folders: Sequence[str]) -> set[str]:
        """The names, asked for by these sources or by their headers, that are not beside them or in `folders`."""
        return self._follow(sources, folders)[1]

    def follow(
        self, sources: Iterable[tuple[str, Settings | Kernel]], further: Sequence[str] = ()
    ) -> tuple[set[str], set[str]]:
        """The files that are reached from each source under its settings, and the names that are not found."""
        by_folders: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for path, settings in sources:
            by_folders[(*settings.include, *further, *settings.system_include)] += [path, *settings.pre_include]
        found = [self._follow(paths, folders) for folders, paths in by_folders.items()]
        return {path for files, _ in found for path in files}, {name for _, names in found for name in names}

    def _follow(self, sources: Iterable[str], folders: Sequence[str]) -> tuple[set[str], set[str]]:
        pending = list(sources)
        seen = set(pending)
        asked: set[tuple[str, str]] = set()
        missing = set()
        while pending:
            path = pending.pop()
            beside = path.rpartition("/")[0] or "."
            for name in self.names_in(path):
                if (beside, name) in asked:
                    continue
                asked.add((beside, name))
                candidates = (os.path.normpath(Path(folder, name)) for folder in (beside, *folders))
                found = next((path for path in candidates if path in seen or self._is_file(path)), None)
                if found is None:
                    missing.add(name)
                elif found not in seen:
                    seen.add(found)
                    pending.append(found)
        return seen, missing

    def _is_file(self, path: str) -> bool:
        return os.path.isfile(self._root / path)  # noqa: PTH113 (Path.is_file raises for a name that is too long)
