"""The cache's files. Each is replaced whole, so runs may share a folder without a lock."""

import contextlib
import io
import os
import zlib
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json

from harness.support.files import write_atomically

Item = TypeVar("Item")


def _path(folder: Path, key: str) -> str:
    """Text, as to make a Path takes longer than to read the file."""
    return f"{folder}/{key[:2]}/{key[2:]}"


def load(folder: Path, key: str, kind: type[Item]) -> list[Item]:
    """Empty where the file is missing, or fails its checksum."""
    entry: Any = tuple[str, list[kind]]  # type: ignore[valid-type]
    try:
        with io.FileIO(_path(folder, key)) as file:
            its_key, items = json.decode(zlib.decompress(file.readall()), type=entry)
    except (OSError, ValueError, zlib.error):
        return []
    return items if its_key == key else []


def store(folder: Path, key: str, items: list[Item]) -> None:
    """An entry holds its own key too."""
    write_atomically(Path(_path(folder, key)), zlib.compress(json.encode((key, items)), 3))


def mark_used(folder: Path, key: str) -> None:
    with contextlib.suppress(OSError):  # a cache may be read-only
        os.utime(_path(folder, key))


def trim(folder: Path, limit: int) -> None:
    """Removes what was used longest ago."""
    files = []
    for path in folder.glob("??/*"):
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, max(status.st_size, status.st_blocks * 512), str(path)))
    size = sum(size for _, size, _ in files)
    for _, its_size, name in sorted(files):
        if size <= limit:
            break
        with contextlib.suppress(OSError):
            Path(name).unlink()
        size -= its_size
