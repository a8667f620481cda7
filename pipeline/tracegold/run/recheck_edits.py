"""A failing case was edited and now passes. Would its old form still fail the new answer?"""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.cases.question import questions
from tracegold.errors import Problem
from tracegold.grading import judges
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history import compare, evidence, timeline
from tracegold.history.compare import Change
from tracegold.history.db import Database, insert, value
from tracegold.history.runs import Run, as_answer
from tracegold.history.timeline import Row
from tracegold.project import Project
from tracegold.records import Answer
from tracegold.util.text import one_line
from tracegold.views.terminal import warn


class Edit(NamedTuple):
    old: Case
    criteria: list[str]  # Those that the edit dropped,
    checks: list[str]  # and likewise the checks of the user's own.
    failed: Row  # The answer that the old form failed.
    answers: list[Answer]


def _edit(db: Database, change: Change) -> Edit | None:
    """None for adopted rows, which have neither forms nor answers."""
    bodies = [evidence.body(db, side["case_hash"]) for side in (change.before, change.after)]
    if not (all(bodies) and (failed := evidence.telling(db, change.before))):
        return None
    old, new = (Case(id=change.case_id, **body) for body in bodies)
    kept = new.criteria + new.checks if new.expected == old.expected else []
    criteria = [name for name in old.criteria if name not in kept]
    checks = [name for name in old.checks if name not in kept]
    return Edit(old, criteria, checks, failed, list(map(as_answer, evidence.attempts(db, change.after))))


def _plainly_fails(edit: Edit) -> bool:
    """What takes neither a judge nor the user's code: a free check fails, or the answer is the one that failed."""
    if any(check.status == "fail" for answer in edit.answers for check in run_checks(edit.old, answer)):
        return True
    failed_on_it = any(
        fault["detail"] in edit.criteria or fault["name"].removeprefix("checks.") in edit.checks
        for fault in evidence.faults(edit.failed)
    )
    then = as_answer(edit.failed)
    return failed_on_it and any((now.output, now.tool_calls) == (then.output, then.tool_calls) for now in edit.answers)


def still_fails(db: Database, change: Change) -> bool:
    """Going by what is stored. It calls nobody."""
    sql = "SELECT NOT passed FROM old_forms WHERE run_id = ? AND case_id = ? AND case_hash = ?"
    if value(db, sql, change.after["run_id"], change.case_id, change.before["case_hash"]):
        return True
    return bool((edit := _edit(db, change)) and _plainly_fails(edit))


async def try_old_forms(project: Project, run: Run) -> None:
    """After a run has closed, put its new answers to the criteria and checks that an edit dropped. It never raises."""
    for edit in {(edit.old.id, edit.old.hash): edit for edit in _unsettled(run)}.values():
        try:
            passed = await _passes(project, run, edit)
        except Problem as problem:
            why = one_line(project.scrub(str(problem)))
            warn(f"{edit.old.id} passes since its edit, and its old form could not be tried: {why}")
        except asyncio.CancelledError:
            return  # The run is whole, and is still to be printed.
        else:
            key = {"run_id": run.id, "case_id": edit.old.id, "case_hash": edit.old.hash}
            insert(run.db, "old_forms", key | {"passed": passed}, on_conflict="REPLACE")


def _unsettled(run: Run) -> Iterator[Edit]:
    """`diff` holds a regrade against the run before its parent, and `grade` against the parent."""
    db, row = run.db, run.row._asdict()
    parent = timeline.by_id(db, row["regrade_of"]) if row["regrade_of"] else None
    for before in filter(None, [timeline.baseline(db, row), parent]):
        for change in compare.compare(db, before, row).turned_green:
            edit = _edit(db, change)
            if edit and (edit.criteria or edit.checks) and not _plainly_fails(edit):
                yield edit


async def _passes(project: Project, run: Run, edit: Edit) -> bool:
    """Raises Problem if there is no telling."""
    case = edit.old.model_copy(update={"checks": edit.checks})
    said: dict[str, str | None] = {}  # A reason for each status that came up.
    if edit.checks:
        if run.row.regrade_of:
            raise Problem("that takes your own checks, which a regrade never runs.")
        from tracegold.cases.custom import open_checks

        async with open_checks(project, case.checks) as custom:
            said |= {c.status: c.detail for answer in edit.answers for c in await custom.run(case, answer)}
    if edit.criteria and "fail" not in said:
        if not run.options.judge:
            raise Problem("that takes a judge, and this run has --no-judge.")
        judges.require(project)
        questions = [q for answer in edit.answers for q in questions(case, answer) if q.criterion in edit.criteria]
        async with open_dispatcher(project, run.db, run.job, JudgeOptions(max_cost=run.options.max_cost)) as dispatcher:
            said |= {last.status: last.reason for *_, last in await climb(dispatcher, questions)}
    if "error" in said and "fail" not in said:
        raise Problem(said["error"])
    return "fail" not in said
