import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tracegold.cases.model import Case
from tracegold.gate import PastRun
from tracegold.history import db, track_records
from tracegold.project import Project

CASE = Case(id="a", input="a", must_include="yes")
ROWS = {
    "P": {"outcome": "pass", "passed": 1, "passes": 1, "attempts": 1},
    "~": {"outcome": "flaky", "passed": 0, "passes": 1, "attempts": 2},
    "F": {"outcome": "fail", "passed": 0, "passes": 1, "attempts": 10},
    "E": {"outcome": "error", "passed": 0, "passes": 0, "attempts": 1},
}


@pytest.fixture
def history(project):
    with db.connect(Project(project.root), create=True) as opened:
        yield opened


def add(history, marks, case_hash=CASE.hash, **columns):
    for mark in marks:
        run_id = f"r{db.value(history, 'SELECT count(*) FROM runs')}"
        db.insert(history, "runs", {"run_id": run_id} | columns)
        db.insert(history, "results", {"run_id": run_id, "case_id": "a", "case_hash": case_hash} | ROWS[mark])


def record(history, before=None):
    return track_records.load(history, [CASE], before)["a"]


def test_a_record_is_the_main_lines_runs_that_were_not_red(history):
    add(history, "P~FE")
    add(history, "P", case_hash="another form")
    add(history, "P", line="branch")
    add(history, "P", line="trial")
    add(history, "P", superseded_by="r0")
    add(history, "~", set_worse=1)
    assert record(history).recent == (PastRun(1, 10, failed=True), PastRun(1, 2), PastRun(1, 1))
    assert record(history).total == (2, 3)
    assert record(history, "r1").total == (1, 1)


def test_a_proof_counts_unless_it_has_no_pass(history):
    track_records.add_proof(history, CASE, 3, 3)
    track_records.add_proof(history, CASE, 0, 3)
    assert record(history).total == (3, 3)


def test_a_long_break_does_not_wear_the_record_out(history):
    add(history, "P" * 10 + "F" * 200)
    assert record(history).total == (10, 10)


@pytest.mark.parametrize("marks", ["P" * 50 + "~" * 200, "~" * 170 + "P" * 50 + "~" * 30])
def test_a_slow_decline_does_not_become_the_record_and_a_gain_does(history, marks):
    add(history, marks)
    assert record(history).older == (50, 50)


@pytest.mark.parametrize(
    ("runs", "total", "outcomes"),
    [
        ("1/1 0/1 1/1 0/1 0/1 1/1", (3, 6), "pass fail pass fail fail pass"),
        ("1/1 0/1 0/1 0/1 1/1", (2, 2), "pass fail fail fail pass"),
        ("1/1 0/3 1/1", (2, 2), "pass fail pass"),
        ("1/1 0/1", (1, 1), "pass fail"),
        ("5/5 4/5 1/5", (9, 10), "pass flaky fail"),
    ],
)
def test_format_1_gives_a_record_with_its_slips_and_without_its_breaks(project, runs, total, outcomes):
    (project.root / "evals").mkdir()
    with closing(sqlite3.connect(project.root / "evals/results.db")) as old, old:
        old.executescript((Path(__file__).parents[1] / "formats/1/schema.sql").read_text())
        for number, run in enumerate(runs.split()):
            passes, attempts = map(int, run.split("/"))
            row = {"run_id": f"r{number}", "ran_at": f"2026-01-{number + 1:02}", "case_id": "a", "case_hash": CASE.hash}
            db.insert(old, "results", row | {"passed": passes == attempts, "passes": passes, "attempts": attempts})
    with db.connect(Project(project.root)) as history:
        assert record(history).total == total
    assert [outcome for (outcome,) in project.sql("SELECT outcome FROM results ORDER BY ordinal")] == outcomes.split()
