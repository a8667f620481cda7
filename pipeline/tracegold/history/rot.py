"""Signs that the golden set is going green for the wrong reasons."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from tracegold.cases import SMALLEST_USEFUL_SET
from tracegold.history import timeline
from tracegold.history.db import Database, value
from tracegold.history.rows import ResultRow, RunRow, Scope
from tracegold.util import jsontext
from tracegold.util.text import count, one_line

if TYPE_CHECKING:
    from tracegold.history.compare import Diff

SATURATED_DAYS = 30


class Flag(NamedTuple):
    """One sign of rot. `message` follows the case's id, if there is one, and never quotes an answer."""

    kind: str
    case_id: str | None
    message: str
    other_id: str | None = None  # Ends the message.

    def worded(self, quote: Callable[[str], str] = one_line) -> str:
        subject, other = (case_id and quote(case_id) for case_id in (self.case_id, self.other_id))
        return " ".join(filter(None, [subject, self.message, other]))


def flags(db: Database, run: RunRow, diff: "Diff | None") -> list[Flag]:
    """Find the signs of rot in a run by itself, and in its diff with the run before it."""
    found = [*_green_by_edit(db, diff), *_gone(db, diff)] if diff else []
    if Scope.parse(run.scope).is_whole:
        if run.line == "main" and _saturated(db, run):
            message = f"the suite has been at 100% for {SATURATED_DAYS} days or more. Promote some recent failures"
            found.append(Flag("saturated", None, message))
        planned = value(db, "SELECT count(*) FROM run_cases WHERE run_id = ?", run.run_id)
        size = planned or timeline.tally(db, run).cases
        if size < SMALLEST_USEFUL_SET:
            message = f"the set has only {count(size, 'case')}; under {SMALLEST_USEFUL_SET} it misses most regressions"
            found.append(Flag("small_set", None, message))
    return found


def _green_by_edit(db: Database, diff: "Diff") -> Iterator[Flag]:
    for pair in diff.turned_green:
        from tracegold.history import edits  # It loads pydantic, which most diffs can do without.

        if edits.still_fails(db, pair):
            message = "turned green because it was edited: its old form would still fail the new answer"
            yield Flag("green_by_edit", pair.after.case_id, message)


def _gone(db: Database, diff: "Diff") -> Iterator[Flag]:
    """Flag the removed cases that were renamed, or that were failing."""
    removed = [change.before for change in diff.groups["removed"] if change.before]
    if not removed:
        return
    added = [change.after for change in diff.groups["new"] if change.after]
    by_hash = {now.case_hash: now.case_id for now in added if now.case_hash}
    by_question = {_question(db, now): now.case_id for now in added}
    for was in removed:
        case_id = was.case_id
        question = _question(db, was)
        if was.case_hash in by_hash:
            new_id = by_hash[was.case_hash]
            yield Flag("renamed", case_id, "was renamed, which cuts it off from its history. It is now", new_id)
        elif was.outcome == "fail":
            fate = "deleted" if Scope.parse(diff.after.scope).is_whole else "deleted or taken out of this selection"
            yield Flag("deleted_failing", case_id, f"was failing, and has been {fate}")
        elif question and question in by_question:
            new_id = by_question[question]
            yield Flag("renamed", case_id, "seems to have been renamed and edited. Its input is now in", new_id)


def _question(db: Database, result: ResultRow) -> str | None:
    """A hash of what the case asks."""
    from tracegold.history import evidence  # `history` has no diff, and starts sooner without it.

    case = evidence.body(db, result.case_hash)
    return jsontext.digest([case["input"], case.get("history")]) if case else None


def _saturated(db: Database, run: RunRow) -> bool:
    """Whether this run and all like it have passed every case for SATURATED_DAYS."""
    sql = "SELECT 1 FROM results WHERE run_id = ? AND status IN ('fail', 'error')"
    if value(db, sql, run.run_id):
        return False
    for earlier in timeline.earlier_alike(db, run):
        if value(db, sql, earlier.run_id):
            break
        # Rounded, since a nightly timer drifts by minutes. An adopted row's time may be unreadable: that is NULL.
        days = value(db, "SELECT round(julianday(?) - julianday(?))", run.ran_at, earlier.ran_at)
        if (days or 0) >= SATURATED_DAYS:
            return True
    return False
