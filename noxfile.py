# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "charset-normalizer>=3.3",
#   "click>=8.2",
#   "docker>=7.2",
#   "lz4>=4.3",
#   "minijinja>=3.1,<4",
#   "msgspec>=0.21",
#   "nox>=2025.5",
#   "packageurl-python>=0.17.6",
#   "packaging>=24",
#   "psutil>=6",
#   "py-rattler>=0.30,<0.31",
#   "pycxxfilt>=1.1",
#   "pypi-simple>=1.8",
#   "requests>=2.32.2",
#   "rich>=14",
#   "rtoml>=0.12",
#   "tomlkit>=0.13",
#   "uv>=0.9.8",
#   "wcmatch>=10",
#   "zstandard>=0.23",
# ]
# ///
"""`nox -s matrix` builds the examples. The other sessions are for work on archmatrix itself."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))  # so that nothing but nox need be installed

import archmatrix

archmatrix.register_sessions()

PROJECT = nox.project.load_toml("pyproject.toml")
BENCHMARKS = sorted(path.stem for path in Path("benchmarks").glob("[a-z]*.py"))


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


@nox.session(default=False, reuse_venv=True)
def tests(session: nox.Session) -> None:
    """Run the tests. Further arguments go to pytest: `-- -m slow` runs the long ones."""
    install(session, "test")
    # A file to each core, with one compile at a time in each.
    session.run("pytest", "-n", "auto", "--dist", "loadfile", *session.posargs, env={"ARCHMATRIX_JOBS": "1"})


@nox.session(default=False, reuse_venv=True)
def quick(session: nox.Session) -> None:
    """Run the tests that need no toolchain, Docker engine or browser. Further arguments go to pytest."""
    install(session, "test")
    session.run("pytest", "-n", "auto", "-m", "not (slow or compilers or docker or browser)", *session.posargs)


@nox.session(default=False)
def lowest(session: nox.Session) -> None:
    """Run the tests on the lowest version of each dependency that pyproject.toml allows. Arguments go to pytest."""
    tools = nox.project.dependency_groups(PROJECT, "test")
    bounded = [tool for tool in tools if ">=" in tool]
    session.install("uv")
    session.run("uv", "pip", "install", "--resolution=lowest-direct", "-e", ".[cluster]", *bounded)
    session.run("uv", "pip", "install", *tools)  # this keeps what is installed
    # Old releases use what newer Pythons and their own dependencies have since deprecated.
    session.run("pytest", "-W", "ignore::DeprecationWarning", *session.posargs)


@nox.session(default=False, reuse_venv=True)
def lint(session: nox.Session) -> None:
    """Run ruff on everything, and mypy and import-linter on the source."""
    install(session, "test", "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session(default=False, reuse_venv=True)
def tables(session: nox.Session) -> None:
    """Measure every toolkit that can be installed, or those named, and bring harness/facts up to date."""
    install(session)
    session.run("python", "-m", "tools.tables", *session.posargs)


@nox.session(default=False, reuse_venv=True)
def bench(session: nox.Session) -> None:
    """Run a benchmark of benchmarks/ by name, with its arguments. The default is `speed`."""
    name, *arguments = session.posargs or ["speed"]
    if name not in BENCHMARKS:
        session.error(f"There is no benchmark {name!r}. There are: {', '.join(BENCHMARKS)}.")
    install(session, "test")
    session.run("python", "-m", f"benchmarks.{name}", *arguments)
