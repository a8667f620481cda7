import json

import pytest
from markdown_it import MarkdownIt

from fakes.claude import sections, verdict
from histories import HOSTILE, case, read, says, sha, write
from tracegold.history.compare import GROUPS


def groups(project, *args):
    found = read(project, "diff", *args)
    return {name: found[name] for name in GROUPS if found[name]}


def compared(project, *args):
    found = read(project, "diff", *args)
    return found["before"]["run_id"], found["after"]["run_id"]


def run(project, *args):
    return read(project, "run", *args)["run_id"]


def test_every_case_lands_in_one_group_and_regressions_come_first(project, agent):
    kept = [case(name) for name in ("steady", "mends", "breaks", "wobbles", "errs", "stuck")]
    project.cases(*kept, case("eased"), case("dropped"))
    says(agent, mends="no", eased="no", stuck="no")
    project("run", "--repeat", 2)
    project.cases(*kept, case("eased", must_include="no"), case("added"))
    says(agent, breaks="no", eased="no", stuck="no", wobbles=["yes", "no"], errs={})
    ending = project("run", "--repeat", 2, code=1).stdout
    assert groups(project) == {
        "broken": ["breaks"],
        "still_failing": ["stuck"],
        "flaky": ["wobbles"],
        "errored": ["errs"],
        "edited": ["eased"],
        "fixed": ["mends"],
        "new": ["added"],
        "removed": ["dropped"],
    }
    printed = project("diff", code=0).stdout
    assert printed.index("breaks") < printed.index("mends")
    assert "edited: must_include" in printed
    assert "  broken: breaks\n" in ending and "  fixed: mends\n" in ending


def test_a_broken_case_shows_its_calls_and_how_its_answer_changed(project, agent):
    project.cases(case("a", must_call="refund"))
    opening = "Thanks for waiting. " * 40
    says(agent, a={"output": opening + "yes, done.", "tool_calls": [{"name": "refund", "args": {"order": 7}}]})
    project("run", code=0)
    says(agent, a={"output": opening + "Try later.", "tool_calls": [{"name": "escalate"}]})
    project("run", code=1)
    printed = project("diff").stdout
    assert 'tool calls before: refund({"order": 7})\n    tool calls after:  escalate()' in printed
    assert "- yes, done.\n      + Try later." in printed
    assert printed.count("Thanks for waiting") == 1
    assert read(project, "diff")["evidence"]["a"]["after"]["tool_calls"][0]["name"] == "escalate"


@pytest.mark.parametrize("cause", ["commit", "model", "prompt", "tools", "retrieval", "judge", "cases", None])
def test_it_names_what_moved_and_nothing_else(project, agent, claude, cause):
    cases, versions = [case("a"), case("b", rubric="Says yes.")], {"prompt": "1", "tools": "1", "retrieval": "1"}
    project.cases(*cases)
    says(agent, extra={"versions": versions})
    project("run", code=0)
    moved = {cause: "2"} if cause in versions else {}
    says(agent, a="no", extra={"versions": versions | moved, "model": "m2" if cause == "model" else "m1"})
    if cause == "commit":
        project.commit("Shorten the prompt")
    if cause == "judge":
        project.config('[judge]\ninstructions = "Be stern."')
    if cause == "cases":
        project.cases(*cases, case("c"))
    project("run", code=1)
    assert read(project, "diff")["changed"] == ([cause] if cause else [])
    printed = project("diff").stdout
    assert ("outside the repository" in printed) == (cause in (None, "cases"))
    assert ("Shorten the prompt" in printed) == (cause == "commit")


def test_an_agent_that_was_down_did_not_change_its_model(project, agent):
    project.cases(case("a"))
    says(agent, a=["yes", {}], extra={"versions": {"prompt": "1"}})
    project("run", code=0)
    project("run", code=3)
    assert read(project, "diff")["changed"] == []


@pytest.mark.parametrize(
    ("marks", "group"),
    [
        ("PF", "broken"),
        ("FP", "fixed"),
        ("PFF", "still_failing"),
        ("PEF", "broken"),
        ("FEP", "fixed"),
        ("PEP", None),
        ("EP", None),
        ("EF", "still_failing"),
        ("FE", "errored"),
        ("PFP", "fixed"),
        ("PFPF", "broken"),
        ("PFPP", None),
    ],
)
def test_histories_at_one_commit(project, marks, group):
    write(project, commits=[sha(1)] * len(marks), a=marks)
    assert groups(project) == ({group: ["a"]} if group else {})


def test_the_cause_of_a_break_behind_an_error_is_still_named(project):
    write(project, commits=[sha(1), sha(2), sha(2)], a="PEF")
    assert read(project, "diff")["changes"] == {"commit": {"before": sha(1), "after": sha(2)}}


def test_a_difference_that_a_person_made_is_said_to_be_theirs(project, agent, claude):
    project.cases(case("a", rubric="Gives a date."))
    says(agent)
    run(project)
    project("review", "a", "--verdict", "fail", code=0)
    says(agent, a="yes, in other words that nobody has reviewed")
    run(project)
    assert "a  fail by a human verdict -> pass" in project("diff").stdout


def test_a_regression_stays_one_until_it_is_fixed(project, agent):
    project.cases(case("a"))
    says(agent, a=["yes", "no", "no"])
    project("run", code=0)
    bad = project.commit()
    project("run", code=1)
    project.commit()
    assert "still failing: a" in project("run", code=1).stdout
    assert f"failing since commit {bad:.7}" in project("diff").stdout


def test_like_is_compared_with_like(project, agent):
    project.cases(case("a", tags="smoke"), case("b"))
    says(agent, b=["yes", "no", "no"])
    full, smoke = run(project), run(project, "--set", "smoke")
    assert (compared(project), groups(project)) == ((full, smoke), {})
    second = run(project)
    assert (compared(project), groups(project)) == ((full, second), {"broken": ["b"]})
    again = run(project, "--failed")
    assert (compared(project), groups(project)) == ((second, again), {"still_failing": ["b"]})
    assert groups(project, smoke, second) == {}


def test_cases_left_unjudged_are_not_removed(project, agent, claude):
    project.cases(case("a"), case("b", rubric="Says yes."))
    says(agent)
    project("run", code=0)
    project("run", "--no-judge", code=0)
    assert groups(project) == {}


def test_an_adopted_smoke_run_is_passed_over(project):
    write(project, a="PPP", b="P F", c="P P")
    assert (compared(project), groups(project)) == (("r0", "r2"), {"broken": ["b"]})


def test_a_regrade_stands_in_for_its_parent(project, agent):
    project.cases(case("a"), case("b"))
    says(agent, a=["yes", "no"])
    first = run(project)
    regrade = read(project, "grade")["run_id"]
    assert compared(project) == (first, regrade)
    run(project)
    latest = read(project, "grade")["run_id"]
    assert (compared(project), groups(project)) == ((regrade, latest), {"broken": ["a"]})


def test_commits_are_given_as_git_takes_them(project):
    commits = [project.commit(str(n)) for n in range(3)]
    project.git("tag", "v1.0", commits[0])
    write(project, commits=[commits[0], commits[1][:7], commits[2]], a="PFP")
    assert compared(project, "HEAD~2", "HEAD~1") == ("r0", "r1")
    assert compared(project, commits[1], "main") == ("r1", "r2")
    assert compared(project, commits[0][:6]) == compared(project, "v1.0") == ("r0", "r2")
    assert compared(project, "HEAD") == ("r1", "r2")
    project.commit()
    assert "which has no run" in project("diff", "HEAD", code=2).stderr


def test_what_cannot_be_compared_is_refused_with_a_remedy(project, agent):
    assert "no history yet" in project("diff", code=2).stderr
    project.cases(case("a"))
    closed = run(project)
    assert "nothing to compare" in project("diff", code=2).stderr
    assert "still open" in project("diff", closed, run(project, "--no-grade"), code=2).stderr
    assert "no run or commit nonesuch" in project("diff", "nonesuch", code=2).stderr


def test_an_ambiguous_prefix_is_refused(project):
    write(project, commits=["abcd1" * 8, "abcd2" * 8], a="PF")
    assert "several commits" in project("diff", "abcd", code=2).stderr


def test_markdown_quotes_no_answer_argument_or_reason(project, agent, claude):
    project.cases(
        case("a", equals="yes"), case("b", must_call={"name": "t", "args": {"n": 1}}), case("c", rubric="Kind.")
    )
    says(agent, extra={"tool_calls": [{"name": "t", "args": {"n": 1}}]})
    project("run", code=0)
    private = "yes, Zelda"
    says(agent, a=private, b=private, c=private, extra={"tool_calls": [{"name": "t", "args": {"n": private}}]})
    claude.decide = lambda params: verdict("fail", reason=f"It says {private}")
    project("run", code=1)
    assert project("diff").stdout.count("Zelda") > 3
    text = project("diff", "--markdown").stdout
    assert "Zelda" not in text
    assert "3 broken" in text and "failed `equals`" in text and "failed `rubric`: `Kind.`" in text


def test_hostile_text_stays_text(project, agent):
    name = "`` <b>x</b> | [a](b) @all"
    project.cases(case(name, input="q"))
    says(agent)
    project("run", code=0)
    says(agent, q=HOSTILE, extra={"tool_calls": [{"name": HOSTILE}], "model": HOSTILE, "versions": {HOSTILE: HOSTILE}})
    outputs = [
        project(*args).stdout for args in (["run"], ["diff"], ["diff", "--markdown"], ["show", name], ["history"])
    ]
    for text in outputs:
        assert not {*"\x1b\x07\x00\u202e"} & {*text}
        assert "\nFAIL forged" not in text
    assert "[bold red]rich[/]" in outputs[1]
    inline = [child for token in MarkdownIt("commonmark").parse(outputs[2]) for child in token.children or []]
    assert {token.type for token in inline} <= {"text", "code_inline", "softbreak"}
    assert name in [token.content for token in inline if token.type == "code_inline"]


def test_pairwise_asks_in_both_orders_and_a_flip_is_a_tie(project, agent, claude):
    project.cases(*map(case, ["better", "worse", "toss", "same"]))
    says(agent, better="yes", worse="yes, gladly", toss="yes!")
    project("run", code=0)
    says(agent, better="yes, gladly", worse="yes", toss="yes?")
    project("run", code=0)
    claude.decide = lambda params: {
        "reason": "warm",
        "winner": "b" if "gladly" in sections(params)["answer_b"] else "a",
    }
    found = read(project, "diff", "--pairwise")["pairwise"]
    winners = {entry["case_id"]: entry["winner"] for entry in found["cases"]}
    assert winners == {"better": "after", "worse": "before", "toss": "tie"}
    assert "after is better in 1, before in 1; 1 tie" in project("diff", "--pairwise", code=0).stdout
    assert "warm" not in project("diff", "--pairwise", "--markdown").stdout
    assert (len(claude.live), found["identical"]) == (6, 1)


def test_pairwise_never_counts_an_error_as_a_tie(project, agent, claude, monkeypatch):
    project.cases(case("a"))
    says(agent, a=["yes", "yes!"])
    project("run"), project("run")
    claude.decide = lambda params: "They are both fine."
    found = json.loads(project("diff", "--pairwise", "--json", code=3).stdout)["pairwise"]
    assert (found["error"], found["tie"]) == (1, 0)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "no judge is configured" in project("diff", "--pairwise", code=2).stderr


def test_a_break_in_an_earlier_turn_shows_that_turns_calls(project, agent):
    project.config('[agent]\nturns = "each"\n')
    project.cases(case("a", history=[{"role": "user", "content": "first", "must_not_call": "refund"}]))
    for calls, code in [([], 0), ([{"name": "refund", "args": {"order": 7}}], 1)]:
        agent.reply = lambda body, calls=calls: {"output": "yes", "tool_calls": calls * (body["input"] == "first")}
        project("run", code=code)
    assert 'turn 1 calls before: none\n    turn 1 calls after:  refund({"order": 7})' in project("diff").stdout
    assert "turn 1 tools before: none; after: `refund`" in project("diff", "--markdown").stdout
