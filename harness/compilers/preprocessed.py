"""A preprocessor's output, without what an edit can change to no effect: blank lines, and the numbers of lines."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from harness.compilers.code_lines import sees_comments
from harness.model.outcome import Location
from harness.support.patterns import deferred

_MARKER = rb'\n# (\d+) "%b((?:[^"\\\n]++|\\.)*+)"([ \d]*+)(?=\n)'
_ANY_MARKER = deferred(_MARKER % b"")
# A raw string may hold blank lines and what looks like a marker, and the others ask for their line after this stage.
_SEES_LINES = deferred(rb'R"|__builtin_(?:LINE|COLUMN)|source_location')
_ASSEMBLER_READS = deferred(rb"\.(?:incbin|include)\b")


class Preprocessed(Struct, frozen=True):
    digest: str
    lines: list[tuple[str, int]]  # the file and number of each of the project's lines that gave code, in order
    sets_warnings: bool  # the project's code makes some warning fatal

    def places_of(self, wanted: set[Location]) -> tuple[tuple[int, Location], ...]:
        """Where in `lines` these are."""
        lines = {(place.file, place.line) for place in wanted}
        return tuple((index, Location(*line)) for index, line in enumerate(self.lines) if line in lines)


def read_preprocessed(text: bytes, locate: Callable[[str], str], installed: Iterable[str]) -> Preprocessed | None:
    """`locate` spells a path as results do. None where the compile depends on more than this text.

    Nearly all of it comes from the `installed` folders, and is taken as it stands.
    """
    elsewhere = b"".join(b"(?!%b/)" % re.escape(os.fsencode(folder)) for folder in installed)
    pieces = re.split(_MARKER % elsewhere, b"\n" + text)
    files = {path: locate(os.fsdecode(path)) for path in set(pieces[2::4])}
    of_toolchain = {path: os.fsencode(f"\0{file} ") for path, file in files.items() if file.startswith("<")}
    seen, lines, last, own = [pieces[0]], [], None, []
    for first, path, flags, section in zip(*(pieces[start::4] for start in (1, 2, 3, 4)), strict=True):
        if name := of_toolchain.get(path):
            seen += name, first, flags, section
            last = None
            continue
        end = included.start() if (included := _ANY_MARKER.search(section)) else len(section)
        own.append(section[:end])
        kind = b"\0%b %d" % (os.fsencode(files[path]), b"3" in flags)  # warnings are off in a system header's macros
        for number, line in enumerate(section[:end].split(b"\n")[1:], int(first)):
            if line.strip():
                seen += b"" if kind == last else kind, b"\n", line.rstrip()
                lines.append((files[path], number))
                last = kind
        if included:
            seen.append(section[end:])
            last = None
    code = b"".join(own)
    if _ASSEMBLER_READS.search(code):
        return None
    if _SEES_LINES.search(code):
        del pieces[2::4]  # the paths, which may be in this compile's scratch folder
        seen.append(b"\0".join(pieces))
    return Preprocessed(hashlib.sha256(b"".join(seen)).hexdigest()[:32], lines, sees_comments(code))
