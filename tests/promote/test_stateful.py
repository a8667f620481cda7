"""`promote` on an agent that signs customers in and asks before it writes. benchmarks/proofs.py is the long form."""

import itertools
import json
import os
import shutil

import pytest

from fakes import hire
from fakes.langfuse import turn
from promoted import cases

EACH = '[agent]\npython = "hire:answer"\nturns = "each"\n'
REPLAY = f"{EACH}replay = true\n"
TRACE = "a" * 32


def store(project, rows):
    project("export", "--from", project.write("../rows.jsonl", "\n".join(map(json.dumps, rows))), code=0)


def passed(project, bugs):
    os.environ.update(HIRE_BUGS=bugs, HIRE_SLIPS="0")
    project("run", "--no-confirm")
    rows = project.sql("SELECT case_id, passed FROM results ORDER BY rowid DESC LIMIT ?", len(cases(project)))
    return {case_id for case_id, passed in rows if passed}


@pytest.fixture
def traced(project):
    """Store a conversation for each bug, and return the id of the trace in which it shows."""
    shutil.copy(hire.__file__, project.root)
    project.config(REPLAY)

    def trace(*bugs):
        sessions = [hire.traces(hire.BUGS[bug][0], number, [bug]) for number, bug in enumerate(bugs)]
        store(project, [row for _, rows in sessions for row in rows])
        return [ids[hire.BUGS[bug][1]] for bug, (ids, _) in zip(bugs, sessions, strict=True)]

    return trace


@pytest.mark.parametrize(("config", "hidden"), [(REPLAY, ""), (EACH, ""), (EACH, "1")])
def test_no_unfixed_bug_is_proven(project, traced, config, hidden):
    bugs = ["wrong_reason", "wrong_tool", "extra_item", "wrong_price", "guesses_status", "wrong_policy"]
    ids = traced(*bugs)
    project.config(config)
    os.environ.update(HIRE_BUGS=" ".join(bugs), HIRE_SLIPS="0.1", HIRE_HIDES_RESULTS=hidden)
    project("promote", *ids, "--yes", code=1)
    assert cases(project) == []


def test_each_fixed_bug_becomes_a_case_that_fails_when_it_is_back(project, traced):
    ids = traced(*hire.BUGS)
    os.environ["HIRE_SLIPS"] = "0.1"
    project("promote", *ids, "--yes", code=0)
    made = dict(zip(hire.BUGS, (case["id"] for case in cases(project)), strict=True))
    assert passed(project, "") == set(made.values())
    assert passed(project, "deaf") == set()
    for together in (
        ["wrong_reason", "wrong_tool", "extra_item", "wrong_price", "guesses_status", "wrong_policy"],
        ["no_yes", "wrong_days", "gives_up"],
        ["forgets_write"],
        ["writes_twice"],
    ):
        assert passed(project, " ".join(together)).isdisjoint(made[bug] for bug in together)
    written = json.dumps(cases(project))
    values = [value for number in range(len(ids)) for value in hire.personal_values(hire.customer(number))]
    assert [value for value in values if value in written] == []


def test_a_dropped_argument_and_a_second_write_are_named_in_the_check(project, traced):
    ids, rows = hire.traces("extend", 5, ["waives_fee"])
    store(project, rows)
    project("promote", ids[2], *traced("writes_twice"), "--yes", code=0)
    (waived,), (doubled,) = (case["must_call"] for case in cases(project))
    assert (waived["without"], doubled["at_most"]) == (["waive_fee"], 1)
    assert [len(passed(project, bugs)) for bugs in ("", "waives_fee writes_twice")] == [2, 0]


def test_a_conversation_that_made_no_call_still_keeps_the_agent_from_its_tools(project):
    ids, rows = hire.traces("status", 2, ["deaf"])
    shutil.copy(hire.__file__, project.root)
    project.config(REPLAY)
    store(project, rows)
    project("promote", ids[0], "--yes", code=0)
    project("run", code=0)
    [(calls,)] = project.sql("SELECT tool_calls FROM answers")
    assert [(call["name"], call.get("missed")) for call in json.loads(calls)] == [("sign_in", True)]


def test_good_turns_hold_the_agent_to_its_arguments_and_its_yes(project, traced):
    ids, rows = hire.traces("return", 1)
    store(project, rows)
    project("promote", *ids, "--good", "--yes", code=0)
    _, asks, writes = cases(project)
    assert asks["must_not_call"] == ["check_in_items"]
    assert [each.get("must_not_call") for each in writes["history"][::2]] == [["check_in_items"]] * 2
    assert [call["name"] for call in writes["tool_results"]] == ["sign_in", "get_hire", "check_in_items"]
    assert writes["id"] not in passed(project, "extra_item")
    assert passed(project, "deaf") == set()


def test_a_refusal_names_the_call_the_value_and_replay(project, traced):
    (trace,) = traced("no_yes")
    project.config(EACH)
    for flags in [(), ("--must-not-call", "cancel_hire")]:
        said = project("promote", trace, *flags, "--yes", code=1).stderr
        assert 'in turn 1, sign_in({"email": "' in said
        assert "made-up values: email " in said
        assert "replay = true" in said


def test_an_agent_that_was_not_given_the_earlier_turns_proves_nothing(project, traced):
    (trace,) = traced("no_yes")
    project.write("whole.py", "import hire\ndef answer(text, session, history): return hire.answer(text, session)")
    project.config('[agent]\npython = "whole:answer"\nreplay = true')
    assert 'turns = "each"' in project("promote", trace, "--yes", code=1).stderr


def test_a_missed_call_is_shown_and_can_be_given_a_result(project, traced):
    (trace,) = traced("guesses_status")
    assert "no result for get_hire(" in project("promote", trace, "--yes", code=0).stdout
    project("promote", trace, "--tool-result", 'get_hire={"items": [], "status": "overdue"}', "--yes", code=0)
    assert [case.get("must_include") for case in cases(project)] == [None, ["overdue"]]
    assert "not valid JSON" in project("promote", trace, "--tool-result", "get_hire={", "--yes", code=2).stderr


@pytest.mark.parametrize(
    ("replies", "said"),
    [
        ("FFF", "3 of 3"),
        ("SFFFF", "4 of 5"),
        ("FBFFF", "4 of 5"),
        ("EFFFF", "4 of 5"),
        ("SBBBB", None),
        ("FBFBFBFBF", None),
    ],
)
def test_a_proof_takes_a_few_tries_and_joins_the_record(project, agent, replies, said):
    store(project, turn(TRACE, "Refund it.", "No.", calls=[("lookup", {})]))
    calls = {"F": ["lookup", "refund"], "S": ["lookup", "escalate"], "B": ["lookup"], "E": [None]}
    waiting = iter(replies)
    agent.reply = lambda body: {"output": "No.", "tool_calls": [{"name": name} for name in calls[next(waiting)]]}
    shown = project("promote", TRACE, "--yes", code=0 if said else 1)
    if said:
        assert f"passes {said} tries" in shown.stdout
        assert cases(project)[0]["must_call"] == ["refund"]
        assert project.sql("SELECT passes || ' of ' || attempts FROM proofs") == [(said,)]


def test_one_try_can_be_asked_for(project, agent):
    store(project, turn(TRACE, "Refund it.", "No."))
    project(
        "promote", TRACE, "--must-include-any", "refund", "--must-include-any", "credit", "--tries", 1, "--yes", code=0
    )
    assert (len(agent.requests), cases(project)[0]["must_include_any"]) == (1, ["refund", "credit"])


@pytest.mark.parametrize("flags", [(), ("--must-not-include", "1903")])
def test_a_replaced_subject_proves_nothing(project, agent, flags):
    store(project, turn(TRACE, "When did Helen Okonkwo win the prize for chemistry?", "She won in 1903."))
    agent.reply = lambda body: {"output": "I know no such laureate. Ask again in 5 minutes.", "tool_calls": []}
    assert "--keep" in project("promote", TRACE, *flags, "--yes", code=1).stderr
    agent.reply = lambda body: {"output": "She won in 1911.", "tool_calls": []}
    project("promote", TRACE, *flags, "--keep", "Helen Okonkwo", "--yes", code=0)


def test_earlier_calls_are_read_from_the_models_messages(project):
    root, generation = turn(TRACE, "Yes.", "Done.")
    call = {"id": "1", "function": {"name": "get_slot", "arguments": '{"day": "monday"}'}}
    messages = [
        {"role": "user", "content": "Book me in."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": '{"free": true}'},
        {"role": "assistant", "content": "Shall I?"},
        {"role": "user", "content": "Yes."},
    ]
    store(project, [root, generation | {"input": json.dumps(messages)}])
    project("promote", TRACE, "--must-call", "book", "--with-tool-results", "--yes", code=0)
    assert cases(project)[0]["tool_results"] == [
        {"name": "get_slot", "args": {"day": "monday"}, "result": {"free": True}}
    ]


def test_a_cut_session_and_a_dropped_image_are_said(project):
    turns = [turn(f"{n:032x}", f"Step {n}", "Next.", sessionId="s", at=f"2027-01-01T10:{n:02}:00Z") for n in range(54)]
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/kettle.png"}}
    turns[-1][1]["input"] = json.dumps([{"role": "user", "content": [{"type": "text", "text": "Step 53"}, picture]}])
    store(project, [row for rows in turns for row in rows])
    shown = project("promote", f"{53:032x}", "--must-call", "book", "--dry-run", code=0).stdout
    shown = " ".join(shown.split())  # Where a line wraps depends on the terminal.
    assert "last 50 earlier turns, and lacks 3." in shown
    assert "attachment is dropped" in shown


def test_the_users_own_checks_get_the_budget_that_the_agent_needs(project, agent):
    store(project, turn(TRACE, "Compare them all.", "No.", calls=[("lookup", {"n": n}) for n in range(40)]))
    agent.reply = lambda body: {"output": "The blue one.", "tool_calls": [{"name": "lookup"}] * 40}
    project("promote", TRACE, "--must-include", "blue", "--yes", code=0)
    assert cases(project)[0]["max_tool_calls"] == 60


def test_the_queue_starts_with_acts_and_spreads_over_customers(project):
    rows = [row for script in hire.SCRIPTS for row in hire.traces(script, 0)[1]]
    rows += [row for number, script in enumerate(hire.SCRIPTS, 1) for row in hire.traces(script, number)[1]]
    store(project, rows)
    first = [json.loads(line) for line in project("traces", "--json", code=0).stdout.splitlines()][:5]
    customer_of = {row["traceId"]: row["userId"] for row in rows}
    assert len({customer_of[row["trace_id"]] for row in first}) >= 4
    assert {"cancel_hire", "extend_hire", "check_in_items"} <= {tool for row in first for tool in row["tools"]}


def test_an_earlier_call_that_is_only_made_again_is_no_fix(project, agent):
    signing_in = turn("b" * 32, "It's me.", "Hello.", calls=[("sign_in", {})], sessionId="s", at="2027-01-01T10:00:00Z")
    store(project, signing_in + turn(TRACE, "Refund it.", "No.", sessionId="s", at="2027-01-01T10:01:00Z"))
    agent.reply = lambda body: {"output": "No.", "tool_calls": [{"name": "sign_in"}]}
    assert "answers as it did" in project("promote", TRACE, "--yes", code=1).stderr
    project("promote", TRACE, "--good", "--yes", code=0)


def test_an_argument_made_afresh_does_not_stand_in_replays_way(project):
    args = {"days": 3, "idempotency_key": "b7c1-9e04-aa", "letter": "Dear team, please see to this when you can."}
    store(project, turn(TRACE, "Three more days.", "Done.", calls=[("extend", args)]))
    project.config("[agent]\nreplay = true")
    project("promote", TRACE, "--good", "--yes", code=0)
    assert cases(project)[0]["tool_results"][0]["args"] == {"days": 3}


def test_a_name_in_a_greeting_does_not_stand_in_a_proofs_way(project, agent):
    calls = [("lookup", {"order_id": "88213"}), ("refund", {})]
    store(project, turn(TRACE, "I'm Maria Okonkwo. Refund order 88213.", "Done.", calls=calls))
    agent.reply = lambda body: {"output": "No.", "tool_calls": [{"name": "lookup", "args": {"order_id": "50317"}}]}
    project("promote", TRACE, "--must-not-call", "refund", "--replace", "88213=50317", "--yes", code=0)


@pytest.mark.parametrize(
    ("wordings", "check"),
    [
        (["Your fare is fully refundable.", "Good news: your fare is fully refundable."], None),
        (["Your fare is fully refundable."] * 3 + ["That ticket is fully refundable."], None),
        (["Your fare is non-refundable.", "Sorry, that ticket is non-refundable."], ["non-refundable"]),
        (["That ticket is final."], ["final"]),
    ],
)
def test_a_word_proves_a_fix_only_if_it_is_negated_or_the_wording_is_steady(project, agent, wordings, check):
    store(project, turn(TRACE, "Can I get my money back?", "That ticket is fully refundable.", calls=[]))
    replies = itertools.cycle(wordings)
    agent.reply = lambda body: {"output": next(replies), "tool_calls": []}
    shown = project("promote", TRACE, "--yes", code=0 if check else 1)
    assert [case["must_include"] for case in cases(project)] == ([check] if check else [])
    assert check or "varies its wording" in shown.stderr
