"""Records every judge call before it is sent. The record serves as the verdict cache, the bill and the spend cap."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tracegold.config import ModelSettings
from tracegold.errors import CallFailed, OverBudget
from tracegold.grading.judges import Judge
from tracegold.grading.prompt import Prompt, parse_reply
from tracegold.history import judge_calls
from tracegold.history.db import Database
from tracegold.history.judge_calls import Charge, JobId, SentCall, StoredReply
from tracegold.llm import prices
from tracegold.llm.transport import RawReply
from tracegold.project import Project
from tracegold.util import jsontext
from tracegold.util.text import dollars, one_line

TRIES = 2  # A reply that is of no use is asked for once more, unless it is a refusal.
HIDDEN_TOKENS = 500  # Room for what the API adds to a prompt to enforce a schema.


@dataclass(frozen=True)
class Request:
    """One prompt for one judge. Requests with the same `key` share a cached reply."""

    judge: Judge
    prompt: Prompt
    salt: str = ""  # Any new text gets past the cache.

    @property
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


class JudgeReply(NamedTuple):
    """A judge's parsed reply: its fields, or an error."""

    call_id: int | None  # None if the request was too long to send.
    model: str
    fields: dict[str, str]
    error: str | None = None
    refused: bool = False


class Ledger:
    """Records one job's calls, finds cached replies, and keeps the job under its cap."""

    def __init__(self, db: Database, project: Project, job: JobId, cap: float | None) -> None:
        self.db = db
        self.project = project
        self.job = job
        self.cap = cap
        self.baseline_judge: ModelSettings | None = None  # The judge whose prices the savings are measured against.
        self.recount()

    def recount(self) -> None:
        """Read the job's spending from the database."""
        spending = judge_calls.spending(self.db, self.job)
        self.spent = spending.spent
        # A gateway may add a long prompt of its own to ours.
        self.largest = prices.Tokens(spending.most_input_tokens, spending.most_output_tokens)

    def known(self, request: Request) -> JudgeReply | None:
        """The cached reply, or this job's last error once its tries are used up. None if it must be sent."""
        stored = judge_calls.replies(self.db, self.job, request.key)
        if not stored:
            return self._too_long(request)
        best = stored[0]
        if best.error is None:
            return JudgeReply(best.call_id, best.model, parse_reply(best.reply, request.prompt.schema))
        if best.refused or len(stored) >= TRIES:
            return JudgeReply(best.call_id, best.model, {}, best.error, bool(best.refused))
        return None

    def _too_long(self, request: Request) -> JudgeReply | None:
        """The error for a prompt that is over the limit."""
        size = request.prompt.size
        limit = self.project.settings.judge.max_bytes
        if size <= limit:
            return None
        error = f"too long to judge: {size:,} bytes, and [judge] max_bytes is {limit:,}. Raise it"
        return JudgeReply(None, request.judge.identity["model"], {}, error)

    def record_call(self, request: Request, batch_token: str | None = None) -> int:
        """Record a call before it is sent, and return its id. Raises OverBudget if it could pass the cap."""
        held = None
        if self.cap is not None:
            held = request.worst_cost(self.largest, batch=bool(batch_token))
            if held is None or self.spent + held > self.cap:
                cap, spent, next_call = map(dollars, (self.cap, self.spent, held))
                raise OverBudget(
                    f"stopped at the spend cap of {cap}: {spent} is spent, and the next call could cost {next_call}. "
                    "Raise --max-cost."
                )
            self.spent += held
        call = SentCall(request.judge.identity["model"], held, batch_token)
        return judge_calls.add_call(self.db, self.job, request.key, request.prompt.hash, call)

    def delete_call(self, call_id: int) -> None:
        """Delete a call that the API certainly did not take."""
        self.spent -= judge_calls.sent_call(self.db, call_id).held or 0
        judge_calls.delete_call(self.db, call_id)

    def record_reply(self, call_id: int, judge: ModelSettings, schema: dict[str, Any], raw: RawReply) -> None:
        """Record a call's reply or error, and its cost."""
        call = judge_calls.sent_call(self.db, call_id)
        scrub = self.project.scrub
        text = scrub(raw.text)
        error = raw.error
        if not error:
            try:
                text = json.dumps(scrub(parse_reply(text, schema)), ensure_ascii=False)
            except CallFailed as unfit:
                error = str(unfit)
        charge = Charge()
        if raw.tokens:
            self.largest = prices.Tokens(*map(max, self.largest, raw.tokens))
            charge = self._charge(judge, raw.tokens, batch=bool(call.batch_token))
        if charge.cost is not None:
            self.spent += charge.cost - (call.held or 0)
        model = self.project.secrets.scrub_name(raw.model or "") or call.model
        stored = StoredReply(call_id, model, error and one_line(scrub(error)), text, raw.refused)
        judge_calls.save_reply(self.db, stored, charge)

    def _charge(self, judge: ModelSettings, tokens: prices.Tokens, *, batch: bool) -> Charge:
        live = prices.cost(judge, tokens)
        return Charge(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cost=prices.cost(judge, tokens, batch=True) if batch else live,
            list_cost=live,
            strict_cost=prices.cost(self.baseline_judge or judge, tokens),
        )
