"""Reading an eval request's trace back, for an agent whose reply does not show its tool calls."""

import asyncio
import json
import time
from collections import defaultdict
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from tracegold import jsontext
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.records import Answer
from tracegold.traces.api import Api, last_week, probe
from tracegold.traces.client import Client, Down, TooMuch, access, connect
from tracegold.traces.read import read_trace
from tracegold.traces.rows import Row, adopted, distinct

QUIET = 3.0  # Seconds without growth, once the root is in. It ends last, so it is sent last.
QUIET_WITHOUT_ROOT = 6.0  # OpenTelemetry sends its spans every 5 seconds.
POLL = 0.5


@dataclass
class _Probed:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    api: type[Api] | None = None


_PROBED: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, _Probed]] = WeakKeyDictionary()


def require_langfuse(config: Config) -> None:
    """Raise a Problem unless the URL and the keys are set. It sends nothing."""
    access(config)


async def _api(client: Client) -> Api:
    """A run reads many traces at once, and probes only for the first."""
    probed = _PROBED.setdefault(asyncio.get_running_loop(), defaultdict(_Probed))[client.url]
    async with probed.lock:
        probed.api = probed.api or type(await probe(client, last_week()))
    return probed.api(client)


def _closed(rows: list[Row]) -> bool:
    """Whether the root is in, and the parent of every other span."""
    real = [row for row in rows if row["id"] != f"t-{row['traceId']}"]
    ids = {row["id"] for row in rows}
    tops = [row for row in real if row.get("parentObservationId") not in ids]
    return bool(tops) and all(row.get("isRootObservation") or not row.get("parentObservationId") for row in tops)


def _running(rows: list[Row]) -> bool:
    """Older SDKs send a span when it starts, and again when it ends."""
    return any(not row.get("endTime") and row.get("type") != "EVENT" and row["id"][:2] != "t-" for row in rows)


async def read_back(config: Config, trace_id: str) -> Answer:
    """What the trace says that the agent did, once it has stopped growing. Raises CallFailed rather than guess."""
    patience = config.agent.trace_timeout
    why = "did not arrive in Langfuse"
    rows: list[Row] = []
    try:
        async with connect(config) as client, asyncio.timeout(patience):
            while True:
                try:
                    latest = distinct(await (await _api(client)).trace(trace_id))
                except (Down, TooMuch) as error:
                    why, latest = f"could not be fetched ({error})", []
                if latest != rows or not rows:
                    rows, grew = latest, time.monotonic()
                    why = "was still growing" if rows else why
                else:
                    sure = _closed(rows) and not _running(rows)
                    quiet = min(QUIET, patience / 3) if sure else min(QUIET_WITHOUT_ROOT, patience * 0.6)
                    if time.monotonic() - grew >= quiet:
                        answer = _answer(config, rows)
                        if answer.tool_calls is not None:
                            return answer
                        why = "showed neither a model call nor a tool call"
                await asyncio.sleep(min(POLL, patience / 10))
    except TimeoutError:
        raise CallFailed(
            f"trace {trace_id} {why} within {patience:g} s, so its tool calls are unknown. Have the agent follow "
            "`traceparent` or reply with its `trace_id`, or raise agent.trace_timeout"
        ) from None


def _answer(config: Config, rows: list[Row]) -> Answer:
    try:
        return read_trace(adopted(jsontext.loads(json.dumps(rows))), config.langfuse).answer
    except (ValueError, RecursionError) as error:
        raise CallFailed(f"trace {rows[0]['traceId']} cannot be read: {error}") from None
