"""Each protocol's answer, tool calls and end. `made_by` in expected.json says which samples a real server sent."""

import json
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from fakes.agent import FakeAgent, ask, calls, case, event, stream
from fakes.server import Response
from tracegold.agents import protocols

SAMPLES = Path(__file__).parents[1] / "recorded" / "agent-replies"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
GOOD_STREAMS = [name for name in EXPECTED if "output" in EXPECTED[name]["expected"] and not name.endswith(".json")]
DONE = event("[DONE]")
HI = {"role": "assistant", "content": "Hi"}
CUT = {"choices": [{"finish_reason": "length", "message": HI}]}
AI_CUT = {"type": "ai", "content": "Hi", "response_metadata": {"finish_reason": "length"}}
ASKS = {"type": "ai", "content": "Hi", "tool_calls": [{"name": "look", "args": {}, "id": "1"}]}


@pytest.fixture
def answering(serve):
    return lambda reply, **settings: ask(url=serve(FakeAgent(reply)).url, **settings)


def sample(name, body=None):
    body = (SAMPLES / name).read_bytes() if body is None else body
    return Response(200, body, {"content-type": EXPECTED[name]["content_type"]})


def adk(*parts, **fields):
    return {"invocationId": "e", "author": "shop", "content": {"role": "model", "parts": [*parts]}, **fields}


def a2a(kind, **fields):
    return {"jsonrpc": "2.0", "id": 1, "result": {"kind": kind, "contextId": "c", **fields}}


def artifact(text, **fields):
    return a2a("artifact-update", artifact={"artifactId": "a", "parts": [{"kind": "text", "text": text}]}, **fields)


def state(name):
    return a2a("status-update", status={"state": name})


def says(*parts, role="agent"):
    return {"role": role, "parts": [*parts]}


def adk_part(kind, **data):
    return {"data": {"id": "1", "name": "look", **data}, "metadata": {"adk_type": kind}}


def n8n(kind, text=None, item=0):
    return {"type": kind, "content": text, "metadata": {"nodeId": "n", "itemIndex": item}}


def test_every_sample_is_expected_and_every_module_is_listed():
    assert {str(path.relative_to(SAMPLES)) for path in SAMPLES.glob("*/*")} == set(EXPECTED)
    modules = {path.stem for path in Path(protocols.__file__).parent.glob("*.py")} - {"__init__", "base", "plain"}
    assert {module.__name__.rpartition(".")[2] for module in protocols.PROTOCOLS} == modules


@pytest.mark.parametrize("name", EXPECTED)
def test_a_sample_reads_the_same_with_and_without_a_path(answering, name):
    expected = EXPECTED[name]["expected"]
    for settings in ({}, EXPECTED[name]["agent"]):
        answer = answering(sample(name), **settings)
        if "error" in expected:
            assert expected["error"] in answer.error
        else:
            got = {"output": answer.output, "tool_calls": answer.calls_as_json}
            assert (answer.error, {key: got[key] for key in expected}) == (None, expected)


@pytest.mark.parametrize("name", GOOD_STREAMS)
def test_a_stream_that_stops_after_any_line_is_an_error_or_has_the_whole_answer(serve, name):
    lines = (SAMPLES / name).read_bytes().splitlines(keepends=True)
    ends = [end for end in range(1, len(lines)) if lines[end].strip()]
    agent = serve(FakeAgent(*(sample(name, b"".join(lines[:end])) for end in ends)))
    for end in ends:
        answer = ask(url=agent.url)
        is_only_a_marker_short = lines[end].startswith(b"data: [DONE]")
        assert answer.error or is_only_a_marker_short, f"after line {end}"


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        ({"output": "Hi", "errors": ["no backend"]}, "holds errors"),
        ({"output": "Hi", "success": False}, "reports a failure"),
        ({"output": "Hi", "status": "error"}, "reports a failure"),
        ({"output": "Hi", "status": "incomplete"}, "reports a failure"),
        ({"output": "Hi", "finish_reason": "length"}, "cut off"),
        ({"output": "Hi", "ok": False}, "reports a failure"),
        ({"output": "Hi", "status": "timeout"}, "reports a failure"),
        ({"output": "Agent stopped due to max iterations."}, "step limit"),
        ({"messages": [{"type": "ai", "content": "Sorry, need more steps to process this request."}]}, "step limit"),
        ({"choices": [{"finish_reason": "insufficient_system_resource", "message": HI}]}, "unfinished"),
        ({"choices": [{"message": HI, "error": {"message": "overloaded"}}]}, "overloaded"),
        ({"output": {"message": HI}, "stopReason": "malformed_model_output"}, "unfinished"),
        ({"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "OTHER"}]}, "unfinished"),
        ({"messages": [ASKS], "customer": "c-1"}, "never ran"),
        ([{"invocation_id": "e", "author": "a", "content": says({"text": "Hi"}), "error_code": "SAFETY"}], "SAFETY"),
        ([adk({"text": "Hi"}, {"executableCode": {}}), adk({"codeExecutionResult": {}})], "broke off"),
        (
            a2a("task", status={"state": "input-required", "message": says({"text": "Hi"}, adk_part("function_call"))}),
            "input-required",
        ),
        (a2a("message", messageId="m", **says({"text": "Hi"}, role="user")), "no text"),
        ({"output": CUT}, "cut off"),
        ({"output": AI_CUT, "metadata": {}}, "cut off"),
        ({"messages": [AI_CUT]}, "cut off"),
        ({"messages": [ASKS]}, "never ran"),
        ({"__error__": {"error": "ValueError", "message": "no"}}, "the graph failed"),
        ({"type": "message", **HI, "stop_reason": "refusal"}, "filter"),
        ({"message": HI, "done": True, "done_reason": "length"}, "cut off"),
        ({"output": {"message": HI}, "stopReason": "max_tokens"}, "cut off"),
        ({"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "SAFETY"}]}, "filter"),
        ([adk({"text": "Hi"}, finishReason="MAX_TOKENS")], "cut off"),
        ([adk({"text": "Hi"}, actions={"requestedToolConfirmations": {"1": {}}})], "interrupt"),
        (a2a("task", status={"state": "input-required"}), "input-required"),
        (a2a("task", status={"state": "working"}), "working"),
        ({"task_id": "t", "workflow_run_id": "w", "data": {"status": "failed", "outputs": {"a": 1}}}, "failed"),
    ],
)
def test_a_reply_that_did_not_end_well_is_an_error(answering, reply, error):
    assert error in answering(reply).error


def test_a_path_does_not_hide_how_the_reply_ended(answering):
    assert "cut off" in answering(CUT, output="choices[0].message.content").error
    assert "cut off" in answering({"data": CUT}, output="data.choices[0].message.content").error
    events = [{"part": "Hi"}, {"type": "run_failed"}]
    assert "ends in a failure" in answering(stream(*events), output="part").error


@pytest.mark.parametrize(
    ("events", "error"),
    [
        ([{"choices": [{"delta": HI, "finish_reason": "length"}]}, DONE], "cut off"),
        ([{"type": "message_start"}, {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}], "cut off"),
        ([{"type": "content_block_delta", "delta": {"text": "Hi"}}, DONE], "broke off"),
        ([{"type": "start-step"}, {"type": "text-delta", "id": "t", "delta": "Hi"}, DONE], "broke off"),
        ([{"type": "text-delta", "id": "t", "delta": "Hi"}, {"type": "finish", "finishReason": "other"}], "unfinished"),
        ([event({"messages": [ASKS]}, "values"), event("", "end")], "never ran"),
        ([n8n("begin"), n8n("begin", item=1), n8n("item", "Hi", item=1), n8n("end")], "broke off"),
        ([n8n("begin"), n8n("item", "Let me look."), n8n("end"), n8n("begin"), n8n("end")], "no text"),
        ([{"token": "Hi"}, {"type": "done", "status": "error"}], "reports a failure"),
        ([{"token": "Hi"}, {"success": False}, DONE], "reports a failure"),
        ([{"token": "Hi", "done": False}], "broke off"),
        ([event("Hi"), event("[ERROR] overloaded")], "ends in a failure"),
        ([{"type": "start-step"}, {"type": "abort"}, DONE], "aborted"),
        ([{"type": "start-step"}, {"type": "finish"}], "no text and no tool call"),
        ([{"type": "RUN_FINISHED", "outcome": {"type": "interrupt"}}], "interrupt"),
        ([event([AI_CUT | {"type": "AIMessageChunk"}, {}], "messages")], "cut off"),
        ([event({"model": {"messages": [ASKS]}}, "updates"), event({"__interrupt__": []}, "updates")], "interrupt"),
        ([adk({"text": "Hi"}, partial=True)], "broke off"),
        ([state("working"), artifact("Hi")], "broke off"),
        ([artifact("Hi"), state("canceled")], "canceled"),
        ([{"type": "tool_result", "output": "shipped"}, {"token": "Hi"}], "agent.output"),
        ([{"event": "tool_end", "content": "shipped"}, {"token": "Hi"}], "agent.output"),
        ([{"role": "tool", "content": "shipped"}, {"token": "Hi"}], "agent.output"),
        ([{"output": "shipped"}, {"token": "Hi"}], "agent.output"),
    ],
)
def test_a_stream_that_did_not_end_well_or_is_unknown_is_an_error(answering, events, error):
    assert error in answering(stream(*events)).error


THOUGHT = {"event": "agent_thought", "id": "1", "tool": "look", "tool_input": '{"look": {"a": 1}}'}


@pytest.mark.parametrize(
    ("events", "called"),
    [
        ([state("working"), artifact("Hel"), artifact("lo", append=True), state("completed")], None),
        (
            [
                artifact("Draft"),
                a2a("status-update", status={"state": "TASK_STATE_INPUT_REQUIRED", "message": says({"text": "Hello"})}),
            ],
            None,
        ),
        (
            [
                *(
                    a2a("artifact-update", artifact={"artifactId": number, "parts": parts})
                    for number, parts in enumerate(
                        [
                            [{"text": "Let me look."}, adk_part("function_call", args={"a": 1})],
                            [adk_part("function_response", response={"result": "found"})],
                            [{"text": "Hello"}],
                        ]
                    )
                ),
                state("completed"),
            ],
            [("look", {"a": 1}, "found")],
        ),
        ([{"invocation_id": "e", "author": "a", "content": says({"text": "Hello", "function_call": None})}], []),
        (
            [
                {"type": "TEXT_MESSAGE_CHUNK", "messageId": "1", "delta": "Draft"},
                {
                    "type": "MESSAGES_SNAPSHOT",
                    "messages": [
                        {"role": "assistant", "toolCalls": [{"id": "c", "function": {"name": "look"}}]},
                        {"role": "tool", "toolCallId": "c", "content": "found"},
                        {"role": "assistant", "content": "Hello"},
                    ],
                },
                {"type": "RUN_FINISHED"},
            ],
            [("look", {}, "found")],
        ),
        *(
            ([event({"node": {"messages": [each]}}, "updates") for each in ({"type": "ai", "content": "Hm"}, last)], [])
            for last in ({"role": "assistant", "content": "Hello"}, ["assistant", "Hello"])
        ),
        ([{"choices": [{"delta": {"content": [{"type": "text", "text": "Hello"}]}}]}, DONE], None),
        (
            [
                {"event": "text_chunk", "task_id": "t", "workflow_run_id": "w", "data": {"text": "Draft"}},
                {"event": "text_replace", "data": {"text": "Hello"}},
                {"event": "workflow_finished", "data": {"status": "succeeded"}},
            ],
            None,
        ),
        (
            [
                THOUGHT | {"tool": "look;look", "tool_input": ""},
                THOUGHT | {"tool": "look;look"},
                {"event": "agent_message", "answer": "Hello"},
                {"event": "message_end"},
            ],
            [("look", {"a": 1}, None)] * 2,
        ),
        ([a2a("message", messageId="m", role="agent", parts=[{"text": "Hello"}])], None),
        ([adk({"text": "Hel"}, partial=True), adk({"text": "Hm", "thought": True}, {"text": "Hello"})], []),
        (
            [
                {"type": "TEXT_MESSAGE_CHUNK", "messageId": "1", "delta": "Let me look."},
                {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "look", "delta": '{"a"'},
                {"type": "TOOL_CALL_CHUNK", "delta": ": 1}"},
                {"type": "TEXT_MESSAGE_CHUNK", "messageId": "2", "delta": "Hel"},
                {"type": "TEXT_MESSAGE_CHUNK", "delta": "lo"},
                {"type": "RUN_FINISHED"},
            ],
            [("look", {"a": 1}, None)],
        ),
        (
            [
                {"event": "agent_message", "answer": "Let me look."},
                THOUGHT,
                THOUGHT | {"observation": '{"look": "found"}'},
                {"event": "agent_message", "answer": "Hello"},
                {"event": "message_end"},
            ],
            [("look", {"a": 1}, "found")],
        ),
        (
            [
                {"type": "reasoning-delta", "id": "r", "delta": "Hm"},
                {"type": "text-delta", "id": "t", "delta": "Hello"},
                DONE,
            ],
            [],
        ),
    ],
)
def test_only_the_last_words_are_the_answer(answering, events, called):
    answer = answering(stream(*events))
    assert (answer.error, answer.output, calls(answer)) == (None, "Hello", called)


def test_a_path_to_something_other_than_the_text_is_followed(answering):
    events = [{"type": "text-delta", "id": "t", "delta": "Hi"}, {"type": "data-card", "data": {"total": 18}}, DONE]
    assert answering(stream(*events), output="data").output == {"total": 18}
    assert answering(stream(*events), output="delta").output == "Hi"


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"finish_reason": "stop", "message": HI | {"tool_calls": []}}]},
        {"type": "message", **HI, "stop_reason": "end_turn"},
        {"object": "response", "status": "completed", "output": [HI]},
        {"message": HI, "done": True},
        {"output": {"type": "ai", "content": "Hi"}},
    ],
)
def test_a_models_last_message_does_not_prove_that_no_tool_ran(answering, reply):
    assert (answering(reply).output, answering(reply).tool_calls) == ("Hi", None)
    assert answering(reply, absent_tool_calls="none").tool_calls == []
    assert answering(reply | {"tool_calls": []}).tool_calls == []


def test_a_tool_that_returns_nothing_still_shows_that_it_ran(answering):
    call = {"type": "tool-input-available", "toolCallId": "c", "toolName": "look", "input": {}}
    answer = answering(stream(call, {"type": "tool-output-available", "toolCallId": "c", "output": None}, DONE))
    assert calls(answer) == [("look", {}, "")]


def test_a_use_chat_route_gets_the_conversation_in_parts(serve):
    agent = serve(FakeAgent({"output": "Hi"}))
    ask(case(input="Yes", history=[HI]), url=agent.url, body={"messages": "{ui_messages}"})
    sent = agent.requests[0].json["messages"]
    assert len({message.pop("id") for message in sent}) == 2
    assert sent == [
        says({"type": "text", "text": "Hi"}, role="assistant"),
        says({"type": "text", "text": "Yes"}, role="user"),
    ]


def test_a_form_body_is_sent_as_a_form(serve):
    agent = serve(FakeAgent({"output": "Hi"}))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    ask(case(input="a&b=é"), url=agent.url, headers=form, body={"q": "{input}", "stream": False})
    assert parse_qs(agent.requests[0].body.decode()) == {"q": ["a&b=é"], "stream": ["false"]}
