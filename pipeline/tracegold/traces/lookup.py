"""Finds one trace, in the store or on the server, by its id, the start of its id, or its address."""

import re
from contextlib import suppress

from tracegold.errors import Problem
from tracegold.langfuse.api import Api, probe
from tracegold.langfuse.client import NotFound, connect
from tracegold.langfuse.filters import EVERYTHING
from tracegold.langfuse.links import trace_id_in
from tracegold.langfuse.pager import DAY, Pager, Window, last_week
from tracegold.langfuse.rows import ApiRow, parse_time
from tracegold.records import Trace
from tracegold.traces.intake import prepare
from tracegold.traces.reread import fetch_comments, reread_scores
from tracegold.traces.store import SESSION_TURNS, TraceStore
from tracegold.util import clock, jsontext

CANDIDATES = 5
MOST_FOREIGN = 3000  # Rows of other sessions that we sift through before giving up.
SESSION_SPAN = 30 * DAY


def _stored_id(store: TraceStore, wanted: str) -> str | None:
    """The id of the one stored trace that starts so, if any. Raises a Problem if several do."""
    found = store.starting_with(wanted, CANDIDATES + 1)
    if not found and re.fullmatch("[0-9A-F-]+", wanted):
        found = store.starting_with(wanted.lower(), CANDIDATES + 1)
    if len(found) > 1 and found[0][0] != wanted:
        lines = [f"  {trace_id}  {started_at}" for trace_id, started_at in found[:CANDIDATES]]
        more = ["  and more"] if len(found) > CANDIDATES else []
        raise Problem("\n".join([f"several traces start with {wanted!r}. Give more of the id:", *lines, *more]))
    return found[0][0] if found else None


def _save(store: TraceStore, rows: list[ApiRow]) -> None:
    prepared = prepare(store, rows)
    store.save([prepared], listed=EVERYTHING.is_traffic(prepared.trace.trace_id, prepared.trace.environment))


async def _fetch_feedback(api: Api, store: TraceStore, trace_id: str) -> None:
    """Bring the trace's scores, corrections and comments up to date."""
    with suppress(NotFound):
        await reread_scores(api, store, store.score_ids(trace_id))
        async for scores in api.scores(traceId=trace_id):
            store.save_scores((score for score in scores if score.trace_id == trace_id), api.client.fingerprint)
            if any(score.trace_id != trace_id for score in scores):
                break  # An old server ignores the filter, and would send every score that it has.
    await fetch_comments(api, store)


async def _fetch_earlier_turns(api: Api, store: TraceStore, trace: Trace) -> None:
    started = parse_time(trace.started_at)
    if not (trace.session_id and started):
        return
    heads: dict[str, ApiRow] = {}
    foreign = 0
    async for page in api.heads(Window(started - SESSION_SPAN, started), EVERYTHING, Pager(), trace.session_id):
        own = [head for head in page if head.get("sessionId") == trace.session_id]
        heads |= {head["traceId"]: head for head in own}
        foreign += len(page) - len(own)
        if foreign > MOST_FOREIGN:
            raise Problem("this server ignores the session filter. Export the days before this trace.")
    latest = sorted(heads.values(), key=lambda head: str(head.get("startTime")))[-SESSION_TURNS:]
    missing = [head for head in latest if not store.holds(head["traceId"])]
    if missing:
        traces = await api.traces(missing, Pager())
        with store.transaction():
            for rows in filter(None, traces.values()):
                _save(store, rows)


async def _fetch(store: TraceStore, trace_id: str) -> None:
    """Save a trace from the server unless it is stored, then its feedback and any missing turns before it."""
    async with connect(store.project) as client:
        api = await probe(client, last_week())
        is_new = not store.holds(trace_id)
        if is_new:
            rows = await api.trace(trace_id)
            if not rows:
                raise Problem(f"Langfuse at {client.url} has none. Give a whole id, and its project's keys.")
            _save(store, rows)
        trace = store.trace(trace_id)
        if is_new or _may_lack_turns(store, trace):
            await _fetch_earlier_turns(api, store, trace)
        await _fetch_feedback(api, store, trace_id)


def _may_lack_turns(store: TraceStore, trace: Trace) -> bool:
    """Whether the exports may have cut the trace's session short."""
    if not trace.session_id:
        return False
    checkpoints = store.checkpoints().values()
    started = parse_time(store.session_start(trace.session_id)) or clock.parse(store.opened_at)
    return not any(each.whole_sessions and each.first <= started - DAY for each in checkpoints)


def _exports_from_server(store: TraceStore) -> bool:
    """Whether the store is filled from a server, where a reviewer may have worked on a trace since its export."""
    return bool(store.project.settings.langfuse.base_url and store.checkpoints())


async def find_trace(store: TraceStore, reference: str) -> Trace:
    """The trace, from the store or else from the configured server: never from the host of a pasted URL."""
    wanted = jsontext.encodable(trace_id_in(reference))
    if not wanted.strip("."):
        raise Problem("no trace named. Give its id, the start of its id, or its address in Langfuse.")
    trace_id = _stored_id(store, wanted) or wanted
    if store.holds(trace_id) and not _exports_from_server(store):
        return store.trace(trace_id)
    try:
        await _fetch(store, trace_id)
    except Problem as problem:
        if not store.holds(trace_id):
            raise type(problem)(f"trace {wanted!r} is not in the store, and was not fetched: {problem}") from None
        trace = store.trace(trace_id)
        trace.doubts = [*trace.doubts, f"its scores or earlier turns may be missing: {problem}"]
        return trace
    return store.trace(trace_id)
