import json
from xml.etree import ElementTree

import pytest

from fakes.claude import verdict
from tracegold.cases.model import Case

CASE = {"id": "refund", "input": "Refund me.", "must_include": "$18", "must_not_call": "delete_account"}
MARKED = CASE | {"known_failing": "omits the amount"}
RUBRIC = {"rubric": "The reply apologises."}
RIGHT = {"output": "Refunded $18.", "tool_calls": []}
NO_AMOUNT = {"output": "Refunded.", "tool_calls": []}
DELETES = {"tool_calls": [{"name": "delete_account", "args": {}}]}


@pytest.fixture
def run(project, agent):
    def run(reply, *flags, code):
        agent.reply = lambda body: reply
        return project("run", *flags, code=code).stdout

    return run


def test_another_failing_check_trips_the_exit_code_and_junit_for_as_long_as_it_fails(project, run):
    def junit(reply, code):
        run(reply, "--junit", "junit.xml", code=code)
        return [child.tag for child in ElementTree.parse("junit.xml").find(".//testcase")]

    project.cases(MARKED)
    assert junit(NO_AMOUNT, 0) == ["skipped"]
    assert junit(NO_AMOUNT | DELETES, 1) == ["failure"]
    assert "refund: known_failing does not cover must_not_call" in run(NO_AMOUNT | DELETES, code=1)
    project("grade", code=1)
    run(NO_AMOUNT, code=0)
    assert project.sql("SELECT known_failing IS NULL FROM results ORDER BY rowid") == [(0,), (1,), (1,), (1,), (0,)]


def test_a_mark_is_for_the_failure_that_came_just_before_it(project, run):
    project.cases(CASE)
    run(RIGHT | DELETES, code=1)
    run(NO_AMOUNT, code=1)
    project.cases(MARKED)
    run(NO_AMOUNT | DELETES, code=1)
    run(NO_AMOUNT, code=0)


def test_listed_checks_need_no_history_and_leave_the_hash_alone(project, run):
    listed = MARKED | {"known_failing_checks": "must_include"}
    assert Case(**listed).hash == Case(**CASE).hash
    project.cases(listed)
    run(NO_AMOUNT | DELETES, code=1)
    run(NO_AMOUNT, code=0)


@pytest.mark.parametrize(("listed", "not_called"), [("must_call", 0), ("must_call.args", 1)])
def test_a_field_covers_its_parts_and_not_the_reverse(project, run, listed, not_called):
    call = {"name": "refund", "args": {"amount": 18}}
    project.cases(
        {"id": "a", "input": "x", "must_call": call, "known_failing": "later", "known_failing_checks": listed}
    )
    run({"output": "Done.", "tool_calls": [call | {"args": {"amount": 5}}]}, code=0)
    run(NO_AMOUNT, code=not_called)


def test_two_passes_in_a_row_end_the_mark_until_it_is_reworded(project, run):
    project.cases(MARKED)
    for reply in (NO_AMOUNT, RIGHT, NO_AMOUNT, RIGHT, RIGHT):
        run(reply, code=0)
    for _ in range(2):
        assert "known_failing expired" in run(NO_AMOUNT, code=1)
    project.cases(MARKED | {"known_failing": "omits the amount again"})
    run(NO_AMOUNT, code=0)


def test_an_excused_free_check_does_not_hide_the_rubric(project, run, claude):
    project.cases(MARKED | RUBRIC)
    run(NO_AMOUNT, code=0)
    claude.decide = lambda params: verdict("fail")
    assert "does not cover rubric" in run(NO_AMOUNT | {"output": "Go away."}, code=1)


def test_a_rubric_that_fails_when_first_judged_is_part_of_the_known_failure(project, run, claude):
    claude.decide = lambda params: verdict("fail")
    project.cases(CASE | RUBRIC)
    run(NO_AMOUNT, code=1)
    assert not claude.asked
    project.cases(MARKED | RUBRIC)
    run(NO_AMOUNT, code=0)
    run(NO_AMOUNT, code=0)
    assert claude.asked


def test_an_excused_failure_does_not_hide_a_check_that_could_not_run(project, run):
    project.cases(MARKED)
    run({"output": "Refunded."}, code=3)


def test_a_cell_that_says_no_marks_nothing(project):
    cells = ["FALSE", "false", "No", "0", "", "no refund tool yet"]
    rows = [f"case-{chr(97 + n)},Say {chr(97 + n)},hello,{cell}" for n, cell in enumerate(cells)]
    project.write("sheet.csv", "\n".join(["id,input,must_include,known_failing", *rows]))
    project("import", "sheet.csv", code=0)
    cases = map(json.loads, (project.root / "evals/cases.jsonl").read_text().splitlines())
    assert [case.get("known_failing") for case in cases] == [None] * 5 + ["no refund tool yet"]


def test_a_regrade_that_never_judged_the_rubric_does_not_excuse_its_failure(project, run, claude):
    claude.decide = lambda params: verdict("fail")
    project.cases(MARKED | RUBRIC | {"known_failing_checks": "must_include"})
    run(NO_AMOUNT, code=1)
    project.cases(MARKED | {"rubric": "The reply says sorry.", "known_failing_checks": "must_include"})
    project("grade", "--max-cost", "0", code=3)
    project("grade", "--give-up", code=3)
    assert project.sql("SELECT kind FROM runs WHERE superseded_by IS NULL") == [("full",)]
