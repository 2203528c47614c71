"""Removes what archmatrix put on this machine, and nothing else."""

import contextlib
import os
import shutil
from pathlib import Path

import docker

from harness.support.docker_client import engine_faults
from harness.support.errors import MachineError
from harness.support.files import cache_folder, home
from harness.toolchains.images import our_tags
from harness.toolchains.labels import labels
from harness.toolchains.store import FileLock, store


def no_run() -> FileLock:
    """A run that starts meanwhile waits."""
    guard = FileLock("store")
    if not guard.take():
        raise MachineError(f"Another archmatrix is using {home()}, so nothing was removed. Try again when it ends.")
    return guard


def remove_containers(client: docker.DockerClient) -> int:
    with engine_faults("remove our containers"):
        ours = client.api.containers(all=True, filters={"label": [f"{key}={value}" for key, value in labels().items()]})
        for container in ours:
            try:
                client.api.remove_container(container["Id"], force=True)
            except docker.errors.APIError as error:
                if error.status_code not in (404, 409):  # it is gone, or going, by itself
                    raise
    return len(ours)


def remove_images(client: docker.DockerClient) -> tuple[int, list[str]]:
    """How many went, and those that a container of the user's still has."""
    with engine_faults("remove our images"):
        tags, kept = our_tags(client), []
        for tag in tags:
            try:
                client.images.remove(tag)
            except docker.errors.APIError as error:
                if error.status_code != 409:
                    raise
                kept.append(tag)
    return len(tags) - len(kept), kept


def our_folders() -> list[Path]:
    """Their parents may hold anything of the user's. The store is last, as its lock keeps runs away."""
    return [cache_folder() / "archmatrix-results", home() / "archmatrix-scratch", store()]


def remove_folder(folder: Path) -> int:
    """Returns the bytes freed."""
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    size = sum(path.lstat().st_size for path in files)
    if folder == store():
        _remove_store()
    else:
        shutil.rmtree(folder)
    return size


def _remove_store() -> None:
    locks = store() / "locks"
    for entry in set(store().iterdir()) - {locks}:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    for lock in sorted(locks.iterdir(), key=lambda path: path.name == "store"):
        lock.unlink()
    with contextlib.suppress(OSError):  # a run has begun
        locks.rmdir()
        store().rmdir()
