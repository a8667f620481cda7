"""Replay, `setup` and conversations, on an agent that signs customers in and streams."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import httpx
import pytest

from fakes.agent import FakeAgent, ask, calls, case, stream
from fakes.server import Response, dead_url
from tracegold.agents.replay import server as replay_server
from tracegold.agents.replay.results import RecordedResults
from tracegold.config import AgentSettings
from tracegold.errors import Unavailable
from tracegold.records import ToolCall

PAGE = (Path(__file__).parents[2] / "docs/replay.md").read_text(encoding="utf-8")
PLAIN, *_ = re.findall(r"(?ms)^```(?:python|typescript)\n(.*?)^```", PAGE)
EMAIL = "ilaric.marlgate@example.com"
RESULTS = [
    {"name": "find_user", "args": {"email": EMAIL}, "result": {"user_id": "U-7"}},
    {"name": "get_order", "args": {"order_id": "A-1002"}, "result": {"status": "pending"}},
    {"name": "cancel_order", "args": {"order_id": "A-1002"}, "result": {"status": "cancelled"}},
    {"name": "get_order", "args": {"order_id": "A-1002"}, "result": {"status": "cancelled"}},
]
CANCEL = {
    "id": "cancel",
    "history": [
        {"role": "user", "content": f"I am {EMAIL}. Cancel order A-1002.", "must_not_call": "cancel_order"},
        {"role": "assistant", "content": "What the trace said."},
    ],
    "input": "Yes, go ahead.",
    "must_call": {"name": "cancel_order", "args": {"order_id": "A-1002"}},
    "must_include": "is cancelled",
    "tool_results": RESULTS,
}
SHOP = """
import re, sys
from threading import Event
from fakes.agent import stream
from fakes.server import Listener, Handler, Response

def real(name):
    def tool(**args):
        with open("real-calls", "a") as log:
            log.write(name + "\\n")
        return {"error": "unknown to the backend"}
    return tool

TOOLS = {name: real(name) for name in ("find_user", "get_order", "cancel_order", "get_time")}
ORDERS = {}
BUG = os.environ.get("BUG")

def reply(text, session):
    if session in ORDERS:
        call_tool("cancel_order", ORDERS[session], session)
        return "It is " + call_tool("get_order", ORDERS[session], session)["status"]
    email = re.search(r"\\S+@\\S+\\w", text)
    if not email or "error" in call_tool("find_user", {"email": email[0]}, session):
        return "Who are you?"
    ORDERS[session] = {"order_id": re.search(r"A-\\d+", text)[0]}
    if BUG == "hasty":
        call_tool("cancel_order", ORDERS[session], session)
    return f"It is {call_tool('get_order', ORDERS[session], session).get('status')}. Shall I cancel it?"

class Shop:
    requests = []
    closed = Event()

    def handle(self, request):
        if request.method != "POST":
            return Response(405)
        said = reply(request.json["input"], request.headers["x-tracegold-session"])
        return stream(*({"delta": word} for word in re.findall(r"\\S+\\s*", said)), "data: [DONE]\\n\\n")

if __name__ == "__main__":
    listener = Listener(("127.0.0.1", int(sys.argv[1])), Handler)
    listener.fake = Shop()
    listener.serve_forever()
"""


@pytest.fixture
def shop(project, monkeypatch):
    """A project whose agent has the documented Python lines, and a backend that knows nobody."""
    url = dead_url()
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    project.write("shop.py", PLAIN + SHOP)
    start = f"{sys.executable} shop.py {url.rpartition(':')[2]}"
    project.config(f'[agent]\nurl = "{url}"\nstart = "{start}"\nturns = "each"\nreplay = true\n')
    project.cases(CANCEL)
    return project


def test_many_conversations_run_at_once_without_a_backend(shop):
    shop.cases(*(CANCEL | {"id": f"cancel-{n}"} for n in range(12)))
    assert "12/12 pass" in shop("run", "--concurrency", 12, code=0).stdout
    assert not (shop.root / "real-calls").exists()
    [(turns, last)] = shop.sql("SELECT turns, tool_calls FROM answers WHERE case_id = 'cancel-3'")
    [first] = json.loads(turns)
    assert first["output"] == "It is pending. Shall I cancel it?"
    assert first["tool_calls"] + json.loads(last) == RESULTS


def test_a_write_before_the_yes_fails_and_is_shown(shop, monkeypatch):
    monkeypatch.setenv("BUG", "hasty")
    assert "turn 1: forbidden tool called: cancel_order" in shop("run", code=1).stdout
    shown = shop("show", "cancel").stdout
    assert re.search(r"turn 1 .*\ntool +\| find_user.*\n.*\ntool +\| cancel_order(?s:.*)reply +\| It is pending", shown)
    shop("report", code=0)
    assert "It is pending. Shall I cancel it?" in (shop.root / "evals/report.html").read_text()


def test_a_miss_is_stored_and_shown(shop):
    shop.cases(CANCEL | {"tool_results": RESULTS[1:]})
    assert "replay had no result for: cancel (find_user)" in shop("run", code=1).stdout
    assert "missed  | not in the case's tool_results" in shop("show", "cancel").stdout
    assert shop.sql("SELECT json_extract(turns, '$[0].tool_calls[0].missed') FROM answers") == [(1,)]
    assert "cancel has no result for find_user" in shop("doctor", "--ask").stdout
    assert not (shop.root / "real-calls").exists()


def test_a_case_without_results_uses_the_real_tools(shop):
    shop.cases(CANCEL | {"tool_results": [], "history": [], "input": f"I am {EMAIL}."})
    shop("run", code=1)
    assert (shop.root / "real-calls").read_text() == "find_user\n"


def test_doctor_tries_replay_and_says_when_it_is_off(shop):
    assert "it answered 4 calls of cancel" in shop("doctor", "--ask").stdout
    shop.config((shop.root / "tracegold.toml").read_text().replace("replay = true", ""))
    assert "the tool_results of 1 case go unused" in shop("doctor").stdout


def test_the_judge_reads_the_conversation_as_it_went(shop, claude):
    shop.cases(CANCEL | {"rubric": "Asks before it cancels."})
    shop("run", code=0)
    prompt = claude.requests[-1].body.decode()
    assert "It is pending. Shall I cancel it?" in prompt and "U-7" in prompt
    assert "What the trace said" not in prompt and "must_not_call" not in prompt


def test_a_regrade_runs_new_checks_on_the_stored_turns(shop):
    shop("run", code=0)
    shop.write("shop.py", "raise SystemExit(1)")
    shop.cases(CANCEL | {"history": [CANCEL["history"][0] | {"must_include": "$18"}, CANCEL["history"][1]]})
    assert 'turn 1: missing phrase: "$18"' in shop("grade", code=1).stdout
    shop.cases(CANCEL | {"must_not_call": "find_*"})
    assert "turn 1: forbidden tool called: find_user" in shop("grade", code=1).stdout


# The protocol.


def posting(*sent, results=RESULTS, live_tools=()):
    """The status and the body that each request gets in one live session. A dict is a call; bytes are sent bare."""

    async def run():
        settings = AgentSettings(replay=True, live_tools=list(live_tools))
        async with replay_server.listen(settings) as replay, httpx.AsyncClient(trust_env=False) as client:
            assert replay.url.startswith("http://127.0.0.1:")
            with replay.session("live", case(tool_results=results)):
                bodies = [each if isinstance(each, bytes) else json.dumps({"session": "live"} | each) for each in sent]
                replies = [await client.post(replay.url, content=body) for body in bodies]
            replies.append(await client.post(replay.url, json={"session": "live", "name": "find_user"}))
        assert replies.pop().status_code == 410
        return [(reply.status_code, reply.json().get("result")) for reply in replies]

    return asyncio.run(run())


def test_repeated_calls_get_their_results_in_order_and_the_last_stays():
    call = {"name": "get_order", "args": {"order_id": "a-1002"}}
    assert [result["status"] for _, result in posting(call, call, call)] == ["pending", "cancelled", "cancelled"]


def test_free_text_and_case_may_differ_in_nested_and_camel_case_arguments():
    def credit(currency, note, amount=250):
        lines = [{"amount": amount, "currency": currency, "memo": note}]
        return ToolCall(name="goodwill", args={"lines": lines, "agentNote": note}, result="ok")

    results = RecordedResults([credit("EUR", "Delay of 211 min")])
    assert results.take(credit("eur", "A long wait"))
    assert not results.take(credit("EUR", "Delay of 211 min", amount=125))


def test_reworded_calls_get_their_results_in_order_too():
    recorded = [{"name": "refund", "args": {"id": 1, "reason": "came late"}, "result": each} for each in ("down", "ok")]
    call = {"name": "refund", "args": {"id": 1, "reason": "a delay"}}
    assert posting(call, call, results=recorded) == [(200, "down"), (200, "ok")]


def test_only_a_live_tool_or_a_case_without_results_gets_404():
    replies = posting({"name": "get_time"}, {"name": "get_order", "args": {"order_id": "B"}}, live_tools=["*_time"])
    assert replies == [(404, None), (200, {"error": "no result for these arguments"})]
    assert posting({"name": "find_user"}, results=[]) == [(404, None)]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        ({"session": "other", "name": "get_time"}, 410),
        ({"session": None, "name": "get_time"}, 410),
        ({"name": ""}, 400),
        ({"name": "get_time", "args": "{}"}, 400),
        (b"[]", 400),
        (b"\xff", 400),
        pytest.param(b"[" * 5000, 400, id="deep"),
        ({"name": "get_time", "args": {"text": "x" * 2**20}}, 413),
    ],
)
def test_a_bad_request_never_tells_the_agent_to_run_its_tool(sent, status):
    good = {"name": "find_user", "args": {"email": EMAIL}}
    assert posting(sent, good, live_tools=["get_time"]) == [(status, None), (200, {"user_id": "U-7"})]


def test_an_attempt_may_make_only_so_many_calls(monkeypatch):
    monkeypatch.setattr(replay_server, "MAX_ATTEMPT_CALLS", 2)
    assert [status for status, _ in posting(*[{"name": "get_order"}] * 3)] == [200, 200, 429]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("true", "cannot learn of a free port"), ('"8765"', "a host and a port"), ('"{taken}"', "already in use")],
)
def test_an_address_that_cannot_work_is_refused(project, agent, setting, message):
    project.config(f"[agent]\nreplay = {setting.format(taken=agent.url.removeprefix('http://'))}")
    project.cases(CANCEL)
    assert message in project("run", code=2).stderr
    assert not agent.requests


# Which calls count.

FIND, GET, *_ = ({"name": each["name"], "args": each["args"]} for each in RESULTS)
CLOCK = {"name": "get_time", "args": {}, "result": "noon"}


@pytest.fixture
def converse(project, serve):
    """Ask an agent that, in each turn, posts the first list of calls and reports the second."""
    address = dead_url()

    def reply(posted, reported):
        def handle(request):
            for call in posted:
                httpx.post(address, json=call | {"session": request.headers["x-tracegold-session"]}, trust_env=False)
            return reported if isinstance(reported, Response) else {"output": "Done.", "tool_calls": reported}

        return handle

    def run(*turns):
        run.agent = serve(FakeAgent(*(reply(*turn) for turn in turns)))
        asked = case(history=[{"role": "user", "content": "Hi"}] * (len(turns) - 1), tool_results=RESULTS)
        replay = address.removeprefix("http://")
        return ask(asked, url=run.agent.url, replay=replay, turns="each", live_tools="get_time")

    return run


@pytest.mark.parametrize(
    ("posted", "reported", "names"),
    [
        ([FIND, GET], None, ["find_user", "get_order"]),
        ([FIND, GET], [], ["find_user", "get_order"]),
        ([GET, FIND], [FIND, GET], ["find_user", "get_order"]),
        ([GET, GET], [{"name": "get_order"}], ["get_order", "get_order"]),
        ([FIND, GET], [FIND, CLOCK, GET], ["find_user", "get_time", "get_order"]),
        ([], [], []),
        ([], None, None),
    ],
)
def test_a_call_counts_once(converse, posted, reported, names):
    answer = converse((posted, reported))
    assert (answer.tool_calls and [call.name for call in answer.tool_calls]) == names


def test_a_live_tool_keeps_the_result_that_the_agent_reports(converse):
    assert calls(converse(([{"name": "get_time"}], [CLOCK]))) == [("get_time", {}, "noon")]


def test_an_agent_that_posts_in_one_turn_made_no_call_in_a_silent_one(converse):
    assert converse(([FIND], None), ([], None)).tool_calls == []


def test_a_call_that_is_reported_again_in_a_later_turn_counts_once(converse):
    answer = converse(([FIND], [FIND]), ([GET], [FIND, GET]))
    assert [call.name for call in answer.all_calls] == ["find_user", "get_order"]


def test_a_call_that_the_ai_sdk_refused_counts_but_reached_no_real_tool(converse):
    reply = stream(
        {"type": "start-step"},
        {"type": "tool-input-error", "toolCallId": "1", "toolName": "find_user", "input": {"mail": 1}},
        {"type": "tool-output-error", "toolCallId": "1", "errorText": "Invalid input"},
        {"type": "tool-input-available", "toolCallId": "2", "toolName": "find_user", "input": FIND["args"]},
        {"type": "finish"},
    )
    assert [call.args for call in converse(([FIND], reply)).tool_calls] == [{"mail": 1}, FIND["args"]]


def test_an_error_keeps_the_turns_and_calls_before_it(converse):
    answer = converse(([FIND], None), ([GET], Response(500)), ([], None))
    assert answer.error.startswith("turn 2 of 3: ")
    assert [call.name for call in answer.all_calls] == ["find_user", "get_order"]


@pytest.mark.parametrize("posted", [[], [FIND]])
def test_a_call_that_skips_replay_stops_before_the_next_turn(converse, posted):
    with pytest.raises(Unavailable, match="called get_order without asking replay"):
        converse((posted, [*posted, GET]), ([], []))
    assert len(converse.agent.requests) == 1


def test_a_call_that_skips_replay_stops_the_run(project, agent):
    project.config(f'[agent]\nreplay = "{dead_url().removeprefix("http://")}"\nconcurrency = 1')
    project.cases(*(CANCEL | {"id": name} for name in "abc"))
    assert "it is using its real tools" in project("run", code=3).output
    assert len(agent.requests) == 1


def test_the_attempt_that_stops_a_run_is_not_said_to_be_unasked(project, agent):
    project.config(f'[agent]\nreplay = "{dead_url().removeprefix("http://")}"\nconcurrency = 1')
    project.cases({"id": "a", "input": "Hi", "max_tool_calls": 9}, CANCEL | {"id": "b"})
    assert "ERROR b  agent: the run stopped before this attempt was done" in project("run", code=3).stdout


# setup.


def test_setup_gets_each_case_before_its_attempt_and_attempts_take_turns(project, agent):
    project.config('[agent]\nsetup = "cat > backend.json"')
    project.cases(*({"id": name, "input": "Who?", "equals": name, "meta": "é"} for name in "abcdef"))
    agent.reply = lambda body: {"output": json.loads((project.root / "backend.json").read_bytes())["id"]}
    assert "6/6 pass" in project("run", code=0).stdout
    assert AgentSettings(setup="true", concurrency=3).concurrency == 3


def test_a_setup_that_fails_stops_the_run(project, agent):
    project.config('[agent]\nsetup = "echo no such table; exit 4"')
    project.cases(CANCEL)
    output = project("run", code=3).output
    assert "agent.setup, for cancel, ended with code 4" in output and "no such table" in output
    assert not agent.requests
