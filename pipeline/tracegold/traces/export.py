"""Export: from a Langfuse server into the store, one window of time after another, oldest first."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import ExitStack, aclosing
from datetime import timedelta
from typing import TypeVar

from tracegold import clock, files, terminal
from tracegold.config import Config
from tracegold.errors import INCOMPLETE, Problem, Unavailable
from tracegold.langfuse.api import DAY, MAX_STRAIN, Api, Window, last_week, probe
from tracegold.langfuse.client import RATE, Absent, Down, Rejected, TooLarge, TooMuch, connect
from tracegold.langfuse.filters import EVERYTHING, Selection
from tracegold.langfuse.rows import Row, moment
from tracegold.records import EVAL_TRACE_PREFIX
from tracegold.terminal import count
from tracegold.traces.checkpoint import Job
from tracegold.traces.intake import Intake, Summary
from tracegold.traces.store import Store, opened

WIDEST = 64 * DAY
SPARSE = 2**19  # Bytes. After a window that held less, the next is wider.
LIGHT = 2**21  # Bytes. After three batches that held less, a server under strain is asked for more again.
BATCH = 125  # Trace ids in one request: a 5 KB address, where proxies commonly allow 8.
MAX_REFUSED = 3

T = TypeVar("T")
Traces = dict[str, list[Row]]


class Exporter:
    def __init__(self, api: Api, store: Store, job: Job) -> None:
        self.api, self.store, self.job = api, store, job
        source = f"{api.client.url} ({api.name} API) since {clock.stamp(job.window.start)[:16]}Z"
        self.intake = Intake(store, job.wanted, source, renew=not job.incremental)
        self.summary = self.intake.summary
        self.gap = False  # Something is missing that the next export may get, so the mark must stay where it is.
        self.refused = 0

    async def run(self, advance: Callable[[float], None]) -> Summary:
        """`advance` is told the seconds of traffic that each window held."""
        await self.scores()
        job, summary = self.job, self.summary
        async with aclosing(ahead(self.by_window(job.window, DAY, self.traces))) as steps:
            async for step in steps:
                if isinstance(step, Window):
                    advance((min(step.end, job.now) - step.start).total_seconds())
                    if not self.gap:
                        job.reached(step.end)
                else:
                    kept = [rows for rows in step.values() if self.intake.take(rows)]
                    job.settle((rows[0]["traceId"], max(str(row.get("startTime")) for row in rows)) for rows in kept)
                del step  # A batch of large traces should not stay in memory while the next arrives.
        if not self.gap:
            job.finish()
        if self.api.unreadable:
            summary.warnings.append(f"skipped {count(len(self.api.unreadable), 'unreadable row')}, without an id")
        if not (summary.traces or summary.left_out or job.incremental):
            summary.warnings.append("no trace matched. Look further back with --since, like 30d, or filter less.")
        return summary

    def lack(self, warning: str, *, for_good: bool = False) -> None:
        self.summary.warnings.append(warning)
        self.summary.code = INCOMPLETE
        self.gap |= not for_good

    async def by_window(
        self, span: Window, width: timedelta, fetch: Callable[[Window], AsyncIterator[T]]
    ) -> AsyncGenerator[T | Window]:
        """What `fetch` gives for each window, then the window.

        Windows widen while they are nearly empty. When the server cannot cope, they narrow and so do pages.
        """
        start, widest, worked = span.start, WIDEST, None
        while start < span.end:
            end, received = min(start + width, span.end), self.api.client.received
            only_future_left = end >= self.job.now and widest == WIDEST and not self.api.strain
            if only_future_left or self.api.ignores_windows:
                end = span.end
            try:
                async for item in fetch(Window(start, end)):
                    yield item
                    del item
            except TooMuch:
                width = timedelta(seconds=max((end - start).total_seconds() // 2, 1))
                if worked and end - start > worked:
                    width = widest = max(width, worked)
                elif self.api.strain < MAX_STRAIN:
                    self.api.strain += 1
                else:
                    raise
                continue
            yield Window(start, end)
            start, worked = end, end - start
            if self.api.client.received - received < SPARSE:
                width = min(width * 4, widest)

    async def scores(self) -> None:
        """Scores up to now, wherever the window ends: feedback comes after its trace."""
        span = Window(self.job.window.start, max(self.job.window.end, self.job.now + timedelta(hours=1)))
        try:
            async for page in self.by_window(span, WIDEST, lambda part: self.api.scores((), **part.query("Timestamp"))):
                if not isinstance(page, Window):
                    self.store.save_scores(s for s in page if not (s.trace_id or "").startswith(EVAL_TRACE_PREFIX))
                    self.store.db.commit()
        except (Absent, Down, Rejected, TooMuch) as error:
            if self.job.wanted.scores or not (isinstance(error, Absent) or self.api.client.answered):
                raise
            if isinstance(error, Absent):
                self.summary.warnings.append("this server has no scores endpoint, so user feedback is missing")
            else:
                self.lack(f"scores were not exported: {error}")
        self.summary.scores, self.api.strain = self.store.scores_saved(), 0

    async def traces(self, window: Window) -> AsyncIterator[Traces]:
        async for heads in self.api.heads(window, self.job.wanted):
            newest = moment(max((str(head.get("startTime")) for head in heads), default=None))
            self.job.newest = max(self.job.newest, newest or self.job.newest)
            due = list(filter(self.is_due, heads))
            calm = 0
            while due:
                batch, received = due[: self.api.share(BATCH)], self.api.client.received
                if (traces := await self.whole(batch)) is None:
                    calm = 0
                    continue
                yield traces
                del traces, due[: len(batch)]
                if self.api.client.received - received < LIGHT:
                    calm += 1
                if calm >= 3 and self.api.strain:
                    calm, self.api.strain = 0, self.api.strain - 1

    def is_due(self, head: Row) -> bool:
        wanted, trace_id = self.job.wanted, head["traceId"]
        if wanted.scores and not wanted.scored(self.store.scores(trace_id, str(head.get("sessionId")))):
            return False
        return self.job.is_new(trace_id) and not self.intake.leaves_out(trace_id, head.get("environment"))

    async def whole(self, batch: list[Row]) -> Traces | None:
        """None if the batch was too much, and a smaller one is to be tried."""
        try:
            traces = await self.api.traces(batch)
        except TooMuch as error:
            if self.api.strain < MAX_STRAIN:
                self.api.strain += 1
                return None
            if not isinstance(error, TooLarge):
                self.refused += 1
            if self.refused > MAX_REFUSED:
                raise Unavailable(str(error)) from None
            self.lack(f"trace {batch[0]['traceId']} was not exported: {error}", for_good=isinstance(error, TooLarge))
            self.api.strain = 0
            return {}
        if empty := [key for key, rows in traces.items() if not rows]:  # Just deleted, or on a replica that lags.
            self.lack(f"Langfuse listed {count(len(empty), 'trace')} that it then did not serve, such as {empty[0]}")
        return {key: rows for key, rows in traces.items() if rows}


async def ahead(steps: AsyncGenerator[T]) -> AsyncGenerator[T]:
    """The same steps, with the next request already out, so that the server works while we do."""
    coming = asyncio.ensure_future(anext(steps, None))
    try:
        while (step := await coming) is not None:
            coming = asyncio.ensure_future(anext(steps, None))
            await asyncio.wait([coming], timeout=0.002)
            yield step
            del step
    finally:
        coming.cancel()
        await asyncio.gather(coming, return_exceptions=True)
        await steps.aclose()


async def export(config: Config, wanted: Selection = EVERYTHING, rate: float = RATE) -> Summary:
    """Export what is new since the last export with these filters; the first time, the last 7 days."""
    async with connect(config, rate) as client:
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(files.private_dir(config.root) / "export.lock", wait=False))
            except BlockingIOError:
                raise Unavailable("another export is running here. Wait for it to finish.") from None
            store = stack.enter_context(opened(config))
            job = Job(store, wanted.under(config))
            start, end = job.window.start, min(job.window.end, job.now)
            exporter = Exporter(await probe(client, last_week(end)), store, job)
            try:
                with terminal.progress("Exporting", (end - start).total_seconds()) as advance:
                    return await exporter.run(advance)
            except Problem as problem:
                if saved := exporter.summary.traces:
                    problem.args = (f"{problem} Saved so far: {count(saved, 'trace')}. Run it again for the rest.",)
                raise
