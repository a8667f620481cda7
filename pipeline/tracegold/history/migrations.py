"""Migrate a history from format 1 to the format that `schema.sql` defines.

The changes of shape are worked out by comparing the database with a fresh one, so a new table, column, constraint,
index, view or trigger needs an edit to `schema.sql` alone. A new column must allow NULL or have a default. What old
rows need beyond that default goes in `fill_in`.
"""

import re
import sqlite3
from contextlib import closing
from itertools import groupby
from operator import itemgetter

from sqlite_utils import Database
from sqlite_utils.db import Table, quote_identifier

from tracegold.errors import Problem
from tracegold.history import payloads

# What format 1 held: each table with its number of columns, then the rest. Anything else is the user's, and is kept.
RELEASED_TABLES = {
    "results": 19,
    "runs": 17,
    "case_versions": 2,
    "run_cases": 5,
    "answers": 13,
    "verdicts": 14,
    "old_forms": 4,
    "judge_calls": 16,
    "batches": 8,
    "judge_checks": 7,
    "review_pool": 4,
}
RELEASED_OTHERS = {
    "results_by_case",
    "results_by_outcome",
    "results_tally",
    "runs_by_time",
    "complete_result",
    "run_cases_by_id",
    "human_verdicts",
    "judge_calls_by_request",
    "judge_calls_by_job",
    "pass_rate",
    "case_history",
    "regressions",
    "flaky_cases",
    "judge_agreement",
    "spend",
}
ON_ANSWERS = "SELECT type, name FROM sqlite_master WHERE tbl_name = 'answers' COLLATE NOCASE AND sql IS NOT NULL"
MOST_SLIPS = 2  # More misses in a row than this, in format 1, were a break.
SQL_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|.""", re.DOTALL)


def fill_in(db: Database) -> None:
    """Give format 1's rows the values that a column's default cannot. The tables already have their new shape."""
    _place_runs(db)
    db.execute("UPDATE runs SET uncommitted = dirty AND sha_source = 'head'")
    db.execute("UPDATE run_cases SET record_id = case_hash")
    db.execute("""UPDATE results SET record_id = case_hash,
        ordinal = (SELECT ordinal FROM runs WHERE runs.run_id = results.run_id),
        outcome = iif(status = 'fail' AND 2 * passes >= attempts, 'flaky', status)""")
    _mark_recovered(db)


def _place_runs(db: Database) -> None:
    """Give each run the place that the trigger `place_run` would have. An adopted run has no planned cases."""
    ordinals: dict[str | None, float] = {}
    last = 0.0
    sql = """SELECT run_id, regrade_of, coalesce(julianday(ran_at), 0),
        EXISTS (SELECT 1 FROM run_cases WHERE run_cases.run_id = runs.run_id) FROM runs ORDER BY rowid"""
    for run_id, parent, day, is_ours in db.execute(sql).fetchall():
        ordinals[run_id] = ordinals.get(parent, max(day, last + 1e-8) if is_ours else day)
        last = max(last, ordinals[run_id])
        db.execute("UPDATE runs SET ordinal = ? WHERE run_id = ?", [ordinals[run_id], run_id])


def _mark_recovered(db: Database) -> None:
    """Tell format 1's slips from its breaks, which it could not: a slip was soon followed by a pass.

    With no failure in it a record would flatter an unsteady case, and with all of them it would excuse a broken one.
    """
    sql = """SELECT rowid, case_id, case_hash, outcome = 'fail', attempts - passes FROM results
        WHERE outcome != 'error' AND +run_id IN (SELECT run_id FROM runs WHERE superseded_by IS NULL)
        ORDER BY case_id, case_hash, ordinal"""
    slips = []
    for _, results in groupby(db.execute(sql), key=itemgetter(1, 2)):
        streak: list[tuple[int, int]] = []
        for rowid, _, _, failed, misses in results:
            if failed:
                streak.append((rowid, misses))
                continue
            if streak and sum(misses for _, misses in streak) <= MOST_SLIPS:
                slips += [[rowid] for rowid, _ in streak]
            streak = []
    db.conn.executemany("UPDATE results SET recovered = 1 WHERE rowid = ?", slips)


def migrate(connection: sqlite3.Connection, schema: str, name: str) -> None:
    """Bring a format 1 database to `schema`, inside the caller's transaction. `name` is its path, for messages."""
    db = Database(connection, recursive_triggers=False, execute_plugins=False)
    with closing(Database(memory=True, execute_plugins=False)) as fresh:
        fresh.executescript(schema)
        _refuse_clashes(db, fresh, name)
        before = _definitions(db)
        wanted = _definitions(fresh)
        answers_are_extended = _are_answers_extended(db)
        # Triggers are off while rows are copied and filled in. Ours, like our views and indexes, are made anew.
        for (kind, title), sql in before.items():
            outdated = title in RELEASED_OTHERS and sql != wanted.get((kind, title))
            if kind == "trigger" or outdated:
                db.execute(f"DROP {kind} IF EXISTS {quote_identifier(title)}")
        for table in fresh.tables:
            if ("table", table.name) not in before:
                db.execute(table.schema)
            elif before["table", table.name] != table.schema:
                _rebuild(db.table(table.name), table)
        if answers_are_extended:
            _rebuild(db.table("answers"), fresh.table("stored_answers"))
            on_view = {tuple(row) for row in fresh.execute(ON_ANSWERS)}
            wanted = {key: sql for key, sql in wanted.items() if key not in on_view}
        else:
            _move_answers(db)
        theirs = {(kind, title): sql for (kind, title), sql in before.items() if title not in RELEASED_OTHERS}
        fill_in(db)  # Before the indexes, which it would have to update row by row.
        _create_missing(db, wanted | theirs, "index", "view")
        _create_missing(db, wanted | theirs, "trigger")
        db.execute(f"PRAGMA user_version = {fresh.execute('PRAGMA user_version').fetchone()[0]}")


def _are_answers_extended(db: Database) -> bool:
    """Whether the user gave `answers` a column, index, trigger or foreign key, which a view cannot have."""
    has_columns = len(_columns(db.table("answers"))) > RELEASED_TABLES["answers"]
    sql = (
        """SELECT 1 FROM sqlite_master, pragma_foreign_key_list(name) WHERE type = 'table' AND "table" LIKE 'answers'"""
    )
    return has_columns or len(db.execute(ON_ANSWERS).fetchall()) > 1 or bool(db.execute(sql).fetchone())


def _move_answers(db: Database) -> None:
    """Move the rows of the table `answers` to where the view reads them, with each long text once."""
    names = list(_columns(db.table("answers")))
    columns = ", ".join(names)
    is_long = f"max(ifnull(length(output), 0), ifnull(length(tool_calls), 0), length(steps)) >= {payloads.LEAST_LENGTH}"
    db.execute(f"INSERT INTO stored_answers (rowid, {columns}) SELECT rowid, * FROM answers WHERE NOT {is_long}")
    for row in db.execute(f"SELECT rowid, * FROM answers WHERE {is_long}"):
        payloads.insert_in_parts(db.conn, dict(zip(["rowid", *names], row, strict=True)))
    db.execute("DROP TABLE answers")


def _definitions(db: Database) -> dict[tuple[str, str], str]:
    """The SQL of each table, index, view and trigger, by kind and name."""
    rows = db.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid")
    return {(kind, title): sql for kind, title, sql in rows}


def _create_missing(db: Database, definitions: dict[tuple[str, str], str], *kinds: str) -> None:
    present = _definitions(db)
    for (kind, title), sql in definitions.items():
        if kind in kinds and (kind, title) not in present:
            db.execute(sql)


def _refuse_clashes(db: Database, fresh: Database, name: str) -> None:
    """Stop if the user gave something of their own a name that the new format takes, or if a table is lost."""
    for table in RELEASED_TABLES:
        db.execute(f"SELECT 1 FROM {table} LIMIT 0")  # An empty table in its place would hide the loss.
    added = {title for _, title in _definitions(fresh)} - RELEASED_TABLES.keys() - RELEASED_OTHERS
    clashes = [f"{kind} `{title}`" for kind, title in _definitions(db) if title.lower() in added]
    for table, count in RELEASED_TABLES.items():
        new_columns = _columns(fresh.table("stored_answers" if table == "answers" else table)).keys()
        own_columns = list(_columns(db.table(table)))[count:]
        clashes += [f"column `{table}.{column}`" for column in own_columns if column.lower() in new_columns]
    if clashes:
        raise Problem(
            f"{name}: the new format needs the name of your {', '.join(clashes)}. "
            "Rename yours with `sqlite3`, then try again. Nothing was changed."
        )


def _rebuild(old: Table, new: Table) -> None:
    """Replace a table by its new definition, keeping its rows, their rowids and the columns that the user added.

    `Table.transform` cannot do this: it writes its own SQL, and the result must be that of `schema.sql`.
    """
    db = old.db
    ours = _columns(new)
    own_columns = [sql for column, sql in _columns(old).items() if column not in ours]
    stored = [quote_identifier(column.name) for column in old.columns]  # Generated columns are not listed.
    if not old.schema.endswith("WITHOUT ROWID"):
        stored.insert(0, "rowid")
    db.execute("PRAGMA legacy_alter_table = ON")  # Views and foreign keys must not follow the table that steps aside.
    db.execute(f"ALTER TABLE {old.name} RENAME TO tracegold_old")
    db.execute(new.schema.replace(new.name, old.name, 1))
    for definition in own_columns:
        db.execute(f"ALTER TABLE {old.name} ADD COLUMN {definition}")
    db.execute(f"INSERT INTO {old.name} ({', '.join(stored)}) SELECT {', '.join(stored)} FROM tracegold_old")
    db.execute("DROP TABLE tracegold_old")
    db.execute("PRAGMA legacy_alter_table = OFF")


def _columns(table: Table) -> dict[str, str]:
    """Each column's whole definition, by name. No pragma gives its CHECK, COLLATE or generating expression."""
    definitions = [""]
    depth = 0
    for token in SQL_TOKEN.findall(table.schema):
        if token == ")":
            depth -= 1
        if token == "," and depth == 1:
            definitions.append("")
        elif depth > 0:
            definitions[-1] += " " if token.startswith(("--", "/*")) else token
        if token == "(":
            depth += 1
    names = [row[1] for row in table.db.execute(f"PRAGMA table_xinfo({table.name})")]
    return dict(zip(names, map(str.strip, definitions), strict=False))  # The table's constraints come last.
