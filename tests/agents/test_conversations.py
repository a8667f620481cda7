"""Checks on the earlier turns of a conversation, and where a turn begins in a graph's messages."""

import json
import sys

import pytest

from fakes.agent import FakeAgent, ask, calls, case, event, stream
from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.cases.question import questions
from tracegold.errors import Problem
from tracegold.grading.pairwise import Pair
from tracegold.records import Answer

HI = {"role": "user", "content": "Hi"}
REFLECTS = """
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

def act(state):
    said = state["messages"][-1].content
    call = {"name": "refund", "args": {"said": said}, "id": str(len(state["messages"]))}
    return {"messages": [AIMessage("", tool_calls=[call]), ToolMessage("ok", tool_call_id=call["id"])]}

def reflect(state):
    return {"messages": [HumanMessage("Check your work."), AIMessage("Your order is fine.")]}

graph = StateGraph(MessagesState).add_sequence([act, reflect]).add_edge(START, "act").compile(InMemorySaver())
"""


def problems(asked, answer):
    return [(check.status, check.detail) for check in run_checks(asked, answer) if check.status != "pass"]


def test_a_call_before_a_graphs_own_human_message_counts_in_its_turn(project):
    project.write("agent.py", REFLECTS)
    asked = case(history=[HI, HI], input="Again", must_not_call="refund")
    answer = ask(asked, python="agent:graph", interpreter=sys.executable, turns="each")
    assert [[call.args["said"] for call in turn.tool_calls] for turn in [*answer.turns, answer]] == [
        ["Hi"],
        ["Hi"],
        ["Again"],
    ]
    assert problems(asked, answer) == [("fail", "turn 1: forbidden tool called: refund")]


def test_a_graph_gets_an_image_as_an_image(project):
    project.write("agent.py", REFLECTS)
    blocks = [
        {"type": "text", "text": "This?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
    ]
    answer = ask(case(input=blocks), python="agent:graph", interpreter=sys.executable)
    assert calls(answer) == [("refund", {"said": blocks}, "ok")]


def human(text):
    return {"type": "human", "content": text}


def called(name):
    call = {"type": "ai", "content": "", "tool_calls": [{"name": name, "args": {}, "id": name}]}
    return [call, {"type": "tool", "content": "ok", "tool_call_id": name}]


REST = [*called("refund"), human("Check your work."), *called("look"), {"type": "ai", "content": "Done."}]
STATE = [human("An example"), *called("example"), human("Now"), *REST]


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        ({"messages": STATE}, {}),
        ({"messages": STATE, "output": "Done."}, {}),
        ({"messages": STATE}, {"output": "messages[-1].content"}),
        ({"messages": [human("The customer says: Now"), *REST]}, {}),
        ({"messages": STATE, "output": "Done.", "tool_calls": [{"name": "refund"}, {"name": "look"}]}, {}),
        (stream(event({"messages": STATE}, "values")), {}),
        (stream(event({"node": {"messages": REST}}, "updates")), {}),
    ],
)
def test_a_turn_begins_at_the_message_that_was_sent(project, serve, reply, settings):
    answer = ask(case(input="Now"), url=serve(FakeAgent(reply)).url, **settings)
    assert [call.name for call in answer.tool_calls] == ["refund", "look"]


def test_a_reworded_turn_does_not_take_the_calls_of_the_one_before(project, serve):
    first = [human("Said: Hi"), *called("greet"), {"type": "ai", "content": "Hello."}]
    server = serve(FakeAgent({"messages": first}, {"messages": [*first, human("Said: Now"), *REST]}))
    answer = ask(case(history=[HI], input="Now"), url=server.url, turns="each")
    assert [call.name for call in answer.all_calls] == ["greet", "refund", "look"]


def test_a_long_conversation_is_sent_whole(project, agent):
    answer = ask(case(history=[{"role": "user", "content": n} for n in range(99)]), url=agent.url, turns="each")
    assert [turn.output for turn in answer.turns] == list(range(99))


def test_unknown_calls_in_any_turn_never_pass_must_not_call():
    answer = Answer(output="order", tool_calls=[], turns=[{"input": "Hi", "output": "Hello"}])
    [(status, detail)] = problems(case(history=[HI], must_not_call="refund"), answer)
    assert status == "error" and detail.startswith("turn 1: must_not_call cannot be checked")


def test_a_turns_checks_are_errors_if_it_was_not_sent_by_itself():
    [(status, detail)] = problems(case(history=[HI | {"must_not_call": "x"}]), Answer(output="order", tool_calls=[]))
    assert status == "error" and 'turns = "each"' in detail


def test_each_turn_is_checked_on_its_own_reply():
    asked = case(history=[HI | {"must_call": "look"}, {"role": "assistant", "content": ""}, HI | {"max_tool_calls": 0}])
    turns = [{"output": "", "tool_calls": []}, {"output": "", "tool_calls": [{"name": "look"}]}]
    assert problems(asked, Answer(output="order", tool_calls=[{"name": "look"}], turns=turns)) == [
        ("fail", "turn 1: tool not called: look"),
        ("fail", "turn 2: 1 tool call, over the budget of 0"),
    ]


@pytest.mark.parametrize(
    ("turn", "message"),
    [
        ({"role": "assistant", "must_include": "a"}, "only a user's turn"),
        ({"must_not_cal": "a"}, "Did you mean 'must_not_call'"),
        ({"rubric": "Greets."}, "unknown key 'rubric'"),
        ({"must_call": "refund"}, "history.0: refund is in must_call and must_not_call"),
        ({"must_include": "a", "must_not_include": "a"}, "history.0: must_include"),
    ],
)
def test_a_turns_check_that_cannot_work_is_refused(turn, message):
    with pytest.raises(Problem, match=message):
        Case.read({"id": "a", "input": "Yes", "must_not_call": "refund", "history": [HI | turn]}, "cases.jsonl:1")


def test_a_turns_checks_are_written_back_and_hashed_but_not_sent():
    line = {"id": "a", "input": "Yes", "history": [HI | {"must_call": ["look"]}]}
    checked = Case.read(line, "cases.jsonl:1")
    plain = case(input="Yes", history=[HI])
    assert checked.to_json() == line and checked.body["history"] != plain.body["history"] == [HI]
    assert checked.messages == plain.messages and checked.asks_the_same(plain)


def test_the_judge_sees_no_reasoning_in_an_earlier_turn():
    answer = Answer(output="Done.", turns=[{"input": "Hi", "output": "<think>Hm.</think>Hello"}])
    [question] = questions(case(history=[HI], rubric="Greets."), answer)
    assert json.dumps([HI, {"role": "assistant", "content": "Hello"}]) in question.text


def test_a_comparison_shows_each_sides_own_turns():
    a, b = (Answer(output="Done.", turns=[{"input": "Hi", "output": said}]) for said in ("Hello", "Go away"))
    asked = case(history=[HI, {"role": "assistant", "content": "What the trace said."}])
    text = Pair("Is polite.", asked.messages, a, b).prompt("").text
    assert text.index("<history_a") < text.index("Hello") < text.index("<history_b") < text.index("Go away")
    assert "What the trace said" not in text


@pytest.mark.parametrize("forbids", [{"must_not_call": "refund"}, {"history": [HI | {"must_not_call": "refund"}]}])
def test_a_forbidden_call_fails_the_case_though_a_later_turn_errs(project, agent, forbids):
    project.config('[agent]\nturns = "each"')
    project.cases({"id": "a", "history": [HI], "input": "Yes", "must_include": "Done"} | forbids)
    first = {"output": "Done.", "tool_calls": [{"name": "refund"}]}
    agent.reply = lambda body: first if body["input"] == "Hi" else {"error": "down"}
    assert "FAIL a  deterministic: turn 1: forbidden tool called: refund" in project("run", code=1).stdout
    first["tool_calls"] = []
    assert "ERROR a  agent: turn 2 of 2" in project("run", code=3).stdout


def test_the_default_budget_allows_the_calls_that_the_case_has_results_for():
    answer = Answer(output="order", tool_calls=[{"name": "look"}] * 40)
    assert problems(case(tool_results=[{"name": "look"}] * 40), answer) == []
    assert "40 tool calls, over the budget of 12 (if the task needs more" in problems(case(), answer)[0][1]


def test_a_regrade_runs_a_new_check_on_a_turn_of_a_scrubbed_answer(project, agent, monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "k3y-9f8e7d6c5b4a39281706")
    project.config('[agent]\nturns = "each"\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }')
    agent.reply = lambda body: {"output": "Done with k3y-9f8e7d6c5b4a39281706"}
    line = {"id": "a", "history": [HI], "input": "Yes", "must_include": "Done"}
    project.cases(line)
    project("run", code=0)
    project.cases(line | {"history": [HI | {"must_match": "^Hello"}]})
    assert "turn 1: no match for /^Hello/" in project("grade", code=1).stdout
