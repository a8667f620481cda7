"""The tables of the trace store, their rows, and the migration from earlier formats."""

import sqlite3
from datetime import datetime
from typing import NamedTuple

FORMAT = 2  # Kept in `PRAGMA user_version`, which format 1 left at 0.
SCHEMA = """
-- What triage needs of each trace. `reader` names the code and the settings that worked it out from `raw`.
CREATE TABLE IF NOT EXISTS traces (
    trace_id TEXT PRIMARY KEY, exported_at TEXT, listed INTEGER, started_at TEXT, name TEXT, session_id TEXT,
    question TEXT, wording TEXT, tools TEXT, signals TEXT, seconds REAL, cost REAL, readable INTEGER, reader TEXT,
    user_id TEXT);
CREATE INDEX IF NOT EXISTS traces_by_age ON traces (exported_at);
CREATE INDEX IF NOT EXISTS traces_by_session ON traces (session_id, started_at) WHERE session_id IS NOT NULL;
-- Langfuse's rows, as a JSON array.
CREATE TABLE IF NOT EXISTS raw (trace_id TEXT PRIMARY KEY, observations BLOB);
-- What `--search` looks through.
CREATE TABLE IF NOT EXISTS texts (trace_id TEXT PRIMARY KEY, text TEXT);
-- Scores, corrections and comments. `server` is the fingerprint of where one came from, and NULL for a file.
CREATE TABLE IF NOT EXISTS scores (
    id TEXT PRIMARY KEY, exported_at TEXT, trace_id TEXT, session_id TEXT,
    name TEXT, value TEXT, data_type TEXT, source TEXT, comment TEXT, server TEXT, checked_at TEXT);
CREATE INDEX IF NOT EXISTS scores_by_trace ON scores (trace_id);
CREATE INDEX IF NOT EXISTS scores_by_session ON scores (session_id) WHERE session_id IS NOT NULL;
-- Traces that are past our limit of size, so that no export fetches them again.
CREATE TABLE IF NOT EXISTS oversized (trace_id TEXT PRIMARY KEY, exported_at TEXT);
-- For each server and set of filters, the stretch of time that has been exported without a gap.
CREATE TABLE IF NOT EXISTS checkpoints (key TEXT PRIMARY KEY, first TEXT, through TEXT, whole_sessions INTEGER);
-- The traces that an unfinished export has dealt with. One that is not `settled` may have grown since.
CREATE TABLE IF NOT EXISTS seen (
    checkpoint TEXT, trace_id TEXT, settled INTEGER, exported_at TEXT, PRIMARY KEY (checkpoint, trace_id)
) WITHOUT ROWID;
"""


class TraceRow(NamedTuple):
    """What triage reads of one trace."""

    trace_id: str
    started_at: str
    name: str | None
    session_id: str | None
    user_id: str | None
    question: str  # The start of the user's message; empty if it could not be read.
    wording: str  # See `similarity.wording`.
    tools: str  # The names of the tools that were called, sorted, one a line.
    seconds: float | None
    cost: float | None
    readable: bool  # Whether both the message and the answer, or an error, were found.
    signals: dict[str, str]  # Each sign of failure, such as "tool loop", with its evidence.


class ScoreRow(NamedTuple):
    """What triage reads of one score."""

    trace_id: str | None
    session_id: str | None
    name: str
    value_json: str
    data_type: str | None = None
    source: str | None = None
    comment: str | None = None


class CheckpointRow(NamedTuple):
    """The stretch of time that exports with one set of filters have covered."""

    key: str
    first: datetime
    through: datetime
    whole_sessions: bool  # False if a filter may have left out some turns of a session.


def format_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection) -> None:
    """Create the tables, or bring those of format 1 up to date. Call it inside a transaction."""
    from sqlite_utils import Database

    db = Database(connection, execute_plugins=False)
    if format_of(connection) == FORMAT:
        return  # Another process did it while we waited for the lock.
    is_format_1 = db.table("marks").exists()
    if is_format_1:
        db.rename_table("marks", "checkpoints")
        db.execute("ALTER TABLE checkpoints RENAME COLUMN job TO key")
        db.execute("ALTER TABLE seen RENAME COLUMN job TO checkpoint")
        db.execute("ALTER TABLE traces RENAME COLUMN faults TO signals")
        db.execute("ALTER TABLE traces ADD COLUMN user_id TEXT")
        db.execute("ALTER TABLE scores ADD COLUMN server TEXT")
        db.execute("ALTER TABLE scores ADD COLUMN checked_at TEXT")
        db.execute("UPDATE traces SET signals = '{}', reader = ''")  # Triage works them out again from `raw`.
    db.executescript(SCHEMA)
    db.execute(f"PRAGMA user_version = {FORMAT}")
