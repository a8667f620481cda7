"""Finds the tools that the agent once called and no longer has, from the calls in its stored answers."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from tracegold.history.db import Database
from tracegold.history.rows import select
from tracegold.util.tools import only_reads

ATTEMPTS_WITHOUT = 3  # After so many, a tool that a passing case used to call is taken to be gone.
ANSWERS = """
    SELECT run_id, ordinal, case_id, tool_calls, turns, json_extract(body, '$.input') AS input,
        (SELECT passed FROM results WHERE (run_id, case_id) = (answers.run_id, answers.case_id)) AS passed
    FROM runs CROSS JOIN answers USING (run_id)
        CROSS JOIN run_cases INDEXED BY run_cases_by_id USING (run_id, case_id) JOIN case_versions USING (case_hash)
    WHERE line != 'trial' AND regrade_of IS NULL AND error IS NULL AND tool_calls IS NOT NULL
"""


class RetiredTool(NamedTuple):
    name: str
    last_run_id: str  # The last run that called it.
    new_name: str | None  # If it seems to have been renamed.


class _CallsMade(NamedTuple):
    """One answer's tool calls."""

    run_id: str
    ordinal: int
    case_id: str
    tool_calls: str
    turns: str
    input: Any
    passed: int | None

    @property
    def arguments(self) -> dict[str, set[str]]:
        """The names of the arguments that each tool was given, in any turn."""
        earlier = [call for turn in json.loads(self.turns) for call in turn.get("tool_calls") or []]
        calls = earlier + json.loads(self.tool_calls)
        return {call["name"]: set(call["args"] if isinstance(call.get("args"), dict) else ()) for call in calls}


def find(db: Database, names: Iterable[str]) -> list[RetiredTool]:
    """Those of these tools that are gone. One that was never called, or only by mistake, is not known to be."""
    found = [_retired(db, name, callers) for name, callers in _last_callers(db, names).items()]
    return [tool for tool in found if tool]


def _retired(db: Database, name: str, callers: list[_CallsMade]) -> RetiredTool | None:
    attempts_without = 0
    for then in callers:
        sql = f"{ANSWERS} AND ordinal > ? AND case_id = ? ORDER BY ordinal DESC LIMIT {ATTEMPTS_WITHOUT}"
        later = [now for now in select(db, _CallsMade, sql, then.ordinal, then.case_id) if now.input == then.input]
        for now in later:
            if new_name := _new_name(db, name, then, now):
                return RetiredTool(name, then.run_id, new_name)
        if then.passed:
            attempts_without = max(attempts_without, len(later))
    return RetiredTool(name, callers[0].run_id, None) if attempts_without == ATTEMPTS_WITHOUT else None


def _last_callers(db: Database, names: Iterable[str]) -> dict[str, list[_CallsMade]]:
    """For each tool that was ever called, the answers that did so in the last run that has any. It takes one pass."""
    wanted = set(names)
    callers: dict[str, list[_CallsMade]] = {}
    answers = select(db, _CallsMade, f"{ANSWERS} ORDER BY ordinal DESC") if wanted else []
    for _, run in groupby(answers, lambda answer: answer.ordinal):
        for answer in run:
            for name in wanted.intersection(answer.arguments):
                callers.setdefault(name, []).append(answer)
        wanted -= callers.keys()
        if not wanted:
            break
    return callers


def _new_name(db: Database, name: str, then: _CallsMade, now: _CallsMade) -> str | None:
    """The tool that took this one's place in a case: it takes the same arguments, and the agent did not have it then.

    If the case was failing, the change may be a fix, so the two must also agree on whether they only read.
    """
    before = then.arguments
    for other, arguments in now.arguments.items():
        is_alike = arguments == before[name] and (then.passed or only_reads(other) == only_reads(name))
        if is_alike and other not in before and not _is_called_in(db, other, then.run_id):
            return other
    return None


def _is_called_in(db: Database, name: str, run_id: str) -> bool:
    return any(name in answer.arguments for answer in select(db, _CallsMade, f"{ANSWERS} AND run_id = ?", run_id))
