import json
from collections import defaultdict
from pathlib import Path

import pytest

from tracegold.config import Langfuse
from tracegold.traces.read import read_trace

RECORDED = Path(__file__).parent / "recorded"
EXPECTED = json.loads((RECORDED / "langfuse/expected.json").read_text())
ROWS = defaultdict(list)
for line in (RECORDED / "langfuse/observations.jsonl").read_bytes().splitlines():
    ROWS[json.loads(line)["traceId"]].append(json.loads(line))


def read(rows, **overrides):
    return read_trace(rows, Langfuse(**overrides))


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
    assert len(trace.doubts) == cut_short
