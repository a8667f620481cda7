"""Delivery through the Message Batches API, in such a way that a crash at any moment pays for nothing twice.

A batch has no idempotency key and no label. So its row is saved first, under a token that is in every custom_id. If we
never learn the batch's id, we look for that token among the account's batches before we submit again.
"""

import asyncio
import json
import os
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from tracegold import clock, jsontext
from tracegold.config import Model
from tracegold.db import insert, transaction, update, value
from tracegold.errors import CallFailed, OverBudget, Postponed, Unavailable
from tracegold.grading.judges import Delivery, HostedJudge
from tracegold.grading.ledger import Ledger, Request, has_pending_batch
from tracegold.terminal import count, note

if TYPE_CHECKING:
    from tracegold.grading.claude import Claude

MAX_REQUESTS = 100_000
MAX_BYTES = 250_000_000  # The API takes 256 MB; the rest is room for the envelope.
FIRST_POLL, SLOWEST_POLL = 1.0, 60.0
SETTLING = timedelta(seconds=3)  # How long the API gets to list a batch whose creation we did not see end.
CLOCK_SKEW = timedelta(minutes=30)
RESULTS_KEPT = timedelta(days=29)
MOST_LOST = 3
MOST_FAILED_POLLS = 5


async def deliver(ledger: Ledger, requests: Sequence[Request], deadline: float) -> None:
    """Return once the ledger knows every request. Raises Postponed when the loop's clock passes `deadline`."""
    unknown = list({request.key: request for request in requests if not ledger.known(request)}.values())
    if not (unknown or (requests and has_pending_batch(ledger.db, ledger.job))):
        return
    judge = requests[0].judge
    assert isinstance(judge, HostedJudge)
    courier = Courier(ledger, await judge.api())
    try:
        while True:
            await courier.collect(deadline)
            if not (unknown := [request for request in unknown if not ledger.known(request)]):
                return
            await courier.submit(unknown)
    except Postponed:
        raise
    except Unavailable as error:
        raise Postponed(str(error)) from None  # A batch may be out, so the run must stay open for it.


class Courier:
    def __init__(self, ledger: Ledger, api: "Claude") -> None:
        self.ledger, self.db, self.api = ledger, ledger.db, api
        self.batches = api.client.messages.batches
        self.strangers: set[str] = set()
        self.lost = 0

    async def submit(self, requests: list[Request]) -> None:
        """Submit all the requests that the cap allows, in as few batches as the API's limits allow."""
        waiting, submitted = requests, False
        while waiting:
            token = "tg" + os.urandom(12).hex()
            try:
                items = self._write_down(token, waiting)
            except OverBudget:
                if submitted:
                    return  # What is out will cost less than its worst, which may leave room.
                raise
            await self._create(token, [{"custom_id": f"{token}-{n}", "params": r.body} for n, r in items.items()])
            sent = {request.key for request in items.values()}
            waiting, submitted = [request for request in waiting if request.key not in sent], True

    def _write_down(self, token: str, requests: list[Request]) -> dict[int, Request]:
        first, items, size = requests[0], dict[int, Request](), 0
        with transaction(self.db):
            for request in requests:
                if (request.judge, request.prompt.schema) != (first.judge, first.prompt.schema):
                    continue
                size += len(json.dumps(request.body)) + 100
                if items and (len(items) == MAX_REQUESTS or size > MAX_BYTES):
                    break
                try:
                    items[self.ledger.open(request, token)] = request
                except OverBudget:
                    if not items:
                        raise
                    break
            row = {"token": token, "job": self.ledger.job, "submitted_at": clock.stamp(), "requests": len(items)}
            row |= {"judge": first.judge.settings.model_dump_json(), "reply_schema": json.dumps(first.prompt.schema)}
            insert(self.db, "batches", row)
        self.db.execute("PRAGMA wal_checkpoint(PASSIVE)")  # Puts the token on disk, in case the power fails.
        return items

    async def _create(self, token: str, items: list[Any]) -> None:
        from tracegold.grading.claude import Rejected

        try:
            batch = await self.api.call(lambda: self.batches.create(requests=items), repeatable=False)
        except Unavailable:
            self._forget(token)
            raise
        except (CallFailed, TimeoutError) as error:
            if isinstance(error, Rejected) and error.status < 500 and error.status != 408:
                self._forget(token)
                raise Postponed(f"the judge refused the batch ({error}). Grade live, with --no-batch.") from None
            await asyncio.sleep(SETTLING.total_seconds())
            return  # It may have been accepted: `collect` finds out.
        if isinstance(batch_id := getattr(batch, "id", None), str):
            update(self.db, "batches", {"token": token}, batch_id=batch_id)
            note(f"batch {batch_id}: submitted {count(len(items), 'request')} to {items[0]['params']['model']}")

    def _forget(self, token: str) -> None:
        with transaction(self.db):
            self.db.execute("DELETE FROM judge_calls WHERE job = ? AND batch_token = ?", [self.ledger.job, token])
            self.db.execute("DELETE FROM batches WHERE token = ?", [token])
        self.ledger.recount()

    async def collect(self, deadline: float) -> None:
        """Poll until none of this job's batches is pending."""
        pause, failures, now = FIRST_POLL, 0, asyncio.get_running_loop().time
        while self._pending():
            try:
                for row in self._pending():
                    await (self._poll(row) if row["batch_id"] else self._find(row))
                failures = 0
            except (CallFailed, TimeoutError) as error:
                if (failures := failures + 1) >= MOST_FAILED_POLLS:
                    said = self.ledger.config.scrub(str(error)) or "no reply"
                    raise Postponed(f"cannot read the state of a pending batch ({said}).") from None
            if pending := self._pending():
                if now() >= deadline:
                    raise Postponed(f"batch {pending[0]['batch_id'] or pending[0]['token']} is still pending.")
                await asyncio.sleep(min(pause, deadline - now()))
                pause = min(pause * 1.5, SLOWEST_POLL)

    def _pending(self) -> list[sqlite3.Row]:
        sql = "SELECT * FROM batches WHERE job = ? AND state = 'pending'"
        return self.db.execute(sql, [self.ledger.job]).fetchall()

    async def _find(self, row: sqlite3.Row) -> None:
        """Adopt the batch that carries this token; or, once no batch can be it, forget that we tried."""
        submitted = clock.parse(row["submitted_at"])
        await asyncio.sleep(min(submitted + SETTLING - datetime.now(UTC), SETTLING).total_seconds())
        undecided = False
        for batch_id, ended in await self.api.call(lambda: self._candidates(submitted - CLOCK_SKEW, row["requests"])):
            if not ended:
                undecided = True  # Its custom_ids cannot be read yet.
                continue
            results = await self._results(batch_id)
            if any(name.startswith(row["token"]) for name in results):
                self._save(row, batch_id, results)
                return
            self.strangers.add(batch_id)
        if not undecided:
            self._forget(row["token"])
            self.lost += 1
            if self.lost >= MOST_LOST:
                raise Postponed(f"the judge failed to take a batch {MOST_LOST} times. Try later, or use --no-batch.")

    async def _candidates(self, since: datetime, size: int) -> list[tuple[str, bool]]:
        found = []
        async for batch in self.batches.list(limit=100):
            if clock.parse(str(batch.created_at)) < since:
                break
            claimed = batch.id in self.strangers or value(self.db, "SELECT 1 FROM batches WHERE batch_id = ?", batch.id)
            if not claimed and sum(batch.request_counts.model_dump().values()) == size:
                found.append((batch.id, batch.processing_status == "ended"))
        return found

    async def _poll(self, row: sqlite3.Row) -> None:
        if datetime.now(UTC) - clock.parse(row["submitted_at"]) > RESULTS_KEPT:
            self._save(row, row["batch_id"], {})
            return
        batch = await self.api.call(lambda: self.batches.retrieve(row["batch_id"]))
        if not getattr(batch, "processing_status", None):
            raise CallFailed("the reply is not from the Batches API")
        if batch.processing_status == "ended":
            self._save(row, row["batch_id"], await self._results(row["batch_id"]))

    async def _results(self, batch_id: str) -> dict[str, Delivery]:
        from tracegold.grading.claude import batch_item

        async def download() -> dict[str, Delivery]:
            lines = [
                jsontext.loads(item.to_json(warnings=False)) async for item in await self.batches.results(batch_id)
            ]
            return {str(line.get("custom_id")): batch_item(line.get("result"), self.api.scrub) for line in lines}

        return await self.api.call(download)

    def _save(self, row: sqlite3.Row, batch_id: str, results: dict[str, Delivery]) -> None:
        token, judge, schema = row["token"], Model.model_validate_json(row["judge"]), json.loads(row["reply_schema"])
        sql = "SELECT call_id FROM judge_calls WHERE job = ? AND batch_token = ? AND status = 'sent'"
        with transaction(self.db):
            for (call_id,) in self.db.execute(sql, [row["job"], token]).fetchall():
                got = results.get(f"{token}-{call_id}", Delivery(fault="missing from the batch's results"))
                self.ledger.close(call_id, judge, schema, got)
            update(self.db, "batches", {"token": token}, batch_id=batch_id, state="collected")
