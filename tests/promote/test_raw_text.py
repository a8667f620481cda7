"""Where a trace's raw text must never get to, and how its stand-ins are shown."""

import json
import os

import pytest

from promoted import REFUND, TRACE, assert_clean, bug, cases, replying, store


def test_a_name_that_may_be_the_subject_is_pointed_out(project, fixed):
    store(project, *bug(asked="I'm Maria Okonkwo. Is the book by Peter Novak in order 88213?"))
    shown = " ".join(project("promote", TRACE, "--yes", *REFUND, code=0).stdout.split())
    (case,) = cases(project)
    given, family = case["input"].split()[7:9]
    assert f"note {given}, {family}: a replaced name is in no identity field and no tool call" in shown


def test_every_flag_is_redacted_and_the_check_is_quiet_without_the_key(stored, claude, agent):
    agent.reply = lambda body: {"output": body["input"], "tool_calls": [{"name": "create_refund"}]}
    flags = ["--id", "okonkwo-88213", "--tag", "order-88213", "--note", "Call Maria on +1 415 555 2671", *REFUND]
    flags += ["--rubric", "The reply names 88213 to Maria Okonkwo.", "--expected", "Sent to maria.okonkwo@gmail.com"]
    flags += ["--must-include", "88213", "--must-not-include", "Sorry Maria"]
    shown = stored("promote", TRACE, *flags, "--yes", code=0)
    (case,) = cases(stored)
    assert case["must_include"][0] in case["input"]
    assert claude.asked
    assert_clean(case, shown.output, claude.asked, [request.json for request in agent.requests])
    stored.commit()
    stored.git("clone", "-q", ".", "../clone")
    os.chdir("../clone")
    stored("redact", "--check", code=0)
    stored("lint", code=0)


def test_only_a_replacement_is_shown_as_one(project):
    store(project, *bug(asked="My «kettle» broke.\x1b[2J", said="No.", calls=()))
    assert 'My "kettle" broke.\\x1b[2J' in project("promote", TRACE, "--dry-run", code=0).stdout


def test_a_label_that_only_looks_like_an_id_stays(stored):
    stored("promote", TRACE, "--id", "BUG-4410", "--tag", "OPS-7731", *REFUND, "--yes", code=0)
    assert [(case["id"], case["tags"]) for case in cases(stored)] == [("BUG-4410", ["OPS-7731"])]
    stored("redact", "--check", code=0)


@pytest.mark.parametrize(("asked", "stays"), [("It cost $4410.", True), ("Where is order 4410?", False)])
def test_a_number_in_a_label_goes_only_if_it_is_the_customers(project, asked, stays):
    store(project, *bug(asked=asked))
    project("promote", TRACE, "--id", "BUG-4410", *REFUND, "--yes", code=0)
    assert (cases(project)[0]["id"] == "BUG-4410") is stays


def test_the_traces_own_fields_are_learnt(project):
    store(project, *bug(asked="this is zorblat, any news?", said="no", calls=(), metadata={"customer_name": "Zorblat"}))
    project("promote", TRACE, *REFUND, "--yes", code=0)
    assert "zorblat" not in json.dumps(cases(project)).lower()


PROFILE = {"first_name": "Hope", "last_name": "Green", "loyalty_id": "KX77Q"}
GREETING = "hope green, you are KX77Q."


def in_an_argument():
    return [bug()[0] | {"input": json.dumps({"kwargs": {"question": GREETING, **PROFILE}})}]


def in_an_earlier_tool_message():
    turns = [("user", "Who am I?"), ("tool", json.dumps(PROFILE)), ("assistant", GREETING), ("user", "Refund me.")]
    return [bug()[0] | {"input": json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]})}]


def in_an_earlier_trace():
    root, tool, _ = bug("a" * 32, "Who am I?", GREETING, sessionId="s", at="2027-01-01T10:00:00Z")
    later = bug(TRACE, "Refund me.", "No.", sessionId="s", at="2027-01-01T10:01:00Z")
    return [root, tool | {"output": json.dumps(PROFILE)}, *later]


@pytest.mark.parametrize("rows", [in_an_argument, in_an_earlier_tool_message, in_an_earlier_trace])
def test_a_value_that_is_plain_only_outside_the_case_is_replaced(project, rows):
    store(project, *rows())
    shown = project("promote", TRACE, *REFUND, "--yes", code=0)
    written = (json.dumps(cases(project)) + shown.output).lower()
    assert [word for word in ("you are", "hope", "green", "kx77q") if word in written] == ["you are"]


def test_a_known_value_cannot_hide_in_a_field_that_the_redactor_spares(project):
    store(
        project,
        *bug(asked="My order is ORD-882130.", calls=[("get", {"order_id": "ORD-882130", "type": "ORD-882130"})]),
    )
    shown = project("promote", TRACE, *REFUND, "--with-tool-results", "--yes", code=0)
    assert "882130" not in json.dumps(cases(project)) + shown.output


def test_a_stand_in_in_a_flag_means_the_same_value(stored):
    stand_in = json.loads(stored("promote", TRACE, "--good", "--dry-run").stdout.splitlines()[-1])["input"].split()[-3]
    assert "would not have" in stored("promote", TRACE, "--must-include", stand_in, "--yes", code=1).stderr
    assert "would not have" in stored("promote", TRACE, "--resume", "--yes", code=1).stderr


def test_an_ambiguous_prefix_shows_no_raw_text(project):
    store(project, *bug(), *bug(TRACE[:8] + "0" * 24))
    shown = project("promote", TRACE[:8], *REFUND, "--yes", code=2)
    assert TRACE in shown.stderr
    assert_clean(shown.output)


def test_a_value_that_only_the_live_reply_gives_away_is_replaced_too(project, agent):
    store(project, *bug(asked="any news for zorblat?", said="No.", calls=()))
    replying(agent, "Sent.", {"name": "notify", "args": {"username": "zorblat"}})
    assert "one more personal value" in project("promote", TRACE, "--yes", code=0).stdout
    assert ("zorblat" in json.dumps(cases(project)), len(agent.requests)) == (False, 3)


@pytest.mark.parametrize("flag", ["--must-not-include", "--must-include"])
def test_a_check_may_not_hold_a_part_of_a_replaced_secret(project, flag):
    store(project, *bug(asked="My password is hunter2Secret99xq. Why can't I sign in?", said="No idea.", calls=()))
    said = project("promote", TRACE, *REFUND, flag, "hunter2Secret", "--no-verify", "--yes", code=2).stderr
    assert "a part of the secret that is replaced" in said
    assert cases(project) == []


def test_a_stand_in_is_marked_in_each_spelling(project):
    asked = "my name is john whitaker, born 4 March 1985."
    call = ("find_customer", {"name": "JOHN WHITAKER", "dob": "1985-03-04"})
    store(project, *bug(asked=asked, said="Thanks, John Whitaker.", calls=(call,)))
    shown = " ".join(project("promote", TRACE, "--dry-run", code=0).stdout.split())
    assert "my name is «" in shown and "», born «" in shown
    assert '{"name": "«' in shown and '"dob": "«' in shown
