import json
from pathlib import Path

import pytest

from importing.reading import cases, imported

SAMPLES = Path(__file__).with_name("samples")
OPEN = {"input": "When do you open?", "expected": "Monday"}
PARCEL = {"input": "Where is my parcel?", "expected": "It arrives on Monday."}
TRACK = {"must_call": [{"name": "track", "args": {"kind": "parcel"}}]}
MONEY = {"input": "Can I get my money back?"}
READ = {
    "python-list-cells.csv": [
        MONEY | {"must_not_call": ["create_refund"], "must_not_include": ["guarantee", "promise"]}
    ],
    "promptfoo-expected.csv": [
        {"input": "When do you open?", "must_include": ["monday"]},
        MONEY | {"must_match": [r"\A(?![\s\S]*?(?:guarantee))"]},
    ],
    "deepeval-null-tools.json": [{"input": "Is it raining outside?", "expected": "It says whether it rains."}],
    "langfuse-dataset-csv.csv": [OPEN],
    "evalview-expected.yaml": [
        {"input": PARCEL["input"], "must_call": ["track"], "must_include": ["Monday"], "must_not_include": ["error"]}
    ],
    "no-tool-marker.csv": [{"input": "Hello there", "expected": "A greeting."}],
    "ragas-tool-calls.csv": [PARCEL | TRACK | {"max_tool_calls": 1, "expected": "It gives the day."}],
    "deepeval-tools.json": [PARCEL | TRACK],
    "promptfoo-yaml.yaml": [{"input": "When do you open?", "must_include": ["monday"]}],
    "adk-evalset.evalset.json": [PARCEL | TRACK | {"max_tool_calls": 1}],
    "inspect-target.jsonl": [PARCEL],
    "inputs-outputs.jsonl": [PARCEL],
    "pandas-index.csv": [OPEN],
    "answer-and-ground-truth.csv": [OPEN | {"meta": {"answer": "No idea"}}],
    "windows-1252.csv": [{"input": "Is the café open?", "expected": "Yes – until six"}],
    "decimal-comma.csv": [OPEN | {"max_seconds": 2.5}],
    "whole-number-with-point.json": [OPEN | {"max_tool_calls": 3}],
}


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_each_tools_file(project, name):
    imported(project, name, (SAMPLES / name).read_bytes())
    assert cases(project, "id") == READ[name]


def test_an_old_reply_never_stands_in_for_a_blank_reference(project):
    shown = imported(project, "a.csv", "question,answer,ground_truth\nWhen do you open?,No idea,\n", code=2)
    assert "has nothing to check" in shown.stderr


def test_a_ragas_dataset_as_columns(project):
    imported(project, "a.json", {"question": ["Tea?", "Milk?"], "ground_truths": [["Yes"], ["No"]]})
    assert cases(project, "id") == [{"input": "Tea?", "expected": "Yes"}, {"input": "Milk?", "expected": "No"}]


def test_inspect_accepts_any_of_its_targets(project):
    imported(project, "a.jsonl", {"input": "Name a drink", "target": ["tea", "milk"]})
    assert cases(project)[0]["rubric"] == 'The answer agrees with at least one of these: ["tea", "milk"]'


def test_a_question_about_an_image_is_not_imported_without_it(project):
    parts = [{"type": "text", "text": "How many?"}, {"type": "image", "image": "cups.png"}]
    row = {"input": [{"role": "user", "content": parts}], "target": "3"}
    assert "holds an image" in imported(project, "a.jsonl", row, code=2).stderr


def test_a_file_of_your_own_is_not_taken_for_a_tools(project):
    asked = {"prompt": "Tea?", "instructions": "Be brief."}
    imported(project, "a.json", [{"input": asked, "expected": "Yes", "vars": {"size": "big"}}])
    rows = [{"query": "Milk?", "reference": "No"}, {"query": "Juice?", "reference": "Yes"}]
    imported(project, "b.json", {"name": "drinks", "data": rows})
    first, _, last = cases(project, "id", "meta")
    assert (first["input"], last) == (asked, {"input": "Juice?", "expected": "Yes"})


@pytest.mark.parametrize("question", ["", None])
def test_a_blank_question_in_a_wrapper_is_no_input(project, question):
    row = {"inputs": {"question": question}, "outputs": {"answer": "Yes"}}
    assert "has no input" in imported(project, "a.jsonl", row, code=2).stderr


def turn(asked, answered, *tools):
    return {
        "userContent": {"parts": [{"text": asked}]},
        "finalResponse": {"parts": [{"text": answered}]},
        "intermediateData": {"toolUses": [{"id": "adk-1", "name": name, "args": {}} for name in tools]},
    }


@pytest.mark.parametrize(
    ("criteria", "checks"),
    [
        (None, {"must_call": ["find", "track"], "in_order": True, "max_tool_calls": 2}),
        ({"threshold": 1, "match_type": "IN_ORDER"}, {"must_call": ["find", "track"], "in_order": True}),
        ({"threshold": 1, "match_type": "ANY_ORDER"}, {"must_call": ["find", "track"]}),
        (0, {}),
    ],
)
def test_each_adk_turn_is_a_case_and_its_config_sets_the_match(project, criteria, checks):
    if criteria is not None:
        project.write("set/test_config.json", json.dumps({"criteria": {"tool_trajectory_avg_score": criteria}}))
    talk = [turn("Hi", "Hello"), turn("Where is it?", "Near", "find", "track")]
    project.write("set/a.evalset.json", json.dumps({"evalCases": [{"evalId": "talk", "conversation": talk}]}))
    project("import", "set", code=0)
    first, second = cases(project)
    assert first.get("max_tool_calls") == (0 if criteria is None else None)
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert second == {"id": "talk-turn-2", "input": "Where is it?", "history": history, "expected": "Near"} | checks


def test_an_older_adk_file_is_one_session(project):
    call = {"tool_name": "cart", "tool_input": {"size": "big"}}
    rows = [
        {"query": "Hi", "expected_tool_use": [], "reference": "Hello"},
        {"query": "Cart?", "expected_tool_use": [call]},
    ]
    imported(project, "simple.test.json", rows)
    second = cases(project)[1]
    assert [message["content"] for message in second["history"]] == ["Hi", "Hello"]
    assert second["must_call"] == [{"name": "cart", "args": {"size": "big"}}]


def test_evalview_keeps_its_order_its_regex_flags_and_its_units(project):
    expected = {
        "tools": ["b"],
        "tool_sequence": ["a", "b"],
        "forbidden_tools": ["c"],
        "output": {"regex_patterns": ["x.y"]},
    }
    case = {"name": "t", "input": {"query": "Go"}, "expected": expected, "checks": {"safety": False}}
    imported(project, "a.yaml", case | {"thresholds": {"min_score": 80, "max_latency": "1500"}})
    checks = {"must_call": ["a", "b"], "in_order": True, "must_not_call": ["c"], "must_match": ["(?is)x.y"]}
    assert cases(project) == [
        {"id": "t", "input": "Go", "max_seconds": 1.5, "meta": {"thresholds.min_score": 80}} | checks
    ]


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ({"input": "Pick", "choices": ["tea", "milk"], "target": "milk"}, "choices"),
        ({"user_input": "Hi", "reference": "Hello", "reference_topics": ["tea"]}, "reference_topics"),
        ({"input": {"query": "Hi"}, "expected": {"tools": ["a"], "safety": {"check": True}}}, "expected.safety"),
        (
            {"eval_id": "a", "conversation": [turn("Hi", "Hello")], "final_session_state": {"a": 1}},
            "final_session_state",
        ),
        ({"inputs": {"question": "Hi"}, "outputs": {"response": "Hello", "trajectory": ["a"]}}, "outputs.trajectory"),
    ],
)
def test_a_check_with_no_counterpart_is_refused_until_it_is_set_aside(project, row, name):
    refusal = imported(project, "a.json", [row], code=2).stderr
    assert f"no counterpart of {name}. To import the rest, add --map {name}=meta" in refusal
    imported(project, "a.json", [row], "--map", f"{name}=meta")
    assert name in cases(project)[0]["meta"]


def test_a_refusal_lists_the_columns_and_map_reads_them(project):
    sheet = "Kunde;Wort;类别;Vorlage\nTee?;Ja;x;y\n"
    assert "COLUMN is one of: Kunde, Wort, 类别, Vorlage" in imported(project, "a.csv", sheet, code=2).stderr
    assert "COLUMN=FIELD" in imported(project, "a.csv", sheet, "--map", "kunde=input", code=2).stderr
    flags = ["--map", "kunde=input", "--map", "Wort=must_include", "--map", "类别=tags"]
    assert "no row has 'Farbe'" in imported(project, "a.csv", sheet, *flags, "--map", "Farbe=note", code=2).stderr
    assert "write COLUMN=FIELD" in imported(project, "a.csv", sheet, "--map", "Kunde=nonsense", code=2).stderr
    imported(project, "a.csv", sheet, *flags)
    assert cases(project, "id") == [{"tags": ["x"], "input": "Tee?", "must_include": ["Ja"], "meta": {"Vorlage": "y"}}]


def test_map_reaches_into_json_and_outranks_a_known_name(project):
    row = {"input": {"args": ["ops", "Tea?"], "kwargs": {}}, "gold": {"text": "Yes"}, "answer": "No"}
    assert "holds several arguments" in imported(project, "a.json", [row], code=2).stderr
    imported(project, "a.json", [row], "--map", "input.args.1=input", "--map", "gold.text=expected")
    assert cases(project, "id", "meta") == [{"input": "Tea?", "expected": "Yes"}]


def test_inspects_choices_are_shown_under_the_question(project):
    imported(project, "a.jsonl", {"input": "Which is white?", "choices": ["tea", "milk"], "target": "B"})
    assert cases(project, "id") == [{"input": "Which is white?\n\nA) tea\nB) milk", "expected": "B) milk"}]
