"""Gathers what `diff` shows: the comparison of two runs, with the evidence for each changed case."""

from collections.abc import Callable
from typing import NamedTuple

from tracegold.history import case_history, compare, evidence, rot, timeline
from tracegold.history.compare import Change, Diff
from tracegold.history.db import Database
from tracegold.history.evidence import Attempt
from tracegold.history.rows import ResultRow


class ChangedCase(NamedTuple):
    """A case in one of a diff's groups, with the evidence that its group calls for."""

    group: str
    case_id: str
    before: ResultRow | None
    after: ResultRow | None
    broke: case_history.Break | None = None  # Of a case that is still failing.
    edited_fields: tuple[str, ...] = ()  # Of an edited case.
    attempt_before: Attempt | None = None  # This and the next are a broken case's, if its answers are stored.
    attempt_after: Attempt | None = None
    is_side_by_side: bool = False  # From `compare`, whose two runs have no past.


class DiffReport(NamedTuple):
    diff: Diff
    before: timeline.Tally
    after: timeline.Tally
    groups: dict[str, list[ChangedCase]]  # Only those that hold a case.
    commits: list[str]
    rot: list[rot.Flag]


def gather(db: Database, diff: Diff) -> DiffReport:
    return assemble(db, diff, _explain, rot.flags(db, diff.after, diff))


def assemble(
    db: Database, diff: Diff, explain: Callable[[Database, str, Change], ChangedCase], flags: list[rot.Flag]
) -> DiffReport:
    """Build the report of a diff. `explain` gives each changed case its evidence."""
    return DiffReport(
        diff,
        before=timeline.tally(db, diff.before),
        after=timeline.tally(db, diff.after),
        groups={group: [explain(db, group, change) for change in changes] for group, changes in diff.filled.items()},
        commits=compare.commits(db.project.root, diff),
        rot=flags,
    )


def _explain(db: Database, group: str, change: Change) -> ChangedCase:
    case_id, before, after = change
    case = ChangedCase(group, case_id, before, after)
    if not (before and after):
        return case
    if group == "still_failing":
        return case._replace(broke=case_history.standing_break(db, after))
    if group == "edited":
        fields = evidence.edited_fields(evidence.body(db, before.case_hash), evidence.body(db, after.case_hash))
        return case._replace(edited_fields=tuple(fields))
    if group == "broken":
        return case._replace(
            attempt_before=evidence.worst_attempt(db, before), attempt_after=evidence.worst_attempt(db, after)
        )
    return case
