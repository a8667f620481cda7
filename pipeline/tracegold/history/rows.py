"""The history's rows, a class for each table. `schema.sql` says what each column means.

They are named tuples, and not pydantic records, so that the commands that only read start fast.
"""

import sqlite3
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

if TYPE_CHECKING:
    from tracegold.records import Status

R = TypeVar("R", bound=NamedTuple)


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


def select(db: sqlite3.Connection, kind: type[R], sql: str, *params: object) -> Iterator[R]:
    """Run a query, and build a `kind` from each row by column name. Further columns are left out."""
    cursor = db.execute(sql, params)
    columns = [column[0] for column in cursor.description]
    places = [columns.index(name) for name in kind._fields]
    return (kind._make([row[place] for place in places]) for row in cursor)
