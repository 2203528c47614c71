"""A report's logs. Each is named for its content, so the old report stays whole until the new one replaces it."""

import hashlib
import os
import re
import stat
from functools import cache
from pathlib import Path

from harness.model.cells import CellKey
from harness.model.results import Results
from harness.support.files import write_atomically
from harness.support.patterns import deferred
from harness.support.text import printable

FOLDER = "logs"
OUR_LOG = deferred(rf"{FOLDER}/[\w.+-]+\.[0-9a-f]{{12}}\.log")


def write_log(out: Path, key: CellKey, text: str) -> str | None:
    """Its path within the report. None where the disk will not take it, which must not cost the verdict."""
    content = text.encode(errors="replace")
    slug = re.sub(r"[^A-Za-z0-9_.+-]+", "_", ".".join(key))[-150:].lstrip(".-")
    name = f"{FOLDER}/{slug}{_ending(content)}"
    path = out / name
    try:
        if not path.exists() or path.stat().st_size != len(content):
            write_atomically(path, content)
    except OSError:
        return None
    return name


def logs_of(results: Results) -> set[str]:
    outcomes = [outcome for cell in results.cells for outcome in (cell.outcome, cell.control)]
    outcomes += [probe.outcome for probe in results.probes]
    builds = {cell.recorded.log for cell in results.cells if cell.recorded and cell.recorded.log}
    printed = {each.log for cell in results.cells for each in cell.executions if each.log}
    return builds | printed | {outcome.log for outcome in outcomes if outcome and outcome.log}


def remove_other_logs(out: Path, results: Results) -> None:
    """A log is ours only if its name holds the digest of its content."""
    for name in {f"{FOLDER}/{file.name}" for file in os.scandir(out / FOLDER)} - logs_of(results):
        path = out / name
        is_plain = OUR_LOG.fullmatch(name) and path.is_file() and not path.is_symlink()
        if is_plain and name.endswith(_ending(path.read_bytes())):
            path.unlink()


def _ending(content: bytes) -> str:
    return f".{hashlib.sha256(content).hexdigest()[:12]}.log"


class Logs:
    """Reads only plain files inside the report's folder: a merged results.json could name any path."""

    def __init__(self, out: Path) -> None:
        root = self._root = out.resolve()
        self._is_inside = cache(lambda folder: (root / folder).resolve().is_relative_to(root))

    def read(self, log: str, limit: int) -> str | None:
        """`limit` bytes from its two ends, around a marked cut. None where the report has no such file."""
        path = self._root / log
        try:
            status = path.lstat()
            if not stat.S_ISREG(status.st_mode) or not self._is_inside(log[: log.rfind("/") + 1]):
                return None
            with path.open("rb") as file:
                cut = status.st_size - limit
                content = file.read(limit if cut <= 0 else limit * 3 // 4)
                if cut > 0:
                    file.seek(cut, os.SEEK_CUR)
                    content += f"\n[… {cut:,} bytes cut: see the full log …]\n".encode() + file.read(limit)
        except (OSError, ValueError):
            return None
        return printable(content.decode(errors="replace").replace("\r\n", "\n"), lines=True)
