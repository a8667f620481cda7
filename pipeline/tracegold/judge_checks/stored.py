"""Stored answers, as the judge saw them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from tracegold.cases.question import Question
from tracegold.history.db import Database
from tracegold.history.held_reviews import question_of
from tracegold.history.rows import VerdictRow


class VerdictKey(NamedTuple):
    """What a verdict is on: one criterion of one stored answer."""

    run_id: str
    case_id: str
    attempt: int
    criterion: str


class JudgedAnswer:
    """A stored verdict with the answer that it is on. The answer is read from the history when first needed."""

    def __init__(self, db: Database, row: VerdictRow) -> None:
        self._db = db
        self.row = row
        self.key = VerdictKey(row.run_id, row.case_id, row.attempt, row.criterion)
        self.run_id = row.run_id
        self.case_id = row.case_id
        self.attempt = row.attempt
        self.criterion = row.criterion
        self.subject = row.subject
        self.verdict = row.verdict
        self.weight = row.weight or 1

    @cached_property
    def question(self) -> Question:
        return question_of(self._db, self.row)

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


def by_subject(db: Database, rows: Iterable[VerdictRow]) -> dict[str, list[JudgedAnswer]]:
    """Group verdict rows by the answer that was judged, keeping their order."""
    found: dict[str, list[JudgedAnswer]] = {}
    for row in rows:
        found.setdefault(row.subject, []).append(JudgedAnswer(db, row))
    return found
