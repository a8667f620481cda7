import re

import pytest

from importing.reading import cases, imported
from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.config import listed
from tracegold.records import Answer


def config(*assertions, **more):
    return {"prompts": ["{{q}}"], "tests": [{"vars": {"q": "Hi"}, "assert": list(assertions)} | more]}


@pytest.mark.parametrize(
    ("kind", "value", "passes", "fails"),
    [
        ("contains", "Mon. (9)", "On Mon. (9)", "on mon. (9)"),
        ("icontains", "Monday", "MONDAY", "Friday"),
        ("not-contains", "Sorry", "Hi\nsorry", "Hi\nSorry"),
        ("not-icontains", "Sorry", "Hi", "sorry"),
        ("contains-any", ["Tea", "a+b"], "a+b", "tea aab"),
        ("icontains-any", "tea, milk", "MILK", "juice"),
        ("contains-all", ["Tea", 42], "42 Tea", "Tea"),
        ("icontains-all", ["tea", "milk"], "Milk Tea", "tea"),
        ("not-contains-any", ["Tea", "Milk"], "tea", "a Milk"),
        ("not-icontains-any", ["Tea", "Milk"], "juice", "milk"),
        ("starts-with", "Yes", "Yes sir", "Oh\nYes"),
        ("not-starts-with", "Yes", "Oh Yes", "Yes"),
        ("equals", 42, "42", "42.0"),
        ("equals", {"a": 1}, '{ "a": 1 }', '{"a": 2}'),
        ("not-equals", "No", "Not now", "No"),
        ("regex", r"^\d+ (?<unit>days)", "5 days", "٥ days"),
        ("not-regex", r"^a|\d{3}", "b\na 12", "b\n123"),
        ("is-json", None, "[1]", "one"),
        ("is-json", {"required": ["a"]}, '{"a": 1}', "{}"),
    ],
)
def test_an_assertion_grades_as_it_does_in_promptfoo(project, kind, value, passes, fails):
    imported(project, "a.yaml", config({"type": kind, "value": value}))
    case = Case.read(cases(project)[0], "case")
    assert {check.status for check in run_checks(case, Answer(output=passes))} == {"pass"}
    assert "fail" in {check.status for check in run_checks(case, Answer(output=fails))}


TEA = {"type": "icontains", "value": "tea"}


@pytest.mark.parametrize(
    ("assertion", "more", "name"),
    [
        ({"type": "javascript", "value": "output.length < 9 || output.includes('a')"}, {}, "javascript"),
        ({"type": "similar", "value": "Hello", "threshold": 0.8}, {}, "similar"),
        ({"type": "regex", "value": r"\p{L}"}, {}, "regex"),
        ({"type": "equals", "value": "x", "transform": "output[0]"}, {}, "equals"),
        ({"type": "contains", "value": "{{ q | upper }}"}, {}, "contains"),
        ({"type": "contains", "value": "file://value.py"}, {}, "contains"),
        ({"type": "llm-rubric", "value": "Kind", "threshold": 0.8}, {}, "llm-rubric.threshold"),
        ({"type": "assert-set", "threshold": 0.5, "assert": [TEA]}, {}, "assert-set"),
        ({"type": "icontains", "value": "milk"}, {"threshold": 0.5}, "threshold"),
        (TEA, {"options": {"transform": "output.trim()"}}, "options.transform"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(project, assertion, more, name):
    written = config(TEA, assertion, **more)
    assert f"no counterpart of {name}." in imported(project, "a.yaml", written, code=2).stderr
    imported(project, "a.yaml", written, "--map", f"{name}=meta")
    (case,) = cases(project)
    assert case["must_include"][0] == "tea"
    assert name in case["meta"]


def test_each_group_of_alternatives_must_be_met_and_no_weight_means_no_check(project):
    groups = [{"type": "icontains-any", "value": words} for words in (["tea", "milk"], ["hot", "cold"])]
    imported(
        project, "a.yaml", config(*groups, TEA | {"weight": 0}, {"type": "latency", "threshold": 2500}, threshold=1)
    )
    checks = {"must_include_any": ["tea", "milk"], "must_match": ["(?i)hot|cold"], "max_seconds": 2.5}
    assert cases(project, "id", "meta") == [{"input": "Hi"} | checks]


def test_defaults_templates_lists_and_files(project):
    project.write(
        "more.csv", "drink,size,__expected1,__expected2,__description\nmilk,big,Note: sold out,grade: Kind,Gone\n"
    )
    imported(
        project,
        "promptfooconfig.yaml",
        """
        prompts: ['Order a {{size}} {{ drink }}']
        assertionTemplates: {named: {type: icontains, value: '{{drink}}'}}
        defaultTest: {assert: [{$ref: '#/assertionTemplates/named'}]}
        tests:
          - vars: {drink: [tea, juice], size: small, owner: ops}
          - file://more.csv
        """,
    )
    tea, juice, milk = cases(project, "id")
    assert tea == {"input": {"drink": "tea", "size": "small"}, "must_include": ["tea"], "meta": {"vars.owner": "ops"}}
    assert juice["must_include"] == ["juice"]
    checks = {"must_include": ["milk"], "equals": "Note: sold out", "rubric": "Kind"}
    assert milk == {"input": {"drink": "milk", "size": "big"}, "note": "Gone"} | checks


def test_a_name_in_a_case_sensitive_check_gets_the_same_stand_in(project):
    address = "maria.okonkwo@gmail.com"
    imported(project, "a.csv", f"question,__expected\nMail {address},contains:{address}\n")
    case = Case.read(cases(project)[0], "case")
    assert "okonkwo" not in str(case)
    assert [check.status for check in run_checks(case, Answer(output=case.input))] == ["pass"]


@pytest.mark.parametrize(
    ("reference", "why"), [("make.py", "no such file of text"), ("../out.txt", "outside the project")]
)
def test_a_reference_is_only_data_in_the_project(project, reference, why):
    project.write(reference, "text")
    assert why in imported(project, "a.yaml", {"tests": f"file://{reference}"}, code=2).stderr


def test_an_assertion_under_another_heading_is_no_reference(project):
    shown = imported(project, "a.csv", "question,__EXPECTED\nOpen?,not-contains:no\n", code=2)
    assert "Name its column __expected" in shown.stderr


@pytest.mark.parametrize(
    ("kind", "value", "passing", "failing"),
    [
        ("javascript", "output.length < 4 && output.length >= 2", ["ab", "a\nc"], ["a", "abcd"]),
        ("javascript", "output.includes('a.') && !output.toLowerCase().includes(\"no\")", ["a."], ["ab", "a. NO"]),
        ("javascript", "output.trim().length > 1 && output.trim().length <= 3", [" ab  ", "a c"], [" a  ", "abcd"]),
        ("javascript", r"!/error|o\/k/i.test(output) && /\d/.test(output)", ["1"], ["1 ERROR", "1 o/k", "a"]),
        ("not-contains-all", ["a", "b"], ["a", "b", "AB"], ["b\na"]),
        ("not-icontains-all", ["a", "b"], ["a"], ["AB"]),
    ],
)
def test_simple_code_and_not_all_become_regexes(project, kind, value, passing, failing):
    imported(project, "a.json", [{"vars": {"q": "Hi"}, "assert": [{"type": kind, "value": value}]}])
    patterns = listed(cases(project)[0]["must_match"])
    assert [reply for reply in passing + failing if all(re.search(each, reply) for each in patterns)] == passing


@pytest.mark.parametrize("kind", ["not-icontains", "not-contains"])
def test_a_forbidden_part_of_a_replaced_secret_is_refused(project, kind):
    def test(forbidden):
        return [{"vars": {"q": "API_TOKEN=blue_heron_73915"}, "assert": [{"type": kind, "value": forbidden}]}]

    refusal = imported(project, "a.json", test("blue_heron"), code=2).stderr
    assert "could not fail" in refusal
    assert "heron" not in refusal
    imported(project, "a.json", test("blue_heron_73915"))
    assert "heron" not in str(cases(project))
    imported(project, "b.json", test("blue_heron"), "--keep", "blue_heron_73915")
