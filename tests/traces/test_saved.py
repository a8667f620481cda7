"""Traces as people save them. The files in saved/ are made up, each in the layout of a real one."""

import csv
import io
import json
from pathlib import Path

import pytest

SAVED = Path(__file__).parent / "saved"
QUESTION, ANSWER = "Where is my parcel?", "It arrives on Monday."
TRACK = [{"name": "track", "args": {"kind": "parcel"}, "result": "Monday"}]


@pytest.fixture
def read(project):
    """Export files without a warning, and return the whole traces by id."""

    def run(*names):
        flags = [word for name in names for word in ("--from", SAVED / name)]
        assert "warning" not in project("export", *flags, code=0).stderr
        traces = map(json.loads, project("traces", "--all", "--json", code=0).stdout.splitlines())
        return {trace["trace_id"]: trace for trace in traces}

    return run


def said(trace):
    return trace["input"], trace["output"]


def scores(trace):
    return sorted((score["name"], score["value"]) for score in trace["scores"])


def test_a_placeholder_is_never_a_message(project, read):
    traces = read("placeholders.jsonl")
    assert (said(traces["t1"]), traces["t1"]["doubts"]) == ((QUESTION, ANSWER), [])
    assert (said(traces["t2"]), traces["t2"]["tool_calls"]) == ((None, None), None)
    assert "holds a placeholder" in traces["t2"]["doubts"][0]
    project("promote", "t2", "--must-include", "x", "--no-verify", "--yes", code=1)


@pytest.mark.parametrize(
    "text", ["<fully masked due to failed mask function>", "__REDACTED__", "[REDACTED]", "[object Object]", "<Stream>"]
)
def test_nor_is_one_in_a_named_field_or_an_earlier_turn(project, read, text):
    chat = [{"role": "user", "content": text}, {"role": "user", "content": f"Why does it say {text}?"}]
    rows = [
        {"id": "a", "traceId": "a", "input": {"question": text}, "output": {"answer": text}},
        {"id": "b", "traceId": "b", "input": {"messages": chat}, "output": ANSWER},
    ]
    traces = read(project.write("rows.json", json.dumps(rows)))
    assert said(traces["a"]) == (None, None)
    assert (traces["b"]["input"], traces["b"]["history"]) == (chat[1]["content"], [])


def test_langfuses_own_evaluator_is_bad_when_high(read):
    traces = read("score-direction.jsonl")
    assert traces["t2"]["reasons"][0] == "bad feedback: User Disagreement = true"
    assert traces["t1"]["reasons"] == ["no case covers this"]


def test_a_turns_own_steps_are_no_history(read):
    trace = read("history-from-inner-steps.jsonl")["t1"]
    assert (trace["input"], trace["history"]) == ("gardens", [])


def test_both_layouts_of_the_download_button(read):
    traces = read("ui-download.json", "ui-download-v4.json")
    assert [(said(trace), scores(trace)) for trace in traces.values()] == [
        ((QUESTION, ANSWER), [("thumbs", False)])
    ] * 2
    assert [traces["t1"][key] for key in ("session_id", "user_id", "tags")] == ["s1", "u1", ["shop"]]


@pytest.mark.parametrize("name", ["beeai-events.jsonl", "snake-case.json", "koog-calls-as-text.jsonl"])
def test_one_call_however_it_is_recorded(read, name):
    trace = read(name)["t1"]
    assert said(trace) == (QUESTION, ANSWER)
    assert trace["tool_calls"] == [TRACK[0] | {"name": "Track" if "beeai" in name else "track"}]
    assert trace["started_at"] == "2027-01-03T10:00:00.000Z"


@pytest.mark.parametrize("name", ["interrupt-as-error.jsonl", "caveat-as-refusal.jsonl"])
def test_a_pause_and_a_caveat_are_no_failures(read, name):
    assert read(name)["t1"]["reasons"] == ["no case covers this"]


def test_promote_says_that_an_image_is_left_out(project, read):
    read("image-dropped.jsonl")
    out = project("promote", "t1", "--must-include", "cracked", "--no-verify", "--yes", code=0).output
    assert "came with an image" in out


def as_csv(rows, cell):
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerows([list(rows[0]), *([cell("" if v is None else v) for v in row.values()] for row in rows)])
    return file.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda rows: "\n".join(map(json.dumps, rows)),
        lambda rows: as_csv(rows, json.dumps),
        lambda rows: "\ufeff" + as_csv(rows, lambda value: value if isinstance(value, str) else json.dumps(value)),
    ],
    ids=["json", "jsonl", "csv-all-json", "csv"],
)
def test_a_batch_export_of_each_table_in_each_format(project, read, write):
    at = "2027-01-03T10:00:00.000Z"
    asked = 'Where, oh "where",\nis it?'
    trace = {"id": "007", "timestamp": at, "userId": "42", "sessionId": None, "tags": ["shop"], "input": asked}
    trace |= {"output": json.dumps({"answer": ANSWER}), "user_feedback": ["False"], "Toxicity": [0.1], "unused": None}
    call = {"id": "1", "traceId": "007", "type": "TOOL", "name": "track", "startTime": at, "totalCost": "0.25"}
    call |= {"parentObservationId": None, "input": '{"kind": "parcel"}', "output": "Monday", "toolCallNames": ["a"]}
    rated = {"id": "s", "traceId": "007", "timestamp": at, "name": "stars", "dataType": "NUMERIC", "value": 2}
    read_back = read(*(project.write(f"{n}.export", write([row])) for n, row in enumerate([trace, call, rated])))["007"]
    assert (said(read_back), read_back["tool_calls"]) == ((asked, ANSWER), TRACK)
    assert [read_back[key] for key in ("user_id", "session_id", "tags", "cost")] == ["42", None, ["shop"], 0.25]
    assert scores(read_back) == [("Toxicity", 0.1), ("stars", 2), ("user_feedback", False)]


def test_a_csv_whose_time_alone_is_json(read):
    trace = read("batch-export-csv.csv")["t1"]
    assert (said(trace), trace["started_at"]) == ((QUESTION, ANSWER), "2027-01-03T10:00:00.000Z")


@pytest.mark.parametrize(
    ("text", "message"),
    [('id,input\n"t","{\\"a\\":1}"\n', "a.csv:2: bad CSV"), ("id,input\n\nt\n", "a.csv:3"), ("a,b\n1,2\n", "`id`")],
)
def test_a_broken_csv_is_refused_with_its_line(project, text, message):
    assert message in project("export", "--from", project.write("a.csv", text), code=2).stderr
