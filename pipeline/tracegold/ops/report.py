"""Gathers what the HTML report shows, and writes the page where git will not take it."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.errors import Problem
from tracegold.history import case_history, case_report, compare, diff_report, evidence, rot, timeline
from tracegold.history.db import Database
from tracegold.history.judge_calls import JobId, paid
from tracegold.history.results import WORST_FIRST
from tracegold.history.rows import ResultRow, RunRow
from tracegold.judge_checks import status
from tracegold.llm.prices import total
from tracegold.util import clock, files, git

TREND_RUNS = 400
GRID_RUNS = 60
GRID_CELLS = 25_000


class ChartedRun(NamedTuple):
    tally: timeline.Tally
    latencies: list[float]  # Shortest first.
    judge_cost: float | None  # With that of the runs it replaced. None without a judge, or if a call has no price.


class GridRow(NamedTuple):
    """A case's latest result, with its evidence and its results in the grid's runs."""

    result: ResultRow
    case: dict[str, Any]
    attempts: list[evidence.Attempt]  # Those that went wrong come first.
    flaky: bool
    broke: case_history.Break | None
    cells: list[ResultRow | None]


class ReportBody(NamedTuple):
    trend: list[ChartedRun]  # Oldest first, as are the columns.
    changes: diff_report.DiffReport | None
    rot: list[rot.Flag]
    columns: list[RunRow]
    cases: list[GridRow]  # The most urgent first.


class Report(NamedTuple):
    project: str
    written: str
    langfuse_url: str | None
    judge: status.JudgeStatus
    open_runs: list[timeline.ListedRun]
    body: ReportBody | None  # None until a run has results.


def write(db: Database, path: Path, render: Callable[[Report], bytes]) -> None:
    """Write the report, having first made git ignore it: it holds answers as the agent gave them."""
    if path.exists():
        real = path.resolve()
        if not path.is_file() or path.samefile(db.path):
            raise Problem(f"{path}: is not a page that can be replaced. Give the report a name that ends in .html.")
        if git.git(real.parent, "--literal-pathspecs", "ls-files", "--", real.name):
            remedy = "Pass another --output, or untrack it with `git rm --cached`."
            raise Problem(f"{path}: is tracked by git, and a report holds answers that are not redacted. {remedy}")
    page = render(gather(db))
    path.parent.mkdir(parents=True, exist_ok=True)
    git.ignore(path)
    path.touch()  # The new page takes this file's mode.
    files.close_to_others(path)
    files.write_atomically(path, page)


def gather(db: Database) -> Report:
    scope = timeline.main_scope(db)
    return Report(
        project=db.project.root.name,
        written=clock.stamp(),
        langfuse_url=case_report.langfuse_url(db.project),
        judge=status.section(db),
        open_runs=[listed for listed in timeline.listing(db, 1) if listed.progress],
        body=_body(db, scope) if scope else None,
    )


def _body(db: Database, scope: str) -> ReportBody:
    runs = timeline.trend(db, scope, TREND_RUNS)
    latest = timeline.latest(db)
    diff = compare.with_previous(db, latest)
    changes = diff_report.gather(db, diff) if diff else None
    flags = changes.rot if changes else rot.flags(db, latest, None)
    if latest.scope != scope:
        # A smoke run since the last full one must not hide what that one showed.
        flags = rot.flags(db, runs[-1], compare.with_previous(db, runs[-1])) + flags
    results: dict[str, ResultRow] = {}  # The latest of each case that is in the trend's last run or a later one.
    for later in timeline.since(db, runs[-1]):
        results = timeline.results(db, later.run_id) | results
    width = max(5, min(GRID_RUNS, GRID_CELLS // len(results)))
    columns = list(islice(timeline.main_line(db), width))[::-1] or runs[-width:]
    grid = [timeline.results(db, run.run_id) for run in columns]
    cases = sorted((_grid_row(db, result, grid) for result in results.values()), key=_urgency)
    return ReportBody([_charted(db, run) for run in runs], changes, list(dict.fromkeys(flags)), columns, cases)


def _charted(db: Database, run: RunRow) -> ChartedRun:
    cost = None
    if run.judge_hash:
        cost = total([paid(db, JobId(run_id=run_id)) for run_id in timeline.regrade_chain(db, run)])
    return ChartedRun(timeline.tally(db, run), timeline.latencies(db, run.run_id), cost)


def _grid_row(db: Database, result: ResultRow, grid: list[dict[str, ResultRow]]) -> GridRow:
    attempts = evidence.attempts(db, result.run_id, result.case_id)
    return GridRow(
        result,
        case=evidence.case(db, result.run_id, result.case_id),
        attempts=sorted(attempts, key=lambda attempt: not attempt.went_wrong),
        flaky=case_history.has_slipped(db, result.case_id),
        broke=case_history.standing_break(db, result) if result.outcome == "fail" else None,
        cells=[column.get(result.case_id) for column in grid],
    )


def _urgency(row: GridRow) -> tuple[int, bool, int, str]:
    """Sort key: failures first, the sure ones before the flaky; then whatever last had trouble."""
    result = row.result
    last_trouble = max((n for n, cell in enumerate(row.cells) if cell and cell.status != "pass"), default=-1)
    return WORST_FIRST.index(result.status), row.flaky and result.status == "fail", -last_trouble, result.case_id
