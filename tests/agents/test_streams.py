import itertools
import json
import socket
import threading

import pytest

from fakes.agent import FakeAgent, ask, calls, event, stream
from fakes.server import RESET, Response

DONE = event("[DONE]")
LOOK = ("look", {"a": 1}, None)
LOOKED = ("look", {"a": 1}, "found")


def delta(finish=None, **fields):
    return {"model": "m-1", "choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def named(kind, **fields):
    return event({"type": kind, **fields}, kind)


def step(name, run, **data):
    return {"event": name, "name": "look", "run_id": run, "data": data}


def chunk(text, message="2", **fields):
    return {"type": "AIMessageChunk", "id": message, "content": text, **fields}


OPENAI = [
    delta(role="assistant", content=""),
    delta(tool_calls=[{"index": 0, "id": "1", "function": {"name": "look", "arguments": '{"a"'}}]),
    delta(tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
    delta(content="Hel"),
    delta(content="lo"),
    delta("stop"),
]
ANTHROPIC = [
    named("message_start", message={"role": "assistant", "model": "m-1", "content": []}),
    named("content_block_start", index=0, content_block={"type": "thinking", "thinking": ""}),
    named("content_block_delta", index=0, delta={"type": "thinking_delta", "thinking": "Hmm"}),
    named("content_block_start", index=1, content_block={"type": "text", "text": ""}),
    named("ping"),
    named("content_block_delta", index=1, delta={"type": "text_delta", "text": "Hel"}),
    named("content_block_delta", index=1, delta={"type": "text_delta", "text": "lo"}),
    named("content_block_start", index=2, content_block={"type": "tool_use", "id": "1", "name": "look", "input": {}}),
    named("content_block_delta", index=2, delta={"type": "input_json_delta", "partial_json": '{"a": 1}'}),
    named("message_delta", delta={"stop_reason": "tool_use"}),
    named("message_stop"),
]
RESPONSES = [
    named("response.output_item.done", item={"type": "function_call", "name": "look", "arguments": '{"a": 1}'}),
    named("response.output_text.delta", delta="Hello"),
    named("response.output_item.done", item={"role": "assistant", "content": [{"text": "Hello"}]}),
    named("response.completed", response={"status": "completed"}),
]
ASKS = {"type": "ai", "id": "1", "content": "", "tool_calls": [{"name": "look", "args": {"a": 1}, "id": "c"}]}
TOLD = {"type": "tool", "id": "t", "content": "found", "tool_call_id": "c"}
SAYS = {"type": "ai", "id": "2", "content": "Hello"}
VALUES = [event({"messages": [ASKS, TOLD, SAYS][:end]}, "values") for end in (1, 2, 3)]
UPDATES = [event({"node": {"messages": [message]}}, "updates") for message in (ASKS, TOLD, SAYS)]
PIECES = [{"index": 0, "id": "c", "name": "look", "args": '{"a"'}, {"index": 0, "args": ": 1}"}]
TOKENS = [
    event([message, {"langgraph_node": "model"}], "messages")
    for message in (*(chunk("", "1", tool_call_chunks=[piece]) for piece in PIECES), TOLD, chunk("Hel"), chunk("lo"))
]
RUN_EVENTS = [
    step("on_chain_start", "root"),
    step("on_tool_start", "t", input={"a": 1}),
    step("on_tool_end", "t", output=TOLD),
    step("on_chat_model_stream", "m", chunk=chunk("Hello")),
    step("on_chain_end", "inner", output="Hel"),
    step("on_chain_end", "root", output={"messages": [ASKS, TOLD, SAYS]}),
]
LANGSERVE = [
    event({"run_id": "1"}, "metadata"),
    event(chunk("Hel"), "data"),
    event(chunk("lo"), "data"),
    "event: end\n\n",
]
LANGSERVE_TEXT = [event('"Hel"', "data"), event('"lo"', "data"), "event: end\n\n"]


@pytest.fixture
def streamed(serve):
    return lambda *pieces, **settings: ask(url=serve(FakeAgent(stream(*pieces))).url, **settings)


@pytest.mark.parametrize(
    ("events", "called"),
    [
        (OPENAI, [LOOK]),
        ([*OPENAI, {"choices": [], "usage": {}}, DONE], [LOOK]),
        ([delta(content="Hel"), ": keep-alive\n\n", delta(content="lo"), "data: [DONE]"], None),
        (ANTHROPIC, [LOOK]),
        (RESPONSES, [LOOK]),
        (VALUES, [LOOKED]),
        (UPDATES, [LOOKED]),
        (TOKENS, [LOOKED]),
        (TOKENS + UPDATES, [LOOKED]),
        ([event([chunk(text)], "messages/partial") for text in ("Hel", "Hello")], []),
        (RUN_EVENTS, [LOOKED]),
        ([step("on_chat_model_stream", "m", chunk=chunk(text)) for text in ("Hel", "lo")] + [DONE], None),
        (LANGSERVE, None),
        (LANGSERVE_TEXT, None),
        ([event("Hel"), event("busy", "status"), event("lo")], None),
        ([{"type": "status", "content": "Thinking"}, {"token": "Hel"}, {"token": "lo"}, DONE], None),
        (
            [{"delta": "Hel"}, event({"output": "Hello", "tool_calls": [{"name": "look"}]}, "done")],
            [("look", {}, None)],
        ),
    ],
)
def test_streams_need_no_settings(streamed, events, called):
    answer = streamed(*events)
    assert (answer.error, answer.output, calls(answer)) == (None, "Hello", called)


@pytest.mark.parametrize(
    "events", [OPENAI, ANTHROPIC, RESPONSES, VALUES, UPDATES, RUN_EVENTS, LANGSERVE, LANGSERVE_TEXT]
)
def test_a_stream_that_ends_early_is_an_error_wherever_it_ends(streamed, events):
    for end in range(len(events)):
        assert streamed(*events[:end]).error, f"after {end} events"
    assert streamed(*events[:-1], RESET).error.startswith("the reply broke off")


@pytest.mark.parametrize(
    ("last", "error"),
    [
        ([{"error": {"message": "overloaded"}}, DONE], "the stream holds an error: overloaded"),
        ([event("overloaded", "error")], "the stream holds an error: overloaded"),
        (['data: {"choices": [{"del\n\n', DONE], "the stream holds broken JSON"),
        (["data: {oops}\n\n", DONE], "the stream holds an event that cannot be read"),
        ([{"choices": [1]}, DONE], "the stream holds an event that cannot be read"),
        ([delta("error"), DONE], "the reply is unfinished (finish_reason error)"),
        (['data: {"choi'], "the stream broke off in the middle of an event"),
    ],
)
def test_a_broken_stream_is_an_error(streamed, last, error):
    assert streamed(delta(content="Hel"), *last).error.startswith(error)


def test_an_endless_stream_is_an_error(serve):
    def endless(piece):
        return serve(FakeAgent(Response(200, itertools.repeat(piece), {"content-type": "text/event-stream"}))).url

    assert ask(url=endless(": ping\n\n"), timeout=0.1).error == "no reply within 0.1 s"
    assert ask(url=endless("data: 1\n\n" * 1000)).error == "stream longer than the limit of 100,000 events"
    assert ask(url=endless("x" * 2**16)).error == "reply larger than the limit of 8 MiB"


def test_a_hang_up_is_no_proof_that_plain_text_is_complete():
    def once():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: Hel\n\n")
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=once, daemon=True).start()
        assert "broke off" in ask(url=f"http://127.0.0.1:{listener.getsockname()[1]}").error


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_neither_line_ends_nor_chunk_borders_change_the_text(streamed, newline):
    sent = "\ufeff" + event(delta(content="é\u2028😀")) + 'data: {"choices":\ndata: [{"delta": {"content": "!"}}]}\n\n'
    answer = streamed(*(bytes([byte]) for byte in (sent + DONE).replace("\n", newline).encode()))
    assert (answer.output, answer.model) == ("é\u2028😀!", "m-1")


def test_calls_that_share_an_index_stay_apart(streamed):
    function = {"name": "look", "arguments": '{"a": 1}'}
    twice = [delta(tool_calls=[{"index": 0, "id": name, "function": function}]) for name in "12"]
    assert calls(streamed(*twice, delta("tool_calls"), {"git_sha": "9be2d07"})) == [LOOK, LOOK]


def test_tools_reported_beside_a_relayed_stream_count(streamed):
    call = {"name": "look", "args": {"a": 1}}
    assert calls(streamed(delta("stop", content="Hi"), {"tool_calls": [call]})) == [LOOK]
    assert calls(streamed({"used": call}, delta("stop", content="Hi"), tool_calls="used")) == [LOOK]


def test_paths_apply_to_each_event_of_an_unknown_stream(streamed):
    events = [{"part": "Let me look."}, {"used": {"name": "look", "args": {"a": 1}}}]
    events += [{"part": "Hel"}, {"part": "lo", "git_sha": "9be2d07"}]
    answer = streamed(*events, output="part", tool_calls="used")
    assert (answer.output, calls(answer), answer.git_sha) == ("Hello", [LOOK], "9be2d07")
    assert streamed(*events).error.startswith("the stream holds no answer. Set agent.output")
    assert streamed(*VALUES, output="messages[-1].content").output == "Hello"
    assert streamed(*OPENAI, output="choices[0].delta.content").output == "Hello"


def test_json_lines_are_a_stream_too(serve):
    lines = [json.dumps({"message": {"content": text}, "done": not text}) + "\n" for text in ("Hel", "lo", "")]
    agent = serve(FakeAgent(*(stream(*sent, kind="application/x-ndjson") for sent in (lines, lines[:2]))))
    assert ask(url=agent.url).output == "Hello"
    assert ask(url=agent.url).error == "the stream broke off before its last event"
