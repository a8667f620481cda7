"""What version 0.1.0 stored still opens whole. `record.py` had that version write the files in `1/`."""

import gzip
import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import time_machine

from formats.record import TRACE, decide, judge_variables

FOLDER = Path(__file__).parent / "1"
PLACES = {
    "tracegold.toml": "tracegold.toml",
    "own_checks.py": "own_checks.py",
    "cases.jsonl": "evals/cases.jsonl",
    "labels.jsonl": "evals/labels.jsonl",
    "history.db.gz": "evals/results.db",
    "traces.db.gz": ".tracegold/traces.db",
    "redaction.key": ".tracegold/redaction.key",
    "draft.json": f".tracegold/drafts/{TRACE}.json",
}


def stored(name):
    data = (FOLDER / name).read_bytes()
    return gzip.decompress(data) if name.endswith(".gz") else data


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


PRINTED = json.loads(stored("printed.json"))
for attempt in PRINTED["show"]["attempts"]:
    del attempt["trace_url"]  # It comes from the environment, not from the history.


@pytest.fixture(autouse=True)
def old_project(project, claude, monkeypatch):
    """The project as 0.1.0 left it, an hour later: before its traces and its batch expire."""
    for name, place in PLACES.items():
        project.write(place, stored(name))
    claude.decide = decide
    for name, value in judge_variables(claude).items():
        monkeypatch.setenv(name, value)
    with time_machine.travel(datetime.fromisoformat(PRINTED["at"]) + timedelta(hours=1)):
        yield


def narrowed(now, then):
    """`now` without the keys that were added since `then`, at any depth."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: narrowed(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(narrowed, now, then))
    return now


def test_every_row_of_the_history_is_kept(project):
    project("history", code=0)
    with closing(sqlite3.connect(project.write("../before.db", stored("history.db.gz")))) as before:
        assert before.execute("PRAGMA user_version").fetchall() == [(1,)]
        for (table,) in before.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = ", ".join(row[1] for row in before.execute(f"PRAGMA table_info({table})"))
            query = f"SELECT {columns} FROM {table} ORDER BY {columns}"
            assert project.sql(query) == before.execute(query).fetchall(), table
    assert project.sql("PRAGMA integrity_check") == [("ok",)]


def test_the_history_reads_as_it_did(project):
    history = json.loads(project("history", "--json", code=0).stdout)
    assert narrowed(history, PRINTED["history"]) == PRINTED["history"]
    assert [(run["kind"], run["closed"]) for run in history] == [("regrade", True), ("full", False)]
    shown = json.loads(project("show", "warranty", "--json", code=0).stdout)
    assert narrowed(shown, PRINTED["show"]) == PRINTED["show"]
    assert shown["result"]["graded_by"] == "human"
    project("report", code=0)


def test_the_pending_batch_is_collected_and_nothing_is_bought_again(project, claude):
    claude.batches = json.loads(stored("batches.json"))
    run = json.loads(project("grade", "--json", code=0).stdout)
    assert (run["run_id"], run["closed"], run["errors"]) == (PRINTED["history"][1]["run_id"], True, 0)
    assert [request.path for request in claude.requests if request.method == "POST"] == []
    assert project.sql("SELECT state FROM batches") == [("collected",)]
    judged = "SELECT case_id FROM results WHERE run_id = ? AND passed AND graded_by LIKE 'claude%' ORDER BY 1"
    assert project.sql(judged, run["run_id"]) == [("reference",), ("warranty",)]


def test_a_review_still_decides_when_the_same_answer_is_graded_again(project, claude):
    run = json.loads(project("grade", PRINTED["history"][0]["run_id"], "--json").stdout)
    decided = "SELECT passed, graded_by FROM results WHERE run_id = ? AND case_id = 'warranty'"
    assert run["run_id"] != PRINTED["history"][0]["run_id"]
    assert project.sql(decided, run["run_id"]) == [(1, "human")]
    assert claude.asked == []


def test_the_trace_store_reads_as_it_did(project):
    traces = json_lines(project("traces", "--all", "--json", code=0).stdout)
    assert narrowed(traces, PRINTED["traces"]) == PRINTED["traces"]
    assert [trace["trace_id"] for trace in json_lines(project("traces", "--search", "88213", "--json").stdout)] == [
        TRACE
    ]


def test_the_draft_can_be_finished(project, agent):
    agent.reply = lambda body: {"output": "Refunded.", "tool_calls": [{"name": "refund"}]}
    project("promote", TRACE, "--resume", "--yes", code=0)
    case = json_lines((project.root / "evals/cases.jsonl").read_text())[-1]
    draft = json.loads(stored("draft.json"))
    for field in ("input", "history", "must_call"):
        assert case[field] == draft[field]
    assert "Maria" in case["source"]["kept"]


def test_the_labels_are_read_and_match_the_reviews_that_they_came_from(project):
    alone = json.loads(project("judge", "calibrate", "--json", "--db", "../empty.db").stdout)
    with_reviews = json.loads(project("judge", "calibrate", "--json").stdout)
    assert [(each["labels"], each["human_passes"]) for each in (alone, with_reviews)] == [(1, 1), (1, 1)]
    assert "0 added, 0 updated, 1 unchanged" in project("review", "--export", code=0).stdout


def test_cases_keep_their_hashes(project, agent):
    (project.root / "evals/results.db").unlink()
    project("run", "--no-grade")
    assert dict(project.sql("SELECT case_id, case_hash FROM run_cases")) == json.loads(stored("hashes.json"))


def test_the_key_gives_the_same_stand_ins(project):
    redacted = project("redact", FOLDER / "personal.jsonl", code=0).stdout
    assert json_lines(redacted) == json_lines(stored("redacted.jsonl"))
