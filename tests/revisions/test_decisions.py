"""The pure rules of `compare` and `bisect`. benchmarks/revisions.py measures them on agents that slip."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.gate import Fraction
from tracegold.revisions import pairs
from tracegold.revisions.pairs import CasePair, SideAttempts
from tracegold.revisions.search import Search, SearchResult

MARKS = {"+": "pass", "-": "fail", "E": "error", "?": "ungraded"}


def pair(a, b):
    """A side that ends in ! made a critical failure."""
    return CasePair(*(SideAttempts(tuple(MARKS[c] for c in side.strip("!")), side.endswith("!")) for side in (a, b)))


@pytest.mark.parametrize(
    ("a", "b", "group", "is_open"),
    [
        ("+", "+", None, False),
        ("+", "-", "broken", True),
        ("++", "-+", "flaky", False),
        ("-+", "++", None, False),
        ("--", "--", "still_failing", True),
        ("----", "----", "still_failing", False),
        ("+++++++", "-------", "broken", False),
        ("-------", "+++++++", "fixed", False),
        ("+-+-+-+-++", "----------", "broken", False),
        ("+--------+", "----------", "still_failing", False),
        ("+++++++", "EEEEEEE", "errored", False),
        ("EEEE", "----", "errored", False),
        ("+", "?", "errored", False),
        ("++++++++++", "-+++++++++!", "broken", False),
        ("+++-!", "-+++!", "still_failing", False),
    ],
)
def test_one_case(a, b, group, is_open):
    decided = pairs.decide_pair(pair(a, b))
    assert (decided.group, decided.is_open) == (group, is_open)


def test_many_slips_on_one_side_make_the_set_worse():
    assert pairs.decide({str(n): pair("++", "-+") for n in range(7)}).set_worse
    assert not pairs.decide({str(n): pair("++", "-+") for n in range(6)}).set_worse
    assert not pairs.decide({str(n): pair("-+", "++") for n in range(20)}).set_worse


@given(st.lists(st.tuples(*[st.text("+-E", min_size=10, max_size=10)] * 2), min_size=1, max_size=30))
def test_further_tries_end_within_the_budget_and_only_follow_a_miss(luck):
    had = dict.fromkeys(range(len(luck)), 1)
    while due := pairs.decide({n: pair(a[: had[n]], b[: had[n]]) for n, (a, b) in enumerate(luck)}).try_again:
        assert all(due[n] > had[n] and luck[n][0][0] + luck[n][1][0] != "++" for n in due)
        had |= due
    assert sum(had.values()) - len(luck) <= max(30, 2 * len(luck))


@given(st.integers(1, 64), st.integers(1, 30), st.sampled_from([(0, 0), (9, 10), (5000, 5000)]))
def test_no_single_wrong_answer_misleads_the_search(culprit, wrong_at, record):
    search = Search("0", {str(n): [str(n - 1)] for n in range(1, 65)}, Fraction(*record))
    while not isinstance(step := search.next_step(), SearchResult):
        search.add(step, passed=(int(step) < culprit) != (search.attempts + 1 == wrong_at))
    assert (step.cause, step.commits) == ("commit", [str(culprit)])
