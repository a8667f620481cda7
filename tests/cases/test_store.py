import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.cli.options import load_project
from tracegold.errors import Problem
from tracegold.util import files

GOOD = {"id": "a", "input": "hi", "must_include": "hi"}
LINES = [json.dumps(GOOD), json.dumps({"id": "b", "input": "Grüß\u2028dich", "rubric": "Greets."}, ensure_ascii=False)]


def loaded():
    return [case.to_json() for case in case_files.load(load_project())]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + "\n".join(LINES) + "\n",
        "\r\n".join(LINES) + "\r\n",
        "\n\n".join(["", *LINES, " \t"]),
        "\n".join(LINES),
        "\r".join(LINES),
        "\r\n".join(LINES).encode("utf-16"),
    ],
    ids=["bom", "crlf", "blank-lines", "no-final-newline", "cr", "utf-16"],
)
def test_how_the_file_was_saved_changes_nothing(project, content):
    project.write(files.CASES, content)
    assert loaded() == [GOOD | {"must_include": ["hi"]}, json.loads(LINES[1])]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": "b", "input": ', "bad JSON"),
        ("[1, 2]", "expected an object"),
        ("[" * 5000 + "]" * 5000, "nested more than 100 levels"),
        ('{"id": "b", "input": "x", "must_call": "a", "must_call": "b"}', "'must_call' appears twice"),
        (b'{"id": "b", "input": "caf\xe9"}', "Save the file as UTF-8"),
        (GOOD, "already used at evals/cases.jsonl:1"),
        ({"must_inclde": "x"}, "Did you mean 'must_include'?"),
        ({"must_call": [{"name": "t", "arg": {}}]}, "Did you mean 'args'?"),
        ({}, "cannot fail"),
        ({"must_include": [], "must_cite": [], "in_order": True}, "cannot fail"),
        ({"must_include": " "}, "checks nothing"),
        ({"must_not_include": "\u200b"}, "checks nothing"),
        ({"expected": ""}, "checks nothing"),
        ({"must_match": ".*"}, "matches every text"),
        ({"must_match": r"\d*$"}, "matches every text"),
        ({"must_call": {"name": "t", "args_match": "("}}, "must_call.0.args_match: not a valid regex"),
        ({"must_not_call": "refund, cancel"}, "as a list"),
        ({"must_call": "refund,cancel"}, "as a list"),
        ({"must_include": "No refund", "must_not_include": "refund"}, "cannot pass"),
        ('[\n  {"id": "b"},\n]', "one whole JSON object a line"),
        ({"must_match": "yes|"}, "matches every text"),
        ({"must_match": "("}, "not a valid regex"),
        ({"must_match": "(x{9999}){9999}"}, "repeats more than"),
        ({"json_schema": {"type": "text"}}, "not a valid JSON Schema"),
        ({"json_schema": {"requird": ["a"]}}, "Did you mean 'required'?"),
        ({"must_call": "t", "must_not_call": "t"}, "cannot pass"),
        ({"must_call": "t", "max_tool_calls": 0}, "Raise max_tool_calls"),
        ({"max_tool_calls": -1}, "max_tool_calls"),
        ({"must_call": "t", "weights": {"rubric": 1}}, "no check 'rubric'"),
        ({"checks": "os.system"}, "not declared"),
        ({"input": None, "must_call": "t"}, "input"),
    ],
)
def test_a_broken_case_names_its_line_before_any_call(project, agent, line, message):
    line = json.dumps({"id": "b", "input": "x"} | line) if isinstance(line, dict) else line
    project.write(files.CASES, f"{LINES[0]}\n\n".encode() + (line if isinstance(line, bytes) else line.encode()))
    for command in ("lint", "run"):
        said = project(command, code=2).stderr
        assert "evals/cases.jsonl:3" in said
        assert message in said
    assert not agent.requests
    assert not (project.root / files.RESULTS).exists()


def test_lint_lists_every_bad_line(project):
    project.write(files.CASES, '{"id": "a"}\n{oops\n{"id": "c", "input": "x"}\n')
    said = project("lint", code=2).stderr
    assert all(f"cases.jsonl:{line}:" in said for line in (1, 2, 3))


def test_a_named_file_that_is_missing_is_not_an_empty_one(project):
    project.cases(GOOD)
    project.config('cases = ["evals/cases.jsonl", "evals/more.jsonl"]')
    assert "evals/more.jsonl: no such file" in project("lint", code=2).stderr


def test_yaml_holds_one_case_or_many_and_keeps_text_as_typed(project):
    project.config('cases = "evals/*.y*ml"')
    project.write("evals/a.yaml", "id: 7\ninput: 2027-01-02\nmust_include: [no, 12:30, 007, 30, 39.90]\n")
    project.write("evals/b.yml", "- &base {id: b, input: x, max_tool_calls: 0}\n- {<<: *base, id: c}\n---\n")
    assert loaded() == [
        {"id": "7", "input": "2027-01-02", "must_include": ["no", "12:30", "007", "30", "39.90"]},
        {"id": "b", "input": "x", "max_tool_calls": 0},
        {"id": "c", "input": "x", "max_tool_calls": 0},
    ]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- {id: a, input: x, rubric: Greets.}\n- id: b\n  inptu: x\n", "a.yaml:2: unknown key 'inptu'"),
        ("id: a\ninput: [x\n", "a.yaml:3: bad YAML"),
        ("id: a\nrubric: x\nrubric: y\n", "a.yaml:3: bad YAML: 'rubric' appears twice"),
        ("id: !!python/object/apply:os.getcwd []", "bad YAML"),
        ("id: &self [*self]", "an alias holds itself"),
        ("id: " + "[" * 3000, "nested more than"),
        (LAUGHS, "aliases expand"),
    ],
    ids=range(7),
)
def test_bad_yaml_is_refused(project, text, message):
    project.config('cases = "a.yaml"')
    project.write("a.yaml", text)
    assert message in project("lint", code=2).stderr


def test_the_hash_covers_input_and_checks_in_any_spelling():
    case = Case(id="a", input="x", must_call="t")
    about = {"tags": "smoke", "note": "n", "source": {"trace_id": "1"}, "meta": 1, "known_failing": "why"}
    assert Case(id="b", input="x", must_call=[{"name": "t"}], **about).hash == case.hash
    assert Case(id="a", input="y", must_call="t").hash != case.hash
    assert Case(id="a", input="x", must_call="u").hash != case.hash


@pytest.mark.parametrize("before", [b"", b"\xef\xbb\xbf", LINES[0].encode(), f"\ufeff {LINES[0]}\r\n\r\n".encode()])
def test_append_leaves_every_other_byte(project, before):
    path = project.write(files.CASES, before)
    case_files.append(load_project(), [Case(id="new", input="a\u2028b", equals=False)])
    assert path.read_bytes().startswith(before)
    assert loaded()[-1] == {"id": "new", "input": "a\u2028b", "equals": False}
    assert "\u2028" not in path.read_text(encoding="utf-8")


def test_append_on_a_full_disk_leaves_the_file_whole(project, monkeypatch):
    path = project.cases(GOOD)
    before = path.read_bytes()

    def full(_handle):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"cases\.jsonl"):
        case_files.append(load_project(), [Case(id="new", input="x", equals=1)])
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_the_published_schema_accepts_the_example_and_refuses_a_typo(project):
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(json.loads(project("lint", "--schema").stdout))
    assert all(validator.is_valid(json.loads(line)) for line in files.bundled(files.CASES).read_bytes().splitlines())
    assert not validator.is_valid(GOOD | {"must_inclde": "x"})


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "args", "role", "x"]), inner),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(list(Case.model_fields)), JSON, max_size=3))
def test_any_line_is_refused_clearly_or_survives_a_round_trip(fields):
    [(place, entry)] = case_files.entries(json.dumps(GOOD | fields), "cases.jsonl")
    try:
        case = Case.read(entry, place)
    except Problem as problem:
        assert str(problem).startswith("cases.jsonl:1: ")
    else:
        assert Case.read(json.loads(json.dumps(case.to_json())), place).hash == case.hash


def test_a_repeated_key_that_may_be_personal_is_not_quoted(project):
    project.write("evals/cases.jsonl", '{"id": "a", "input": {"ana@corp.io": 1, "ana@corp.io": 2}, "equals": "x"}')
    said = project("lint", code=2).stderr
    assert "cases.jsonl:1: bad JSON (a key appears twice)" in said and "ana@" not in said
