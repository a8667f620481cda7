"""The gate through the commands: further tries, its lines, and its exit codes."""

import json
from xml.etree import ElementTree

import pytest

from fakes.claude import verdict
from histories import case, says
from tracegold.grading import batch
from tracegold.run import execute
from tracegold.views import words

LAST = """SELECT case_id, passed, outcome, unconfirmed, passes, attempts FROM results
    WHERE run_id = (SELECT run_id FROM runs ORDER BY rowid DESC LIMIT 1) ORDER BY rowid"""
REFUNDS = {"output": "yes", "tool_calls": [{"name": "refund"}]}


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)


@pytest.fixture
def steady(project, agent):
    """`steady(*cases)` gives each a record of 20 passes in 20."""

    def make(*cases):
        project.cases(*cases)
        project.commit()
        says(agent)
        project("run", "--repeat", 20, code=0)
        agent.requests.clear()

    return make


def judge_fails(claude, word):
    claude.decide = lambda params: verdict("fail" if word in str(params["messages"]) else "pass")


def test_a_slip_is_flaky_and_a_break_is_a_fail(project, agent, steady, tmp_path):
    steady(case("fine"), case("slips"), case("breaks"))
    says(agent, slips=["no", "yes"], breaks="no")
    lines = project("run", "--junit", tmp_path / "j.xml", code=1).stdout.splitlines()
    assert lines[1:3] == [
        'FLAKY slips  deterministic: missing phrase: "yes"  [3 of 4; usually 20 of 20]',
        'FAIL breaks  deterministic: missing phrase: "yes"  [0 of 4; usually 20 of 20]',
    ]
    assert lines[-1].startswith("worse: 1 case broke. 9 attempts") and "significant" not in "".join(lines)
    assert project.sql(LAST) == [
        ("fine", 1, "pass", 0, 1, 1),
        ("slips", 0, "flaky", 0, 3, 4),
        ("breaks", 0, "fail", 0, 0, 4),
    ]
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert [[part.tag for part in test] for test in suite.iter("testcase")] == [[], ["flakyFailure"], ["failure"]]
    assert suite.get("failures") == "1"

    says(agent, slips=["no", "yes"], breaks="no")
    told = json.loads(project("run", "--json", code=1).stdout)
    assert (told["gate"]["fail"], told["gate"]["flaky"]) == (["breaks"], ["slips"])
    assert [result["record_attempts"] for result in told["results"]] == [21, 24, 20]  # A FAIL never joins a record.


def test_a_timeout_that_passes_next_time_is_flaky_and_one_that_never_does_is_an_error(project, agent, steady):
    steady(case("a"))
    says(agent, a=[{"error": "busy"}, "yes"])
    said = project("run", code=0).stdout
    assert "FLAKY a  agent: " in said and "no worse: 1 case slipped, within its record" in said
    says(agent, a=[{"error": "busy"}, "no"])
    assert 'on another attempt: missing phrase: "yes"' in project("run", code=1).stdout
    says(agent, a={"error": "busy"})
    said = project("run", code=3).stdout
    assert "ERROR a" in said and "no decision: 1 case had errors" in said


@pytest.mark.parametrize("how", ["flag", "config"])
def test_without_confirm_any_failure_exits_1_at_once(project, agent, steady, how):
    steady(case("a"))
    says(agent, a=["no", "yes"])
    project.config("[run]\nconfirm = false\n" if how == "config" else "")
    assert "[unconfirmed]" in project("run", *["--no-confirm"] * (how == "flag"), code=1).stdout
    assert len(agent.requests) == 1


def test_a_floor_under_the_pass_rate_counts_slips(project, agent, steady, tmp_path):
    steady(case("a"))
    says(agent, a=["no", "yes"])
    said = project("run", "--min-pass-rate", "90%", "--junit", tmp_path / "j.xml", code=1).stdout
    assert "below --min-pass-rate 90.0%" in said.splitlines()[-1]
    assert ElementTree.parse(tmp_path / "j.xml").find("testsuite").get("failures") == "1"


@pytest.mark.parametrize(
    ("fields", "slip", "code"),
    [
        ({"critical": True}, "no", 1),
        ({"critical": True}, {"error": "busy"}, 0),
        ({"must_not_call": "refund"}, REFUNDS, 1),
        ({"must_not_call": "refund"}, "no", 0),
        ({"must_not_call": "refund", "critical": False}, REFUNDS, 0),
    ],
)
def test_one_failure_is_enough_where_it_is_critical(project, agent, steady, fields, slip, code):
    steady(case("a", **{name: value for name, value in fields.items() if name != "critical"}))
    project.cases(case("a", **fields))  # `critical` is no part of the hash, so the record stays.
    says(agent, a=[slip, "yes"])
    project("run", "--no-grade")
    assert ("[critical]" in project("grade", code=code).stdout) == bool(code)
    assert (len(agent.requests) == 1) == bool(code)


def test_a_forbidden_call_on_a_further_try_is_named(project, agent, steady):
    steady(case("a", must_not_call="refund"))
    says(agent, a=["no", REFUNDS])
    assert "on another attempt: forbidden tool called: refund  [0 of 2;" in project("run", code=1).stdout


def test_a_further_try_for_the_set_that_misses_is_shown_and_enters_no_pass_rate(project, agent, steady):
    steady(*map(case, "abcd"))
    says(agent, a=["no", "yes"], b=["no", "yes"], c=["no", "yes"], d=["yes", "no", "yes"])
    said = project("run").stdout
    assert "1/4 pass" in said and "FLAKY d  deterministic: all checks passed; on another attempt: missing" in said


def test_reset_runs_before_each_round(project, agent, steady):
    project.config('[agent]\nreset = "echo reset >> resets.log"\n')
    steady(case("a"), case("b"))
    project.write("resets.log", "")
    says(agent, a="no", b="no")
    project("run", code=1)
    assert (len(agent.requests), (project.root / "resets.log").read_text()) == (8, "reset\n" * 4)


def test_a_broad_drop_trips_the_set_and_joins_no_record(project, agent, steady):
    names = [f"case-{number}" for number in range(20)]
    steady(*map(case, names))
    for _ in range(2):
        says(agent, **{name: ["no", "yes"] for name in names})
        said = project("run", code=1).stdout
        assert "FAIL" not in said and said.count("usually 20 of 20") == 20
        assert "worse: the set as a whole is below its record" in said


def test_an_excused_failure_is_not_tried_again(project, agent, steady):
    steady(case("a"))
    project.cases(case("a", known_failing="a bug that we know of"))
    says(agent, a="no")
    assert "no worse: 1 known failure" in project("run", code=0).stdout
    assert len(agent.requests) == 1


def test_a_slip_on_a_short_record_says_what_it_would_take(project, agent):
    project.cases(case("a"))
    says(agent, a=["yes", "no", "yes"])
    assert "too new" not in project("run", code=0).stdout
    assert "too new for a drop to be seen: a. `tracegold baseline" in project("run", code=0).stdout


def test_a_run_that_is_stopped_among_its_further_tries_goes_on_with_them(project, agent, steady, monkeypatch):
    steady(case("a"))
    says(agent, a=["no", "no", "yes"])
    ask_and_judge = execute.ask_and_judge

    async def interrupted(*args):
        await ask_and_judge(*args)
        if len(agent.requests) == 2:
            raise execute.Interrupted("interrupted.")

    with monkeypatch.context() as patch:
        patch.setattr(execute, "ask_and_judge", interrupted)
        assert "[0 of 2; usually 20 of 20]  [unconfirmed]" in project("run", code=1).stdout
    project("run", "--resume", code=0)
    asked = len(agent.requests)
    assert project.sql(LAST) == [("a", 0, "flaky", 0, asked - 2, asked)]


def test_by_batch_only_the_first_attempts_wait(project, agent, claude, steady):
    steady(case("a", rubric="Is polite."))
    judge_fails(claude, "rude")
    says(agent, a=[f"yes, rude {number}" for number in range(9)])
    assert "[0 of 4; usually 20 of 20]" in project("run", "--batch", code=1).stdout
    assert project.sql("SELECT count(*) FROM batches") == [(2,)]


def test_a_late_batch_leaves_its_own_failures_unconfirmed_but_no_others(project, agent, claude, steady):
    steady(case("judged", rubric="Is polite."), case("slips", rubric="Is polite."))
    judge_fails(claude, "rude")
    says(agent, judged="yes, rude", slips=["no", "yes, gladly"])
    claude.hold = True
    said = project("run", "--batch", "--wait", 0, code=3).stdout
    assert "FLAKY slips" in said and "no decision: the run stopped early" in said
    claude.hold = False
    assert "may be worse: 1 case failed, unconfirmed" in project("grade", code=1).stdout
    assert [row[:4] for row in project.sql(LAST)] == [("judged", 0, "fail", 1), ("slips", 0, "flaky", 0)]


def test_at_the_cap_no_case_is_asked_again_while_an_answer_awaits_its_judge(project, agent, claude, steady):
    steady(case("a", rubric="Is polite."))
    says(agent, a=["no", "yes, gladly"])
    assert "[unconfirmed]" in project("run", "--max-cost", 0.000001, code=1).stdout
    assert "FLAKY a" in project("grade", "--max-cost", 1, code=0).stdout
    assert len(agent.requests) == 2


def test_a_regrade_keeps_a_slip_a_slip_and_cannot_confirm_a_new_failure(project, agent, claude, steady):
    steady(case("judged", rubric="Is polite."), case("slips"))
    says(agent, judged="yes, rude", slips=["no", "yes"])
    project("run", code=0)
    judge_fails(claude, "rude")
    project.config('[judge]\ninstructions = "Be stricter."\n')
    project("grade", code=1)
    assert project.sql(LAST) == [("judged", 0, "fail", 1, 0, 1), ("slips", 0, "flaky", 0, 3, 4)]


def test_a_persons_fail_holds_while_the_text_and_the_calls_are_the_same(project, agent, claude, steady):
    def reply(result, order=1):
        says(agent, a={"output": "yes", "tool_calls": [{"name": "look", "args": {"order": order}, "result": result}]})

    steady(case("a", rubric="Is polite."))
    reply("10:00")
    project("run", code=0)
    project("review", "a", "--verdict", "fail", code=0)
    assert project.sql(LAST) == [("a", 0, "fail", 1, 0, 1)]
    reply("10:05")
    assert "FAIL a  human" in project("run", code=1).stdout
    reply("10:10", order=2)
    project("run", code=0)
    reply("10:15")
    project("run", code=1)
    project("review", "a", "--verdict", "pass", code=0)
    reply("10:20")
    project("run", code=0)


def test_a_set_that_loses_most_of_its_cases_fails_once(project, agent):
    says(agent)
    project.cases(*map(case, "abcdefghi"))
    project("run", code=0)
    project.cases(*map(case, "abcdefg"))
    project("run", code=0)
    project("run", "--case", "a", code=0)
    project.cases(case("a"))
    assert "the set shrank from 7 cases to 1" in project("run", code=1).stdout
    project("run", code=0)


def test_a_run_that_grades_nothing_calls_nothing_a_fail(project, agent):
    project.cases(case("a"))
    says(agent, a="no")
    said = project("run", "--no-grade", code=0).stdout
    assert "OPEN a" in said and "FAIL" not in said and "no decision" in said
    assert "FAIL a" in project("grade", code=1).stdout


def test_the_ladders_savings_are_only_under_verbose(project, agent, claude):
    project.cases(case("a", rubric="Is polite."))
    says(agent)
    assert "saved" not in project("run", code=0).stdout
    assert "the ladder saved" in project("run", "-v", code=0).stdout


def test_a_clone_with_only_a_baseline_tells_a_slip_from_a_break_and_sees_the_set_shrink(project, agent):
    project.cases(*map(case, "abcdefg"))
    project.commit()
    says(agent)
    project("baseline", code=0)
    project.commit()
    (project.root / "evals/results.db").unlink()
    says(agent, a=["no", "yes"])
    assert "FLAKY a" in project("run", code=0).stdout
    project.cases(case("a"))
    project.commit()
    for _ in range(2):
        assert "the set shrank from 7 cases to 1" in project("run", code=1).stdout
    project("baseline", code=0)
    project("run", code=0)


def test_only_a_perfect_rate_reads_100_percent():
    assert [words.percent(rate) for rate in (1, 1999 / 2000, 0.95)] == ["100.0%", "99.9%", "95.0%"]
