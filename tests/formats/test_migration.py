"""A format 1 history becomes what `schema.sql` defines, and keeps all that its user added."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tracegold.cli.options import find_project
from tracegold.errors import Problem
from tracegold.history import db
from tracegold.util import files

RELEASED = (Path(__file__).parent / "1/schema.sql").read_text()
CURRENT = files.bundled("schema.sql").read_text()
# Every kind of change that a format may bring, whether or not `schema.sql` has one today.
CHANGED = (
    CURRENT.replace("    case_hash TEXT DEFAULT NULL,", "    case_hash TEXT DEFAULT NULL, colour TEXT DEFAULT 'red',")
    .replace("kind IN ('full', ", "kind IN ('full', 'trial', ")
    .replace("    about TEXT NOT NULL,", "    colour TEXT, about TEXT NOT NULL,")
    .replace("AS pass_rate\n", "AS pass_rate, colour\n")
    .replace("results_tally ON results (run_id, status", "results_tally ON results (run_id, colour, status")
    .replace("INDEX IF NOT EXISTS runs_by_time", "INDEX IF NOT EXISTS runs_in_order")
    .replace("AFTER INSERT ON results BEGIN", "AFTER INSERT ON results BEGIN SELECT 1;")
) + "CREATE TABLE IF NOT EXISTS colours (name TEXT PRIMARY KEY);"
ROWS = """
    INSERT INTO results (rowid, run_id, ran_at, case_id, passed) VALUES (7, 'r1', '2026-12-01T03:00:00Z', 'a', 1);
    INSERT INTO run_cases VALUES ('r1', 0, 'a', 'hash', '{}');
    INSERT INTO judge_calls (call_id, job, sent_at, request_key, prompt_hash, model) VALUES (9, 'r1', '', '', '', '');
    PRAGMA journal_mode = WAL;"""
OWN = """
    ALTER TABLE results ADD COLUMN "my, (note" TEXT COLLATE NOCASE DEFAULT 'a, b)' CHECK ("my, (note" != '--');
    ALTER TABLE results ADD COLUMN percent AS (passed * 100);
    ALTER TABLE judge_calls ADD COLUMN invoice;
    UPDATE results SET "my, (note" = 'Mine';
    CREATE TABLE log (id INTEGER PRIMARY KEY AUTOINCREMENT, run_id REFERENCES runs ON DELETE CASCADE);
    INSERT INTO log (run_id) VALUES ('r1');
    CREATE INDEX by_note ON results ("my, (note");
    CREATE VIEW mine AS SELECT run_id, cases, percent FROM pass_rate JOIN results USING (run_id);
    CREATE VIEW broken AS SELECT * FROM long_gone;
    CREATE TRIGGER logged AFTER INSERT ON results BEGIN INSERT INTO log (run_id) VALUES (new.run_id); END;
    CREATE TRIGGER ignored INSTEAD OF DELETE ON pass_rate BEGIN SELECT 1; END;"""
SHAPE = "SELECT type, name, tbl_name, sql FROM sqlite_master UNION SELECT 'format', *, '', '' FROM pragma_user_version"


@pytest.fixture(params=[CURRENT, CHANGED], ids=["current", "changed"])
def schema(request, tmp_path, monkeypatch):
    (tmp_path / "schema.sql").write_text(request.param)
    monkeypatch.setattr(files, "bundled", lambda name: tmp_path / name)
    return request.param


def make(path, script):
    with closing(sqlite3.connect(path)) as made:
        made.executescript(script)
    return path


def query(path, sql):
    with closing(sqlite3.connect(path)) as opened, opened:
        return opened.execute(sql).fetchall()


def migrate(path):
    with db.connect(find_project(path)):
        return path


def test_a_migrated_database_equals_a_fresh_one(tmp_path, schema):
    old = migrate(make(tmp_path / "old.db", RELEASED + ROWS))
    assert query(old, SHAPE) == query(make(tmp_path / "fresh.db", schema), SHAPE)
    assert query(old, "PRAGMA user_version") == [(db.FORMAT,)]
    assert query(old, "SELECT rowid, case_id, status FROM results") == [(7, "a", "pass")]
    assert query(old, "SELECT case_hash, about FROM run_cases") == [("hash", "{}")]


def test_what_the_user_added_is_kept(tmp_path, schema):
    old = make(tmp_path / "old.db", RELEASED + ROWS + OWN)
    own = "SELECT sql FROM sqlite_master WHERE name IN ('log', 'by_note', 'mine', 'broken', 'logged', 'ignored')"
    before = sorted(query(old, own))
    migrate(old)
    assert sorted(query(old, own)) == before
    assert query(old, "SELECT * FROM mine") == [("r1", 1, 100)]
    assert query(old, "SELECT call_id, invoice FROM judge_calls") == [(9, None)]
    query(old, "INSERT INTO results (run_id, case_id, passed) VALUES ('r2', 'a', 0)")
    assert query(old, "SELECT * FROM log") == [(1, "r1"), (2, "r2")]
    assert query(old, """SELECT run_id FROM results WHERE "my, (note" IN ('MINE', 'A, B)') ORDER BY 1""") == [
        ("r1",),
        ("r2",),
    ]
    with pytest.raises(sqlite3.IntegrityError):
        query(old, """UPDATE results SET "my, (note" = '--'""")


@pytest.mark.parametrize("schema", [CHANGED], ids=["changed"], indirect=True)
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE VIEW Colours AS SELECT 1", "your view `Colours`. Rename"),
        ("ALTER TABLE results ADD COLUMN colour", "your column `results.colour`. Rename"),
        ("DROP TABLE answers", "no such table: answers. Restore"),
    ],
)
def test_a_clash_or_a_loss_is_named_and_nothing_changes(tmp_path, schema, script, message):
    old = make(tmp_path / "old.db", RELEASED + ROWS + script)
    before = old.read_bytes()
    with pytest.raises(Problem, match=message):
        migrate(old)
    assert old.read_bytes() == before


def test_an_interrupted_migration_changes_nothing(tmp_path, schema, monkeypatch):
    old = make(tmp_path / "old.db", RELEASED + ROWS + OWN)
    before = old.read_bytes()
    monkeypatch.setattr("tracegold.history.migrations.fill_in", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        migrate(old)
    assert old.read_bytes() == before


def test_a_read_only_history_is_read_as_if_migrated_and_refuses_writes(tmp_path, schema, monkeypatch):
    old = make(tmp_path / "old.db", RELEASED + ROWS)
    before = old.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)  # File modes mean nothing to root.
    with (
        pytest.raises(Problem, match="Make the file and its folder writable"),
        db.connect(find_project(old)) as history,
    ):
        assert db.value(history, "PRAGMA user_version") == db.FORMAT
        assert db.value(history, "SELECT passed FROM pass_rate") == 1
        assert history.path == old
        history.execute("DELETE FROM results")
    assert old.read_bytes() == before


def test_processes_that_open_it_at_once_all_read_it(project, tmp_path):
    old = make(tmp_path / "old.db", RELEASED + ROWS)
    (project.root / "link.db").symlink_to(old)
    processes = [project.spawn("history", "--db", path) for path in (old, old, "link.db")]
    screens = [process.communicate(timeout=60) for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], screens
    assert all("1/1" in out for out, _ in screens)
    assert query(old, SHAPE) == query(make(tmp_path / "fresh.db", CURRENT), SHAPE)
