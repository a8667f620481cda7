"""One case over time: whether it is flaky, and where it broke. The views in schema.sql say the same in SQL."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from tracegold.history.db import Database
from tracegold.history.timeline import EARLIER, STANDING, Row, rows

FLAKY_WINDOW = 20  # How many of a case's results its flakiness is remembered for.
FLAKY_FLIPS = 2  # One flip with nothing changed may be a real break outside the repository. Two are noise.
CONDITIONS = ("git_sha", "agent_model", "versions", "judge_hash", "case_hash")
RESULTS = f"""SELECT results.*, versions, judge_hash, dirty AND sha_source = 'head' AS uncommitted
    FROM results JOIN runs USING (run_id) WHERE case_id = ? AND {STANDING}"""
NEWEST_FIRST = "ORDER BY results.ran_at DESC, results.rowid DESC"


def results(db: Database, case_id: str, before: Row | None = None) -> Iterator[Row]:
    """A case's results, newest first, without those that a regrade has replaced."""
    if before:
        return rows(db, f"{RESULTS} AND {EARLIER} {NEWEST_FIRST}", case_id, before["run_id"])
    return rows(db, f"{RESULTS} {NEWEST_FIRST}", case_id)


def last_status(db: Database, case_id: str) -> str | None:
    """None for a case that has never had a result."""
    return next(results(db, case_id), {}).get("status")


def decided(history: Iterable[Row]) -> Iterator[Row]:
    """An error says nothing about the agent's answer."""
    return (row for row in history if row["status"] != "error")


def is_mixed(row: Row) -> bool:
    """Within one run, an attempt passed and another failed."""
    return bool(row["status"] == "fail" and row["passes"])


def is_flaky(history: Iterable[Row], case_hash: str | None) -> bool:
    """Whether this form of the case has lately both passed and failed with nothing changed."""
    recent = [row for row in islice(decided(history), FLAKY_WINDOW) if row["case_hash"] == case_hash]
    flips = sum(new["status"] != old["status"] and _unchanged(new, old) for new, old in pairwise(recent))
    return flips >= FLAKY_FLIPS or any(map(is_mixed, recent))


def _unchanged(new: Row, old: Row) -> bool:
    known = all(row["git_sha"] not in (None, "unknown") and not row["uncommitted"] for row in (new, old))
    return known and all(new[name] == old[name] for name in CONDITIONS)


def is_edited(before: Row, after: Row) -> bool:
    """An adopted row has no hash, and is taken for the same case."""
    return None not in (before["case_hash"], after["case_hash"]) and before["case_hash"] != after["case_hash"]


class Break(NamedTuple):
    last_pass: Row
    first_fail: Row


def breaks(history: Iterable[Row]) -> Iterator[Break]:
    """Each turn from pass to fail, newest first."""
    return (Break(old, new) for new, old in pairwise(decided(history)) if old["passed"] == 1 and new["passed"] != 1)


def standing_break(db: Database, failing: Row) -> Break | None:
    """Where the failing streak began that this result belongs to. None if the case never passed."""
    # Two seeks in an index, however long the streak.
    key = failing["case_id"], failing["run_id"]
    if not (good := next(rows(db, f"{RESULTS} AND status = 'pass' AND {EARLIER} {NEWEST_FIRST}", *key), None)):
        return None
    since = "results.ran_at >= ?" if good["ran_at"] is not None else "? IS NULL"
    sql = f"{RESULTS} AND status = 'fail' AND {since} AND NOT {EARLIER} ORDER BY results.ran_at, results.rowid"
    return Break(good, next(rows(db, sql, good["case_id"], good["ran_at"], good["run_id"]), failing))
