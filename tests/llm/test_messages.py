import pytest

from tracegold.llm.messages import read_reply, read_tool_calls
from tracegold.llm.messages.values import revived

ARGS = {"order_id": "A-1"}
OPENAI_CALL = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"order_id": "A-1"}'}}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "lookup", "input": ARGS}
ITEM = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "lookup", "arguments": '{"order_id": "A-1"}'}
AI_CALL = {"type": "ai", "content": "", "tool_calls": [{"name": "lookup", "args": ARGS, "id": "c1"}]}
TOOL = {"type": "tool", "content": '{"total": 18}', "tool_call_id": "c1", "name": "lookup"}
AI = {"type": "ai", "content": "Shipped.", "response_metadata": {"model_name": "m"}}
HUMAN = {"type": "human", "content": "Where is it?"}
ASKED, RAN = [("lookup", ARGS, None)], [("lookup", ARGS, {"total": 18})]


def text(words, kind="text"):
    return {"type": kind, "text": words}


def completion(**message):
    return {"model": "m", "choices": [{"message": {"role": "assistant", **message}}]}


def serialised(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


REPLIES = {
    "chat completion": (completion(content="Shipped."), "Shipped.", [], "m"),
    "only a request": (completion(content=None, tool_calls=[OPENAI_CALL]), "", ASKED, "m"),
    "text and a request": (completion(content="Looking.", tool_calls=[OPENAI_CALL]), "Looking.", ASKED, "m"),
    "a choice without a role": ({"choices": [{"message": {"content": "Shipped."}}]}, "Shipped.", [], None),
    "a candidate without a role": ({"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]}, "Hi", [], None),
    "calls beside the message": ({"output": AI, "tool_calls": [OPENAI_CALL]}, "Shipped.", ASKED, "m"),
    "openinference's attributes": (
        [{"message": {"role": "assistant", "tool_calls": [{"tool_call": OPENAI_CALL}]}}],
        "",
        ASKED,
        None,
    ),
    "refusal": (completion(content=None, refusal="I cannot."), "I cannot.", [], "m"),
    "responses": (
        {
            "object": "response",
            "model": "m",
            "output": [
                {"type": "reasoning", "summary": [], "content": [text("Hmm.", "reasoning_text")]},
                ITEM,
                {"type": "function_call_output", "call_id": "c1", "output": '{"total": 18}'},
                {"type": "web_search_call", "id": "ws_1", "action": {"query": "parcel"}},
                {"type": "message", "role": "assistant", "content": [text("Shipped.", "output_text")]},
            ],
        },
        "Shipped.",
        [*RAN, ("web_search", {"query": "parcel"}, None)],
        "m",
    ),
    "anthropic": (
        {"role": "assistant", "model": "m", "content": [{"type": "thinking", "thinking": "Hm"}, text("A"), text("B")]},
        "AB",
        [],
        "m",
    ),
    "anthropic results under the user's role": (
        [
            {"role": "user", "content": "Where is it?"},
            {"role": "assistant", "content": [text("Let me see."), TOOL_USE]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [text('{"total":18}')]}],
            },
            {"role": "assistant", "content": "Shipped."},
        ],
        "Shipped.",
        RAN,
        None,
    ),
    "gemini": (
        {
            "modelVersion": "m",
            "candidates": [
                {
                    "content": {
                        "role": "model",
                        "parts": [{"text": "Hm", "thought": True}, {"functionCall": {"name": "lookup", "args": ARGS}}],
                    }
                }
            ],
        },
        "",
        ASKED,
        "m",
    ),
    "state with an earlier turn": (
        {"messages": [HUMAN, AI_CALL, {**TOOL, "content": "old"}, AI, HUMAN, AI_CALL, TOOL, AI]},
        "Shipped.",
        RAN,
        "m",
    ),
    "state that ends in a result": ({"messages": [HUMAN, {**AI_CALL, "content": "Wait."}, TOOL]}, "", RAN, None),
    "a call listed twice": ({**AI_CALL, "content": [TOOL_USE]}, "", ASKED, None),
    "a valid and an invalid call": (
        {**AI_CALL, "invalid_tool_calls": [{"name": "refund", "args": "{oops", "id": "c2"}]},
        "",
        [*ASKED, ("refund", "{oops", None)],
        None,
    ),
    "serialised": ([serialised("AIMessage", content="Shipped.")], "Shipped.", [], None),
    "langserve": ({"output": AI, "metadata": {}}, "Shipped.", [], "m"),
    "langserve state": ({"output": {"messages": [HUMAN, AI_CALL, TOOL, AI]}}, "Shipped.", RAN, "m"),
    "executor": (
        {"output": "Shipped.", "intermediate_steps": [[{"tool": "lookup", "tool_input": ARGS}, {"total": 18}]]},
        "Shipped.",
        RAN,
        None,
    ),
}


def triples(calls):
    return [(call.name, call.args, call.result) for call in calls]


@pytest.mark.parametrize("shape", REPLIES)
def test_a_reply_in_a_known_shape(shape):
    reply, *expected = REPLIES[shape]
    answer = read_reply(reply)
    assert [answer.output, triples(answer.tool_calls), answer.model] == expected


@pytest.mark.parametrize(
    "reply",
    [
        *(
            None,
            "text",
            3,
            [],
            {},
            {"output": "ours"},
            {"content": "no role"},
            {"choices": []},
            {"data": {"answer": "x"}},
        ),
        {"messages": [HUMAN, AI, HUMAN]},  # The last question went unanswered.
        {"role": "assistant", "answer": "under a name of its own"},
        "ChatMessage(role='assistant', content='text that only looks like an object')",
    ],
)
def test_anything_else_is_no_known_shape(reply):
    assert read_reply(reply) is None


def test_one_unreadable_call_makes_all_of_them_unknown():
    assert read_reply(completion(content="Done.", tool_calls=[OPENAI_CALL, {"id": "c2"}])).tool_calls is None


@pytest.mark.parametrize(
    "entry",
    [
        {"name": "lookup", "args": ARGS},
        {"name": "lookup", "arguments": '{"order_id": "A-1"}'},
        OPENAI_CALL,
        TOOL_USE,
        ITEM,
    ],
)
def test_each_spelling_of_a_call(entry):
    assert triples(read_tool_calls([entry, "ping"])) == [*ASKED, ("ping", {}, None)]


@pytest.mark.parametrize(
    "value", [None, "lookup", {"name": "lookup"}, [7], [None], [""], [{"args": {}}], [{"name": 7}]]
)
def test_a_call_that_cannot_be_read_is_never_dropped(value):
    with pytest.raises(ValueError, match="tool call"):
        read_tool_calls(value)


def test_a_printed_object_is_parsed_and_never_run(tmp_path):
    printed = "Chat(role=<Role.USER: 'user'>, text='a <b> c=d', hook=<function f.<locals>.g at 0x1>, n=-1)"
    assert revived(printed) == {"type": "chat", "role": "user", "text": "a <b> c=d", "hook": None, "n": -1}
    assert revived("content='Hi' extra={'a': 1}") == {"content": "Hi", "extra": {"a": 1}}
    revived(f"Chat(text=open({str(tmp_path / 'made')!r}, 'w'))")
    assert not (tmp_path / "made").exists()
