"""A report's folder: what may be replaced in it, and what is left there when a run cannot finish."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.model.results import Results
from harness.reports.log_files import FOLDER, remove_other_logs
from harness.reports.ownership import PAGE_START, check_files, check_subfolder, not_ours, remove_ours
from harness.reports.results_file import RESULTS_NAME
from harness.reports.write import write_reports
from harness.support.errors import InputError, MachineError
from harness.support.patterns import deferred

KEPT_BASELINE = "baseline-results.json"
_SIGNATURES = {
    RESULTS_NAME: r'\{\s*"format":\s*\d+,\s*"run":\s*\{\s*"started":',
    "junit.xml": r'<\?xml[^>]*>\s*<testsuites name="archmatrix"',
    "summary.md": r"# [\w ]+ \([\d,]+ cells? in all, ([\d,]+ unaffected, )?[\d,]+ unchecked\)",
    "support.md": r"# GPU support\s+(Compiled, not run: “compiled”|Of the checks alone: |This run has no CUDA kernels)",
    "index.html": PAGE_START + '.*<header class="wrap">',
}
_IN_JOURNAL = deferred(r"[0-9a-f]{2}(/([0-9a-f]{38}|\.[0-9a-f]{32}\.tmp))?")


@contextlib.contextmanager
def report_folder(out: Path, *, holds_baseline: bool = False) -> Iterator[Callable[[Results], None]]:
    """Gives the function that writes the report. Bad input aside, no fault leaves the last run's report in place."""
    descriptor = _open(out)

    def write(results: Results) -> None:
        check_files(out, _SIGNATURES, "--out")  # again, as a run can take hours
        try:
            write_reports(results, out)
        except OSError as error:
            raise MachineError(
                f"Cannot write the report to {out}: {error.strerror}. Make room there, and run the same command again."
            ) from error
        with contextlib.suppress(OSError):  # another run is writing here, and needs its logs
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_other_logs(out, results)

    try:
        with contextlib.suppress(OSError):  # some network file systems lock no folders
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield write
    except InputError:
        raise
    except BaseException:
        if holds_baseline and not os.path.lexists(out / KEPT_BASELINE):
            with contextlib.suppress(OSError):
                (out / RESULTS_NAME).rename(out / KEPT_BASELINE)
        remove_ours(out, _SIGNATURES)
        raise
    finally:
        os.close(descriptor)


def _open(out: Path) -> int:
    try:
        out.mkdir(parents=True, exist_ok=True)
        check_files(out, _SIGNATURES, "--out")
        check_subfolder(out / FOLDER, "--out")
        _check_journal(out / ".journal")
        return os.open(out, os.O_RDONLY)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot write the report to {out}: {error.strerror}. Name another folder with --out."
        ) from error


def _check_journal(journal: Path) -> None:
    check_subfolder(journal, "--out")
    for place, folders, files in os.walk(journal):
        for path in (Path(place, name) for name in (*folders, *files)):
            misplaced = (path.name in folders) != (path.parent == journal)
            if misplaced or path.is_symlink() or not _IN_JOURNAL.fullmatch(path.relative_to(journal).as_posix()):
                raise not_ours(path, "--out")
