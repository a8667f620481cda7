import random
import re
from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from histories import case, read, says, write
from tracegold.history.stats import Paired, Tries, pass_k, spread, wilson


@pytest.mark.parametrize(
    ("passes", "total", "bounds"), [(45, 50, (0.786, 0.957)), (20, 20, (0.839, 1)), (0, 20, (0, 0.161))]
)
def test_wilson(passes, total, bounds):
    assert wilson(passes, total) == pytest.approx(bounds, abs=5e-4)


def test_pass_k_is_the_unbiased_one():
    assert pass_k([Tries(3, 4)], 2) == 0.5
    assert pass_k([Tries(4, 4), Tries(1, 4)], 2) == 0.5


@pytest.mark.parametrize(
    ("worse", "better", "p"),
    [(8, 0, 2 / 256), (5, 0, 2 / 32), (0, 6, 2 / 64), (9, 2, 134 / 2048), (3, 3, 1), (0, 0, 1)],
)
def test_the_paired_test_is_exact_and_two_sided(worse, better, p):
    assert Paired(60, worse, better).p_value == p


def test_the_paired_test_holds_for_thousands_of_cases():
    assert Paired(9000, 3000, 2900).p_value == pytest.approx(0.1974, abs=1e-3)


def test_more_attempts_in_one_run_are_not_taken_for_a_change():
    dice = random.Random(1)

    def tries(attempts):
        return Tries(sum(dice.random() < 0.8 for _ in range(attempts)), attempts)

    assert not Paired.of((str(n), tries(1), tries(5)) for n in range(2000)).significant
    assert Paired.of((str(n), Tries(1, 1), Tries(0, 5)) for n in range(8)).significant


@given(st.lists(st.tuples(*[st.floats(0, 1)] * 3), min_size=1, max_size=5))
def test_spread_equals_the_deviation_of_all_the_values(groups):
    whole = stdev(value for group in groups for value in group)
    assert spread([(fmean(group), stdev(group)) for group in groups], 3) == pytest.approx(whole, abs=1e-7)


@pytest.mark.parametrize(
    ("broken", "fixed", "significant"), [(8, 0, True), (5, 0, False), (8, 5, False), (0, 2, False)]
)
def test_a_diff_says_in_words_whether_it_could_be_chance(project, broken, fixed, significant):
    marks = ["PF"] * broken + ["FP"] * fixed + ["PP"] * (60 - broken - fixed)
    write(project, **{f"c{n}": mark for n, mark in enumerate(marks)})
    assert read(project, "diff")["significant"] is significant
    printed = project("diff").stdout
    assert f"{broken} got worse and {fixed} got better" in printed
    assert ("a significant drop" in printed) == significant
    assert ("not significant" in printed) == (not broken)


def test_an_outage_is_not_a_significant_drop(project):
    write(project, **{f"c{n}": "PE" for n in range(30)})
    assert not read(project, "diff")["significant"]


def test_a_repeated_run_gives_the_score_and_pass_k(project, agent):
    project.cases(case("steady"), case("shaky"))
    says(agent, shaky=["yes", "no", "yes", "yes"] * 2)
    printed = project("run", "--repeat", 4, code=1).stdout
    assert "\n95% interval 9.5–90.5% (Wilson)\n" in printed
    assert (
        "mean score 0.875, standard deviation 0.354; pass^1 0.875, pass^2 0.750, pass^3 0.625, pass^4 0.500" in printed
    )
    found = read(project, "run", "--repeat", 4)
    assert (found["mean_score"], found["pass_k"]["2"], found["diff"]["still_failing"]) == (0.875, 0.75, ["shaky"])
    assert found["score_sd"] == pytest.approx(0.125**0.5)


def test_confirming_tries_enter_no_statistic(project, agent):
    project.cases(case("a"), case("b"))
    says(agent, a=["yes", "no", "yes", "yes"])
    project("run", code=0)
    found = read(project, "run", "--confirm")
    assert (found["pass_k"], found["mean_score"], found["diff"]["paired"]["worse"]) == ({"1": 0.5}, 0.5, 1)


def test_only_the_header_reads_as_a_total(project, agent):
    project.cases(case("a"), case("b"), case("c"))
    says(agent, a=["yes", "no", "yes"], b=["no", "yes", "yes"])
    project("run")
    assert re.findall(r"\d+ passed|\d+/\d+ pass", project("run", "--repeat", 2).stdout) == ["2/3 pass"]
