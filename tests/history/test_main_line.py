"""Which runs are on the main line, and that the history names the right cause."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from histories import case, read, says
from tracegold.util import files


@pytest.fixture(autouse=True)
def committed(project, agent):
    project.cases(case("a"), case("b"))
    project.write("prompt.txt", "one")
    project.commit()
    says(agent)


def scope(project, *args):
    return read(project, "run", *args)["scope"]


def test_a_branch_is_held_to_the_main_line_and_adds_nothing_to_it(project, agent):
    for _ in range(3):
        project("run", code=0)
    project.git("switch", "-qc", "try-haiku")
    project.commit()
    says(agent, a="no")
    for _ in range(2):
        assert "usually 3 of 3]" in project("run", code=1).stdout
        assert read(project, "diff")["broken"] == ["a"]
    assert project.sql("SELECT * FROM regressions") == []
    assert project.sql("SELECT scope, count(*) FROM pass_rate GROUP BY 1") == [("all", 3), ("all @ try-haiku", 2)]
    assert "3 runs of all cases: low 100.0%" in project("history").stdout
    assert "Off the main line it was last FAIL" in project("show", "a").stdout
    assert read(project, "diff", "main", "try-haiku")["broken"] == ["a"]
    project("report", code=0)
    project.git("switch", "-q", "main")
    says(agent, b=["no", "yes", "yes", "yes"])
    assert "usually 3 of 3]" in project("run", code=0).stdout


def test_only_changes_to_tracked_files_leave_the_main_line(project):
    project.write("notes.txt", "untracked")
    assert scope(project) == "all"
    project("baseline", "--repeat", 1, code=0)
    project.commit()
    project("baseline", "--repeat", 2, code=0)
    assert scope(project) == "all"
    assert not read(project, "history")[-1]["dirty"]
    project.write("prompt.txt", "two")
    assert scope(project) == "all @ main, uncommitted"
    assert read(project, "grade")["scope"] == "all @ main, uncommitted"
    assert project.sql("SELECT line FROM runs WHERE kind = 'regrade'") == [("branch",)]


def test_a_detached_head_is_on_it_only_at_the_tip_and_a_night_always(project):
    project.commit()
    project.git("switch", "-q", "--detach")
    assert scope(project) == "all"
    project.git("switch", "-q", "--detach", "HEAD~1")
    assert scope(project, "--case", "a") == "case a @ detached HEAD"
    project.write("prompt.txt", "two")
    project("nightly", code=0)
    assert project.sql("SELECT scope, line FROM runs ORDER BY ordinal")[-1] == ("all", "main")


def test_its_branch_is_the_setting_then_the_remotes_default_then_main(project, monkeypatch, tmp_path):
    project.git("switch", "-qc", "develop")
    assert scope(project) == "all @ develop"
    project.git("clone", "-q", ".", str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    assert scope(project) == "all"
    project.git("-C", str(tmp_path / "clone"), "switch", "-q", "main")
    assert scope(project) == "all @ main"
    (tmp_path / "clone/tracegold.toml").write_text('[run]\nbranch = "main"')
    assert scope(project) == "all"


def test_a_main_line_that_cannot_be_found_is_said_to_be_missing(project):
    project.git("branch", "-m", "trunk")
    assert scope(project) == "all"
    project.git("branch", "other")
    assert "no main line is known" in project("run").stderr
    project.config('[run]\nbranch = "trnuk"')
    assert "`[run] branch` is 'trnuk', which this checkout lacks" in project("run").stderr


def test_a_shallow_clone_of_a_branch_is_off_it_without_a_warning(project, monkeypatch, tmp_path):
    project.git("branch", "idea")
    project.git("clone", "-q", "--depth", "1", "--branch", "idea", project.root.as_uri(), str(tmp_path / "ci"))
    monkeypatch.chdir(tmp_path / "ci")
    assert "main line" not in project("run", code=0).stderr
    assert scope(project) == "all @ idea"


def test_a_run_on_a_dirty_tree_does_not_stand_for_its_commit(project, agent):
    good = project.git("rev-parse", "HEAD")
    project("run", code=0)
    project.write("prompt.txt", "two")
    says(agent, a="no")
    project("run", code=1)
    bad = project.commit()
    project("run", code=1)
    assert read(project, "diff", good, bad)["broken"] == ["a"]
    assert read(project, "diff")["broken"] == ["a"]


@pytest.mark.parametrize("days", [365, -365])
def test_a_wrong_clock_does_not_reorder_the_runs(project, agent, days):
    project("run", code=0)
    with time_machine.travel(datetime.now(UTC) + timedelta(days=days)):
        project("run", code=0)
    says(agent, a="no")
    assert "usually 2 of 2]" in project("run", code=1).stdout
    found = read(project, "diff")
    assert (found["broken"], found["fixed"]) == (["a"], [])
    assert project.sql("SELECT case_id FROM regressions") == [("a",)]
    assert [run["failed"] for run in read(project, "history")] == [0, 0, 1]


@pytest.mark.parametrize("change", ["edit", "setting", "model", "version", None])
def test_resume_never_joins_two_agents(project, agent, monkeypatch, change):
    says(agent, extra={"versions": {"prompt": "1"}})
    project("run", "--no-grade", code=0)
    project.sql("DELETE FROM answers WHERE case_id = 'b'")
    project.cases(case("a"), case("b"), case("c"))
    if change == "edit":
        project.write("prompt.txt", "two")
    if change == "setting":
        monkeypatch.setenv("AGENT_MODEL", "m2")
    reported = {"model": {"model": "m2"}, "version": {"versions": {"prompt": "2"}}}
    says(agent, extra=reported.get(change))
    resumed = project("run", "--resume", code=2 if change else 0)
    assert ("never mixes two agents" in resumed.stderr) == bool(change)
    assert project.sql("SELECT count(*) FROM answers") == [(1 if change else 2,)]


def test_no_judge_does_not_read_100_percent_when_it_fails(project, agent):
    project.cases(case("a", rubric="Is kind."), case("b"))
    says(agent, a="no")
    assert "100" not in project("run", "--no-judge", code=1).stdout.partition("\n")[0].partition("pass")[2]
    assert project.sql("SELECT count(*), sum(passed) FROM results") == [(2, 1)]


def test_a_case_that_once_slipped_is_broken_when_it_breaks(project, agent):
    says(agent, a=["yes", "yes", "no"] + ["yes"] * 9)
    for _ in range(3):
        project("run", code=0)
    assert read(project, "diff")["flaky"] == ["a"]
    assert project.sql("SELECT case_id, passes, attempts FROM flaky_cases") == [("a", 2, 3)]
    assert project.sql("SELECT * FROM regressions") == []
    assert "least steady, by first attempts in their last 20 runs:\n  a  2 of 3\n" in project("history").stdout
    assert read(project, "show", "a")["breaks"] == []
    project.commit()
    says(agent, a="no")
    assert "significant" not in project("run", code=1).stdout + project("diff").stdout
    assert read(project, "diff")["broken"] == ["a"]
    assert project.sql("SELECT * FROM flaky_cases") == []
    assert "least steady" not in project("history").stdout
    assert project("show", "a").stdout.startswith("a  FAIL\n")


@pytest.mark.parametrize("format_1", [False, True])
def test_first_broke_follows_gits_ancestry(project, agent, format_1):
    commits = [project.commit(str(number)) for number in range(11)]
    for number in (0, 10, 5, 7, 6):
        project.git("switch", "-q", "--detach", commits[number])
        says(agent, a="yes" if number < 6 else "no")
        project("nightly") if number in (0, 10) or format_1 else project("run", "--case", "a")
    (broke,) = read(project, "show", "a")["breaks"]
    assert (broke["last_good_sha"], broke["git_sha"]) == (commits[5], commits[6])
    if not format_1:
        assert project.sql("SELECT last_good_sha, git_sha FROM regressions") == [(commits[0], commits[10])]


def test_a_drop_with_no_new_commit_is_said_to_be_one(project, agent):
    project("run", code=0)
    says(agent, a="no")
    assert "no new commit" in project("run", code=1).stdout
    project("run", code=1)
    assert "with no new commit" in project("diff").stdout
    shown = project("show", "a").stdout
    assert "with no new commit" in shown and "broke at commit" not in shown
    project("report", code=0)
    page = (project.root / "evals/report.html").read_text()
    assert "with no new commit" in page and "Worse: 1 case broke" in page
    assert project.sql((files.bundled("evals") / "passrate.sql").read_text())[0][-2:] == (66.7, 50.0)


def test_passes_on_another_branch_do_not_expire_a_known_failure(project, agent):
    project.cases(case("a", known_failing="not yet"))
    project.commit()
    says(agent, a="no")
    project("run", code=0)
    project.git("switch", "-qc", "fix")
    says(agent, a=["yes", "yes"] + ["no"] * 20)
    project("run", code=0)
    project("run", code=0)
    project("run", code=1)
    project.git("switch", "-q", "main")
    project("run", code=0)


def test_a_failure_that_is_no_longer_excused_is_broken(project, agent):
    project.cases(case("a", must_not_include="secret", known_failing="not yet"))
    project.commit()
    says(agent, a="no")
    project("run", code=0)
    says(agent, a="no secret")
    project("run", code=1)
    found = json.loads(project("diff", "--json").stdout)
    assert (found["broken"], found["still_failing"]) == (["a"], [])
    assert "known_failing no longer excuses" in project("diff").stdout
