"""The calibrations, audits and strict comparisons that were made, and the runs that they draw on."""

from typing import Literal, NamedTuple

from tracegold.history.db import Database, insert, value
from tracegold.history.judge_calls import JobId
from tracegold.history.rows import RunRow, select

CheckKind = Literal["calibration", "audit", "strict"]
CheckStatus = Literal["pass", "fail", "inconclusive"]


class JudgeCheckRow(NamedTuple):
    job: str
    kind: CheckKind
    finished_at: str
    judge_hash: str
    status: CheckStatus
    summary: str
    detail: str


def save(db: Database, row: JudgeCheckRow) -> None:
    insert(db, "judge_checks", row._asdict(), on_conflict="REPLACE")


def latest(db: Database, kind: CheckKind, judge_hash: str | None = None) -> JudgeCheckRow | None:
    """The last check of this judge; failing that, the last of any judge."""
    sql = "SELECT * FROM judge_checks WHERE kind = ? ORDER BY judge_hash IS ? DESC, finished_at DESC LIMIT 1"
    return next(select(db, JudgeCheckRow, sql, kind, judge_hash), None)


def newest_judge_hash(db: Database) -> str | None:
    sql = "SELECT judge_hash FROM runs WHERE judge_hash IS NOT NULL ORDER BY ran_at DESC LIMIT 1"
    judge_hash: str | None = value(db, sql)
    return judge_hash


def first_judged_at(db: Database) -> str | None:
    moment: str | None = value(db, "SELECT min(ran_at) FROM runs WHERE judge_hash IS NOT NULL")
    return moment


def judged_runs(db: Database, until: str, most: int) -> list[RunRow]:
    """The last runs up to this time that had a judge and that no regrade has replaced, newest first."""
    sql = """SELECT * FROM runs WHERE superseded_by IS NULL AND judge_hash IS NOT NULL AND ran_at <= ?
        ORDER BY ran_at DESC LIMIT ?"""
    return list(select(db, RunRow, sql, until, most))


def unfinished_strict_job(db: Database, since: str) -> JobId | None:
    """The oldest strict comparison since this time with a pending batch, or with calls after the last finished one."""
    sql = """SELECT job FROM judge_calls WHERE job GLOB 'strict *' AND sent_at > ? AND (
            batch_token IN (SELECT token FROM batches WHERE state = 'pending')
            OR sent_at > (SELECT coalesce(max(finished_at), '') FROM judge_checks WHERE kind = 'strict'))
        ORDER BY call_id"""
    job = value(db, sql, since)
    return JobId.parse(job) if job else None
