"""The trace store, `.tracegold/traces.db`: Langfuse's rows as they came, and what triage needs of them."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import from_json

from tracegold.errors import Problem, Unavailable
from tracegold.langfuse.rows import ApiRow, LangfuseScore
from tracegold.project import Project
from tracegold.records import ANNOTATION, COMMENT, Score, Trace
from tracegold.traces import schema
from tracegold.traces.reader.read import READER_VERSION, read_leniently, with_session
from tracegold.traces.schema import CheckpointRow, ScoreRow, TraceRow
from tracegold.traces.triage.signals import full_text, searchable, summarise
from tracegold.util import clock, events, files, jsontext

if TYPE_CHECKING:
    from sqlite_utils import Database

PATH = ".tracegold/traces.db"
KEPT = timedelta(days=30)
SESSION_TURNS = 50  # Earlier turns that a trace's history is filled from.
REFRESH_BATCH = 20  # Traces that are read again between two writes.
BUSY_SECONDS = 60
HAS_TRACE = "EXISTS (SELECT 1 FROM traces WHERE trace_id = scores.trace_id OR session_id = scores.session_id)"


class PreparedTrace(NamedTuple):
    """A trace that is ready to be saved."""

    trace: Trace
    row: TraceRow
    packed: bytes  # Its observations, as JSON.
    is_new: bool
    has_changed: bool  # True also of a new one.


class TraceStore:
    """Every query on the store. Get one from `opened`. A write commits at once, unless it is in a `transaction`."""

    def __init__(self, project: Project, connection: sqlite3.Connection) -> None:
        self.project = project
        self.opened_at = clock.stamp()
        self._connection = connection
        overrides = project.settings.langfuse.model_dump(include={"input", "output", "tool_calls"})
        self._reader = f"{READER_VERSION}:{jsontext.digest(overrides)}"
        self._read = lru_cache(2 * SESSION_TURNS)(self._read_alone)

    @cached_property
    def _db(self) -> "Database":
        """The store in sqlite-utils. Only writers load that, since it would slow `traces` by a quarter."""
        from sqlite_utils import Database

        return Database(self._connection, execute_plugins=False)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the block's writes all or nothing. Inside another transaction, it is part of that one."""
        if self._connection.in_transaction:
            yield
            return
        self._execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def _execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def _column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self._execute(sql, *values)]

    def _upsert(self, table: str, key: str, rows: Iterable[dict[str, Any]]) -> None:
        with self.transaction():
            self._db.table(table).upsert_all(rows, pk=key)

    # Traces

    def save(self, traces: Sequence[PreparedTrace], *, listed: bool = True) -> None:
        """Save traces and restart their 30 days. One that is not `listed` can be looked up, but is not triaged."""
        raw = [{"trace_id": each.row.trace_id, "observations": each.packed} for each in traces if each.has_changed]
        rows = [self._columns(each.row) | {"exported_at": self.opened_at, "listed": listed} for each in traces]
        with self.transaction():
            self._upsert("raw", "trace_id", raw)
            self._upsert("traces", "trace_id", rows)
            self._save_texts(each.trace for each in traces)

    def _columns(self, row: TraceRow) -> dict[str, Any]:
        return row._asdict() | {"signals": json.dumps(row.signals), "reader": self._reader}

    def _save_texts(self, traces: Iterable[Trace]) -> None:
        self._upsert("texts", "trace_id", ({"trace_id": each.trace_id, "text": full_text(each)} for each in traces))

    def refresh(self) -> None:
        """Read again the traces that were read by another version of the reader, or under other overrides."""
        stale = self._column("SELECT trace_id FROM traces WHERE reader != ?", self._reader)
        if not stale:
            return
        with events.progress("Reading the stored traces again", len(stale)) as advance, self.transaction():
            for start in range(0, len(stale), REFRESH_BATCH):
                traces = [self._read_alone(trace_id) for trace_id in stale[start : start + REFRESH_BATCH]]
                self._upsert("traces", "trace_id", [self._columns(summarise(trace)) for trace in traces])
                self._save_texts(traces)
                advance(len(traces))

    def holds(self, trace_id: str) -> bool:
        return bool(self._column("SELECT 1 FROM traces WHERE trace_id = ?", trace_id))

    def packed(self, trace_id: str) -> bytes | None:
        """A trace's observations as stored, or None if it is not."""
        found = self._column("SELECT observations FROM raw WHERE trace_id = ?", trace_id)
        return found[0] if found else None

    def observations(self, trace_id: str) -> list[ApiRow]:
        return list(from_json(self.packed(trace_id) or b"[]"))

    def _read_alone(self, trace_id: str) -> Trace:
        return read_leniently(self.observations(trace_id), self.project.settings.langfuse)

    def trace(self, trace_id: str) -> Trace:
        """A stored trace with its scores, and with the earlier turns of its session."""
        trace = self._read(trace_id)
        trace = with_session(trace, self.earlier_traces(trace))
        return trace.model_copy(update={"scores": self.scores(trace_id, trace.session_id)})

    def earlier(self, trace: Trace) -> list[str]:
        """The ids of the latest traces that came before this one in its session."""
        sql = "SELECT trace_id FROM traces WHERE session_id = ? AND started_at < ? ORDER BY started_at DESC LIMIT ?"
        return self._column(sql, trace.session_id, trace.started_at, SESSION_TURNS)

    def count_earlier(self, trace: Trace) -> int:
        """How many stored traces came before this one in its session."""
        sql = "SELECT count(*) FROM traces WHERE session_id = ? AND started_at < ?"
        return int(self._column(sql, trace.session_id, trace.started_at)[0])

    def following(self, trace: Trace) -> Trace | None:
        """The next trace of this one's session, if it is stored."""
        sql = "SELECT trace_id FROM traces WHERE session_id = ? AND started_at > ? ORDER BY started_at LIMIT 1"
        return next(map(self._read, self._column(sql, trace.session_id, trace.started_at)), None)

    def earlier_traces(self, trace: Trace) -> list[Trace]:
        """The latest traces before this one in its session, oldest first, each without its session."""
        return [self._read(trace_id) for trace_id in reversed(self.earlier(trace))]

    def session_start(self, session_id: str) -> str | None:
        """When the first stored trace of a session began."""
        found: str | None = self._column("SELECT min(started_at) FROM traces WHERE session_id = ?", session_id)[0]
        return found

    def oldest_start(self) -> str | None:
        """When the oldest stored trace began."""
        found: str | None = self._column("SELECT min(started_at) FROM traces WHERE started_at != ''")[0]
        return found

    def oversized(self) -> set[str]:
        """The ids of the traces that were too large to export."""
        return set(self._column("SELECT trace_id FROM oversized"))

    def add_oversized(self, trace_id: str) -> None:
        self._upsert("oversized", "trace_id", [{"trace_id": trace_id, "exported_at": self.opened_at}])

    def starting_with(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        """The id and start time of stored traces whose id starts so. An exact match comes first."""
        sql = "SELECT trace_id, started_at FROM traces WHERE trace_id >= ? AND trace_id < ? ORDER BY trace_id LIMIT ?"
        return self._execute(sql, prefix, prefix + "\U0010ffff", limit).fetchall()

    def short_ids(self, trace_ids: Iterable[str]) -> dict[str, str]:
        """For each of these ids, as little of it as names the trace."""
        return {trace_id: self._short_id(trace_id) for trace_id in trace_ids}

    def _short_id(self, trace_id: str) -> str:
        for length in (8, 12, 16):
            if len(self.starting_with(trace_id[:length], 2)) == 1:
                return trace_id[:length]
        return trace_id

    def listed(self) -> Iterator[TraceRow]:
        """The traces for triage, newest first. Call `refresh` before."""
        sql = f"SELECT {', '.join(TraceRow._fields)} FROM traces WHERE listed ORDER BY started_at DESC, trace_id"
        for *columns, readable, signals in self._execute(sql):
            yield TraceRow._make([*columns, bool(readable), from_json(signals)])

    def search(self, text: str) -> set[str]:
        """The ids of the traces that hold this text, or whose scores' comments do, ignoring case."""
        wanted = searchable(text)
        found = set(self._column("SELECT trace_id FROM texts WHERE instr(text, ?)", wanted))
        comments = self._execute("SELECT trace_id, comment FROM scores WHERE comment != ''")
        return found | {trace_id for trace_id, comment in comments if wanted in searchable(comment)}

    # Scores

    def save_scores(self, scores: Iterable[LangfuseScore], server: str | None = None) -> None:
        """Save scores. `server` is the fingerprint of where they came from, if not from a file."""
        about = {"exported_at": self.opened_at, "checked_at": self.opened_at, "server": server}
        self._upsert("scores", "id", (self._score_columns(found) | about for found in scores))

    def _score_columns(self, found: LangfuseScore) -> dict[str, Any]:
        return {
            "id": found.id,
            "trace_id": found.trace_id,
            "session_id": found.session_id,
            "name": found.score.name,
            "value": json.dumps(self.project.scrub(found.score.value)),
            "data_type": found.score.data_type,
            "source": found.score.source,
            "comment": self.project.scrub(found.score.comment),
        }

    def update_scores(self, asked: Sequence[str], found: Sequence[LangfuseScore], server: str) -> None:
        """Take a server's answer about the scores with the `asked` ids. It can delete only those that came from it.

        A score that has not changed keeps the date of its export.
        """
        gone = {*asked} - {score.id for score in found}
        with self.transaction():
            self.save_scores([score for score in found if not self._holds_score(score, server)], server)
            for score_id in gone:
                self._execute("DELETE FROM scores WHERE id = ? AND server = ?", score_id, server)
            for score_id in asked:
                self._execute("UPDATE scores SET checked_at = ? WHERE id = ?", self.opened_at, score_id)

    def _holds_score(self, found: LangfuseScore, server: str) -> bool:
        columns = self._score_columns(found) | {"server": server}
        same = " AND ".join(f"{name} IS ?" for name in columns)
        return bool(self._column(f"SELECT 1 FROM scores WHERE {same}", *columns.values()))

    def due_scores(self, limit: int, *, by_reviewers: bool) -> list[str]:
        """The ids of the scores on stored traces that have gone longest without being compared with the server's."""
        sql = f"""SELECT id FROM scores WHERE data_type IS NOT ? AND (source IS ?) = ? AND checked_at IS NOT ?
            AND {HAS_TRACE} ORDER BY checked_at LIMIT ?"""
        return self._column(sql, COMMENT, ANNOTATION, by_reviewers, self.opened_at, limit)

    def score_ids(self, trace_id: str) -> list[str]:
        """The ids of a trace's own scores, comments aside."""
        return self._column("SELECT id FROM scores WHERE trace_id = ? AND data_type IS NOT ?", trace_id, COMMENT)

    def comment_traces(self) -> dict[str, str | None]:
        """The trace of each stored comment, by the comment's id."""
        return dict(self._execute("SELECT id, trace_id FROM scores WHERE data_type = ?", COMMENT).fetchall())

    def scores_saved(self) -> int:
        """How many scores were saved since the store was opened."""
        return int(self._column("SELECT count(*) FROM scores WHERE exported_at = ?", self.opened_at)[0])

    def scores(self, trace_id: str, session_id: str | None) -> list[Score]:
        """A trace's scores, with those of its observations and its session."""
        sql = "SELECT name, value, data_type, source, comment FROM scores WHERE trace_id = ? OR session_id = ?"
        return [
            Score(name=name, value=json.loads(value), data_type=data_type, source=source, comment=comment)
            for name, value, data_type, source, comment in self._execute(f"{sql} ORDER BY id", trace_id, session_id)
        ]

    def all_scores(self) -> list[ScoreRow]:
        """Every score, in order of name."""
        sql = "SELECT trace_id, session_id, name, value, data_type, source, comment FROM scores ORDER BY name"
        return list(map(ScoreRow._make, self._execute(sql)))

    # Checkpoints

    def checkpoints(self) -> dict[str, CheckpointRow]:
        """Every checkpoint, by its key."""
        rows = self._execute("SELECT key, first, through, whole_sessions FROM checkpoints")
        return {
            key: CheckpointRow(key, clock.parse(first), clock.parse(through), bool(whole_sessions))
            for key, first, through, whole_sessions in rows
        }

    def save_checkpoint(self, row: CheckpointRow) -> None:
        times = {"first": clock.stamp(row.first), "through": clock.stamp(row.through)}
        self._upsert("checkpoints", "key", [row._asdict() | times])

    def add_seen(self, key: str, trace_ids: Iterable[str]) -> list[str]:
        """Record that the export under a checkpoint has come to these traces. Returns those that it had not before."""
        sql = "INSERT OR IGNORE INTO seen (checkpoint, trace_id, settled, exported_at) VALUES (?, ?, 0, ?)"
        with self.transaction():
            return [trace_id for trace_id in trace_ids if self._execute(sql, key, trace_id, self.opened_at).rowcount]

    def settle_seen(self, key: str, trace_ids: Iterable[str]) -> None:
        """Record that these traces are stored whole."""
        sql = "UPDATE seen SET settled = 1 WHERE checkpoint = ? AND trace_id = ?"
        with self.transaction():
            self._connection.executemany(sql, [(key, trace_id) for trace_id in trace_ids])

    def forget_seen(self, key: str, *, keep_settled: bool = False) -> None:
        self._execute("DELETE FROM seen WHERE checkpoint = ? AND NOT (settled AND ?)", key, keep_settled)

    # Expiry

    def expire(self) -> None:
        """Erase what was exported more than 30 days ago."""
        cutoff = clock.stamp(datetime.now(UTC) - KEPT)
        of_old_trace = "trace_id IN (SELECT trace_id FROM traces WHERE exported_at < ?)"
        # A score lasts as long as its trace, which may have been exported again since.
        expired = [f"{table} WHERE {of_old_trace}" for table in ("raw", "texts", "scores", "traces")]
        expired += [f"{table} WHERE exported_at < ?" for table in ("seen", "oversized")]
        expired += [f"scores WHERE exported_at < ? AND NOT {HAS_TRACE}"]
        # Looking first spares a reader the write lock, which a running export may hold.
        if any(self._column(f"SELECT 1 FROM {rows} LIMIT 1", cutoff) for rows in expired):
            with self.transaction():
                for rows in expired:
                    self._execute(f"DELETE FROM {rows}", cutoff)


def drop_expired(project: Project) -> None:
    """Erase the traces that have had their 30 days, if there is a store."""
    if (project.root / PATH).exists():
        with opened(project):
            pass


@contextmanager
def opened(project: Project) -> Iterator[TraceStore]:
    """Open the project's store: create or migrate it if need be, and erase the traces that have had their 30 days."""
    files.private_dir(project.root)
    path = project.root / PATH
    if not path.exists():
        path.touch(0o600)
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)) as connection:
            # Deleted rows are overwritten, and there is no write-ahead log or temporary file for them to linger in.
            connection.executescript("PRAGMA page_size = 16384; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
            store = TraceStore(project, connection)
            found = schema.format_of(connection)
            if found > schema.FORMAT:
                newer = f"written in format {found} by a newer tracegold; this one reads {schema.FORMAT}"
                raise Problem(f"{PATH}: {newer}. Upgrade.")
            if found < schema.FORMAT:
                with store.transaction():
                    schema.migrate(connection)
            store.expire()
            yield store
    except sqlite3.OperationalError as error:
        remedy = "Check that the disk has room and that no other export is running."
        raise Unavailable(f"{PATH}: {error}. {remedy}") from None
    except sqlite3.DatabaseError as error:
        raise Problem(f"{PATH}: {error}. Delete the file and export again.") from None
