"""Where an export starts, and how it notes its progress so that the next one leaves no gap."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tracegold import clock, jsontext
from tracegold.langfuse.api import DAY, Window
from tracegold.langfuse.client import access
from tracegold.langfuse.filters import EPOCH, Selection
from tracegold.traces.store import Store

FIRST_EXPORT = 7 * DAY
OVERLAP = timedelta(hours=1)  # Spans are sent when they end, and Langfuse may take 15 minutes more to show them.
BACKLOG = 3 * DAY  # A silence this short may be Langfuse's queue falling behind, rather than a lack of traffic.
SKEW = DAY  # The agent's clock may be ahead of ours, by a time zone if it is set wrongly.


class Job:
    """One export. Exports from the same project with the same filters share a mark."""

    def __init__(self, store: Store, wanted: Selection) -> None:
        self.db, self.now = store.db, datetime.now(UTC)
        server = access(store.config)
        filters = [sorted(wanted.environments), sorted(wanted.names), sorted(wanted.tags), wanted.user]
        self.key = jsontext.digest([server.url, server.public_key, filters, sorted(map(str, wanted.scores))])
        found = self.db.execute("SELECT first, through FROM marks WHERE job = ?", [self.key]).fetchone()
        first, through = map(clock.parse, found) if found else (None, None)
        end = max(min(wanted.until or self.now + SKEW, self.now + SKEW), EPOCH + DAY)
        if first and through and not wanted.since and max(first, through - OVERLAP) < end:
            # A score may arrive days after its trace, and only then make it wanted.
            start = max(first, through - (FIRST_EXPORT if wanted.scores else OVERLAP))
            self.incremental = self.marking = True
            self.first, self.newest = first, through
        else:
            start = max(wanted.since or min(end, self.now) - FIRST_EXPORT, EPOCH)
            self.incremental = False
            # A mark may move back, for a catch-up that ends now, but never forward over a gap.
            self.marking = through is None or start <= through <= end
            self.first, self.newest = min(first or start, start), start
        self.window = Window(*(clock.parse(clock.stamp(time)) for time in (start, end)))
        self.wanted = replace(wanted, since=self.first if self.incremental else min(start, wanted.since or start))
        self.db.execute("DELETE FROM seen WHERE job = ? AND NOT settled", [self.key])
        self.reached(self.newest)

    def reached(self, time: datetime) -> None:
        """Everything before this time has been exported. The mark stays at the newest span that the server showed."""
        if self.marking:
            time = min(time, self.now)
            through = min(time, max(self.newest, time - BACKLOG))
            whole_sessions = not (self.wanted.tags or self.wanted.scores)
            row = [self.key, clock.stamp(self.first), clock.stamp(through), whole_sessions]
            self.db.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", row)
        self.db.commit()

    def is_new(self, trace_id: str) -> bool:
        """True once for each trace, however many of its spans are listed."""
        query = "INSERT OR IGNORE INTO seen VALUES (?, ?, 0, ?)"
        return bool(self.db.execute(query, [self.key, trace_id, clock.stamp(self.now)]).rowcount)

    def settle(self, stored: Iterable[tuple[str, str]]) -> None:
        """Take the id and the latest start of stored traces. A resumed export skips those too old to grow."""
        recent = clock.stamp(min(self.now, self.newest) - OVERLAP)
        old = [(self.key, trace_id) for trace_id, latest in stored if latest < recent]
        self.db.executemany("UPDATE seen SET settled = 1 WHERE job = ? AND trace_id = ?", old)
        self.db.commit()

    def finish(self) -> None:
        self.db.execute("DELETE FROM seen WHERE job = ?", [self.key])
