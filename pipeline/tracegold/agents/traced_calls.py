"""Reading an eval request's trace back, for an agent whose reply does not show its tool calls."""

import asyncio
import json
import time
from contextlib import suppress

from tracegold.errors import CallFailed, Problem
from tracegold.langfuse.api import Api, probe
from tracegold.langfuse.client import Client, Overloaded, Unreachable, access, connect
from tracegold.langfuse.pager import last_week
from tracegold.langfuse.rows import ApiRow, deduplicate, is_legacy_root, link_legacy_root
from tracegold.project import Project
from tracegold.records import Answer, Usage
from tracegold.traces.reader.read import read_trace
from tracegold.traces.reader.spans import read_spans
from tracegold.traces.reader.usage import read_usage
from tracegold.util import jsontext

QUIET = 3.0  # Seconds without growth, once the root is in. It ends last, so it is sent last.
QUIET_WITHOUT_ROOT = 6.0  # OpenTelemetry sends its spans every 5 seconds.
POLL = 0.5


def _closed(rows: list[ApiRow]) -> bool:
    """Whether the root is in, and the parent of every other span."""
    real = [row for row in rows if not is_legacy_root(row)]
    ids = {row["id"] for row in rows}
    tops = [row for row in real if row.get("parentObservationId") not in ids]
    return bool(tops) and all(row.get("isRootObservation") or not row.get("parentObservationId") for row in tops)


def _running(rows: list[ApiRow]) -> bool:
    """Whether a span has yet to end. Older SDKs send a span when it starts, and again when it ends."""
    return any(not row.get("endTime") and row.get("type") != "EVENT" and not is_legacy_root(row) for row in rows)


class LiveTraces:
    """Waits for the traces of a run's requests to arrive in Langfuse, and reads them."""

    def __init__(self, project: Project) -> None:
        access(project)  # A missing URL or key is found before the agent is asked.
        self.project = project
        self.timeout = project.settings.agent.trace_timeout
        self._probing = asyncio.Lock()
        self._api: type[Api] | None = None
        self._usage: dict[str, list[Usage]] = {}  # Of the traces that `read` has just seen whole.

    async def _rows(self, client: Client, trace_id: str) -> list[ApiRow]:
        async with self._probing:  # A run reads many traces at once, and probes only for the first.
            self._api = self._api or type(await probe(client, last_week()))
        return deduplicate(await self._api(client).trace(trace_id))

    def _quiet(self, rows: list[ApiRow]) -> float:
        """How long these rows must stay as they are to count as the whole trace."""
        if _closed(rows) and not _running(rows):
            return min(QUIET, self.timeout / 3)
        return min(QUIET_WITHOUT_ROOT, self.timeout * 0.6)

    async def read(self, trace_id: str) -> Answer:
        """What the trace says that the agent did, once it has stopped growing. Raises CallFailed rather than guess."""
        why = "did not arrive in Langfuse"
        rows: list[ApiRow] = []
        with suppress(TimeoutError):
            async with connect(self.project) as client, asyncio.timeout(self.timeout):
                while True:
                    try:
                        latest = await self._rows(client, trace_id)
                    except (Unreachable, Overloaded) as error:
                        why = f"could not be fetched ({error})"
                        latest = []
                    if latest != rows or not rows:
                        rows = latest
                        grew = time.monotonic()
                        why = "was still growing" if rows else why
                    elif time.monotonic() - grew >= self._quiet(rows):
                        answer = _answer(self.project, rows)
                        if answer.tool_calls is not None:
                            self._usage[trace_id] = read_usage(read_spans(rows))
                            return answer
                        why = "showed neither a model call nor a tool call"
                    await asyncio.sleep(min(POLL, self.timeout / 10))
        raise CallFailed(
            f"trace {trace_id} {why} within {self.timeout:g} s, so its tool calls are unknown. Have the agent follow "
            "`traceparent` or reply with its `trace_id`, or raise agent.trace_timeout"
        )

    async def add_usage(self, replies: list[Answer]) -> None:
        """Take each reply's usage from its trace, which shows every model call, unless the reply gave its cost."""
        for trace_id in {reply.trace_id or "" for reply in replies}:
            # An agent may keep one trace for a whole conversation.
            sharing = [reply for reply in replies if reply.trace_id == trace_id]
            usage = self._usage.pop(trace_id, None)
            if all(item.cost is not None for reply in sharing for item in reply.usage):
                continue
            if usage is None:
                usage = [*await self._usage_so_far(trace_id), Usage()]
            if any(item.is_known for item in usage):
                for reply in sharing:
                    reply.usage = usage if reply is sharing[0] else []

    async def _usage_so_far(self, trace_id: str) -> list[Usage]:
        """Look once at the trace of a failed attempt. Nothing is graded on it, so no fault is raised."""
        with suppress(TimeoutError, Problem, CallFailed):
            async with connect(self.project) as client, asyncio.timeout(self.timeout):
                return read_usage(read_spans(await self._rows(client, trace_id)))
        return []


def _answer(project: Project, rows: list[ApiRow]) -> Answer:
    try:
        return read_trace(link_legacy_root(jsontext.loads(json.dumps(rows))), project.settings.langfuse).answer
    except (ValueError, RecursionError) as error:
        raise CallFailed(f"trace {rows[0]['traceId']} cannot be read: {error}") from None
