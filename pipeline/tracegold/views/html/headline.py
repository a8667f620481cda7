"""Puts the gate's stored outcomes into the report's words: for one run, and for how things stand now."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import takewhile
from typing import Literal, NamedTuple

from tracegold.history.case_states import CaseState
from tracegold.history.full_runs import FullRun
from tracegold.history.rows import ResultRow, RunRow, Scope
from tracegold.history.timeline import ListedRun
from tracegold.ops.report import ReportBody
from tracegold.util import clock
from tracegold.util.text import count, one_line
from tracegold.views.html import dates

OLD = timedelta(hours=27)  # A day, and the time that a night may wait for its batch. Any older, and a night is missing.


class Headline(NamedTuple):
    tone: Literal["fail", "error", "pass"]
    answer: str  # To "is the agent worse?", in the words of the last line of `run`.
    why: str


def of_run(full: FullRun) -> Headline:
    errors = full.tally.outcomes["error"]
    if red := _red(full.failing, full, set_worse=bool(full.run.set_worse)):
        return red
    if errors or full.run.problem:
        return Headline("error", "No decision", f"{count(errors, 'case')} had errors" if errors else "it stopped early")
    return _green(full.misses)


def of_now(body: ReportBody) -> Headline:
    """The answer from each case's newest result on the main line. A smaller run speaks only for its own cases."""
    last = body.trend[-1]
    results = [state.result for state in body.cases]
    confirmed = {result.case_id for result in last.failing if not result.unconfirmed}
    failing = [_as_known(state, confirmed) for state in body.cases if state.result.trips_gate]
    if red := _red(failing, last, set_worse=bool(set_worse_since(body) or _worse_selections(body))):
        return red
    if {"config", "run"} & {*body.failed_steps}:
        return Headline("error", "No decision", "the last night could not run the cases")
    if unfinished(body):
        return Headline("error", "No decision", "the last full run has not finished")
    if errors := sum(result.outcome == "error" for result in results):
        return Headline("error", "No decision", f"{count(errors, 'case')} had errors")
    if last.run.problem:
        return Headline("error", "No decision", "the last full run stopped early")
    if mended := passed_since(body):
        return Headline("error", "No worse now", f"{count(len(mended), 'case')} failed, then passed in a smaller run")
    return _green(results)


def _as_known(state: CaseState, confirmed: set[str]) -> ResultRow:
    """A failing case's result, marked as confirmed if the last full run confirmed it.

    An adopted row has no record, so it gets one of no passes if the case never passed.
    """
    result = state.result
    if result.case_id in confirmed:
        result = result._replace(unconfirmed=0)
    return result._replace(record_passes=0) if result.record_passes is None and not state.broke else result


def _red(failing: Sequence[ResultRow], full: FullRun, *, set_worse: bool) -> Headline | None:
    unconfirmed = sum(bool(result.unconfirmed) for result in failing)
    unproven = sum(result.record_passes == 0 and not result.unconfirmed for result in failing)
    broken = len(failing) - unconfirmed - unproven
    reasons = {
        f"{count(broken, 'case')} broke": broken,
        "the set as a whole is below its record": set_worse,
        f"{count(unconfirmed, 'case')} failed, unconfirmed": unconfirmed,
        f"{count(unproven, 'case')} failed, with no record of passing": unproven,
        f"the pass rate is below its floor of {full.missed_floor or 0:.1%}": full.missed_floor,
        f"the set shrank from {full.shrunk_from or 0:,} cases to {full.tally.cases:,}": full.shrunk_from,
    }
    why = "; ".join(text for text, holds in reasons.items() if holds)
    if not why:
        return None
    return Headline("fail", "Worse" if broken or set_worse else "May be worse", why)


def _green(results: Sequence[ResultRow]) -> Headline:
    slipped = sum(result.outcome == "flaky" for result in results)
    excused = sum(result.outcome == "fail" for result in results)
    reasons = {f"{count(slipped, 'case')} slipped": slipped, count(excused, "known failure"): excused}
    why = ", ".join(text for text, holds in reasons.items() if holds)
    return Headline("pass", "No worse", why or "every case passed")


def set_worse_since(body: ReportBody) -> FullRun | None:
    """The first of the latest runs in which the set as a whole was worse. A run with errors does not clear it."""
    uncleared = takewhile(lambda full: full.run.set_worse or full.tally.outcomes["error"], reversed(body.trend))
    return next((full for full in reversed(list(uncleared)) if full.run.set_worse), None)


def _worse_selections(body: ReportBody) -> list[RunRow]:
    """The main line's smaller runs since the last full one, each the newest of its scope, whose set was worse."""
    newest = {tally.run.scope: tally.run for tally, progress in body.later if not progress}
    return [run for run in newest.values() if run.set_worse and run.line == "main"]


def unfinished(body: ReportBody) -> list[ListedRun]:
    """The open runs of the trend's own cases that began after its last."""
    alike = (listed for listed in body.later if listed.tally.run.scope == body.trend[-1].run.scope)
    return [listed for listed in alike if listed.progress and not listed.tally.run.regrade_of]


def passed_since(body: ReportBody) -> list[ResultRow]:
    """The last full run's failures whose cases have passed a smaller run since."""
    passing = {state.case_id for state in body.cases if state.result.outcome in ("pass", "flaky")}
    return [result for result in body.trend[-1].failing if result.case_id in passing]


def notices(body: ReportBody) -> Iterator[str]:
    """What keeps the last night from being the whole answer."""
    last = body.trend[-1]
    if body.failed_steps:
        steps = f"{count(len(body.failed_steps), 'step')} of the last night failed: {', '.join(body.failed_steps)}"
        yield f"{steps}. The log of `tracegold nightly` says why."
    for tally, progress in unfinished(body)[-1:]:
        assert progress
        why = "Its batch is pending." if progress.pending_batches else one_line(tally.run.problem or "")
        answered = f"{progress.answered:,} of {progress.planned:,} answered"
        yield f"The run of {dates.moment(tally.run.ran_at)} is still open, with {answered}, and decides nothing. {why}"
    for run in _worse_selections(body)[-1:]:
        yield f"The cases of “{one_line(run.scope, 60)}” fell below their record on {dates.moment(run.ran_at)}."
    if last.run.problem:
        yield f"The last full run stopped early: {one_line(last.run.problem)}"
    if errors := [state.newest for state in body.cases if state.newest.outcome == "error"]:
        example = one_line(errors[0].reason or "no reason given", 120)
        yield f"No decision on {len(errors):,} of {count(len(body.cases), 'case')}, for errors such as “{example}”."
    scope = Scope.parse(last.run.scope)
    if scope != Scope():
        yield f"The main line has no recent run of every case, so this page follows the runs of “{scope}”."


def hours_old(run: RunRow, now: str) -> float:
    """0 for an adopted run whose time cannot be read."""
    began = dates.read(run.ran_at)
    return (clock.parse(now) - began) / timedelta(hours=1) if began else 0
