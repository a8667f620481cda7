import pytest

from fakes.claude import CHEAP, STRICT, verdict
from histories import case, read, says, sha, write


def test_it_gives_the_evidence_in_full(project, agent, claude, monkeypatch):
    monkeypatch.setenv("LANGFUSE_BASE_URL", "http://me:hunter22@127.0.0.1:3000/")
    project.cases(case("a", rubric="Gives a date.", source={"trace_id": "abc123"}))
    answer = "yes " + "long " * 2000 + "end"
    says(agent, a=answer, extra={"tool_calls": [{"name": "lookup", "args": {"order": 7}, "result": {"total": 18}}]})
    claude.decide = lambda params: verdict("fail", reason=f"no date, thinks {params['model']}")
    project("run", code=1)
    printed = project("show", "a", code=0).stdout
    [(trace_id,)] = project.sql("SELECT trace_id FROM answers")
    for part in [answer, 'lookup({"order": 7})', '{"total": 18}', "pass  must_include", "Gives a date."]:
        assert part in printed
    assert printed.rindex(f"thinks {CHEAP}") < printed.rindex(f"thinks {STRICT}")
    assert "http://127.0.0.1:3000/trace/abc123" in printed and f"http://127.0.0.1:3000/trace/{trace_id}" in printed
    assert "hunter22" not in printed


@pytest.mark.parametrize(
    ("name", "text"),
    [("tracegold.toml", '[langfuse]\nbase_url = "http://localhost:1"'), (".env", "LF_HOST=http://localhost:1")],
)
def test_the_link_follows_the_config(project, agent, name, text):
    project.cases(case("a", source={"trace_id": "abc"}))
    project("run")
    assert read(project, "show", "a")["source"] == {"trace_id": "abc", "trace_url": None}
    project.write(name, text)
    assert read(project, "show", "a")["source"]["trace_url"] == "http://localhost:1/trace/abc"


@pytest.mark.parametrize(
    ("marks", "broke", "ending"),
    [
        ("PPFFF", [2], "failing since"),
        ("PEFEF", [2], "failing since"),
        ("FPFPF", [2, 4], "failing since"),
        ("PFP", [1], "recovered since"),
        ("FF", [], "never passed"),
    ],
)
def test_it_names_the_commit_where_the_case_broke(project, marks, broke, ending):
    write(project, a=marks)
    assert [each["git_sha"] for each in read(project, "show", "a")["breaks"]] == list(map(sha, broke))
    printed = project("show", "a").stdout
    assert ending in printed
    assert all(f"at commit {sha(n):.7}" in printed for n in broke)


def test_evidence_from_an_open_or_an_earlier_run(project, agent):
    project.cases(case("a"))
    says(agent, a=["yes, first", "no, second"])
    first = read(project, "run", "--no-grade")["run_id"]
    assert "yes, first" in project("show", "a", code=0).stdout
    project("grade"), project("run")
    assert read(project, "show", "a")["attempts"][0]["output"] == "no, second"
    assert read(project, "show", "a", "--run", first)["attempts"][0]["output"] == "yes, first"


def test_a_misspelt_case_gets_a_suggestion(project):
    write(project, refund="P")
    assert "Did you mean 'refund'?" in project("show", "refnud", code=2).stderr


def test_an_attempt_like_an_earlier_one_is_not_printed_again(project, agent):
    project.cases(case("a"))
    says(agent, a=["no", "never", "no"])
    project("run", "--repeat", 3, code=1)
    printed = project("show", "a", code=0).stdout
    assert printed.count("answer    | ") == 2
    assert "attempt 3: the same as attempt 1" in printed
