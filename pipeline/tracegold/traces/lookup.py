"""One trace, by whatever the user has at hand: its id, the start of its id, or its address in Langfuse."""

import re
from contextlib import suppress

from tracegold import clock, jsontext
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.langfuse.api import DAY, Api, Window, last_week, probe
from tracegold.langfuse.client import Absent, connect
from tracegold.langfuse.filters import EVERYTHING
from tracegold.langfuse.links import trace_id_in
from tracegold.langfuse.rows import Row, moment
from tracegold.records import Trace
from tracegold.traces.store import SESSION_TURNS, Store, opened

CANDIDATES = 5
MOST_FOREIGN = 3000  # Rows of other sessions that we sift through before giving up.
SESSION_SPAN = 30 * DAY


def _stored_id(store: Store, wanted: str) -> str | None:
    found = store.starting_with(wanted, CANDIDATES + 1)
    if not found and re.fullmatch("[0-9A-F-]+", wanted):
        found = store.starting_with(wanted.lower(), CANDIDATES + 1)
    if len(found) > 1 and found[0][0] != wanted:
        lines = [f"  {trace_id}  {started_at}" for trace_id, started_at in found[:CANDIDATES]]
        more = ["  and more"] if len(found) > CANDIDATES else []
        raise Problem("\n".join([f"several traces start with {wanted!r}. Give more of the id:", *lines, *more]))
    return found[0][0] if found else None


def _keep(store: Store, rows: list[Row]) -> None:
    reading = store.merged(rows)
    store.save(reading, listed=EVERYTHING.is_traffic(reading.trace.trace_id, reading.trace.environment))
    store.db.commit()


async def _fetch_context(api: Api, store: Store, trace: Trace) -> None:
    """Store the trace's scores, and the turns that came before it."""
    with suppress(Absent):
        async for scores in api.scores(traceId=trace.trace_id):
            store.save_scores(score for score in scores if score.trace_id == trace.trace_id)
            store.db.commit()
            if any(score.trace_id != trace.trace_id for score in scores):
                break  # An old server ignores the filter, and would send every score that it has.
    started = moment(trace.started_at)
    if not (trace.session_id and started):
        return
    heads: dict[str, Row] = {}
    foreign = 0
    async for page in api.heads(Window(started - SESSION_SPAN, started), EVERYTHING, trace.session_id):
        heads |= {head["traceId"]: head for head in page if head.get("sessionId") == trace.session_id}
        foreign += sum(head.get("sessionId") != trace.session_id for head in page)
        if foreign > MOST_FOREIGN:
            raise Problem("this server ignores the session filter. Export the days before this trace.")
    latest = sorted(heads.values(), key=lambda head: str(head.get("startTime")))[-SESSION_TURNS:]
    if missing := [head for head in latest if not store.holds(head["traceId"])]:
        for rows in filter(None, (await api.traces(missing)).values()):
            _keep(store, rows)


def _may_lack_turns(store: Store, trace: Trace) -> bool:
    """Whether the trace came from a server by an export that may have cut its session short."""
    if not (trace.session_id and store.config.langfuse.base_url):
        return False
    query = "SELECT min(started_at) FROM traces WHERE session_id = ?"
    (earliest,) = store.db.execute(query, [trace.session_id]).fetchone()
    before = clock.stamp((moment(earliest) or clock.parse(store.now)) - DAY)
    whole = [found for (found,) in store.db.execute("SELECT whole_sessions AND first <= ? FROM marks", [before])]
    return bool(whole) and not any(whole)


async def find_trace(config: Config, reference: str) -> Trace:
    """The trace, from the store or else from the configured server: never from the host of a pasted URL."""
    wanted = jsontext.encodable(trace_id_in(reference))
    if not wanted.strip("."):
        raise Problem("no trace named. Give its id, the start of its id, or its address in Langfuse.")
    with opened(config) as store:
        stored = _stored_id(store, wanted)
        if stored and not _may_lack_turns(store, trace := store.trace(stored)):
            return trace
        try:
            async with connect(config) as client:
                api = await probe(client, last_week())
                if not stored:
                    if not (rows := await api.trace(wanted)):
                        raise Problem(f"Langfuse at {client.url} has none. Give a whole id, and its project's keys.")
                    _keep(store, rows)
                    stored = wanted
                await _fetch_context(api, store, store.trace(stored))
        except Problem as problem:
            if stored:
                trace = store.trace(stored)
                trace.doubts = [*trace.doubts, f"its scores or earlier turns may be missing: {problem}"]
                return trace
            raise type(problem)(f"trace {wanted!r} is not in the store, and was not fetched: {problem}") from None
        return store.trace(stored)
