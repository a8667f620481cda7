"""Where each case stands on the main line, from the last full run and the smaller runs since, and why."""

from functools import cache
from typing import Any, NamedTuple

from tracegold.history import case_history, compare, evidence, timeline
from tracegold.history.db import Database
from tracegold.history.evidence import Attempt
from tracegold.history.rows import ResultRow, RunRow
from tracegold.util import git


class ShownResult(NamedTuple):
    """A result with the attempt that explains it, and for a miss the last good one. Adopted rows have no attempts."""

    result: ResultRow
    case: dict[str, Any]
    attempt: Attempt | None
    good_result: ResultRow | None = None
    good_attempt: Attempt | None = None
    good_input: Any = None  # The case may have been edited since.


class CaseState(NamedTuple):
    newest: ResultRow
    shown: ShownResult  # The newest result, or the FAIL before it if that is an ERROR: an outage fixes nothing.
    broke: case_history.Break | None  # Of a FAIL, if the case has ever passed.

    @property
    def result(self) -> ResultRow:
        return self.shown.result

    @property
    def case_id(self) -> str:
        return self.newest.case_id


class Breakage(NamedTuple):
    """Failing cases that broke together, and what moved between their last good run and their first bad one."""

    cases: list[CaseState]
    broke: case_history.Break | None  # The first case's. None for the cases that have no pass in this history.
    moves: dict[str, compare.Move]
    commits: list[str]  # Newest first, if the repository has them.


def gather(db: Database, full_run: RunRow) -> list[CaseState]:
    """The state of each case in this run or a later one, the most urgent first."""
    newest: dict[str, ResultRow] = {}
    for run in timeline.since(db, full_run):
        newest = timeline.results(db, run.run_id) | newest
    ancestry = cache(git.ancestry)
    states = [_state(db, result, ancestry) for result in newest.values()]
    return sorted(states, key=lambda state: (state.result.urgency, state.case_id))


def _state(db: Database, newest: ResultRow, ancestry: case_history.Ancestry) -> CaseState:
    result = newest
    if newest.outcome == "error":
        decided = case_history.leading_to(db, newest.case_id, timeline.by_id(db, newest.run_id))
        if decided and decided.outcome == "fail":
            result = decided
    broke = case_history.standing_break(db, result, ancestry) if result.outcome == "fail" else None
    return CaseState(newest, with_evidence(db, result), broke)


def with_evidence(db: Database, result: ResultRow) -> ShownResult:
    shown = ShownResult(result, evidence.case(db, result.run_id, result.case_id), evidence.worst_attempt(db, result))
    if result.outcome == "pass":
        return shown
    good: ResultRow | None = result
    if result.outcome != "flaky":
        good = case_history.leading_to(db, result.case_id, timeline.by_id(db, result.run_id), "'pass', 'flaky'")
    if not good:
        return shown
    good_input = evidence.body(db, good.case_hash).get("input")
    return shown._replace(good_result=good, good_attempt=evidence.good_attempt(db, good), good_input=good_input)


def breakages(db: Database, states: list[CaseState]) -> list[Breakage]:
    """Group the cases that trip the gate by where they broke: the latest first, and last those that never passed."""
    groups: dict[tuple[object, ...], list[CaseState]] = {}
    for state in states:
        if state.result.trips_gate:
            groups.setdefault(_place(state.broke), []).append(state)
    return [_breakage(db, groups[place]) for place in sorted(groups, reverse=True)]


def _place(broke: case_history.Break | None) -> tuple[object, ...]:
    if not broke:
        return ()
    return broke.first_fail.ran_at or "", broke.first_fail.run_id, broke.last_pass.git_sha or "", broke.edited


def _breakage(db: Database, cases: list[CaseState]) -> Breakage:
    broke = cases[0].broke
    if not broke:
        return Breakage(cases, None, {}, [])
    good, bad = (timeline.by_id(db, result.run_id) for result in broke)
    moves = dict(compare.moves_between(db, good, bad))
    return Breakage(cases, broke, moves, git.ancestry(db.project.root, good.git_sha, bad.git_sha))
