"""Which backend a run uses."""

from harness.backends.interface import Backend, BackendName
from harness.backends.scratch import Scratch, is_running
from harness.support.docker_client import connect, default_engine_answers, engine_is_remote
from harness.support.errors import EngineError
from harness.toolchains.provider import Provider

_SO_LOCAL = "so the same toolchains run as local processes, without isolation."
ENGINE_UNFIT = f"The Docker engine does not run our containers, {_SO_LOCAL}"


def choose_backend(asked: str) -> tuple[BackendName, str | None]:
    """Also what to tell the user, where `auto` does not mean Docker."""
    if asked != "auto":
        return "local" if asked == "local" else "docker", None
    if default_engine_answers():
        return "docker", None
    try:
        if engine_is_remote():
            return "local", f"The Docker engine is on another machine, {_SO_LOCAL}"
        connect().close()
    except EngineError:
        return "local", f"No Docker engine answers, {_SO_LOCAL}"
    return "docker", None


def open_backend(name: BackendName, provider: Provider, scratch: Scratch) -> Backend:
    if name == "local":
        from harness.backends.local import LocalBackend

        return LocalBackend(provider)
    from harness.backends.containers import DockerBackend

    return DockerBackend(provider, scratch.folder.name, is_running)
