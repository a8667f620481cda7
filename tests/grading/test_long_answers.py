"""Answers with very long tool results: what a judge is sent, what the user is told, and what is estimated."""

import json
import random
import tracemalloc

import pytest

from fakes.claude import sections
from tracegold.cases.question import Question, earlier_messages
from tracegold.grading import batch
from tracegold.grading.cutting import NOTICE, fit
from tracegold.records import Answer, AnswerTurn, ToolCall

CASE = {"id": "stock", "input": "In stock?", "rubric": "Agrees with the tools."}
ASKED = {"role": "user", "content": "In stock?"}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)


def reply(*results, output="Yes."):
    return {"output": output, "tool_calls": [{"name": "search", "args": {}, "result": each} for each in results]}


@pytest.mark.parametrize("how", ["--batch", "--no-batch"])
def test_a_cut_is_shown_to_the_judge_and_the_user_even_from_the_cache(project, agent, claude, how):
    project.cases(CASE)
    agent.reply = lambda _: reply("first " + "x" * 900_000 + " last", {"stock": 3})
    for _ in range(2):
        assert "the judge saw only part of the tool results of: stock" in project("run", how, code=0).stdout
    [asked] = claude.asked
    long, short = (call["result"] for call in json.loads(sections(asked)["tool_calls"]))
    assert (long[:6], long[-5:], short) == ("first ", " last", {"stock": 3})
    unseen = 900_000 - long.count("x")
    assert f"{unseen:,} characters cut" in long and NOTICE in asked["messages"][0]["content"]
    assert project.sql("SELECT DISTINCT unseen FROM verdicts") == [(unseen,)]
    assert all(f"without {unseen:,} characters" in reason for (reason,) in project.sql("SELECT reason FROM results"))


@pytest.mark.parametrize("how", ["--batch", "--no-batch"])
def test_what_cannot_be_cut_is_an_error_that_names_the_limit(project, agent, claude, how):
    project.cases(CASE)
    agent.reply = lambda _: reply("x" * 1000, output="yes " * 110_000)
    assert "[judge] max_bytes is 400,000" in project("run", how, code=3).stdout
    assert not claude.asked


def test_a_question_is_whole_if_it_fits_and_otherwise_fills_most_of_the_limit():
    dice = random.Random(0)

    def calls():
        results = [dice.choice(["x", "語", '"', [{"a": "b"}]]) * dice.choice([1, 300, 5000]) for _ in range(4)]
        return [ToolCall(name="search", args={"q": "y" * 300}, result=result) for result in results]

    for _ in range(60):
        answer = Answer(output="Yes.", tool_calls=calls(), turns=[AnswerTurn(input="Hi", tool_calls=calls())])
        question = Question("Agrees.", [*earlier_messages(answer), ASKED], answer)
        size = len(question.text.encode())
        assert fit(question, size) == (question.text, 0)
        if size > 20_000:
            limit = dice.randrange(12_000, size)
            shown = fit(question, limit)
            assert shown.unseen and 0.7 * limit < shown.size <= limit and shown.text.count("y" * 300) == 8


def test_answers_that_wait_for_a_batch_are_not_held_in_memory(project, agent, claude, monkeypatch):
    project.cases(*(CASE | {"id": f"c{number}", "input": str(number)} for number in range(40)))
    agent.reply = lambda _: reply("x" * 200_000)
    project("run", "--no-grade", code=0)
    held = []

    async def measure(*_):
        held.append(tracemalloc.get_traced_memory()[0])

    monkeypatch.setattr(batch, "deliver", measure)
    project("grade", "--batch", "--max-cost", 0, code=3)  # Loads the modules.
    tracemalloc.start()
    try:
        project("grade", "--batch", "--max-cost", 0, code=3)
    finally:
        tracemalloc.stop()
    assert held[-1] < 2_000_000  # The answers are 8 MB.


def test_the_estimate_goes_by_the_last_answer(project, agent, claude):
    def estimate():
        return json.loads(project("run", "--dry-run", "--json", code=0).stdout)["least"]

    project.cases(CASE | {"must_include": "Yes"})
    agent.reply = lambda _: reply("x" * 200_000, output="No.")
    unknown = estimate()
    project("run", code=1)
    assert estimate() > 40 * unknown  # By its length, since no judge read it.
    agent.reply = lambda _: reply("x" * 200_000)
    paid = json.loads(project("run", "--json", code=0).stdout)["judge"]["paid"]
    assert estimate() == pytest.approx(paid)


def test_the_estimate_counts_the_judging_of_further_tries(project, agent, claude):
    project.cases(CASE)
    project("run", code=0)
    once = json.loads(project("run", "--dry-run", "--json", code=0).stdout)
    project.sql("UPDATE results SET extra_attempts = 2")
    thrice = json.loads(project("run", "--dry-run", "--json", code=0).stdout)
    assert (thrice["judge_calls"], thrice["least"]) == (3, pytest.approx(3 * once["least"]))
