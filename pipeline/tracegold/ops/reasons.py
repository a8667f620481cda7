"""Mask a judge's reason for a log. The judge reads answers as they came, and may quote any of it."""

import re
from contextlib import suppress
from typing import Any

from tracegold.cases import admit, phrases
from tracegold.config import Settings
from tracegold.errors import Problem
from tracegold.history import db, evidence
from tracegold.history.rows import AnswerRow, StoredTurn
from tracegold.project import Project
from tracegold.redact import Redactor, sensitive

WORD = re.compile(r"(?<![<\w])\w+(?:[.,]\d+)*")  # But not a mask, such as <NAME_1>.


def masked(project: Project, reason: str, run_id: str | None, case_id: str | None) -> str:
    """The reason without personal values or sensitive facts. Those of the case's answers are known in any form."""
    try:
        project = project.validated()
    except Problem:  # The history can be read with a broken config.
        project = project.with_settings(Settings())
    source = None
    answers: list[Any] = []
    if run_id and case_id:
        with suppress(Problem), db.connect(project) as history:
            source = evidence.case(history, run_id, case_id).get("source")
            for attempt in evidence.attempts(history, run_id, case_id):
                replies: list[StoredTurn | AnswerRow] = [*attempt.answer.turns, attempt.answer]
                for reply in replies:
                    calls = [call._asdict() for call in reply.tool_calls or ()]
                    answers.append({"output": reply.output, "tool_calls": calls})
    redactor = Redactor(project, keep=admit.vouched(source), mask=True)
    redactor.learn(answers)
    return without_facts(redactor.apply(reason), sensitive.SensitiveValues(*answers))


def without_facts(text: str, values: sensitive.SensitiveValues) -> str:
    """The text with its own sensitive facts masked, and each word of those `values`."""

    def hidden(word: re.Match[str]) -> str:
        return "<SENSITIVE>" if word[0].lower() not in phrases.EMPTY and values.quoted_in(word[0]) else word[0]

    return WORD.sub(hidden, sensitive.masked(text))
