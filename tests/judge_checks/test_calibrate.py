import json
import random

import pytest

from fakes.claude import CHEAP, STRICT, sections, verdict
from tracegold.cli.options import find_project
from tracegold.history import db
from tracegold.judge_checks import status
from tracegold.judge_checks.agreement import VerdictPair, measure

GOOD = {"input": "q", "output": "a", "rubric": "Says a.", "human": "pass"}


@pytest.fixture(autouse=True)
def scripted(claude):
    """Each answer spells out what the cheap and the strict judge say of it."""
    claude.decide = lambda params: verdict(sections(params)["answer"].split()[params["model"] == STRICT])


def write(project, *groups):
    """Each group is (how many, human, "cheap strict", weight)."""
    rows = [(human, said, weight) for size, human, said, weight in groups for _ in range(size)]
    lines = [GOOD | {"input": n, "output": said, "human": h, "weight": w} for n, (h, said, w) in enumerate(rows)]
    project.write("evals/labels.jsonl", "".join(json.dumps(line) + "\n" for line in lines))


def calibrate(project, code, *flags):
    return json.loads(project("judge", "calibrate", "--json", *flags, code=code).stdout)


def test_each_judge_and_the_ladder_are_scored(project, claude):
    write(
        project,
        (20, "pass", "pass pass", 1),
        (5, "pass", "fail pass", 1),
        (20, "fail", "fail fail", 1),
        (5, "fail", "pass fail", 1),
    )
    found = calibrate(project, 0)
    cheap, strict, ladder = found["judges"]
    assert (cheap["agreed"], strict["agreed"], ladder["agreed"], len(claude.live)) == (40, 50, 45, 100)
    assert ladder["agreement"] == pytest.approx({"rate": 0.9, "low": 0.786, "high": 0.957}, abs=0.001)
    assert (ladder["true_pass"]["rate"], ladder["true_fail"]["rate"], ladder["kappa"]) == pytest.approx((1, 0.8, 0.8))
    assert (cheap["cost"], strict["cost"], ladder["cost"]) == pytest.approx((0.0075, 0.3, 0.1575))
    assert [row["verdicts"]["ladder"] for row in found["disagreements"][:5]] == ["pass"] * 5
    shown = project("judge", "calibrate", code=0).stdout
    assert "evals/labels.jsonl:50: human fail; cheap pass, strict fail, ladder pass" in shown
    assert "paid now: $0.00\ncertified: the ladder agrees on 45 of 50 labels (90.0%)." in shown


@pytest.mark.parametrize(
    ("groups", "code", "said"),
    [
        ([(26, "pass", "pass pass", 1), (4, "fail", "pass pass", 1)], 1, "failed: the ladder agrees on 26 of 30"),
        ([(26, "pass", "pass pass", 1), (4, "fail", "garbled garbled", 1)], 1, "with 4 errors"),
        ([(15, "pass", "pass pass", 9), (14, "fail", "fail fail", 1)], 3, "at least 30 labels"),
        ([(30, "pass", "pass pass", 1)], 3, "both kinds"),
        ([(10, "pass", "pass pass", 18), (10, "fail", "fail fail", 1), (10, "pass", "fail fail", 1)], 0, "95.0% by"),
        ([(28, "pass", "pass pass", 1), (2, "fail", "pass pass", 1)], 3, "the ladder failed only 0%. Fix"),
        ([(28, "fail", "fail fail", 1), (2, "pass", "fail fail", 1)], 3, "the ladder passed only 0%. Fix"),
        ([(26, "pass", "pass pass", 1), (2, "fail", "pass pass", 1), (2, "fail", "fail fail", 1)], 0, "only 50%"),
        ([(1, "pass", "pass pass", 200), (29, "fail", "fail fail", 1)], 3, "one label outweighs"),
    ],
)
def test_the_gate(project, groups, code, said):
    project.config("[judge]\nstrict = false")
    write(project, *groups)
    assert said in project("judge", "calibrate", code=code).output


def test_weighted_intervals_hold_the_truth():
    """Ten sampled passes seldom show a false one, yet false passes are a third of all the bad answers here."""
    chance, held = random.Random(1), {"agreement": 0, "true_fail": 0}
    passes = ["fail"] * 10 + ["pass"] * 190
    fails = [VerdictPair("fail", "fail")] * 20 + [VerdictPair("pass", "fail")] * 5
    for _ in range(20):
        found = measure(fails + [VerdictPair(human, "pass", 20) for human in chance.sample(passes, 10)])
        for name, truth in {"agreement": 210 / 225, "true_fail": 20 / 30}.items():
            rate = getattr(found, name)
            held[name] += rate.low <= truth <= rate.high
    assert min(held.values()) >= 19


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("{nope", "bad JSON"),
        ("[1]", "expected an object"),
        (json.dumps(GOOD | {"human": "maybe"}), 'human: write "pass" or "fail"'),
        (json.dumps(GOOD | {"output": None}), "output: missing"),
        (json.dumps(GOOD | {"rubric": ["one", "two"]}), "rubric: a label is on one criterion"),
        (json.dumps(GOOD | {"weight": 0}), "weight: write how many answers"),
        (json.dumps(GOOD | {"weight": True}), "weight: "),
        (json.dumps(GOOD | {"weight": "heavy"}), "weight: "),
        (json.dumps(GOOD | {"wieght": 2}), "unknown key 'wieght'. Did you mean 'weight'?"),
        (json.dumps(GOOD | {"human": "fail"}), "says fail where mine.jsonl:1 says pass"),
    ],
)
def test_a_broken_line_is_named_before_any_call(project, claude, line, said):
    path = project.write("mine.jsonl", f"{json.dumps(GOOD)}\n\n{line}\n")
    assert f"mine.jsonl:3: {said}" in project("judge", "calibrate", "--labels", path, code=2).stderr
    assert not claude.requests


def test_every_broken_line_is_named_at_once(project):
    project.write("evals/labels.jsonl", '{nope\n{"input": 1}\n{nope\n')
    said = project("judge", "calibrate", code=2).stderr
    assert all(f"labels.jsonl:{number}: " in said for number in (1, 2, 3))


def test_labels_from_elsewhere(project, claude):
    line = GOOD | {
        "output": "pass pass",
        "human": " PASS",
        "reference": ["x"],
        "id": 7,
        "expected_by": "us",
        "annotators": [],
        "source": "s",
    }
    project.write("evals/labels.jsonl", ("\ufeff" + f"{json.dumps(line)}\r\n" * 30).encode())
    assert calibrate(project, 3)["labels"] == 1
    assert sections(claude.live[0])["reference"] == '["x"]'


def test_without_labels(project):
    assert "no labels" in project("judge", "calibrate", code=2).stderr
    assert "gone.jsonl" in project("judge", "calibrate", "--labels", "gone.jsonl", code=2).stderr


def test_a_pending_batch_is_collected_not_bought_again(project, claude):
    write(project, (4, "pass", "pass pass", 1), (4, "fail", "fail fail", 1))
    claude.hold = True
    assert "pending" in project("judge", "calibrate", "--sample", 5, "--batch", "--wait", 0, code=3).stderr
    claude.hold = False
    assert calibrate(project, 3, "--sample", 5)["judges"][-1]["agreed"] == 5
    assert (len(claude.asked), claude.live) == (10, [])


@pytest.mark.parametrize("change", ['cheap = "claude-haiku-4-5"', 'instructions = "Be harsh."'])
def test_a_new_model_or_prompt_makes_it_stale(project, agent, change):
    project.config("[judge]\nstrict = false")
    write(project, (15, "pass", "pass pass", 1), (15, "fail", "fail fail", 1))
    project.cases({"id": "a", "input": "pass pass", "rubric": "Says a."})
    calibrate(project, 0)
    assert "stale" not in project("run", code=0).output
    project.config(f"[judge]\nstrict = false\n{change}")
    assert "is stale" in project("run", code=0).output
    with db.connect(find_project()) as history:
        assert status.section(history).calibration.stale
    calibrate(project, 0)
    assert "stale" not in project("run", code=0).output


def test_a_run_notes_an_agent_that_judges_itself(project, agent):
    project.cases({"id": "a", "input": "pass pass", "rubric": "Says a."})
    assert "same model" not in project("run", code=0).output
    agent.reply = lambda body: {"output": "pass pass", "model": f"anthropic/{CHEAP}-20261001"}
    assert "same model" in project("run", code=0).output
