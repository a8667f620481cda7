"""The tables `judge_calls` and `batches`: every call to a judge, with its reply and its cost."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from tracegold.history.db import Database, insert, transaction, update, value
from tracegold.history.rows import AnswerRow, select
from tracegold.util import clock


@dataclass(frozen=True)
class JobId:
    """What judge calls are billed to: a run, or one use of another command. The tables hold its `str`."""

    command: str = "run"
    run_id: str | None = None  # The run that it grades or checks, if any.
    started_at: str | None = None  # None for a run, whose id is enough.

    def __str__(self) -> str:
        parts = [self.run_id] if self.command == "run" else [self.command, self.run_id, self.started_at]
        return " ".join(filter(None, parts))

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `RUN`, `COMMAND TIME` or `COMMAND RUN TIME`."""
        if " " not in text:
            return cls(run_id=text)
        command, *run_id, started_at = text.split(" ")
        return cls(command, " ".join(run_id) or None, started_at)


class StoredReply(NamedTuple):
    call_id: int
    model: str
    error: str | None
    reply: str
    refused: bool


class SentCall(NamedTuple):
    model: str
    held: float | None  # The most that it could cost, which counts against the cap until its cost is known.
    batch_token: str | None


class Charge(NamedTuple):
    """What one call used and cost. Each is None if it is not known."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    list_cost: float | None = None  # Without the batch discount.
    strict_cost: float | None = None  # At the strict judge's prices.


class Spending(NamedTuple):
    spent: float  # A call that was never answered counts at its worst.
    most_input_tokens: int
    most_output_tokens: int


class RunUsage(NamedTuple):
    """The calls that a run made, and the calls behind its verdicts, which may be other jobs'."""

    calls: int
    list_cost: float
    list_cost_of_errors: float
    cached: int
    list_cost_of_verdicts: float
    mean_strict_cost: float | None
    unpriced_verdicts: int


class BatchRow(NamedTuple):
    token: str
    job: str
    batch_id: str | None  # None until we learn that the API took it.
    submitted_at: str
    requests: int
    judge: str
    reply_schema: str


def job_for(db: Database, command: str, run_id: str | None = None) -> JobId:
    """The job of a command other than a run. It is a new one, unless the last left a batch to collect."""
    for (text,) in db.execute("SELECT job FROM batches WHERE state = 'pending'").fetchall():
        job = JobId.parse(text)
        if job.command == command and job.run_id == run_id:
            return job
    return JobId(command, run_id, clock.stamp())


def add_call(db: Database, job: JobId, request_key: str, prompt_hash: str, call: SentCall) -> int:
    """Record a call that is about to be sent. Returns its id."""
    row = {"job": str(job), "sent_at": clock.stamp(), "request_key": request_key, "prompt_hash": prompt_hash}
    return insert(db, "judge_calls", row | call._asdict())


def sent_call(db: Database, call_id: int) -> SentCall:
    return next(select(db, SentCall, "SELECT model, held, batch_token FROM judge_calls WHERE call_id = ?", call_id))


def delete_call(db: Database, call_id: int) -> None:
    db.execute("DELETE FROM judge_calls WHERE call_id = ?", [call_id])


def save_reply(db: Database, reply: StoredReply, charge: Charge) -> None:
    outcome = {"status": "error" if reply.error else "ok", "error": reply.error, "reply": reply.reply}
    update(
        db,
        "judge_calls",
        {"call_id": reply.call_id},
        model=reply.model,
        refused=reply.refused,
        **outcome,
        **charge._asdict(),
    )


def replies(db: Database, job: JobId, request_key: str) -> list[StoredReply]:
    """Any job's good replies to a request, then this job's errors, each newest first."""
    sql = """SELECT call_id, model, error, reply, refused FROM judge_calls
        WHERE request_key = ? AND (status = 'ok' OR status = 'error' AND job = ?)
        ORDER BY status = 'ok' DESC, call_id DESC"""
    return list(select(db, StoredReply, sql, request_key, str(job)))


def has_calls(db: Database, job: JobId) -> bool:
    return bool(value(db, "SELECT 1 FROM judge_calls WHERE job = ?", str(job)))


def has_usable_calls(db: Database, job: JobId) -> bool:
    """Whether any of the job's calls has given a good reply, or still may."""
    return bool(value(db, "SELECT 1 FROM judge_calls WHERE job = ? AND status != 'error'", str(job)))


def spending(db: Database, job: JobId) -> Spending:
    sql = """SELECT total(coalesce(cost, held)) AS spent, coalesce(max(input_tokens), 0) AS most_input_tokens,
            coalesce(max(output_tokens), 0) AS most_output_tokens
        FROM judge_calls WHERE job = ?"""
    return next(select(db, Spending, sql, str(job)))


def paid(db: Database, job: JobId) -> float | None:
    """What a job's calls were billed. None if a price is unknown."""
    sql = "SELECT iif(count(cost) >= count(input_tokens), round(total(cost), 9), NULL) FROM judge_calls WHERE job = ?"
    amount: float | None = value(db, sql, str(job))
    return amount


def list_cost(db: Database, call_ids: Iterable[int | None]) -> float | None:
    """What these replies cost live, cached or not. None if a price is unknown."""
    from tracegold.llm import prices  # It loads pydantic, which the commands that only read can do without.

    sql = "SELECT iif(input_tokens IS NULL AND status = 'error', 0, list_cost) FROM judge_calls WHERE call_id = ?"
    return prices.total([value(db, sql, call_id) for call_id in call_ids])


def tokens_for(db: Database, answer: AnswerRow) -> dict[tuple[str, str], tuple[int, int]]:
    """The input and output tokens of each verdict on an answer, by criterion and rung."""
    sql = """SELECT criterion, rung, input_tokens, output_tokens FROM verdicts JOIN judge_calls USING (call_id)
        WHERE run_id = ? AND case_id = ? AND attempt = ? AND status = 'ok' AND input_tokens > 0"""
    rows = db.execute(sql, [answer.run_id, answer.case_id, answer.attempt])
    return {(criterion, rung): (read, written) for criterion, rung, read, written in rows}


def run_usage(db: Database, run_id: str) -> RunUsage:
    sql = """SELECT * FROM (
            SELECT count(*) AS calls, total(list_cost) AS list_cost,
                total(list_cost) FILTER (WHERE status = 'error') AS list_cost_of_errors
            FROM judge_calls WHERE job = ?1 AND status != 'sent'
        ), (
            SELECT count(*) - count(DISTINCT iif(job = run_id, call_id, NULL)) AS cached,
                total(list_cost) AS list_cost_of_verdicts, avg(strict_cost) AS mean_strict_cost,
                count(*) - min(count(list_cost), count(strict_cost)) AS unpriced_verdicts
            FROM verdicts JOIN judge_calls USING (call_id) WHERE run_id = ?1 AND status = 'ok'
        )"""
    return next(select(db, RunUsage, sql, run_id))


def add_batch(db: Database, batch: BatchRow) -> None:
    insert(db, "batches", batch._asdict())


def sync_to_disk(db: Database) -> None:
    """Make what is committed outlast a power failure."""
    db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def save_batch_id(db: Database, token: str, batch_id: str) -> None:
    update(db, "batches", {"token": token}, batch_id=batch_id)


def mark_collected(db: Database, token: str, batch_id: str) -> None:
    update(db, "batches", {"token": token}, batch_id=batch_id, state="collected")


def delete_batch(db: Database, job: JobId, token: str) -> None:
    """Delete a batch with its calls."""
    with transaction(db):
        db.execute("DELETE FROM judge_calls WHERE job = ? AND batch_token = ?", [str(job), token])
        db.execute("DELETE FROM batches WHERE token = ?", [token])


def is_known_batch(db: Database, batch_id: str) -> bool:
    return bool(value(db, "SELECT 1 FROM batches WHERE batch_id = ?", batch_id))


def pending_batches(db: Database, job: JobId) -> list[BatchRow]:
    return list(select(db, BatchRow, "SELECT * FROM batches WHERE job = ? AND state = 'pending'", str(job)))


def has_pending_batch(db: Database, job: JobId) -> bool:
    return bool(pending_batches(db, job))


def unanswered_calls(db: Database, batch: BatchRow) -> list[int]:
    sql = "SELECT call_id FROM judge_calls WHERE job = ? AND batch_token = ? AND status = 'sent'"
    return [call_id for (call_id,) in db.execute(sql, [batch.job, batch.token])]
