"""What `diff --pairwise` adds: the judge's preference between each case's two answers."""

from collections.abc import Iterator
from typing import Any

from tracegold.grading.run_preference import Choices
from tracegold.util.text import count, one_line
from tracegold.views import markdown, reasons, words
from tracegold.views.terminal import say

SIDES = {"a": "before", "b": "after", "tie": "tie", "error": "error"}
COLOURS = {"a": "red", "b": "green", "error": "yellow"}


def _summary(choices: Choices) -> str:
    if not (choices.by_case or choices.identical):
        return "no case has a stored answer in both runs"
    wins = choices.wins
    line = f"after is better in {wins['b']:,}, before in {wins['a']:,}; {count(wins['tie'], 'tie')}"
    if wins["error"]:
        line += f", {count(wins['error'], 'error')}"
    if choices.identical:
        line += f"; {count(choices.identical, 'identical answer')} not sent"
    return line


def show(choices: Choices) -> None:
    say(f"\npairwise: {_summary(choices)}", bold=True)
    for case_id, choice in choices.by_case.items():
        say(f"  {SIDES[choice.winner]:<6}  {one_line(case_id)}", COLOURS.get(choice.winner), end="  ")
        say(f"judge({one_line(choice.model)}): {one_line(reasons.shown(choice.reason), 600)}")
    if choices.test.cases:
        say(words.noise(choices.test))


def as_markdown(choices: Choices) -> Iterator[str]:
    yield f"\n#### The judge's preference\n\nAsked in both orders: {_summary(choices)}.\n"
    for case_id, choice in list(choices.by_case.items())[: markdown.MOST_LISTED]:
        yield f"- {markdown.code(case_id)}: {SIDES[choice.winner]}"


def as_json(choices: Choices) -> dict[str, Any]:
    return {
        **{side: choices.wins[winner] for winner, side in SIDES.items()},
        "identical": choices.identical,
        "p_value": choices.test.p_value,
        "cases": [
            {"case_id": case_id} | choice._asdict() | {"winner": SIDES[choice.winner]}
            for case_id, choice in choices.by_case.items()
        ],
    }
