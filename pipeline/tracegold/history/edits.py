"""Finds out from the history whether an edited case that now passes would still fail in its old form."""

import re
from typing import NamedTuple

from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.history import evidence, retired_tools
from tracegold.history.compare import ResultPair
from tracegold.history.db import Database, insert, value
from tracegold.history.runs import as_answer
from tracegold.records import Answer
from tracegold.util import jsontext


class Edit(NamedTuple):
    old: Case  # With the present names of renamed tools.
    old_hash: str  # As it was stored.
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
    old_hash = old.hash
    old = _under_new_names(db, old, new)
    kept = new.criteria + new.checks if new.expected == old.expected else []
    criteria = [name for name in old.criteria if name not in kept]
    checks = [name for name in old.checks if name not in kept]
    attempts = evidence.attempts(db, pair.after.run_id, pair.after.case_id)
    return Edit(old, old_hash, criteria, checks, failed, [as_answer(attempt.answer) for attempt in attempts])


def _under_new_names(db: Database, old: Case, new: Case) -> Case:
    """The old form, with today's name for each tool that the agent has renamed. Following that weakens no case."""
    dropped = {name for _, name in old.named_tools} - {name for _, name in new.named_tools}
    renamed = {tool.name: tool.new_name for tool in retired_tools.find(db, dropped) if tool.new_name}
    if not renamed:
        return old
    word = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, renamed))})(?![\w-])")

    def rename(text: str) -> str:
        return word.sub(lambda found: renamed[found[0]], text)

    fields = old.model_dump(mode="json", exclude_defaults=True)
    for part in [fields, *fields.get("history", [])]:
        part |= {name: jsontext.map_text(part[name], rename) for name in ("must_not_call", "rubric") if name in part}
        for call in part.get("must_call", []):
            call["name"] = rename(call["name"])
    try:
        return Case(**fields)
    except ValueError:  # It both needs the tool and forbids it under its new name, so this was no mere renaming.
        return old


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


def save_old_form(db: Database, run_id: str, edit: Edit, *, passed: bool) -> None:
    """Record whether a run's answers passed the form that a case had before its edit."""
    row = {"run_id": run_id, "case_id": edit.old.id, "case_hash": edit.old_hash, "passed": passed}
    insert(db, "old_forms", row, on_conflict="REPLACE")


def still_fails(db: Database, pair: ResultPair) -> bool:
    """Whether the old form fails the new answers, going by what is stored. It calls no judge and no user's code."""
    sql = "SELECT NOT passed FROM old_forms WHERE run_id = ? AND case_id = ? AND case_hash = ?"
    if value(db, sql, pair.after.run_id, pair.after.case_id, pair.before.case_hash):
        return True
    edit = find(db, pair)
    return edit is not None and plainly_fails(edit)
