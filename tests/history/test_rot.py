import pytest

from fakes.claude import sections, verdict
from histories import case, read, says, write


def flags(project, *args):
    return [(flag["kind"], flag["case_id"]) for flag in read(project, *args)["rot"] if flag["kind"] != "small_set"]


@pytest.mark.parametrize(("answer", "expected"), [("no, sorry", [("green_by_edit", "a")]), ("yes and no", [])])
def test_green_by_edit_only_if_the_old_form_fails_the_new_answer(project, agent, answer, expected):
    project.cases(case("a"))
    says(agent, a=["no", answer])
    project("run", code=1)
    project.cases(case("a", must_include="no"))
    assert ("rot: a turned green because it was edited" in project("run", code=0).stdout) == bool(expected)
    assert flags(project, "diff") == expected


def test_a_regrade_that_turns_a_case_green_is_flagged(project, agent):
    project.cases(case("a"))
    says(agent, a="no")
    project("run", code=1)
    project.cases(case("a", must_include="no"))
    assert flags(project, "grade") == [("green_by_edit", "a")]


@pytest.fixture
def dated(claude):
    """A judge that passes everything, except an answer without May where a date is asked for."""

    def decide(params):
        asked = sections(params)
        return verdict("fail" if "date" in asked["criterion"] and "May" not in asked["answer"] else "pass")

    claude.decide = decide
    return claude


@pytest.mark.parametrize(
    ("rubric", "answers", "flagged", "calls"),
    [
        ("Is short.", ["yes", "yes"], True, 1),
        ("Is short.", ["yes", "yes indeed"], True, 3),
        ("Is short.", ["no", "yes"], True, 3),
        ("Is short.", ["yes", "yes, in May"], False, 2),
        (["Gives a date.", "Is short."], ["yes", "yes, in May"], False, 2),
    ],
)
def test_the_old_rubric_is_tried_on_the_new_answer(project, agent, dated, rubric, answers, flagged, calls):
    project.cases(case("a", rubric="Gives a date."))
    says(agent, a=list(answers))
    project("run", code=1)
    project.cases(case("a", rubric=rubric))
    dated.live.clear()
    assert flags(project, "run") == flags(project, "diff") == [("green_by_edit", "a")] * flagged
    assert len(dated.live) == calls
    assert project.sql("SELECT passed FROM results ORDER BY ran_at") == [(0,), (1,)]


@pytest.mark.parametrize(("answer", "flagged"), [("yes indeed", True), ("yes, in May", False)])
def test_a_dropped_check_of_ones_own_is_tried_too(project, agent, answer, flagged):
    project.write("mine.py", "def dated(answer, case):\n    return 'May' in answer['output']\n")
    project.config('[checks]\ndated = "mine:dated"')
    project.cases(case("a", checks="dated"))
    says(agent, a=["yes", answer])
    project("run", code=1)
    project.cases(case("a"))
    assert flags(project, "run") == [("green_by_edit", "a")] * flagged


@pytest.mark.parametrize("options", [["--no-judge"], ["--max-cost", 0]])
def test_an_old_form_that_cannot_be_tried_is_said_so_and_spoils_no_run(project, agent, dated, options):
    project.cases(case("a", rubric="Gives a date."))
    says(agent, a=["yes", "yes indeed"])
    project("run", code=1)
    project.cases(case("a"))
    dated.live.clear()
    assert "a passes since its edit, and its old form could not be tried" in project("run", *options, code=0).stderr
    assert (flags(project, "diff"), dated.live) == ([], [])


def test_deleted_and_renamed_cases(project, agent):
    project.cases(*map(case, ["kept", "retired", "hidden", "old-name", "reworked"]))
    says(agent, hidden="no", **{"old-name": "no"})
    project("run", code=1)
    project.cases(case("kept"), case("new-name", input="old-name"), case("v2", input="reworked", must_include="y"))
    assert flags(project, "run") == [("deleted_failing", "hidden"), ("renamed", "old-name"), ("renamed", "reworked")]
    assert "It is now `new-name`" in project("diff", "--markdown").stdout


def test_a_case_outside_the_selection_was_not_deleted(project, agent):
    project.cases(case("a", tags="smoke"), case("b"))
    says(agent, b="no")
    project("run", code=1)
    assert read(project, "run", "--set", "smoke")["rot"] == []


@pytest.mark.parametrize(
    ("marks", "flagged"), [("P" * 31, True), ("P" * 29, False), ("F" + "P" * 31, True), ("P" * 40 + "FP", False)]
)
def test_a_suite_at_100_percent_for_30_days(project, marks, flagged):
    write(project, a=marks)
    assert flags(project, "diff") == [("saturated", None)] * flagged
    assert ("at 100% for 30 days" in project("history").stdout) == flagged


@pytest.mark.parametrize("size", [19, 20])
def test_a_set_under_20_cases(project, agent, size):
    project.cases(*(case(f"c{n}") for n in range(size)))
    says(agent)
    assert ("rot: the set has only 19 cases" in project("run", code=0).stdout) == (size < 20)
