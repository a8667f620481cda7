"""Langfuse's two read APIs behind one interface, and the probe that chooses between them.

Both list *heads* (rows that name a trace) in a window of time, and then fetch whole traces, many at once.
"""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from tracegold import clock, jsontext
from tracegold.config import Config
from tracegold.errors import Problem, Unavailable
from tracegold.langfuse.client import MAX_PAGE_BYTES, Absent, Client, Rejected, TooLarge, TooMuch, connect
from tracegold.langfuse.filters import Selection
from tracegold.langfuse.rows import Row, Scored, is_id, is_legacy_trace, is_observation, legacy_root, moment, scored

ALL_FIELDS = "core,basic,time,io,metadata,model,usage,prompt,metrics,trace_context"
DEEPEST_PAGE = 20  # Each numbered page costs the server all those before it.
MAX_STRAIN = 10
MAX_TRACE_BYTES = 64 * 2**20
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


class Window(NamedTuple):
    start: datetime
    end: datetime

    def query(self, column: str) -> dict[str, str]:
        return {f"from{column}": clock.stamp(self.start), f"to{column}": clock.stamp(self.end)}

    def holds(self, value: Any) -> bool:
        """A time that cannot be read is given the benefit of the doubt."""
        time = moment(value)
        return time is None or self.start <= time < self.end


def _filter(*conditions: tuple[str, str, str, Any]) -> str | None:
    """Langfuse's filter, from the type, column, operator and value of each condition."""
    named = [dict(zip(("type", "column", "operator", "value"), each, strict=True)) for each in conditions]
    return json.dumps(named, separators=(",", ":")) if named else None


def _core(row: Any) -> Any:
    """What tells a row from others, whichever field groups it came with."""
    return [row.get(key) for key in ("id", "traceId", "startTime", "timestamp")] if isinstance(row, dict) else row


class Api:
    name: str
    roots: tuple[str, str]  # The listing that shows whether it has traces, and its time column.

    def __init__(self, client: Client) -> None:
        self.client = client
        self.strain = 0  # Each step halves what one request asks for.
        self.unreadable: set[int] = set()  # Rows without an id, each once however many listings hold it.
        self.ignores_windows = False  # Then each window costs the server as much as all of them together.

    def share(self, most: int) -> int:
        return max(most >> self.strain, 1)

    def heads(self, window: Window, wanted: Selection, session: str | None = None) -> AsyncIterator[list[Row]]:
        """Pages of rows that name the traces active in a window. A trace may be named more than once."""
        raise NotImplementedError

    async def traces(self, heads: Sequence[Row]) -> dict[str, list[Row]]:
        """Every observation of these traces."""
        raise NotImplementedError

    async def trace(self, trace_id: str) -> list[Row]:
        """Every observation of one trace, of any age. Empty if there is no such trace."""
        raise NotImplementedError

    async def has_rows(self, window: Window) -> bool:
        path, column = self.roots
        try:
            return bool((await self.client.rows(path, limit=1, fields="core", **window.query(column)))[0])
        except TooMuch:
            if window.end - window.start < timedelta(minutes=5):
                raise
            return await self.has_rows(Window(window.end - (window.end - window.start) / 8, window.end))

    def inside(self, window: Window, heads: list[Row]) -> list[Row]:
        kept = [head for head in heads if window.holds(head.get("startTime"))]
        if 2 * len(kept) < len(heads):  # A stray row, or one on the window's edge, proves nothing.
            near = Window(window.start - HOUR, window.end + HOUR)
            self.ignores_windows |= not all(near.holds(head.get("startTime")) for head in heads)
        return kept

    async def around(self, heads: Sequence[Row], path: str, **query: Any) -> dict[str, list[Row]]:
        """These traces' observations, in a window wide enough for those that start long before or after."""
        ids = [head["traceId"] for head in heads]
        if times := [time for head in heads for key in ("startTime", "endTime") if (time := moment(head.get(key)))]:
            margin = max(DAY / 2**self.strain, HOUR)
            query |= Window(min(times) - margin, max(times) + margin).query("StartTime")
        return await self.gather(path, ids, filter=_filter(("stringOptions", "traceId", "any of", ids)), **query)

    def readable(self, rows: list[Any], test: Callable[[Any], bool] = is_observation) -> list[Row]:
        good = list(filter(test, rows))
        if len(good) < len(rows):
            self.unreadable.update(hash(str(_core(row))) for row in rows if not test(row))
        return good

    async def gather(self, path: str, ids: Sequence[str], **query: Any) -> dict[str, list[Row]]:
        """Observations by trace. What is held at once is bounded, however large the traces are."""
        found: dict[str, list[Row]] = {trace_id: [] for trace_id in ids}
        before = self.client.received
        most = MAX_PAGE_BYTES if len(ids) > 1 else MAX_TRACE_BYTES
        async with aclosing(self.client.pages(path, **query)) as pages:
            async for rows, _ in pages:
                for row in self.readable(rows):
                    if row["traceId"] in found:
                        found[row["traceId"]].append(row)
                    elif "page" in query:
                        raise Rejected(f"Langfuse at {self.client.url} ignores filters on {path}.")
                    else:
                        before = self.client.received  # The server ignores the filter, and we hold little of this.
                if self.client.received - before > most:
                    raise TooLarge(f"the trace is larger than the limit of {most >> 20} MiB.")
        return found

    async def scores(self, ids: Sequence[str] = (), **query: Any) -> AsyncIterator[list[Scored]]:
        """Pages of scores, from the newest endpoint that the server has. Raises Absent if it has none."""
        older: Row = {"page": 1, "scoreIds": ",".join(ids)}
        newest: Row = {"fields": "details,subject", "id": ",".join(ids)}
        for path, paging in {"/v3/scores": newest, "/v2/scores": older, "/scores": older}.items():
            try:
                async for rows, _ in self.client.pages(path, limit=self.share(100), **paging, **query):
                    yield list(filter(None, map(scored, rows)))
                return
            except Absent:
                if path == "/scores":
                    raise


class V4(Api):
    PATH = "/v2/observations"
    name, roots = "v4", (PATH, "StartTime")

    async def heads(self, window: Window, wanted: Selection, session: str | None = None) -> AsyncIterator[list[Row]]:
        conditions: list[Any] = [("arrayOptions", "tags", "any of", wanted.tags)] if wanted.tags else []
        if len(wanted.names) == 1:
            conditions.append(("string", "traceName", "=", wanted.names[0]))
        query: Row = {"environment": list(wanted.environments), "userId": wanted.user, "sessionId": session}
        query |= {"filter": _filter(*conditions), "limit": self.share(1000), **window.query("StartTime")}
        # The second listing finds traces that have no root, and older ones that a late span has joined.
        for root in ("true", "false"):
            fields = "core,basic" if root == "true" or session else "core"
            async for rows, _ in self.client.pages(self.PATH, isRootObservation=root, fields=fields, **query):
                heads = self.readable(rows, lambda row: isinstance(row, dict) and is_id(row.get("traceId")))
                yield self.inside(window, heads)

    async def traces(self, heads: Sequence[Row]) -> dict[str, list[Row]]:
        return await self.around(heads, self.PATH, fields=ALL_FIELDS, limit=self.share(1000))

    async def trace(self, trace_id: str) -> list[Row]:
        while True:
            try:
                query: Row = {"traceId": trace_id, "fields": ALL_FIELDS, "limit": self.share(1000)}
                return (await self.gather(self.PATH, [trace_id], **query))[trace_id]
            except TooMuch:
                if self.strain >= MAX_STRAIN:
                    raise
                self.strain += 2


class Legacy(Api):
    name, roots = "legacy", ("/traces", "Timestamp")
    batches = True  # Until the server shows that it cannot filter by many traces, as those before 3.120 cannot.

    async def heads(self, window: Window, wanted: Selection, session: str | None = None) -> AsyncIterator[list[Row]]:
        query: Row = {"environment": list(wanted.environments), "userId": wanted.user, "tags": list(wanted.tags)}
        query |= {"name": wanted.names[0] if len(wanted.names) == 1 else None, "sessionId": session}
        query |= {"orderBy": "timestamp.asc", "fields": "core,io,observations", **window.query("Timestamp")}
        seen: set[str] = set()
        divisible, meta = window.end - window.start > timedelta(milliseconds=2), Row()
        async with aclosing(self.client.pages("/traces", page=1, limit=self.share(100), **query)) as pages:
            async for rows, meta in pages:
                traces = self.readable(rows, is_legacy_trace)
                seen.update(str(row.get("id") or id(row)) if isinstance(row, dict) else str(id(row)) for row in rows)
                roots = [legacy_root(trace) | {"children": trace.get("observations")} for trace in traces]
                inside = self.inside(window, roots)
                if len(inside) < len(roots):
                    divisible = False  # Halving is no help if the server ignores the window.
                yield inside
                if divisible and (meta.get("totalPages") or 0) > DEEPEST_PAGE:
                    break
        # Numbered pages have no tie-breaker, so a row can slip between two of them. The count shows it.
        if divisible and (meta.get("totalPages") or 0) > 1 and len(seen) < (meta.get("totalItems") or 0):
            middle = clock.parse(clock.stamp(window.start + (window.end - window.start) / 2))
            for half in (Window(window.start, middle), Window(middle, window.end)):
                async for heads in self.heads(half, wanted, session):
                    yield heads

    async def traces(self, heads: Sequence[Row]) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = defaultdict(list)
        before = self.client.received
        if self.batches:
            try:
                found = await self.around(heads, "/observations", page=1, limit=self.share(100))
            except (Absent, Rejected):
                self.batches, before = False, self.client.received
        for head in heads:
            root = dict(head)
            named = {child for child in root.pop("children") or [] if isinstance(child, str)}
            rows = found[root["traceId"]]
            whole = self.batches and named <= {row["id"] for row in rows}
            found[root["traceId"]] = [root, *rows] if whole else await self._alone(root)
            if len(heads) > 1 and self.client.received - before > MAX_PAGE_BYTES:
                raise TooMuch("these traces are too large to hold at once.")
        return found

    async def _alone(self, root: Row) -> list[Row]:
        trace_id = root["traceId"]
        with suppress(TooMuch):  # In pages it may still come.
            if rows := await self.trace(trace_id):
                return rows
        found = await self.gather("/observations", [trace_id], traceId=trace_id, page=1, limit=self.share(100))
        return [root, *found[trace_id]]

    async def trace(self, trace_id: str) -> list[Row]:
        try:
            trace = await self.client.get(f"/traces/{quote(trace_id, safe='')}")
        except Absent:
            return []
        if not is_legacy_trace(trace) or trace["id"] != trace_id:
            return []
        return [legacy_root(trace), *self.readable(trace.get("observations") or [])]


def last_week(end: datetime | None = None) -> Window:
    end = end or datetime.now(UTC)
    return Window(end - 7 * DAY, end)


async def probe(client: Client, window: Window) -> Api:
    """The API that holds the server's traces. Its version does not tell: that depends on its write mode."""
    legacy, v4 = Legacy(client), V4(client)
    try:
        if await legacy.has_rows(window):
            return legacy  # A v4 server in legacy write mode has both APIs, and its new one answers 200 with no rows.
    except Absent:
        return v4
    with suppress(Unavailable):  # Each v3 release has its own way to say that it lacks this endpoint.
        if await v4.has_rows(window):
            return v4
    return legacy


async def check(config: Config) -> str:
    """For `doctor`: one line about a Langfuse that works. Raises a Problem that says how to mend one that does not."""
    async with connect(config) as client:
        api = await probe(client, last_week())
        rows = await api.has_rows(last_week())
    return f"{client.url}: keys accepted, {api.name} API, {'has' if rows else 'no'} traces in the last 7 days"


async def items_of(client: Client, dataset: str) -> dict[str, Row]:
    pages = client.pages("/dataset-items", datasetName=dataset, page=1, limit=100)
    rows = [row async for page, _ in pages for row in page if isinstance(row, dict)]
    return {str(row.get("id")): row for row in rows if row.get("datasetName", dataset) == dataset}


async def dataset_items(config: Config, name: str) -> list[Row]:
    """A dataset's active items as Langfuse serves them (`id`, `input`, `expectedOutput`, `metadata`), oldest first."""
    async with connect(config) as client:
        try:
            items = await items_of(client, name)
        except Absent:
            raise Problem(f"Langfuse at {client.url} has no dataset {name!r}. Check the name and the keys.") from None
    active = [item for item in items.values() if item.get("status") != "ARCHIVED"]
    try:
        return list(jsontext.loads(json.dumps(sorted(active, key=lambda item: str(item.get("createdAt"))))))
    except ValueError as error:
        raise Problem(f"dataset {name!r} has an item that is {error}. Archive that item.") from None
