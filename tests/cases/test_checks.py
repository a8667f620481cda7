from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.cases import patterns
from tracegold.cases.checks import fits, run_checks
from tracegold.cases.grade import grade
from tracegold.cases.model import Case
from tracegold.records import Answer, ToolCall


def graded(checks, output="Done.", calls=(), seconds=1.0):
    case = Case(id="a", input="x", **checks)
    made = None if calls is None else [ToolCall(name=name, args=args) for name, args in calls]
    return grade(case, run_checks(case, Answer(output=output, tool_calls=made, seconds=seconds)), {})


def wants(**args):
    return {"must_call": {"name": "t", "args": args}}


A, B = ("a", {}), ("b", {})
SEARCHES = [("s", {"q": "a"}), ("s", {"q": "b"})]


@pytest.mark.parametrize(
    ("checks", "calls", "status"),
    [
        ({"must_call": ["a", "b"]}, [B, A], "pass"),
        ({"must_call": ["a", "b"], "in_order": True}, [B, A], "fail"),
        ({"must_call": ["a", "b"], "in_order": True}, [B, A, A, B], "pass"),
        ({"must_call": ["a", "a"]}, [A], "fail"),
        ({"must_call": ["s", {"name": "s", "args": {"q": "a"}}]}, SEARCHES, "pass"),
        ({"must_call": [{"name": "s", "args": {"q": "a"}}] * 2}, SEARCHES, "fail"),
        (wants(n=1, o={"k": 2}), [("t", {"n": 1.0, "o": {"k": 2, "more": 3}, "extra": 0})], "pass"),
        (wants(n=1), [("t", {"n": True})], "fail"),
        (wants(n=1), [("t", {"n": "1"})], "fail"),
        (wants(n=None), [("t", {})], "fail"),
        (wants(n=1), [("t", "not an object")], "fail"),
        ({"must_call": {"name": "s", "args_match": '"q": "b"'}}, SEARCHES, "pass"),
        ({"must_call": {"name": "s", "args_match": "^b$"}}, SEARCHES, "pass"),
        ({"must_call": {"name": "s", "args_match": {"q": "c"}}}, SEARCHES, "fail"),
        ({"must_call": {"name": "t", "without": "free"}}, [("t", {"n": 1})], "pass"),
        ({"must_call": {"name": "t", "without": "free"}}, [("t", {"free": False})], "pass"),
        ({"must_call": {"name": "t", "without": "free"}}, [("t", {"free": True})], "fail"),
        ({"must_call": {"name": "t", "without": "free"}}, [("t", "not an object")], "fail"),
        ({"must_call": {"name": "a", "at_most": 1}}, [A, B], "pass"),
        ({"must_call": {"name": "a", "at_most": 1}}, [A, B, A], "fail"),
        ({"must_call": {"name": "a", "at_most": 1}}, [B], "fail"),
        ({"must_not_call": "a"}, [B], "pass"),
        ({"must_not_call": "a"}, [B, A], "fail"),
        ({"max_tool_calls": 0}, [], "pass"),
        ({"max_tool_calls": 0}, [A], "fail"),
        ({"must_call": "a"}, [A] * 12, "pass"),
        ({"must_call": "a"}, [A] * 13, "fail"),
        ({"must_call": "a"}, None, "fail"),
        ({"must_not_call": "a"}, None, "error"),
        ({"max_tool_calls": 12}, None, "error"),
        ({"must_not_include": "x"}, None, "pass"),
    ],
)
def test_tool_checks(checks, calls, status):
    assert graded(checks, calls=calls).status == status


@pytest.mark.parametrize(
    ("checks", "output", "status"),
    [
        ({"must_include": "STRASSE café"}, "Straße\ncafe\u0301", "pass"),
        ({"must_include": "refund"}, "ｒｅｆｕｎｄ", "pass"),
        ({"must_not_include": "can't help"}, "I can’t\u00a0help", "fail"),
        ({"must_not_include": "sorry"}, "so\u200brry", "fail"),
        ({"must_match": r"\$\d+"}, "It is $18.", "pass"),
        ({"must_match": "^$"}, "x", "fail"),
        ({"equals": "Yes"}, "Yes\n", "pass"),
        ({"equals": "Yes"}, "yes", "fail"),
        ({"equals": ""}, "x", "fail"),
        ({"equals": False}, False, "pass"),
        ({"equals": False}, 0, "fail"),
        ({"equals": {"a": [1]}}, '{"a":[1]}', "pass"),
        ({"equals": {"a": 1}}, {"a": 1, "b": 2}, "fail"),
        ({"json_schema": {"required": ["a"]}}, '{"a": 1}', "pass"),
        ({"json_schema": {"required": ["a"]}}, {"b": 1}, "fail"),
        ({"json_schema": {}}, "prose", "fail"),
        ({"json_schema": {}}, "NaN", "fail"),
        ({"json_schema": {"$ref": "http://127.0.0.1:1/schema"}}, "{}", "error"),
        ({"must_cite": True}, "30 days [1].", "pass"),
        ({"must_cite": True}, "See https://example.com/returns", "pass"),
        ({"must_cite": True}, "30 days.\n**Source:** the returns policy", "pass"),
        ({"must_cite": True}, "30 days. Source: none", "fail"),
        ({"must_cite": True}, "I have no source for that.", "fail"),
        ({"must_cite": ["faq", "Returns Policy"]}, "See the returns policy.", "pass"),
        ({"must_cite": "faq"}, "See https://example.com", "fail"),
        ({"max_seconds": 2}, "Done.", "pass"),
        ({"max_seconds": 0.5}, "Done.", "fail"),
    ],
)
def test_text_checks(checks, output, status):
    assert graded(checks, output).status == status


def test_every_failed_check_is_reported():
    result = graded({"must_call": "a", "must_not_call": "b", "must_include": ["x", "y"]}, "y", [B])
    assert result.reason == 'tool not called: a; forbidden tool called: b; missing phrase: "x"'
    assert result.score == 0.25


@pytest.mark.parametrize("checks", [{"must_match": "(a|aa)+$"}, {"json_schema": {"pattern": "(a|aa)+$"}}])
def test_a_regex_that_runs_away_is_an_error(checks, monkeypatch):
    monkeypatch.setattr(patterns, "REGEX_SECONDS", 0.05)
    assert graded(checks, '"' + "a" * 80 + '!"').status == "error"


@pytest.mark.parametrize(
    ("calls", "output", "score"),
    [([("t", {"n": 1})], "42", 1.0), ([("t", {"n": 2})], "42", 0.7), ([("t", {"n": 2})], "7", 0.4), ([], "42", 0.3)],
)
def test_weights_show_where_it_went_wrong(calls, output, score):
    weights = {"must_call": 0.4, "must_call.args": 0.3, "must_match": 0.3}
    result = graded(wants(n=1) | {"must_match": "42", "weights": weights}, output, calls)
    assert (result.score, result.status) == (pytest.approx(score), "pass" if score == 1 else "fail")


CALL = st.tuples(st.sampled_from("ab"), st.dictionaries(st.sampled_from("xy"), st.integers(0, 1)))


@given(st.lists(CALL, min_size=1, max_size=3), st.lists(CALL, max_size=5), st.booleans())
def test_matching_agrees_with_trying_every_assignment(wanted, made, in_order):
    checks = {"must_call": [{"name": name, "args": args} for name, args in wanted], "in_order": in_order}
    wishes, calls = Case(id="a", input="x", **checks).must_call, [ToolCall(name=n, args=a) for n, a in made]
    possible = any(
        all(fits(wish, calls[n]) for wish, n in zip(wishes, picks, strict=True))
        for picks in permutations(range(len(calls)), len(wishes))
        if not in_order or list(picks) == sorted(picks)
    )
    result = graded(checks, calls=made)
    assert (result.status == "pass") == possible
    assert result.reason
