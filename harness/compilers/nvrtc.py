"""NVRTC, through cuda-python, in a server that stays loaded between compiles."""

import re
from collections.abc import Iterable

from harness.compilers.arguments import Option, parse_nvcc
from harness.compilers.flags import preprocessor
from harness.compilers.interface import Compiler, Flags
from harness.compilers.machine_flags import REFUSED
from harness.compilers.workspace import Products, Settings, Workspace, can_have_lines
from harness.model.cells import Kernel, Target, Toolchain
from harness.model.command import Command
from harness.support.patterns import deferred

_COMMENT = deferred(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_TEMPLATE = deferred(r"\btemplate\s*<")
_TEMPLATE_KERNEL = deferred(r"\btemplate\s*<[^;{]{0,2000}\b__global__\b")
# nvcc's options that some release of NVRTC has too, with their names there.
_SAME = (
    *("use_fast_math", "extra-device-vectorization", "restrict", "maxrregcount", "ftz", "prec-div", "prec-sqrt"),
    *("fmad", "diag-error", "diag-suppress", "diag-warn", "device-stack-protector"),
)
_OPTIONS = {name: name for name in _SAME} | {
    "isystem": "include-path",
    "include": "pre-include",
    "Xptxas": "ptxas-options",
    "Ofc": "Ofast-compile",
    "ewp": "extensible-whole-program",
}


class Nvrtc(Compiler):
    name, title = "nvrtc", "NVRTC"
    rank = 4
    axes = {"cuda": {"cuda": "nvrtc"}}
    components = {"nvrtc": "cuda"}
    has_host_side = False
    instantiates_templates = shares_std = True
    relative_cost = 0.1
    macro = "__CUDACC_RTC__"

    def command(
        self, kernel: Kernel, toolchain: Toolchain, target: Target, space: Workspace, *, device_only: bool
    ) -> Command:
        layout, settings = space.layout, Settings.of(kernel, space)
        assert layout.nvrtc_python
        options = [
            f"--gpu-architecture={target}",  # compute_NN would stop before ptxas
            f"--std={settings.std}",
            *(f"-D{macro}" for macro in settings.define),
            *(f"-I{folder}" for folder in (*settings.include, *layout.cuda_include, *settings.system_include)),
            *(f"--pre-include={header}" for header in settings.pre_include),
            *(["--relocatable-device-code=true"] if kernel.rdc else []),
            *kernel.flags_for(self.name),
            *(["--generate-line-info"] if can_have_lines(kernel) else []),
            "--ptxas-options=-v",
        ]
        message = {
            "program": self.name,
            "source": space.file_named(kernel.path),
            "options": options,
            "instantiate": kernel.instantiate,
            "version": toolchain.cuda,
        }
        server = [layout.nvrtc_python, "-B", "-s", "-P", "-X", "utf8", str(space.tools / "nvrtc_server.py")]
        return space.request(server, message, CUDA_CACHE_DISABLE="1")  # beside a driver, NVRTC has a cache of its own

    def products(self, space: Workspace) -> Products:
        return Products(space.find("kernel.ptx"), space.find("kernel.cubin"))

    def left_templates_unchecked(self, source: str) -> bool:
        """NVRTC does not check a template that nothing instantiates."""
        text = _COMMENT.sub(" ", source)
        return bool(_TEMPLATE_KERNEL.search(text) if "__global__" in text else _TEMPLATE.search(text))

    def parse(self, arguments: Iterable[str]) -> list[Option]:
        return parse_nvcc(arguments)

    def refusal(self, option: Option) -> str | None:
        return REFUSED.get(option.name)

    def translate(self, option: Option) -> Flags:
        name, value = option.name, option.value or ""
        if name in _OPTIONS:
            return (f"--{_OPTIONS[name]}={value}" if value else f"--{_OPTIONS[name]}",)
        if name == "Xcudafe" and re.fullmatch(r"--diag_(error|suppress)=[\d,]+", value):
            return (value.replace("_", "-"),)
        return ("-w",) if name == "w" else preprocessor(option, value)


COMPILER = Nvrtc()
