"""Reads what a run stored about one case: the case itself, the answers and the verdicts. Adopted rows have none."""

import json
import sqlite3
from typing import Any, NamedTuple

from tracegold.history.db import Database, value
from tracegold.history.rows import AnswerRow, ResultRow, StoredCall, StoredCheck, StoredTurn, VerdictRow, select

JSON_COLUMNS = ("output", "tool_calls", "checks", "versions", "steps", "turns")


class Attempt(NamedTuple):
    """One answer, and what the judges and any person said of it."""

    answer: AnswerRow
    verdicts: list[VerdictRow]  # By criterion, and then cheap, strict, human.

    @property
    def failures(self) -> list[StoredCheck]:
        """The checks that failed or erred. Each criterion counts as a check named rubric, by its last verdict."""
        last = {verdict.criterion: verdict.verdict for verdict in self.verdicts}
        judged = [StoredCheck("rubric", status, criterion) for criterion, status in last.items()]
        return [check for check in self.answer.checks + judged if check.status != "pass"]

    @property
    def went_wrong(self) -> bool:
        return bool(self.answer.error or self.failures)


def case(db: Database, run_id: str, case_id: str) -> dict[str, Any]:
    """The case as that run asked it, in JSON: its input and checks, with its tags, note and source."""
    sql = "SELECT body, about FROM run_cases JOIN case_versions USING (case_hash) WHERE run_id = ? AND case_id = ?"
    found = db.execute(sql, [run_id, case_id]).fetchone()
    return json.loads(found["body"]) | json.loads(found["about"]) if found else {}


def body(db: Database, case_hash: str | None) -> dict[str, Any]:
    """One version of a case, in JSON: its input and checks."""
    found: dict[str, Any] = json.loads(
        value(db, "SELECT body FROM case_versions WHERE case_hash = ?", case_hash) or "{}"
    )
    return found


def edited_fields(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """The fields in which two bodies differ."""
    return [name for name in old | new if old.get(name) != new.get(name)]


def _parse_answer(row: sqlite3.Row) -> AnswerRow:
    fields = {name: row[name] for name in AnswerRow._fields}
    for name in JSON_COLUMNS:
        fields[name] = json.loads(fields[name] or "null")
    fields["checks"] = [StoredCheck(**check) for check in fields["checks"]]
    for reply in [fields, *fields["turns"]]:
        if reply["tool_calls"]:
            reply["tool_calls"] = [StoredCall(**call) for call in reply["tool_calls"]]
    fields["turns"] = [StoredTurn(**turn) for turn in fields["turns"]]
    return AnswerRow(**fields)


def answer(db: Database, run_id: str, case_id: str, attempt: int) -> AnswerRow:
    sql = "SELECT * FROM answers WHERE run_id = ? AND case_id = ? AND attempt = ?"
    return _parse_answer(db.execute(sql, [run_id, case_id, attempt]).fetchone())


def newest_answer(db: Database, case_id: str) -> AnswerRow | None:
    """A case's last answer in a closed run, other than an error."""
    sql = """SELECT answers.* FROM results CROSS JOIN answers USING (run_id, case_id)
        WHERE case_id = ? AND error IS NULL ORDER BY ordinal DESC LIMIT 1"""
    row = db.execute(sql, [case_id]).fetchone()
    return _parse_answer(row) if row else None


def attempts(db: Database, run_id: str, case_id: str) -> list[Attempt]:
    sql = "SELECT * FROM verdicts WHERE run_id = ? AND case_id = ? ORDER BY criterion, rung = 'human', rung = 'strict'"
    verdicts = list(select(db, VerdictRow, sql, run_id, case_id))
    rows = db.execute("SELECT * FROM answers WHERE run_id = ? AND case_id = ? ORDER BY attempt", [run_id, case_id])
    return [
        Attempt(stored, [verdict for verdict in verdicts if verdict.attempt == stored.attempt])
        for stored in map(_parse_answer, rows)
    ]


def passing_attempt(db: Database, run_id: str, case_id: str) -> Attempt | None:
    return next((attempt for attempt in attempts(db, run_id, case_id) if not attempt.went_wrong), None)


def worst_attempt(db: Database, result: ResultRow) -> Attempt | None:
    """The attempt that best explains a result: the first that failed, else the first that erred, else the first."""
    found = attempts(db, result.run_id, result.case_id)
    return min(found, key=lambda attempt: (not attempt.went_wrong, bool(attempt.answer.error)), default=None)


def good_attempt(db: Database, result: ResultRow) -> Attempt | None:
    """The passing attempt with the most final verdicts, and of those the first."""
    found = [attempt for attempt in attempts(db, result.run_id, result.case_id) if not attempt.went_wrong]
    return max(found, key=lambda attempt: sum(verdict.decides for verdict in attempt.verdicts), default=None)
