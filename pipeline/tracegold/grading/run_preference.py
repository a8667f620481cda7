"""`diff --pairwise`: asks the judge, for each answer that changed between two runs, which of the two is better."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.grading import judges, pairwise
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.history import evidence, timeline
from tracegold.history.compare import Diff
from tracegold.history.db import Database
from tracegold.history.judge_calls import job_for
from tracegold.history.stats import Paired
from tracegold.records import Answer
from tracegold.util import tasks

GENERAL = "The answer serves the user's request correctly and completely, and agrees with the tools' results."


class Choices(NamedTuple):
    by_case: dict[str, pairwise.Preference]  # "a" is the earlier run's answer, and "b" the later one's.
    identical: int  # Answers that did not change, and so were not sent.

    @property
    def wins(self) -> Counter[str]:
        return Counter(choice.winner for choice in self.by_case.values())

    @property
    def test(self) -> Paired:
        return Paired(len(self.by_case) - self.wins["error"], worse=self.wins["a"], better=self.wins["b"])


def _pairs(db: Database, diff: Diff) -> Iterator[tuple[str, pairwise.Pair]]:
    """Each case that both runs asked alike and got an answer to."""
    old = timeline.results(db, diff.before.run_id)
    for case_id, after in timeline.results(db, diff.after.run_id).items():
        if case_id not in old:
            continue
        sides = old[case_id], after
        attempts = [evidence.worst_attempt(db, side) for side in sides]
        stored = [attempt.answer.as_json() for attempt in attempts if attempt and not attempt.answer.error]
        if len(stored) < len(sides):
            continue
        then, now = (Case(id=case_id, **evidence.body(db, side.case_hash)) for side in sides)
        if now.asks_the_same(then):
            a, b = (
                Answer(output=answer["output"], tool_calls=answer["tool_calls"], turns=answer["turns"])
                for answer in stored
            )
            yield case_id, pairwise.Pair("\n".join(now.criteria) or GENERAL, now.messages, a, b, now.expected)


def ask(db: Database, diff: Diff, max_cost: float | None) -> Choices:
    """Pay the judge to compare the answers that differ. The ladder's last rung decides, as it does in a run."""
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
