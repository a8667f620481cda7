"""A failing case was edited and now passes. Would its old form still fail the new answer?"""

import asyncio
from collections.abc import Iterator

from tracegold.cases.question import questions
from tracegold.errors import Problem
from tracegold.grading import judges
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history import compare, edits, timeline
from tracegold.history.edits import Edit
from tracegold.history.runs import Run
from tracegold.project import Project
from tracegold.util.events import warn
from tracegold.util.text import one_line


async def try_old_forms(project: Project, run: Run) -> None:
    """After a run has closed, put its new answers to the criteria and checks that an edit dropped. It never raises."""
    distinct = {(edit.old.id, edit.old_hash): edit for edit in _unsettled(run)}
    for edit in distinct.values():
        try:
            passed = await _passes(project, run, edit)
        except Problem as problem:
            why = one_line(project.scrub(str(problem)))
            warn(f"{edit.old.id} passes since its edit, and its old form could not be tried: {why}")
        except asyncio.CancelledError:
            return  # The run is whole, and is still to be printed.
        else:
            edits.save_old_form(run.db, run.id, edit, passed=passed)


def _unsettled(run: Run) -> Iterator[Edit]:
    """The edits that turned a case green, where it takes a judge or the user's checks to try the old form.

    For a regrade there are two comparisons: `diff` uses the run before its parent, and `grade` the parent.
    """
    db = run.db
    parent = timeline.by_id(db, run.row.regrade_of) if run.row.regrade_of else None
    for before in filter(None, [timeline.baseline(db, run.row), parent]):
        for pair in compare.compare(db, before, run.row).turned_green:
            edit = edits.find(db, pair)
            if edit and (edit.criteria or edit.checks) and not edits.plainly_fails(edit):
                yield edit


async def _passes(project: Project, run: Run, edit: Edit) -> bool:
    """Whether the new answers pass what the edit dropped. Raises Problem if there is no telling."""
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
        dropped = [q for answer in edit.answers for q in questions(case, answer) if q.criterion in edit.criteria]
        async with open_dispatcher(project, run.db, run.job, JudgeOptions(max_cost=run.options.max_cost)) as dispatcher:
            said |= {last.status: last.reason for *_, last in await climb(dispatcher, dropped)}
    if "error" in said and "fail" not in said:
        raise Problem(said["error"])
    return "fail" not in said
