import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.agent import ask, ask_all, calls, case
from fakes.chat import FakeLlama, FakeOllama, calling, recorded
from tracegold.agents.tool_loop.calculator import calculate
from tracegold.errors import Problem

LOOKUP = {
    "name": "lookup",
    "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}


@pytest.fixture
def looping(serve, project):
    def run(*replies, settings=None, **fields):
        server = serve(FakeLlama(*replies))
        return ask(case(**fields), base_url=server.base_url, **settings or {}), server.asked

    return run


@pytest.mark.parametrize(
    ("kind", "model"), [(FakeLlama, "smollm2-360m-q8_0.gguf"), (FakeOllama, "smollm2-360m:latest")]
)
def test_the_loop_runs_tools_and_keeps_the_trajectory(serve, project, kind, model):
    server = serve(kind(calling("calculator", {"expression": "17 * 23"}), "It is 391."))
    answer = ask(case(tools="calculator"), base_url=server.base_url, model="smollm2-360m", system="Be brief.")
    assert (answer.output, calls(answer)) == ("It is 391.", [("calculator", {"expression": "17 * 23"}, 391)])
    assert (answer.model, answer.versions["quantization"]) == (model, "Q8_0")
    assert answer.versions.keys() == {"digest", "quantization", "prompt"}
    assert [(step["stop"], step["input_tokens"], step["output_tokens"]) for step in answer.steps] == [
        ("tools", 6, 5),
        ("end", 7, 5),
    ]
    assert server.asked[0]["tools"][0]["function"]["parameters"]["required"] == ["expression"]
    assert [turn["content"] for turn in server.asked[1]["messages"]] == ["Be brief.", "Where is my order?", "", "391"]


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("refund", {}, "unknown tool refund. The tools are: lookup, calculator, decoy"),
        ("decoy", {}, "this tool is not available now"),
        ("lookup", '{"id": ', "the arguments are not JSON"),
        ("lookup", "[1]", "the arguments are not JSON, or not an object"),
        ("lookup", {"id": 7}, "bad arguments: $.id: 7 is not of type 'string'"),
        ("lookup", {"id": "other"}, "no result for these arguments"),
        ("calculator", {"expression": "1/0"}, "division by zero"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_and_still_counts(looping, name, arguments, error):
    canned = [{"name": "lookup", "args": {"id": "7"}, "result": "found"}]
    answer, asked = looping(
        calling(name, arguments), "Sorry.", tools=[LOOKUP, "calculator", "decoy"], tool_results=canned
    )
    assert (answer.output, [call.name for call in answer.tool_calls]) == ("Sorry.", [name])
    assert asked[1]["messages"][-1]["content"].startswith(f'{{"error": "{error}')


def test_a_promoted_trace_is_replayed_the_same_way_each_time(serve, project):
    canned = [
        {"name": "lookup", "result": "no such order"},
        {"name": "lookup", "args": {"id": "A7"}, "result": "packed"},
        {"name": "lookup", "args": {"id": "A7"}, "result": "shipped"},
    ]
    script = [*(calling("lookup", {"id": order}) for order in ("a7", "B1", "A7", "A7")), "Shipped."]
    server = serve(FakeLlama(*script * 2))
    for answer in ask_all([case(tool_results=canned)] * 2, base_url=server.base_url):
        assert [call.result for call in answer.tool_calls] == ["packed", "no such order", "shipped", "shipped"]
    assert server.asked[0]["tools"][0]["function"]["parameters"]["properties"] == {"id": {"type": "string"}}


def test_a_replay_forgives_reworded_text_but_no_other_argument(looping):
    canned = [
        {"name": "refund", "args": {"id": "7", "reason": "damaged"}, "result": "refunded"},
        {"name": "search", "args": {"query": "opening hours"}, "result": "9 to 5"},
        {"name": "search", "args": {"query": "refund policy"}, "result": "30 days"},
    ]
    script = [calling("refund", {"id": order, "reason": "it broke"}) for order in "78"]
    script += [calling("search", {"query": query}) for query in ("policy on refunds", "weather")]
    answer, _ = looping(*script, "Done.", tool_results=canned)
    missing = {"error": "no result for these arguments"}
    assert [call.result for call in answer.tool_calls] == ["refunded", missing, "30 days", missing]


def test_the_users_functions_describe_and_answer_tools(looping, project):
    project.write(
        "mine.py", 'def share(total: float, people: int = 2):\n    "Split a bill."\n    return total / people'
    )
    settings = {"tools": {"split": "mine:share"}, "interpreter": sys.executable}
    script = [calling("split", {"total": 9, "people": 0}), calling("split", {"total": 9}), "4.50 each"]
    answer, asked = looping(*script, tools="split", settings=settings)
    assert [call.result for call in answer.tool_calls] == [
        {"error": "ZeroDivisionError: division by zero (mine.py:3)"},
        4.5,
    ]
    properties = {"total": {"type": "number"}, "people": {"type": "integer"}}
    assert asked[0]["tools"][0]["function"] == {
        "name": "split",
        "description": "Split a bill.",
        "parameters": {"type": "object", "properties": properties, "required": ["total"]},
    }
    with pytest.raises(Problem, match="cannot load mine:absent"):
        looping("unused", settings=settings | {"tools": {"split": "mine:absent"}})


def test_a_langchain_tool_answers_too(looping, project):
    project.write(
        "mine.py", 'from langchain_core.tools import tool\n@tool\nasync def twice(n: int):\n "Double."\n return 2 * n'
    )
    settings = {"tools": {"twice": "mine:twice"}, "interpreter": sys.executable}
    answer, asked = looping(calling("twice", {"n": 4}), "8", tools="twice", settings=settings)
    assert calls(answer) == [("twice", {"n": 4}, 8)]
    assert asked[0]["tools"][0]["function"]["parameters"]["required"] == ["n"]


@pytest.mark.parametrize(
    ("last", "fields", "error"),
    [
        (calling("calculator", {"expression": "1"}), {"max_steps": 2}, "no final answer within max_steps (2)"),
        ("", {}, "the model ended without an answer"),
        (recorded("llama-chat-cut-off"), {}, "the reply was cut off at 6 tokens"),
        ("unused", {"tool_results": [{"name": "calculator", "result": "word " * 5000}]}, "the prompt does not fit"),
    ],
)
def test_a_loop_without_an_answer_is_an_error_that_keeps_its_steps(looping, last, fields, error):
    answer, asked = looping(calling("calculator", {"expression": "1"}), last, tools=[LOOKUP, "calculator"], **fields)
    assert answer.error.startswith(error)
    assert (answer.output, answer.steps[0]["tool_calls"][0]["name"], len(asked)) == (None, "calculator", 2)


def test_roles_take_turns_on_a_shared_scratchpad(looping):
    roles = [{"name": "solver", "prompt": "Solve it."}, {"name": "checker", "prompt": "Check it."}]
    answer, asked = looping(
        calling("calculator", {"expression": "2+2"}), "4", "Yes, 4.", roles=roles, tools="calculator"
    )
    assert (answer.output, len(answer.tool_calls)) == ("Yes, 4.", 1)
    assert [step["role"] for step in answer.steps] == ["solver", "solver", "checker"]
    assert [turn["content"] for turn in asked[2]["messages"]] == [
        "Check it.",
        'Where is my order?\n\nShared scratchpad so far:\n[solver] calculator({"expression": "2+2"}): 4\n[solver] 4',
    ]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2", 0.3),
        ("2^10 - -1", 1025),
        (" 6 × 7 ÷ 2", 21),
        ("round(sqrt(2), 2)", 1.41),
        ("10**20 + 1", 10**20 + 1),
    ],
)
def test_the_calculator(expression, value):
    assert repr(calculate(expression)) == repr(value)


@pytest.mark.parametrize(
    "expression",
    [
        "open('x')",
        "(1).real",
        "'a' * 9",
        "9**9**9",
        "1e999",
        "(-8) ** 0.5",
        "True",
        "1,000",
        "-" * 499 + "x",
        "1" * 501,
    ],
    ids=lambda expression: expression[:12],
)
def test_the_calculator_does_nothing_but_bounded_arithmetic(expression):
    with pytest.raises(ValueError, match=r"\w"):
        calculate(expression)


@given(st.lists(st.sampled_from([*"09.e+-*/%(), \0", "**", "999", "round(", "log(", "max("]), max_size=12).map("".join))
def test_the_calculator_gives_a_number_or_a_message(expression):
    with suppress(ValueError):
        assert isinstance(calculate(expression), int | float)


def test_each_turn_gets_its_own_reply_and_steps(looping):
    history = [{"role": "user", "content": "Find 7"}, {"role": "assistant", "content": "What the trace said."}]
    canned = [{"name": "lookup", "args": {"id": "7"}, "result": "found"}]
    replies = calling("lookup", {"id": "7"}), "Here.", calling("lookup", {"id": "8"}), "Not that."
    answer, asked = looping(*replies, settings={"turns": "each"}, history=history, tool_results=canned, max_steps=2)
    [first] = answer.turns
    assert (first.output, calls(first), answer.output) == ("Here.", [("lookup", {"id": "7"}, "found")], "Not that.")
    assert [call.missed for call in answer.all_calls] == [False, True]
    assert "found" in str(asked[2]["messages"]) and "What the trace said" not in str(asked)
