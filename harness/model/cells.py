"""What is to be built: kernels, toolchains, targets and the matrix of them. Imports nothing of ours."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec import Struct, field

from harness.model.builds import Build, Recorded, RecordingKey, Recordings

CompilerName: TypeAlias = str  # the name of one in harness/compilers
Language: TypeAlias = Literal["cuda", "c"]
GateRule: TypeAlias = Literal["fail", "hollow", "unsupported", "unexpected-pass"]
DEFAULT_GATE: tuple[GateRule, ...] = ("fail", "hollow")
Cause: TypeAlias = Literal[
    "arch-too-new",
    "arch-removed",
    "arch-rejected",
    "host-compiler",
    "host-platform",
    "toolchain-mismatch",
    "feature-needs-arch",
    "removed-in-arch",
    "feature-needs-toolkit",
    "removed-in-toolkit",
    "compiler-specific",
    "type-unsupported",
    "missing-runtime-symbol",
    "resource-limit",
    "compiler-crash",
    "timeout",
    "out-of-memory",
    "missing-header",
    "build-refuses",
    "source-error",
    "traps",
    "empty",
    "absent",
    "launch-limit",
    "wrong-result",
    "device-fault",
    "no-kernel-image",
    "driver-too-old",
    "torch-mismatch",
    "mixed-toolkits",
    "library-refuses-arch",
    "library-version",
    "not-compat",
    "unknown",
]

Target: TypeAlias = str
"""`sm_80`, `sm_90a`, `sm_100f`, or a `-march` value for a C kernel."""

CellKey: TypeAlias = tuple[str, str, Target]
"""Kernel name, toolchain id and target: unique in a matrix."""

LATEST = "latest"
"""On the `cuda` axis: the newest release that can be installed. Toolchains have the release itself."""

_SM = re.compile(r"sm_(\d+)([af]?)")


@lru_cache(maxsize=1 << 10)
def sm_number(target: Target) -> int | None:
    """90 for `sm_90a`; None for a CPU target."""
    match = _SM.fullmatch(target)
    return int(match[1]) if match else None


def sm_suffix(target: Target) -> str:
    match = _SM.fullmatch(target)
    return match[2] if match else ""


def target_order(target: Target) -> tuple[bool, int, str]:
    """Sort key: GPU targets from old to new, then CPU targets."""
    number = sm_number(target)
    return number is None, number or 0, target


@lru_cache(maxsize=1 << 10)
def version_order(version: str) -> tuple[int, ...]:
    """Sort key under which 12.10 follows 12.9."""
    return tuple(int(part) for part in re.findall(r"\d+", version))


class Supplied(Struct, frozen=True):
    """A toolchain that the user brings: a Docker image, or a toolkit on disk."""

    image: str | None = None
    path: str | None = None  # the toolkit's absolute folder: in the image if there is one, else on this machine
    host_compiler: str | None = None  # likewise


class Host(Struct, frozen=True):
    """What a kernel's host code is built for, and with. With `Toolchain.clang`, gcc supplies only the C++ library."""

    cpu: str = "x86_64"  # a table of facts/hosts.toml
    glibc: str = "2.28"
    gcc: str | None = None  # None: one that suits the toolkit


class Toolchain(Struct, frozen=True):
    id: str
    compiler: CompilerName
    cuda: str | None = None  # "12.9"; None for clang on C kernels
    clang: str | None = None  # "21"
    host: Host = Host()
    supplied: Supplied | None = None

    @property
    def gcc(self) -> str | None:
        """Set only by a `gcc` axis."""
        return self.host.gcc


class Kernel(Struct, frozen=True):
    """A source file with its build settings. Paths are relative to `Matrix.root`, and may leave it through `..`."""

    name: str  # the path, with an `@` suffix where that alone would not be unique
    path: str
    language: Language = "cuda"
    include: tuple[str, ...] = ()
    system_include: tuple[str, ...] = ()
    pre_include: tuple[str, ...] = ()  # `-include`: a path, or a name to find in the include folders
    define: tuple[str, ...] = ()
    std: str | None = None  # None: the one that torch adds, else c++17 for CUDA
    flags: tuple[tuple[CompilerName, tuple[str, ...]], ...] = ()  # each in its own compiler's spelling
    dropped: tuple[tuple[CompilerName, tuple[str, ...]], ...] = ()  # flags of a build file that we do not pass on
    optional_flags: tuple[tuple[str, ...], ...] = ()  # of `flags`: a compile database's, left out where refused
    toolkit_is_system: bool = False  # the build names the toolkit's headers with `-isystem`, which silences them
    packages: tuple[str, ...] = ()
    torch: str | None = None
    instantiate: tuple[str, ...] = ()
    link: Literal["hosted", "freestanding"] = "hosted"
    rdc: bool = False
    link_with: tuple[str, ...] = ()  # under `rdc`: the other sources of its device link
    link_unlike: tuple["Kernel", ...] = ()  # those of `link_with` that are built with other settings than this one
    build: Build | None = None  # set where it stands for a whole build, which is yet to be recorded or has stopped
    recorded: bool = False  # its settings are a recorded command's, and hold what `torch` would add
    device_only: bool = False  # that command has no host pass
    assemble_for: Target | None = None  # its PTX is assembled for this target, where that is newer than its own
    args: tuple[str, ...] | None = None  # set for a check: what its program is started with

    @property
    def is_check(self) -> bool:
        return self.args is not None

    def flags_for(self, compiler: CompilerName) -> tuple[str, ...]:
        return dict(self.flags).get(compiler, ())


class Expectation(Struct, frozen=True):
    cause: Cause | None = None
    reason: str | None = None


class Cell(Struct, frozen=True):
    kernel: Kernel
    toolchain: Toolchain
    target: Target
    expectations: tuple[Expectation, ...] = ()  # every `[[expect]]` that selects this cell
    excluded: str | None = None  # the reason, where an `[[exclude]]` selects it
    recorded: Recorded | None = None  # in a `build` group, whose `target` is the card
    root: Path | None = None  # in the place of `Matrix.root`: the project with the files that its build generated

    @property
    def key(self) -> CellKey:
        return self.kernel.name, self.toolchain.id, self.target

    @property
    def recording(self) -> RecordingKey:
        """Of a build file's cell."""
        assert self.kernel.build
        return self.kernel.build, self.toolchain.id, self.target


class Limits(Struct, frozen=True):
    timeout: float = 900  # seconds, for one compile
    memory: int = 8 << 30  # bytes, for one compile
    probes: int = 500  # extra compiles, for one run


class Mirrors(Struct, frozen=True):
    """Where packages come from. None means the public default."""

    conda: str | None = None
    pypi: str | None = None
    debian: str | None = None


class Release(Struct, frozen=True):
    """The `[release]` table: binaries that must carry code for these targets and cards."""

    files: tuple[str, ...]  # globs, relative to `Matrix.root`
    require: tuple[Target, ...] = ()
    gpus: tuple[str, ...] = ()
    driver: str | None = None


class Matrix(Struct, frozen=True):
    path: Path  # the matrix file, absolute
    root: Path  # the sources' folder, absolute: the matrix file's own, except for another commit's sources
    cells: tuple[Cell, ...]
    digest: str  # of the cells, the gate and the limits; the same in every checkout
    fail_on: tuple[GateRule, ...] = DEFAULT_GATE
    limits: Limits = Limits()
    mirrors: Mirrors = Mirrors()
    mounts: tuple[str, ...] = ()  # further folders that compiles may read, relative to `root`
    databases: tuple[Path, ...] = ()  # each `compile_commands`
    release: Release | None = None
    latest: str | None = None  # the release that "latest" stands for, where an axis has it
    warnings: tuple[str, ...] = ()  # for example an `[[expect]]` that selects nothing
    # Set until its `build` groups are recorded. Gives this matrix with the recorded cells in the place of theirs.
    with_recordings: "Callable[[Matrix, Recordings], Matrix] | None" = None

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")


class Selection(Struct, frozen=True):
    """The filters of a run. An empty one selects everything."""

    kernels: tuple[str, ...] = ()
    toolchains: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    failed: bool = False  # of the cells that these take, only those that failed in an earlier run

    def __bool__(self) -> bool:
        return bool(self.kernels or self.toolchains or self.targets or self.failed)


class Layout(Struct, frozen=True):
    """Where a toolchain's programs are, as a compile sees them: in its container, or on this machine."""

    python: str  # runs our worker, which needs only the standard library
    path: tuple[str, ...]  # the whole of PATH
    prefixes: Mapping[str, str]  # each locked component's folder, by a short name such as "cuda" or "gcc"
    cc: str  # a C compiler that can link a shared object; every toolchain has one
    cxx: str  # gcc's C++ driver
    cxx_kind: Literal["gcc", "clang", "other"] = "gcc"  # a supplied toolchain may bring any
    gcc_root: str | None = None  # for clang's --gcc-toolchain
    sysroot: str | None = None
    cxx_include: tuple[str, ...] = ()  # where libstdc++'s headers may be, for a clang too old to find them
    nvcc: str | None = None
    cuda_root: str | None = None  # for clang's --cuda-path
    cuda_include: tuple[str, ...] = ()  # the toolkit's own header folders, CCCL's too
    clang: str | None = None
    clangxx: str | None = None
    nvrtc_python: str | None = None  # a Python in which cuda-python loads this toolchain's NVRTC
    environment: Mapping[str, str] = field(default_factory=dict)  # what the tools need beyond PATH


class HeaderSet(Struct, frozen=True):
    """Installed headers that a kernel asked for: a package's, or PyTorch's. Mounted at the same path in a container."""

    name: str
    folder: Path
    include: tuple[Path, ...]  # inside `folder`
    define: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    std: str | None = None
