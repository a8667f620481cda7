"""Finds out from the history whether an edited case that now passes would still fail in its old form."""

from typing import NamedTuple

from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.history import evidence
from tracegold.history.compare import ResultPair
from tracegold.history.db import Database, insert, value
from tracegold.history.runs import as_answer
from tracegold.records import Answer


class Edit(NamedTuple):
    old: Case
    criteria: list[str]  # Those that the edit dropped,
    checks: list[str]  # and likewise the checks of the user's own.
    failed: evidence.Attempt  # The attempt that the old form failed.
    answers: list[Answer]  # The new ones.


def find(db: Database, pair: ResultPair) -> Edit | None:
    """What was edited between two results. None for adopted rows, which have neither forms nor answers."""
    bodies = [evidence.body(db, result.case_hash) for result in pair]
    failed = evidence.worst_attempt(db, pair.before)
    if not (all(bodies) and failed):
        return None
    old, new = (Case(id=pair.after.case_id, **body) for body in bodies)
    kept = new.criteria + new.checks if new.expected == old.expected else []
    criteria = [name for name in old.criteria if name not in kept]
    checks = [name for name in old.checks if name not in kept]
    attempts = evidence.attempts(db, pair.after.run_id, pair.after.case_id)
    return Edit(old, criteria, checks, failed, [as_answer(attempt.answer) for attempt in attempts])


def plainly_fails(edit: Edit) -> bool:
    """Whether a free check of the old form fails, or the answer is the very one that failed on what was dropped."""
    if any(check.status == "fail" for answer in edit.answers for check in run_checks(edit.old, answer)):
        return True
    failed_on_it = any(
        check.detail in edit.criteria or check.name.removeprefix("checks.") in edit.checks
        for check in edit.failed.failures
    )
    then = as_answer(edit.failed.answer)
    return failed_on_it and any((now.output, now.tool_calls) == (then.output, then.tool_calls) for now in edit.answers)


def save_old_form(db: Database, run_id: str, old: Case, *, passed: bool) -> None:
    """Record whether a run's answers passed the form that a case had before its edit."""
    row = {"run_id": run_id, "case_id": old.id, "case_hash": old.hash, "passed": passed}
    insert(db, "old_forms", row, on_conflict="REPLACE")


def still_fails(db: Database, pair: ResultPair) -> bool:
    """Whether the old form fails the new answers, going by what is stored. It calls no judge and no user's code."""
    sql = "SELECT NOT passed FROM old_forms WHERE run_id = ? AND case_id = ? AND case_hash = ?"
    if value(db, sql, pair.after.run_id, pair.after.case_id, pair.before.case_hash):
        return True
    edit = find(db, pair)
    return edit is not None and plainly_fails(edit)
