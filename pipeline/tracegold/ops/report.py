"""Gathers what the HTML report shows, and writes the page where git will not take it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tracegold.errors import Problem
from tracegold.history import case_history, case_report, case_states, compare, full_runs, rot, spend, timeline
from tracegold.history.case_states import Breakage, CaseState, ShownResult
from tracegold.history.db import Database
from tracegold.history.full_runs import FullRun
from tracegold.history.rows import ResultRow
from tracegold.judge_checks import status
from tracegold.util import clock, files, git

TREND_RUNS = 400
GRID_RUNS = 30
EARLIER_MISSES = 150  # How many keep their answers in the page.
MOST_COMMITS = 10  # Of one breakage, that are named.


class ReportBody(NamedTuple):
    trend: list[FullRun]  # Oldest first.
    later: list[timeline.ListedRun]  # The runs since the trend's last, on any branch.
    cases: list[CaseState]  # The most urgent first.
    breakages: list[Breakage]
    unsteady: list[case_history.Steadiness]
    asked: list[set[str]]  # The cases of each of the trend's last GRID_RUNS.
    earlier_misses: list[ShownResult]  # The most telling first.
    subjects: dict[str, str]  # Of commits, by short hash.
    rot: list[rot.Flag]
    failed_steps: list[str]  # Of the night that writes the page, if one does.


class Report(NamedTuple):
    project: str
    written: str
    langfuse_url: str | None
    judge: status.JudgeStatus
    months: dict[str, spend.Costs]
    open_runs: list[timeline.ListedRun]
    body: ReportBody | None  # None until a run has results.


def write(db: Database, path: Path, render: Callable[[Report], bytes], failed_steps: Sequence[str] = ()) -> None:
    """Write the report, having first made git ignore it: it holds answers as the agent gave them."""
    if path.exists():
        real = path.resolve()
        if not path.is_file() or path.samefile(db.path):
            raise Problem(f"{path}: is not a page that can be replaced. Give the report a name that ends in .html.")
        if git.git(real.parent, "--literal-pathspecs", "ls-files", "--", real.name):
            remedy = "Pass another --output, or untrack it with `git rm --cached`."
            raise Problem(f"{path}: is tracked by git, and a report holds answers that are not redacted. {remedy}")
    page = render(gather(db, failed_steps))
    path.parent.mkdir(parents=True, exist_ok=True)
    git.ignore(path)
    path.touch()  # The new page takes this file's mode.
    files.close_to_others(path)
    files.write_atomically(path, page)


def gather(db: Database, failed_steps: Sequence[str]) -> Report:
    scope = timeline.main_scope(db)
    return Report(
        project=db.project.root.name,
        written=clock.stamp(),
        langfuse_url=case_report.langfuse_url(db.project),
        judge=status.section(db),
        months=spend.by_month(db),
        open_runs=[listed for listed in timeline.listing(db, 1) if listed.progress],
        body=_body(db, scope, failed_steps) if scope else None,
    )


def _body(db: Database, scope: str, failed_steps: Sequence[str]) -> ReportBody:
    runs = timeline.trend(db, scope, TREND_RUNS)
    last = runs[-1]
    trend = list(full_runs.gather(db, runs))
    cases = case_states.gather(db, last)
    breakages = case_states.breakages(db, cases)
    commits = [run.git_sha for run in runs]
    commits += [commit for breakage in breakages for commit in breakage.commits[:MOST_COMMITS]]
    unsteady = case_history.least_steady(db, last)
    ranks = {found.case_id: rank for rank, found in enumerate(unsteady)}
    return ReportBody(
        trend,
        later=timeline.listing_after(db, last),
        cases=sorted(cases, key=lambda state: (state.result.urgency, ranks.get(state.case_id, len(ranks)))),
        breakages=breakages,
        unsteady=unsteady,
        asked=[timeline.case_ids(db, run) for run in runs[-GRID_RUNS:]],
        earlier_misses=[case_states.with_evidence(db, result) for result in _earlier_misses(trend, cases)],
        subjects=git.subjects(db.project.root, commits),
        rot=rot.flags(db, last, compare.with_previous(db, last)),
        failed_steps=list(dict.fromkeys(failed_steps)),
    )


def _earlier_misses(trend: list[FullRun], cases: list[CaseState]) -> list[ResultRow]:
    """Choose the misses whose answers are kept: those in the grid by urgency, then the start of each older break."""
    newest_first = trend[::-1]
    recent = [(result, full) for full in newest_first[:GRID_RUNS] for result in full.misses]
    recent.sort(key=lambda pair: (pair[0].case_id not in pair[1].newly_failing, pair[0].outcome == "error"))
    older = [result for full in newest_first[GRID_RUNS:] for result in full.misses[: len(full.newly_failing)]]
    present = {state.result for state in cases}
    misses = [result for result, _ in recent] + older
    return [result for result in misses if result not in present][:EARLIER_MISSES]
