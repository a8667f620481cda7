"""`diff --pairwise`: for each answer that changed, which of the two the judge prefers."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.errors import INCOMPLETE, OK
from tracegold.grading import judges, pairwise
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.history import evidence, timeline
from tracegold.history.compare import Diff
from tracegold.history.db import Database
from tracegold.history.judge_calls import job_for
from tracegold.history.stats import Paired
from tracegold.history.timeline import Row
from tracegold.records import Answer
from tracegold.util import tasks
from tracegold.util.text import count, one_line
from tracegold.views import markdown, words
from tracegold.views.terminal import say

GENERAL = "The answer serves the user's request correctly and completely, and agrees with the tools' results."
SIDES = {"a": "before", "b": "after", "tie": "tie", "error": "error"}
COLOURS = {"a": "red", "b": "green", "error": "yellow"}


class Choices(NamedTuple):
    by_case: dict[str, pairwise.Preference]
    identical: int  # Answers that did not change, and so were not sent.

    @property
    def tally(self) -> Counter[str]:
        return Counter(SIDES[choice.winner] for choice in self.by_case.values())

    @property
    def test(self) -> Paired:
        return Paired(len(self.by_case) - self.tally["error"], self.tally["before"], self.tally["after"])

    @property
    def code(self) -> int:
        return INCOMPLETE if self.tally["error"] else OK

    @property
    def summary(self) -> str:
        if not (self.by_case or self.identical):
            return "no case has a stored answer in both runs"
        tally = self.tally
        line = f"after is better in {tally['after']:,}, before in {tally['before']:,}; {count(tally['tie'], 'tie')}"
        if tally["error"]:
            line += f", {count(tally['error'], 'error')}"
        if self.identical:
            line += f"; {count(self.identical, 'identical answer')} not sent"
        return line

    def show(self) -> None:
        say(f"\npairwise: {self.summary}", bold=True)
        for case_id, choice in self.by_case.items():
            say(f"  {SIDES[choice.winner]:<6}  {one_line(case_id)}", COLOURS.get(choice.winner), end="  ")
            say(f"judge({one_line(choice.model)}): {one_line(choice.reason, 600)}")
        if self.test.cases:
            say(words.noise(self.test))

    def as_markdown(self) -> Iterator[str]:
        yield f"\n#### The judge's preference\n\nAsked in both orders: {self.summary}.\n"
        for case_id, choice in list(self.by_case.items())[: markdown.MOST_LISTED]:
            yield f"- {markdown.code(case_id)}: {SIDES[choice.winner]}"

    def as_json(self) -> Row:
        return {
            **{side: self.tally[side] for side in SIDES.values()},
            "identical": self.identical,
            "p_value": self.test.p_value,
            "cases": [
                {"case_id": case_id} | choice._asdict() | {"winner": SIDES[choice.winner]}
                for case_id, choice in self.by_case.items()
            ],
        }


def _pairs(db: Database, diff: Diff) -> Iterator[tuple[str, pairwise.Pair]]:
    """Each case that both runs asked alike and got an answer to."""
    old, new = timeline.results(db, diff.before), timeline.results(db, diff.after)
    for case_id in [case_id for case_id in new if case_id in old]:
        sides = old[case_id], new[case_id]
        stored = [answer for side in sides if (answer := evidence.telling(db, side)) and not answer["error"]]
        if len(stored) < len(sides):
            continue
        then, now = (Case(id=case_id, **evidence.body(db, side["case_hash"])) for side in sides)
        if now.asks_the_same(then):
            a, b = (Answer(output=answer["output"], tool_calls=answer["tool_calls"]) for answer in stored)
            yield case_id, pairwise.Pair("\n".join(now.criteria) or GENERAL, now.messages, a, b, now.expected)


def ask(db: Database, diff: Diff, max_cost: float | None) -> Choices:
    """The ladder's last rung decides, as it does in a run."""
    project = db.project
    pairs = dict(_pairs(db, diff))
    judges.require(project)
    changed = {case_id: pair for case_id, pair in pairs.items() if pair.a != pair.b}
    rung, model = list(project.settings.judge.rungs.items())[-1]

    async def judged() -> list[pairwise.Preference]:
        async with open_dispatcher(
            project, db, job_for(db, "pairwise"), JudgeOptions(max_cost=max_cost), {rung: model}
        ) as dispatcher:
            return await pairwise.compare(dispatcher, rung, list(changed.values()))

    preferences = tasks.run(judged()) if changed else []
    return Choices(dict(zip(changed, preferences, strict=True)), len(pairs) - len(changed))
