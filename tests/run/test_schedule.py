"""The order of asking, early further tries, and the hook's stop. The agent waits for events, so nothing is timed."""

import random
import threading
from collections import Counter

import pytest

from histories import case, says
from tracegold import gate
from tracegold.grading.judges import HostedJudge

LAST = """SELECT case_id, outcome, attempts FROM results
    WHERE run_id = (SELECT run_id FROM runs ORDER BY rowid DESC LIMIT 1) ORDER BY rowid"""


def asked(agent):
    return [request.json["input"] for request in agent.requests if request.method == "POST"]


@pytest.fixture
def steady(project, agent):
    """`steady(*names)` makes smoke cases, each with a record of 20 passes in 20."""

    def make(*names):
        project.cases(*(case(name, tags=["smoke"]) for name in names))
        project.commit()
        says(agent)
        project("run", "--set", "smoke", "--repeat", 20, code=0)
        agent.requests.clear()

    return make


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_the_slowest_start_first_and_results_keep_their_order(project, agent, steady):
    steady(*"abcde")
    project.sql("UPDATE results SET seconds = instr('cbdae', case_id)")
    both = threading.Barrier(2)
    done = threading.Event()

    def reply(request):
        if request["input"] in "ec":
            both.wait(30)
        if request["input"] == "e":
            done.wait(30)
        if request["input"] == "b":
            done.set()
        return {"output": "yes"}

    agent.reply = reply
    project("run", "--concurrency", 2, code=0)
    assert (sorted(asked(agent)[:2]), asked(agent)[2:]) == (["c", "e"], ["a", "d", "b"])
    assert [name for name, *_ in project.sql(LAST)] == list("abcde")
    agent.requests.clear()
    says(agent)
    project("run", "--concurrency", 1, code=0)
    assert asked(agent) == list("abcde")


def test_slow_cases_that_all_time_out_do_not_end_the_run(project, agent):
    names = [f"slow{number}" for number in range(16)]
    project.cases(case("quick"), *map(case, names))
    says(agent)
    project("run", code=0)
    project.sql("UPDATE results SET seconds = 50 WHERE case_id != 'quick'")
    says(agent, **{name: {"error": "timed out"} for name in names})
    assert "fails every case alike" not in project("run", "--no-confirm", code=3).stderr
    assert project.sql(LAST)[0] == ("quick", "pass", 1)


def test_further_tries_do_not_wait_for_a_slow_case(project, agent, steady, release):
    steady("slow", "broken")

    def reply(request):
        if request["input"] == "slow":
            return {"output": "yes" if release.wait(30) else "waited in vain"}
        if asked(agent).count("broken") == 4:
            release.set()
        return {"output": "no"}

    agent.reply = reply
    project("run", code=1)
    assert project.sql(LAST) == [("slow", "pass", 1), ("broken", "fail", 4)]


def tries_given(records, outcomes, dice=None):
    """Each case's further tries and outcome. With `dice`, first attempts and sure tries come in any order."""
    cases = {name: gate.Evidence(record, missing=1) for name, record in records.items()}
    made = Counter()

    def attempt(name):
        made[name] += 1
        passes = sum(outcomes[name][: made[name]])
        cases[name] = gate.Evidence(records[name], passes, made[name] - passes)

    def used():
        return {name: max(made[name] - 1, 0) for name in cases}

    while dice:
        sure = gate.sure_tries(cases, gate.decide(cases).cases, used())
        due = sure + [name for name in cases if not made[name]]
        if not due:
            break
        attempt(dice.choice(due))
    for name in [name for name in cases if not made[name]]:
        attempt(name)
    while (decision := gate.decide(cases, tries_used=sum(used().values()))).try_again:
        for name in decision.try_again:
            attempt(name)
    return used(), decision


def test_early_tries_change_no_decision_even_when_the_budget_runs_out():
    dice = random.Random(0)
    ran_out = 0
    for _ in range(200):
        chances = dice.choice([[0.9], [0.7], [0, 0.5, 1], [0, 0.3]])
        outcomes = {}
        records = {}
        for name in map(str, range(dice.randint(1, 20))):
            chance = dice.choice(chances)
            outcomes[name] = [dice.random() < chance for _ in range(gate.MOST_ATTEMPTS)]
            records[name] = gate.TrackRecord(gate.Fraction(*dice.choice([(0, 0), (3, 3), (8, 10), (40, 41)])))
        in_rounds = tries_given(records, outcomes)
        assert tries_given(records, outcomes, dice) == in_rounds
        ran_out += any(each.is_open for each in in_rounds[1].cases.values())
    assert ran_out > 20


def test_the_hook_stops_at_a_break_and_the_rest_count_for_nothing(project, agent, steady, release):
    steady("fine", "slow", "broken", "also-slow", "last")
    project.sql("UPDATE results SET seconds = 1")

    def reply(request):
        if "slow" in request["input"]:
            release.wait(60)
        return {"output": "no" if request["input"] == "broken" else "yes"}

    agent.reply = reply
    said = project("hook", code=1).stdout
    assert "leaving 2 cases undecided: slow, also-slow" in said and "worse: 1 case broke" in said
    assert "1 broken" in said
    assert "removed" not in said and "ERROR" not in said
    decided = [("fine", "pass", 1), ("broken", "fail", 4), ("last", "pass", 1)]
    assert project.sql(LAST) == decided
    trend = project.sql("SELECT scope, cases, errors FROM pass_rate ORDER BY ran_at")
    assert trend == [("set smoke", 5, 0), ("set smoke, stopped at a break", 3, 0)]
    assert project.sql("SELECT case_id FROM regressions") == [("broken",)]
    project("grade", code=1)
    assert project.sql(LAST) == decided
    assert "1 run of set smoke cases" in project("history", code=0).stdout
    project("report", code=0)

    release.set()
    says(agent)
    said = project("hook", code=0).stdout
    assert "5/5 pass" in said and "new" not in said


def test_with_a_reset_the_hook_stops_after_the_round_that_confirms_a_break(project, agent, steady):
    steady("broken", "young")
    project.config('[agent]\nreset = "true"')
    project.sql("UPDATE results SET passes = 2, attempts = 2 WHERE case_id = 'young'")
    says(agent, broken="no", young="no")
    assert "1 case undecided: young" in project("hook", code=1).stdout
    assert (project.sql(LAST), Counter(asked(agent))) == ([("broken", "fail", 4)], {"broken": 4, "young": 4})


def test_the_sdk_loads_while_a_new_case_is_asked_but_not_for_a_quick_cached_one(project, agent, claude, monkeypatch):
    loaded = threading.Event()

    async def load(judge):
        loaded.set()

    monkeypatch.setattr(HostedJudge, "load", load)
    project.cases(case("a", rubric="It agrees."))
    agent.reply = lambda request: {"output": "yes" if loaded.wait(30) else "no"}
    project("run", code=0)
    project.sql("UPDATE results SET seconds = 0.1")
    loaded.clear()
    agent.reply = lambda request: {"output": "no" if loaded.wait(0.2) else "yes"}
    project("run", code=0)
