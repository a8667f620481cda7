import os
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tracegold.history import db
from tracegold.util import files

BARE = "CREATE TABLE results (run_id, ran_at, git_sha, agent_model, case_id, passed, graded_by, reason);"
OLD = [
    ("r1", "2026-12-01T03:00:00Z", "abc", "m", "a", 1, "deterministic", None),
    ("r1", "2026-12-01T03:00:00Z", "abc", "m", "b", 0, "judge", "wrong"),
]
CASE = {"id": "a", "input": "x", "equals": "x"}


def make(path, script, rows=()):
    with closing(sqlite3.connect(path)) as made, made:
        made.executescript(script)
        for row in rows:
            made.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)


def shape(path):
    with closing(sqlite3.connect(path)) as opened:
        return sorted(opened.execute("SELECT name, sql FROM sqlite_master")), opened.execute(
            "PRAGMA user_version"
        ).fetchall()


def test_a_bare_table_is_adopted_and_then_equals_a_fresh_database(project, agent):
    project.cases(CASE)
    make(files.RESULTS, BARE, OLD)
    project("run", code=0)
    assert project.sql(f"SELECT {', '.join(db.EIGHT)} FROM results WHERE run_id = 'r1' ORDER BY rowid") == OLD
    assert project.sql("SELECT status, passes FROM results WHERE run_id = 'r1' ORDER BY rowid") == [
        ("pass", 1),
        ("fail", 0),
    ]
    assert project.sql("SELECT cases, passed FROM pass_rate ORDER BY ran_at") == [(2, 1), (1, 1)]
    make("fresh.db", files.bundled("schema.sql").read_text())
    assert shape(files.RESULTS) == shape("fresh.db")
    assert [row[1] for row in project.sql("PRAGMA table_info(results)")][:8] == db.EIGHT


def test_a_database_loaded_from_the_schema_is_used_as_it_is(project, agent):
    project.cases(CASE)
    make("mine.db", files.bundled("schema.sql").read_text())
    project("run", "--db", "mine.db", code=0)
    assert "mine.db" not in project.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("script", "rows", "message"),
    [
        (BARE, OLD * 2, "cannot adopt"),
        ("CREATE TABLE results (id, status)", [], "must hold just"),
        (BARE + "CREATE TABLE runs (x)", OLD, "`runs` that is not ours"),
        (BARE + "PRAGMA user_version = 99", OLD, "newer tracegold"),
    ],
)
def test_a_database_that_is_not_ours_is_left_untouched(project, agent, script, rows, message):
    project.cases(CASE)
    make(files.RESULTS, script, rows)
    before = (project.root / files.RESULTS).read_bytes()
    assert message in project("run", code=2).stderr
    assert (project.root / files.RESULTS).read_bytes() == before
    assert not agent.requests


@pytest.mark.parametrize("start", [0, 4096], ids=["not-a-database", "damaged"])
def test_a_corrupt_database_is_named(project, agent, start):
    project.cases(CASE)
    project("run", code=0)
    whole = (project.root / files.RESULTS).read_bytes()
    project.write(files.RESULTS, whole[:start].ljust(len(whole), b"?"))
    assert "Restore it from a backup" in project("run", code=2).stderr
    assert len(agent.requests) == 1


def test_a_locked_database_is_waited_for_and_then_named(project, agent, monkeypatch):
    project.cases(CASE)
    project("run", code=0)
    monkeypatch.setattr(db, "BUSY_SECONDS", 0.05)
    with closing(sqlite3.connect(files.RESULTS)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "holds a write lock" in project("run", code=3).stderr


def test_a_full_disk_loses_nothing_that_was_saved(project, agent):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    project.cases(*(CASE | {"id": f"c{n}", "equals": None, "must_include": "x"} for n in range(30)))
    agent.reply = lambda _: {"output": "x " + os.urandom(25_000).hex()}
    process = project.spawn("run", preexec_fn=small_disk, stdout=subprocess.DEVNULL)
    said = process.communicate(timeout=60)[1]
    assert (process.returncode, "run --resume" in said, "Traceback" in said) == (3, True, False), said
    [(saved,)] = project.sql("SELECT count(*) FROM answers")
    agent.requests.clear()
    assert "30/30 pass" in project("run", "--resume", code=0).stdout
    assert 0 < len(agent.requests) == 30 - saved < 30


def test_a_database_that_lost_a_table_is_named(project, agent):
    project.cases(CASE)
    project("run", code=0)
    project.sql("DROP VIEW answers")
    assert "no such table: answers. Restore it" in project("run", code=2).stderr
