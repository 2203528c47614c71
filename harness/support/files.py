"""Where we keep things, and how we write them."""

import os
import uuid
from pathlib import Path


def home() -> Path:
    """The per-user folder of the toolchains."""
    caches = os.environ.get("XDG_CACHE_HOME", "")  # its specification says to ignore a relative path
    usual = f"{caches if caches.startswith('/') else '~/.cache'}/archmatrix"
    return Path(os.environ.get("ARCHMATRIX_HOME") or usual).expanduser().resolve()


def cache_folder() -> Path:
    """The folder of the result cache."""
    return Path(os.environ.get("ARCHMATRIX_CACHE") or home() / "cache").expanduser().resolve()


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder.rstrip('/')}/")


def write_atomically(path: Path, content: str | bytes, *, mode: int | None = None) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
