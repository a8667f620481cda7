"""The gate's decisions, on chosen records and on generated ones."""

from collections import Counter
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold import gate
from tracegold.gate import CaseDecision, Evidence, Fraction, PastRun, TrackRecord

STEADY = TrackRecord(Fraction(41, 42))


@st.composite
def fractions(draw, most, least=0):
    attempts = draw(st.integers(least, most))
    return Fraction(draw(st.integers(0, attempts)), attempts)


past_runs = st.builds(lambda seen, failed: PastRun(*seen, failed), fractions(10, 1), st.booleans())
records = st.builds(TrackRecord, fractions(100), st.lists(past_runs, max_size=gate.RECENT_RUNS).map(tuple))
scripts = st.lists(st.sampled_from("ppppffe"), min_size=1, max_size=10).map("".join)
teams = st.lists(st.tuples(records, scripts), min_size=1, max_size=25)


def play(team):
    """Run the rounds, for cases whose attempts go as their letters say: pass, fail or error, the last one repeated."""
    said = dict.fromkeys(range(len(team)), "")
    due = list(said)
    while due:
        assert len(set(due)) == len(due)
        for name in due:
            script = team[name][1]
            said[name] += script[min(len(said[name]), len(script) - 1)]
        cases = {name: Evidence(team[name][0], *map(said[name].count, "pfe")) for name in said}
        decision = gate.decide(cases, tries_used=sum(map(len, said.values())) - len(team))
        due = decision.try_again
    return decision, said


@given(teams)
def test_every_run_ends_within_its_budget_and_no_miss_is_a_pass(team):
    decision, said = play(team)
    assert sum(map(len, said.values())) - len(team) <= max(30, 2 * len(team))
    for name, letters in said.items():
        outcome = decision.cases[name].outcome
        assert len(letters) <= (10 if team[name][0].total.passes else 1)
        assert (outcome == "pass") == (set(letters) == {"p"})
        assert outcome != "flaky" or "p" in letters
        assert outcome != "fail" or "f" in letters
        assert outcome != "error" or "f" not in letters


@given(st.lists(records, min_size=1, max_size=25))
def test_an_agent_that_passes_costs_no_further_try(team):
    decision, said = play([(record, "p") for record in team])
    assert set(said.values()) == {"p"} and not decision.set_worse


@given(records)
def test_a_broken_case_is_a_confirmed_fail_whatever_its_record(record):
    assert play([(record, "f")])[0].cases[0] == CaseDecision("fail")


@given(records, fractions(9))
def test_a_miss_never_lowers_the_odds_of_a_drop(record, now):
    odds = gate.odds_of_drop(now, record)
    assert gate.odds_of_drop(now.plus(Fraction(0, 1)), record) >= odds or record.total.passes < record.total.misses


@given(records, st.integers(0, 9), st.integers(1, 9))
def test_one_failure_is_enough_if_it_is_critical_or_nothing_is_confirmed(record, passes, fails):
    assert gate.decide_case(Evidence(record, passes, fails, critical=True)) == CaseDecision("fail")
    strict = gate.decide({"a": Evidence(record, passes, fails)}, confirm=False)
    assert (strict.cases["a"].outcome, strict.try_again) == ("fail", [])


@pytest.mark.parametrize(
    ("record", "script", "outcome", "asked"),
    [
        (STEADY, "f", "fail", "ffff"),
        (STEADY, "fp", "flaky", "fpp"),
        (STEADY, "ep", "flaky", "epp"),
        (STEADY, "e", "error", "eeee"),
        (STEADY, "ef", "fail", "efff"),
        (TrackRecord(Fraction(33, 40)), "fp", "flaky", "fp"),
        (TrackRecord(Fraction(1, 1)), "f", "fail", "f" * 10),
        (TrackRecord(), "fp", "fail", "f"),
        (TrackRecord(), "ep", "error", "e"),
        (TrackRecord(recent=(PastRun(1, 6, failed=True),)), "fp", "fail", "f"),
    ],
)
def test_how_far_a_case_is_tried(record, script, outcome, asked):
    decision, said = play([(record, script)])
    assert (decision.cases[0].outcome, said[0]) == (outcome, asked)


def test_the_odds_of_one_miss_are_half_the_chance_against_the_record():
    # With the prior, 41 of 42 is 44 of 45.45.
    assert gate.odds_of_drop(Fraction(0, 1), STEADY) == pytest.approx((1 - 22 / 45.45) / (1.45 / 45.45))


def test_slips_on_several_nights_add_up():
    week = TrackRecord(Fraction(40, 40), (PastRun(3, 5),) * 3)
    long_ago = TrackRecord(week.total)
    assert gate.decide_case(Evidence(week, 3, 3)).outcome == "fail"
    assert gate.decide_case(Evidence(long_ago, 3, 3)).outcome == "flaky"


def test_an_ungraded_attempt_is_no_evidence_and_ends_the_tries():
    cases = {"unsure": Evidence(STEADY, 1, 1, ungraded=1), "red": Evidence(STEADY, 0, 1, ungraded=1)}
    decision = gate.decide(cases)
    assert (decision.cases["unsure"].outcome, decision.cases["red"].unconfirmed) == ("error", True)
    assert decision.try_again == []


def test_a_budget_that_runs_out_leaves_failures_unconfirmed():
    decision, said = play([(STEADY, "f")] * 20)
    assert Counter(map(len, said.values())) == {3: 20}
    assert all(case.unconfirmed for case in decision.cases.values())


def test_many_slips_trip_the_set_though_no_case_fails():
    decision, _ = play([(STEADY, "fp")] * 15 + [(STEADY, "p")] * 45)
    assert {case.outcome for case in decision.cases.values()} == {"pass", "flaky"}
    assert play([(STEADY, "fpfp")] * 20 + [(STEADY, "pfp")] * 40)[0].set_worse


def test_a_few_slips_send_no_other_case_back_and_an_unfinished_run_never_trips_the_set():
    assert play([(STEADY, "fp"), (STEADY, "p")])[1][1] == "p"
    slipped = {name: Evidence(STEADY, 3, 2) for name in range(9)}
    assert gate.decide(slipped).set_worse
    assert not gate.decide(slipped | {"late": Evidence(STEADY, missing=1)}).set_worse


def test_a_large_repeat_shows_a_small_drop_and_never_overflows():
    perfect = TrackRecord(Fraction(100, 100))
    outcomes = [gate.decide_case(Evidence(perfect, 100 - n, n)).outcome for n in (2, 20)]
    assert outcomes == ["flaky", "fail"]
    assert log(gate.odds_of_drop(Fraction(0, 1000), TrackRecord(Fraction(10**9, 10**9)))) >= 100


def test_which_records_can_show_a_drop():
    needed = [gate.attempts_to_show_drops(Fraction(*record)) for record in [(2, 3), (10, 11), (8, 10), (12, 20)]]
    assert needed == [10, 20, 50, None]
    shown = [gate.shows_drops(Fraction(*record)) for record in [(3, 3), (10, 10), (12, 20), (33, 40)]]
    assert shown == [False, True, False, True]
