import json

import pytest


def history(revised, length, culprit):
    return [revised.commit(*["a"] * (n >= culprit), note=f"Change {n}") for n in range(length)]


def bisected(project, *args, code=0):
    return json.loads(project("bisect", "a", *args, "--json", code=code).stdout)


def test_it_names_the_commit_with_the_answers_before_and_after(project, revised):
    project("run", code=0)
    commits = history(revised, 8, 5)
    revised.calls()
    said = project("bisect", "a", code=0).stdout
    assert said.startswith(f"{commits[5]:.7} is the first commit that breaks a\n  {commits[5]:.7} Change 5\n")
    assert said.index(f"before {commits[4]:.7}") < said.index("| right") < said.index("after") < said.index("| sorry")
    assert set(revised.calls()) == {"a"}
    assert revised.left_behind() == []
    assert project.sql("SELECT count(*) FROM runs WHERE line != 'trial'") == [(1,)]
    assert "bisect" not in project("history", code=0).stdout


def test_a_slip_at_the_good_end_does_not_mislead(project, revised, monkeypatch):
    commits = history(revised, 4, 3)
    monkeypatch.setenv("SLIPS", "2 3 6")
    assert bisected(project, "--good", revised.first)["commit"] == commits[3]


FAULTS = ["import not_installed", "def other(): ...", "def answer(question): 1 / 0"]
DIES = "import os\ndef answer(question): os._exit(1)"


@pytest.mark.parametrize("fault", [*FAULTS, DIES])
def test_a_commit_that_gives_no_answer_is_skipped(project, revised, fault):
    if fault == DIES:
        revised.serve()
    revised.commit()
    project.write("agent.py", fault)
    skipped = project.commit()
    commits = history(revised, 2, 1)
    said = bisected(project, "--good", revised.first)
    assert (said["commit"], said["skipped"]) == (commits[1], [skipped])


def test_a_skipped_commit_beside_the_break_stays_a_suspect(project, revised):
    project.write("agent.py", "import not_installed")
    suspects = [project.commit(), *history(revised, 1, 0)]
    said = bisected(project, "--good", revised.first, code=3)
    assert (said["commit"], [each["commit"] for each in said["suspects"]]) == (None, suspects)


def test_a_crash_can_be_what_broke(project, revised):
    history(revised, 2, 9)
    project.write("agent.py", "def answer(question): 1 / 0")
    culprit = project.commit()
    project.commit()
    assert bisected(project, "--good", revised.first)["commit"] == culprit


def test_a_good_end_that_fails_today_puts_the_cause_outside(project, revised, monkeypatch):
    project("run", code=0)
    monkeypatch.setenv("ALSO_WRONG", "a")
    assert bisected(project, code=1)["cause"] == "outside"  # With no new commit.
    history(revised, 3, 9)
    assert "the cause is outside the repository" in project("bisect", "a", code=1).stdout


def test_a_case_that_passes_is_not_bisected(project, revised):
    history(revised, 3, 9)
    revised.write("a")
    assert "look at the uncommitted changes" in project("bisect", "a", "--good", revised.first, code=1).stdout


@pytest.mark.parametrize("forks_before_good", [False, True])
def test_it_finds_a_commit_on_a_merged_branch(project, revised, forks_before_good):
    project.git("switch", "-qc", "side")
    commits = history(revised, 3, 1)
    project.git("switch", "-q", "main")
    later = [project.commit(f"Main {n}") for n in range(2)]
    project.git("merge", "-q", "--no-edit", "side")
    project.commit()
    assert bisected(project, "--good", later[0] if forks_before_good else revised.first)["commit"] == commits[1]


def test_a_branch_from_before_the_fix_is_not_blamed(project, revised):
    revised.commit("a")
    project.git("switch", "-qc", "side")
    project.commit("Old work")
    project.git("switch", "-q", "main")
    fix = revised.commit(note="The fix")
    project.git("merge", "-q", "--no-commit", "side")
    merge = revised.commit("a", note="A bad merge")
    assert bisected(project, "--good", fix)["commit"] == merge


def test_what_it_cannot_start_from(project, revised):
    revised.commit("a")
    assert "Give --good REV" in project("bisect", "a", code=2).stderr
    assert "is no ancestor" in project("bisect", "a", "--good", "HEAD", "--bad", "HEAD~1", code=2).stderr
    assert "give another --good" in project("bisect", "a", "--good", "HEAD~2", code=3).stderr
