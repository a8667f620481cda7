import asyncio

import pytest

from fakes.claude import sections
from tracegold.cli.options import find_project, load_project
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.grading.pairwise import Pair, compare
from tracegold.history import db
from tracegold.history.judge_calls import JobId
from tracegold.records import Answer, ToolCall

GOOD, BAD = Answer(output="18 euros", tool_calls=[ToolCall(name="refund")]), Answer(output="no idea")


def preferences(*pairs):
    async def ask():
        with db.connect(find_project(), create=True) as history:
            async with open_dispatcher(load_project(), history, JobId(run_id="test"), JudgeOptions()) as dispatcher:
                return await compare(
                    dispatcher, "cheap", [Pair("Gives the amount.", [{"content": "?"}], *p) for p in pairs]
                )

    return [(preference.winner, preference.flipped) for preference in asyncio.run(ask())]


def test_the_better_answer_wins_from_either_side(project, claude):
    claude.decide = lambda params: {"reason": "", "winner": "a" if "tool_calls_a" in sections(params) else "b"}
    assert preferences((GOOD, BAD), (BAD, GOOD)) == [("a", False), ("b", False)]
    assert len(claude.live) == 2


@pytest.mark.parametrize(
    ("straight", "swapped", "expected"),
    [
        ("a", "a", ("tie", True)),
        ("a", "tie", ("tie", True)),
        ("tie", "tie", ("tie", False)),
        ("a", "neither", ("error", False)),
    ],
)
def test_a_flip_is_a_tie_and_an_error_is_an_error(project, claude, straight, swapped, expected):
    claude.decide = lambda p: {"reason": "", "winner": straight if sections(p)["answer_a"] == GOOD.text else swapped}
    assert preferences((GOOD, BAD)) == [expected]
