"""Opening the database. `schema.sql` is its one definition."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from tracegold.errors import Problem, Unavailable
from tracegold.project import Project
from tracegold.util import events, files, git

FORMAT = 2
BUSY_SECONDS = 15
SLOW_TO_MIGRATE = 10_000_000  # Bytes
# The columns of `results` that come first. A table that has just these is adopted.
EIGHT = ["run_id", "ran_at", "git_sha", "agent_model", "case_id", "passed", "graded_by", "reason"]
RESTORE = "Restore it from a backup, or move it away to start a new history."
REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another program holds a write lock: end its transaction, then try again.",
    sqlite3.SQLITE_FULL: "Free some space, then go on with `tracegold run --resume`.",
    sqlite3.SQLITE_IOERR: "Check the disk for space and faults, then go on with `tracegold run --resume`.",
    sqlite3.SQLITE_READONLY: "Make the file and its folder writable, or pass --db.",
    sqlite3.SQLITE_CANTOPEN: "Make the file and its folder writable, or pass --db.",
    sqlite3.SQLITE_CORRUPT: RESTORE,
    sqlite3.SQLITE_NOTADB: RESTORE,
}
TEMPORARY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Database(sqlite3.Connection):
    """A connection to a history."""

    path: Path  # The history's file, even when a migrated copy is being read in its place.
    project: Project


@contextmanager
def connect(project: Project, *, create: bool = False) -> Iterator[Database]:
    """Open the project's history, in autocommit, with SQLite's errors made into Problems."""
    path = project.db_path
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK):
            raise Problem(f"{files.shown(path)}: this user cannot write there. {REMEDIES[sqlite3.SQLITE_READONLY]}")
        git.ignore(path, "-wal", "-shm", "-journal", "-lock")
    elif not path.exists():
        raise Problem(f"{files.shown(path)}: no history yet. Make some with `tracegold run`, or pass --db.")
    # In a folder that we cannot write to, SQLite reads a WAL database only if told that nobody else writes.
    frozen = not (create or os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists())
    uri = path.resolve().as_uri() + ("?immutable=1" if frozen else "")
    try:
        with ExitStack() as stack:
            db = stack.enter_context(_open(uri, path))
            if _format(db) != FORMAT and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                # A history that cannot be migrated in place is read from a copy, which SQLite deletes on closing.
                copy = stack.enter_context(_open("", path))
                db.backup(copy)
                db = copy
                _set_up(db, files.shown(path))
                db.execute("PRAGMA query_only = ON")
            elif _format(db) != FORMAT or (create and value(db, "PRAGMA journal_mode") != "wal"):
                with files.locked(path.parent):
                    _set_up(db, files.shown(path))
            for suffix in ("", "-wal", "-shm"):  # They hold answers as the agent gave them.
                files.close_to_others(Path(f"{db.path}{suffix}"))
            db.execute("PRAGMA synchronous = NORMAL")
            db.project = project
            yield db
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if str(error).startswith("no such table"):
            code = sqlite3.SQLITE_CORRUPT
        if code not in REMEDIES:
            raise
        raise (Unavailable if code in TEMPORARY else Problem)(
            f"{files.shown(path)}: {error}. {REMEDIES[code]}"
        ) from None


def _open(uri: str, path: Path) -> AbstractContextManager[Database]:
    db = sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, uri=True, factory=Database)
    db.row_factory = sqlite3.Row
    db.path = path.resolve()
    return closing(db)


def _format(db: Database) -> int:
    return int(value(db, "PRAGMA user_version"))


def _set_up(db: Database, name: str) -> None:
    """Create the tables, adopt a bare `results` table or migrate an older format, in one transaction."""
    found = _format(db)
    if found > FORMAT:
        raise Problem(f"{name}: written in format {found} by a newer tracegold; this one reads {FORMAT}. Upgrade.")
    script = files.bundled("schema.sql").read_text(encoding="utf-8")
    if not found:
        _create(db, script, name)
    elif found < FORMAT:
        from tracegold.history.migrations import migrate  # Loading sqlite-utils takes longer than all of `history`.

        with transaction(db):
            if _format(db) < FORMAT:  # A process that came by another path, such as a link, may have been first.
                if value(db, "PRAGMA page_count") * value(db, "PRAGMA page_size") > SLOW_TO_MIGRATE:
                    events.note(f"{name}: upgrading to format {FORMAT}. A history of this size takes a while.")
                migrate(db, script, name)
    db.execute("PRAGMA journal_mode = WAL")


def _create(db: Database, script: str, name: str) -> None:
    """Run the schema's script, keeping the rows of a `results` table that has just the bare columns."""
    bare = ", ".join(EIGHT)
    tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    columns = [row["name"] for row in db.execute("PRAGMA table_info(results)")]
    clashes = [table for table in tables - {"results"} if f"EXISTS {table} " in script]
    if clashes:
        raise Problem(f"{name}: has a table `{clashes[0]}` that is not ours. Rename it, or pass another --db.")
    if columns and sorted(columns) != sorted(EIGHT):
        raise Problem(f"{name}: to be adopted, `results` must hold just {bare}. Or pass another --db.")
    if columns:
        script = f"""
            CREATE TEMP TABLE bare AS SELECT {bare} FROM results ORDER BY rowid; DROP TABLE main.results;
            {script}
            INSERT INTO results ({bare}) SELECT * FROM bare; DROP TABLE bare;"""
    try:
        db.executescript(f"BEGIN IMMEDIATE; {script} COMMIT;")
    except sqlite3.IntegrityError as error:
        remedy = "Each row needs its own run_id and case_id. Nothing was changed."
        raise Problem(f"{name}: cannot adopt `results` ({error}). {remedy}") from None


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """Commit all the writes inside, or none. Never await inside one: every task shares the connection."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def value(db: Database, sql: str, *params: object) -> Any:
    """The first column of the first row, or None."""
    row = db.execute(sql, params).fetchone()
    return row[0] if row else None


def insert(db: Database, table: str, row: dict[str, Any], *, on_conflict: str = "ABORT") -> int:
    sql = f"INSERT OR {on_conflict} INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return db.execute(sql, list(row.values())).lastrowid or 0


def update(db: Database, table: str, key: dict[str, Any], **changes: Any) -> None:
    sets = ", ".join(f"{name} = ?" for name in changes)
    where = " AND ".join(f"{name} = ?" for name in key)
    db.execute(f"UPDATE {table} SET {sets} WHERE {where}", [*changes.values(), *key.values()])
