"""One trace, by whatever the user has at hand: its id, the start of its id, or its address in Langfuse."""

import re
from contextlib import suppress
from typing import Any

from tracegold import clock, jsontext
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.records import Trace
from tracegold.terminal import one_line
from tracegold.traces.api import DAY, Api, Window, last_week, probe
from tracegold.traces.client import Absent, access, connect
from tracegold.traces.link import trace_id_in
from tracegold.traces.rows import moment
from tracegold.traces.select import Selection
from tracegold.traces.store import SESSION_TURNS, Store, opened

CANDIDATES = 5
SESSION_SPAN = 30 * DAY
ANY = Selection()


def _stored_id(store: Store, wanted: str) -> str | None:
    found = store.starting_with(wanted, CANDIDATES + 1)
    if not found and re.fullmatch("[0-9A-F-]+", wanted):
        found = store.starting_with(wanted.lower(), CANDIDATES + 1)
    if len(found) > 1 and found[0][0] != wanted:
        lines = [f"  {trace_id}  {one_line(question, 60)}" for trace_id, question in found[:CANDIDATES]]
        more = ["  and more"] if len(found) > CANDIDATES else []
        raise Problem("\n".join([f"several traces start with {wanted!r}. Give more of the id:", *lines, *more]))
    return found[0][0] if found else None


async def _fetch(api: Api, store: Store, trace_id: str) -> Trace:
    rows = await api.trace(trace_id)
    if not rows:
        raise Problem(
            f"no trace {trace_id!r}, here or in Langfuse at {api.client.url}. "
            "Give a whole id, and check that the keys are those of its project."
        )
    reading = store.merged(rows)
    store.save(reading, listed=ANY.is_traffic(trace_id, reading.trace.environment))
    store.db.commit()
    with suppress(Absent):
        async for page in api.scores(traceId=trace_id):
            store.save_scores(score for score in page if score.trace_id == trace_id)
            if any(score.trace_id != trace_id for score in page):
                break  # An old server ignores the filter, and would send every score that it has.
    return reading.trace


async def _fetch_session(api: Api, store: Store, trace: Trace) -> None:
    """Store the turns that came before this one."""
    started = moment(trace.started_at)
    if not (trace.session_id and started):
        return
    heads: dict[str, Any] = {}
    async for page in api.heads(Window(started - SESSION_SPAN, started), ANY, trace.session_id):
        heads |= {head["traceId"]: head for head in page if head.get("sessionId") == trace.session_id}
    latest = sorted(heads.values(), key=lambda head: str(head.get("startTime")))[-SESSION_TURNS:]
    if missing := [head for head in latest if not store.holds(head["traceId"])]:
        for trace_id, rows in (await api.traces(missing)).items():
            if rows:
                reading = store.merged(rows)
                store.save(reading, listed=ANY.is_traffic(trace_id, reading.trace.environment))


def _may_lack_turns(store: Store, trace: Trace) -> bool:
    """Whether the trace came from a server by an export that may have cut its session short."""
    if not (trace.session_id and store.config.langfuse.base_url):
        return False
    (earliest,) = store.db.execute(
        "SELECT min(started_at) FROM traces WHERE session_id = ?", [trace.session_id]
    ).fetchone()
    before = clock.stamp((moment(earliest) or clock.parse(store.now)) - DAY)
    marks = store.db.execute("SELECT whole_sessions AND first <= ? FROM marks", [before]).fetchall()
    return bool(marks) and (1,) not in marks


async def find_trace(config: Config, reference: str) -> Trace:
    """The trace, from the store or else from the configured server: never from the host of a pasted URL."""
    wanted = jsontext.encodable(trace_id_in(reference))
    if not wanted.strip("."):
        raise Problem("no trace named. Give its id, the start of its id, or its address in Langfuse.")
    with opened(config) as store:
        trace_id = _stored_id(store, wanted)
        if trace_id is None:
            try:
                access(config)
            except Problem as unset:
                raise Problem(
                    f"no stored trace {wanted!r}; `tracegold traces` lists them. To fetch it, {unset}"
                ) from None
            async with connect(config) as client:
                api = await probe(client, last_week())
                await _fetch_session(api, store, await _fetch(api, store, wanted))
            return store.trace(wanted)
        trace = store.trace(trace_id)
        if not _may_lack_turns(store, trace):
            return trace
        try:
            async with connect(config) as client:
                await _fetch_session(await probe(client, last_week()), store, trace)
        except Problem as problem:
            return trace.model_copy(update={"doubts": [*trace.doubts, f"earlier turns may be missing: {problem}"]})
        return store.trace(trace_id)


def own_fields(config: Config, trace_id: str) -> list[dict[str, Any]]:
    """What each observation of a stored trace says about its user (`user_id`, `session_id`, `metadata`), raw."""
    with opened(config) as store:
        rows = store.observations(trace_id)
    names = {"userId": "user_id", "sessionId": "session_id", "metadata": "metadata"}
    return [{name: row[key] for key, name in names.items() if row.get(key)} for row in rows]
