"""The private trace store: Langfuse's rows as they came, and what triage needs of them, in one SQLite file."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from tracegold import clock, files, jsontext, terminal
from tracegold.config import Config
from tracegold.errors import Problem, Unavailable
from tracegold.langfuse.rows import Row, Scored, adopted, distinct, moment
from tracegold.records import Answer, Score, Trace
from tracegold.traces.reader.read import read_trace, with_session
from tracegold.traces.triage.signals import Signs, full_text, signs

FILE = "traces.db"
KEPT = timedelta(days=30)
SESSION_TURNS = 50  # Earlier turns that a trace's history is filled from.
SCHEMA = """
CREATE TABLE IF NOT EXISTS traces (
    trace_id TEXT PRIMARY KEY, exported_at TEXT, listed INTEGER, started_at TEXT, name TEXT, session_id TEXT,
    question TEXT, wording TEXT, tools TEXT, faults TEXT, seconds REAL, cost REAL, readable INTEGER, reader TEXT);
CREATE INDEX IF NOT EXISTS traces_by_age ON traces (exported_at);
CREATE INDEX IF NOT EXISTS traces_by_session ON traces (session_id, started_at) WHERE session_id IS NOT NULL;
CREATE TABLE IF NOT EXISTS raw (trace_id TEXT PRIMARY KEY, observations BLOB);
CREATE TABLE IF NOT EXISTS texts (trace_id TEXT PRIMARY KEY, text TEXT);
CREATE TABLE IF NOT EXISTS scores (
    id TEXT PRIMARY KEY, exported_at TEXT, trace_id TEXT, session_id TEXT,
    name TEXT, value TEXT, data_type TEXT, source TEXT, comment TEXT);
CREATE INDEX IF NOT EXISTS scores_by_trace ON scores (trace_id);
CREATE INDEX IF NOT EXISTS scores_by_session ON scores (session_id) WHERE session_id IS NOT NULL;
-- For each server and set of filters, the stretch of time that has been exported without a gap.
CREATE TABLE IF NOT EXISTS marks (job TEXT PRIMARY KEY, first TEXT, through TEXT, whole_sessions INTEGER);
-- The traces that an unfinished export has dealt with. One that is not `settled` may have grown since.
CREATE TABLE IF NOT EXISTS seen (
    job TEXT, trace_id TEXT, settled INTEGER, exported_at TEXT, PRIMARY KEY (job, trace_id)) WITHOUT ROWID;
"""
Change = Literal["new", "updated", "unchanged"]


class Reading(NamedTuple):
    """A trace that is ready to be saved."""

    trace: Trace
    signs: Signs
    packed: bytes
    change: Change


def _storable(row: Row) -> Row:
    def cleaned(value: Any) -> Any:
        try:
            return jsontext.map_text(value, jsontext.encodable)
        except ValueError:
            return None

    return {jsontext.encodable(key): cleaned(value) for key, value in row.items()}


class Store:
    def __init__(self, config: Config, db: sqlite3.Connection) -> None:
        self.config, self.db = config, db
        self.now = clock.stamp()
        # What was worked out under other overrides, or by other code, is worked out again.
        package = Path(__file__).parents[1]
        readers = sorted([*package.glob("traces/**/*.py"), *package.glob("messages/*.py")])
        code = b"".join(path.read_bytes() for path in readers)
        overrides = config.langfuse.model_dump_json(include={"input", "output", "tool_calls"}).encode()
        self.reader = hashlib.sha256(code + overrides).hexdigest()[:12]
        self._bare = lru_cache(2 * SESSION_TURNS)(lambda trace_id: self._read(self.observations(trace_id)))

    def _packed(self, trace_id: str) -> bytes | None:
        found = self.db.execute("SELECT observations FROM raw WHERE trace_id = ?", [trace_id]).fetchone()
        return bytes(found[0]) if found else None

    def holds(self, trace_id: str) -> bool:
        return bool(self.db.execute("SELECT 1 FROM traces WHERE trace_id = ?", [trace_id]).fetchone())

    def observations(self, trace_id: str) -> list[Row]:
        return list(from_json(self._packed(trace_id) or b"[]"))

    def _read(self, rows: list[Row]) -> Trace:
        try:
            return read_trace(adopted(rows), self.config.langfuse)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            # One malformed trace must not cost the export the others.
            doubt = f"its rows are not in a form that Langfuse documents ({type(error).__name__})"
            started = min(filter(None, (moment(row.get("startTime")) for row in rows)), default=None)
            started_at = clock.stamp(started) if started else ""
            return Trace(trace_id=rows[0]["traceId"], started_at=started_at, answer=Answer(), doubts=[doubt])

    def _holds_secret(self, packed: bytes) -> bool:
        text = packed.decode("latin-1")  # Keys are ASCII, and one emoji would make UTF-8 text four times the size.
        return bool(self.config.scrub(text) != text)

    def merged(self, rows: list[Row]) -> Reading:
        """Read one trace's rows together with those that are stored already."""
        old = self._packed(rows[0]["traceId"])
        rows = distinct([*from_json(old or b"[]"), *rows])
        try:
            packed = to_json(rows, inf_nan_mode="null")
            if packed.count(b"{") + packed.count(b"[") > jsontext.MAX_DEPTH:
                from_json(packed)
        except ValueError:  # A lone surrogate, or nesting without end.
            rows = list(map(_storable, rows))
            packed = to_json(rows, inf_nan_mode="null")
        if self._holds_secret(packed):
            rows = self.config.scrub(list(map(_storable, rows)))
            packed = to_json(rows, inf_nan_mode="null")
        trace = self._read(rows)
        change: Change = "unchanged" if old == packed else "updated"
        return Reading(trace, signs(trace), packed, change if old else "new")

    def save(self, reading: Reading, *, listed: bool = True) -> None:
        """A trace that is not `listed` can be looked up, but is no part of triage."""
        trace = reading.trace
        if reading.change != "unchanged":
            self.db.execute("REPLACE INTO raw VALUES (?, ?)", [trace.trace_id, reading.packed])
        self._index(trace, reading.signs, self.now, listed)

    def _index(self, trace: Trace, found: Signs, exported_at: str, listed: bool) -> None:
        row = [trace.trace_id, exported_at, listed, trace.started_at, trace.name, trace.session_id, *found, self.reader]
        self.db.execute(f"REPLACE INTO traces VALUES ({', '.join('?' * len(row))})", row)
        self.db.execute("REPLACE INTO texts VALUES (?, ?)", [trace.trace_id, full_text(trace)])

    def save_scores(self, scores: Iterable[Scored]) -> None:
        for score_id, trace_id, session_id, score, _ in scores:
            value, comment = self.config.scrub([score.value, score.comment])
            row = [score_id, self.now, trace_id, session_id, score.name, json.dumps(value), score.data_type]
            self.db.execute("REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [*row, score.source, comment])

    def scores_saved(self) -> int:
        """How many since the store was opened."""
        return int(self.db.execute("SELECT count(*) FROM scores WHERE exported_at = ?", [self.now]).fetchone()[0])

    def scores(self, trace_id: str, session_id: str | None) -> list[Score]:
        """A trace's scores, with those of its observations and its session."""
        query = "SELECT name, value, data_type, source, comment FROM scores WHERE trace_id = ? OR session_id = ?"
        rows = self.db.execute(f"{query} ORDER BY id", [trace_id, session_id])
        return [
            Score(name=name, value=json.loads(value), data_type=data_type, source=source, comment=comment)
            for name, value, data_type, source, comment in rows
        ]

    def starting_with(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        """The id and start time of stored traces whose id starts so. An exact match comes first."""
        query = "SELECT trace_id, started_at FROM traces WHERE trace_id >= ?1 AND trace_id < ?1 || char(1114111)"
        return self.db.execute(f"{query} ORDER BY trace_id LIMIT ?2", [prefix, limit]).fetchall()

    def earlier(self, trace: Trace) -> list[str]:
        """The ids of the latest traces that came before this one in its session."""
        query = "SELECT trace_id FROM traces WHERE session_id = ? AND started_at < ? ORDER BY started_at DESC LIMIT ?"
        return [found for (found,) in self.db.execute(query, [trace.session_id, trace.started_at, SESSION_TURNS])]

    def trace(self, trace_id: str) -> Trace:
        """A stored trace with its scores, and with the earlier turns of its session."""
        trace = self._bare(trace_id)
        trace = with_session(trace, map(self._bare, self.earlier(trace)))
        return trace.model_copy(update={"scores": self.scores(trace_id, trace.session_id)})

    def refresh(self) -> None:
        """Bring what triage reads up to date with the overrides in the config."""
        query = "SELECT trace_id, exported_at, listed FROM traces WHERE reader != ?"
        if stale := self.db.execute(query, [self.reader]).fetchall():
            with terminal.progress("Reading the stored traces again", len(stale)) as advance, self.db:
                for trace_id, exported_at, listed in stale:
                    trace = self._bare(trace_id)
                    self._index(trace, signs(trace), exported_at, listed)
                    advance(1)

    def expire(self) -> None:
        cutoff = [clock.stamp(datetime.now(UTC) - KEPT)]
        old = "SELECT trace_id FROM traces WHERE exported_at < ?"
        for table in ("raw", "texts", "scores", "traces"):
            self._delete(f"{table} WHERE trace_id IN ({old})", cutoff)
        self._delete("seen WHERE exported_at < ?", cutoff)
        # A score lasts as long as its trace, which may have been exported again since.
        orphan = "NOT EXISTS (SELECT 1 FROM traces WHERE trace_id = scores.trace_id OR session_id = scores.session_id)"
        self._delete(f"scores WHERE exported_at < ? AND {orphan}", cutoff)

    def _delete(self, rows: str, values: list[str]) -> None:
        # Looking first spares a reader the write lock, which a running export may hold.
        if self.db.execute(f"SELECT 1 FROM {rows}", values).fetchone():
            self.db.execute(f"DELETE FROM {rows}", values)


def drop_expired(config: Config) -> None:
    """Erase the traces that have had their 30 days, if there is a store."""
    if (config.root / ".tracegold" / FILE).exists():
        with opened(config):
            pass


@contextmanager
def opened(config: Config) -> Iterator[Store]:
    """The store, without the traces that have had their 30 days. Changes are committed unless the block raises."""
    path = files.private_dir(config.root) / FILE
    if not path.exists():
        path.touch(0o600)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as db:
            # Deleted rows are overwritten, and there is no write-ahead log for them to linger in.
            db.executescript(f"PRAGMA page_size = 16384; PRAGMA secure_delete = ON; {SCHEMA}")
            store = Store(config, db)
            with db:
                store.expire()
            with db:
                yield store
    except sqlite3.OperationalError as error:
        remedy = "Check that the disk has room and that no other export is running."
        raise Unavailable(f"{files.shown(path)}: {error}. {remedy}") from None
    except sqlite3.DatabaseError as error:
        raise Problem(f"{files.shown(path)}: {error}. Delete the file and export again.") from None
