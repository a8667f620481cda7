"""`promote --before`: the case has to fail on the old code, too."""

import json

import pytest

from fakes.langfuse import turn

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture
def promote(project, revised):
    rows = project.write("../observations.jsonl", "\n".join(map(json.dumps, turn(TRACE, "parcel", "sorry"))))
    project("export", "--from", rows, code=0)
    return lambda *args, code: project("promote", TRACE, "--must-include", "right", "--yes", *args, code=code)


def is_added(project):
    return "parcel" in (project.root / "evals/cases.jsonl").read_text()


def test_the_old_agent_fails_the_case_on_the_same_port(project, revised, promote):
    revised.serve()
    old = revised.commit("parcel")
    revised.write()
    assert f"The agent of {old:.7} fails 3 of 3 tries" in promote("--before", "HEAD", code=0).stderr
    assert is_added(project) and revised.left_behind() == []
    assert project.sql("SELECT passes, attempts FROM proofs") == [(3, 3)]


def test_a_slip_of_the_old_agent_is_no_proof(project, revised, promote, monkeypatch):
    monkeypatch.setenv("SLIPS", "4")
    assert "fails only 1 of 5 tries" in promote("--before", "HEAD", code=1).stderr
    assert not is_added(project)


@pytest.mark.parametrize("fault", ["import not_installed", "def answer(question): 1 / 0"])
def test_an_old_agent_that_gives_no_answer_is_no_proof(project, revised, promote, fault):
    project.write("agent.py", fault)
    project.commit()
    revised.write()
    promote("--before", "HEAD", code=3)
    assert not is_added(project) and revised.left_behind() == []


def test_bad_usage_is_refused_before_anything_is_asked(revised, promote):
    assert "git knows no commit" in promote("--before", "nowhere", code=2).stderr
    assert "Keep one" in promote("--before", "HEAD", "--no-verify", code=2).stderr
    assert revised.calls() == []
