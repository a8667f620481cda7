"""What each kind of reply says that it used, and what that costs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fakes.agent import FakeAgent, ask, case, event, stream
from fakes.chat import FakeLlama, calling
from fakes.langfuse import Langfuse, ago, turn
from fakes.server import Response
from tracegold.config import AgentSettings
from tracegold.history.agent_bills import columns
from tracegold.llm import prices
from tracegold.llm.usage import read_usage
from tracegold.records import Usage
from tracegold.traces.reader.spans import read_spans
from tracegold.traces.reader.usage import read_usage as read_traced_usage

SAMPLES = Path(__file__).parents[1] / "recorded" / "agent-replies"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
SONNET = "claude-sonnet-4-5"  # USD a million: 3 in, 15 out, 0.30 read, 3.75 and 6 written; 6 in past 200,000.
COUNTS = {"input_tokens": 900, "output_tokens": 40}
HI = {"role": "assistant", "content": "Hi"}
CHAT = {"prompt_tokens": 900, "completion_tokens": 40}
GEMINI = {"promptTokenCount": 900, "candidatesTokenCount": 30, "thoughtsTokenCount": 10}
HISTORY = [{"role": "user", "content": "Hello"}, HI]
FREE = {"id": "a", "input": "hi", "must_include": "Hi"}


def billed(usage):
    row = columns([item.model_dump() for item in usage])
    return row["input_tokens"], row["output_tokens"], row["cost"], row["cost_is_partial"]


def ai(name, tokens, kind="ai"):
    return {"type": kind, "id": name, "content": "Hi", "usage_metadata": {"input_tokens": tokens, "output_tokens": 20}}


def chunk(name, **fields):
    return {"id": name, "choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], **fields}


def anthropic(tokens):
    counts = {"input_tokens": tokens, "cache_read_input_tokens": 100, "output_tokens": 1}
    yield {"type": "message_start", "message": {"usage": counts}}
    yield {"type": "content_block_delta", "delta": {"text": "Hi"}}
    yield {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 20}}
    yield {"type": "message_stop"}


def adk(**fields):
    return {"invocationId": "e", "author": "shop", "content": {"parts": [{"text": "Hi"}]}, **fields}


def step(kind, **data):
    return {"event": kind, "run_id": kind[:8], "data": data}


HUMAN = {"type": "human", "content": "Hello"}
THREAD = [HUMAN, ai("old", 5000), HUMAN, ai("1", 400), ai("2", 500)]
REPLIES = {
    "own": {"output": "Hi", "usage": COUNTS},
    "openai": {"choices": [{"message": HI}], "usage": CHAT},
    "openai, a running count and two completions": [
        chunk("1", usage={"prompt_tokens": 400, "completion_tokens": 1}),
        chunk("1", usage={"prompt_tokens": 400, "completion_tokens": 20}),
        chunk("2", usage=None),
        {"id": "2", "choices": [], "usage": {"prompt_tokens": 500, "completion_tokens": 20}},
    ],
    "responses": [{"type": "response.completed", "response": {"output": [HI], "usage": COUNTS}}],
    "anthropic": [*anthropic(300), *anthropic(400)],
    "ollama": {"message": HI, "done": True, "prompt_eval_count": 900, "eval_count": 40},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}], "usageMetadata": GEMINI},
    "adk": [adk(partial=True, usageMetadata=GEMINI), adk(usageMetadata=GEMINI)],
    "ag-ui": [
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "Hi"},
        {"type": "RUN_FINISHED", "usage": [{"inputTokens": 450, "outputTokens": 20, "cacheWriteInputTokens": 9}] * 2},
    ],
    "ai sdk": [
        {"type": "text-delta", "id": "1", "delta": "Hi"},
        {"type": "finish", "messageMetadata": {"totalUsage": {"inputTokens": 900, "outputTokens": 40}}},
    ],
    "dify, in yuan": {
        "event": "message",
        "answer": "Hi",
        "metadata": {"usage": CHAT | {"total_price": "0.5", "currency": "RMB"}},
    },
    "a graph's thread": {"messages": THREAD},
    "a graph's values": [event({"messages": THREAD[:end]}, "values") for end in (2, 3, 4, 5)],
    "a graph's values and chunks": [
        event({"messages": THREAD[:3]}, "values"),
        event([ai("1", 400, "AIMessageChunk"), {}], "messages"),
        event({"messages": THREAD}, "values"),
    ],
    "a graph's updates": [event({"model": {"messages": [message]}}, "updates") for message in THREAD[3:]],
    "astream_events": [
        step("on_chain_start"),
        *(step("on_chat_model_end", output=message) for message in THREAD[3:]),
        step("on_chain_end", output={"messages": THREAD}),
    ],
    "a plain stream": [{"delta": "Hi"}, event(COUNTS, "usage")],
}


@pytest.fixture
def answering(serve):
    return lambda *replies, one=None, **settings: ask(one, url=serve(FakeAgent(*replies)).url, **settings)


@pytest.mark.parametrize("name", REPLIES)
def test_each_protocol_gives_the_sum_of_its_model_calls(answering, name):
    reply = REPLIES[name]
    answer = answering(stream(*reply) if isinstance(reply, list) else reply)
    assert (answer.error, billed(answer.usage)) == (None, (900, 40, None, False))


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("recorded/vercel-data-ok.txt", 10),
        ("recorded/langgraph-subgraph-messages.sse", 10),
        ("recorded/langgraph-values-interrupt.sse", 5),
        ("recorded/langgraph-wait-interrupt.json", 5),
        ("from-docs/anthropic-max.json", 1),
        ("recorded/agui-tool.sse", None),
        ("recorded/a2a-send.json", None),
    ],
)
def test_recorded_replies_count_whether_or_not_they_end_well(answering, name, tokens):
    reply = Response(200, (SAMPLES / name).read_bytes(), {"content-type": EXPECTED[name]["content_type"]})
    assert billed(answering(reply).usage)[:2] == (tokens, tokens)


@pytest.mark.parametrize("cost", [0.01, "0.01", " $0.01", "0.01 USD", "1e-2"])
def test_a_cost_may_be_text(answering, cost):
    assert billed(answering({"output": "Hi", "cost": cost}).usage) == (None, None, 0.01, False)


@pytest.mark.parametrize("junk", [None, True, -1, "nan", "inf", "free", "€1", 10**400, [1], {"total": 1}])
def test_what_makes_no_sense_is_unknown_and_spoils_no_answer(answering, junk):
    for usage in (junk, {"input_tokens": junk, "output_tokens": junk}, {"input_tokens": 0, "output_tokens": 0}):
        answer = answering({"output": "Hi", "cost": junk, "usage": usage})
        assert (answer.output, answer.usage) == ("Hi", [])


def test_a_cost_in_the_answer_itself_is_not_the_agents(answering):
    assert answering({"parcel": "A-1", "cost": 4.9}, output="@").usage == []


def test_dify_gives_its_price_as_text_and_zero_when_it_has_none(answering):
    for price, cost in (("0.0012", 0.0012), ("0.0000000", None)):
        usage = CHAT | {"total_price": price, "currency": "USD"}
        reply = stream({"event": "message", "answer": "Hi"}, {"event": "message_end", "metadata": {"usage": usage}})
        assert billed(answering(reply).usage) == (900, 40, cost, False)


def test_turns_add_up_and_a_turn_that_tells_nothing_makes_the_sum_partial(answering):
    paid = {"output": "Hi", "usage": COUNTS, "cost": 0.01}

    def conversation(last):
        return billed(answering(paid, last, one=case(history=HISTORY), turns="each").usage)

    assert conversation(paid) == (1800, 80, 0.02, False)
    assert conversation(Response(500, {"error": "step limit", "cost": 0.5})) == (900, 40, 0.51, False)
    assert conversation(Response(502, "Bad Gateway")) == (900, 40, 0.01, True)


def test_a_stream_that_fails_cost_at_least_what_it_had_told(answering):
    answer = answering(stream(chunk("1", usage=CHAT | {"cost": 0.01}), {"error": "overloaded"}))
    assert "overloaded" in answer.error and billed(answer.usage) == (900, 40, 0.01, True)


# Each is 1,000 tokens in, of which 600 were read from the cache and 300 written to it, and 100 out.
@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
        {"inputTokens": 100, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300},
        {"prompt_tokens": 1000, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
        {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300}},
        {"input_tokens": 1000, "input_token_details": {"cache_read": 600, "cache_creation": 300}},
        {"input_tokens": 1000, "input_token_details": {"cache_read": 600, "ephemeral_5m_input_tokens": 300}},
        {"inputTokens": 1000, "inputTokenDetails": {"cacheReadTokens": 600, "cacheWriteTokens": 300}},
    ],
)
def test_cached_tokens_are_counted_once_and_priced_at_their_own_rates(counts):
    [usage] = read_usage(counts | {"output_tokens": 100})
    assert usage.input_tokens == 1000
    assert prices.agent_cost(AgentSettings(), SONNET, usage) == pytest.approx((300 + 180 + 1125 + 1500) / 1e6)


def test_an_hours_cache_and_a_long_prompt_cost_more_but_a_long_total_does_not():
    def cost(**counts):
        return prices.agent_cost(AgentSettings(), SONNET, Usage(output_tokens=0, **counts))

    assert cost(input_tokens=1000, cache_write_tokens=1000, cache_write_1h_tokens=1000) == pytest.approx(0.006)
    assert cost(input_tokens=300_000) == pytest.approx(1.8)
    assert cost(input_tokens=300_000, is_total=True) == pytest.approx(0.9)
    assert cost(input_tokens=10, cache_read_tokens=20) is None


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("anthropic/claude-sonnet-4-5", 0.003),
        ("anthropic:claude-sonnet-4-5", 0.003),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.003),
        ("gpt-4o-mini-2024-07-18", 0.00015),
        ("deepseek-r1:8b", None),
        ("our-own-7b", None),
        (None, None),
    ],
)
def test_a_model_is_priced_by_its_name_or_by_the_settings(model, cost):
    usage = Usage(input_tokens=1000, output_tokens=0)
    assert prices.agent_cost(AgentSettings(), model, usage) == pytest.approx(cost)
    assert prices.agent_cost(AgentSettings(input_price=2, output_price=9), model, usage) == 0.002


def test_a_trace_counts_each_model_call_once():
    def span(name, parent, kind, **fields):
        return {"id": name, "parentObservationId": parent, "type": kind, **fields}

    used = {"usageDetails": {"input": 100, "input_cached_tokens": 300, "output": 15, "output_reasoning_tokens": 5}}
    rows = [
        span("total", None, "GENERATION", usageDetails={"input": 400, "output": 20}, totalCost=0.01),
        span("call", "total", "GENERATION", totalCost=0.01, **used),
        span("tool", "call", "TOOL", usageDetails={}, totalCost=0),
        span("inner", "tool", "GENERATION", totalCost=0, **used),
    ]
    usage = read_traced_usage(read_spans(rows))
    assert billed(usage) == (800, 40, 0.01, True) and usage[1].cache_read_tokens == 300


def test_the_trace_gives_the_bill_of_a_reply_that_has_none_and_of_one_that_failed(project, serve):
    langfuse = serve(Langfuse()).use()

    def traced(request):
        rows = turn(request.headers["traceparent"].split("-")[1], at=ago(seconds=1))
        [call] = [row for row in rows if row["type"] == "GENERATION"]
        call.update(usageDetails={"input": 900, "output": 40}, totalCost=0.01)
        langfuse.rows += rows
        return {"output": "Hi"} if request.json["input"] == "hi" else Response(500)

    os.environ["AGENT_URL"] = serve(FakeAgent(traced)).url
    project.config('[agent]\ntool_calls = "langfuse"\ntrace_timeout = 3')
    project.cases(FREE, FREE | {"id": "b", "input": "crash"})
    project("run", code=3)
    rows = project.sql("SELECT input_tokens, cost, cost_is_partial FROM answers ORDER BY case_id")
    assert rows == [(900, 0.01, 0), (900, 0.01, 1)]


LANGCHAIN = """
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain.agents import create_agent

COUNTS = {"input_tokens": 450, "output_tokens": 20, "total_tokens": 470}

def model():
    reply = AIMessage("Hi", usage_metadata=COUNTS, response_metadata={"model_name": "m"})
    return GenericFakeChatModel(messages=iter([reply]))

def graph():
    return create_agent(model())

async def wrapped(text):
    await graph().ainvoke({"messages": [text]})
    return (model() | StrOutputParser()).invoke(text)

def crashes(text):
    model().invoke(text)
    raise RuntimeError("lost")

def states(text):
    return {"output": model().invoke(text).content, "cost": 0.01}
"""


@pytest.mark.parametrize(
    ("name", "bill"),
    [
        ("graph", (450, 20, None)),
        ("wrapped", (900, 40, None)),
        ("crashes", (450, 20, None)),
        ("states", (450, 20, 0.01)),
    ],
)
def test_every_model_call_that_langchain_makes_is_counted(project, name, bill):
    project.write("agent.py", LANGCHAIN)
    answer = ask(python=f"agent:{name}", interpreter=sys.executable)
    assert billed(answer.usage)[:3] == bill and answer.usage[0].model == "m"


def test_a_bare_models_steps_add_up_and_a_local_one_has_no_price_until_it_is_given(project, serve):
    project.cases({"id": "a", "input": "17 x 23?", "tools": "calculator", "equals": "391"})
    for price in ("", "input_price = 1\noutput_price = 1"):
        llama = serve(FakeLlama(calling("calculator", {"expression": "17*23"}), "391"))
        project.config(f'[agent]\nbase_url = "{llama.base_url}"\nmodel = "gpt-4o"\n{price}')
        project("run", code=0)
    [(steps, tokens, unknown), (_, _, cost)] = project.sql(
        "SELECT steps, input_tokens + output_tokens, cost FROM answers"
    )
    assert tokens == sum(step["input_tokens"] + step["output_tokens"] for step in json.loads(steps))
    assert (unknown, cost) == (None, pytest.approx(tokens / 1e6))


def test_a_run_prices_its_tokens_and_a_regrade_buys_nothing(project, agent):
    agent.reply = lambda body: {"output": "Hi", "model": SONNET, "usage": COUNTS if body["input"] == "hi" else None}
    project.cases(FREE, FREE | {"id": "b", "input": "uncounted"})
    project("run", code=0)
    for _ in range(2):
        project("grade", code=0)
    assert project.sql("SELECT input_tokens, cost FROM answers ORDER BY cost DESC") == [
        (900, 0.0033),
        *[(None, None)] * 5,
    ]
    assert project.sql("SELECT kind, cost, cost_is_partial FROM pass_rate") == [("regrade", 0.0033, 1)]
    assert project.sql("SELECT attempts, cost FROM agent_spend") == [(2, 0.0033)]


@pytest.mark.parametrize("told", [{}, {"usage": COUNTS, "cost": 0.01}])
def test_a_run_with_nothing_to_price_never_imports_the_tables(project, agent, told):
    agent.reply = lambda body: {"output": "Hi", "model": SONNET} | told
    project.cases(FREE)
    command = [sys.executable, "-X", "importtime", "-m", "tracegold", "run"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "tracegold.agents.usage" in imported and "genai_prices" not in imported
    assert "agents.protocols" not in imported
    assert project.sql("SELECT cost FROM pass_rate") == [(told.get("cost"),)]


def test_the_last_line_gives_the_bill_and_says_when_it_is_partial_or_unpriced(project, agent):
    project.cases(FREE, FREE | {"id": "b", "input": "other"})

    def last_line(first, second):
        agent.reply = lambda body: {"output": "Hi"} | (first if body["input"] == "hi" else second)
        return project("run", code=0).stdout.splitlines()[-1]

    assert last_line({}, {}).endswith("2 attempts")
    assert last_line({"usage": COUNTS}, {}).endswith("2 attempts, agent 940 tokens of unknown price")
    assert last_line({"cost": 1.5}, {}).endswith("2 attempts, agent at least $1.50")
    assert last_line({"cost": 1.5}, {"cost": 0}).endswith("2 attempts, agent $1.50")
    assert project("grade", code=0).stdout.endswith("2 stored attempts\n")


def test_further_tries_are_on_the_bill_and_in_the_estimate(project, serve):
    project.cases(FREE)
    project.commit()
    os.environ["AGENT_URL"] = serve(FakeAgent(*({"output": text, "cost": 1} for text in ("Hi", "No", "Hi")))).url
    assert "agent: cost unknown" in project("run", "--dry-run", code=0).stdout
    assert not (project.root / "evals/results.db").exists()
    project("run", code=0)
    bill = json.loads(project("run", "--json", code=0).stdout)["agent"]
    assert bill["cost"] == bill["attempts"] > 1

    project.cases(FREE, FREE | {"id": "new"})
    tries = (bill["attempts"] - 1) / 2
    estimate = json.loads(project("run", "--dry-run", "--json", code=0).stdout)
    assert (estimate["further_tries"], estimate["agent_cost"]) == (tries, 2 + tries)
    assert "agent: estimated cost $6.00, going" in project("run", "--dry-run", "--no-confirm", "--repeat", 3).stdout


def test_history_and_diff_show_each_runs_bill(project, agent):
    project.cases(FREE)
    project.commit()
    for cost in (None, 1.5, 2.25):
        agent.reply = lambda body, cost=cost: {"output": "Hi", "cost": cost}
        project("run", code=0)
    heading, *rows = project("history", code=0).stdout.splitlines()[:4]
    assert [row[heading.index("agent's cost") :] for row in rows] == ["unknown", "$1.50", "$2.25"]
    assert "agent $2.25 for 1 attempt" in project("diff").stdout.splitlines()[1]
    diff = json.loads(project("diff", "--json").stdout)
    assert [diff[side]["agent"]["cost"] for side in ("before", "after")] == [1.5, 2.25]
