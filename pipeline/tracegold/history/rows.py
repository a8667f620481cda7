"""The history's rows, a class for each table. `schema.sql` says what each column means.

They are named tuples, and not pydantic records, so that the commands that only read start fast.
"""

import sqlite3
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from tracegold.gate import Fraction, Outcome

if TYPE_CHECKING:
    from tracegold.records import Status

R = TypeVar("R", bound=NamedTuple)
NO_JUDGE = ", no judge"
STOPPED = ", stopped at a break"
AT = " @ "


class Scope(NamedTuple):
    """What a run set out to ask. `runs.scope` holds it as text. A run is compared with others of its scope."""

    selection: str = "all"  # Or "failed", or the tags and ids that were named.
    judged: bool = True  # False where --no-judge left rubric cases out.
    place: str = ""  # Off the main line: the branch, or the command whose trial it was.

    @classmethod
    def parse(cls, text: str) -> "Scope":
        cases, _, place = text.partition(AT)
        return cls(cases.removesuffix(NO_JUDGE), not cases.endswith(NO_JUDGE), place)

    def __str__(self) -> str:
        cases = self.selection if self.judged else self.selection + NO_JUDGE
        return cases + AT + self.place if self.place else cases

    @property
    def on_main_line(self) -> "Scope":
        """The scope that the same cases have on the main line."""
        return self._replace(place="")

    @property
    def is_whole(self) -> bool:
        """Whether every case was asked, with or without a judge."""
        return self.selection == "all"

    @property
    def is_repeatable(self) -> bool:
        """Whether runs of this scope select alike. Those of --failed, and those that stopped early, differ."""
        return self.selection != "failed" and not self.is_stopped

    @property
    def is_stopped(self) -> bool:
        """Whether the run ended at a break, with cases undecided."""
        return self.selection.endswith(STOPPED)


class RunRow(NamedTuple):
    run_id: str
    ran_at: str
    closed_at: str | None
    kind: Literal["full", "selection", "regrade"]
    scope: str
    regrade_of: str | None
    superseded_by: str | None
    git_sha: str | None
    sha_source: Literal["agent", "head", "unknown"]
    cases_sha: str | None
    dirty: int
    agent_model: str | None
    versions: str
    judge: str | None
    judge_hash: str | None
    options: str
    problem: str | None
    set_worse: int
    baseline_cases: int
    line: Literal["main", "branch", "trial"]
    branch: str | None
    uncommitted: int
    agent_hash: str | None


class ResultRow(NamedTuple):
    run_id: str
    ran_at: str
    git_sha: str | None
    agent_model: str | None
    case_id: str
    passed: int
    graded_by: str | None
    reason: str | None
    status: "Status"
    attempts: int
    passes: int
    errors: int
    extra_attempts: int
    extra_passes: int
    score: float | None
    score_sd: float | None
    seconds: float | None
    case_hash: str | None
    known_failing: str | None
    outcome: Outcome
    unconfirmed: int
    record_passes: int | None
    record_attempts: int | None

    @property
    def trips_gate(self) -> bool:
        return self.outcome == "fail" and not self.known_failing

    @property
    def record(self) -> Fraction:
        return Fraction(self.record_passes or 0, self.record_attempts or 0)

    @property
    def urgency(self) -> int:
        """Sort key: FAIL, ERROR, FLAKY, a known failure, a pass."""
        return 0 if self.trips_gate else ("error", "flaky", "fail", "pass").index(self.outcome) + 1


class StoredCall(NamedTuple):
    """An entry of `answers.tool_calls`."""

    name: str
    args: Any
    result: Any = None
    missed: bool = False

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "missed" or value}


class StoredTurn(NamedTuple):
    """An entry of `answers.turns`."""

    input: Any
    output: Any
    tool_calls: list[StoredCall] | None
    seconds: float | None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"tool_calls": _calls_as_json(self.tool_calls)}


def _calls_as_json(calls: list[StoredCall] | None) -> list[dict[str, Any]] | None:
    return None if calls is None else [call.as_json() for call in calls]


class StoredCheck(NamedTuple):
    """An entry of `answers.checks`."""

    name: str
    status: "Status"
    detail: str = ""


class AnswerRow(NamedTuple):
    """A row of `answers`, with its JSON parsed. `evidence` reads them."""

    run_id: str
    case_id: str
    attempt: int
    error: str | None
    model: str | None
    git_sha: str | None
    trace_id: str | None
    seconds: float | None
    versions: dict[str, str]
    checks: list[StoredCheck]
    output: Any
    tool_calls: list[StoredCall] | None
    steps: list[dict[str, Any]]
    turns: list[StoredTurn]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "checks": [check._asdict() for check in self.checks],
            "tool_calls": _calls_as_json(self.tool_calls),
            "turns": [turn.as_json() for turn in self.turns],
        }


class VerdictRow(NamedTuple):
    run_id: str
    case_id: str
    attempt: int
    criterion: str
    rung: str
    model: str
    verdict: "Status"
    confidence: str | None
    reason: str
    decides: int
    subject: str
    call_id: int | None
    weight: float | None
    given_at: str


def select(db: sqlite3.Connection, kind: type[R], sql: str, *params: object) -> Iterator[R]:
    """Run a query, and build a `kind` from each row by column name. Further columns are left out."""
    cursor = db.execute(sql, params)
    columns = [column[0] for column in cursor.description]
    places = [columns.index(name) for name in kind._fields]
    return (kind._make([row[place] for place in places]) for row in cursor)
