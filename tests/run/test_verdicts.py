"""A verdict is never lost, and never replaced by one that knows less."""

import json
import threading

import pytest

from fakes.chat import FakeLlama
from fakes.claude import CHEAP, STRICT, error, verdict
from tracegold.cli.options import find_project, load_project
from tracegold.grading import batch
from tracegold.history import db, runs
from tracegold.judge_checks.review import ReviewQueue
from tracegold.run import execute, regrade
from tracegold.util import tasks

STANDING = "SELECT kind, cases, passed, failed, errors FROM pass_rate"
ROWS = "SELECT case_id, status FROM results ORDER BY rowid"


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)


@pytest.fixture
def webhook(project, serve):
    """`webhook()` is all that has been posted. `webhook.toml` is its config."""
    server = serve(lambda request: "ok")

    def posted():
        return "\n".join(request.json["text"] for request in server.requests)

    posted.toml = f'[notify]\nwebhook = "{server.url}"\n'
    project.config(posted.toml)
    return posted


def judged(name, **fields):
    return {"id": name, "input": name, "rubric": "The reply states the amount."} | fields


def run_id(project, *args, code):
    return json.loads(project(*args, "--json", code=code).stdout)["run_id"]


def test_a_night_that_meets_its_cap_reports_its_fails_and_buys_none_again(project, agent, claude, webhook):
    project.cases(*(judged(f"case-{number}") for number in range(30)))
    claude.decide = lambda _: verdict("fail")
    said = project("nightly", "--max-cost", 0.08, code=1)
    bought = sum(params["model"] == STRICT for params in claude.asked)
    assert 0 < bought < 30 and "spend cap" in said.stderr
    assert said.stdout.count("FAIL case-") == bought and f"{bought} new failures" in webhook()
    project("nightly", "--max-cost", 0.08, code=1)
    assert [status for _, status in project.sql(ROWS)[:30]].count("fail") == bought
    requests = [json.dumps(params) for params in claude.asked]
    assert len(set(requests)) == len(requests) > 30 + bought


def test_a_strict_comparison_that_outgrows_the_cap_goes_on_with_the_same_answers(project, agent, claude):
    project.cases(*(judged(f"case-{number}") for number in range(15)))
    agent.reply = lambda _: {"output": f"answer {len(agent.requests)}"}
    project("nightly", code=0)
    project.sql("UPDATE runs SET ran_at = '2020-01-01T00:00:00.000Z'")
    project("nightly", "--max-cost", 0.07, code=3)
    project("nightly", "--max-cost", 0.07, code=0)
    assert sum(params["model"] == STRICT for params in claude.asked) == 15
    assert "strict comparison" not in project("nightly", code=0).stdout


def test_one_criterions_fail_counts_though_the_next_cannot_be_bought(project, agent, claude):
    project.config(f'[judge]\ncheap = "{STRICT}"\nstrict = false\nconcurrency = 1')
    project.cases(judged("a", rubric=[f"The reply states amount {number}." for number in range(20)]))
    claude.decide = lambda _: verdict("fail")
    assert "spend cap" in project("run", "--max-cost", 0.1, code=1).stderr
    assert "--give-up" in project("grade", "--no-judge", code=2).stderr
    project("grade", "--give-up", code=1)
    assert project.sql(ROWS) == [("a", "fail")]


def test_a_cached_fail_counts_while_another_cases_batch_is_late(project, agent, claude):
    claude.decide = lambda _: verdict("fail")
    project.cases(judged("old"))
    project("run", code=1)
    project.cases(judged("old"), judged("new"))
    claude.hold = True
    assert "FAIL old" in project("run", "--batch", "--wait", 0, code=1).stdout


def test_a_cheap_fail_is_stored_but_decides_nothing_while_the_strict_batch_is_late(project, agent, claude):
    def decide(params):
        claude.hold = params["model"] == STRICT
        return verdict("pass" if claude.hold else "fail")

    claude.decide = decide
    project.cases(judged("a"))
    project("run", "--batch", "--wait", 0, code=3)
    assert project.sql("SELECT model, verdict, decides FROM verdicts") == [(CHEAP, "fail", 0)]
    claude.hold = False
    project("grade", code=0)


def test_the_fail_of_a_killed_night_is_told_by_the_next(project, agent, webhook, serve):
    llama = serve(FakeLlama(json.dumps(verdict("fail"))))
    handle = llama.handle
    hanging = threading.Event()

    def hang_on_the_second(request):
        if request.method == "POST" and "never-judged" in json.dumps(request.json):
            hanging.set()
            llama.closed.wait()
        return handle(request)

    llama.handle = hang_on_the_second
    project.config(
        f'{webhook.toml}[agent]\nconcurrency = 1\n[judge]\ncheap = {{ model = "smollm2", base_url = "{llama.url}/v1" }}'
    )
    project.cases(judged("first"), judged("never-judged"))
    with project.spawn("nightly") as night:
        assert hanging.wait(60)
        night.kill()
    project.cases(judged("first"))
    agent.reply = lambda _: {}
    assert "FAIL first" in project("nightly", code=1).stdout
    assert project.sql(ROWS) == [("first", "fail"), ("never-judged", "error"), ("first", "error")]
    assert "\nFAIL first [" in webhook()


@pytest.mark.parametrize("mode", ["--no-batch", "--batch"])
def test_a_persons_verdict_holds_for_the_same_answer_in_later_runs(project, agent, claude, mode):
    project.cases(judged("a"))
    project("run", code=0)
    project("review", "a", "--verdict", "fail", "--note", "No amount.", code=0)
    said = project("run", mode, code=1).stdout
    assert "human: No amount." in said and "fixed" not in said
    project("review", "a", "--verdict", "pass", code=0)
    project("run", mode, code=0)
    assert project.sql("SELECT reviewed FROM judge_agreement") == [(1,)]


def test_a_persons_verdict_is_on_one_answer_to_one_rubric_and_overrides_no_free_check(project, agent, claude):
    claude.decide = lambda _: verdict("fail")
    project.cases(judged("a"))
    project("run", code=1)
    project("review", "a", "--verdict", "pass", code=0)
    for edit in ({"rubric": "The reply says sorry."}, {"expected": "18"}, {"must_include": "18"}):
        project.cases(judged("a", **edit))
        project("run", code=1)
    project.cases(judged("a"))
    project("run", code=0)
    agent.reply = lambda _: {"output": "another answer"}
    project("run", code=1)


def test_a_persons_fail_counts_when_the_judge_cannot_be_asked(project, agent, claude):
    project.cases(judged("a"))
    project("run", code=0)
    project("review", "a", "--verdict", "fail", code=0)
    project.config('[judge]\ninstructions = "Nothing is cached for these."')
    assert "FAIL a  human" in project("run", "--max-cost", 0, code=1).stdout


def test_undoing_a_verdict_reaches_the_runs_that_took_it_over(project, agent, claude):
    project.cases(judged("a"))
    project("run", code=0)
    with db.connect(find_project()) as history:
        queue = ReviewQueue(history)
        queue.save(queue.waiting[0], "fail")
        project("run", code=1)
        queue.undo(queue.waiting[0])
    assert project.sql(ROWS) == [("a", "pass")] * 2


def test_a_verdict_given_while_a_regrade_is_pending_is_kept(project, agent, claude):
    project.cases(judged("a"))
    project("run", code=0)
    project.config('[judge]\ninstructions = "Nothing is cached for these."')
    claude.hold = True
    project("grade", "--batch", "--wait", 0, code=3)
    project("review", "a", "--verdict", "fail", code=0)
    claude.hold = False
    project("grade", code=1)
    assert project.sql(STANDING) == [("regrade", 1, 0, 1, 0)]


@pytest.mark.parametrize("how", ["no judge", "given up", "judge errs", "other cases", "other input"])
def test_a_regrade_that_knows_less_leaves_its_parent_standing(project, agent, claude, monkeypatch, how):
    monkeypatch.setattr("tracegold.llm.claude.TRIES", 1)
    cases = [judged("bad"), {"id": "free", "input": "hi", "must_include": "hi"}]
    project.cases(*cases)
    claude.decide = fails = lambda _: verdict("fail")
    parent = run_id(project, "run", code=1)
    project.config('[judge]\ninstructions = "Nothing is cached for these."')
    match how:
        case "no judge":
            said = project("grade", "--no-judge", code=0)
        case "given up":
            project("grade", "--max-cost", 0, code=3)
            said = project("grade", "--give-up", code=3)
        case "judge errs":
            claude.decide = lambda _: error(500)
            said = project("grade", code=3)
        case "other cases":
            project.cases(cases[1])
            said = project("grade", code=0)
        case "other input":
            project.cases(judged("bad", input="another question"), cases[1])
            said = project("grade", code=3)
    assert f"run {parent} still stands, since this regrade knows less about: bad" in said.stdout
    assert project.sql(STANDING) == [("full", 2, 1, 1, 0)]
    project.cases(*cases)
    claude.decide = fails
    project("grade", code=1)
    assert project.sql(STANDING) == [("regrade", 2, 1, 1, 0)]


def test_regrades_that_overlap_leave_one_standing(project, agent):
    project.cases({"id": "a", "input": "hi", "must_include": "hi"})
    parent = run_id(project, "run", code=0)
    with db.connect(find_project()) as history:
        run = runs.Run(history, parent)
        for _ in range(3):
            with regrade.start(run, run.cases, runs.Options(), "all", None):
                pass
        for waiting in runs.open_runs(history):
            tasks.run(execute.finish(load_project(), waiting, ask=False))
    assert project.sql(STANDING) == [("regrade", 1, 1, 0, 0)]


@pytest.fixture
def backend(project, agent):
    """A file that `reset` empties, the check `refunded` reads, and the agent writes on its second attempt only."""
    state = project.write("backend.txt", "")
    project.write("own.py", f"def refunded(answer, case):\n    return open({str(state)!r}).read() == 'refunded'\n")
    project.config(f'[agent]\nreset = ": > {state}"\n[checks]\nrefunded = "own:refunded"\nother = "own:refunded"')
    project.cases(judged("a", checks="refunded"))

    def reply(body):
        if len(agent.requests) == 2:
            state.write_text("refunded")
        return {"output": "Refunded $18."}

    agent.reply = reply
    return state


@pytest.mark.parametrize("flags", [[], ["--batch"], ["--no-grade"], ["--batch", "--no-grade"]])
def test_your_own_checks_see_the_backend_as_each_attempt_left_it(project, claude, backend, flags):
    project("run", "--repeat", 2, *flags)
    if "--no-grade" in flags:
        project("grade", code=1)
    assert project.sql("SELECT status, passes, attempts FROM results") == [("fail", 1, 2)]


def test_a_regrade_keeps_the_outcomes_of_your_own_checks_and_runs_none(project, claude, backend):
    project("run", code=1)
    backend.write_text("refunded")
    project("grade", code=1)
    project.cases(judged("a", checks="other"))
    assert "checks.other did not run on this answer" in project("grade", code=3).stdout
    project.cases(judged("a"))
    project("grade", code=0)
    project.cases(judged("a", checks="refunded"))
    project("grade", code=1)
    assert project.sql(STANDING) == [("regrade", 1, 0, 1, 0)]


@pytest.mark.parametrize("flags", [["--no-judge"], ["--give-up"], ["--junit", "out.xml"]])
def test_a_strict_comparison_refuses_flags_that_it_cannot_honour(project, agent, claude, flags):
    project.cases(judged("a"))
    project("run", code=0)
    assert flags[0] in project("grade", "--strict", *flags, code=2).stderr
    assert len(claude.asked) == 1
