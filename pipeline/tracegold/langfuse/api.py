"""Langfuse's two read APIs behind one interface, and the probe that chooses between them.

Both list *heads* in a window of time, and then fetch whole traces, many at once. A head is a brief row that names a
trace: an observation without its payloads, or a legacy trace without its observations.
"""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from tracegold.errors import Unavailable
from tracegold.langfuse.client import (
    MAX_PAGE_BYTES,
    BadRequest,
    Client,
    NotFound,
    Overloaded,
    TooLarge,
    TraceTooLarge,
    connect,
)
from tracegold.langfuse.filters import TraceFilter
from tracegold.langfuse.pager import DAY, HOUR, Pager, Window, last_week
from tracegold.langfuse.rows import (
    ApiRow,
    LangfuseScore,
    is_id,
    is_legacy_trace,
    is_observation,
    legacy_root,
    parse_score,
    parse_time,
)
from tracegold.project import Project
from tracegold.util import clock

ALL_FIELDS = "core,basic,time,io,metadata,model,usage,prompt,metrics,trace_context"
DEEPEST_PAGE = 20  # Each numbered page costs the server all those before it.
MAX_TRACE_BYTES = 64 * 2**20
V4_PAGE = 1000  # Rows: the most that each API serves at once.
LEGACY_PAGE = 100
SCORES_PAGE = 100


def _filter(*conditions: tuple[str, str, str, Any]) -> str | None:
    """Langfuse's filter, from the type, column, operator and value of each condition."""
    named = [dict(zip(("type", "column", "operator", "value"), each, strict=True)) for each in conditions]
    return json.dumps(named, separators=(",", ":")) if named else None


def _identity(row: Any) -> int:
    """A hash of what tells a row from others, whichever field groups it came with."""
    if isinstance(row, dict):
        return hash(str([row.get(key) for key in ("id", "traceId", "startTime", "timestamp")]))
    return hash(str(row))


def _names_a_trace(row: Any) -> bool:
    return isinstance(row, dict) and is_id(row.get("traceId"))


def _inside(window: Window, heads: list[ApiRow]) -> list[ApiRow]:
    """The heads that start in the window, which an old server may have ignored."""
    return [head for head in heads if window.holds(head.get("startTime"))]


class Api:
    """Reads traces and scores. `probe` returns the subclass that a server needs; scores are the same in both."""

    name: str
    listing: str  # The path that shows whether this API has traces.
    time_column: str

    def __init__(self, client: Client) -> None:
        self.client = client
        self.unreadable: set[int] = set()  # Rows without an id, each once however many listings hold it.
        self.unlisted = 0  # Traces that the server counted, but left off its pages.

    def heads(
        self, window: Window, wanted: TraceFilter, pager: Pager, session: str | None = None
    ) -> AsyncIterator[list[ApiRow]]:
        """Pages of rows that name the traces active in a window. A trace may be named more than once."""
        raise NotImplementedError

    async def traces(self, heads: Sequence[ApiRow], pager: Pager) -> dict[str, list[ApiRow]]:
        """Every observation of these traces, by trace id."""
        raise NotImplementedError

    async def trace(self, trace_id: str) -> list[ApiRow]:
        """Every observation of one trace, of any age. Empty if there is no such trace."""
        raise NotImplementedError

    async def traces_of(self, observation_ids: Sequence[str], since: datetime) -> dict[str, str]:
        """The trace of each of these observations, where the server has it."""
        raise NotImplementedError

    async def has_rows(self, window: Window) -> bool:
        """Whether this API lists anything in the window, or in its last part if the whole is too much to ask."""
        try:
            rows, _ = await self.client.rows(self.listing, limit=1, fields="core", **window.query(self.time_column))
        except Overloaded:
            if window.length < timedelta(minutes=5):
                raise
            return await self.has_rows(Window(window.end - window.length / 8, window.end))
        return bool(rows)

    async def scores(
        self, ids: Sequence[str] = (), page_size: int = SCORES_PAGE, **query: Any
    ) -> AsyncGenerator[list[LangfuseScore]]:
        """Pages of scores, from the newest endpoint that the server has. Raises NotFound if it has none."""
        older: ApiRow = {"page": 1, "scoreIds": ",".join(ids)}
        newest: ApiRow = {"fields": "details,subject", "id": ",".join(ids)}
        for path, paging in {"/v3/scores": newest, "/v2/scores": older, "/scores": older}.items():
            try:
                async for rows, _ in self.client.pages(path, limit=page_size, **paging, **query):
                    yield list(filter(None, map(parse_score, rows)))
                return
            except NotFound:
                if path == "/scores":
                    raise

    def _readable(self, rows: list[Any], test: Callable[[Any], bool] = is_observation) -> list[ApiRow]:
        """The rows that pass the test. The others are counted in `unreadable`."""
        good = list(filter(test, rows))
        if len(good) < len(rows):
            self.unreadable.update(_identity(row) for row in rows if not test(row))
        return good

    async def _fetch_batch(
        self, path: str, heads: Sequence[ApiRow], pager: Pager, **query: Any
    ) -> dict[str, list[ApiRow]]:
        """These traces' observations, in a window wide enough for those that start long before or after."""
        ids = [head["traceId"] for head in heads]
        stamps = (head.get(key) for head in heads for key in ("startTime", "endTime"))
        times = list(filter(None, map(parse_time, stamps)))
        if times:
            margin = max(pager.duration(DAY), HOUR)
            query |= Window(min(times) - margin, max(times) + margin).query("StartTime")
        return await self._collect(path, ids, filter=_filter(("stringOptions", "traceId", "any of", ids)), **query)

    async def _collect(self, path: str, ids: Sequence[str], **query: Any) -> dict[str, list[ApiRow]]:
        """Read a listing of observations and group them by trace. Raises TooLarge rather than hold too much."""
        found: dict[str, list[ApiRow]] = {trace_id: [] for trace_id in ids}
        before = self.client.bytes_received
        most = MAX_PAGE_BYTES if len(ids) > 1 else MAX_TRACE_BYTES
        async with aclosing(self.client.pages(path, **query)) as pages:
            async for rows, _ in pages:
                for row in self._readable(rows):
                    if row["traceId"] in found:
                        found[row["traceId"]].append(row)
                    elif "page" in query:
                        raise BadRequest(f"Langfuse at {self.client.url} ignores filters on {path}.")
                    else:  # The server ignores the filter, and we hold little of what it sent.
                        before = self.client.bytes_received
                if self.client.bytes_received - before > most:
                    kind = TooLarge if len(ids) > 1 else TraceTooLarge
                    raise kind(f"the trace is larger than the limit of {most >> 20} MiB.")
        return found


class V4Api(Api):
    """The observations API of Langfuse 4, which pages by cursor."""

    name = "v4"
    listing = "/v2/observations"
    time_column = "StartTime"

    async def heads(
        self, window: Window, wanted: TraceFilter, pager: Pager, session: str | None = None
    ) -> AsyncIterator[list[ApiRow]]:
        conditions: list[Any] = []
        if wanted.tags:
            conditions.append(("arrayOptions", "tags", "any of", wanted.tags))
        if len(wanted.names) == 1:
            conditions.append(("string", "traceName", "=", wanted.names[0]))
        query: ApiRow = {
            "environment": list(wanted.environments),
            "userId": wanted.user,
            "sessionId": session,
            "filter": _filter(*conditions),
            "limit": pager.size(V4_PAGE),
            **window.query(self.time_column),
        }
        # The second listing finds traces that have no root, and older ones that a late span has joined.
        for root in ("true", "false"):
            fields = "core,basic" if root == "true" or session else "core"
            async for rows, _ in self.client.pages(self.listing, isRootObservation=root, fields=fields, **query):
                yield _inside(window, self._readable(rows, _names_a_trace))

    async def traces(self, heads: Sequence[ApiRow], pager: Pager) -> dict[str, list[ApiRow]]:
        return await self._fetch_batch(self.listing, heads, pager, fields=ALL_FIELDS, limit=pager.size(V4_PAGE))

    async def trace(self, trace_id: str) -> list[ApiRow]:
        pager = Pager()
        query = {"traceId": trace_id, "fields": ALL_FIELDS}
        found = await pager.until_accepted(
            lambda: self._collect(self.listing, [trace_id], limit=pager.size(V4_PAGE), **query)
        )
        return found[trace_id]

    async def traces_of(self, observation_ids: Sequence[str], since: datetime) -> dict[str, str]:
        window = Window(since, datetime.now(UTC) + DAY).query(self.time_column)
        wanted = _filter(("stringOptions", "id", "any of", observation_ids))
        rows, _ = await self.client.rows(self.listing, fields="core", filter=wanted, limit=V4_PAGE, **window)
        return {row["id"]: row["traceId"] for row in rows if is_observation(row)}


class LegacyApi(Api):
    """The traces API of Langfuse 2 and 3, which pages by number."""

    name = "legacy"
    listing = "/traces"
    time_column = "Timestamp"
    _can_batch = True  # Until the server shows that it cannot filter by many traces, as those before 3.120 cannot.

    async def heads(
        self, window: Window, wanted: TraceFilter, pager: Pager, session: str | None = None
    ) -> AsyncIterator[list[ApiRow]]:
        query: ApiRow = {
            "environment": list(wanted.environments),
            "userId": wanted.user,
            "tags": list(wanted.tags),
            "name": wanted.names[0] if len(wanted.names) == 1 else None,
            "sessionId": session,
            "fields": "core,io,observations",
            "limit": pager.size(LEGACY_PAGE),
            **window.query(self.time_column),
        }
        seen: set[int] = set()
        can_split = window.length > timedelta(milliseconds=2)
        total_items = 0
        # Pages in time order have no tie-breaker, so rows of one millisecond can slip between two of them. The count
        # shows it. Order by id has no ties, but costs the server more.
        for order in ("timestamp.asc", "id.asc"):
            total_pages = 0
            async with aclosing(self.client.pages(self.listing, page=1, orderBy=order, **query)) as pages:
                async for rows, meta in pages:
                    total_pages = meta.get("totalPages") or 0
                    total_items = meta.get("totalItems") or 0
                    seen.update(map(_identity, rows))
                    traces = self._readable(rows, is_legacy_trace)
                    roots = [legacy_root(trace) | {"children": trace.get("observations")} for trace in traces]
                    inside = _inside(window, roots)
                    if len(inside) < len(roots):
                        can_split = False  # Splitting is no help if the server ignores the window.
                    yield inside
                    if can_split and total_pages > DEEPEST_PAGE:
                        break
            if total_pages <= 1 or len(seen) >= total_items:
                return
            if can_split and total_pages > DEEPEST_PAGE:
                break
        if not can_split:
            self.unlisted += total_items - len(seen)
        else:
            middle = clock.parse(clock.stamp(window.start + window.length / 2))
            for half in (Window(window.start, middle), Window(middle, window.end)):
                async for heads in self.heads(half, wanted, pager, session):
                    yield heads

    async def traces(self, heads: Sequence[ApiRow], pager: Pager) -> dict[str, list[ApiRow]]:
        found: dict[str, list[ApiRow]] = defaultdict(list)
        before = self.client.bytes_received
        if self._can_batch:
            try:
                found = await self._fetch_batch("/observations", heads, pager, page=1, limit=pager.size(LEGACY_PAGE))
            except (NotFound, BadRequest):
                self._can_batch = False
                before = self.client.bytes_received
        for head in heads:
            root = dict(head)
            trace_id = root["traceId"]
            children = {child for child in root.pop("children") or [] if isinstance(child, str)}
            if self._can_batch and children <= {row["id"] for row in found[trace_id]}:
                found[trace_id] = [root, *found[trace_id]]
            else:
                found[trace_id] = await self._fetch_alone(root, pager)
            if len(heads) > 1 and self.client.bytes_received - before > MAX_PAGE_BYTES:
                raise TooLarge("these traces are too large to hold at once.")
        return found

    async def traces_of(self, observation_ids: Sequence[str], since: datetime) -> dict[str, str]:
        rows = []
        for observation_id in observation_ids:
            with suppress(NotFound, TooLarge):
                rows.append(await self.client.get(f"/observations/{quote(observation_id, safe='')}"))
        return {row["id"]: row["traceId"] for row in rows if is_observation(row)}

    async def _fetch_alone(self, root: ApiRow, pager: Pager) -> list[ApiRow]:
        """One trace's observations: in a single reply, or in pages if that is too much."""
        trace_id = root["traceId"]
        with suppress(Overloaded):
            if rows := await self.trace(trace_id):
                return rows
        limit = pager.size(LEGACY_PAGE)
        found = await self._collect("/observations", [trace_id], traceId=trace_id, page=1, limit=limit)
        return [root, *found[trace_id]]

    async def trace(self, trace_id: str) -> list[ApiRow]:
        try:
            trace = await self.client.get(f"/traces/{quote(trace_id, safe='')}")
        except NotFound:
            return []
        if not is_legacy_trace(trace) or trace["id"] != trace_id:
            return []
        return [legacy_root(trace), *self._readable(trace.get("observations") or [])]


async def probe(client: Client, window: Window) -> Api:
    """The API that holds the server's traces. Its version does not tell: that depends on its write mode."""
    legacy = LegacyApi(client)
    v4 = V4Api(client)
    try:
        if await legacy.has_rows(window):
            return legacy  # A v4 server in legacy write mode has both APIs, and its new one answers 200 with no rows.
    except NotFound:
        return v4
    with suppress(Unavailable):  # Each v3 release has its own way to say that it lacks this endpoint.
        if await v4.has_rows(window):
            return v4
    return legacy


async def check(project: Project) -> str:
    """Test the connection and describe it in one line. Raises a Problem that says how to fix one that fails."""
    async with connect(project) as client:
        api = await probe(client, last_week())
        rows = await api.has_rows(last_week())
    return f"{client.url}: keys accepted, {api.name} API, {'has' if rows else 'no'} traces in the last 7 days"
