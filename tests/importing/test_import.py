import csv
import io
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.langfuse import Langfuse
from importing.reading import cases, imported
from tracegold.importing import spreadsheet
from tracegold.importing.names import ColumnMap

TASKS = r"""
- id: product
  description: Uses the calculator
  prompt: What is 1234 * 5678?
  max_steps: 4
  tools: [calculator]
  scorer:
    type: tool_call_match
    expected_tool: calculator
    expected_expression_regex: '1234\s*\*\s*5678'
    expected_final_answer_regex: '7,?006,?652'
- {id: 7, prompt: 'What is 6 * 7?', scorer: {type: exact_match, expected: 42}}
- {id: poem, prompt: Write a poem, scorer: {criteria: [It rhymes., {length: four lines}]}}
"""


@pytest.mark.parametrize(
    "content",
    [
        'input,expected\n"Tea; or coffee, sir?",Thé\n',
        '\ufeffinput;expected\r\n"Tea; or coffee, sir?";Thé\r\n',
        'Our questions, v2;;\r\n;;\r\n Question ;EXPECTED OUTPUT;\r\n"Tea; or coffee, sir?";Thé;\r\n;;\r\n',
        "sep=\t\rInput\tExpected\rTea; or coffee, sir?\tThé".encode("utf-16"),
        'Question\n\nInput, Expected\nInput, Expected\n "Tea; or coffee, sir?", Thé ',
    ],
)
def test_csv_as_spreadsheets_save_it(project, content):
    imported(project, "Sheet.CSV", content)
    assert cases(project) == [{"id": "row-smqdqm", "input": "Tea; or coffee, sir?", "expected": "Thé"}]


def test_cells_hold_lists_numbers_and_json(project):
    call = '"[{""name"": ""add"", ""args"": {""n"": 2}}]"'
    sheet = "ID,Prompt,Tags,Must Call,Must Include,Max Tool Calls,In Order,Expected Tool,Owner\n"
    sheet += f'TC-0001,007,"a, b",{call},"Yes, sure\n[1]",3.0,TRUE,,ops\n2,Hi,,,,,,none\n'
    assert "kept under meta: Owner" in imported(project, "a.csv", sheet, "--tag", "old").stderr
    first = {"id": "TC-0001", "tags": ["a", "b", "old"], "input": "007", "in_order": True, "max_tool_calls": 3}
    first |= {"must_call": [{"name": "add", "args": {"n": 2}}], "must_include": ["Yes, sure", "[1]"]}
    second = {"id": "2", "tags": ["old"], "input": "Hi", "max_tool_calls": 0}
    assert cases(project) == [first | {"meta": {"Owner": "ops"}}, second]


@given(st.lists(st.text('ab,;\t|"\n é', min_size=1).map("x{}x".format), min_size=1), st.sampled_from(",;\t|"))
def test_any_cell_survives_any_delimiter(texts, delimiter):
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows(
        [("input", "expected"), *zip(texts, texts, strict=True)]
    )
    assert [row for _, row in spreadsheet.rows(saved.getvalue(), "a", ColumnMap())] == [
        {"input": t, "expected": t} for t in texts
    ]


def test_a_null_tool_means_none_and_a_missing_one_any(project):
    rows = [
        {"input": "Time?", "expected_substring": ":", "expected_tool": "clock", "judge_rubric": "It states a time."},
        {"input": "Hi", "expected_substring": "", "expected_tool": None, "judge_rubric": None},
        {"input": "Six times seven?", "expected_substring": 42},
    ]
    imported(project, "a.json", json.dumps({"tests": rows}))
    assert cases(project, "id") == [
        {"input": "Time?", "must_call": ["clock"], "must_include": [":"], "rubric": "It states a time."},
        {"input": "Hi", "max_tool_calls": 0},
        {"input": "Six times seven?", "must_include": ["42"]},
    ]


def test_yaml_tasks_are_scored_by_their_weights(project, agent):
    project.write("tasks/all.yml", TASKS)
    project("import", "tasks", code=0)
    product, seven, poem = cases(project)
    assert (product["tools"], product["max_steps"], product["note"]) == (
        [{"name": "calculator"}],
        4,
        "Uses the calculator",
    )
    assert seven == {"id": "7", "input": "What is 6 * 7?", "must_include": ["42"]}
    assert poem["rubric"] == ["It rhymes.", "length: four lines"]
    call = {"name": "calculator", "args": {"expression": "1234 * 5678"}}
    agent.reply = lambda body: {"output": "About seven million.", "tool_calls": [call]}
    project("run", "--case", "product", code=1)
    assert project.sql("SELECT round(score, 2) FROM results") == [(0.7,)]


def test_a_langfuse_dataset(project, serve):
    langfuse = serve(Langfuse()).use()
    chat = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    items = [
        {"id": "one", "input": {"question": "Is tea hot?"}, "expectedOutput": "Yes", "metadata": {"by": "ops"}},
        {"id": "two", "input": {"messages": chat}},
        {"id": "old", "input": "Gone", "status": "ARCHIVED"},
    ]
    langfuse.create_dataset({"name": "faq"})
    for item in items:
        langfuse.upsert_item(item | {"datasetName": "faq"})
    assert "(item two): has nothing to check" in project("import", "langfuse:faq", code=2).stderr
    project("import", "faq", "--rubric", "It asks back.", code=0)
    assert sorted(cases(project), key=lambda case: case["id"]) == [
        {"id": "one", "input": "Is tea hot?", "expected": "Yes", "meta": {"by": "ops"}},
        {"id": "two", "input": "user", "history": chat[1:3], "rubric": "It asks back."},
    ]
    assert "has no dataset" in project("import", "langfuse:nope", code=2).stderr


def test_what_push_sent_comes_back_with_its_id_and_checks(project, serve):
    serve(Langfuse()).use()
    imported(project, "a.csv", "input,expected_tool\nMail maria.okonkwo@gmail.com,send\n")
    before = cases(project)
    project("push", code=0)
    assert "1 already there" in project("import", "langfuse:tracegold", code=0).stdout
    project.write("evals/cases.jsonl", "")
    project("import", "langfuse:tracegold", code=0)
    assert cases(project) == before


def test_a_fixture_comes_back_unchanged_and_an_edit_is_redacted(project, serve):
    langfuse = serve(Langfuse()).use()
    call = {"name": "refund", "args": {"order_id": "50317"}}
    case = {"id": "late", "input": "Order 50317 never came.", "must_call": [call], "max_seconds": 5.0}
    project.cases(case)
    project("push", code=0)

    def brought_back():
        project.write("evals/cases.jsonl", "")
        project("import", "langfuse:tracegold", code=0)
        return cases(project)[0]

    assert brought_back() == case
    (item,) = langfuse.items.values()
    item["input"] += " Mail maria.okonkwo@gmail.com"
    item["expectedOutput"] = {"must_include": ["50317"]}
    edited = brought_back()
    assert edited["input"].startswith("Order 50317 never came. Mail ")
    assert "okonkwo" not in edited["input"]
    assert edited.keys() == {"id", "input", "must_include"}
    item["metadata"]["tracegold"]["note"] = "From maria.okonkwo@gmail.com"
    assert "okonkwo" not in brought_back()["note"]


@pytest.mark.parametrize(
    "wrapped",
    [
        {"args": ["Is tea hot?"], "kwargs": {}},
        {"args": [], "kwargs": {"question": "Is tea hot?", "top_k": 3}},
        {"args": [[{"role": "user", "content": "Is tea hot?"}]], "kwargs": {}},
        {"tools": [{"name": "search"}], "messages": [{"role": "user", "content": "Is tea hot?"}]},
        {"system": "Be brief.", "prompt": "Is tea hot?"},
    ],
)
def test_an_item_added_from_a_trace_loses_its_wrapper(project, serve, wrapped):
    langfuse = serve(Langfuse()).use()
    langfuse.create_dataset({"name": "faq"})
    reply = {"role": "assistant", "content": "Yes"}
    langfuse.upsert_item({"id": "one", "datasetName": "faq", "input": wrapped, "expectedOutput": reply})
    project("import", "langfuse:faq", code=0)
    assert cases(project, "meta") == [{"id": "one", "input": "Is tea hot?", "expected": "Yes"}]
    assert cases(project)[0].get("meta") == ({"input.kwargs.top_k": 3} if wrapped.get("kwargs") else None)


def test_rows_are_redacted_and_what_was_replaced_is_shown(project):
    sheet = "input,expected,note\nMaria Okonkwo asks about order 88213,Mail help@acme.com about 88213,Maria rang\n"
    imported(project, "a.csv", sheet, "--dry-run")
    assert not (project.root / "evals").exists()
    shown = imported(project, "a.csv", sheet, "--keep", "help@acme.com", "--replace", "88213=50317")
    (case,) = cases(project)
    assert case["expected"] == "Mail help@acme.com about 50317"
    assert case["note"].split()[0] in shown.stdout
    assert not [raw for raw in ("maria", "okonkwo", "88213") if raw in f"{case}{shown.output}".lower()]
    shutil.rmtree(project.root / ".tracegold")
    project("redact", "--check", code=0)


def test_importing_again_adds_only_what_is_new(project):
    rows = ["Where is order 88213?,Shipped", "Where is order 70144?,Lost", "Do you sell tea?,Yes"]
    imported(project, "a.csv", "\n".join(["input,expected", *rows]))
    before = cases(project)
    rows = ["Where is order 61200?,Late", rows[1], rows[0], "Do you sell tea?,No"]
    shown = imported(project, "a.csv", "\n".join(["input,expected", *rows]))
    assert cases(project)[:3] == before
    assert [case["expected"] for case in cases(project)[3:]] == ["Late"]
    assert "row 5" in shown.stderr
    before = cases(project)
    shutil.rmtree(project.root / ".tracegold")  # Another machine has another key.
    project("import", "a.csv", code=0)
    assert cases(project) == before


def test_every_fault_is_named_and_nothing_is_imported(project):
    path = project.cases({"id": "mine", "input": "x", "must_call": "y"})
    before = path.read_bytes()
    project.write("a.csv", "Title\nid,input,expected\nok,Hi,Hello\nb,,x\nc,Hi,\nd,Hi, there,x\nok,Bye,x\nmine,Hi,x\n")
    project.write("b.json", '[{"input": "x", "expected_substrng": "y"}, "text"]')
    project.write("c.yaml", "id: t\nprompt: x\nscorer: {type: bleu}\n")
    project.write("d.csv", 'input,expected\nx,y\n"open,z\nmore,rows\n')
    faults = project("import", "a.csv", "b.json", "c.yaml", "d.csv", "e.csv", code=2).stderr
    for fault in [
        "a.csv: row 4: has no input",
        "a.csv: row 5: has nothing to check",
        "a.csv: row 6: a cell has no heading",
        "a.csv: row 7: its id is also that of a.csv: row 3",
        "a.csv: row 8: the id 'mine' is that of another case",
        "b.json: row 1: unknown key 'expected_substrng'. Did you mean 'expected_substring'?",
        "b.json: row 2: expected an object",
        "c.yaml:1: scorer: its type must be",
        "d.csv: row 3: a quote is not closed",
        "e.csv: no such file",
    ]:
        assert fault in faults
    assert path.read_bytes() == before
