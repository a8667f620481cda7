"""The record of every judge call. It is the verdict cache, the bill and the spend cap."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tracegold.config import ModelSettings
from tracegold.errors import CallFailed, OverBudget
from tracegold.grading.judges import Judge
from tracegold.grading.prompt import Prompt, fit
from tracegold.history.db import Database, insert, update, value
from tracegold.llm import prices
from tracegold.llm.transport import RawReply
from tracegold.project import Project
from tracegold.util import clock, jsontext
from tracegold.util.text import one_line

TRIES = 2  # A reply that is of no use is asked for once more.
HIDDEN_TOKENS = 500  # Room for what the API adds to a prompt to enforce a schema.


@dataclass(frozen=True)
class Request:
    """One prompt for one judge. Requests with the same `key` share a cached reply."""

    judge: Judge
    prompt: Prompt
    salt: str = ""  # Any new text gets past the cache.

    @cached_property
    def body(self) -> dict[str, Any]:
        return self.judge.body(self.prompt)

    @cached_property
    def key(self) -> str:
        return jsontext.digest([self.body, self.judge.endpoint, self.judge.identity, self.salt], 32)

    def worst_cost(self, largest: prices.Tokens, *, batch: bool) -> float | None:
        """The most that this call can cost: a token a byte and all of max_tokens, or the `largest` call so far."""
        size = len(jsontext.dumps(self.body).encode()) + HIDDEN_TOKENS
        tokens = prices.Tokens(max(size, largest.input), max(self.judge.max_tokens, largest.output))
        return prices.cost(self.judge.settings, tokens, batch=batch)


class Reply(NamedTuple):
    """A judge's parsed reply: its fields, or an error."""

    call_id: int
    model: str
    fields: dict[str, str]
    error: str | None = None


class Ledger:
    """One job's view of the `judge_calls` table."""

    def __init__(self, db: Database, project: Project, job: str, cap: float | None) -> None:
        self.db = db
        self.project = project
        self.job = job
        self.cap = cap
        self.baseline_judge: ModelSettings | None = None  # The judge whose prices the savings are measured against.
        self.recount()

    def recount(self) -> None:
        """Read the job's spending from the database. A call that was never answered counts at its worst."""
        self.spent: float
        self.spent, *largest = self.db.execute(
            """SELECT total(coalesce(cost, held)), max(input_tokens), max(output_tokens)
            FROM judge_calls WHERE job = ?""",
            [self.job],
        ).fetchone()
        # A gateway may add a long prompt of its own to ours.
        self.largest = prices.Tokens(*(number or 0 for number in largest))

    def known(self, request: Request) -> Reply | None:
        """The cached reply, or this job's last error once its tries are used up. None if it must be sent."""
        rows = self.db.execute(
            """SELECT call_id, model, error, reply FROM judge_calls
            WHERE request_key = ? AND (status = 'ok' OR status = 'error' AND job = ?)
            ORDER BY status = 'ok' DESC, call_id DESC""",
            [request.key, self.job],
        ).fetchall()
        if not rows:
            return None
        call_id, model, error, reply = rows[0]
        if error is None:
            return Reply(call_id, model, fit(reply, request.prompt.schema))
        return Reply(call_id, model, {}, error) if len(rows) >= TRIES else None

    def open(self, request: Request, batch_token: str | None = None) -> int:
        """Record a call before it is sent, and return its id. Raises OverBudget if it could pass the cap."""
        held = None
        if self.cap is not None:
            held = request.worst_cost(self.largest, batch=bool(batch_token))
            if held is None or self.spent + held > self.cap:
                cap, spent, next_call = map(prices.dollars, (self.cap, self.spent, held))
                raise OverBudget(
                    f"stopped at the spend cap of {cap}: {spent} is spent, and the next call could cost {next_call}. "
                    "Raise --max-cost."
                )
            self.spent += held
        row = {"job": self.job, "sent_at": clock.stamp(), "request_key": request.key, "held": held}
        row |= {"prompt_hash": request.prompt.hash, "model": request.judge.identity["model"]}
        return insert(self.db, "judge_calls", row | {"batch_token": batch_token})

    def cancel(self, call_id: int) -> None:
        """Forget a call that the API certainly did not take."""
        self.spent -= value(self.db, "SELECT held FROM judge_calls WHERE call_id = ?", call_id) or 0
        self.db.execute("DELETE FROM judge_calls WHERE call_id = ?", [call_id])

    def close(self, call_id: int, judge: ModelSettings, schema: dict[str, Any], raw: RawReply) -> None:
        """Record a call's reply or error, and its cost."""
        call = self.db.execute("SELECT * FROM judge_calls WHERE call_id = ?", [call_id]).fetchone()
        text = self.project.scrub(raw.text)
        error = raw.error
        try:
            text = text if error else json.dumps(self.project.scrub(fit(text, schema)), ensure_ascii=False)
        except CallFailed as unfit:
            error = str(unfit)
        bill = self._bill(judge, raw.tokens, batch=bool(call["batch_token"])) if raw.tokens else {}
        if bill.get("cost") is not None:
            self.spent += bill["cost"] - (call["held"] or 0)
        outcome = {"status": "error" if error else "ok", "error": error and one_line(self.project.scrub(error))}
        model = self.project.secrets.scrub_name(raw.model or "") or call["model"]
        update(self.db, "judge_calls", {"call_id": call_id}, model=model, reply=text, **outcome, **bill)

    def _bill(self, judge: ModelSettings, tokens: prices.Tokens, *, batch: bool) -> dict[str, Any]:
        self.largest = prices.Tokens(*map(max, self.largest, tokens))
        live = prices.cost(judge, tokens)
        return {
            "input_tokens": tokens.input,
            "output_tokens": tokens.output,
            "cost": prices.cost(judge, tokens, batch=True) if batch else live,
            "list_cost": live,
            "strict_cost": prices.cost(self.baseline_judge or judge, tokens),
        }


def job_name(db: Database, command: str) -> str:
    """Name the job of a command other than a run. It is a new one, unless the last left a batch to collect."""
    pending = value(db, "SELECT job FROM batches WHERE state = 'pending' AND instr(job, ?) = 1", f"{command} ")
    return str(pending or f"{command} {clock.stamp()}")


def has_pending_batch(db: Database, job: str) -> bool:
    return bool(value(db, "SELECT 1 FROM batches WHERE job = ? AND state = 'pending'", job))


def paid(db: Database, job: str) -> float | None:
    """What a job's calls were billed. None if a price is unknown."""
    sql = "SELECT iif(count(cost) >= count(input_tokens), round(total(cost), 9), NULL) FROM judge_calls WHERE job = ?"
    amount: float | None = value(db, sql, job)
    return amount


def list_cost(db: Database, call_ids: Iterable[int | None]) -> float | None:
    """What these replies cost live, cached or not. None if a price is unknown."""
    sql = "SELECT iif(input_tokens IS NULL AND status = 'error', 0, list_cost) FROM judge_calls WHERE call_id = ?"
    return prices.total([value(db, sql, call_id) for call_id in call_ids])
