import json
import shutil
import subprocess

import pytest

from histories import case, read, says

FILE = "evals/baseline.json"


@pytest.fixture(autouse=True)
def committed(project, agent):
    project.cases(case("a"), case("b"), case("c"))
    project.commit()
    says(agent)


def records(project):
    cases = json.loads((project.root / FILE).read_text())["cases"]
    return {name: (entry["passes"], entry["attempts"]) for name, entry in cases.items()}


def asked(project, *args, code=0):
    return json.loads(project("baseline", "--json", *args, code=code).stdout)["attempts"]


def held_to(project, agent, *args):
    """The record of case a, as a run that fails it shows."""
    says(agent, a="no")
    (line,) = [line for line in project("run", *args, code=1).stdout.splitlines() if line.startswith("FAIL a")]
    says(agent)
    return line.partition("usually ")[2].partition("]")[0]


def test_it_asks_only_for_the_missing_attempts(project, agent):
    project("run", "--repeat", 3)
    project("run", "--case", "a", "--repeat", 4)
    assert asked(project, "--repeat", 5) == 4
    assert records(project) == {"a": (7, 7), "b": (5, 5), "c": (5, 5)}
    written = (project.root / FILE).read_text()
    assert [line[:3] for line in written.splitlines()[1:-1]] == ['"a"', '"b"', '"c"']
    assert "yes" not in written
    assert asked(project, "--repeat", 5) == 0
    assert (project.root / FILE).read_text() == written
    assert project.sql("SELECT count(*) FROM pass_rate WHERE scope = 'all'") == [(1,)]
    assert read(project, "diff")["after"]["scope"] == "case a"


def test_the_file_alone_gives_records(project, agent):
    project("baseline", code=0)
    says(agent, a=["no"] + ["yes"] * 9)
    assert "usually 10 of 10]" in project("run", "--db", "../ci.db", code=0).stdout


def test_an_attempt_counts_once_whichever_histories_rewrite_the_file(project, agent):
    vps = ["--db", "../vps.db"]
    project("run", "--repeat", 2)
    project("baseline", "--repeat", 3, code=0)
    project("run", "--repeat", 4, *vps)
    assert (held_to(project, agent), held_to(project, agent, *vps)) == ("3 of 3", "7 of 7")
    shutil.copy(project.root / "evals/results.db", "../backup.db")
    project("run")
    for history in ([], vps, [], ["--db", "../backup.db"], vps):
        project("baseline", "--repeat", 3, *history, code=0)
    assert records(project)["a"] == (8, 8)
    for history in ([], vps, ["--db", "../backup.db"], ["--db", "../ci.db"]):
        assert held_to(project, agent, *history) == "8 of 8"


def test_attempts_on_a_branch_count_only_where_its_file_is(project, agent):
    project.git("switch", "-qc", "idea")
    project("baseline", "--repeat", 4, code=0)
    project.commit()
    assert held_to(project, agent) == "4 of 4"
    project.git("switch", "-q", "main")
    assert held_to(project, agent) == ""
    project.git("merge", "-q", "idea")
    assert held_to(project, agent) == "4 of 4"


def test_only_a_named_case_is_lowered_and_then_in_every_history(project, agent):
    vps = ["--db", "../vps.db"]
    project("run", "--repeat", 40, *vps)
    project("baseline", code=0)
    says(agent, a=["yes", "no"] * 10)
    assert "tracegold baseline --case a" in project("baseline", "--repeat", 20, code=1).stdout
    assert records(project) == {"a": (10, 10), "b": (20, 20), "c": (20, 20)}
    project.commit()
    assert "accepted at 5 of 10, down from 10 of 10" in project("baseline", "--case", "a", code=0).stdout
    assert records(project) == {"a": (5, 10), "b": (20, 20), "c": (20, 20)}
    assert held_to(project, agent) == held_to(project, agent, *vps) == "5 of 10"
    project("run", *vps, code=0)
    project("baseline", *vps, code=0)
    assert records(project)["a"] == (6, 11)
    project.git("checkout", FILE)
    assert held_to(project, agent, *vps) == "50 of 50"


@pytest.mark.parametrize("named", [[], ["--case", "a"]])
def test_no_pass_is_never_accepted(project, agent, named):
    project("baseline", "--case", "a", "--repeat", 1, code=0)
    says(agent, a="no", b="no")
    assert "passed 0 of" in project("baseline", "--repeat", 3, *named, code=1).stdout
    assert records(project)["a"] == (1, 1) and "b" not in records(project)


def test_a_failing_case_keeps_its_record_and_a_known_failure_is_not_asked(project, agent):
    project.cases(case("a"), case("b", known_failing="not yet"))
    project.commit()
    says(agent, a=["yes"] + ["no"] * 10, b="no")
    project("run", code=0)
    project("run", code=1)
    assert asked(project) == 0
    assert records(project) == {"a": (1, 1)}


def test_errors_are_in_no_record(project, agent):
    says(agent, a={}, b=[{}, "yes"])
    assert "a  could not be measured" in project("baseline", "--repeat", 2, code=3).stdout
    assert records(project) == {"b": (1, 1), "c": (2, 2)}


def test_the_cap_leaves_no_run_open(project, claude):
    project.cases(case("a", rubric="Is kind."))
    assert "again for the rest" in project("baseline", "--max-cost", 0, code=3).stderr
    assert project.sql("SELECT count(*) FROM runs WHERE closed_at IS NULL") == [(0,)]
    assert records(project) == {}


def test_a_stale_or_missing_file_is_named_and_excuses_nothing(project, agent):
    project("baseline", "--db", "../other.db", code=0)
    project.cases(case("a", must_not_include="never"), case("b"))
    project.commit()
    says(agent, a=["no", "yes"])
    assert "baseline.json is stale for 1 edited case (a)" in project("run", "--case", "a", code=1).stderr
    says(agent)
    project("baseline", code=0)
    assert list(records(project)) == ["a", "b"]
    (project.root / FILE).unlink()
    says(agent, b="no")
    assert "baseline.json is missing" in project("run", code=1).stderr


def test_a_file_that_is_gone_from_the_checkout_still_holds_a_case_to_its_record(project, agent):
    project("baseline", "--db", "../other.db", code=0)
    project.commit()
    (project.root / FILE).unlink()
    assert held_to(project, agent) == "10 of 10"


def test_a_damaged_file_that_was_committed_can_be_deleted_and_made_anew(project):
    project.write(FILE, "{")
    project.commit()
    (project.root / FILE).unlink()
    project("run", code=2)
    assert asked(project, "--repeat", 1) == 3


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_a_conflict_stops_a_run_and_baseline_joins_its_sides(project, agent, style):
    project.git("config", "merge.conflictStyle", style)
    project("baseline", "--repeat", 2, code=0)
    project.commit()
    for branch, attempts in (("one", 3), ("two", 5)):
        project.git("switch", "-qc", branch, "main")
        project("baseline", "--repeat", attempts, code=0)
        project.commit()
    with pytest.raises(subprocess.CalledProcessError):
        project.git("merge", "one")
    calls = len(agent.requests)
    assert "baseline.json:2: has a merge conflict" in project("run", code=2).stderr
    project("baseline", "--repeat", 2, code=0)
    assert records(project) == dict.fromkeys("abc", (6, 6))
    assert len(agent.requests) == calls


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"passes": 2', '"passes": 20', ":2: the record of 'a' is incomplete, or does not add up"),
        ("[2, 2]", "[3, 2]", ":2: the record of 'a'"),
        ('"b": {', '"b": ', ":3: bad JSON"),
        ('"b"', '"a"', "bad JSON"),
        ('"cases"', '"other"', "not a baseline"),
        ('"format": 1', '"format": 2', "newer tracegold"),
    ],
)
def test_a_damaged_file_is_refused_and_kept(project, old, new, message):
    project("baseline", "--repeat", 2, code=0)
    damaged = (project.root / FILE).read_text().replace(old, new, 1)
    project.write(FILE, damaged)
    for command in ("run", "baseline"):
        assert message in project(command, code=2).stderr
    assert (project.root / FILE).read_text() == damaged


def test_a_reformatted_file_reads_the_same(project, agent):
    project("baseline", "--repeat", 2, "--db", "../other.db", code=0)
    content = json.loads((project.root / FILE).read_text())
    project.write(FILE, "\ufeff" + json.dumps(content, indent=2).replace("\n", "\r\n"))
    assert held_to(project, agent) == "2 of 2"
    assert asked(project, "--repeat", 2) == 0


def test_with_no_judge_it_names_the_cases_that_need_one(project, agent):
    project.cases(case("free"), case("judged", rubric="Says yes."))
    said = project("baseline", code=2).stderr
    assert "takes one: judged." in said and "--no-judge" not in said
