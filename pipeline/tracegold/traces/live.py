"""Reading an eval request's trace back, for an agent whose reply does not show its tool calls."""

import asyncio
import json
import time
from contextlib import suppress

from tracegold import jsontext
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.langfuse.api import Api, last_week, probe
from tracegold.langfuse.client import Client, Down, TooMuch, access, connect
from tracegold.langfuse.rows import Row, adopted, distinct
from tracegold.records import Answer
from tracegold.traces.reader.read import read_trace

QUIET = 3.0  # Seconds without growth, once the root is in. It ends last, so it is sent last.
QUIET_WITHOUT_ROOT = 6.0  # OpenTelemetry sends its spans every 5 seconds.
POLL = 0.5


def _closed(rows: list[Row]) -> bool:
    """Whether the root is in, and the parent of every other span."""
    real = [row for row in rows if row["id"] != f"t-{row['traceId']}"]
    ids = {row["id"] for row in rows}
    tops = [row for row in real if row.get("parentObservationId") not in ids]
    return bool(tops) and all(row.get("isRootObservation") or not row.get("parentObservationId") for row in tops)


def _running(rows: list[Row]) -> bool:
    """Older SDKs send a span when it starts, and again when it ends."""
    return any(not row.get("endTime") and row.get("type") != "EVENT" and row["id"][:2] != "t-" for row in rows)


class LiveTraces:
    def __init__(self, config: Config) -> None:
        access(config)  # A missing URL or key is found before the agent is asked.
        self.config, self.patience = config, config.agent.trace_timeout
        self._probing = asyncio.Lock()
        self._api: type[Api] | None = None

    async def _rows(self, client: Client, trace_id: str) -> list[Row]:
        async with self._probing:  # A run reads many traces at once, and probes only for the first.
            self._api = self._api or type(await probe(client, last_week()))
        return distinct(await self._api(client).trace(trace_id))

    def _quiet(self, rows: list[Row]) -> float:
        """How long these rows must stay as they are to count as the whole trace."""
        if _closed(rows) and not _running(rows):
            return min(QUIET, self.patience / 3)
        return min(QUIET_WITHOUT_ROOT, self.patience * 0.6)

    async def read(self, trace_id: str) -> Answer:
        """What the trace says that the agent did, once it has stopped growing. Raises CallFailed rather than guess."""
        why = "did not arrive in Langfuse"
        rows: list[Row] = []
        with suppress(TimeoutError):
            async with connect(self.config) as client, asyncio.timeout(self.patience):
                while True:
                    try:
                        latest = await self._rows(client, trace_id)
                    except (Down, TooMuch) as error:
                        why, latest = f"could not be fetched ({error})", []
                    if latest != rows or not rows:
                        rows, grew = latest, time.monotonic()
                        why = "was still growing" if rows else why
                    elif time.monotonic() - grew >= self._quiet(rows):
                        if (answer := _answer(self.config, rows)).tool_calls is not None:
                            return answer
                        why = "showed neither a model call nor a tool call"
                    await asyncio.sleep(min(POLL, self.patience / 10))
        raise CallFailed(
            f"trace {trace_id} {why} within {self.patience:g} s, so its tool calls are unknown. Have the agent follow "
            "`traceparent` or reply with its `trace_id`, or raise agent.trace_timeout"
        )


def _answer(config: Config, rows: list[Row]) -> Answer:
    try:
        return read_trace(adopted(jsontext.loads(json.dumps(rows))), config.langfuse).answer
    except (ValueError, RecursionError) as error:
        raise CallFailed(f"trace {rows[0]['traceId']} cannot be read: {error}") from None
