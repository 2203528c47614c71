"""From a sound matrix.toml to cells."""

import json
import shutil

import pytest

from harness.matrix.load import load_matrix
from harness.model.cells import Expectation, Limits, Mirrors, Release, Supplied
from tests.matrix.projects import AXES, GROUP, SOURCES, kernels, keys, load, write
from tests.support import archmatrix


def ids(matrix, kernel="k/a.cu"):
    return list(dict.fromkeys(cell.toolchain.id for cell in matrix.cells if cell.kernel.name == kernel))


def test_each_compiler_has_its_ids_and_axes(tmp_path):
    text = """
        [matrix]
        cuda = ["12.10", "12.9"]
        clang = [21]
        sm = [120, "90a", 90]
        cpu = ["x86-64-v3", "x86-64"]
        compilers = ["nvrtc", "clang", "nvcc-clang", "nvcc"]
        [[kernels]]
        files = ["k/*"]
    """
    matrix = load(tmp_path, text, {"k/a.cu": "", "k/c.c": "", "k/notes.md": "", "k/a.cuh": ""})
    assert ids(matrix) == [
        *("nvcc-12.9", "nvcc-12.10", "nvcc-12.9+clang-21", "nvcc-12.10+clang-21"),
        *("clang-21+cuda-12.9", "clang-21+cuda-12.10", "nvrtc-12.9", "nvrtc-12.10"),
    ]
    assert [cell.target for cell in matrix.cells[:3]] == ["sm_90", "sm_90a", "sm_120"]
    assert keys(matrix.cells[24:]) == [("k/c.c", "clang-21", "x86-64"), ("k/c.c", "clang-21", "x86-64-v3")]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", ["nvcc-12.9"]),
        ("clang = 18", ["nvcc-12.9", "clang-18+cuda-12.9"]),
        ("gcc = [13, 9]", ["nvcc-12.9+gcc-9", "nvcc-12.9+gcc-13"]),
    ],
)
def test_default_compilers(tmp_path, more, expected):
    assert ids(load(tmp_path, f"{AXES}{more}\n{GROUP}")) == expected


def test_a_group_sets_axes_for_itself_alone(tmp_path):
    matrix = load(tmp_path, AXES + '[[kernels]]\nfiles="k/a.cu"\nsm=90\ncuda="13.0"\n[[kernels]]\nfiles="k/b.cu"')
    assert keys(matrix.cells) == [("k/a.cu", "nvcc-13.0", "sm_90"), ("k/b.cu", "nvcc-12.9", "sm_80")]


def test_groups_that_share_a_file_but_no_cell_need_no_name(tmp_path):
    matrix = load(tmp_path, AXES + '[[kernels]]\nfiles="k/a.cu"\nsm=90\ndefine="NEW"\n[[kernels]]\nfiles="k/a.cu"')
    assert [(cell.target, cell.kernel.define) for cell in matrix.cells] == [("sm_80", ()), ("sm_90", ("NEW",))]


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ('name = "fp16"', {"k/a.cu@fp16": None}),
        ('torch = "2.13"', {"k/a.cu": "2.13.0"}),
        ('torch = ["2.2.1", "2.13.0+cu130"]', {"k/a.cu@torch-2.2.1": "2.2.1", "k/a.cu@torch-2.13.0": "2.13.0"}),
    ],
)
def test_kernel_names(tmp_path, more, names):
    matrix = load(tmp_path, AXES + GROUP + more, {"k/a.cu": ""})
    assert {name: kernel.torch for name, kernel in kernels(matrix).items()} == names


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('files = "**/*.cu"', ["k/[x].cu", "k/a.cu", "k/deep/b.cu", "top ü.cu"]),
        ('files = "k/**"\nignore = "k/deep"', ["k/[x].cu", "k/a.cu"]),
        ('files = "**/*.cu"\nignore = ["b.cu", "k/[x].cu", "top*"]', ["k/a.cu"]),
        ("files = ['.\\k\\a.cu', 'k/../k/a.cu', 'k/[x].cu']", ["k/[x].cu", "k/a.cu"]),
        ('files = "k/*.cuh"', ["k/h.cuh"]),
        ('files = "*/?.cu"', ["k/a.cu"]),
        ('files = "*/[^b].cu"', ["k/a.cu"]),
    ],
)
def test_globs(tmp_path, settings, expected):
    write(tmp_path, dict.fromkeys(["k/a.cu", "k/[x].cu", "k/h.cuh", "k/deep/b.cu", "top ü.cu", ".venv/v.cu"], ""))
    (tmp_path / "k/deep/loop").symlink_to(tmp_path)
    assert list(kernels(load(tmp_path, f"{AXES}[[kernels]]\n{settings}", {}))) == expected


def test_a_macro_of_torch_that_nvccs_flags_undo_is_undone_for_every_compiler(tmp_path):
    more = 'torch = "2.13.0"\nflags.nvcc = "-U__CUDA_NO_HALF_OPERATORS__ -UOWN"'
    kernel = kernels(load(tmp_path, AXES + GROUP + more, {"k/a.cu": ""}))["k/a.cu"]
    assert kernel.flags_for("clang") == kernel.flags_for("nvrtc") == ("-U__CUDA_NO_HALF_OPERATORS__",)
    assert kernel.flags_for("nvcc") == ("-U__CUDA_NO_HALF_OPERATORS__", "-UOWN")


def test_what_the_runner_must_know_is_lifted_out_of_flags(tmp_path):
    flags = '["-Iinc", "-isystem", "sys", "-include=inc/p.h", "-std=c++20", "-rdc=true", "-DA=1", "-Xptxas -v"]'
    files = {**SOURCES, "inc/p.h": "", "sys/s.h": "", "more/m.h": ""}
    text = f'{AXES}{GROUP}flags.nvcc = {flags}\nflags.clang = "-I more -ffast-math"\nmounts = "sys"'
    matrix = load(tmp_path, text, files)
    kernel = kernels(matrix)["k/a.cu"]
    assert (kernel.include, kernel.system_include, kernel.pre_include) == (("inc", "more"), ("sys",), ("inc/p.h",))
    assert (kernel.std, kernel.rdc, kernel.link_with, matrix.mounts) == ("c++20", True, ("k/b.cu",), ("sys",))
    assert kernel.flags_for("nvcc") == kernel.flags_for("nvcc-clang") == ("-DA=1", "-Xptxas", "-v")
    assert (kernel.flags_for("clang"), kernel.flags_for("nvrtc"), kernel.define) == (("-ffast-math",), (), ())


def test_other_flags_reach_their_compiler_as_written(tmp_path):
    flags = ["-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra", "-DTEXT=good day", "-Xcompiler", "-O2"]
    kernel = kernels(load(tmp_path, f"{AXES}{GROUP}flags.nvcc = {json.dumps(flags)}\nflags.nvcc-clang = []"))["k/a.cu"]
    assert kernel.flags == (("nvcc", tuple(flags)),)


def test_a_standard_applies_to_its_own_language(tmp_path):
    matrix = load(tmp_path, AXES + 'clang=18\n[[kernels]]\nfiles="k/*"\nstd=20', {"k/a.cu": "", "k/c.c": ""})
    assert [kernel.std for kernel in kernels(matrix).values()] == ["c++20", None]


SUPPLIED = """
[[toolchains]]
id = "old"
cuda = 11.7
image = "nvidia/cuda:11.7.1-devel-ubuntu22.04"
[[toolchains]]
id = "disk"
cuda = "12.4"
path = "toolkit"
"""


def test_supplied_toolchains_join_the_cuda_axis(tmp_path):
    matrix = load(tmp_path, AXES + GROUP + SUPPLIED)
    assert ids(matrix) == ["old", "disk", "nvcc-12.9"]
    assert matrix.cells[1].toolchain.supplied == Supplied(path=str(tmp_path / "toolkit"))
    only = load(tmp_path, '[matrix]\nsm = 80\ntoolchains = "old"\n' + GROUP + SUPPLIED)
    assert ids(only) == ["old"]
    assert "no group uses it" in only.warnings[0]


def test_the_other_tables(tmp_path):
    text = """
        [gate]
        fail_on = ["fail", "unexpected_pass"]
        [limits]
        timeout = "15m"
        memory = "1.5 GiB"
        probes = 0
        [mirrors]
        conda = "https://mirror.example/conda-forge"
        [release]
        files = "dist/*.whl"
        require = "7.5;8.0"
        gpus = ["T4"]
        driver = 12.10
    """
    matrix = load(tmp_path, AXES + GROUP + text)
    assert (matrix.fail_on, matrix.limits) == (("fail", "unexpected-pass"), Limits(900, 3 << 29, 0))
    assert matrix.mirrors == Mirrors(conda="https://mirror.example/conda-forge")
    assert matrix.release == Release(("dist/*.whl",), ("sm_75", "sm_80"), ("T4",), "12.10")


WIDE = '[matrix]\ncuda = ["12.9", "12.10", "13.0"]\nsm = [70, 75, 90, "90a", 120]\n' + GROUP


@pytest.mark.parametrize(
    ("selector", "targets"),
    [
        ("90", [90]),
        ('"90a"', ["90a"]),
        ('"<75"', [70]),
        ('"<= 9.0"', [70, 75, 90, "90a"]),
        ('">90"', [120]),
        ('">=90a"', [90, "90a", 120]),
        ('"!=90a"', [70, 75, 90, 120]),
        ('">=T4, <100"', [75, 90, "90a"]),
        ('["<75", ">=120", "sm_90a"]', [70, "90a", 120]),
    ],
)
def test_target_selectors(tmp_path, selector, targets):
    matrix = load(tmp_path, f"{WIDE}[[expect]]\nsm = {selector}")
    assert {cell.target for cell in matrix.cells if cell.expectations} == {f"sm_{target}" for target in targets}


@pytest.mark.parametrize(
    ("selector", "versions"),
    [
        ('cuda = ">12.9"', {"12.10", "13.0"}),
        ('cuda = "<13"', {"12.9", "12.10"}),
        ("cuda = 12.10", {"12.10"}),
        ('toolchain = "nvcc-12.*"', {"12.9", "12.10"}),
        ('clang = "<99"', set()),
        ('torch = "!=2.2.1"', set()),
        ('cpu = "x86-64"', set()),
    ],
)
def test_toolchain_selectors(tmp_path, selector, versions):
    matrix = load(tmp_path, f"{WIDE}[[exclude]]\n{selector}")
    assert {cell.toolchain.cuda for cell in matrix.cells if cell.excluded} == versions
    assert [warning.endswith("it selects no cell.") for warning in matrix.warnings] == [True] * (not versions)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("k/a.cu", {"k/a.cu"}),
        ("./k/deep/c.cu", {"k/deep/c.cu@x"}),
        ("k/*.cu", {"k/a.cu", "k/a.cu@x"}),
        ("*@x", {"k/a.cu@x", "k/deep/c.cu@x"}),
        ("k/deep", {"k/deep/c.cu@x"}),
    ],
)
def test_kernel_selectors(tmp_path, pattern, names):
    text = f'{AXES}{GROUP}[[kernels]]\nfiles = "k/**/*.cu"\nname = "x"\n[[expect]]\nkernel = "{pattern}"'
    matrix = load(tmp_path, text, {"k/a.cu": "", "k/deep/c.cu": ""})
    assert {cell.kernel.name for cell in matrix.cells if cell.expectations} == names


def test_all_keys_must_match_and_exclude_outranks_expect(tmp_path):
    rules = '[[expect]]\nsm = 70\ncuda = "<13"\ncause = "traps"\nreason = "old"\n[[exclude]]\nkernel = "k/b.cu"'
    cells = load(tmp_path, WIDE + rules).cells
    assert {cell.key: cell.expectations for cell in cells if cell.expectations} == {
        ("k/a.cu", toolchain, "sm_70"): (Expectation("traps", "old"),) for toolchain in ("nvcc-12.9", "nvcc-12.10")
    }
    assert all(bool(cell.excluded) == (cell.kernel.name == "k/b.cu") for cell in cells)


def test_the_digest_follows_the_cells_and_not_the_folder(tmp_path):
    digest = load(tmp_path / "one", AXES + GROUP).digest
    assert load(tmp_path / "deep/two", "# a comment\n" + AXES + GROUP).digest == digest
    changes = [
        'define = "A"',
        "sm = 86",
        '[[exclude]]\nkernel = "k/a.cu"',
        "[limits]\ntimeout = 5",
        "[gate]\nfail_on = []",
    ]
    assert len({digest, *(load(tmp_path / "one", AXES + GROUP + change).digest for change in changes)}) == 6


def test_another_commits_sources_with_other_axes(tmp_path):
    files = {**SOURCES, "build/generated/g.h": "", "c/c.c": ""}
    text = f'{AXES}{GROUP}sm = 90\ninclude = "build/generated"\n[[kernels]]\nfiles = "c/*.c"\nclang = 18\n{SUPPLIED}'
    load(tmp_path / "now", text, files)
    shutil.copytree(tmp_path / "now/k", tmp_path / "then/k", ignore=shutil.ignore_patterns("b.cu"))
    axes = {"cuda": ["12.2"], "sm": ["sm_75"]}
    matrix = load_matrix(tmp_path / "now/matrix.toml", root=tmp_path / "then", axes=axes, lenient=True)
    assert keys(matrix.cells) == [("k/a.cu", "nvcc-12.2", "sm_75")]
    assert matrix.cells[0].kernel.include == ("../now/build/generated",)


def test_list_prints_cells_and_installs_nothing(tmp_path):
    write(tmp_path, {"matrix.toml": AXES + GROUP, "k/[red]\x1b 'é'.cu": "", "k/b.cu": ""})
    env = {"ARCHMATRIX_HOME": str(tmp_path / "home")}
    listed = json.loads(archmatrix("list", "--json", "--kernel", "k/b.cu", cwd=tmp_path, env=env).stdout)
    assert listed == {"cells": [{"kernel": "k/b.cu", "toolchain": "nvcc-12.9", "target": "sm_80"}]}
    text = archmatrix("-m", tmp_path / "matrix.toml", "list", cwd="/", env=env).stdout
    assert "k/[red]" in text and "'é'.cu" in text and "\x1b" not in text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k", "matrix.toml"]


def test_replaced_axes_take_each_cell_from_the_group_written_for_it(tmp_path):
    groups = {"OLD": "sm = 70", "NEW": "sm = 90", "JIT": 'sm = 90\ncompilers = "nvrtc"'}
    text = AXES + "".join(f'[[kernels]]\nfiles = "k/a.cu"\ndefine = "{name}"\n{own}\n' for name, own in groups.items())
    matrix = load(tmp_path, text, axes={"sm": ["70", "80", "90"], "compilers": ["nvcc", "nvrtc"]})
    assert {cell.key[1:]: cell.kernel.define[0] for cell in matrix.cells} == {
        ("nvcc-12.9", "sm_70"): "OLD",
        ("nvcc-12.9", "sm_80"): "OLD",
        ("nvcc-12.9", "sm_90"): "NEW",
        ("nvrtc-12.9", "sm_70"): "OLD",
        ("nvrtc-12.9", "sm_80"): "JIT",
        ("nvrtc-12.9", "sm_90"): "JIT",
    }
