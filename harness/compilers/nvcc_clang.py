"""nvcc, with clang as its host compiler."""

from harness.compilers.flags import CLANG_ONLY, GCC_ONLY
from harness.compilers.hosts import clang_options
from harness.compilers.nvcc import Nvcc
from harness.model.cells import Host, Layout
from harness.support.patterns import deferred


class NvccWithClang(Nvcc):
    name = "nvcc-clang"
    title = "nvcc with clang"
    rank = 2
    axes = {"cuda": {"cuda": "nvcc", "clang": "clang"}}
    components = {"clang": "clang", "cuda": "cuda"}
    is_reference = has_prelude = False
    macro = "__clang__"
    borrows_flags_of = Nvcc.name
    foreign_flags = deferred(f"{GCC_ONLY.pattern}|{CLANG_ONLY.pattern}")

    def host_compiler(self, host: Host, layout: Layout) -> tuple[str, list[str]]:
        assert layout.clangxx
        return layout.clangxx, clang_options(host, layout)

    def host_clang(self, layout: Layout) -> str | None:
        return layout.clangxx


COMPILER = NvccWithClang()
