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


def test_a_form_body_is_sent_as_a_form(serve):
    agent = serve(FakeAgent({"output": "Hi"}))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    ask(case(input="a&b=é"), url=agent.url, headers=form, body={"q": "{input}", "stream": False})
    assert parse_qs(agent.requests[0].body.decode()) == {"q": ["a&b=é"], "stream": ["false"]}
