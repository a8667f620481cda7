"""The door to the store that every exported trace passes, and the count of what came through it."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field

from tracegold import files
from tracegold.errors import OK
from tracegold.langfuse.filters import Selection
from tracegold.langfuse.rows import Row, moment
from tracegold.records import EVAL_TRACE_PREFIX
from tracegold.terminal import count
from tracegold.traces.store import Store


@dataclass
class Summary:
    source: str
    changes: Counter[str] = field(default_factory=Counter)  # new, updated, unchanged
    readable: int = 0
    unread: str | None = None  # One of the traces that could not be read.
    scores: int = 0
    left_out: int = 0  # Eval and experiment traffic.
    warnings: list[str] = field(default_factory=list)
    code: int = OK  # The exit code.

    @property
    def traces(self) -> int:
        return self.changes.total()

    def __str__(self) -> str:
        changes = ", ".join(f"{self.changes[kind]:,} {kind}" for kind in ("new", "updated") if self.changes[kind])
        traces = count(self.traces, "trace") + (f" ({changes or 'none new'})" if self.traces else "")
        line = f"exported {traces} and {count(self.scores, 'score')} from {self.source}"
        if self.left_out:
            line += f"; left out {count(self.left_out, 'eval or experiment trace')}"
        return line + (f"; {self.readable:,} of {self.traces:,} could be read" if self.traces else "")


def _reported_ids(store: Store) -> set[str]:
    """The traces of eval requests to an agent that made its own trace ids, which lack our prefix."""
    path = store.config.root / files.RESULTS
    query = "SELECT trace_id FROM answers WHERE trace_id NOT LIKE ?"
    if path.is_file():
        with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=30)) as db:  # `run` reports a bad history.
            return {key for (key,) in db.execute(query, [f"{EVAL_TRACE_PREFIX}%"])}
    return set()


class Intake:
    def __init__(self, store: Store, wanted: Selection, source: str, *, renew: bool = True) -> None:
        """Without `renew`, a trace that has not changed keeps the date of its earlier export."""
        self.store, self.wanted, self.renew = store, wanted, renew
        self.summary = Summary(source)
        self.reported = _reported_ids(store)

    def leaves_out(self, trace_id: str, environment: object) -> bool:
        ours = trace_id in self.reported or not self.wanted.is_traffic(trace_id, environment)
        self.summary.left_out += ours
        return ours

    def take(self, rows: list[Row]) -> bool:
        """Store one trace if it is wanted. One that is stored already is brought up to date whenever it began."""
        reading, wanted, summary = self.store.merged(rows), self.wanted, self.summary
        trace = reading.trace
        if self.leaves_out(trace.trace_id, trace.environment) or not wanted.keeps(trace):
            return False
        if reading.change != "updated" and not wanted.spans(moment(trace.started_at)):
            return False
        if wanted.scores and not wanted.scored(self.store.scores(trace.trace_id, trace.session_id)):
            return False
        if self.renew or reading.change != "unchanged":
            self.store.save(reading)
        summary.changes[reading.change] += 1
        if reading.signs.readable:
            summary.readable += 1
        else:
            summary.unread = trace.trace_id
        return True
