"""Export: from a Langfuse server into the store, a window of time after another, oldest first."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import ExitStack, aclosing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from tracegold import clock, files, jsontext, terminal
from tracegold.config import Config
from tracegold.errors import INCOMPLETE, OK, Problem, Unavailable
from tracegold.terminal import count
from tracegold.traces.api import DAY, MAX_STRAIN, Api, Window, last_week, probe, require_right_api
from tracegold.traces.client import RATE, Absent, Down, Rejected, TooMuch, access, connect
from tracegold.traces.rows import Row, moment
from tracegold.traces.select import EPOCH, Selection
from tracegold.traces.store import Store, opened

FIRST_EXPORT = 7 * DAY
OVERLAP = timedelta(hours=1)  # Spans are sent when they end, and Langfuse may take 15 minutes more to show them.
SKEW = DAY  # The agent's clock may be ahead of ours, by a time zone if it is set wrongly.
WIDEST = 32 * DAY
BATCH = 125  # Trace ids in one request: a 5 KB address, where proxies commonly allow 8.
MAX_MISSED = 3
EVERYTHING = Selection()


@dataclass
class Summary:
    source: str = ""
    changes: Counter[str] = field(default_factory=Counter)  # new, updated, unchanged
    readable: int = 0
    unread: str | None = None  # One of the traces that could not be read.
    scores: int = 0
    left_out: int = 0  # Eval and experiment traffic.
    warnings: list[str] = field(default_factory=list)
    complete: bool = True

    @property
    def traces(self) -> int:
        return self.changes.total()

    @property
    def code(self) -> int:
        return OK if self.complete else INCOMPLETE

    def __str__(self) -> str:
        changes = ", ".join(f"{self.changes[kind]:,} {kind}" for kind in ("new", "updated") if self.changes[kind])
        line = f"exported {count(self.traces, 'trace')} ({changes or 'none new'}) and {count(self.scores, 'score')}"
        line += f" from {self.source}"
        if self.left_out:
            line += f"; left out {count(self.left_out, 'eval or experiment trace')}"
        return line + (f"; {self.readable:,} of {self.traces:,} could be read" if self.traces else "")

    def take(self, store: Store, rows: list[Row], wanted: Selection) -> None:
        """Store one trace if it is wanted. One that is stored already is brought up to date whenever it began."""
        reading = store.merged(rows)
        trace = reading.trace
        if not wanted.is_traffic(trace.trace_id, trace.environment):
            self.left_out += 1
        elif wanted.keeps(trace) and (reading.change == "updated" or wanted.spans(moment(trace.started_at))):
            if wanted.scores and not wanted.scored(store.scores(trace.trace_id, trace.session_id)):
                return
            store.save(reading)
            self.changes[reading.change] += 1
            self.readable += reading.signs.readable
            self.unread = self.unread if reading.signs.readable else trace.trace_id


class Job:
    """One export's place in the store: how far exports like it have come, and which traces this one has seen."""

    def __init__(self, store: Store, wanted: Selection) -> None:
        self.db, self.now = store.db, datetime.now(UTC)
        server = access(store.config)
        filters = [sorted(wanted.environments), sorted(wanted.names), sorted(wanted.tags), wanted.user]
        self.key = jsontext.digest([server.url, server.public_key, filters, sorted(map(str, wanted.scores))])
        self.whole_sessions = not (wanted.tags or wanted.scores)
        found = self.db.execute("SELECT first, through FROM marks WHERE job = ?", [self.key]).fetchone()
        end = min(wanted.until or self.now + SKEW, self.now + SKEW)
        self.by_default = not (found or wanted.since)
        first, through = map(clock.parse, found) if found else (None, None)
        if wanted.since or first is None or through is None or through - OVERLAP >= end or first >= end:
            start = floor = max(wanted.since or min(end, self.now) - FIRST_EXPORT, EPOCH)
            # A mark may move back for a catch-up that ends now, but never forward over a gap.
            self.marking = through is None or (start <= through and (end >= through or not wanted.until))
            self.first = min(first or start, start)
        else:
            # A score may arrive days after its trace, and only then make it wanted.
            back = FIRST_EXPORT if wanted.scores else OVERLAP
            start, floor, self.first, self.marking = max(first, through - back), first, first, True
        self.window = Window(*(clock.parse(clock.stamp(time)) for time in (start, end)))
        self.wanted = replace(wanted, since=min(floor, end - timedelta(milliseconds=1)))
        self.db.execute("DELETE FROM seen WHERE job = ? AND NOT settled", [self.key])
        if wanted.since or not found:
            self.reached(start)

    def reached(self, time: datetime) -> None:
        if self.marking:
            row = [self.key, clock.stamp(self.first), clock.stamp(min(time, self.now)), self.whole_sessions]
            self.db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", row)
        self.db.commit()

    def is_new(self, trace_id: str) -> bool:
        query = "INSERT OR IGNORE INTO seen VALUES (?, ?, 0, ?)"
        return bool(self.db.execute(query, [self.key, trace_id, clock.stamp(self.now)]).rowcount)

    def settle(self, traces: dict[str, list[Row]]) -> None:
        """Note the traces that are too old to grow, which a resumed export need not fetch again."""
        recent = clock.stamp(self.now - OVERLAP)
        old = [key for key, rows in traces.items() if max(str(row.get("startTime")) for row in rows) < recent]
        self.db.executemany("UPDATE seen SET settled = 1 WHERE job = ? AND trace_id = ?", [(self.key, k) for k in old])
        self.db.commit()

    def finish(self) -> None:
        self.db.execute("DELETE FROM seen WHERE job = ?", [self.key])


Step = dict[str, list[Row]] | datetime  # Whole traces, or the time up to which all have been given.


class Exporter:
    def __init__(self, api: Api, store: Store, job: Job) -> None:
        self.api, self.store, self.job = api, store, job
        self.summary = Summary(f"{api.client.url} ({api.name} API) since {clock.stamp(job.window.start)[:16]}Z")
        self.missed = 0

    async def run(self, advance: Callable[[float], None]) -> Summary:
        await self.scores()
        done = self.job.window.start
        async with aclosing(ahead(self.steps())) as steps:
            async for step in steps:
                if isinstance(step, datetime):
                    advance((step - done).total_seconds())
                    done = step
                    if self.summary.complete:
                        self.job.reached(step)
                else:
                    for rows in step.values():
                        self.summary.take(self.store, rows, self.job.wanted)
                    self.job.settle(step)
        if self.summary.complete:
            self.job.finish()
        if self.api.unreadable:
            self.summary.warnings.append(f"skipped {count(self.api.unreadable, 'unreadable row')} without an id")
        if not self.summary.traces + self.summary.left_out:
            await require_right_api(self.api, last_week(min(self.job.window.end, self.job.now)))
            if self.job.by_default:
                self.summary.warnings.append("a first export looks back 7 days. Go further with --since, like 30d.")
        return self.summary

    async def scores(self) -> None:
        """Scores up to now, whatever the window's end: feedback comes after the trace."""
        windows = [Window(self.job.window.start, self.job.now + SKEW)]
        try:
            while windows:
                window, counted = windows.pop(), self.summary.scores
                try:
                    async for page in self.api.scores(**window.query("Timestamp")):
                        self.store.save_scores(page)
                        self.store.db.commit()
                        self.summary.scores += len(page)
                except TooMuch as error:
                    self.ease(error)
                    self.summary.scores, middle = counted, window.start + (window.end - window.start) / 2
                    windows += [Window(window.start, middle), Window(middle, window.end)]
        except (Absent, Down, Rejected, TooMuch) as error:
            if self.job.wanted.scores:
                raise
            self.summary.complete = isinstance(error, Absent)
            why = "this server has no endpoint for them" if isinstance(error, Absent) else error
            self.summary.warnings.append(f"scores were not exported: {why}")
        self.api.strain = 0

    def ease(self, error: TooMuch) -> None:
        if self.api.strain >= MAX_STRAIN:
            raise error
        self.api.strain += 1

    async def steps(self) -> AsyncGenerator[Step]:
        """Windows widen while they are nearly empty, and narrow when the server cannot cope."""
        (start, end), width = self.job.window, DAY
        while start < end:
            window, listed = Window(start, min(start + width, end)), 0
            if window.end >= self.job.now and not self.api.strain:
                window = Window(start, end)
            try:
                async for heads in self.api.heads(window, self.job.wanted):
                    listed += len(heads)
                    async for traces in self.whole([head for head in heads if self.is_due(head)]):
                        yield traces
            except TooMuch as error:
                self.ease(error)
                width = timedelta(seconds=max((window.end - start).total_seconds() // 2, 1))
                continue
            yield (start := window.end)
            if listed < 1000:
                width = min(width * (2 if self.api.strain else 4), WIDEST)
                self.api.strain = max(self.api.strain - 1, 0)

    def is_due(self, head: Row) -> bool:
        wanted, trace_id = self.job.wanted, head["traceId"]
        if wanted.scores and not wanted.scored(self.store.scores(trace_id, head.get("sessionId"))):
            return False
        if not self.job.is_new(trace_id):
            return False
        traffic = wanted.is_traffic(trace_id, head.get("environment"))
        self.summary.left_out += not traffic
        return traffic

    async def whole(self, heads: list[Row]) -> AsyncIterator[dict[str, list[Row]]]:
        calm = 0
        while heads:
            batch, received = heads[: self.api.share(BATCH)], self.api.client.received
            try:
                traces = await self.api.traces(batch)
            except TooMuch as error:
                calm = 0
                if self.api.strain < MAX_STRAIN:
                    self.api.strain += 1
                    continue
                self.miss(batch[0]["traceId"], error)
                traces = {}
            if empty := [key for key, rows in traces.items() if not rows]:
                # Listed a moment ago and not there now: deleted, or on a replica that lags.
                self.summary.warnings.append(f"Langfuse listed {count(len(empty), 'trace')} that it then did not serve")
                self.summary.complete = False
            yield {key: rows for key, rows in traces.items() if rows}
            heads = heads[len(batch) :]
            calm += self.api.client.received - received < 2**22
            if calm >= 4 and self.api.strain:
                calm, self.api.strain = 0, self.api.strain - 1

    def miss(self, trace_id: str, error: TooMuch) -> None:
        self.missed += 1
        if self.missed > MAX_MISSED:
            raise Unavailable(str(error))
        self.summary.warnings.append(f"trace {trace_id} was not exported: {error}")
        self.summary.complete = False
        self.api.strain = 0


async def ahead(steps: AsyncGenerator[Step]) -> AsyncGenerator[Step]:
    """The same steps, with the next request already out, so that the server works while we do."""
    coming = asyncio.ensure_future(anext(steps, None))
    try:
        while (step := await coming) is not None:
            coming = asyncio.ensure_future(anext(steps, None))
            await asyncio.wait([coming], timeout=0.002)
            yield step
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
            start, end = job.window
            exporter = Exporter(await probe(client, last_week(min(end, job.now))), store, job)
            try:
                with terminal.progress("Exporting", (end - start).total_seconds()) as advance:
                    return await exporter.run(advance)
            except Problem as problem:
                if saved := exporter.summary.traces:
                    problem.args = (f"{problem} Saved so far: {count(saved, 'trace')}. Run it again for the rest.",)
                raise
