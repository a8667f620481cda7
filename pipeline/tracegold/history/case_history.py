"""One case over time: whether it is flaky, and where it broke. The views in schema.sql say the same in SQL."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from tracegold.history.db import Database
from tracegold.history.rows import R, ResultRow, select

FLAKY_WINDOW = 20  # How many of a case's results its flakiness is remembered for.
FLAKY_FLIPS = 2  # One flip with nothing changed may be a real break outside the repository. Two are noise.
RESULTS = """SELECT results.*, versions, judge_hash, dirty AND sha_source = 'head' AS uncommitted,
        status = 'fail' AND passes AS is_mixed
    FROM results JOIN runs USING (run_id) WHERE case_id = ? AND closed_at IS NOT NULL AND superseded_by IS NULL"""
BEFORE_RUN = "(runs.ordinal, runs.rowid) < (SELECT ordinal, rowid FROM runs WHERE run_id = ?)"
NEWEST_FIRST = "ORDER BY results.ordinal DESC, results.rowid DESC"


class Break(NamedTuple):
    last_pass: ResultRow
    first_fail: ResultRow

    @property
    def edited(self) -> bool:
        return is_edited(self.last_pass, self.first_fail)


class _Observation(NamedTuple):
    """A result, and the conditions under which it came."""

    status: str
    is_mixed: int
    case_hash: str | None
    git_sha: str | None
    uncommitted: int
    agent_model: str | None
    versions: str
    judge_hash: str | None

    @property
    def conditions(self) -> tuple[str | None, ...] | None:
        """None if the agent's code is not known."""
        if self.git_sha in (None, "unknown") or self.uncommitted:
            return None
        return self.git_sha, self.agent_model, self.versions, self.judge_hash


def _newest_first(db: Database, kind: type[R], case_id: str, before_run: str | None) -> Iterator[R]:
    if before_run:
        return select(db, kind, f"{RESULTS} AND {BEFORE_RUN} {NEWEST_FIRST}", case_id, before_run)
    return select(db, kind, f"{RESULTS} {NEWEST_FIRST}", case_id)


def results(db: Database, case_id: str, before_run: str | None = None) -> Iterator[ResultRow]:
    """A case's results, newest first, without those that a regrade has replaced."""
    return _newest_first(db, ResultRow, case_id, before_run)


def last_status(db: Database, case_id: str) -> str | None:
    """The status of a case's newest result. None for a case that has never had one."""
    last = next(results(db, case_id), None)
    return last.status if last else None


def decided(history: Iterable[ResultRow]) -> Iterator[ResultRow]:
    """The passes and the fails. An error says nothing about the agent's answer."""
    return (row for row in history if row.status != "error")


def is_flaky(db: Database, case_id: str, case_hash: str | None, before_run: str | None = None) -> bool:
    """Whether this version of the case has lately both passed and failed with nothing changed."""
    graded = (row for row in _newest_first(db, _Observation, case_id, before_run) if row.status != "error")
    recent = [row for row in islice(graded, FLAKY_WINDOW) if row.case_hash == case_hash]
    flips = sum(
        new.status != old.status and new.conditions is not None and new.conditions == old.conditions
        for new, old in pairwise(recent)
    )
    return flips >= FLAKY_FLIPS or any(row.is_mixed for row in recent)


def is_edited(before: ResultRow, after: ResultRow) -> bool:
    """Whether the case changed between two results. An adopted row has no hash, and is taken for the same case."""
    return None not in (before.case_hash, after.case_hash) and before.case_hash != after.case_hash


def breaks(history: Iterable[ResultRow]) -> Iterator[Break]:
    """Each turn from pass to fail, newest first."""
    return (Break(old, new) for new, old in pairwise(decided(history)) if old.passed == 1 and new.passed != 1)


def standing_break(db: Database, failing: ResultRow) -> Break | None:
    """Where the failing streak began that this result belongs to. None if the case never passed."""
    # Two seeks in an index, however long the streak.
    sql = f"{RESULTS} AND status = 'pass' AND {BEFORE_RUN} {NEWEST_FIRST}"
    good = next(select(db, ResultRow, sql, failing.case_id, failing.run_id), None)
    if not good:
        return None
    since = "results.ran_at >= ?" if good.ran_at is not None else "? IS NULL"
    sql = f"{RESULTS} AND status = 'fail' AND {since} AND NOT {BEFORE_RUN} ORDER BY results.ran_at, results.rowid"
    return Break(good, next(select(db, ResultRow, sql, good.case_id, good.ran_at, good.run_id), failing))
