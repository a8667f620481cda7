"""The queries of `doctor`, `push` and `demo`."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from tracegold.history.db import Database, value


class RunCounts(NamedTuple):
    total: int
    open: int
    last_ran_at: str | None


class TracedAttempt(NamedTuple):
    case_id: str
    attempt: int
    trace_id: str
    failed_checks: list[str]


class QueryResult(NamedTuple):
    columns: list[str]
    rows: list[tuple[object, ...]]


def damage(db: Database) -> str | None:
    """The first thing that SQLite finds wrong with the file, if any."""
    found: str = value(db, "PRAGMA quick_check")
    return None if found == "ok" else found


def count_runs(db: Database) -> RunCounts:
    return RunCounts(*db.execute("SELECT count(*), count(*) - count(closed_at), max(ran_at) FROM runs").fetchone())


def newest_closed_run_id(db: Database) -> str | None:
    """The newest closed run that no regrade has replaced, and that is no trial."""
    sql = """SELECT run_id FROM runs WHERE closed_at IS NOT NULL AND superseded_by IS NULL AND line != 'trial'
        ORDER BY ordinal DESC"""
    run_id: str | None = value(db, sql)
    return run_id


def case_ids(db: Database) -> set[str]:
    """Every case that has a result."""
    return {case_id for (case_id,) in db.execute("SELECT DISTINCT case_id FROM results")}


def traced_attempts(db: Database, run_id: str) -> Iterator[TracedAttempt]:
    """The run's attempts that have a trace id, each with the names of the free checks that it did not pass."""
    sql = "SELECT case_id, attempt, trace_id, checks FROM answers WHERE run_id = ? AND trace_id != ''"
    for case_id, attempt, trace_id, checks in db.execute(sql, [run_id]):
        failed = dict.fromkeys(check["name"] for check in json.loads(checks) if check["status"] != "pass")
        yield TracedAttempt(case_id, attempt, trace_id, list(failed))


def run_query(db: Database, sql: str) -> QueryResult:
    """Run a user's own query, such as `passrate.sql`."""
    cursor = db.execute(sql)
    return QueryResult([column[0] for column in cursor.description], [tuple(row) for row in cursor])
