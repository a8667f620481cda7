"""Stored answers, as the judge saw them."""

import sqlite3
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from tracegold.cases.model import Case
from tracegold.cases.question import Question
from tracegold.history import evidence
from tracegold.history.db import Database
from tracegold.history.runs import Run

# Where the ladder ended on a pass or a fail, newest first, in runs that no regrade has replaced.
STANDING = """SELECT verdicts.* FROM runs JOIN verdicts USING (run_id)
    WHERE ran_at >= ? AND superseded_by IS NULL AND decides AND verdict != 'error'
    ORDER BY ran_at DESC, case_id, attempt, criterion"""


class Judged:
    """One row of `verdicts`. The answer is read only if it is needed."""

    def __init__(self, db: Database, row: sqlite3.Row) -> None:
        self.db = db
        self.row = row
        self.run_id: str = row["run_id"]
        self.case_id: str = row["case_id"]
        self.attempt: int = row["attempt"]
        self.criterion: str = row["criterion"]
        self.subject: str = row["subject"]
        self.verdict: str = row["verdict"]
        self.weight: float = row["weight"] or 1

    @property
    def place(self) -> dict[str, str | int]:
        return {"run_id": self.run_id, "case_id": self.case_id, "attempt": self.attempt, "criterion": self.criterion}

    @cached_property
    def question(self) -> Question:
        case = Case(id=self.case_id, **evidence.case(self.db, self.place))
        answer, _ = Run(self.db, self.run_id).answer(self.case_id, self.attempt)
        return Question(self.criterion, case.messages, answer, case.expected)

    @property
    def evidence(self) -> dict[str, Any]:
        """All that the judge saw besides the criterion, under the keys of a labels file."""
        question = self.question
        parts: dict[str, Any] = {
            "history": question.messages[:-1] or None,
            "input": question.messages[-1]["content"],
            "tool_calls": question.answer.calls_as_json,
            "output": "" if question.answer.output is None else question.answer.output,
            "expected": question.reference,
        }
        return {key: part for key, part in parts.items() if part is not None}


def by_subject(db: Database, rows: Iterable[sqlite3.Row]) -> dict[str, list[Judged]]:
    """Group verdict rows by the answer that was judged, keeping their order."""
    found: dict[str, list[Judged]] = {}
    for row in rows:
        found.setdefault(row["subject"], []).append(Judged(db, row))
    return found
