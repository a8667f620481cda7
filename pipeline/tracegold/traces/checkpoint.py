"""Where an export starts, and how it records its progress so that the next one leaves no gap."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tracegold.langfuse.client import Credentials
from tracegold.langfuse.filters import EPOCH, TraceFilter
from tracegold.langfuse.pager import DAY, Window
from tracegold.langfuse.rows import ApiRow, parse_time
from tracegold.traces.schema import CheckpointRow
from tracegold.traces.store import TraceStore
from tracegold.util import clock, jsontext

FIRST_EXPORT = 7 * DAY
OVERLAP = timedelta(hours=1)  # Spans are sent when they end, and Langfuse may take 15 minutes more to show them.
BACKLOG = 3 * DAY  # A silence this short may be Langfuse's queue falling behind, rather than a lack of traffic.
SKEW = DAY  # The agent's clock may be ahead of ours, by a time zone if it is set wrongly.


def checkpoint_key(server: Credentials, wanted: TraceFilter) -> str:
    """Names a project and a set of filters. Stores hold these keys, so it must not change, nor `str(ScoreTest)`."""
    filters = [sorted(wanted.environments), sorted(wanted.names), sorted(wanted.tags), wanted.user]
    return jsontext.digest([server.url, server.public_key, filters, sorted(map(str, wanted.scores))])


def _latest_start(rows: list[ApiRow]) -> str:
    return max((str(row.get("startTime")) for row in rows), default="")


class Checkpoint:
    """The window that one export must cover, and its progress. Exports with the same key go on from each other."""

    def __init__(self, store: TraceStore, key: str, wanted: TraceFilter) -> None:
        self.now = datetime.now(UTC)
        self._store = store
        self._key = key
        saved = store.checkpoints().get(key)
        latest = self.now + SKEW
        end = max(min(wanted.until or latest, latest), EPOCH + DAY)
        if saved and not wanted.since and max(saved.first, saved.through - OVERLAP) < end:
            # A score may arrive days after its trace, and only then make it wanted.
            overlap = FIRST_EXPORT if wanted.scores else OVERLAP
            start = max(saved.first, saved.through - overlap)
            since = saved.first
            self.is_incremental = True
            self._may_move = True
            self._first = saved.first
            self._newest = saved.through
        else:
            start = max(wanted.since or min(end, self.now) - FIRST_EXPORT, EPOCH)
            since = min(start, wanted.since or start)
            self.is_incremental = False
            # A checkpoint may move back, for a catch-up that ends now, but never forward over a gap.
            self._may_move = saved is None or start <= saved.through <= end
            self._first = min(saved.first, start) if saved else start
            self._newest = start
        # In whole milliseconds, as Langfuse is asked.
        self.window = Window(clock.parse(clock.stamp(start)), clock.parse(clock.stamp(end)))
        self.wanted = replace(wanted, since=since)

    def begin(self) -> None:
        """Save the starting point, and forget what an interrupted export saw but did not store whole."""
        with self._store.transaction():
            self._store.forget_seen(self._key, keep_settled=True)
            self.move_to(self._newest)

    def observe(self, heads: list[ApiRow]) -> None:
        """Take note of the newest span that the server has listed."""
        self._newest = max(self._newest, parse_time(_latest_start(heads)) or self._newest)

    def claim(self, heads: list[ApiRow]) -> list[ApiRow]:
        """The first head of each trace that this export has not come to before."""
        by_trace: dict[str, ApiRow] = {}
        for head in heads:
            by_trace.setdefault(head["traceId"], head)
        return [by_trace[trace_id] for trace_id in self._store.add_seen(self._key, by_trace)]

    def settle(self, stored: Mapping[str, list[ApiRow]]) -> None:
        """Record the stored traces that are too old to grow, so that a resumed export skips them."""
        recent = clock.stamp(min(self.now, self._newest) - OVERLAP)
        old = [trace_id for trace_id, rows in stored.items() if _latest_start(rows) < recent]
        self._store.settle_seen(self._key, old)

    def move_to(self, time: datetime) -> None:
        """Record that everything before this time is exported, or before the newest span if that is a bit earlier."""
        if self._may_move:
            time = min(time, self.now)
            through = min(time, max(self._newest, time - BACKLOG))
            whole_sessions = not (self.wanted.tags or self.wanted.scores)
            self._store.save_checkpoint(CheckpointRow(self._key, self._first, through, whole_sessions))

    def finish(self) -> None:
        """Record that the export is complete, so that the next one fetches its overlap afresh."""
        self._store.forget_seen(self._key)
