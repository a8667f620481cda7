"""The whole path: where a customer's text may go, and where it must not."""

import json
import os
import pty
import select
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from fakes.claude import verdict
from fakes.langfuse import turn
from tracegold.cases.model import Case
from tracegold.ops.hook.check import users_variables

TRACE = "a" * 32
EMAIL = "maria.gonzalez@gmail.com"
CLEAN = {"id": "hello", "input": "hello", "must_include": "hello"}
ILL = {"id": "ill", "input": "I have epilepsy. Can I fly?", "must_include": "fly"}
RECORD = {"first_name": "Anbuselvi", "medication": "Zyntrexa", "credit_score": 512, "status": "dispatched"}
NO_SMOKE = '[hook]\npaths = ["src"]\n'
KEEP = '[redact]\nsensitive = "keep"\n'


def lines(project, name="evals/cases.jsonl"):
    path = project.root / name
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def at_a_terminal(project, args, *answers):
    """Run a command, pressing a key at each of the (prompt, key) pairs. Returns its exit code and its screen."""
    ours, theirs = pty.openpty()
    job = project.spawn(*args, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    seen = 0
    waiting = list(answers)
    with suppress(OSError):
        while select.select([ours], [], [], 60)[0]:
            screen += os.read(ours, 65536)
            if waiting and waiting[0][0].encode() in screen[seen:]:
                seen = len(screen)
                os.write(ours, waiting.pop(0)[1].encode())
    os.close(ours)
    assert not waiting, screen.decode()
    return job.wait(60), screen.decode()


def export(project, asked, said, calls):
    rows = turn(TRACE, asked, said, calls=calls)
    for row in rows:
        if row["type"] == "TOOL":
            row["output"] = json.dumps(RECORD)
    project("export", "--from", project.write("../rows.jsonl", "\n".join(map(json.dumps, rows))), code=0)


@pytest.fixture
def pushed(project, tmp_path):
    """A project with a remote, whose pushes need no smoke run."""
    project.git("init", "-q", "--bare", tmp_path / "remote.git")
    project.git("remote", "add", "origin", tmp_path / "remote.git")
    project.config(NO_SMOKE)
    project.cases(CLEAN)
    project.publish = lambda: (project.commit(), project.git("push", "-q", "origin", "main"))
    project.publish()
    return project


@pytest.fixture
def judged(project, agent, claude):
    """A run in which the judge fails an answer, and quotes a customer's record."""
    agent.reply = lambda body: {"output": "It is on its way.", "tool_calls": [{"name": "find", "result": RECORD}]}
    claude.decide = lambda body: verdict("fail", reason=f"It never tells anbuselvi ({EMAIL}) when zyntrexa comes.")
    project.cases({"id": "refill", "input": "Where is it?", "rubric": "The reply gives a date."})
    project.first_run = project("run", code=1)
    return project


def test_yes_is_not_the_yes_to_a_fact_and_a_person_can_resume(project):
    export(project, "My abortion appointment was cancelled", "No idea.", [("find", {})])
    refused = project("promote", TRACE, "--must-call", "rebook", "--yes", code=1)
    assert "someone's health in input" in refused.stderr and lines(project) == []
    code, screen = at_a_terminal(project, ["promote", TRACE, "--resume"], ("] drop", "y"), ("] no", "y"))
    assert code == 0 and "⟦abortion⟧" in screen
    assert "abortion" not in lines(project)[0]["id"]
    project("redact", "--check", code=0)


def test_a_file_of_traces_that_was_saved_in_the_repository_stays_out_of_git(project):
    rows = json.dumps(turn(TRACE, "I am Helen Baker", "Hello Helen"))
    inside, outside = project.write("saved/trace [1].json", rows), project.write("../saved/trace.json", rows)
    said = project("export", "--from", inside, "--from", outside, code=0).stderr
    assert said.count("git now ignores it") == 1
    project.commit()
    assert "saved/" not in project.git("ls-files")
    assert list(outside.parent.iterdir()) == [outside]


def test_tool_results_need_a_yes_only_if_the_case_keeps_them(project):
    export(project, "Where is it?", "On its way.", [("find", {})])
    flags = ["promote", TRACE, "--must-call", "track", "--yes"]
    assert "finances in tool_results" in project(*flags, "--with-tool-results", code=1).stderr
    project(*flags, code=0)


@pytest.mark.parametrize("good", [True, False])
def test_no_check_or_id_is_drafted_from_a_fact(project, agent, good):
    right = "Your Zyntrexa, at a score of 512, was dispatched."
    args = {"medication": "Zyntrexa"}
    export(project, "Send my Zyntrexa, says the midwife", right if good else "Hm.", [("find", args)])
    agent.reply = lambda body: {"output": right, "tool_calls": [{"name": "find", "args": args, "result": RECORD}]}
    project.config(KEEP)
    project("promote", TRACE, "--yes", *["--good"] * good, code=0)
    (case,) = lines(project)
    assert case["must_include"] == ["dispatched"]
    assert not any(word in json.dumps([case["id"], case.get("must_call")]).lower() for word in ("zyntrexa", "midwife"))


def test_import_leaves_out_what_has_no_yes(project):
    project.write(
        "../rows.csv", "input,expected,diagnosis\nHi there,Hello,\nCan I fly?,Yes,gout\nAnd dive?,No,angina\n"
    )
    refused = project("import", "../rows.csv", code=1)
    assert "someone's health in meta" in refused.stderr and "gout" not in refused.output
    assert len(lines(project)) == 1
    keys = [("one by one", "o"), ("] no", "y"), ("] no", "n")]
    code, screen = at_a_terminal(project, ["import", "../rows.csv"], *keys)
    assert code == 1 and "⟦gout⟧" in screen
    assert [case["input"] for case in lines(project)] == ["Hi there", "Can I fly?"]
    project("redact", "--check", code=0)


def test_a_label_with_a_fact_needs_a_yes(judged):
    judged("review", "refill", "--verdict", "pass", code=0)
    assert "in tool_calls" in judged("review", "--export", code=1).stderr
    assert lines(judged, "evals/labels.jsonl") == []
    assert at_a_terminal(judged, ["review", "--export"], ("] no", "y"))[0] == 0
    assert len(lines(judged, "evals/labels.jsonl")) == 1
    judged("redact", "--check", code=0)


def test_a_yes_clears_the_hook_changes_no_case_and_lapses_with_its_field(pushed):
    pushed.cases(CLEAN, ILL)
    pushed.commit()
    assert "redact --approve" in pushed("hook", code=1).stderr
    assert "epilepsy" not in pushed("redact", "--check", code=1).output
    assert json.loads(pushed("redact", "--check", "--json", code=1).stdout)[0]["kind"] == "health"
    pushed("redact", "--approve", input="y\n", code=2)
    assert at_a_terminal(pushed, ["redact", "--approve"], ("] no", "y"))[0] == 0
    assert lines(pushed)[1] == ILL
    pushed.commit()
    pushed("hook", code=0)
    pushed.cases(Case.read(ILL | {"must_include": "yes"}, "").to_json())
    pushed("redact", "--check", code=0)
    pushed.cases(ILL | {"input": "I have epilepsy and I owe $9000"})
    pushed("redact", "--check", code=1)


def test_a_fact_that_the_remote_has_blocks_no_push(pushed):
    pushed.cases(ILL)
    pushed.publish()
    pushed.cases(ILL | {"tags": ["air"]}, CLEAN)
    pushed.commit()
    pushed("hook", code=0)


def test_the_check_reads_source_and_says_what_it_looked_for(project):
    source = {"trace_id": TRACE, "kept": [EMAIL], "stand_ins": ["ilaric.marlgate@example.com"]}
    project.cases(CLEAN | {"input": f"hello {EMAIL}", "source": source})
    assert "Looked for names" in project("redact", "--check", code=0).stderr
    project.cases(CLEAN | {"source": source})
    assert (
        project("redact", "--check", code=1).stdout
        == "evals/cases.jsonl:1: source.kept: email (ma..., 24 characters)\n"
    )


@pytest.mark.parametrize(
    "name",
    [".tracegold/traces.db", ".tracegold/key", ".tracegold/drafts/a.json", "evals/results.db-wal", "evals/report.html"],
)
def test_a_private_file_blocks_a_push_even_if_a_later_commit_removes_it(pushed, name):
    path = pushed.write(name, "x")
    added = pushed.commit()
    path.unlink()
    pushed.commit()
    assert f"{added:.7} {name}" in pushed("hook", code=1).stderr


def test_a_private_file_on_the_remote_blocks_until_it_is_untracked(pushed):
    path = pushed.write("evals/results.db", "x")
    pushed.publish()
    pushed.commit()
    assert "git rm --cached" in pushed("hook", code=1).stderr
    path.unlink()
    pushed.commit()
    pushed("hook", code=0)


@pytest.mark.parametrize(("text", "code"), [(f"Write to {EMAIL}", 1), ("Where is order 88213?", 0)])
def test_an_imported_file_blocks_a_push_if_it_holds_personal_data(pushed, text, code):
    pushed("import", pushed.write("data/old [1].csv", f"input,expected\n{text},Done\n"), code=0)
    pushed.commit()
    said = pushed("hook", code=code).output
    assert ("imported from data/old [1].csv" in said) == bool(code) and EMAIL not in said


def test_the_history_and_the_report_are_closed_to_others(judged):
    history = judged.root / "evals/results.db"
    report = judged.root / "evals/report.html"
    judged("report", code=0)
    assert not (history.stat().st_mode | report.stat().st_mode) & 0o007
    history.chmod(0o644)
    report.chmod(0o644)
    with closing(sqlite3.connect(history)) as reader:
        reader.execute("SELECT * FROM results").fetchall()
        judged("report", code=0)
        assert [
            path.stat().st_mode & 0o777 for path in [report, *history.parent.glob("results.db-[ws]*"), history]
        ] == [0o600] * 4
    history.chmod(0o640)
    judged("history", code=0)
    assert history.stat().st_mode & 0o777 == 0o640


def test_a_judges_reason_is_masked_in_a_log_and_whole_at_a_terminal(judged):
    assert "It never tells <NAME_1> (<EMAIL_1>) when <SENSITIVE> comes." in judged.first_run.stdout
    assert EMAIL in at_a_terminal(judged, ["run"])[1]


def test_a_run_that_prints_no_reason_does_not_load_the_redactor(project, agent):
    project.cases(CLEAN, CLEAN | {"id": "fails", "must_include": "bye"})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tracegold", "run"], capture_output=True, text=True
    )
    assert "FAIL fails" in done.stdout and "tracegold.redact" not in done.stderr


@pytest.mark.parametrize("cut", ["[:30]", "[9:25]"])
def test_part_of_a_secret_is_scrubbed_from_a_checks_reason(project, agent, monkeypatch, cut):
    token = "tok_9fQ2xLm47ZpWc81VbN5kRt30YhUe6s"
    monkeypatch.setenv("AGENT_TOKEN", token)
    agent.reply = lambda body: {"output": token}
    project.write("mine.py", f"def short(answer, case):\n    return False, 'got ' + answer['output']{cut} + '!'\n")
    project.config('[agent]\nheaders = {Authorization = "Bearer ${AGENT_TOKEN}"}\n[checks]\nshort = "mine:short"\n')
    project.cases({"id": "a", "input": "x", "checks": "short"})
    assert "got [scrubbed]!" in project("run", code=1).stdout


def test_only_pre_commits_own_environment_leaves_the_path(monkeypatch):
    def path_under(prefix):
        monkeypatch.setattr(sys, "prefix", prefix)
        return users_variables({"PRE_COMMIT": "1", "VIRTUAL_ENV": prefix, "PATH": f"{prefix}/bin:/usr/bin"})["PATH"]

    assert path_under("/cache/repo1/py_env-python3") == "/usr/bin"
    assert path_under("/app/.venv") == "/app/.venv/bin:/usr/bin"


def test_an_imported_file_is_known_though_its_name_was_redacted(pushed):
    rows = f"input,expected\nI am {EMAIL},Done\n"
    pushed.write("staff.csv", rows)
    pushed("import", pushed.write("../Maria Garcia tickets.csv", rows), code=0)
    assert "Garcia" not in (pushed.root / "evals/cases.jsonl").read_text()
    pushed.commit()
    pushed("hook", code=0)
    pushed.write("data/Maria Garcia tickets.csv", rows)
    pushed.commit()
    assert "imported from data/Maria Garcia tickets.csv" in pushed("hook", code=1).output
