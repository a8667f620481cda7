"""Decide whether a case's `known_failing` mark excuses its failure in a run.

A mark covers the checks in `known_failing_checks`, or else those of the failure that it was given for. It expires once
the case has passed two runs in a row, on the main line or on the branch at hand. Editing the case, or rewording the
reason, makes a new mark.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.history import evidence, timeline
from tracegold.history.db import Database
from tracegold.history.rows import RunRow, select
from tracegold.history.runs import Run

RUBRIC = "rubric"


class Ruling(NamedTuple):
    uncovered: list[str]  # The failed checks that the mark is not for.
    expired: bool
    errors: int  # The attempts with an error, which no mark excuses and a failed check would hide.

    @property
    def excused(self) -> bool:
        return not (self.uncovered or self.expired)


class _MarkedResult(NamedTuple):
    run_id: str
    status: str
    mark: str | None
    judged: bool


def rule_on(run: Run, case: Case) -> Ruling:
    """Compare a marked case's failure in this run with what its mark covers."""
    db = run.db
    now = _MarkedResult(run.id, "fail", case.known_failing, judged=True)
    attempts = evidence.attempts(db, run.id, case.id)
    before, marked = _earlier_results(db, run.row, case)
    covered = case.known_failing_checks or _first_failure(db, case.id, [*before, *marked, now])
    return Ruling(
        uncovered=sorted(name for name in _failed(attempts) if not _covers(covered, name)),
        expired=any(first.status == second.status == "pass" for first, second in pairwise(marked)),
        errors=sum(_has_error(attempt, case.criteria if run.options.judge else []) for attempt in attempts),
    )


def _covers(names: Collection[str], check: str) -> bool:
    """A field covers its parts: `must_call` covers `must_call.args`."""
    return check in names or check.partition(".")[0] in names


def _failed(attempts: list[evidence.Attempt]) -> set[str]:
    return {check.name for attempt in attempts for check in attempt.failures if check.status == "fail"}


def _has_error(attempt: evidence.Attempt, criteria: list[str]) -> bool:
    unjudged = set(criteria) - {verdict.criterion for verdict in attempt.verdicts}
    return bool(attempt.answer.error or unjudged) or any(check.status == "error" for check in attempt.failures)


def _earlier_results(db: Database, run: RunRow, case: Case) -> tuple[list[_MarkedResult], list[_MarkedResult]]:
    """The failure that came just before this mark, if any; and the passes and fails under the mark, oldest first."""
    sql = f"""SELECT run_id, case_id, status, json_extract(about, '$.known_failing') AS mark,
            EXISTS (SELECT 1 FROM verdicts WHERE verdicts.run_id = results.run_id
                AND verdicts.case_id = results.case_id AND decides AND verdict != 'error') AS judged
        FROM results JOIN runs USING (run_id) JOIN run_cases USING (run_id, case_id)
        WHERE case_id = ? AND results.case_hash = ? AND status != 'error'
            AND {timeline.STANDING} AND {timeline.EARLIER} AND {timeline.SEEN_FROM} {timeline.NEWEST_FIRST}"""
    before, marked = [], []
    for result in select(db, _MarkedResult, sql, case.id, case.hash, run.run_id, *timeline.seen_from(run)):
        if result.mark != case.known_failing:
            before = [result] if result.status == "fail" else []
            break
        marked.append(result)
    return before, marked[::-1]


def _first_failure(db: Database, case_id: str, results: list[_MarkedResult]) -> set[str]:
    """The checks that the first failure failed. If no judge saw it, the next judged result speaks for the rubric."""
    start = next(n for n, result in enumerate(results) if result.status == "fail")
    first_judged = next(result for result in results[start:] if result.judged)
    rubric = _failed(evidence.attempts(db, first_judged.run_id, case_id)) & {RUBRIC}
    return _failed(evidence.attempts(db, results[start].run_id, case_id)) | rubric
