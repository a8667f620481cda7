import json
import os
import subprocess
from xml.etree import ElementTree

import pytest

from fakes.claude import KEY, verdict
from fakes.server import Response, dead_url
from tracegold.cli.options import find_project
from tracegold.history import db, runs

ROWS = "SELECT case_id, passed, status, graded_by, reason FROM results ORDER BY rowid"


def case(name, **fields):
    return {"id": name, "input": name, "must_include": name} | fields


def test_a_run_prints_and_records_each_outcome(project, agent):
    project.cases(case("good"), case("bad", must_call="refund"), case("broken"))
    sha, echo = project.commit(), agent.reply
    agent.reply = lambda body: Response(500, "oops") if body["input"] == "broken" else echo(body)
    header, failed, errored, *_ = project("run", code=1).stdout.splitlines()
    assert header.endswith(f"sha {sha[:7]}  model echo-1  1/3 pass (33.3%), 1 error")
    assert failed == "FAIL bad      deterministic: tool not called: refund"
    assert errored.startswith("ERROR broken  agent: HTTP 500")
    assert [row[:4] for row in project.sql(ROWS)] == [
        ("good", 1, "pass", "deterministic"),
        ("bad", 0, "fail", "deterministic"),
        ("broken", 0, "error", "error"),
    ]
    assert project.sql("SELECT DISTINCT git_sha, agent_model FROM results") == [(sha, "echo-1")]
    assert project.sql("SELECT kind, sha_source, dirty FROM runs") == [("full", "head", 0)]
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "reply",
    [Response(500, "fine"), Response(401, "fine"), Response(200, "<html>fine</html>"), {"answer": "fine"}, "hang"],
    ids=["500", "401", "html", "no-output", "timeout"],
)
def test_a_bad_reply_never_passes_a_negative_check(project, agent, reply):
    project.config("[agent]\ntimeout = 0.2")
    project.cases({"id": "a", "input": "x", "must_not_include": "sorry", "known_failing": "errors still count"})
    agent.reply = lambda _: agent.closed.wait() if reply == "hang" else reply
    project("run", code=3)
    assert project.sql("SELECT passed, status FROM results") == [(0, "error")]
    assert len(agent.requests) == 1


def test_errors_stay_in_the_denominator(project, agent):
    project.cases(*map(case, "abcd"))
    agent.reply = lambda body: {"output": "a"} if body["input"] == "a" else Response(500)
    assert "1/4 pass (25.0%), 3 errors" in project("run", code=3).stdout
    assert "below --min-pass-rate 50.0%" in project("run", "--min-pass-rate", "50%", code=1).stdout
    project("run", "--min-pass-rate", "0.25", code=3)


def test_an_agent_that_is_down_stops_the_run_with_one_message(project, monkeypatch):
    monkeypatch.setenv("AGENT_URL", dead_url())
    project.cases(*(case(f"c{n}") for n in range(50)))
    result = project("run", code=3)
    assert result.stderr.count("tracegold:") == 1
    assert "ERROR 50 cases left unfinished" in result.stdout
    assert project.sql("SELECT count(*), sum(passed), sum(status = 'error') FROM results") == [(50, 0, 50)]


@pytest.mark.parametrize("status", [401, 502])
def test_an_agent_that_refuses_everything_is_not_asked_everything(project, agent, status):
    project.cases(*(case(f"c{n}") for n in range(50)))
    agent.reply = lambda _: Response(status)
    project("run", code=3)
    assert len(agent.requests) < 20
    assert project.sql("SELECT count(*) FROM results WHERE status = 'error'") == [(50,)]


def test_a_quota_leaves_the_run_to_be_resumed_with_its_own_cases(project, agent):
    project.cases(*map(case, "abcdefghij"))
    echo = agent.reply
    agent.reply = lambda body: Response(429, "", {"Retry-After": "86400"}) if body["input"] > "c" else echo(body)
    assert "run --resume" in project("run", "--concurrency", 1, code=3).stderr
    assert project.sql("SELECT count(*) FROM results") == [(0,)]
    assert "7 answers still missing" in project("grade", code=3).stderr
    project.cases(case("edited since"))
    agent.reply, agent.requests = echo, []
    assert "keeps its `repeat`" in project("run", "--resume", "--repeat", 2, code=2).stderr
    assert "10/10 pass" in project("run", "--resume", code=0).stdout
    assert [request.json["input"] for request in agent.requests] == list("defghij")
    assert "nothing to resume" in project("run", "--resume", code=2).stderr


def test_a_run_is_not_resumed_on_another_commit_and_can_be_given_up(project, agent):
    project.cases(case("a"), case("b"))
    agent.reply = lambda body: {"output": "a"} if body["input"] == "a" else Response(429, "", {"Retry-After": "999"})
    project("run", "--concurrency", 1, code=3)
    project.commit()
    agent.requests.clear()
    assert "checkout has moved on" in project("run", "--resume", code=2).stderr
    project("grade", "--give-up", code=3)
    assert [row[:3] for row in project.sql(ROWS)] == [("a", 1, "pass"), ("b", 0, "error")]
    assert not agent.requests


def test_the_agents_own_commit_wins_and_must_not_change(project, agent):
    project.cases(*map(case, "abc"))
    agent.reply = lambda body: {"output": body["input"], "git_sha": "1111111" if body["input"] == "a" else "2222222"}
    assert "commit changed from 1111111 to 2222222" in project("run", "--concurrency", 1, code=3).stderr
    assert project.sql("SELECT DISTINCT git_sha FROM results") == [("1111111",)]
    assert project.sql("SELECT status FROM results ORDER BY case_id") == [("pass",), ("error",), ("error",)]


def test_without_git_the_commit_is_unknown(project, agent, monkeypatch):
    project.cases(case("a"))
    monkeypatch.setenv("PATH", "")
    assert "the commit is unknown" in project("run", code=0).stderr
    assert project.sql("SELECT git_sha FROM results") == [("unknown",)]
    assert "/results.db-wal" in (project.root / "evals/.gitignore").read_text()


def test_a_shallow_clone_records_its_commit(project, agent, tmp_path, monkeypatch):
    project.cases(case("a"))
    sha = project.commit()
    project.git("clone", "-q", "--depth", "1", project.root.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow" / "evals")
    assert json.loads(project("run", "--json", code=0).stdout)["git_sha"] == sha


def test_selections(project, agent):
    project.cases(case("a", tags="smoke"), case("b", must_include="no"), case("c"))
    assert "Did you mean 'smoke'?" in project("run", "--set", "smok", code=2).stderr
    project("run", "--set", "smoke", code=0)
    assert "none failed" in project("run", "--failed", code=2).stderr
    project("run", "--case", "c", "--case", "b", code=1)
    project("run", "--failed", code=1)
    assert project.sql("SELECT kind, scope, cases FROM pass_rate ORDER BY ran_at") == [
        ("selection", "set smoke", 1),
        ("selection", "case b c", 2),
        ("selection", "failed", 1),
    ]


def test_known_failing_is_recorded_as_a_fail_without_tripping_the_gate(project, agent):
    project.cases(case("a", must_include="no", known_failing="later"), case("b", known_failing="later"))
    assert "remove known_failing from: b" in project("run", code=0).stdout
    assert project.sql("SELECT passed FROM results ORDER BY case_id") == [(0,), (1,)]


def test_repeats_ask_afresh_after_a_reset_and_all_must_pass(project, agent):
    project.config('[agent]\nreset = "echo >> resets"')
    project.cases(case("a"))
    replies = iter("aaaax")
    agent.reply = lambda _: {"output": next(replies)}
    project("run", "--repeat", 5, code=1)
    assert project.sql("SELECT passed, attempts, passes, score, score_sd FROM results") == [(0, 5, 4, 0.8, 0.447214)]
    assert (project.root / "resets").read_text() == "\n" * 5


def test_rubrics_need_a_judge_or_no_judge(project, agent):
    project.cases(case("free"), case("fine", rubric="Greets."), case("bad", must_call="x", rubric="Greets."))
    assert "--no-judge" in project("run", code=2).stderr
    assert not agent.requests
    said = project("run", "--no-judge", code=1).stdout
    assert "1/2 pass" in said and "1 rubric case had only free checks" in said
    assert project.sql("SELECT case_id, passed FROM results") == [("free", 1), ("bad", 0)]


def test_no_grade_then_grade_equals_run(project, agent, claude):
    project.cases(case("a", rubric="Greets."), case("b", must_call="x"), case("c", expected="d"))
    claude.decide = lambda params: verdict("fail" if "reference" in str(params["messages"]) else "pass")
    project("run", "--no-grade", code=0)
    assert (claude.asked, project.sql(ROWS)) == ([], [])
    project("grade", code=1)
    assert len(agent.requests) == 3
    project("run", code=1)
    rows = project.sql(ROWS)
    assert rows[:3] == rows[3:]
    assert [row[1] for row in rows[:3]] == [1, 0, 0]


def test_a_regrade_uses_todays_checks_and_supersedes_its_parent(project, agent, claude):
    project.cases(case("a"), case("b"))
    sha = project.commit()
    project("run", code=0)
    project.cases(case("a", rubric="Says sorry."), case("b", must_include="c"), case("added"))
    project.commit()
    claude.decide = lambda _: verdict("fail")
    project("grade", code=1)
    assert len(agent.requests) == 2
    assert project.sql("SELECT kind, git_sha, cases, failed, errors FROM pass_rate") == [("regrade", sha, 2, 2, 0)]
    assert project.sql("SELECT count(*), sum(passed) FROM results GROUP BY run_id") == [(2, 2), (2, 0)]


def test_keys_reach_no_file_but_the_checks_still_see_them(project, agent, claude, monkeypatch):
    token = "tok-" + "s3cr3t" * 30
    monkeypatch.setenv("AGENT_TOKEN", token)
    project.config('[agent]\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }')
    leak = {"output": f"{token} {KEY}", "tool_calls": [{"name": "t", "args": {token: KEY}}], "model": token}
    agent.reply = lambda body: Response(500, token) if body["input"] == "c" else leak
    claude.decide = lambda _: verdict(reason=f"saw {KEY}")
    project.cases(
        {"id": "a", "input": "a", "rubric": "Greets."},
        {"id": "b", "input": "b", "must_not_include": "tok-"},
        {"id": "c", "input": "c", "equals": "x"},
        {"id": "d", "input": "d", "equals": "x"},
    )
    printed = project("run", "-v", "--junit", "out.xml", code=1).output + project("grade", code=1).output
    assert project.sql("SELECT status FROM results WHERE case_id = 'b'") == [("fail",), ("fail",)]
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    for secret in ("s3cr3t", KEY):
        assert secret not in printed + json.dumps(claude.asked)
        assert secret.encode() not in stored


def test_odd_text_is_saved_and_shown_as_text(project, agent):
    project.cases(case("a"))
    agent.reply = lambda _: Response(
        200, r'{"output": "a \udc00 \u0000 \u001b[2J [bold]x", "tool_calls": [{"name": "t"}]}'
    )
    shown = project("run", "-v", code=0).stdout
    assert "a \ufffd \\x00 \\x1b[2J [bold]x" in shown
    assert "| t()" in shown


def test_a_locale_without_utf8_changes_nothing(project, agent):
    project.cases(case("注文"), case("grüß", must_include="返金"))
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out, err = project.spawn("run", "-v", env=env, encoding="utf-8").communicate()
    assert "1/2 pass" in out, err


def test_the_users_own_checks(project, agent):
    project.write(
        "mine.py",
        "def short(answer, case):\n    return len(answer['output']) < case['meta'], 'too long'\n"
        "def forgets(answer, case):\n    pass\n"
        "def crashes(answer, case):\n    raise KeyError('x')\n",
    )
    project.config("[checks]\n" + "".join(f'{name} = "mine:{name}"\n' for name in ("short", "forgets", "crashes")))
    cases = [("short", 9), ("short", 1), ("forgets", 0), ("crashes", 0)]
    project.cases(*(case(f"c{n}", checks=name, meta=limit) for n, (name, limit) in enumerate(cases)))
    assert "check failed: short: too long" in project("run", code=1).stdout
    assert [row[2] for row in project.sql(ROWS)] == ["pass", "fail", "error", "error"]
    project.write("mine.py", "")
    project("run", code=2)
    assert project.sql("SELECT count(*) FROM runs") == [(1,)]


def test_junit_keeps_fail_and_error_apart_and_quotes_no_answer(project, agent, claude):
    project.cases(
        {"id": "<a>", "input": "x", "rubric": "Greets."},
        {"id": "b", "input": "x", "equals": "y"},
        {"id": "c", "input": "boom", "equals": "y"},
        {"id": "d", "input": "x", "equals": "y", "known_failing": "later \x0b"},
        {"id": "e", "input": "x", "must_include": "private"},
    )
    agent.reply = lambda body: Response(500, "private") if body["input"] == "boom" else {"output": "private"}
    claude.decide = lambda _: verdict("fail", reason="it says private")
    project("run", "--junit", "out/junit.xml", code=1)
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "2", "1", "1"]
    assert b"private" not in ElementTree.tostring(suite)


def test_a_terminal_gets_a_progress_bar(project, agent):
    project.cases(case("a"))
    ours, theirs = os.openpty()
    with project.spawn("run", stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        drawn = b""
        while b"cases" not in drawn:
            drawn += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0


def test_a_short_lived_token_is_renewed_and_scrubbed(project, agent):
    project.write("token.sh", "echo noise >&2; echo >> calls; echo secret-$(wc -l < calls | tr -d ' ')")
    headers = 'headers = { Authorization = "Bearer {token}" }'
    project.config(f'[agent]\ntoken = "sh token.sh"\ntoken_lifetime = 0.000001\n{headers}')
    project.cases({"id": "a", "input": "x", "must_include": "secret"})
    agent.reply = lambda _: {"output": agent.requests[-1].headers["authorization"]}
    project("run", "--repeat", 2, code=0)
    assert [request.headers["authorization"] for request in agent.requests] == ["Bearer secret-2", "Bearer secret-3"]
    assert project.sql("SELECT DISTINCT output FROM answers") == [('"Bearer [scrubbed]"',)]
    project.config(f"[agent]\n{headers}")
    assert "go together" in project("run", code=2).stderr


def test_no_grade_exits_3_when_any_attempt_is_an_error(project, agent):
    project.cases(case("a", rubric="Greets."))
    replies = iter([{"output": "a"}, Response(500)])
    agent.reply = lambda _: next(replies)
    project("run", "--no-grade", "--repeat", 2, code=3)


def test_a_stray_space_hides_neither_a_forbidden_tool_nor_a_tag(project, agent):
    project.cases(case("a", must_not_call="lookup_order ", tags=" smoke"))
    assert "forbidden tool called: lookup_order" in project("run", "--set", "smoke", code=1).stdout


def test_keys_inside_the_agents_url_are_scrubbed(project, agent, monkeypatch):
    monkeypatch.setenv("AGENT_URL", agent.url.replace("//", "//me:password1@") + "/?api_key=query-key&lang=english")
    agent.reply = lambda _: {"output": f"a {agent.requests[0].headers['authorization']} query-key english"}
    project.cases(case("a"))
    project("run", code=0)
    assert project.sql("SELECT output FROM answers") == [('"a Basic [scrubbed] [scrubbed] english"',)]


def test_a_run_is_held_against_another_checkout_that_shares_its_database(project, agent, tmp_path):
    project.cases(case("a"))
    project("run", "--no-grade", code=0)
    with db.connect(find_project()) as history, runs.take(history, runs.open_runs(history)[0].id):
        other = project.spawn("grade", "--db", project.root / "evals/results.db", cwd=tmp_path)
        assert "another process is working on" in other.communicate(timeout=60)[1]
    assert "results.db" not in project.git("status", "--porcelain", "--untracked-files")


def test_a_regrade_does_not_pass_on_what_was_scrubbed(project, agent, claude):
    agent.reply = lambda body: {"output": f"a {KEY}"}
    project.cases(case("a", must_not_include="sk-ant"))
    project("run", code=1)
    project.cases(case("a", must_not_include="sk-ant", rubric="Greets."))
    assert "must_not_include fails on one of our keys" in project("grade", code=1).stdout
    project.cases(case("a", must_not_include=["sk-ant", "sorry"]))
    assert "cannot be checked" in project("grade", code=3).stdout


def test_a_phrase_is_found_inside_a_reply_that_is_json(project, agent):
    agent.reply = lambda body: {"output": {"parts": ['Say "a": I am unable\nto help']}}
    project.cases(case("a", must_include='say "a"', must_not_include="unable to help"))
    project("run", code=1)
    assert project.sql("SELECT reason FROM results") == [('forbidden phrase: "unable to help"',)]
