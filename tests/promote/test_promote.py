"""`promote` without a terminal: the proof, and what is written."""

import errno
import json
import os
import sqlite3
from contextlib import closing

import pytest

from fakes.claude import sections, verdict
from fakes.langfuse import RECORDED, Langfuse
from fakes.server import Response
from promoted import ASKED, REFUND, TRACE, assert_clean, bug, cases, replying, store


def test_a_pasted_url_becomes_a_proven_case_that_runs(project, serve, fixed):
    langfuse = serve(Langfuse(bug())).use()
    shown = project("promote", f"{langfuse.url}/project/p/traces/{TRACE}?observation=1", "--yes", code=0)
    (case,) = cases(project)
    assert (case["id"], case["must_call"]) == ("create-refund-nhzg", ["create_refund"])
    assert case["source"]["trace_id"] == TRACE
    assert [request.json["input"] for request in fixed.requests] == [case["input"]] * 3
    assert "the recorded answer fails: tool not called: create_refund" in shown.stdout
    assert "the agent now passes" in shown.stdout
    assert all(f"«{stand_in}»" in shown.stdout for stand_in in case["source"]["stand_ins"] if "@" in stand_in)
    assert_clean(case, shown.output)
    project("run", code=0)


def test_the_agent_is_started_once_for_several_traces(project):
    store(project, *bug(), *bug("b" * 32))
    project.write("agent.py", "open('starts', 'a').write('x')\ndef answer(text): return 'I refunded it.'")
    project.config('[agent]\npython = "agent:answer"\nreset = "printf x >> resets"')
    project("promote", TRACE, "b" * 32, "--must-include", "refunded", "--yes", code=0)
    assert [(project.root / name).read_text() for name in ("starts", "resets")] == ["x", "xx" * 3]


def test_a_case_that_the_bug_passes_is_refused_before_the_agent_is_asked(stored, fixed):
    shown = stored("promote", TRACE, "--must-call", "lookup_order", "--yes", code=1)
    assert "would not have caught the bug" in shown.stderr
    assert (cases(stored), fixed.requests) == ([], [])


def test_an_agent_that_still_fails_is_refused_and_the_draft_can_be_picked_up(stored, agent):
    replying(agent, "No such order.", "lookup_order")
    call = '{"name": "create_refund", "args": {"order_id": "88213"}}'
    shown = stored("promote", TRACE, "--id", "late", "--must-call", call, "--yes", code=1)
    draft = (stored.root / f".tracegold/drafts/{TRACE}.json").read_text()
    stand_in = json.loads(draft)["must_call"][0]["args"]["order_id"]
    assert "No such order." in shown.stdout
    assert f"--replace {stand_in}=FIXTURE" in shown.stderr
    assert cases(stored) == []
    assert_clean(draft, shown.output)

    replying(agent, "Done.", {"name": "create_refund", "args": {"order_id": "50317"}})
    stored("promote", TRACE, "--resume", "--replace", f"{stand_in}=50317", "--yes", code=0)
    (case,) = cases(stored)
    assert (case["id"], case["must_call"]) == ("late", [{"name": "create_refund", "args": {"order_id": "50317"}}])
    assert "Order 50317" in case["input"]
    assert "no kept draft" in stored("promote", TRACE, "--resume", "--yes", code=2).stderr


def test_a_draft_follows_new_flags(stored, agent):
    call = '{"name": "create_refund", "args": {"order_id": "88213"}}'
    stored("promote", TRACE, "--must-call", call, "--replace", "88213=50317", "--yes", code=1)
    flags = ("--replace", "88213=41822", "--keep", "maria.okonkwo@gmail.com", "--no-verify")
    stored("promote", TRACE, "--resume", *flags, "--yes", code=0)
    (case,) = cases(stored)
    assert case["must_call"][0]["args"] == {"order_id": "41822"}
    assert ("Order 41822" in case["input"], "(maria.okonkwo@gmail.com," in case["input"]) == (True, True)


def test_known_failing_names_the_rubric_too_if_it_fails(stored, agent, claude):
    claude.decide = lambda params: verdict("fail")
    replying(agent, "No.")
    stored("promote", TRACE, "--known-failing", "later", "--yes", *REFUND, "--rubric", "The reply names a sum.", code=0)
    assert cases(stored)[0]["known_failing_checks"] == ["must_call", "rubric"]


def test_known_failing_adds_the_case_but_never_excuses_an_error(stored, agent):
    flags = ("promote", TRACE, "--known-failing", "no refund tool yet", "--yes")
    stored(*flags, code=2)
    assert agent.requests == []
    agent.reply = lambda body: Response(500, "oops")
    assert "proves nothing" in stored(*flags, *REFUND, code=3).stderr
    replying(agent, "No.")
    stored(*flags, *REFUND, code=0)
    (case,) = cases(stored)
    assert (case["known_failing"], case["known_failing_checks"]) == ("no refund tool yet", ["must_call"])


def test_an_agent_that_is_down_is_not_taken_for_no_agent(stored, monkeypatch):
    from fakes.server import Server

    with Server(lambda request: {}) as gone:
        monkeypatch.setenv("AGENT_URL", gone.url)
    assert "--no-verify" in stored("promote", TRACE, *REFUND, "--yes", code=3).stderr
    assert cases(stored) == []
    assert "not verified" in stored("promote", TRACE, "--resume", "--no-verify", "--yes", code=0).stdout


def test_without_an_agent_there_is_nothing_to_draft_from(stored):
    assert "--must-call" in stored("promote", TRACE, "--yes", code=2).stderr


@pytest.mark.parametrize(("flags", "code"), [(["--dry-run", "--yes"], 0), (["--dry-run"], 0), ([], 2)])
def test_nothing_is_sent_or_written_without_consent(stored, fixed, claude, flags, code):
    shown = stored("promote", TRACE, "--rubric", "The reply states the refunded amount.", *flags, code=code)
    assert "nothing was sent" in shown.stderr
    assert (fixed.requests, claude.requests, (stored.root / "evals").exists()) == ([], [], False)


def test_a_used_id_and_a_bad_flag_are_found_before_the_agent_is_asked(stored, fixed):
    stored.cases({"id": "late", "input": "x", "must_call": "y"})
    assert "already used at evals/cases.jsonl:1" in stored("promote", TRACE, "--id", "late", "--yes", code=2).stderr
    for flags in [
        ("--must-call", '{"name": "88213"'),
        ("--replace", "Okonkwo"),
        ("--tag", " "),
        ("other", "--id", "x"),
    ]:
        assert_clean(stored("promote", TRACE, *flags, "--yes", code=2).output)
    assert fixed.requests == []


def test_a_crash_proves_nothing_unless_the_user_says_to_go_on(project, fixed):
    root, *_ = bug()
    store(project, root | {"output": None, "level": "ERROR", "statusMessage": "KeyError: maria.okonkwo@gmail.com"})
    shown = project("promote", TRACE, "--must-include", "refunded", "--yes", code=1)
    assert "--unproven" in shown.stderr
    assert_clean(shown.output)
    assert cases(project) == []
    assert "unproven" in project("promote", TRACE, "--unproven", "--yes", code=0).stdout
    assert cases(project)[0]["must_call"] == ["lookup_order", "create_refund"]


def test_what_a_trace_does_not_hold_is_not_a_failure(project):
    root, tool, _ = bug()
    store(project, root | {"output": None}, tool, bug("b" * 32)[0])
    shown = project("promote", TRACE, "--must-include", "refunded", "--yes", code=1)
    assert "does not hold the reply" in shown.stderr
    for flags in [("--must-not-call", "create_refund"), ("--max-tool-calls", "0"), ("--good", *REFUND)]:
        assert "does not show which tools" in project("promote", "b" * 32, *flags, "--yes", code=1).stderr
    project("promote", TRACE, *REFUND, "--yes", code=0)


def test_a_bug_with_no_tool_activity_fails_must_call_as_in_a_run(project, fixed):
    store(project, bug()[0])
    assert "no tool activity" in project("promote", TRACE, *REFUND, "--yes", code=0).stdout
    project("promote", TRACE, "--yes", code=0)
    assert (cases(project)[1]["must_call"], cases(project)[1]["must_include"]) == (["create_refund"], ["18.00"])


def test_a_trace_without_input_is_refused(project):
    store(project, bug()[0] | {"input": None})
    assert "holds no input" in project("promote", TRACE, *REFUND, "--yes", code=1).stderr


def test_an_unjudged_rubric_proves_nothing(stored, fixed):
    rubric = ("--rubric", "The reply states the refunded amount.")
    assert "not judged" in stored("promote", TRACE, *rubric, "--yes", code=1).stderr
    assert "not judged" in stored("promote", TRACE, *rubric, "--must-call", "lookup_order", "--yes", code=1).stderr
    assert (cases(stored), fixed.requests) == ([], [])
    assert "the rubric was not judged" in stored("promote", TRACE, *rubric, *REFUND, "--yes", code=0).stdout


def test_the_judge_calls_of_one_command_are_one_job(stored, fixed, claude):
    other = "b" * 32
    store(stored, *bug(other, asked="My kettle never came."))
    stored("promote", TRACE, other, "--rubric", "The reply states the refund's amount.", *REFUND, "--yes", code=0)
    with closing(sqlite3.connect(stored.root / "evals/results.db")) as db:
        assert db.execute("SELECT count(*), count(DISTINCT job) FROM judge_calls").fetchone() == (2, 1)


def test_a_judge_that_answers_in_prose_proves_nothing(stored, claude):
    claude.decide = lambda params: "It fails."
    stored("promote", TRACE, "--rubric", "The reply states the refunded amount.", "--yes", code=3)
    assert cases(stored) == []


def test_a_rubric_is_drafted_from_redacted_text_and_then_proven(project, agent, claude):
    store(project, *bug(said="Maria, parcels do go missing now and then.", calls=()))
    replying(agent, "Maria Okonkwo, we will send a new one.")  # As a backend that knows the customer might.

    def decide(params):
        read = sections(params)
        if "right_answer" in read:
            return {"rubric": "The reply offers Maria Okonkwo a replacement."}
        return verdict("pass" if "new one" in read["answer"] else "fail")

    claude.decide = decide
    shown = project("promote", TRACE, "--yes", code=0)
    (case,) = cases(project)
    assert case["rubric"].endswith("a replacement.")
    assert len(agent.requests) == 3
    assert_clean(case, claude.asked, shown.output)


def test_a_drafted_rubric_that_the_bug_meets_is_refused(project, agent, claude):
    store(project, *bug(said="Parcels do go missing.", calls=()))
    replying(agent, "Deliveries get lost.")
    drafted = {"rubric": "The reply mentions the lost parcel."}
    claude.decide = lambda params: drafted if "right_answer" in sections(params) else verdict()
    project("promote", TRACE, "--yes", code=1)
    assert cases(project) == []


@pytest.mark.parametrize("on_nothing", ["fail", "pass"])
def test_a_good_traces_rubric_must_be_able_to_fail(project, claude, on_nothing):
    store(project, *bug(said="Which item was it?", calls=()))
    drafted = {"rubric": "The reply asks which item is meant."}

    def decide(params):
        read = sections(params)
        return drafted if "right_answer" in read else verdict("pass" if "item" in read["answer"] else on_nothing)

    claude.decide = decide
    project("promote", TRACE, "--good", "--yes", code=0)
    assert cases(project)[0].get("rubric") == (drafted["rubric"] if on_nothing == "fail" else None)


def test_a_good_trace_with_neither_tools_nor_figures_is_held_to_a_word(project):
    store(project, bug(said="Maria, your order gets a replacement.")[0])
    assert "rests on one word" in project("promote", TRACE, "--good", "--yes", code=0).stdout
    assert cases(project)[0]["must_include"] == ["replacement"]


def test_a_reply_that_equals_the_bug_drafts_nothing(project, agent, claude):
    store(project, *bug(said="Please wait.", calls=()))
    replying(agent, "Please wait.")
    assert "answers as it did" in project("promote", TRACE, "--yes", code=1).stderr
    assert claude.requests == []


def test_a_check_on_a_value_of_the_test_backend_says_why_it_fails(stored, agent):
    replying(agent, "Write to tom.baker@gmail.com.")
    flags = ("promote", TRACE, "--must-include", "tom.baker@gmail.com", "--yes")
    assert "--keep" in stored(*flags, code=1).stderr
    stored(*flags, "--keep", "tom.baker@gmail.com", code=0)
    stored("run", code=0)
    stored("redact", "--check", code=0)


def test_fixtures_are_offered_and_taken_by_name(stored):
    stored.config('[redact.fixtures]\norder_id = { lost = "50317" }\nuser_id = { vip = "u-1" }')
    shown = stored("promote", TRACE, "--dry-run", code=0).stdout
    assert ("=50317 (lost)" in shown, "vip" in shown) == (True, False)
    shown = stored("promote", TRACE, *REFUND, "--replace", "88213=lost", "--replace", "1234567=9", "--yes", code=0)
    assert "Order 50317 never" in cases(stored)[0]["input"]
    assert ("unmapped" in shown.stdout, "found nothing to point at 9" in shown.stdout) == (False, True)


def test_good_keeps_history_and_tool_results(project):
    store(
        project,
        *bug("a" * 32, ASKED, "Shall I look?", calls=(), sessionId="s", at="2027-01-01T10:00:00Z"),
        *bug(TRACE, "Yes please.", "It has shipped.", sessionId="s", at="2027-01-01T10:01:00Z"),
    )
    project("promote", TRACE, "--good", *REFUND, "--yes", code=1)
    project("promote", TRACE, "--good", "--with-tool-results", "--yes", code=0)
    (case,) = cases(project)
    args = case["must_call"][0]["args"]
    assert [turn["role"] for turn in case["history"]] == ["user", "assistant"]
    assert args["order_id"] in case["history"][0]["content"]
    assert case["tool_results"] == [{"name": "lookup_order", "args": args, "result": {"ok": True}}]
    assert case["source"]["date"] == "2027-01-01"
    assert_clean(case)


def test_several_traces_and_a_near_duplicate(project):
    store(project, *bug(), *bug("b" * 32, ASKED.replace("88213", "70144").replace("Maria", "Helen")))
    shown = project("promote", TRACE, "missing", "b" * 32, *REFUND, "--yes", code=2)
    assert [case["id"] for case in cases(project)] == ["create-refund-nhzg", "create-refund-vbdz"]
    assert "duplicate of the case create-refund-nhzg." in shown.stdout


def test_every_recorded_trace_that_went_well_can_be_promoted(project):
    project("export", "--from", RECORDED / "observations.jsonl")
    traces = [json.loads(line) for line in project("traces", "--all", "--json").stdout.splitlines()]
    whole = [t["trace_id"] for t in traces if t["input"] and t["output"] and t["tool_calls"] is not None]
    project("promote", *whole, "--good", "--with-tool-results", "--yes", code=0)
    assert len(cases(project)) == len(whole) >= 40
    assert [value for value in ("A-1002", "R-501", "Marta") if value in json.dumps(cases(project))] == []
    project("redact", "--check", code=0)


def test_promotes_at_once_leave_other_lines_as_they_were(stored):
    before = b'\xef\xbb\xbf{"id":"a",  "input":"x","must_call":"y"}\r\n\r\n{"id":"b","input":"z","must_call":"y"}'
    path = stored.write("evals/cases.jsonl", before)
    jobs = [stored.spawn("promote", TRACE, "--id", name, *REFUND, "--yes") for name in ("one", "two", "two")]
    for job in jobs:
        job.communicate()
    assert sorted(job.returncode for job in jobs) == [0, 0, 2]
    assert path.read_bytes().startswith(before)
    assert sorted(json.loads(line)["id"] for line in path.read_bytes()[len(before) :].split(b"\r\n") if line) == [
        "one",
        "two",
    ]


def test_a_suggested_id_that_was_taken_meanwhile_is_numbered(stored, agent):
    def reply(body):
        stored.cases({"id": "create-refund-nhzg", "input": "x", "must_call": "y"})
        return {"output": "Done.", "tool_calls": [{"name": "create_refund"}]}

    agent.reply = reply
    assert "added create-refund-nhzg-2 " in stored("promote", TRACE, *REFUND, "--yes", code=0).stdout


def test_a_full_disk_leaves_the_file_whole(stored, monkeypatch):
    stored("promote", TRACE, "--id", "first", *REFUND, "--yes", code=0)

    def full(_handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    stored("promote", TRACE, "--id", "second", *REFUND, "--yes", code=3)
    assert [case["id"] for case in cases(stored)] == ["first"]
    assert [path.name for path in (stored.root / "evals").iterdir()] == ["cases.jsonl"]
