"""Signs that the golden set is going green for the wrong reasons."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracegold.cases import SMALLEST_USEFUL_SET
from tracegold.history import evidence, timeline
from tracegold.history.compare import Diff
from tracegold.history.db import Database, value
from tracegold.history.timeline import Row
from tracegold.util import jsontext
from tracegold.util.text import count, one_line

SATURATED_DAYS = 30


class Flag(NamedTuple):
    """`message` follows the case's id, if there is one, and never quotes an answer."""

    kind: str
    case_id: str | None
    message: str
    other_id: str | None = None  # Ends the message.

    def worded(self, quote: Callable[[str], str] = one_line) -> str:
        subject, other = (case_id and quote(case_id) for case_id in (self.case_id, self.other_id))
        return " ".join(filter(None, [subject, self.message, other]))


def flags(db: Database, run: Row, diff: Diff | None) -> list[Flag]:
    """What a run shows by itself, and against the run before it."""
    found = [*_green_by_edit(db, diff), *_gone(db, diff)] if diff else []
    if timeline.is_whole(run["scope"]):
        if _saturated(db, run):
            message = f"the suite has been at 100% for {SATURATED_DAYS} days or more. Promote some recent failures"
            found.append(Flag("saturated", None, message))
        planned = value(db, "SELECT count(*) FROM run_cases WHERE run_id = ?", run["run_id"])
        if (size := planned or timeline.tally(db, run)["cases"]) < SMALLEST_USEFUL_SET:
            message = f"the set has only {count(size, 'case')}; under {SMALLEST_USEFUL_SET} it misses most regressions"
            found.append(Flag("small_set", None, message))
    return found


def _green_by_edit(db: Database, diff: Diff) -> Iterator[Flag]:
    for change in diff.turned_green:
        from tracegold.run import recheck_edits  # It loads pydantic, which most diffs can do without.

        if recheck_edits.still_fails(db, change):
            message = "turned green because it was edited: its old form would still fail the new answer"
            yield Flag("green_by_edit", change.case_id, message)


def _gone(db: Database, diff: Diff) -> Iterator[Flag]:
    if not diff.groups["removed"]:
        return
    by_hash = {change.after["case_hash"]: change.case_id for change in diff.groups["new"]}
    by_question = {_question(db, change.after): change.case_id for change in diff.groups["new"]}
    for case_id, was, _ in diff.groups["removed"]:
        if was["case_hash"] and (heir := by_hash.get(was["case_hash"])):
            yield Flag("renamed", case_id, "was renamed, which cuts it off from its history. It is now", heir)
        elif was["status"] == "fail":
            fate = "deleted" if timeline.is_whole(diff.after["scope"]) else "deleted or taken out of this selection"
            yield Flag("deleted_failing", case_id, f"was failing, and has been {fate}")
        elif (question := _question(db, was)) and (heir := by_question.get(question)):
            yield Flag("renamed", case_id, "seems to have been renamed and edited. Its input is now in", heir)


def _question(db: Database, result: Row) -> str | None:
    case = evidence.body(db, result["case_hash"])
    return jsontext.digest([case["input"], case.get("history")]) if case else None


def _saturated(db: Database, run: Row) -> bool:
    sql = "SELECT 1 FROM results WHERE run_id = ? AND status IN ('fail', 'error')"
    if value(db, sql, run["run_id"]):
        return False
    for earlier in timeline.standing(db, f"scope = ? AND {timeline.EARLIER}", run["scope"], run["run_id"]):
        if value(db, sql, earlier["run_id"]):
            break
        # Rounded, since a nightly timer drifts by minutes. An adopted row's time may be unreadable: that is NULL.
        days = value(db, "SELECT round(julianday(?) - julianday(?))", run["ran_at"], earlier["ran_at"])
        if (days or 0) >= SATURATED_DAYS:
            return True
    return False
