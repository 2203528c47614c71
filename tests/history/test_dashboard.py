"""What the dashboard concludes, as dashboard.json and the badge give it."""

import shutil
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from harness.history.diff import against
from harness.model.cells import DEFAULT_GATE, Selection
from harness.model.results import Gate
from tests.history.sample import (
    FAIL,
    HOLLOW,
    KNOWN,
    PASS,
    TIMEOUT,
    TYPO,
    board_of,
    commit,
    history_of,
    invoke,
    nights,
    started,
)

FILTERED = {"selection": Selection(kernels=("a.cu", "sound.cu"))}
WITHOUT_A = ({}, {"selection": Selection(kernels=("sound.cu",))})
FAIL_UNEDITED = replace(FAIL, outcome=PASS.outcome)


@pytest.fixture
def board(tmp_path):
    return lambda *runs: board_of(history_of(nights(*runs), tmp_path))


def told(stories):
    def night(found):
        return found and int(found[:2])

    return [(s["change"], s["status"], night(s["last_good"]), night(s["first_bad"])) for s in stories]


@pytest.mark.parametrize(
    ("runs", "changes", "standing"),
    [
        ([FAIL], [], [(None, "fail", None, 0)]),
        ([PASS, PASS, FAIL], [("regressed", "fail", 1, 2)], []),
        ([PASS, FAIL, FAIL], [], [(None, "fail", 0, 1)]),
        ([PASS, FAIL, PASS, FAIL, FAIL], [], [(None, "fail", 2, 3)]),
        ([PASS, FAIL, FAIL, PASS], [("fixed", "fail", 0, 1)], []),
        ([PASS, FAIL, TYPO], [("changed-cause", "fail", 0, 1)], []),
        ([PASS, HOLLOW], [("regressed", "hollow", 0, 1)], []),
        ([PASS, HOLLOW, FAIL], [("regressed", "fail", 1, 2)], []),
        ([PASS, KNOWN, FAIL], [("regressed", "fail", 0, 1)], []),
        ([{}, FAIL], [("added", "fail", None, 1)], []),
        ([FAIL, {}], [("removed", "skipped", None, None)], []),
        # A night that did not check the cell is neither a good one nor a bad one.
        ([PASS, TIMEOUT, FAIL], [("regressed", "fail", 0, 2)], []),
        ([PASS, FAIL, TIMEOUT], [], [(None, "error", None, None)]),
        ([PASS, FAIL, TIMEOUT, FAIL], [], [(None, "fail", 0, 1)]),
        ([PASS, WITHOUT_A, FAIL], [("regressed", "fail", 0, 2)], []),
        ([PASS, ({}, {"complete": False})], [], []),
        ([WITHOUT_A, FAIL], [], [(None, "fail", None, 1)]),
        # A filtered run sharpens the dates, and takes no news from the night.
        ([PASS, (FAIL, FILTERED), FAIL], [("regressed", "fail", 0, 1)], []),
        ([PASS, FAIL, WITHOUT_A], [("regressed", "fail", 0, 1)], []),
    ],
)
def test_news_and_open_failures_with_their_last_good_and_first_bad_night(board, runs, changes, standing):
    found = board(*runs)
    assert (told(found["changes"]), told(found["standing"])) == (changes, standing)


@pytest.mark.parametrize(
    ("runs", "why"),
    [
        ([PASS, FAIL, PASS], None),
        ([PASS, TIMEOUT, PASS], None),
        ([PASS, FAIL_UNEDITED, PASS], "with the same sources and toolchain"),
        ([PASS, FAIL, PASS, FAIL], "keeps breaking and recovering"),
        ([TIMEOUT, PASS, TIMEOUT], "time or memory limit"),
        ([PASS, FAIL_UNEDITED, *[PASS] * 31], None),
    ],
)
def test_flaky_cells(board, runs, why):
    assert [why in flake["why"] for flake in board(*runs)["flaky"]] == ([True] if why else [])


@pytest.mark.parametrize(
    ("runs", "verdict", "badge"),
    [
        ([PASS], "Passed", "passing"),
        ([PASS, KNOWN], "Passed", "passing"),
        ([PASS, HOLLOW], "Passed", "1 regressed"),
        ([FAIL], "Failed", "1 failing"),
        ([TIMEOUT], "Not fully checked", "1 unchecked"),
        ([FAIL, WITHOUT_A], "Failed", "1 failing"),
        ([WITHOUT_A], "Partial run", "partial run"),
        ([PASS, (PASS, {"complete": False})], "Partial run", "partial run"),
        ([(PASS, {"started": started(days_ago=2)})], "Passed", "stale"),
        ([PASS, WITHOUT_A, WITHOUT_A], "Passed", "stale"),
    ],
)
def test_the_badge_passes_only_for_a_fresh_whole_run(board, tmp_path, runs, verdict, badge):
    found = board(*runs)
    assert (found["latest"]["verdict"], found["stale"]) == (verdict, badge == "stale")
    assert (
        ElementTree.parse(tmp_path / "site" / "badge.svg")
        .getroot()
        .get("aria-label")
        .startswith(f"archmatrix: {badge} · ")
    )


@pytest.mark.parametrize("fault", [FAIL, HOLLOW])
def test_what_only_a_baseline_excuses_is_not_green(tmp_path, fault):
    first, second = (replace(run, gate=Gate(DEFAULT_GATE)) for run in nights(fault, fault))
    found = board_of(history_of([first, against(first, second)], tmp_path))
    assert found["latest"]["verdict"] == "Passed, with failures"
    assert "1 failing, none new" in (tmp_path / "site" / "badge.svg").read_text()


def test_kernels_whose_names_differ_in_case_are_both_listed(board, tmp_path):
    board({"k/gemm.cu": PASS, "k/GEMM.cu": PASS}, {"k/gemm.cu": FAIL, "k/GEMM.cu": FAIL})
    page = (tmp_path / "site" / "index.html").read_text()
    assert ">k/gemm.cu</a>" in page
    assert ">k/GEMM.cu</a>" in page


def test_an_address_that_is_not_utf8_does_not_stop_the_page(tmp_path):
    history = history_of(nights(PASS, FAIL), tmp_path)
    done = invoke("dashboard", history, "--out", tmp_path / "site", "--commit-url", "https://example.test/caf\udce9/")
    assert done.exit_code == 0, done.stderr
    assert "https://example.test/caf" in (tmp_path / "site" / "index.html").read_text()


def test_a_run_that_is_deleted_leaves_the_site_and_other_files_stay(board, tmp_path):
    board(PASS, PASS)
    (tmp_path / "site" / "runs" / "mine.html").write_text("")
    oldest, newest = sorted((tmp_path / "history" / "runs").iterdir())
    shutil.rmtree(oldest)
    assert board_of(tmp_path / "history")["latest"]["commit"] == commit(1)
    assert {page.stem for page in (tmp_path / "site" / "runs").iterdir()} == {"mine", newest.name}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("nowhere --out site", "There is no history"),
        ("empty --out site", "holds no run"),
        ("history --out history", "the history itself"),
        ("history --out report", "would be lost"),
        ("history --out report/junit.xml", "is a file"),
        ("history --out site --commit-url example.test/", "no web address"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, monkeypatch, arguments, said):
    history_of(nights(PASS), tmp_path)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    done = invoke("dashboard", *arguments.split())
    assert (done.exit_code, said in done.stderr, set(tmp_path.rglob("*"))) == (2, True, before)
