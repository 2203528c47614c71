"""How a compiler is told the host that it builds for."""

import re
from collections.abc import Iterable

from harness.facts.hosts import CPUS, MACHINE
from harness.model.cells import Host, Layout
from harness.support.patterns import deferred

_NATIVE = deferred(r"-m(arch|cpu|tune)=native\b")


def is_cross(host: Host) -> bool:
    return host.cpu != MACHINE.name


def gcc_options(host: Host, layout: Layout) -> list[str]:
    """A gcc builds for one CPU, and has the default C library in it."""
    return [] if host.glibc == Host().glibc else [f"--sysroot={layout.sysroot}"]


def clang_options(host: Host, layout: Layout) -> list[str]:
    cross = [f"--target={CPUS[host.cpu].triple}"] if is_cross(host) else []
    library = [f"-stdlib++-isystem{folder}" for folder in layout.cxx_include]
    library += [f"-L{layout.prefixes['openmp']}/lib"] if "openmp" in layout.prefixes else []
    return [*cross, f"--gcc-toolchain={layout.gcc_root}", f"--sysroot={layout.sysroot}", *library]


def nvcc_options(host: Host) -> list[str]:
    """nvcc would look for a second toolkit, though the headers of the two are the same bytes."""
    return ["--target-directory", MACHINE.cuda_folder] if is_cross(host) else []


def without_native(flags: Iterable[str], host: Host) -> list[str]:
    """They mean the CPU of whoever builds. No verdict may depend on this machine's, and a cross compiler has none."""

    def stand_in(option: re.Match[str]) -> str:
        return "-mtune=generic" if option[1] == "tune" else f"-march={CPUS[host.cpu].stand_in}"

    return [_NATIVE.sub(stand_in, flag) for flag in flags]
