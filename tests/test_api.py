"""The public Python names."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import pytest

import tracegold
from fakes.server import Response

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
GOOD = {"id": "good", "tags": "smoke", "input": "hello", "must_include": "hello"}
BAD = {"id": "bad", "input": "hello", "must_call": "create_refund"}


def test_the_exported_names_are_the_documented_ones():
    assert tracegold.__all__ == ["Case", "CaseResult", "Problem", "Project", "Summary"]
    assert [getattr(tracegold, name).__name__ for name in tracegold.__all__] == tracegold.__all__
    assert set(tracegold.__all__) < set(dir(tracegold))
    assert not hasattr(tracegold, "RunSummary")
    members = [field.name for kind in (tracegold.Summary, tracegold.CaseResult) for field in fields(kind)]
    members += [name for name in dir(tracegold.Project()) if not name.startswith("_")]
    assert [name for name in members if f"`.{name}" not in PAGE] == []


def test_importing_the_package_loads_no_more_of_it():
    code = "import sys, tracegold; print([m for m in sys.modules if m.startswith(('tracegold.', 'pydantic'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_example_in_the_docs_runs(project, agent, capsys):
    project.cases(GOOD, BAD)
    exec(PAGE.partition("```python\n")[2].partition("```")[0], {})
    assert capsys.readouterr().out.startswith("2 cases\ngood pass")


def test_a_run_is_silent_and_recorded_from_any_folder(project, agent, tmp_path, monkeypatch, capfd):
    project.cases(GOOD, BAD)
    project("lint", code=0)  # A command leaves its listener in this thread's context.
    opened = tracegold.Project("evals")
    monkeypatch.chdir(tmp_path)
    summary = opened.run(repeat=2)
    assert [(r.case_id, r.outcome, r.ok, r.attempts) for r in summary.results] == [
        ("good", "pass", True, 2),
        ("bad", "fail", False, 2),
    ]
    assert (summary.ok, bool(summary), summary.pass_rate) == (False, False, 0.5)
    assert "FAIL bad  deterministic: tool not called: create_refund" in str(summary)
    assert project.sql("SELECT DISTINCT run_id FROM results") == [(summary.run_id,)]
    assert opened.run(case="good").ok
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("wrong", [{"case": []}, {"set": ""}, {"case": "god"}, {"repeat": 0}, {"repeat": "2"}])
def test_a_bad_selection_asks_nothing(project, agent, wrong):
    project.cases(GOOD)
    with pytest.raises(tracegold.Problem):
        tracegold.Project().run(**wrong)
    assert agent.requests == []


def test_a_missing_folder_is_not_taken_for_the_project_above_it(project):
    with pytest.raises(tracegold.Problem, match="no such folder"):
        tracegold.Project("typo")


@pytest.mark.parametrize("status", [500, 401])
def test_an_erring_agent_is_never_ok_even_if_known_failing(project, agent, status):
    project.cases(GOOD | {"known_failing": "soon"})
    agent.reply = lambda body: Response(status)
    summary = tracegold.Project().run()
    assert (summary.ok, summary.results[0].ok, summary.results[0].outcome) == (False, False, "error")


def test_a_run_stopped_by_the_spend_cap_is_not_ok(project, agent, claude):
    project.config("[judge]\nmax_cost = 0.0000001\n")
    project.cases(GOOD | {"rubric": "Says hello."})
    summary = tracegold.Project().run()
    assert (summary.ok, summary.results[0].ok) == (False, False)
    assert summary.problem in str(summary)


def test_it_runs_inside_an_event_loop(project, agent):
    project.cases(GOOD)

    async def notebook():
        return tracegold.Project().run(), await asyncio.to_thread(tracegold.Project().run)

    assert all(asyncio.run(notebook()))


def test_two_projects_in_two_threads_share_nothing(project):
    for name in ("a", "b"):
        project.write(f"{name}/tracegold.toml", '[agent]\npython = "bot:reply"\n')
        project.write(f"{name}/.env", f"WORD=from-{name}\n")
        answer = f"'{name} ' + os.environ['WORD'] + os.environ['MORE']"
        project.write(f"{name}/bot.py", f"import os\ndef reply(text): return {answer}\n")
        project.write(f"{name}/evals/cases.jsonl", f'{{"id": "x", "input": "?", "equals": "{name} from-{name}{name}"}}')
    before = dict(os.environ)
    with ThreadPoolExecutor(2) as pool:
        summaries = list(pool.map(lambda name: tracegold.Project(name, env={"MORE": name}).run(), "ab"))
    assert all(summaries), list(map(str, summaries))
    assert dict(os.environ) == before
    assert len(list(project.root.glob("*/evals/results.db"))) == 2


def test_ctrl_c_leaves_the_run_to_be_resumed(project, agent):
    project.cases(GOOD)
    asked = threading.Event()
    stopped = threading.Event()
    usual = agent.reply
    agent.reply = lambda body: (asked.set(), stopped.wait(30), usual(body))[-1]
    code = "import signal, tracegold; signal.signal(2, signal.default_int_handler); tracegold.Project().run()"
    process = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True)
    assert asked.wait(60)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("KeyboardInterrupt\n")
    stopped.set()
    assert "1/1 pass" in project("run", "--resume", code=0).stdout
