import gzip
import json
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracegold.config import LangfuseSettings
from tracegold.records import Trace
from tracegold.traces.reader.read import read_trace, with_session
from tracegold.util import jsontext

RECORDED = Path(__file__).parents[2] / "recorded"
EXPECTED = json.loads((RECORDED / "langfuse/expected.json").read_text())
ROWS = defaultdict(list)
for line in (RECORDED / "langfuse/observations.jsonl").read_bytes().splitlines():
    ROWS[json.loads(line)["traceId"]].append(json.loads(line))
FRAMEWORKS = [
    json.loads(line) for line in gzip.decompress((RECORDED / "frameworks/traces.jsonl.gz").read_bytes()).splitlines()
]
NODE = [json.loads(line) for line in gzip.decompress((RECORDED / "langfuse/node.jsonl.gz").read_bytes()).splitlines()]
ALL = [*ROWS.values(), *(run["observations"] for run in FRAMEWORKS)]


def read(rows, **overrides):
    return read_trace(rows, LangfuseSettings(**overrides))


@pytest.mark.parametrize("trace_id", EXPECTED, ids=[run["label"] for run in EXPECTED.values()])
def test_a_recorded_trace_reads_as_the_agent_logged_it(trace_id):
    run, trace = EXPECTED[trace_id], read(ROWS[trace_id])
    if trace_id.startswith("00ca20"):  # A lone span of the HTTP request, with no payload.
        assert (trace.input, trace.answer.output, trace.answer.tool_calls, len(trace.doubts)) == (None, None, None, 3)
        return
    cut_short = trace_id.startswith("2b33f1")  # The first of a run's two traces ends with the request for a tool.
    assert trace.input == run["question"]
    assert [turn.model_dump() for turn in trace.history] == run["prior_turns"]
    assert trace.answer.output == (None if cut_short else run["final_answer"])
    calls = trace.answer.tool_calls
    assert [(call.name, call.args) for call in calls] == [(c["name"], c["arguments"]) for c in run["tool_calls"]]
    for call, logged in zip(calls, run["tool_calls"], strict=True):
        if "result" in logged:
            assert call.result == (None if cut_short else logged["result"])
        else:
            assert call.result in (logged["error"], "An error occurred while running the tool.")
    assert trace.answer.model in ("gpt-4o-mini-2024-07-18", "claude-sonnet-4-5")
    assert len(trace.doubts) == cut_short + (run["label"] == "observe-image")


@pytest.mark.parametrize("run", NODE, ids=[run["label"] for run in NODE])
def test_a_node_agents_trace_reads_as_it_was_logged(run):
    trace = read(run["observations"])
    assert (trace.input, trace.answer.output) == (run["question"], run["final_answer"])
    assert [turn.model_dump() for turn in trace.history] == run["prior_turns"]
    logged = [(call["name"], call["arguments"], call.get("result", call.get("error"))) for call in run["tool_calls"]]
    assert [(call.name, call.args, call.result) for call in trace.answer.tool_calls] == logged


@pytest.mark.parametrize("run", FRAMEWORKS, ids=[run["label"] for run in FRAMEWORKS])
def test_a_frameworks_trace_reads_as_it_was_scripted(run):
    trace, lacks = read(run["observations"]), run.get("lacks", [])
    assert "question" in lacks or trace.input == run["question"]
    assert "prior_turns" in lacks or [turn.model_dump() for turn in trace.history] == run["prior_turns"]
    assert trace.answer.output == (None if "final_answer" in lacks else run["final_answer"])
    assert "model" in lacks or trace.answer.model.endswith(run.get("model", "gpt-4o-mini"))
    if "tool_calls" not in lacks:
        for call, scripted in zip(trace.answer.tool_calls, run["tool_calls"], strict=True):
            assert (call.name, call.args) == (scripted["name"], scripted["args"])
            result = scripted.get("result")
            # A span holds text, in which the number 21 and the string "21" look the same.
            spellings = (result, str(result), json.dumps(result)) if isinstance(result, int) else (result,)
            assert call.result in spellings if "result" in scripted else call.result


@pytest.mark.parametrize("label", ["dspy-3.0-react/refund", "crewai-alone/refund", "smolagents-code/refund"])
def test_a_server_that_knows_no_tool_type_gives_the_same_calls(label):
    (rows,) = [run["observations"] for run in FRAMEWORKS if run["label"] == label]
    plain = [row if row["type"] == "GENERATION" else row | {"type": "SPAN"} for row in rows]
    assert read(plain).answer.tool_calls == read(rows).answer.tool_calls != []


def test_calls_written_under_headings_are_read_from_the_model_alone():
    (run,) = [run for run in FRAMEWORKS if run["label"] == "dspy-3.0-react/refund"]
    trace = read([row for row in run["observations"] if row["type"] == "GENERATION"])
    assert trace.input == run["question"]
    assert [(c.name, c.args) for c in trace.answer.tool_calls] == [(c["name"], c["args"]) for c in run["tool_calls"]]


def labelled(label):
    return [ROWS[trace_id] for trace_id, run in EXPECTED.items() if run["label"] == label]


def test_what_surrounds_the_conversation():
    (rows,) = labelled("observe-kwargs-refund")
    trace, root = read(rows), next(row for row in rows if row["isRootObservation"])
    assert (trace.trace_id, trace.answer.trace_id) == (root["traceId"], root["traceId"])
    assert (trace.started_at, trace.environment) == (root["startTime"], "production")
    assert trace.answer.seconds == pytest.approx(root["latency"])
    assert trace.cost == pytest.approx(sum(row["totalCost"] or 0 for row in rows))
    crashed = read(*labelled("observe-root-raises"))
    assert (crashed.errors, crashed.answer.error) == (["order Z-9999 not found"], "order Z-9999 not found")


def test_the_same_tools_have_one_hash_in_every_api():
    labels = ["openai-chat-refund", "openai-responses-parallel", "anthropic-openinference-refund", "langchain-refund"]
    (same,) = {read(*labelled(label)).answer.versions["tools"] for label in labels}
    edited = json.loads(json.dumps(*labelled(labels[0])).replace("Refund an order.", "Refund anything."))
    assert read(edited).answer.versions["tools"] != same


@pytest.mark.parametrize(
    "framework", ["agentframework/", "strands-semconv/", "sdk/litellm-bare/", "sdk/agno-openlit-bare/"]
)
def test_tools_that_no_prompt_lists_are_hashed(framework):
    runs = [run for run in FRAMEWORKS if run["label"].startswith(framework)]
    assert len({read(run["observations"]).answer.versions["tools"] for run in runs}) == 1


def as_legacy(rows):
    """Parsed payloads and nested metadata, under a root that repeats the trace's own input and output."""

    def parsed(text):
        try:
            return json.loads(text)
        except (TypeError, ValueError):
            return text

    rows = [
        {
            **row,
            "input": parsed(row["input"]),
            "output": parsed(row["output"]),
            "metadata": {"attributes": {k.removeprefix("attributes."): v for k, v in row["metadata"].items()}},
        }
        for row in rows
    ]
    top = min(rows, key=lambda row: (bool(row["parentObservationId"]), row["startTime"], not row["isRootObservation"]))
    copied = {key: top[key] for key in ("traceId", "startTime", "input", "output") if not top["parentObservationId"]}
    return [*rows, {"id": f"t-{top['traceId']}", "traceId": top["traceId"], "type": "SPAN", **copied}]


@pytest.mark.parametrize("rows", ROWS.values())
def test_the_legacy_api_gives_the_same_turn(rows):
    facts = {"input", "history", "answer", "errors"}
    assert read(as_legacy(rows)).model_dump(include=facts) == read(rows).model_dump(include=facts)


def test_a_session_supplies_the_turns_that_a_trace_lacks():
    turns = [read([row for row in labelled(f"observe-session-turn{n}")[0] if row["type"] == "SPAN"]) for n in (1, 2, 3)]
    stranger = turns[0].model_copy(update={"session_id": "another"})
    assert turns[2].history == []
    assert (
        with_session(turns[2], [stranger, *reversed(turns)]).history == read(*labelled("observe-session-turn3")).history
    )
    assert with_session(turns[0], turns).history == []


def test_a_turn_split_over_two_traces_is_not_its_own_history():
    one, two = sorted((read(rows) for rows in labelled("openai-bare")), key=lambda trace: trace.started_at)
    one.session_id = two.session_id = "s"
    assert with_session(two, [one]).history == []


@given(st.sampled_from(ALL), st.randoms(use_true_random=False))
def test_order_and_duplicates_change_nothing(rows, random):
    mixed = rows + random.choices(rows, k=3)
    random.shuffle(mixed)
    assert read(mixed) == read(rows)


KEYS = st.sampled_from(
    [
        *("role", "content", "type", "messages", "tool_calls", "function", "name", "arguments", "args", "kwargs", "id"),
        *(
            "parts",
            "text",
            "choices",
            "delta",
            "message",
            "tools",
            "history",
            "answer",
            "lc",
            "data",
            "output",
            "\ud83d",
        ),
    ]
)
WORDS = [
    "user",
    "assistant",
    "tool",
    "ai",
    "tool_call",
    "tool_result",
    "TOOL",
    "GENERATION",
    "ERROR",
    "",
    "A(b=",
    "{'a",
]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*WORDS, "cut \ud83d", "user: hi"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def spoil(value, junk, random):
    """The value with one of its parts, at any depth and also inside encoded JSON, replaced."""
    if isinstance(value, str) and value.startswith(("{", "[")) and random.random() < 0.9:
        try:
            return json.dumps(spoil(json.loads(value), junk, random))
        except ValueError:
            return junk
    if isinstance(value, dict) and value and random.random() < 0.9:
        key = random.choice([*value, *(["input", "output"] * 20 if "traceId" in value else [])])
        return {**value, key: spoil(value.get(key), junk, random)}
    if isinstance(value, list) and value and random.random() < 0.9:
        index = random.randrange(len(value))
        return [*value[:index], spoil(value[index], junk, random), *value[index + 1 :]]
    return junk


@settings(max_examples=200)
@given(st.sampled_from(ALL), st.lists(JUNK, min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_junk_anywhere_still_gives_a_trace_that_can_be_stored(rows, junk, random):
    for value in junk:
        rows = list(rows)
        index = random.randrange(len(rows))
        rows[index] = spoil(rows[index], value, random)
    trace = read(jsontext.map_text(rows, jsontext.encodable))  # As in the store. JSON inside a text stays spoilt.
    assert Trace.model_validate(jsontext.loads(jsontext.dumps(trace.model_dump()).encode())) == trace
