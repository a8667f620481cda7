"""The plugin, in a pytest of its own."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from fakes.server import Response

METADATA = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
PLUGIN = METADATA["project"]["entry-points"]["pytest11"]["tracegold"]


def case(name, **fields):
    return {"id": name, "input": name, "must_include": name} | fields


def run_pytest(*arguments, code):
    command = [sys.executable, "-m", "pytest", "-p", PLUGIN, "--assert=plain", "--strict-markers", *arguments]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def asked(agent):
    """The inputs since the last look."""
    inputs = sorted(request.json["input"] for request in agent.requests if request.method == "POST")
    agent.requests.clear()
    return inputs


def test_each_outcome_of_one_run_is_a_result(project, agent):
    project.cases(case("slips"))
    project("baseline", code=0)
    wrong = {"must_call": "refund"}
    known = case("known", known_failing="next week", **wrong)
    project.cases(case("fine"), case("slips"), case("broken", **wrong), known, case("down", known_failing="x"))
    project.write("test_own.py", "def test_own(): pass\n")
    replies = {"slips": [{"output": "no"}], "down": [Response(500)] * 20}
    usual = agent.reply
    agent.reply = lambda body: replies[body["input"]].pop() if replies.get(body["input"]) else usual(body)
    runs = len(project.sql("SELECT 1 FROM runs"))
    out = run_pytest("--tracegold", "-v", code=1)
    for shown in ["fine PASSED", "slips FLAKY", "broken FAILED", "known XFAIL", "down ERROR"]:
        assert f"tracegold::{shown}" in out
    assert "1 failed, 3 passed, 1 xfailed, 1 error" in out
    assert "tool not called: refund\nFor the evidence: tracegold show broken" in out
    assert "FLAKY slips  deterministic:" in out
    assert project.sql("SELECT scope FROM runs ORDER BY ordinal")[runs:] == [("all",)]


def test_only_what_is_selected_is_asked(project, agent):
    project.cases(case("one", tags="smoke"), case("two"), case("three", must_call="refund"))
    project.write("test_own.py", "def test_own(): pass\n")
    assert "tracegold::two" in run_pytest("--tracegold", "--collect-only", "-q", code=0)
    run_pytest("--tracegold", "-k", "test_own", code=0)
    assert asked(agent) == []
    run_pytest("--tracegold", "-k", "two or three", code=1)
    assert asked(agent) == ["three", "two"]
    run_pytest("--tracegold", "--lf", code=1)
    assert asked(agent) == ["three"]
    assert "1 passed" in run_pytest("--tracegold", "tracegold::two", code=0)
    assert asked(agent) == ["two"]
    run_pytest("--tracegold-set", "smoke", code=0)
    assert asked(agent) == ["one"]
    assert project.sql("SELECT scope FROM runs ORDER BY ordinal")[-1] == ("set smoke",)


def test_a_red_set_fails_the_session_though_each_case_passes(project, agent):
    project.cases(*(case(f"c{number}") for number in range(9)))
    project("run", code=0)
    project.cases(case("c0"))
    out = run_pytest("--tracegold", "--junitxml=junit.xml", code=1)
    assert "FAILED tracegold::(the set as a whole)" in out
    assert "the set shrank" in (project.root / "junit.xml").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--tracegold", "-p", "xdist.plugin", "-n", "2"], "Add -n 0"),
        (["--tracegold-set", "smok"], "Did you mean 'smoke'?"),
        (["--tracegold"], "ANTHROPIC_API_KEY"),
    ],
)
def test_misuse_is_refused_before_anything_is_asked(project, agent, arguments, message):
    project.cases(case("one", tags="smoke", rubric="Says one."))
    out = run_pytest(*arguments, code=4)
    assert (message in out, "Traceback" in out, asked(agent)) == (True, False, [])


def test_without_the_flag_nothing_more_is_loaded(project):
    ours = "sorted(name for name in sys.modules if name.startswith(('tracegold', 'pydantic')))"
    project.write("test_own.py", f"import sys\ndef test_own(): assert {ours} == ['tracegold', '{PLUGIN}']\n")
    assert "1 passed" in run_pytest(code=0)


def test_a_set_that_is_worse_than_its_record_fails_the_session(project, agent):
    names = [f"c{number}" for number in range(20)]
    project.cases(*map(case, names))
    project("run", "--repeat", 20, code=0)
    usual = agent.reply
    first = {name: {"output": "no"} for name in names}
    agent.reply = lambda body: first.pop(body["input"], None) or usual(body)
    out = run_pytest("--tracegold", code=1)
    assert "FAILED tracegold::(the set as a whole) - worse: the set as a whole is below its record" in out
    assert "1 failed, 20 passed" in out
