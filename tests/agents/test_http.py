import asyncio
import gzip
import json
import re
import socket
import tracemalloc
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.agent import FakeAgent, ask, ask_all, calls, case
from fakes.server import RESET, Response, dead_url
from projects import with_settings
from tracegold import agents
from tracegold.agents import template
from tracegold.environment import Environment
from tracegold.errors import Postponed, Problem, Unavailable
from tracegold.records import EVAL_TRACE_PREFIX
from tracegold.util import endpoint, net

OK = {"output": "Your order is on its way."}
HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
TOKEN = "dummy-token-0123456789"


@pytest.fixture
def answering(serve):
    return lambda *replies, **settings: ask(url=serve(FakeAgent(*replies)).url, **settings)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that were asked for. None is waited out."""
    asked, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(asked.append(seconds) or 0))
    return asked


def test_the_request_and_the_reply_of_the_contract(serve):
    call = {"name": "lookup_order", "args": {"order_id": "50317"}, "result": {"total": 18}}
    about = {"model": "m-2", "git_sha": "9be2d07", "versions": {"prompt": "v12", "tools": 3}}
    agent = serve(FakeAgent(OK | about | {"tool_calls": [call]}, OK))
    first, second = ask_all([case(), case(history=HISTORY, input={"n": 1})], url=agent.url, model="m-1")
    assert (first.output, calls(first)) == (OK["output"], [tuple(call.values())])
    assert (first.model, first.git_sha, first.versions) == ("m-2", "9be2d07", {"prompt": "v12", "tools": "3"})
    assert (second.model, second.tool_calls) == ("m-1", None)
    assert [request.json for request in agent.requests] == [
        {"input": "Where is my order?"},
        {"input": {"n": 1}, "messages": [*HISTORY, {"role": "user", "content": {"n": 1}}]},
    ]
    for answer, request in zip((first, second), agent.requests, strict=True):
        assert request.headers["x-tracegold-run"] == "run-1"
        assert re.fullmatch(f"00-{answer.trace_id}-[0-9a-f]{{16}}-01", request.headers["traceparent"])
        assert re.fullmatch(f"{EVAL_TRACE_PREFIX}[0-9a-f]{{24}}", answer.trace_id)
    assert first.trace_id != second.trace_id


@pytest.mark.parametrize(
    "output",
    [False, 0, "", [], {"role": "agent", "name": "Sam"}, [{"type": "phone_call", "at": 9}], {"messages": ["a"]}],
)
def test_any_output_but_null_is_the_answer_as_it_stands(answering, output):
    for answer in (answering({"output": output, "error": None}), answering({"blocked": output}, output="blocked")):
        assert (answer.error, json.dumps(answer.output), answer.tool_calls) == (None, json.dumps(output), None)


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Response(500, OK), 'HTTP 500: {"output"'),
        (Response(502, "<html><h1>Bad gateway</h1>"), "HTTP 502: an HTML page"),
        (Response(503, {"detail": "warming up"}), "HTTP 503: warming up"),
        (Response(307, "", {"location": "/agent/?key=1"}), "HTTP 307: redirects to /agent/. "),
        (Response(204), "the reply is empty"),
        ("<!DOCTYPE html><title>Sign in</title>", "the reply is not JSON: an HTML page"),
        ('{"output": "cut', "the reply is not JSON"),
        ('"only text"', "the reply has no `output`"),
        ({"answer": "hi"}, 'the reply has no `output`: {"answer": "hi"}'),
        ({"output": None, "tool_calls": []}, "the reply has no `output`"),
        ({"output": "", "error": {"message": "overloaded"}}, "the reply holds an error: overloaded"),
        (OK | {"tool_calls": "refund"}, "the tool calls are not a list"),
        (OK | {"tool_calls": [{"args": {}}]}, "tool call 1 names no tool"),
        ({"choices": [{"message": {"role": "assistant", "content": None}}]}, "the reply's message holds no text"),
        ({"choices": []}, "the reply has no `output`"),
        ({"messages": [{"role": "user", "content": "Where is my order?"}]}, "the reply has no `output`"),
        ({"object": "response", "status": "in_progress", "output": []}, "the response is not completed"),
        pytest.param('{"output": ' + "[" * 5000 + "]" * 5000 + "}", "the reply is nested more than 100", id="deep"),
        (Response(200, b"not gzip", {"content-encoding": "gzip"}), "the reply broke off"),
        (RESET, "the reply broke off"),
    ],
)
def test_a_bad_reply_is_an_error_and_is_not_sent_again(serve, reply, error):
    agent = serve(FakeAgent(reply, OK))
    bad, good = ask_all([case(), case()], url=agent.url)
    assert bad.error.startswith(error)
    assert (bad.output, good.output, len(agent.requests)) == (None, OK["output"], 2)


@pytest.mark.parametrize("hangs_up", [True, False])
def test_connections_are_reused_only_if_the_agent_keeps_them_open(hangs_up):
    connections = []

    async def serve(reader, writer):
        connections.append(writer)
        with closing(writer), suppress(asyncio.IncompleteReadError):
            while await reader.readuntil(b"}"):
                writer.write(b'HTTP/1.1 200 OK\r\ncontent-length: 13\r\n\r\n{"output": 1}')
                if hangs_up:
                    return await asyncio.sleep(0.02)
        return None

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            async with agents.open_agent(with_settings(agent={"url": url}), "run") as agent:
                answers = [await agent.ask(case()) for _ in range(3)]
                await asyncio.sleep(endpoint.KEEP_ALIVE)
                return answers + [await agent.ask(case()) for _ in range(10)]

    assert {answer.error for answer in asyncio.run(main())} == {None}
    assert (len(connections) == 13) == hangs_up


def test_a_first_reply_that_breaks_off_leaves_no_connection_to_watch(serve, monkeypatch, caplog):
    monkeypatch.setattr(endpoint, "KEEP_ALIVE", 0)
    broken, whole = ask_all([case(), case()], url=serve(FakeAgent(RESET, OK)).url)
    assert broken.error and not whole.error
    assert "Exception in callback" not in caplog.text


def test_the_timeout_is_on_the_whole_reply(serve):
    def dripping(request):
        return Response(200, iter(lambda: agent.closed.wait(0.01) or " ", True))

    agent = serve(FakeAgent(dripping))
    assert ask(url=agent.url, timeout=0.1).error == "no reply within 0.1 s"
    assert len(agent.requests) == 1


def test_a_compressed_reply_is_read_but_cannot_pass_the_size_limit(answering):
    zipped = {"content-encoding": "gzip"}
    assert answering(Response(200, gzip.compress(json.dumps(OK).encode()), zipped)).output == OK["output"]
    bomb = Response(200, gzip.compress(bytes(60 * 2**20)), zipped)
    tracemalloc.start()
    error, peak = answering(bomb).error, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error == answering("x" * (net.MAX_REPLY_BYTES + 1)).error == "reply larger than the limit of 8 MiB"
    assert peak < 3 * net.MAX_REPLY_BYTES


def test_a_lone_surrogate_and_a_byte_order_mark_do_no_harm(answering):
    assert answering(b'\xef\xbb\xbf{"output": "a\\udc00"}').output == "a\ufffd"


def test_a_busy_agent_is_asked_again_after_the_pause_it_names(answering, pauses):
    later = {"retry-after": "2"}
    assert answering(Response(429, "", later), Response(503, "", later), OK).output == OK["output"]
    assert [pause for pause in pauses if pause] == [2, 2]


def test_patience_is_bounded(serve, pauses):
    agent = serve(FakeAgent(Response(429, "slow down")))
    assert ask(url=agent.url).error == "HTTP 429: slow down"
    assert len(agent.requests) == 5
    with pytest.raises(Postponed, match="86400 s"):
        ask(url=serve(FakeAgent(Response(429, "", {"retry-after": "86400"}))).url)


def test_an_agent_that_is_down_stops_the_run(pauses):
    with pytest.raises(Unavailable, match=r"cannot reach the agent at http://127.0.0.1:\d+/a: connection refused"):
        ask(url=dead_url().replace("//", f"//me:{TOKEN}@") + "/a?key=1")
    assert [pause for pause in pauses if pause] == list(endpoint.REFUSED_PAUSES)


def test_an_unknown_host_or_a_tls_failure_stops_the_run(serve, monkeypatch):
    with pytest.raises(Unavailable, match="TLS failed"):
        ask(url=serve(FakeAgent(OK)).url.replace("http", "https"))

    def unknown(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(Unavailable, match="unknown host"):
        ask(url=dead_url().replace("127.0.0.1", "localhost"))


def test_refused_credentials_stop_the_run_but_one_forbidden_request_does_not(serve):
    for replies in ([Response(403)], [OK, Response(401)]):
        with pytest.raises(Unavailable, match="refused our credentials"):
            ask_all([case(), case()], url=serve(FakeAgent(*replies)).url)
    answers = ask_all([case()] * 3, url=serve(FakeAgent(OK, Response(403), OK)).url)
    assert [answer.error for answer in answers] == [None, "HTTP 403", None]


@pytest.mark.parametrize("padding", range(90, 200, 10))
def test_no_part_of_a_key_survives_in_a_quoted_body(answering, monkeypatch, padding):
    monkeypatch.setenv("AGENT_TOKEN", TOKEN)
    for status in (200, 500):

        def echo(request, status=status):
            assert request.headers["authorization"] == f"Bearer {TOKEN}"
            return Response(status, {"said": "x" * padding + request.headers["authorization"]})

        error = answering(echo, headers={"Authorization": "Bearer ${AGENT_TOKEN}"}).error
        assert "xxx" in error
        assert "dum" not in error


def test_every_attempt_has_its_own_session_and_no_cookies(serve, monkeypatch):
    monkeypatch.setattr(endpoint, "KEEP_ALIVE", 0)  # So that a client is reused at once.
    agent = serve(FakeAgent(Response(200, OK, {"set-cookie": "chat=1"})))
    settings = {"body": {"q": "{input}", "thread": "{session}"}, "headers": {"X-Thread": "{session}"}}
    ask_all([case(), case(id="other")] * 2, url=agent.url + "/threads/{session}", **settings)
    assert len({request.json["thread"] for request in agent.requests}) == 4
    for request in agent.requests:
        assert request.path == f"/threads/{request.json['thread']}" == f"/threads/{request.headers['x-thread']}"
        assert "cookie" not in request.headers


def test_turn_by_turn_keeps_one_session_and_grades_the_last_reply(serve):
    greeting = Response(200, {"output": "Hello", "tool_calls": ["greet"]}, {"set-cookie": "chat=1"})
    agent = serve(FakeAgent(greeting, OK | {"tool_calls": []}, Response(500)))
    good, bad = ask_all([case(history=HISTORY)] * 2, url=agent.url, turns="each")
    first, second, third = agent.requests
    assert [first.json["input"], second.json["input"]] == ["Hi", "Where is my order?"]
    assert first.json["session"] == second.json["session"] != third.json["session"]
    assert (second.headers["cookie"], third.headers["cookie"]) == ("chat=1", None)
    assert (good.output, good.tool_calls, bad.error) == (OK["output"], [], "turn 1 of 2: HTTP 500")


def test_a_template_is_filled_with_json_values(serve, monkeypatch):
    monkeypatch.setenv("TENANT", "{input}")
    agent, said = serve(FakeAgent(OK)), {"text": 'say "hi"\n{{x}} {session} ${TENANT}', "n": 1}
    body = {"all": "{input}", "n": ["{input.n}", 2], "q": "Q: {input.text}", "past": "{history}", "to": "${TENANT}"}
    sent, unsent = ask_all([case(input=said, history=HISTORY), case()], url=agent.url, body=body)
    assert [request.json for request in agent.requests] == [
        {"all": said, "n": [1, 2], "q": f"Q: {said['text']}", "past": HISTORY, "to": "{input}"}
    ]
    assert sent.error is None
    assert unsent.error.startswith("not asked: agent.body needs {input.n}")


@given(st.lists(st.sampled_from(["{input}", "{session}", "${HOME}", "\\1", '"', "\n", "{", "}"])).map("".join))
def test_a_case_is_never_read_as_a_template(text):
    filled = template.fill({"a": "{input}", "b": "<{input}>{session}"}, {"input": text, "session": "s"}, Environment())
    assert filled == {"a": text, "b": f"<{text}>s"}


def test_history_is_never_dropped_silently(serve):
    agent = serve(FakeAgent(OK))
    assert "would drop the history" in ask(case(history=HISTORY), url=agent.url, body={"q": "{input}"}).error
    assert not agent.requests


def test_paths_pick_the_answer_and_the_calls(answering):
    paths = {"output": "data.answer", "tool_calls": "data.used[].{name: tool, args: with}"}
    answer = answering({"data": {"answer": "hi", "used": [{"tool": "look", "with": {"a": 1}}]}}, **paths)
    assert (answer.output, calls(answer)) == ("hi", [("look", {"a": 1}, None)])
    assert answering({"data": {"answer": "hi"}}, **paths).tool_calls is None
    assert answering({"data": {"answer": "hi"}}, absent_tool_calls="none", **paths).tool_calls == []
    assert answering(OK, **paths).error.startswith("the reply has nothing at `data.answer`")
    transcript = {"reply": "hi", "messages": [{"role": "assistant", "content": "hi"}]}
    assert answering(transcript, output="reply").tool_calls is None
    assert answering(transcript, output="messages[-1].content").tool_calls == []
    assert answering({"n": 1}, output="length(n)").error.startswith("`length(n)` does not fit the reply")
    assert answering(Response(200, "hi", {"content-type": "text/plain"}), output="@").output == "hi"


FUNCTION = {"name": "look", "arguments": '{"a": 1}'}
STATE = [
    {"type": "ai", "content": "", "tool_calls": [{"name": "earlier", "args": {}}]},
    {"type": "human", "content": case().input},
    {"type": "ai", "content": "", "tool_calls": [{"name": "look", "args": {"a": 1}, "id": "1"}]},
    {"type": "ai", "content": "Done"},
]


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"message": {"role": "assistant", "content": "Done", "tool_calls": [{"function": FUNCTION}]}}]},
        {
            "output": [
                {"type": "function_call", **FUNCTION},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]},
            ]
        },
        {
            "role": "assistant",
            "content": [{"type": "text", "text": "Done"}, {"type": "tool_use", "name": "look", "input": {"a": 1}}],
        },
        {"messages": STATE},
        {"output": {"messages": STATE}, "metadata": {"run_id": "1"}},
        {"output": "Done", "messages": STATE},
        {"output": "Done", "intermediate_steps": [[{"tool": "look", "tool_input": {"a": 1}}, None]]},
        {"output": "Done", "tool_calls": [{"id": "1", "type": "function", "function": FUNCTION}]},
    ],
)
def test_known_shapes_need_no_settings(answering, reply):
    answer = answering(reply)
    assert (answer.error, answer.output, calls(answer)) == (None, "Done", [("look", {"a": 1}, None)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": None}, "no agent is configured"),
        ({"url": "${UNSET_URL}"}, r"uses \$\{UNSET_URL\}, which is not set"),
        ({"url": "${AGENT_TOKEN}/agent"}, r"\$\{AGENT_TOKEN\}/agent is not a URL"),
        ({"headers": {"Authorization": "Bearer ${UNSET_TOKEN}"}}, "UNSET_TOKEN"),
        ({"headers": {"X-Key": "${AGENT_TOKEN}"}}, "'X-Key' holds a line break"),
        ({"headers": {"X Key": "1"}}, "not a header that can be set"),
        ({"body": {"q": "{inptu}"}}, r"\{inptu\} is not a placeholder. Use \{input\}"),
        ({"body": {"q": "Q: {{input}}"}}, r"\{\{input\}\} is not a placeholder"),
        ({"body": {"q": "fixed"}}, "no case is sent"),
        ({"body": {"q": "{input}", "key": "${UNSET_KEY}"}}, "UNSET_KEY"),
        ({"tool_calls": "langfuse"}, "LANGFUSE_"),
        ({"url": None, "python": "a:b", "interpreter": "no/python"}, "cannot run no/python"),
        ({"url": None, "python": "a:b", "start": "true"}, "agent.start needs a url"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_call(monkeypatch, settings, message):
    monkeypatch.setenv("AGENT_TOKEN", f"{TOKEN}\nX-Other: 1")
    with pytest.raises(Problem, match=message) as raised:
        agents.require(with_settings(agent={"url": "http://127.0.0.1:8000"} | settings))
    assert raised.value.code == 2
    assert TOKEN not in str(raised.value)


def test_probing_sends_no_case(serve):
    agent = serve(FakeAgent(OK))
    asyncio.run(agents.probe(with_settings(agent={"url": agent.url})))
    assert [request.method for request in agent.requests] == ["HEAD"]
    with pytest.raises(Unavailable, match="connection refused"):
        asyncio.run(agents.probe(with_settings(agent={"url": dead_url()})))


def test_a_variable_that_is_not_utf8_can_be_sent_in_the_body(serve, monkeypatch):
    monkeypatch.setenv("SHOP", "caf\udce9")
    agent = serve(FakeAgent(Response(200, OK)))
    assert ask(url=agent.url, body={"q": "{input}", "shop": "${SHOP}"}).error is None
    assert agent.requests[0].json["shop"] == "caf\ufffd"
