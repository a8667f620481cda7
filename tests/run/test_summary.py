"""A run from Python: its summary, and the rule for leaving it open."""

import asyncio

import pytest

from tracegold.cli.options import load_project
from tracegold.errors import OverBudget, Unavailable
from tracegold.history import db, judge_calls, runs
from tracegold.project import Project
from tracegold.run import execute, select
from tracegold.views import junit
from tracegold.views import run as view


def test_a_summary_outlives_its_database(project, agent, tmp_path, capsys):
    project.cases({"id": "a", "input": "hi", "must_include": "hi"})
    project("run", code=0)
    project.cases({"id": "a", "input": "hi", "must_include": "hi"}, {"id": "b", "input": "hi", "must_include": "bye"})
    opened = load_project()
    with db.connect(opened) as history:
        summary = asyncio.run(select.new(opened, history, select.select(opened), runs.Options()))
    assert capsys.readouterr() == ("", "")
    assert (summary.code, summary.diff.ids("new")) == (1, ["b"])
    view.show(summary)
    assert "FAIL b" in capsys.readouterr().out
    assert view.as_json(summary)["failed"] == 1
    junit.write(summary, tmp_path / "junit.xml")
    assert "deterministic: failed must_include" in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize(
    ("stop", "state", "stays_open"),
    [
        (None, "plain", False),
        (None, "no grade", True),
        (OverBudget("cap"), "plain", True),
        (Unavailable("down"), "plain", False),
        (Unavailable("down"), "regrade", True),
        (Unavailable("down"), "batch", True),
    ],
)
def test_which_runs_can_go_on(tmp_path, stop, state, stays_open):
    with db.connect(Project(tmp_path, {}), create=True) as history:
        with runs.start(history, [], runs.Options()) as parent:
            columns = {"regrade_of": parent.id} if state == "regrade" else {}
        with runs.start(history, [], runs.Options(grade=state != "no grade"), **columns) as run:
            if state == "batch":
                judge_calls.add_batch(history, judge_calls.BatchRow("token", run.id, None, "", 1, "{}", "{}"))
            assert execute.can_go_on(run, stop) is stays_open
