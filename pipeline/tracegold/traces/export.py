"""Exports from a Langfuse server into the store: the scores, the traces window by window, then the comments."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tracegold.errors import Problem, Unavailable
from tracegold.langfuse.api import SCORES_PAGE, Api, probe
from tracegold.langfuse.client import RATE, BadRequest, NotFound, Overloaded, TooLarge, Unreachable, access, connect
from tracegold.langfuse.filters import EVERYTHING, TraceFilter
from tracegold.langfuse.pager import HOUR, Pager, Window, last_week
from tracegold.langfuse.rows import ApiRow, parse_time
from tracegold.project import Project
from tracegold.records import EVAL_TRACE_PREFIX
from tracegold.traces.checkpoint import Checkpoint, checkpoint_key
from tracegold.traces.eval_traffic import NO_EVALS, EvalTraffic
from tracegold.traces.intake import ExportSummary, Intake
from tracegold.traces.reread import fetch_comments, reread_due_scores
from tracegold.traces.store import TraceStore, opened
from tracegold.util import clock, events, files
from tracegold.util.text import count

BATCH = 125  # Trace ids in one request: a 5 KB address, where proxies commonly allow 8.
FEW_ROWS = 8  # A page of a trace that may be huge.
MAX_REFUSED = 3  # Single traces that the server may refuse before the export stops.


async def export(
    project: Project,
    wanted: TraceFilter = EVERYTHING,
    *,
    evals: EvalTraffic = NO_EVALS,
    rate: float = RATE,
) -> ExportSummary:
    """Export what is new since the last export with these filters; the first time, the last 7 days.

    Progress is counted in seconds of traffic.
    """
    wanted = wanted.with_defaults(project)
    async with connect(project, rate) as client:
        with _export_lock(project.root), opened(project) as store:
            checkpoint = Checkpoint(store, checkpoint_key(access(project), wanted), wanted)
            checkpoint.begin()
            past = Window(checkpoint.window.start, min(checkpoint.window.end, checkpoint.now))
            api = await probe(client, last_week(past.end))
            source = f"{client.url} ({api.name} API) since {clock.stamp(past.start)[:16]}Z"
            intake = Intake(store, checkpoint.wanted, source, evals, renew=not checkpoint.is_incremental)
            try:
                with events.progress("Exporting", past.length.total_seconds()) as advance:
                    await _Export(api, store, checkpoint, intake, advance).run()
            except Problem as problem:
                if saved := intake.summary.traces:
                    problem.args = (f"{problem} Saved so far: {count(saved, 'trace')}. Run it again for the rest.",)
                raise
    return intake.summary


@contextmanager
def _export_lock(root: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(files.locked(files.private_dir(root) / "export.lock", wait=False))
        except BlockingIOError:
            raise Unavailable("another export is running here. Wait for it to finish.") from None
        yield


class _Export:
    """The steps of one export, in the order that they run."""

    def __init__(
        self, api: Api, store: TraceStore, checkpoint: Checkpoint, intake: Intake, advance: events.Advance
    ) -> None:
        self.api = api
        self.store = store
        self.checkpoint = checkpoint
        self.intake = intake
        self.advance = advance
        self.summary = intake.summary
        self.wanted = checkpoint.wanted
        self.has_gap = False  # Something is missing that the next export may get, so the checkpoint must stay.
        self.refused = 0
        self.oversized = store.oversized()

    async def run(self) -> None:
        await self.export_scores()
        pager = Pager()
        await pager.each_window(self.checkpoint.window, lambda window: self.export_window(window, pager))
        if self.api.unlisted:
            self.report_missing(f"Langfuse counted {count(self.api.unlisted, 'trace')} that its pages did not list")
        if not self.has_gap:
            self.checkpoint.finish()
        await self.export_comments()
        if self.api.unreadable:
            self.summary.warnings.append(f"skipped {count(len(self.api.unreadable), 'unreadable row')}, without an id")
        if not (self.summary.traces or self.summary.left_out or self.checkpoint.is_incremental):
            self.summary.warnings.append("no trace matched. Look further back with --since, like 30d, or filter less.")

    async def export_scores(self) -> None:
        """Save the scores up to now, wherever the window ends: feedback comes after its trace."""
        pager = Pager()

        async def save(window: Window) -> None:
            async for page in self.api.scores(page_size=pager.size(SCORES_PAGE), **window.query("Timestamp")):
                theirs = (each for each in page if not (each.trace_id or "").startswith(EVAL_TRACE_PREFIX))
                self.store.save_scores(theirs, self.api.client.fingerprint)

        start, end = self.checkpoint.window
        try:
            await pager.each_window(Window(start, max(end, self.checkpoint.now + HOUR)), save)
            await reread_due_scores(self.api, self.store)
        except (NotFound, Unreachable, BadRequest, Overloaded) as error:
            if self.wanted.scores:
                raise
            if isinstance(error, NotFound):
                self.summary.warnings.append("this server has no scores endpoint, so user feedback is missing")
            else:
                self.report_missing(f"scores were not exported: {error}")
        self.summary.scores = self.store.scores_saved()

    async def export_comments(self) -> None:
        try:
            if warning := await fetch_comments(self.api, self.store):
                self.summary.warnings.append(warning)
        except Unavailable as error:
            self.report_missing(f"comments were not exported: {error}")

    async def export_window(self, window: Window, pager: Pager) -> None:
        """List the traces in a window, save those that are due, and move the checkpoint past it."""
        seconds_left = max((min(window.end, self.checkpoint.now) - window.start).total_seconds(), 0)
        async for heads in self.api.heads(window, self.wanted, pager):
            self.checkpoint.observe(heads)
            due = self.due(heads)
            await self.export_traces(due, pager)
            seconds = min(_seconds_spanned(due), seconds_left)
            self.advance(seconds)
            seconds_left -= seconds
        self.advance(seconds_left)
        if not (self.has_gap or self.api.unlisted):
            self.checkpoint.move_to(window.end)

    def due(self, heads: list[ApiRow]) -> list[ApiRow]:
        """One head for each trace that may be wanted, and that this export has yet to fetch."""
        if self.wanted.scores:
            heads = list(filter(self.has_wanted_scores, heads))
        unseen = self.checkpoint.claim([head for head in heads if head["traceId"] not in self.oversized])
        return [head for head in unseen if not self.intake.leave_out(head["traceId"], head.get("environment"))]

    def has_wanted_scores(self, head: ApiRow) -> bool:
        return self.wanted.matches_scores(self.store.scores(head["traceId"], str(head.get("sessionId"))))

    async def export_traces(self, heads: list[ApiRow], listing_pager: Pager) -> None:
        """Fetch and save these traces in batches, on a copy of the pager: a large trace must not slow all the rest."""
        pager = replace(listing_pager)
        while heads:
            try:
                done = await pager.until_accepted(partial(self.export_batch, heads, pager), unless=TooLarge)
            except TooLarge:
                done = pager.size(BATCH)
                await self.export_large(heads[:done], pager)
            except Overloaded as error:  # Even of a single trace.
                self.skip(heads[0]["traceId"], error)
                done = 1
                pager = replace(listing_pager)
            heads = heads[done:]

    async def export_large(self, heads: list[ApiRow], pager: Pager) -> None:
        """Fetch a batch that is over our size limit in parts. They shrink fast: each failed try is a large reply."""
        size = math.isqrt(len(heads)) if len(heads) > math.isqrt(BATCH) else 1
        for start in range(0, len(heads), size):
            part = heads[start : start + size]
            if len(part) == 1:
                await self.export_alone(part[0], pager)
            else:
                await self.export_traces(part, pager)

    async def export_alone(self, head: ApiRow, pager: Pager) -> None:
        """Fetch a trace that may be huge: a few rows at a time, and then one by one."""
        for rows in (FEW_ROWS, 1):
            small = replace(pager, most_rows=rows)
            try:
                await small.until_accepted(partial(self.export_batch, [head], small), unless=TooLarge)
                return
            except Overloaded as error:
                if rows == 1 or type(error) is not TooLarge:
                    self.skip(head["traceId"], error)
                    return

    async def export_batch(self, heads: list[ApiRow], pager: Pager) -> int:
        """Fetch and save as many of these traces as fit in one batch. Returns how many that is."""
        batch = heads[: pager.size(BATCH)]
        traces = await self.api.traces(batch, pager)
        empty = [trace_id for trace_id, rows in traces.items() if not rows]
        if empty:  # Just deleted, or on a replica that lags.
            listed = count(len(empty), "trace")
            self.report_missing(f"Langfuse listed {listed} that it then did not serve, such as {empty[0]}")
        with self.store.transaction():
            saved = self.intake.take(rows for rows in traces.values() if rows)
            self.checkpoint.settle({trace_id: traces[trace_id] for trace_id in saved})
        return len(batch)

    def skip(self, trace_id: str, error: Overloaded) -> None:
        """Go on without a trace that cannot be fetched, unless the server has refused too many."""
        is_too_large = isinstance(error, TooLarge)
        if is_too_large:
            self.store.add_oversized(trace_id)
        else:
            self.refused += 1
        if self.refused > MAX_REFUSED:
            raise Unavailable(str(error)) from None
        self.report_missing(f"trace {trace_id} was not exported: {error}", retry=not is_too_large)

    def report_missing(self, warning: str, *, retry: bool = True) -> None:
        """Mark the export as incomplete. With `retry`, the next export covers the same time again."""
        self.summary.warnings.append(warning)
        self.summary.is_complete = False
        self.has_gap |= retry


def _seconds_spanned(heads: list[ApiRow]) -> float:
    times = list(filter(None, (parse_time(head.get("startTime")) for head in heads)))
    return (max(times) - min(times)).total_seconds() if times else 0
