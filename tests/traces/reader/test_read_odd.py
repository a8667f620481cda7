"""Traces that no framework above happens to make: where a guess would be wrong, and where the data is broken."""

import json
import tomllib
from itertools import count

import pytest

from tracegold.config import LangfuseSettings
from tracegold.traces.reader.read import read_trace
from tracegold.util import jsontext

TICKS = count()
QUESTION, ANSWER = "Where is my order?", "It has shipped."
TOOLS = [{"name": "lookup", "parameters": {}}, {"name": "refund", "parameters": {}}]


def row(name, given=None, gave=None, kind="SPAN", parent="root", **more):
    start = next(TICKS)
    times = {"startTime": f"2027-01-02T10:00:00.{start:06}Z", "endTime": f"2027-01-02T10:00:00.{start + 1:06}Z"}
    payloads = {"input": given, "output": gave}
    encoded = {key: value if isinstance(value, str | None) else json.dumps(value) for key, value in payloads.items()}
    place = {"id": name, "traceId": "t", "parentObservationId": None if name == "root" else parent}
    return {**place, "name": name, "type": kind, **times, **encoded, **more}


def model(name, asked, gave, tools=None, **more):
    return row(name, {"messages": [{"role": "user", "content": asked}], "tools": tools}, gave, "GENERATION", **more)


def requests(name, **args):
    return {"role": "assistant", "tool_calls": [{"name": name, "args": args}]}


def read(*rows, **overrides):
    return read_trace(rows, LangfuseSettings(**overrides))


def test_a_prompt_that_is_a_list_of_one_text():
    trace = read(row("root", [QUESTION], [ANSWER], "GENERATION"))
    assert (trace.input, trace.answer.output) == (QUESTION, ANSWER)


def names(trace):
    return [call.name for call in trace.answer.tool_calls]


def test_a_doubt_names_the_fields_and_a_line_that_settles_it():
    given = {"args": [], "kwargs": {"form": json.dumps({"a": "Ann Example", "b": QUESTION, "ann@example.com": "x y"})}}
    root = row("root", given, {"left": ANSWER, "right": "A note.", "docs": [{"page": 1}], "did": [{"tool": "lookup"}]})
    trace = read(root)
    assert (trace.input, trace.answer.output, trace.answer.tool_calls) == (None, None, None)
    assert "kwargs.form.b, kwargs.form.a." in trace.doubts[0]
    assert not any(text in " ".join(trace.doubts) for text in ("Ann", "ann@", QUESTION, ANSWER))
    lines = "\n".join(doubt.rpartition("like: ")[2] for doubt in trace.doubts)
    settled = read(root, **tomllib.loads(lines))
    assert (settled.input, settled.answer.output, names(settled), settled.doubts) == (QUESTION, ANSWER, ["lookup"], [])


def test_an_override_that_finds_nothing_is_not_replaced_by_a_guess():
    trace = read(row("root", {"question": QUESTION}, ANSWER), input="kwargs.question", output="length(a)")
    assert (trace.input, trace.answer.output) == (None, None)
    assert trace.doubts[0].startswith('input = "kwargs.question" finds nothing')
    assert trace.doubts[0].endswith('input = "question"')


def test_a_prompt_made_of_several_fields_is_not_the_users_message():
    given = {"subject": "Late parcel", "details": "It never came."}
    assert read(row("root", given), model("llm", "Late parcel\nIt never came.", ANSWER)).input is None


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ({"draft": ANSWER, "answer": "I cannot say."}, "I cannot say."),
        ({"shown": f"{ANSWER}\n-- Example Shop"}, f"{ANSWER}\n-- Example Shop"),
        ({"status": 200, "result": "ok"}, ANSWER),
        ({"answer": ""}, ""),
        ({"one": "Some words here.", "two": "Other words here."}, None),
        ("<starlette.responses.StreamingResponse object at 0x7f>", ANSWER),
        ("<StreamingResponse>", ANSWER),
        (["It has ", "shipped."], ANSWER),
        ('data: {"delta": "It"}\n\ndata: {"delta": " has"}\n\n', ANSWER),
        ("[1] says that it has shipped.", "[1] says that it has shipped."),
    ],
)
def test_what_the_application_returned_outranks_what_the_model_wrote(returned, expected):
    assert read(row("root", QUESTION, returned), model("llm", QUESTION, ANSWER)).answer.output == expected


def test_a_reply_with_headings():
    asking = '[[ ## next_thought ## ]]\nLook.\n\n[[ ## tool_calls ## ]]\n{"tool_calls": [{"name": "lookup"}]}'
    saying = f"[[ ## reasoning ## ]]\nFound.\n\n[[ ## answer ## ]]\n{ANSWER}\n\n[[ ## completed ## ]]"
    trace = read(row("root"), model("a", QUESTION, asking), model("b", QUESTION, saying))
    assert (names(trace), trace.answer.output) == (["lookup"], ANSWER)


def test_a_root_that_copies_its_models_prompt_is_read_as_that_prompt():
    prompt = f"system: Be kind.\nuser: {QUESTION}"
    assert read(row("root", prompt), row("llm", prompt, ANSWER, "GENERATION")).input == QUESTION


def test_structured_output_is_kept_whole():
    form = {"intent": "refund", "summary": "The kettle leaks."}
    assert read(row("root", QUESTION, form), model("llm", QUESTION, json.dumps(form))).answer.output == form


def test_an_empty_reply_is_an_answer_and_an_unrecorded_one_is_not():
    assert read(model("llm", QUESTION, {"role": "assistant", "content": ""})).answer.output == ""
    unrecorded = read(model("llm", QUESTION, None, TOOLS)).answer
    assert (unrecorded.output, unrecorded.tool_calls) == (None, None)


def test_a_side_job_gives_neither_the_answer_nor_the_model():
    trace = read(
        row("root"),
        model("agent", QUESTION, ANSWER, model="big", promptName="support", promptVersion=3),
        model("GenerateTitle", QUESTION, "Somebody asks where an order has got to.", model="small"),
    )
    assert (trace.answer.output, trace.answer.model, trace.answer.versions) == (ANSWER, "big", {"prompt": "support@3"})


def test_two_nameless_models_with_no_word_on_which_one_answered():
    assert read(row("root"), model("a", QUESTION, ANSWER), model("b", QUESTION, "Order status")).answer.output is None


@pytest.mark.parametrize(
    ("name", "args", "is_own"),
    [
        ("transfer_to_billing", {}, False),
        ("transfer_to_billing_agent", {"reason": "refund"}, False),
        ("Delegate work to coworker", {"task": "Refund."}, False),
        ("final_result", {"text": ANSWER}, False),
        ("submit", {"answer": ANSWER}, False),
        ("transfer_to_human_agents", {"summary": "Angry."}, True),
        ("transfer_to_savings", {"amount": 5}, True),
        ("submit", {"form": "W-9"}, True),
        ("send_reply", {"text": ANSWER}, True),
        ("WebSearch", {"query": "parcel"}, True),
    ],
)
def test_control_calls_are_left_out_and_their_lookalikes_are_not(name, args, is_own):
    trace = read(row("root", QUESTION, ANSWER), row(name, args, "ok", "TOOL"))
    assert names(trace) == [name] * is_own


def test_a_call_recorded_by_two_layers_counts_once_and_a_repeated_one_twice():
    action = 'Thought: look.\nAction: lookup\nAction Input: {"id": 1}'
    rows = [row("root"), model("outer", QUESTION, action), model("inner", QUESTION, action, parent="outer")]
    assert names(read(*rows)) == ["lookup"]
    assert names(read(*rows, model("again", QUESTION, action))) == ["lookup", "lookup"]


def test_a_model_inside_a_tool_does_not_speak_to_the_user():
    trace = read(
        row("root"),
        model("agent", QUESTION, requests("research", topic="x"), TOOLS),
        row("research", {"topic": "x"}, "Notes.", "TOOL"),
        model("inner", "Research x.", "Notes.", parent="research"),
    )
    assert (trace.input, trace.answer.output, names(trace)) == (QUESTION, None, ["research"])


def test_a_stream_recorded_chunk_by_chunk():
    def chunks(*deltas):
        return [{"choices": [{"delta": delta}]} for delta in deltas]

    pieces = [{"name": "lookup", "arguments": '{"id"'}, {"arguments": ": 1}"}]
    asking = chunks(*({"tool_calls": [{"index": 0, "function": piece}]} for piece in pieces))
    saying = chunks({"role": "assistant"}, {"content": "It has "}, {"content": "shipped."})
    answer = read(row("root"), model("a", QUESTION, asking), model("b", QUESTION, saying)).answer
    assert (answer.output, [(call.name, call.args) for call in answer.tool_calls]) == (ANSWER, [("lookup", {"id": 1})])


def test_a_message_that_looks_like_markup_or_code_stays_as_it_was_typed():
    for typed in (
        '{"error": "what does this mean?"}',
        "Point(x=1, y=2)",
        "<html>",
        "data: is lost\nwhy?",
        '"Hi"',
        "42",
    ):
        trace = read(row("root", {"args": [], "kwargs": {"question": typed}}, ANSWER), model("llm", typed, ANSWER))
        assert trace.input == typed


def test_a_span_sent_again_replaces_the_first():
    unfinished = row("root", QUESTION, updatedAt="2027-01-02T10:00:01Z")
    finished = {**unfinished, "output": ANSWER, "updatedAt": "2027-01-02T10:00:02Z"}
    assert read(finished, unfinished).answer.output == read(unfinished, finished).answer.output == ANSWER


def test_cycles_depth_and_broken_text():
    chain = [row(f"s{n}", parent=f"s{(n - 1) % 3000}") for n in range(3000)]
    deep = row("lookup", "[" * 500 + "]" * 500, "[" * 100_000, "TOOL", parent="s9")
    trace = read(*chain, deep, model("llm", "cut \ud83d", ANSWER, parent="s2999"))
    assert (trace.input, trace.answer.output, names(trace)) == ("cut \ufffd", ANSWER, ["lookup"])
    assert jsontext.loads(jsontext.dumps([trace.model_dump()]))[0] == trace.model_dump()
    assert len(read().doubts) == 3


def test_results_whose_requests_are_in_another_trace_are_not_read_as_no_tools():
    prompt = [{"role": "user", "content": QUESTION}, {"role": "tool", "tool_call_id": "c1", "content": "shipped"}]
    trace = read(row("root", prompt, ANSWER, "GENERATION"))
    assert (trace.input, trace.answer.output, trace.answer.tool_calls) == (QUESTION, ANSWER, None)


@pytest.mark.parametrize("order", [["lookup", "refund"], ["refund", "lookup"]])
def test_tools_that_start_in_one_millisecond_are_in_the_order_of_the_models_code(order):
    code = model("model", QUESTION, "\n".join(f"{name}()" for name in order))
    first = row("lookup", {}, "ok", "TOOL")
    assert names(read(row("root", QUESTION, ANSWER), code, first, first | {"id": "refund", "name": "refund"})) == order


def test_a_failure_that_gives_no_reason_takes_it_from_the_next_prompt():
    prompt = [{"role": "user", "content": QUESTION}, requests("lookup"), {"role": "tool", "content": "no such order"}]
    asking = model("asking", QUESTION, requests("lookup"))
    failed = row("lookup", {}, None, "TOOL", level="ERROR", statusMessage="Tool execution failed")
    trace = read(row("root"), asking, failed, row("answering", prompt, ANSWER, "GENERATION"))
    assert [call.result for call in trace.answer.tool_calls] == ["no such order"]
