"""`promote` shows what reviewers said in Langfuse, and drafts from a corrected output."""

import json

import pytest

from fakes.claude import verdict
from fakes.langfuse import Langfuse, comment, score, turn

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
RIGHT = "Maria, you have 30 days to return it, and the label costs $4.50. We wrote to maria.okonkwo@gmail.com."


@pytest.fixture
def corrected(project, serve):
    def correct(text):
        rows = turn(TRACE, "I'm Maria Okonkwo. How do returns work?", "You have 14 days, and the label costs $2.00.")
        scores = [score("output", text, TRACE, dataType="CORRECTION", source="ANNOTATION")]
        server = serve(Langfuse(rows, [*scores, score("tone", "curt", TRACE, source="ANNOTATION")])).use()
        server.comments.append(comment("Okonkwo rang from +1 415 555 2671 about this.", TRACE))

    return correct


def case(project):
    return json.loads((project.root / "evals/cases.jsonl").read_text())


@pytest.mark.parametrize("text", [RIGHT, json.dumps({"role": "assistant", "content": RIGHT})])
def test_a_correction_gives_checks_with_no_agent(project, corrected, text):
    corrected(text)
    shown = project("promote", TRACE, "--yes", code=0).output
    assert len(case(project)["must_include"]) == 2
    assert "30" in str(case(project)["must_include"]) and "4.50" in str(case(project)["must_include"])
    assert all(words in shown for words in ("corrected  «", "review  tone = curt", "rang from"))
    assert not any(value in f"{shown}{case(project)}".lower() for value in ("maria", "okonkwo", "555 2671"))


def test_the_agent_is_held_to_all_of_the_correction(project, corrected, agent):
    corrected(RIGHT)
    agent.reply = lambda body: {"output": "You have 30 days, and the label costs $2.00.", "tool_calls": []}
    assert "still fails" in project("promote", TRACE, "--yes", code=1).stderr
    project("promote", TRACE, "--yes", "--known-failing", "old price list", code=0)
    assert case(project)["known_failing_checks"] == ["must_include"]
    agent.reply = lambda body: {"output": "Returns are open for 30 days. A label is $4.50.", "tool_calls": []}
    project("run", code=0)


def test_with_a_judge_the_correction_is_the_expected_answer(project, corrected, agent, claude):
    corrected("Maria, sale items cannot be returned.")
    claude.decide = lambda params: verdict("fail" if "14 days" in str(params) else "pass")
    agent.reply = lambda body: {"output": "There are no returns on sale items.", "tool_calls": []}
    project("promote", TRACE, "--yes", code=0)
    assert case(project)["expected"].endswith(", sale items cannot be returned.")
    assert "Maria" not in str(case(project))
    assert not any(b"Maria" in request.body for request in claude.requests)


def test_a_correction_with_a_sensitive_fact_needs_a_yes(project, corrected, claude):
    corrected("Since you were diagnosed with epilepsy, returns are free.")
    claude.decide = lambda params: verdict("fail")
    assert "someone's health in expected" in project("promote", TRACE, "--yes", code=1).stderr
