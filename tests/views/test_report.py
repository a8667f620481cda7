import html
import json
import os
import re

import pytest
import time_machine

from fakes.claude import KEY, verdict
from histories import case, read, says, sha, write
from tracegold.cli.options import find_project
from tracegold.history import db, judge_checks
from tracegold.views.html import page

PRICED = {"usage": {"input_tokens": 10, "output_tokens": 1}, "cost": 0.25}


def report(project):
    project("report", code=0)
    return (project.root / "evals/report.html").read_text()


def words_of(project, section=None):
    """The text of the page, or of one section."""
    text = report(project).partition("<body>")[2].partition("<script>")[0]
    if section:
        text = re.search(rf'(?s)<section id="{section}".*?</section>', text)[0]
    text = re.sub(r"<[^>]+>", "", re.sub(r"<(d[td]|t[hd]|p|li)\b", r" <\1", text))
    return " ".join(html.unescape(text).split())


def break_two(project, agent):
    """Three good runs, and then one in which a commit breaks a and b. Returns how the report names that commit."""
    project.cases(case("a"), case("b"), case("c", tags="smoke"), case("judged", rubric="Says yes."))
    project.commit()
    says(agent)
    for _ in range(3):
        project("run", code=0)
    commit = project.commit("Shorten the prompt")
    says(agent, a="no", b="no")
    project("run", code=1)
    return f"at {commit:.7} Shorten the prompt"


def save_check(history, kind, summary, **detail):
    row = judge_checks.JudgeCheckRow("job", kind, "2027-01-01", "another judge", "pass", summary, json.dumps(detail))
    judge_checks.save(history, row)


@pytest.mark.parametrize("args", [[], ["--output", "site/new folder/evals.html"]])
def test_git_ignores_the_report(project, args):
    write(project, a="P")
    project.commit()
    project("report", *args, code=0)
    assert (project.root / (args[-1] if args else "evals/report.html")).exists()
    assert ".html" not in project.git("status", "--porcelain", "--untracked-files=all")


def test_it_replaces_no_tracked_file_and_nothing_but_a_file(project):
    project.write("index.html", "ours")
    project.commit()
    write(project, a="P")
    os.mkfifo(project.root / "pipe")
    assert "tracked by git" in project("report", "-o", "index.html", code=2).stderr
    project("report", "-o", "evals/results.db", code=2)
    project("report", "-o", "pipe", code=2)
    assert (project.root / "index.html").read_text() == "ours"
    assert project.sql("SELECT count(*) FROM results") == [(1,)]


def test_it_has_evidence_cost_latency_and_the_judge(project, agent, claude, monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "token-0123456789")
    project.config('[agent]\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }')
    project.cases(case("a", rubric="Gives a date."))
    says(agent, a=f"yes, {KEY} token-0123456789")
    project("run", code=0)
    with db.connect(find_project()) as history:
        save_check(history, "calibration", "It agrees.")
    project.config('[agent]\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }\n[judge]\ncheap = "claude-opus-5"')
    claude.decide = lambda params: verdict("fail", reason="There is no date.")
    assert "is stale" in project("run", code=1).stdout
    text = words_of(project)
    for part in [
        "There is no date.",
        "Changed judge claude-haiku-5-5",
        "stale It agrees.",
        "95th percentile",
        "yes, [scrubbed]",
    ]:
        assert part in text
    assert re.search(r"agent unknown, judges \$0\.0+[1-9]", text)
    assert KEY not in text and "token-0123456789" not in text


def test_an_audit_with_too_little_to_go_on_is_not_shown_as_a_pass(project):
    write(project, a="P")
    probes = [{"name": "steering", "status": "too little"}, {"name": "instability", "status": "clear"}]
    with db.connect(find_project()) as history:
        save_check(history, "audit", "Some.", probes=probes)
    assert "Bias audit partial Some." in words_of(project)


def test_a_history_with_only_an_open_run(project, agent):
    project.cases(case("a"))
    project("run", "--no-grade", code=0)
    assert "is still open" in (text := words_of(project)) and "No finished run yet" in text


def test_no_smaller_run_or_branch_hides_what_broke(project, agent, claude):
    commit = break_two(project, agent)
    project.commit("Something else")
    for args in (["run", "--set", "smoke"], ["run", "--case", "a"], ["run", "--no-judge", "--no-confirm"]):
        project(*args)
    project.git("switch", "-qc", "fix")
    project.commit()
    says(agent)
    project("run", code=0)
    now = words_of(project, "now")
    assert now.startswith("Worse: 2 cases broke") and "2 of 4 passed (4 before)" in now
    assert f"{commit} a missing" in now and "4 other runs since" in now
    assert words_of(project, "trend").count("No worse: every case passed") == 3
    assert "judged" in words_of(project, "cases")
    assert words_of(project, "broken").count("Reply yes no") == 2


def test_a_case_that_passed_a_smaller_run_since_is_still_named(project, agent, claude):
    break_two(project, agent)
    says(agent, b="no")
    project("run", "--case", "a", code=0)
    assert re.match("Worse: 1 case broke.* passed a smaller one since a ", words_of(project, "now"))
    says(agent)
    project("run", "--case", "b", code=0)
    assert words_of(project, "now").startswith("No worse now: 2 cases failed, then passed in a smaller run")


def test_an_outage_mends_nothing_and_is_no_pass(project, agent, claude):
    commit = break_two(project, agent)
    says(agent, a={}, b={})
    project("run", code=3)
    now = words_of(project, "now")
    assert now.startswith("Worse: 2 cases broke") and commit in now and "No decision on 2 of 4 cases" in now
    says(agent, c={})
    project("run", code=3)
    assert words_of(project, "now").startswith("No decision: 1 case had errors")


def test_a_night_that_could_not_run_is_no_decision(project, agent):
    project.config("[nightly]\nexport = false")
    project.cases(case("a"))
    says(agent)
    project("nightly", code=0)
    project.write("evals/cases.jsonl", "{")
    project("nightly", code=2)
    text = (project.root / "evals/report.html").read_text()
    assert "No decision:</b> the last night could not run the cases" in text and "night failed: run." in text


def test_a_run_that_is_still_open_is_no_decision(project, agent):
    project.cases(case("a"))
    says(agent)
    project("run", code=0)
    project("run", "--no-grade", code=0)
    now = words_of(project, "now")
    assert now.startswith("No decision: the last full run has not finished") and "1 of 1 answered" in now


@pytest.mark.parametrize(
    ("names", "outputs", "args"),
    [
        ("abcdefgh", {}, []),
        ("abcdefgh", {"a": "no"}, []),
        ("abcdefgh", {"a": ["no", "yes"]}, []),
        ("abcdefgh", {"a": ["no", "yes"]}, ["--min-pass-rate", "100%"]),
        ("abcdefgh", {"a": {}}, []),
        ("abcdefgh", {name: ["no", "yes"] for name in "abcdefgh"}, []),
        ("abcdefghi", {"i": "no"}, []),
        ("ab", {}, []),
    ],
    ids=["pass", "break", "slip", "floor", "error", "set", "never passed", "shrunk"],
)
def test_the_page_concludes_as_the_run_did(project, agent, names, outputs, args):
    project.cases(*map(case, "abcdefgh"))
    says(agent)
    project("run", "--repeat", 10, code=0)
    project.cases(*map(case, names))
    says(agent, **outputs)
    answer = read(project, "run", *args)["gate"]["conclusion"].partition(":")[0]
    assert words_of(project, "now").startswith(f"{answer.capitalize()}:")
    assert f". {answer.capitalize()}:" in words_of(project, "trend").partition("Every run")[0]


def test_a_smaller_run_can_show_that_its_set_is_worse(project, agent):
    project.cases(*(case(name, tags="smoke") for name in "abcdefgh"), case("other"))
    says(agent)
    project("run", "--repeat", 10, code=0)
    says(agent, **{name: ["no", "yes"] for name in "abcdefgh"})
    project("run", "--set", "smoke", code=1)
    now = words_of(project, "now")
    assert now.startswith("Worse: the set as a whole") and "“set smoke” fell below their record" in now


def test_every_run_at_one_commit_has_its_own_point(project):
    write(project, commits=[sha(1)] * 3, models=["old", "old", "new"], a="PFP", b="PPP")
    trend = words_of(project, "trend").partition("Every run")[2]
    assert re.findall(r"(\d) Jan 2026 ([\d.]+)%", trend) == [("3", "100.0"), ("2", "50.0"), ("1", "100.0")]
    assert "Changed model old → new" in words_of(project)


def test_a_break_among_several_commits_blames_none_of_them_alone(project, agent):
    project.cases(case("a"))
    says(agent)
    project("run", code=0)
    project.commit("First")
    commit = project.commit("Second")
    says(agent, a="no")
    project("run", code=1)
    assert f"in 2 commits up to {commit:.7} Second" in words_of(project, "now")
    assert "First" in words_of(project, "broken")


def test_the_least_steady_cases_are_ranked(project, agent):
    project.cases(*map(case, "abc"))
    for slipping in ("", "", "", "b", "a", "", "b"):
        says(agent, **{name: ["no", "yes"] for name in slipping})
        project("run", code=0)
    assert words_of(project, "unsteady").endswith("b 5 of 7 a 6 of 7")
    assert "A good attempt" in words_of(project)


def test_costs_are_whole_by_month_and_unknown_is_never_zero(project, agent, claude):
    project.config('[judge]\ncheap = { model = "claude-haiku-5-5", input_price = 100, output_price = 0 }')
    project.cases(case("a", rubric="Says yes."))
    for month, extra in (("01", {}), ("02", PRICED), ("03", PRICED), ("03", {})):
        with time_machine.travel(f"2026-{month}-15"):
            says(agent, extra=extra)
            project("run", code=0)
    label = {"input": "q", "output": "no", "rubric": "Says yes.", "human": "fail"}
    project.write("evals/labels.jsonl", json.dumps(label))
    with time_machine.travel("2026-02-20"):
        project("judge", "calibrate")
    [(paid,)] = project.sql("SELECT sum(cost) FROM judge_calls WHERE job LIKE 'calibrate%'")
    assert paid >= 0.1
    assert (
        "Mar 2026 at least $0.25 $0.00 $0.00 at least $0.25 "
        f"Feb 2026 $0.25 $0.00 ${paid:.2f} ${0.25 + paid:.2f} "
        "Jan 2026 unknown $0.10 $0.00 at least $0.10 "
        f"All time at least $0.50 $0.10 ${paid:.2f} at least ${0.6 + paid:.2f}"
    ) in words_of(project, "cost")
    project.sql("UPDATE judge_calls SET cost = NULL")
    assert "Jan 2026 unknown unknown $0.00 unknown" in words_of(project, "cost")


def test_show_and_markdown_give_the_agents_cost(project, agent):
    project.cases(case("a"), case("b"))
    says(agent)
    project("run", code=0)
    assert "$" not in project("show", "a").stdout
    says(agent, extra=PRICED)
    project("run", "--repeat", 2, code=0)
    assert "agent $0.5000 for 2 attempts" in project("show", "a").stdout
    assert read(project, "show", "a")["agent"]["cost"] == 0.5
    assert "before: unknown for 2 attempts. After: $1.00 for 4 attempts" in project("diff", "--markdown").stdout


def test_our_messages_have_no_raw_backticks_or_doubled_words(project):
    write(project, a="P")
    project.sql("UPDATE runs SET problem = 'Go on with `tracegold grade <id>`.'")
    with db.connect(find_project()) as history:
        row = judge_checks.JudgeCheckRow("job", "calibration", "2027-01-01", "j", "fail", "failed: it agrees.", "{}")
        judge_checks.save(history, row)
    assert "<code>tracegold grade &lt;id&gt;</code>" in report(project)
    assert "Calibration fail it agrees." in (text := words_of(project)) and "`" not in text


def test_a_long_failure_is_one_cell_where_no_answer_is_kept(project, monkeypatch):
    monkeypatch.setattr("tracegold.ops.report.EARLIER_MISSES", 1)
    write(project, a="  PFFFEFFF", b="P" * 10)
    cells = re.findall(r'<(.) class="cell (\w+)" style="--age:(\d)(?:;--width:(\d))?', report(project))
    assert [" ".join(cell).strip() for cell in cells] == [
        "a fail 0",
        "i fail 1 2",
        "i error 3",
        "i fail 4 2",
        "a fail 6",
        "i none 8 2",
    ]


def test_every_broken_case_keeps_its_difference_when_the_page_is_cut_to_fit(project, agent, monkeypatch):
    monkeypatch.setattr(page, "MOST_BYTES", 130_000)
    names = [f"case-{number}" for number in range(30)]
    project.cases(*map(case, names))
    for ending in ("yes", "no"):
        says(agent, **dict.fromkeys(names, "<p> " * 5000 + ending))
        project("run", "--no-confirm")
    text = report(project)
    assert len(text.encode()) <= 130_000
    panels = re.findall(r'(?s)<dialog id="case=.*?</dialog>', text)
    assert [("<mark>yes</mark>" in panel, "<mark>no</mark>" in panel) for panel in panels] == [(True, True)] * 30


def test_a_set_that_shrank_against_the_baseline_file_is_red_as_in_run(project, agent):
    project.cases(*(case(f"c{number}") for number in range(7)))
    says(agent)
    project("baseline", "--repeat", 1, code=0)
    project.cases(case("c0"))
    project.commit()
    for _ in range(2):
        assert "the set shrank from 7 cases to 1" in project("run", code=1).stdout
        assert "May be worse" in words_of(project) and "the set shrank from 7 cases to 1" in words_of(project)
