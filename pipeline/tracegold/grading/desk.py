"""The dispatcher gets each request to a judge answered: from the cache, live or by batch, and within the spend cap."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

from tracegold import jsontext, tasks
from tracegold.config import Config, Model
from tracegold.db import Database
from tracegold.errors import CallFailed, OverBudget, Unavailable
from tracegold.grading import prices
from tracegold.grading.judges import Judge, open_judge
from tracegold.grading.ledger import Ledger, Reply, Request, has_pending_batch
from tracegold.grading.prompt import VERDICT, instructions
from tracegold.grading.transport import RawReply, Rejected

DEFAULT_WAIT = 3600
MAY_BE_BILLED = (408, 502, 504)  # A gateway gave up on the model, which may have gone on.
MAX_FAILED_CALLS = 24  # Failed calls to a judge that has not replied once.


class JudgeOptions(NamedTuple):
    """How judge calls are bought. None means the default."""

    batch: bool | None = None
    wait: float | None = None
    max_cost: float | None = None


class Dispatcher:
    def __init__(self, config: Config, judges: dict[str, Judge], ledger: Ledger, options: JudgeOptions) -> None:
        self.config, self.judges, self.ledger, self.options = config, judges, ledger, options
        self._slots = {judge: asyncio.Semaphore(judge.concurrency) for judge in judges.values()}
        self._asking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # The same request twice is one call.
        self._in_flight: set[asyncio.Event] = set()
        self._failures = Counter[Judge]()
        self._replied: set[Judge] = set()
        self._stop: Unavailable | None = None
        self._deadline: float | None = None

    @property
    def concurrency(self) -> int:
        return sum(judge.concurrency for judge in self.judges.values())

    @property
    def identity(self) -> dict[str, dict[str, Any]]:
        return {name: judge.identity for name, judge in self.judges.items()}

    @property
    def judge_hash(self) -> str:
        """Changes with any judge's model or with their prompt, which is when a calibration goes stale."""
        return jsontext.digest([self.identity, instructions(self.config.judge.instructions), VERDICT])

    async def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """A reply or an error for each request. Raises Unavailable when the work must stop; nothing bought is lost."""
        if self.options.batch:
            from tracegold.grading import batch

            wait = DEFAULT_WAIT if self.options.wait is None else self.options.wait
            self._deadline = self._deadline or asyncio.get_running_loop().time() + wait
            await batch.deliver(self.ledger, [r for r in requests if r.judge.batches], self._deadline)
        replies: dict[int, Reply] = {}

        async def answer(number: int) -> None:
            replies[number] = await self._live(requests[number])

        if len(requests) == 1:
            await answer(0)
        else:
            await tasks.each(range(len(requests)), answer, self.concurrency)
        return [replies[number] for number in range(len(requests))]

    async def _live(self, request: Request) -> Reply:
        async with self._asking[request.key]:
            while not (reply := self.ledger.known(request)):
                async with self._slots[request.judge]:
                    await self._send(request, await self._admit(request))
        return reply

    async def _admit(self, request: Request) -> int:
        while True:
            if self._stop:
                raise self._stop
            # Under a cap the first call goes alone, to show how this server counts tokens.
            first_call_pending = (
                self.ledger.cap is not None and self._in_flight and not (self._replied or self._failures)
            )
            try:
                if not first_call_pending:
                    return self.ledger.open(request)
            except OverBudget:
                if not self._in_flight:
                    raise
            await next(iter(self._in_flight)).wait()  # It will cost less than its worst, which leaves room.

    async def _send(self, request: Request, call_id: int) -> None:
        judge, done = request.judge, asyncio.Event()
        self._in_flight.add(done)
        try:
            got = await judge.send(request.body)
            self._replied.add(judge)
        except (CallFailed, TimeoutError) as error:
            free = isinstance(error, Rejected) and error.status not in MAY_BE_BILLED
            message = str(error) or f"no reply within {judge.timeout:g} s"
            got = RawReply(tokens=prices.Tokens(0, 0) if free else None, error=message)
            self._failures[judge] += 1
            if judge not in self._replied and self._failures[judge] >= MAX_FAILED_CALLS:
                said = self.config.scrub(message)
                self._stop = Unavailable(f"the judge {judge.settings.model} fails every call ({said}). Check it.")
        except Unavailable as error:
            self.ledger.cancel(call_id)
            self._stop = self._stop or error
            raise self._stop from None
        finally:
            self._in_flight.remove(done)
            done.set()
        self.ledger.close(call_id, judge.settings, request.prompt.schema, got)


@asynccontextmanager
async def open_dispatcher(
    config: Config, db: Database, job: str, options: JudgeOptions, models: Mapping[str, Model] | None = None
) -> AsyncIterator[Dispatcher]:
    """A dispatcher whose `judges` are the ladder's rungs by name, or else `models`. `job` is billed for its calls."""
    models = config.judge.rungs if models is None else models
    ledger = Ledger(db, config, job, config.judge.max_cost if options.max_cost is None else options.max_cost)
    async with AsyncExitStack() as stack:
        judges = {name: await open_judge(model, config, stack) for name, model in models.items()}
        if ledger.cap is not None:
            for judge in judges.values():
                prices.require(judge.settings)
        if judges:
            ledger.baseline_judge = (judges.get("strict") or list(judges.values())[-1]).settings
        # What is already in a batch is collected from there, not bought again.
        options = options._replace(batch=options.batch or has_pending_batch(db, job))
        yield Dispatcher(config, judges, ledger, options)
