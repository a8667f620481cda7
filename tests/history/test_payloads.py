"""A long text is stored once, and `answers` still reads and writes like a table."""

import json
import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from histories import case
from tracegold.history import db, payloads
from tracegold.project import Project

RELEASED = (Path(__file__).parents[1] / "formats/1/schema.sql").read_text()
CATALOGUE = [{"sku": number, "name": f'a "result": é {number}'} for number in range(2000)]
SIZE = "SELECT count(*), sum(length(body)) FROM payloads"


def calls(stock):
    return [{"name": "stock", "args": {}, "result": stock}, {"name": "search", "args": {}, "result": CATALOGUE}]


def test_an_unchanged_result_is_stored_once_across_runs_regrades_and_other_calls(project, agent):
    project.cases(case("a"), case("b"))
    for stock in ("1", "2"):
        agent.reply = lambda _, stock=stock: {"output": "yes", "tool_calls": calls(stock * 600)}
        project("run", code=0)
    project("grade", code=0)
    assert project.sql(SIZE) == [(3, len(json.dumps(CATALOGUE, ensure_ascii=False)) + 2 * 602)]
    stored = [json.loads(text) for (text,) in project.sql("SELECT tool_calls FROM answers ORDER BY rowid")]
    assert stored == [calls("1" * 600)] * 2 + [calls("2" * 600)] * 4


def test_changing_or_deleting_an_answer_leaves_the_others_and_no_text_behind(project, agent):
    project.cases(case("a"), case("b"))
    agent.reply = lambda _: {"output": "yes " * 200, "tool_calls": calls(1)}
    project("run", code=0)
    before = project.sql("SELECT output, tool_calls FROM answers")
    project.sql("UPDATE answers SET cost = 1, case_id = 'c' WHERE case_id = 'a'")
    project.sql("UPDATE OR IGNORE answers SET steps = NULL, output = '1'")
    assert project.sql("SELECT output, tool_calls FROM answers") == before
    project.sql("UPDATE answers SET tool_calls = '[]' WHERE case_id = 'c'")
    assert project.sql("SELECT output, tool_calls FROM answers ORDER BY case_id") == [before[0], (before[0][0], "[]")]
    project.sql("DELETE FROM answers WHERE case_id = 'b'")
    assert project.sql(SIZE) == [(1, 802)]


def test_any_text_comes_back_as_it_went_in(tmp_path):
    dice = random.Random(0)
    bits = ['"result": ', '"' + "x" * 600 + '"', "[", "]", ", ", "1", "é😀", "\\", '"', json.dumps(CATALOGUE[:20])]
    texts = [None, "", *("".join(dice.choices(bits, k=dice.randrange(40))) for _ in range(300))]
    with db.connect(Project(tmp_path), create=True) as history:
        for attempt, text in enumerate(texts):
            payloads.insert_in_parts(history, {"run_id": "r", "case_id": "a", "attempt": attempt, "tool_calls": text})
        assert [text for (text,) in history.execute("SELECT tool_calls FROM answers ORDER BY attempt")] == texts


def old_history(project, script=""):
    project.cases(case("a"))
    with closing(sqlite3.connect(project.root / "evals/results.db")) as old, old:
        old.executescript(RELEASED + script)
        for rowid, text in [(3, json.dumps(calls(1))), (5, None), (8, json.dumps(calls(2)))]:
            sql = "INSERT INTO answers (rowid, run_id, case_id, attempt, tool_calls) VALUES (?1, 'r', 'a', ?1, ?2)"
            old.execute(sql, [rowid, text])


def test_old_answers_are_stored_once_too_and_the_upgrade_is_announced(project, monkeypatch):
    old_history(project)
    monkeypatch.setattr(db, "SLOW_TO_MIGRATE", 100_000)
    before = project.sql("SELECT rowid, * FROM answers ORDER BY rowid")
    assert "upgrading to format 2" in project("history").stderr
    assert [row[:14] for row in project.sql("SELECT rowid, * FROM answers ORDER BY rowid")] == before
    assert project.sql(SIZE)[0][0] == 1


@pytest.mark.parametrize(
    "own",
    [
        "ALTER TABLE answers ADD COLUMN calls AS (json_array_length(tool_calls));",
        "CREATE INDEX mine ON answers (json_array_length(tool_calls));",
        "CREATE TRIGGER mine AFTER INSERT ON answers BEGIN SELECT json(new.tool_calls); END;",
        "CREATE TABLE mine (a, b, c, FOREIGN KEY (a, b, c) REFERENCES answers (run_id, case_id, attempt));",
    ],
)
def test_answers_that_the_user_built_on_stay_a_table(project, agent, own):
    old_history(project, own)
    agent.reply = lambda _: {"output": "yes", "tool_calls": calls(1)}
    project("run", code=0)
    assert project.sql("SELECT json_array_length(tool_calls) FROM answers") == [(2,), (None,), (2,), (2,)]
    assert project.sql("SELECT type FROM sqlite_master WHERE name = 'answers'") == [("table",)]
    assert project.sql("SELECT 1 FROM sqlite_master WHERE name = 'mine' OR sql LIKE '%calls AS (%'")


def test_the_commands_work_on_a_history_that_was_pruned_as_the_docs_say(project, agent, claude):
    page = (Path(__file__).parents[2] / "docs/database.md").read_text()
    prune = re.search(r"DELETE FROM answers[^;]*", page)[0].replace("2026", "9999")
    project.cases(case("a", rubric="Agrees."))
    for word in ("yes", "no", "yes"):
        agent.reply = lambda _, word=word: {"output": word, "tool_calls": calls(1)}
        project("run")
    project.sql(prune)
    assert project.sql(SIZE) == [(0, None)]
    for command in (["show", "a"], ["diff"], ["report"], ["review"], ["run", "--dry-run"], ["run"], ["report"]):
        assert project(*command, input="q").exit_code in (0, 2), command
