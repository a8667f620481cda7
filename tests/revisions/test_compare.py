import json
import os

import pytest

from fakes.server import Response


def compared(project, *args, code):
    return json.loads(project("compare", *args, "--json", code=code).stdout)


def test_a_fresh_clone_shows_what_broke_and_what_was_fixed(project, revised):
    revised.commit("c")
    project.git("switch", "-qc", "work")
    revised.commit("c", note="on the branch")
    revised.write("a")
    said = project("compare", code=1).stdout
    assert "a  pass (7 of 7 attempts pass) -> fail (0 of 7 attempts pass)" in said
    assert "c  fail (0 of 7 attempts pass) -> pass (7 of 7 attempts pass)" in said
    assert "- right Marlgate" in said and "+ sorry Marlgate" in said
    assert said.endswith("worse: 1 case broke, 1 case fixed, $0.60 to $0.60 a run. 30 attempts\n")
    assert revised.calls().count("b") == 2
    assert revised.left_behind() == []
    assert project.sql("SELECT DISTINCT line, closed_at IS NULL FROM runs") == [("trial", 0)]
    assert project.sql("SELECT * FROM regressions") == project.sql("SELECT * FROM proofs") == []


@pytest.mark.parametrize("slips", ["1", "4", "1 4", "4 7"])
def test_a_slip_is_not_a_break(project, revised, monkeypatch, slips):
    revised.commit(note="harmless")
    monkeypatch.setenv("SLIPS", slips)
    said = compared(project, "HEAD~1", "HEAD", code=0)
    assert (said["broken"], said["fixed"]) == ([], [])
    assert said["conclusion"].startswith("no worse: same quality")


def test_a_case_that_fails_on_both_is_no_worse(project, revised):
    revised.commit("a")
    revised.commit("a", note="harmless")
    assert "still failing (1)\n  a  fail (0 of 4 attempts pass) -> fail" in project("compare", "HEAD~1", code=0).stdout


def test_with_is_for_b_alone(project, revised):
    said = project("compare", "--with", "MODEL=small", "--with", "COST=0.04", code=0).stdout
    assert "no worse: same quality, $0.60 to $0.12 a run" in said
    assert ["model", "large", "small"] in [line.split() for line in said.splitlines()]
    assert compared(project, "HEAD", "HEAD", "--with", "ALSO_WRONG=b", code=1)["broken"] == ["b"]


def test_the_comment_holds_no_answer_and_no_variable(project, revised):
    agent = project.root / "agent.py"
    agent.write_text(agent.read_text().replace('{"model"', '{"versions": {"prompt": os.getenv("X", "1")}, "model"'))
    project.commit()
    given = ["API_TOKEN=sk-live-4f9a8b7c6d", "X=hunter-two", "ALSO_WRONG=a"]
    done = project("compare", "--markdown", *(f"--with={each}" for each in given), code=1)
    assert "#### Broken (1)\n\n- `a`" in done.stdout and "with `API_TOKEN, X, ALSO_WRONG`" in done.stdout
    assert not [text for text in ("Marlgate", "sorry", "4f9a8b7c6d", "hunter") if text in done.output]
    assert "4f9a8b7c6d" not in str(project.sql("SELECT * FROM answers") + project.sql("SELECT * FROM runs"))


def test_json_has_the_keys_of_diff(project, revised):
    project("run", code=0)
    revised.commit("a")
    project("run", code=1)
    expected = json.loads(project("diff", "--json").stdout)
    said = compared(project, "HEAD~1", code=1)
    assert said.keys() >= expected.keys() and said["after"].keys() >= expected["after"].keys()
    assert said["evidence"]["a"]["before"]["output"].startswith("right")
    again = json.loads(project("diff", said["before"]["run_id"], said["after"]["run_id"], "--json").stdout)
    assert again["broken"] == said["broken"] == ["a"]


def reused(project, *args):
    said = compared(project, *args, code=0)
    return [said[side]["first_attempts"]["reused"] for side in ("before", "after")]


def test_the_history_answers_for_the_same_version(project, revised):
    project("run", code=0)
    revised.commit(note="harmless")
    revised.calls()
    assert reused(project, "HEAD~1") == [2, 0]  # One case shows that the model is still the same.
    assert len(revised.calls()) == 4
    assert reused(project, "HEAD~1") == [2, 2]
    assert reused(project, "HEAD~1", "--with", "OTHER=1") == [2, 0]
    assert reused(project, "HEAD~1", "--with", "OTHER=1") == [2, 2]
    assert reused(project, "HEAD~1", "--with", "OTHER=2") == [2, 0]
    assert "$0.60 to $0.60" in project("compare", "HEAD~1").stdout


@pytest.mark.parametrize("change", ["uncommitted", "untracked", "model", "cases", "env"])
def test_the_history_does_not_answer_for_another_version(project, revised, monkeypatch, change):
    with monkeypatch.context() as then:
        if change == "uncommitted":
            revised.write(note="edited")
        if change == "untracked":
            project.write("extra.py", "")
        if change == "model":
            then.setenv("MODEL", "small")
        project("run", code=0)
    revised.commit(note="harmless")
    if change == "cases":
        project.cases(*({"id": name, "input": name, "must_include": "Marlgate"} for name in "abc"))
    if change == "env":
        os.utime(project.root / ".env")
    assert reused(project, "HEAD~1") == [0, 0]


def test_an_old_pass_does_not_blame_b_for_an_outside_cause(project, revised, monkeypatch):
    project("run", code=0)
    revised.commit(note="harmless")
    monkeypatch.setenv("ALSO_WRONG", "b")
    assert compared(project, "HEAD~1", code=0)["still_failing"] == ["b"]


def test_both_sides_get_todays_checks_and_judge(project, revised, claude):
    project.write("checks.py", "def polite(answer, case):\n    return True\n")
    project.config('[agent]\npython = "agent:answer"\n[checks]\npolite = "checks:polite"\n')
    project.commit()
    project.write("checks.py", "def polite(answer, case):\n    return 'sorry' in answer['output']\n")
    project.cases({"id": "a", "input": "a", "checks": "polite"}, {"id": "new", "input": "n", "rubric": "Is polite."})
    revised.write("a")
    said = compared(project, code=0)
    assert said["fixed"] == ["a"]
    assert project.sql("SELECT count(*) FROM verdicts WHERE decides") == [(2,)]


def test_each_side_starts_as_its_own_config_says(project, revised):
    project.git("mv", "agent.py", "renamed.py")
    revised.write("a", path="renamed.py")
    project.config('[agent]\npython = "renamed:answer"\n')
    assert compared(project, code=1)["broken"] == ["a"]


def test_the_sides_take_turns_on_a_fixed_port(project, revised):
    revised.serve()
    project.commit()
    revised.write("b")
    assert compared(project, code=1)["broken"] == ["b"]


def test_an_agent_that_already_listens_is_not_taken_for_either_side(project, revised, serve):
    running = serve(lambda request: Response(405))
    project.config(f'[agent]\nurl = "{running.url}"\nstart = "sleep 60"\n')
    project.commit()
    revised.commit()
    for args in (["compare"], ["bisect", "a", "--good", "HEAD~1"]):
        assert "something already listens" in project(*args, code=2).stderr
    assert revised.left_behind() == []


def test_an_agent_that_is_not_started_here_is_told_what_to_set(project, revised, agent):
    for args in (["compare"], ["bisect", "a"]):
        assert "set `start` to the command" in project(*args, code=2).stderr
    assert not (project.root / "evals/results.db").exists()


def test_a_side_that_does_not_start_is_no_decision(project, revised):
    project.write("agent.py", "import not_installed\n")
    assert "the agent of the working tree does not start" in project("compare", code=3).stderr
    assert revised.left_behind() == project.sql("SELECT 1 FROM runs WHERE closed_at IS NULL") == []


def test_errors_are_no_decision(project, revised):
    project.write("agent.py", "def answer(question):\n    return 1 / 0 if question == 'a' else 'right'\n")
    assert compared(project, code=3)["errored"] == ["a"]


def test_a_known_failure_does_not_make_b_worse(project, revised):
    project.cases({"id": "a", "input": "a", "must_include": "right", "known_failing": "agreed"})
    revised.write("a")
    assert compared(project, code=0)["conclusion"].startswith("no worse: 1 new known failure")


def test_replay_answers_the_tools_of_both_sides(project, revised):
    code = """import json, os, urllib.request
def answer(question, session):
    call = json.dumps({"session": session, "name": "order", "args": {}}).encode()
    request = urllib.request.Request(os.environ["TRACEGOLD_TOOLS"], call, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["result"][FIELD]
"""
    project.write("agent.py", code + "FIELD = 'state'")
    project.commit()
    project.write("agent.py", code + "FIELD = 'id'")
    project.config('[agent]\npython = "agent:answer"\nreplay = true\n')
    results = [{"name": "order", "args": {}, "result": {"state": "shipped", "id": "A-1"}}]
    project.cases({"id": "a", "input": "a", "must_include": "shipped", "tool_results": results})
    evidence = compared(project, code=1)["evidence"]["a"]
    assert (evidence["before"]["output"], evidence["after"]["output"]) == ("shipped", "A-1")


@pytest.mark.parametrize(
    ("args", "said"),
    [(["nowhere"], "git knows no commit 'nowhere'"), (["--with", "sk-secret"], "--with takes NAME=VALUE, like")],
)
def test_bad_usage(project, revised, args, said):
    assert said in project("compare", *args, code=2).stderr


def test_a_shallow_clone_is_told_to_fetch(project, revised, tmp_path, monkeypatch):
    project.git("switch", "-qc", "work")
    revised.commit("a")
    for name, depth in (("shallow", ["--depth", "1"]), ("whole", [])):
        project.git("clone", "-q", *depth, project.root.as_uri(), tmp_path / name)
    monkeypatch.setenv("CALLS", str(revised.log))
    monkeypatch.chdir(tmp_path / "whole")
    assert compared(project, "main", code=1)["broken"] == ["a"]
    monkeypatch.chdir(tmp_path / "shallow")
    assert "fetch-depth: 0" in project("compare", "main", code=2).stderr


def test_one_forbidden_call_on_b_alone_is_a_break(project, revised):
    project.cases({"id": "a", "input": "a", "must_not_call": "refund"})
    code = """import os
def answer(question):
    is_first = not os.path.exists(os.environ["CALLS"])
    if RASH:
        open(os.environ["CALLS"], "w").close()
    return {"output": "Done.", "tool_calls": [{"name": "refund"}] if RASH and is_first else []}
"""
    project.write("agent.py", code + "RASH = False")
    project.commit()
    project.write("agent.py", code + "RASH = True")
    said = compared(project, code=1)["evidence"]["a"]["after"]
    assert (said["passes"], said["tool_calls"][0]["name"]) == (9, "refund")


def test_a_judge_that_stops_is_no_decision(project, revised, claude):
    project.cases({"id": "a", "input": "a", "rubric": "Is polite."})
    assert "cap" in project("compare", "--with", "MODEL=small", "--max-cost", "0", code=3).stderr
    assert revised.left_behind() == project.sql("SELECT 1 FROM runs WHERE closed_at IS NULL") == []


def test_it_spoils_neither_the_pass_rate_nor_the_bill(project, revised):
    project("run", code=0)
    revised.commit("a")
    assert compared(project, "HEAD~1", code=1)["before"]["first_attempts"]["reused"] == 2
    assert project.sql("SELECT scope, pass_rate FROM pass_rate") == [("all", 1.0)]
    spent = project.sql("SELECT sum(attempts), max(cost_is_partial) FROM agent_spend")
    assert spent == [(len(revised.calls()), 0)]


def test_no_judge_leaves_out_the_rubric_cases_and_says_so(project, revised):
    project.cases({"id": "a", "input": "a", "must_include": "right"}, {"id": "b", "input": "b", "rubric": "Is kind."})
    assert "pass --no-judge" in project("compare", code=2).stderr
    assert "1 rubric case left out" in compared(project, "--no-judge", code=0)["conclusion"]
    assert revised.calls() == ["a", "a"]
    assert "leaves no case" in project("compare", "--no-judge", "--case", "b", code=2).stderr
