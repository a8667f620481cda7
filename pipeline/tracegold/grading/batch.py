"""Judge calls through the Message Batches API, in such a way that a crash at any moment pays for nothing twice.

A batch has no idempotency key and no label. So its row is saved first, under a token that is in every custom_id. If we
never learn the batch's id, we look for that token among the account's batches before we submit again.
"""

import asyncio
import json
import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from tracegold.config import ModelSettings
from tracegold.errors import CallFailed, OverBudget, Postponed, Unavailable
from tracegold.grading.judges import HostedJudge, Judge
from tracegold.grading.ledger import Ledger, Request
from tracegold.history import judge_calls
from tracegold.history.db import transaction
from tracegold.history.judge_calls import BatchRow, has_pending_batch
from tracegold.llm.transport import NO_SUCH_ROUTE, RawReply, Rejected
from tracegold.util import clock
from tracegold.util.events import note, warn
from tracegold.util.text import count

if TYPE_CHECKING:
    from tracegold.llm.claude import Claude

MAX_REQUESTS = 100_000
MAX_BYTES = 4_000_000  # The API takes 256 MB, but sending a batch takes several times its size in memory.
FIRST_POLL = 1.0
SLOWEST_POLL = 60.0
LISTING_DELAY = timedelta(seconds=3)  # How long the API gets to list a batch whose creation we did not see end.
CLOCK_SKEW = timedelta(minutes=30)
RESULTS_KEPT = timedelta(days=29)
MAX_LOST_BATCHES = 3
MAX_FAILED_POLLS = 5
DOWNLOADS = 3


async def deliver(
    ledger: Ledger, requests: Sequence[Request], deadline: float, on_collected: Callable[[], None]
) -> None:
    """Submit and collect batches until the ledger knows every request, or the API turns out to have no batches.

    `on_collected` is called after each batch is saved.
    Raises Postponed when the loop's clock passes `deadline`.
    """
    distinct = {request.key: request for request in requests}
    unknown = [request for request in distinct.values() if not ledger.known(request)]
    if not (unknown or (requests and has_pending_batch(ledger.db, ledger.job))):
        return
    judge = requests[0].judge
    assert isinstance(judge, HostedJudge)
    queue = BatchQueue(ledger, await judge.api(), on_collected)
    try:
        await queue.collect(deadline)
        while True:
            unknown = [request for request in unknown if request.judge.batches and not ledger.known(request)]
            if not unknown:
                return
            await queue.submit(unknown)
            await queue.collect(deadline)
    except Postponed:
        raise
    except Unavailable as error:
        raise Postponed(str(error)) from None  # A batch may be out, so the run must stay open for it.


class BatchQueue:
    """Submits one job's batches, polls them and saves their results in the ledger."""

    def __init__(self, ledger: Ledger, api: "Claude", on_collected: Callable[[], None]) -> None:
        self.ledger = ledger
        self.db = ledger.db
        self.api = api
        self.on_collected = on_collected
        self.foreign_ids: set[str] = set()  # The account's batches that turned out not to be ours.
        self.lost = 0

    async def submit(self, requests: list[Request]) -> None:
        """Submit all the requests that the cap allows, in batches that are all out at once."""
        waiting = requests
        submitted = False
        while waiting:
            token = "tg" + os.urandom(12).hex()
            try:
                items = self._record(token, waiting)
            except OverBudget:
                if submitted:
                    return  # What is out will cost less than its worst, which may leave room.
                raise
            await self._create(token, waiting[0].judge, items)
            sent = {request.key for request in items.values()}
            waiting = [request for request in waiting if request.key not in sent]
            submitted = True

    def _record(self, token: str, requests: list[Request]) -> dict[int, Request]:
        """Record one batch of these requests before it is sent. Returns those that fit, by call id."""
        first = requests[0]
        items: dict[int, Request] = {}
        size = 0
        with transaction(self.db):
            for request in requests:
                if (request.judge, request.prompt.schema) != (first.judge, first.prompt.schema):
                    continue
                size += len(json.dumps(request.body)) + 100
                if items and (len(items) == MAX_REQUESTS or size > MAX_BYTES):
                    break
                try:
                    items[self.ledger.record_call(request, token)] = request
                except OverBudget:
                    if not items:
                        raise
                    break
            row = BatchRow(
                token=token,
                job=str(self.ledger.job),
                batch_id=None,
                submitted_at=clock.stamp(),
                requests=len(items),
                judge=first.judge.settings.model_dump_json(),
                reply_schema=json.dumps(first.prompt.schema),
            )
            judge_calls.add_batch(self.db, row)
        judge_calls.sync_to_disk(self.db)
        return items

    async def _create(self, token: str, judge: Judge, items: dict[int, Request]) -> None:
        model = judge.settings.model
        try:
            batch_id = await self.api.create_batch(
                [{"custom_id": f"{token}-{call_id}", "params": request.body} for call_id, request in items.items()]
            )
        except Unavailable:
            self._delete(token)
            raise
        except (CallFailed, TimeoutError) as error:
            status = error.status if isinstance(error, Rejected) else 500
            if status in NO_SUCH_ROUTE:
                self._delete(token)
                judge.batches = False
                warn(f"the judge's server has no batches (HTTP {status}), so {model} is asked live.")
            elif status < 500 and status != 408:
                self._delete(token)
                raise Postponed(f"the judge refused the batch ({error}). Grade live, with --no-batch.") from None
            else:
                await asyncio.sleep(LISTING_DELAY.total_seconds())  # It may have been accepted: `collect` finds out.
        else:
            judge_calls.save_batch_id(self.db, token, batch_id)
            note(f"batch {batch_id}: submitted {count(len(items), 'request')} to {model}")

    def _delete(self, token: str) -> None:
        """Delete the record of a batch that the API did not take."""
        judge_calls.delete_batch(self.db, self.ledger.job, token)
        self.ledger.recount()

    async def collect(self, deadline: float) -> None:
        """Poll until none of this job's batches is pending."""
        pause = FIRST_POLL
        failures = 0
        now = asyncio.get_running_loop().time
        while self._pending():
            try:
                for row in self._pending():
                    await (self._poll(row, row.batch_id) if row.batch_id else self._find(row))
                failures = 0
            except (CallFailed, TimeoutError) as error:
                failures += 1
                if failures >= MAX_FAILED_POLLS or now() >= deadline:
                    said = self.ledger.project.scrub(str(error)) or "no reply"
                    raise Postponed(
                        f"cannot read the state of a pending batch ({said}). "
                        "If it is gone for good, close its run with `tracegold grade RUN --give-up`."
                    ) from None
            pending = self._pending()
            if pending:
                if now() >= deadline:
                    raise Postponed(f"batch {pending[0].batch_id or pending[0].token} is still pending.")
                await asyncio.sleep(min(pause, deadline - now()))
                pause = min(pause * 1.5, SLOWEST_POLL)

    def _pending(self) -> list[BatchRow]:
        return judge_calls.pending_batches(self.db, self.ledger.job)

    async def _find(self, row: BatchRow) -> None:
        """Adopt the batch that carries this token; or, once no batch can be it, forget that we tried."""
        submitted = clock.parse(row.submitted_at)
        await asyncio.sleep(min(submitted + LISTING_DELAY - datetime.now(UTC), LISTING_DELAY).total_seconds())
        undecided = False
        for batch in await self.api.batches(submitted - CLOCK_SKEW, row.requests):
            if batch.id in self.foreign_ids or judge_calls.is_known_batch(self.db, batch.id):
                continue
            # A batch's custom_ids cannot be read until it has ended.
            results = await self._results(batch.results_url, row.requests) if batch.results_url else {}
            if not results:
                undecided = True
            elif any(name.startswith(row.token) for name in results):
                self._save(row, batch.id, results)
                return
            else:
                self.foreign_ids.add(batch.id)
        if not undecided:
            self._delete(row.token)
            self.lost += 1
            if self.lost >= MAX_LOST_BATCHES:
                raise Postponed(
                    f"the judge failed to take a batch {MAX_LOST_BATCHES} times. Try later, or use --no-batch."
                )

    async def _poll(self, row: BatchRow, batch_id: str) -> None:
        """Save a batch's results if it has ended. If the API no longer keeps them, each call is an error."""
        if datetime.now(UTC) - clock.parse(row.submitted_at) > RESULTS_KEPT:
            self._save(row, batch_id, {})
            return
        batch = await self.api.batch(batch_id)
        if batch.results_url:
            self._save(row, batch_id, await self._results(batch.results_url, row.requests))

    async def _results(self, url: str, size: int) -> dict[str, RawReply]:
        """Download a batch's results, again if some are missing: a download may break off between two lines."""
        results: dict[str, RawReply] = {}
        for _ in range(DOWNLOADS):
            if len(results) < size:
                results |= await self.api.results(url)
        return results

    def _save(self, row: BatchRow, batch_id: str, results: dict[str, RawReply]) -> None:
        token = row.token
        judge = ModelSettings.model_validate_json(row.judge)
        schema = json.loads(row.reply_schema)
        with transaction(self.db):
            for call_id in judge_calls.unanswered_calls(self.db, row):
                reply = results.get(f"{token}-{call_id}", RawReply(error="missing from the batch's results"))
                self.ledger.record_reply(call_id, judge, schema, reply)
            judge_calls.mark_collected(self.db, token, batch_id)
        self.on_collected()
