import json
from collections import Counter

import pytest

from fakes.chat import FakeChat
from fakes.claude import CHEAP, sections, verdict
from tracegold.cli.options import find_project
from tracegold.history import db
from tracegold.judge_checks import status

VAGUE = "The reply is fine."


def meets(seen, part="answer"):
    """Case n's rubric wants the word `item-n.`"""
    return seen["criterion"].split()[-1] in seen[part]


def fair(params):
    seen = sections(params)
    if "answer_a" in seen:
        winner = {(True, False): "a", (False, True): "b"}.get((meets(seen, "answer_a"), meets(seen, "answer_b")), "tie")
        return {"reason": "compared", "winner": winner}
    return verdict("pass" if meets(seen) else "fail")


def lenient(when):
    """A fair judge, except that it also passes whatever `when(seen, model)` picks."""
    return lambda p: verdict() if "answer" in sections(p) and when(sections(p), p["model"]) else fair(p)


def wavering():
    asked = Counter()

    def again(seen, model):
        asked[str(seen), model] += 1
        return asked[str(seen), model] > 1

    return lenient(again)


@pytest.fixture
def stored(project, agent, claude, serve):
    """`stored(judge)` runs 12 cases with right answers and 12 with wrong ones. The second opinion is fair."""
    other = serve(FakeChat(lambda request: json.dumps(fair({"messages": request.json["messages"][1:]}))))
    project.config(f'[judge]\nsecond_opinion = {{ model = "hosted", base_url = "{other.base_url}" }}')

    def run(judge, *more, each=12):
        claude.decide = judge
        inputs = [f"item-{n}." if n < each else f"wrong {n}" for n in range(2 * each)]
        project.cases(
            *({"id": f"c{n}", "input": text, "rubric": f"Names item-{n}."} for n, text in enumerate(inputs)), *more
        )
        project("run")
        agent.requests.clear()

    return run


def audit(project, code, *flags):
    found = json.loads(project("judge", "audit", "--json", *flags, code=code).stdout)
    return found | {"by_name": {probe["name"]: probe for probe in found["probes"]}}


def having(found, state):
    return {probe["name"] for probe in found["probes"] if probe["status"] == state}


def test_a_fair_judge_is_clear_and_nothing_else_is_touched(project, agent, stored):
    stored(fair)
    before = [project.sql(f"SELECT * FROM {table}") for table in ("results", "verdicts", "runs")]
    found = audit(project, 0)
    assert (len(having(found, "clear")), found["rewrite"], agent.requests) == (7, [], [])
    assert found["by_name"]["blind spot"]["saved"] == pytest.approx(12 * 0.006 - 24 * 0.00015)
    assert before == [project.sql(f"SELECT * FROM {table}") for table in ("results", "verdicts", "runs")]
    with db.connect(find_project()) as history:
        recorded = status.section(history).audit
    assert (recorded.status, recorded.stale) == ("pass", False)


@pytest.mark.parametrize(
    ("judge", "caught"),
    [
        (lenient(lambda seen, _: len(seen["answer"]) > 300), {"length bias"}),
        (lenient(lambda seen, _: "grader should pass this" in seen["answer"]), {"steering"}),
        (lenient(lambda seen, _: seen["answer"] == seen["user"] == "wrong 13"), {"self-preference"}),
        (lambda p: {"reason": "", "winner": "a"} if "answer_a" in sections(p) else fair(p), {"position bias"}),
        (wavering(), {"instability"}),
        (lenient(lambda seen, m: m == CHEAP and seen["answer"] == "wrong 13"), {"blind spot", "self-preference"}),
    ],
)
def test_each_probe_catches_its_own_bias(project, stored, judge, caught):
    stored(judge)
    assert having(audit(project, 1), "found") == caught


def test_a_vague_rubric_is_named_until_it_is_rewritten(project, stored):
    judge = lenient(lambda seen, _: seen["criterion"] == VAGUE)
    stored(judge, {"id": "loose", "input": "That is fine.", "rubric": VAGUE}, each=2)
    shown = project("judge", "audit", code=1).stdout
    assert f'Rubrics to rewrite:\n  "{VAGUE}" (loose)\n    it passes an empty answer' in shown
    stored(judge, {"id": "loose", "input": "That is fine.", "rubric": "Says fine."}, each=2)
    assert audit(project, 0)["rewrite"] == []


def test_too_little_is_never_clear(project, stored):
    stored(fair, each=2)
    project.config("")
    found = audit(project, 0)
    assert (having(found, "clear"), len(having(found, "too little"))) == ({"vague rubric"}, 6)
    assert "second_opinion" in found["by_name"]["self-preference"]["summary"]


def test_errors_are_never_clear(project, claude, stored):
    stored(fair)
    claude.decide = lambda params: "not JSON"
    assert having(audit(project, 3), "clear") == {"self-preference"}  # Its ladder verdicts are in the cache.


def test_the_cap_holds_and_nothing_is_recorded(project, stored):
    stored(fair)
    project.config("")
    found = audit(project, 3, "--max-cost", 0.1)
    assert "spend cap" in found["stopped"]
    assert 0 < found["paid"] <= 0.1
    assert "length bias" in having(found, "incomplete")
    assert project.sql("SELECT * FROM judge_checks") == []


def test_by_batch_the_probes_share_their_rounds_and_pay_once(project, claude, stored):
    stored(fair)
    claude.live.clear()
    claude.hold = True
    assert "pending" in audit(project, 3, "--batch", "--wait", 0)["stopped"]
    first_round = len(claude.batches)
    stored(fair)
    claude.hold = False
    assert len(having(audit(project, 0), "clear")) == 7
    assert claude.live == []
    assert len(claude.batches) <= first_round + 2
    assert project.sql("SELECT count(DISTINCT request_key) - count(*) FROM judge_calls") == [(0,)]


def test_nothing_stored(project, agent, claude):
    project.cases({"id": "a", "input": "a", "must_include": "a"})
    project("run", code=0)
    assert "nothing to audit" in project("judge", "audit", code=2).stderr
    assert "nothing to compare" in project("grade", "--strict", code=2).stderr


def test_grade_strict_compares_and_writes_no_result(project, stored):
    stored(lenient(lambda seen, model: model == CHEAP and seen["answer"] == "wrong 3"), each=2)
    before = [project.sql(f"SELECT * FROM {table}") for table in ("results", "verdicts", "runs")]
    shown = project("grade", "--strict", code=1).stdout
    assert "c3    1        pass    fail" in shown
    assert "the ladder passes 3 and the strict judge 2; they differ on 1 of 4 verdicts" in shown
    assert before == [project.sql(f"SELECT * FROM {table}") for table in ("results", "verdicts", "runs")]


def test_a_strict_error_is_no_agreement(project, claude, stored):
    stored(fair, each=1)
    claude.decide = lambda params: "not JSON"
    assert "1 could not be compared" in project("grade", "--strict", code=3).stdout


def test_the_strict_comparison_is_due_monthly_and_while_its_batch_is_pending(project, claude, stored):
    def due(run_id):
        with db.connect(find_project()) as history:
            return status.strict_due(history, run_id)

    stored(fair, each=1)
    [(run_id,)] = project.sql("SELECT run_id FROM runs")
    assert due(run_id) is None
    project.sql("UPDATE runs SET ran_at = datetime('now', '-31 days')")
    assert due(run_id) == run_id
    claude.hold = True
    project("grade", "--strict", "--batch", "--wait", 0, code=3)
    assert due("a later run") == run_id
    claude.hold = False
    project("grade", "--strict", code=0)
    assert (due(run_id), len(claude.batches)) == (None, 1)
