"""`edit`, with a script for an editor."""

import json
import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.cases import yaml_edits
from tracegold.cases.yamlfile import yaml_entries

EMAIL = "maria.okonkwo@gmail.com"
CASE = {"id": "refund", "input": "Where is order 88213?", "must_call": "lookup_order"}
YAML = """\
# Returns
- &base
  id: first   # the oldest
  input: Hello
  must_include: [hello]

# Why: a late parcel.
- <<: *base
  id: refund
  # Keep this short.
  input: |
    Where is order 88213?
    # not a comment
  must_call: lookup_order  # it must look

# The last one
- {id: flow, input: Hi, must_include: 39.90}  # one line
"""


@pytest.fixture
def edit(project):
    """Run `edit` with an editor that makes one replacement, after running the code in `first`."""

    def run(old, new, *flags, case="refund", code=0, first=""):
        script = f"import pathlib, sys\n{first}\nfile = pathlib.Path(sys.argv[1])\ntext = file.read_text()\n"
        script += f"assert {old!r} in text\nfile.write_text(text.replace({old!r}, {new!r}, 1) if {old!r} else '')"
        os.environ["EDITOR"] = f"{sys.executable} {project.write('../editor.py', script)}"
        return project("edit", case, *flags, code=code).output

    return run


@pytest.fixture
def in_yaml(project):
    project.config('cases = ["evals/*.yaml"]')
    return project.write("evals/a.yaml", YAML)


def drafts(project):
    return list(project.root.glob(".tracegold/drafts/*"))


def test_other_lines_stay_byte_for_byte(project, edit):
    before = '\ufeff{ "id":"a",  "input":"\\u00e9\u2028", "equals": "x" }\r\n\r\n'
    after = '\r\nnot json\r\n{"id": "b", "input": "no check"}'
    file = project.write("evals/cases.jsonl", before + json.dumps(CASE) + after)
    assert "record starts again" in edit("lookup_order", "get_order\nmust_include: 39.90")
    text = file.read_bytes().decode()
    assert (text[: len(before)], text[-len(after) :]) == (before, after)
    assert json.loads(text[len(before) : -len(after)]) == CASE | {"must_call": ["get_order"], "must_include": ["39.90"]}
    assert drafts(project) == []
    edit("no check", "a check\nequals: x", case="b")


def test_typed_values_are_redacted_and_stand_ins_stay(project, edit):
    file = project.cases(CASE)
    assert "replaced email with" in edit("88213?", f"88213? I am Maria Okonkwo, {EMAIL}")
    first = json.loads(file.read_text())
    assert ("88213" in first["input"], "okonkwo" in file.read_text().lower()) == (True, False)
    edit("must_call:", f"note: Call +44 7911 123456 or {EMAIL}\nmust_call:")
    second = json.loads(file.read_text())
    assert second["input"] == first["input"]
    assert second["note"].split()[-1] == first["input"].split()[-1]
    assert set(first["source"]["stand_ins"]) < set(second["source"]["stand_ins"])
    assert second["source"]["kept"] == ["88213"]
    assert "7911" not in file.read_text()
    edit("Where is", f"For {EMAIL}, where is", "--keep", EMAIL)
    assert EMAIL in json.loads(file.read_text())["source"]["kept"]
    project("redact", "--check", code=0)


def test_an_id_typed_into_a_promoted_case_is_redacted(project, edit):
    file = project.cases(CASE | {"source": {"trace_id": "a" * 32, "stand_ins": ["88213"]}})
    edit("88213?", "88213, and order 55107?")
    assert ("88213" in file.read_text(), "55107" in file.read_text()) == (True, False)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("must_cal: x", "must_call"),
        ("must_call: [x", ".yaml:4: bad YAML"),
        ("checks: mine", "not declared"),
        ("must_call: x\n---\nid: more", "must hold one case"),
    ],
)
def test_invalid_edits_wait_for_the_next_edit(project, edit, typed, message):
    file = project.cases(CASE)
    before = file.read_bytes()
    assert message in edit("must_call: lookup_order", typed, code=2)
    assert file.read_bytes() == before
    assert drafts(project)[0].stat().st_mode & 0o077 == 0
    edit(typed, "must_call: mended")
    assert json.loads(file.read_text())["must_call"] == ["mended"]


def test_an_emptied_file_a_used_id_and_a_sensitive_fact_change_nothing(project, edit):
    file = project.cases(CASE, CASE | {"id": "other"})
    before = file.read_bytes()
    assert "already used" in edit("id: refund", "id: other", code=2)
    assert "unchanged" in edit("", "")
    assert "health" in edit("Where", "I was diagnosed with epilepsy. Where", code=1)
    assert "Did you mean 'refund'" in edit("a", "b", case="refnud", code=2)
    assert file.read_bytes() == before


def test_what_changes_while_the_editor_is_open_is_not_lost(project, edit):
    file = project.cases(CASE)
    edit("lookup_order", "get_order", first=f"open({str(file)!r}, 'a').write('{json.dumps(CASE | {'id': 'new'})}')")
    assert [json.loads(line)["id"] for line in file.read_text().splitlines()] == ["refund", "new"]
    out = edit("get_order", "mine", code=2, first=f"open({str(file)!r}, 'w').write('{json.dumps(CASE)}')")
    assert ("changed while you edited" in out, json.loads(file.read_text())) == (True, CASE)
    assert "mine" in drafts(project)[0].read_text()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_yaml_file_keeps_its_comments_and_anchors(in_yaml, edit, newline):
    in_yaml.write_bytes(YAML.replace("\n", newline).encode())
    edit("lookup_order", "get_order")
    assert in_yaml.read_bytes().decode() == YAML.replace("lookup_order", "get_order").replace("\n", newline)
    assert "changes another case" in edit("[hello]", "[hi]", case="first", code=2)
    assert ".yaml:2: bad YAML" in edit("id: refund", "id: a: b", code=2)


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("refund", "88213?", f"88213? Mail {EMAIL}"),
        ("refund", "it must look", f"asked for by {EMAIL}"),
        ("flow", "Hi", f"Mail {EMAIL}"),
        ("flow", "Hi", f"{{{EMAIL}: 1}}, source: a ticket"),
        ("refund", "  must_call", f"  note: {EMAIL}\n  source:\n    stand_ins:\n    - a\n    - b\n  must_call"),
    ],
)
def test_a_yaml_case_is_redacted_in_place(project, in_yaml, edit, case, old, new):
    edit(old, new, case=case)
    text = in_yaml.read_text()
    assert ("okonkwo" in text, "@example.com" in text) == (False, True)
    for kept in ("# Keep this short.", "\n\n# The last one\n", "# one line", "# not a comment", "39.90", "88213"):
        assert kept in text
    project("lint", code=0)
    project("redact", "--check", code=0)


TEXTS = st.text() | st.sampled_from(["no", "007", "1.50", "null", "<<", "a\n b \n\n", "x\x85y", "~", ""])
SCALARS = TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)))
def test_any_value_comes_back_from_the_editor_as_it_went(value):
    assert list(yaml_entries(yaml_edits.dump({"input": value}), "a")) == [("a:1", {"input": value})]
