"""Gets each request to a judge answered: from the cache, live or by batch, and within the spend cap."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple

from tracegold.config import ModelSettings
from tracegold.errors import CallFailed, OverBudget, Unavailable
from tracegold.grading.judges import Judge, open_judge
from tracegold.grading.ledger import JudgeReply, Ledger, Request
from tracegold.grading.prompt import VERDICT, instructions
from tracegold.history.db import Database
from tracegold.history.judge_calls import JobId, has_pending_batch
from tracegold.llm import prices
from tracegold.llm.transport import RawReply, Rejected
from tracegold.project import Project
from tracegold.util import jsontext, tasks

DEFAULT_WAIT = 3600
MAY_BE_BILLED = (408, 502, 504)  # A gateway gave up on the model, which may have gone on.
MAX_FAILED_CALLS = 24  # Failed calls to a judge that has not replied once.


class JudgeOptions(NamedTuple):
    """Whether to batch judge calls, how many seconds to wait for a batch, and the spend cap. None is the default."""

    batch: bool | None = None
    wait: float | None = None
    max_cost: float | None = None


class Dispatcher:
    """Sends one job's requests to its judges, each distinct request once."""

    def __init__(
        self,
        project: Project,
        judges: dict[str, Judge],
        ledger: Ledger,
        options: JudgeOptions,
        guidance: str | None = None,
    ) -> None:
        self.project = project
        self.judges = judges
        self.ledger = ledger
        self.options = options
        # The team's own instructions to every judge.
        self.guidance = project.settings.judge.instructions if guidance is None else guidance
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
        """A hash of the judges' models and their prompt. A calibration goes stale when it changes."""
        return jsontext.digest([self.identity, instructions(self.guidance), VERDICT])

    async def ask(
        self, requests: Sequence[Request], on_reply: Callable[[int, JudgeReply], None] | None = None
    ) -> list[JudgeReply]:
        """Get a reply or an error for each request. Raises Unavailable when the work must stop.

        `on_reply(index, reply)` is called once for each, as soon as it is known.
        """
        replies: dict[int, JudgeReply] = {}

        def unanswered() -> list[int]:
            return [index for index in range(len(requests)) if index not in replies]

        def accept(index: int, reply: JudgeReply | None) -> None:
            if reply:
                replies[index] = reply
                if on_reply:
                    on_reply(index, reply)

        def accept_known() -> None:
            for index in unanswered():
                accept(index, self.ledger.known(requests[index]))

        async def ask_live(index: int) -> None:
            accept(index, await self._live(requests[index]))

        if self.options.batch or len(requests) > 1:
            accept_known()  # Before anything that could stop the work.
        if self.options.batch:
            await self._batch([request for request in requests if request.judge.batches], accept_known)
        rest = unanswered()
        if len(rest) == 1:
            await ask_live(rest[0])
        elif rest:
            await tasks.each(rest, ask_live, self.concurrency)
        return [replies[index] for index in range(len(requests))]

    async def _batch(self, requests: Sequence[Request], on_collected: Callable[[], None]) -> None:
        from tracegold.grading import batch

        if self._deadline is None:
            wait = DEFAULT_WAIT if self.options.wait is None else self.options.wait
            self._deadline = asyncio.get_running_loop().time() + wait
        await batch.deliver(self.ledger, requests, self._deadline, on_collected)

    async def _live(self, request: Request) -> JudgeReply:
        async with self._asking[request.key]:
            while not (reply := self.ledger.known(request)):
                async with self._slots[request.judge]:
                    await self._send(request, await self._admit(request))
        return reply

    async def _admit(self, request: Request) -> int:
        """Wait until the cap has room for this call, then record it. Returns its id."""
        while True:
            if self._stop:
                raise self._stop
            # Under a cap the first call goes alone, to show how this server counts tokens.
            first_call_pending = (
                self.ledger.cap is not None and self._in_flight and not (self._replied or self._failures)
            )
            try:
                if not first_call_pending:
                    return self.ledger.record_call(request)
            except OverBudget:
                if not self._in_flight:
                    raise
            await next(iter(self._in_flight)).wait()  # It will cost less than its worst, which leaves room.

    async def _send(self, request: Request, call_id: int) -> None:
        judge = request.judge
        done = asyncio.Event()
        self._in_flight.add(done)
        try:
            reply = await judge.send(request.body)
            self._replied.add(judge)
        except (CallFailed, TimeoutError) as error:
            free = isinstance(error, Rejected) and error.status not in MAY_BE_BILLED
            message = str(error) or f"no reply within {judge.timeout:g} s"
            reply = RawReply(tokens=prices.Tokens(0, 0) if free else None, error=message)
            self._failures[judge] += 1
            if judge not in self._replied and self._failures[judge] >= MAX_FAILED_CALLS:
                said = self.project.scrub(message)
                self._stop = Unavailable(f"the judge {judge.settings.model} fails every call ({said}). Check it.")
        except Unavailable as error:
            self.ledger.delete_call(call_id)
            self._stop = self._stop or error
            raise self._stop from None
        finally:
            self._in_flight.remove(done)
            done.set()
        self.ledger.record_reply(call_id, judge.settings, request.prompt.schema, reply)


@asynccontextmanager
async def open_dispatcher(
    project: Project,
    db: Database,
    job: JobId,
    options: JudgeOptions,
    models: Mapping[str, ModelSettings] | None = None,
    *,
    guidance: str | None = None,
    concurrency: int | None = None,
) -> AsyncIterator[Dispatcher]:
    """Open a dispatcher whose calls are billed to `job`. What is left as None comes from the `[judge]` settings."""
    settings = project.settings.judge
    models = settings.rungs if models is None else models
    ledger = Ledger(db, project, job, settings.max_cost if options.max_cost is None else options.max_cost)
    async with AsyncExitStack() as stack:
        judges = {name: await open_judge(model, project, stack) for name, model in models.items()}
        for judge in judges.values():
            judge.concurrency = concurrency or judge.concurrency
        if ledger.cap is not None:
            for judge in judges.values():
                prices.require(judge.settings)
        if judges:
            ledger.baseline_judge = (judges.get("strict") or list(judges.values())[-1]).settings
        # What is already in a batch is collected from there, not bought again.
        options = options._replace(batch=options.batch or has_pending_batch(db, job))
        yield Dispatcher(project, judges, ledger, options, guidance)
