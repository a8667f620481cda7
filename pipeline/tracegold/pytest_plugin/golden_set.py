"""Gives pytest one test for each case. The first of them starts one run of all that pytest has selected."""

from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from tracegold.api import Case, CaseResult, Problem, Project, Summary
from tracegold.errors import explain
from tracegold.run.select import require_known
from tracegold.views.terminal import plain

NAME = "tracegold"  # Of the marker, and of the tests' parent: a node id is tracegold::CASE.
WHOLE_SET = "(the set as a whole)"


class CaseTest(pytest.Item):
    """One case. An ERROR is raised in setup, so that pytest calls it an error too."""

    result: CaseResult | None = None

    def setup(self) -> None:
        if self.result and self.result.outcome == "error":
            self._fail(self.result)

    def runtest(self) -> None:
        if not self.result:
            pytest.fail("this case was not in the run.", pytrace=False)
        if not self.result.ok:
            self._fail(self.result)
        if self.result.outcome == "fail":
            pytest.xfail(plain(self.result.reason))

    def _fail(self, result: CaseResult) -> None:
        pytest.fail(f"{plain(result.reason)}\nFor the evidence: tracegold show {self.name}", pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, f"case {self.name}"


class GoldenSet(pytest.Collector):
    cases: list[Case]

    def collect(self) -> Iterator[CaseTest]:
        for case in self.cases:
            test = CaseTest.from_parent(self, name=case.id)
            test.add_marker(NAME)
            yield test


class GoldenSetPlugin:
    def __init__(self, config: pytest.Config) -> None:
        if config.getoption("dist", "no") != "no" and not config.getoption("collectonly"):
            raise pytest.UsageError(
                "--tracegold cannot run under xdist, where each worker would ask the agent. Add -n 0: "
                "the cases already run in parallel, as [agent] concurrency says."
            )
        config.addinivalue_line("markers", f"{NAME}: a case of the golden set.")
        here = config.invocation_params.dir
        self._project = Project(here if here.is_relative_to(config.rootpath) else config.rootpath)
        self._tags: list[str] = config.getoption("tracegold_set")
        self._all: list[Case] = []
        self._named: list[str] = []
        self._summary: Summary | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        """Read the cases, and take their node ids out of the arguments, where pytest would look for files."""
        arguments = session.config.args
        ours = [text for text in arguments if text.startswith(f"{NAME}::")]
        arguments[:] = [text for text in arguments if text not in ours]
        self._named = [text.removeprefix(f"{NAME}::") for text in ours]
        try:
            self._all = self._project.cases
            require_known(self._all, self._tags, self._named)
        except (Problem, OSError) as error:
            raise pytest.UsageError(f"tracegold: {explain(error)[0]}") from None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            golden_set = GoldenSet.from_parent(collector, name=NAME, nodeid=NAME)
            golden_set.cases = [case for case in self._in_set() if not self._named or case.id in self._named]
            report.result.append(golden_set)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Run the cases ahead of the first one's test, and outside it, so that no timeout for one test cuts them."""
        if isinstance(item, CaseTest) and self._summary is None and not item.config.getoption("setuponly"):
            tests = [test for test in item.session.items if isinstance(test, CaseTest)]
            self._run([test for test in tests if not test.get_closest_marker("skip")])
        return (yield)

    def _in_set(self) -> list[Case]:
        return [case for case in self._all if not self._tags or set(case.tags) & set(self._tags)]

    def _run(self, tests: list[CaseTest]) -> None:
        """A whole set is run as such, so that the history compares it with the other runs of that set."""
        if not tests:
            return
        ids = {test.name for test in tests}
        is_whole = ids == {case.id for case in self._in_set()}
        try:
            self._summary = self._project.run(set=self._tags or None) if is_whole else self._project.run(case=ids)
        except (Problem, OSError) as error:
            pytest.exit(f"tracegold: {explain(error)[0]}", pytest.ExitCode.USAGE_ERROR)
        results = {result.case_id: result for result in self._summary.results}
        for test in tests:
            test.result = results.get(test.name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> pytest.TestShortLogReport | None:
        if self._summary is None or report.when != "call" or not report.passed:
            return None
        flaky = {f"{NAME}::{result.case_id}" for result in self._summary.results if result.outcome == "flaky"}
        return pytest.TestShortLogReport("passed", "~", ("FLAKY", {"yellow": True})) if report.nodeid in flaky else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Report one more failure if the run is red for a reason that is no one case's."""
        done = yield
        summary = self._summary
        if summary is not None and not summary.ok and all(result.ok for result in summary.results):
            why = plain(". ".join(filter(None, [summary.conclusion, summary.problem])))
            location = (NAME, None, WHOLE_SET)
            report = pytest.TestReport(f"{NAME}::{WHOLE_SET}", location, {}, "failed", why, "call")
            session.config.hook.pytest_runtest_logreport(report=report)
        return done

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._summary is not None:
            terminalreporter.section(NAME)
            for line in str(self._summary).splitlines():
                terminalreporter.line(plain(line))
