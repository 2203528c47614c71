"""Writes a run's report folder."""

from pathlib import Path

from harness.model.results import Results
from harness.reports.junit import junit_xml
from harness.reports.log_files import Logs
from harness.reports.overview import Overview
from harness.reports.page_data import page_data
from harness.reports.pages import render
from harness.reports.results_file import RESULTS_NAME, dump_results
from harness.reports.summary import summary
from harness.reports.support import support_table
from harness.support.files import write_atomically


def write_reports(results: Results, out: Path) -> None:
    """The logs are already in `out`. results.json comes first, as the others can be made again from it."""
    write_atomically(out / RESULTS_NAME, dump_results(results))
    overview, logs = Overview(results), Logs(out)
    support = support_table(overview)
    write_atomically(out / "junit.xml", junit_xml(overview, logs))
    write_atomically(out / "summary.md", summary(overview, support))
    write_atomically(out / "support.md", render("support.md", overview=overview, support=support))
    data = page_data(overview, logs)
    write_atomically(out / "index.html", render("index.html", overview=overview, support=support, data=data))
