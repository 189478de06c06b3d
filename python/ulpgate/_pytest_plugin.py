"""Gathers what `assert_agree` finds under pytest into one report for the run."""

from collections.abc import Generator
from pathlib import Path

import pytest

from . import _native, _running


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--ulpgate-out",
        action="append",
        default=[],
        metavar="FILE",
        help="write ulpgate's report as .html, .json, .md or .xml; may be repeated",
    )


def pytest_configure(config: pytest.Config) -> None:
    # A worker of pytest-xdist sends its results along with each test's.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Run(config))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    outer, _running.test = _running.test, _running.Test(item.path.parent)
    try:
        return (yield)
    finally:
        _running.test = outer


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _running.test is not None:
        found, _running.test.found = _running.test.found, []
        # A test that goes on after a disagreement has expected it.
        kept = [document for passed, document in found if passed or report.failed]
        setattr(report, "ulpgate", kept)  # noqa: B010
    return report


class Run:
    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        self.files = [Path(here, name) for name in config.getoption("ulpgate_out")]
        self.found: dict[str, list[str]] = {}
        self.text = ""
        try:
            _native.report([], "it was stopped before its end, or is still running", self.files)
        except ValueError as error:
            raise pytest.UsageError(error) from None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.found.setdefault(report.nodeid, []).extend(getattr(report, "ulpgate", []))

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        comparisons = [
            (f"{test} #{place + 1}" if place else test, document)
            for test, documents in self.found.items()
            for place, document in enumerate(documents)
        ]
        failure = f"pytest ended with status {int(exitstatus)}" if exitstatus else None
        text = _native.report(comparisons, failure, self.files)
        self.text = text if comparisons else ""

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.text:
            terminalreporter.section("ulpgate")
            terminalreporter.write(self.text)
