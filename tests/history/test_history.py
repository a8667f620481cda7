import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from histories import case, read, says, write
from tracegold.history.db import EIGHT
from tracegold.views.trend import sparkline


def test_it_lists_runs_with_intervals_and_a_trend(project):
    write(project, a="PPP", b="PFE", c="PFP")
    lines = project("history", code=0).stdout.splitlines()
    assert lines[3].split() == ["r2", "0202020", "model-1", "all", "2/3", "66.7%", "20.8–93.9%", "1", "ERROR"]
    assert lines[5].startswith("trend  █▁▄  3 runs")
    assert [(run["run_id"], run["passed"], run["errors"]) for run in read(project, "history", "-n", 2)] == [
        ("r1", 1, 0),
        ("r2", 2, 1),
    ]


def test_a_flat_trend_is_drawn_at_its_level():
    assert (sparkline([1, 1]), sparkline([0, 0]), sparkline([1, 0.99])) == ("██", "▁▁", "█▇")


def test_open_runs_show_however_old_and_regrades_replace_their_parents(project, agent):
    project.cases(case("a"), case("b"))
    says(agent)
    waiting, parent = read(project, "run", "--no-grade")["run_id"], read(project, "run")["run_id"]
    regrade = read(project, "grade", parent)["run_id"]
    assert [(run["run_id"], run["closed"]) for run in read(project, "history", "-n", 1)] == [
        (waiting, False),
        (regrade, True),
    ]
    assert "open" in (printed := project("history").stdout) and "2 of 2 answered" in printed
    assert f"regrade of {parent}" in printed


@pytest.mark.parametrize("args", [["history"], ["show", "a"], ["diff"], ["diff", "--markdown"], ["report"]])
def test_every_reader_takes_a_bare_table_with_gaps_in_it(project, tmp_path, args):
    with closing(sqlite3.connect(tmp_path / "old.db")) as db, db:
        db.execute(f"CREATE TABLE results ({', '.join(EIGHT)})")
        db.execute("INSERT INTO results (run_id, case_id, passed) VALUES (1, 'a', 1), (2, 'a', 0), (2, 'b', NULL)")
    printed = project(*args, "--db", tmp_path / "old.db", code=0).stdout
    assert "None" not in (project.root.joinpath("evals/report.html").read_text() if args == ["report"] else printed)
    assert read(project, "diff", "--db", tmp_path / "old.db")["broken"] == ["a"]


def test_the_readers_start_without_the_heavy_libraries(project, agent):
    project.cases(case("a"))
    says(agent, a=["yes", "no"])
    project("run"), project("run")
    script = """if True:
        import sys
        from tracegold.cli import main
        for args in (["history"], ["show", "a"], ["diff"], ["diff", "--markdown"]):
            main(args, standalone_mode=False)
        sys.exit(", ".join({"pydantic", "httpx", "rich", "jinja2", "asyncio"} & set(sys.modules)) or 0)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_command_finds_a_run_by_its_commit(project, agent, claude):
    project.cases({"id": "a", "input": "hi", "rubric": "Greets."})
    project.commit()
    rowless = read(project, "run", "--no-judge")["run_id"]
    regrade = read(project, "grade", "HEAD")["run_id"]
    assert project.sql("SELECT run_id FROM runs WHERE regrade_of = ?", rowless) == [(regrade,)]
    assert read(project, "show", "a", "--run", "HEAD")["result"]["run_id"] == regrade
    assert read(project, "review", "a", "--verdict", "fail", "--run", "HEAD")["run_id"] == regrade
