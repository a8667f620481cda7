"""The ladder: which judge to ask next, and what all the checks and verdicts on an answer come to."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple, cast

from tracegold.cases.model import Case
from tracegold.grading.ledger import Request
from tracegold.grading.prompt import Question
from tracegold.records import Check, Status

if TYPE_CHECKING:
    from tracegold.grading.desk import Dispatcher

NOT_GRADED = "judge: not graded"


class Verdict(NamedTuple):
    """One judge's, or a person's, word on one criterion."""

    rung: str
    model: str
    status: Status
    reason: str
    confidence: str | None = None
    call_id: int | None = None


class Grade(NamedTuple):
    """What one answer comes to."""

    status: Status
    graded_by: str
    reason: str
    score: float = 0.0


def next_rung(verdicts: Sequence[Verdict], rungs: Sequence[str]) -> str | None:
    """Who to ask next, or None when the last verdict stands."""
    if verdicts:
        last = verdicts[-1]
        if last.status == "error" or (last.status == "pass" and last.confidence == "high"):
            return None
    return rungs[len(verdicts)] if len(verdicts) < len(rungs) else None


async def climb(
    dispatcher: "Dispatcher",
    questions: Sequence[Question],
    rungs: Sequence[str] | None = None,
    *,
    salt: str = "",
    settled: Callable[[int, list[Verdict]], None] | None = None,
) -> list[list[Verdict]]:
    """Each question's verdicts, of which the last stands. All the questions take a rung together: one batch a rung.

    `rungs` are names in `dispatcher.judges`. `settled` hears of each question, by its index, as soon as it is decided.
    """
    rungs = rungs or [name for name in ("cheap", "strict") if name in dispatcher.judges]
    ladders: list[list[Verdict]] = [[] for _ in questions]
    guidance = dispatcher.config.judge.instructions
    while due := {n: rung for n, ladder in enumerate(ladders) if (rung := next_rung(ladder, rungs))}:
        replies = await dispatcher.ask(
            [Request(dispatcher.judges[rung], questions[n].prompt(guidance), salt) for n, rung in due.items()]
        )
        for (n, rung), reply in zip(due.items(), replies, strict=True):
            status = cast(Status, reply.fields.get("verdict", "error"))
            reason = reply.error or reply.fields["reason"]
            ladders[n].append(Verdict(rung, reply.model, status, reason, reply.fields.get("confidence"), reply.call_id))
            if settled and not next_rung(ladders[n], rungs):
                settled(n, ladders[n])
    return ladders


def needs_judge(checks: Sequence[Check]) -> bool:
    """Anything short of a pass on the free checks ends the case at no cost."""
    return all(check.status == "pass" for check in checks)


def grade(case: Case, checks: Sequence[Check], verdicts: Mapping[str, Verdict | None]) -> Grade:
    """Combine an answer's free checks with the standing verdict on each criterion (None where it has none yet).

    A fail is certain, so it outranks an error. Nothing passes unless everything did.
    """
    given = [verdict for verdict in verdicts.values() if verdict]
    marks = [(check.name, check.status == "pass") for check in checks]
    marks += [("rubric", bool(verdict and verdict.status == "pass")) for verdict in verdicts.values()]
    score = _score(marks, case.weights)
    if not needs_judge(checks):
        reason = "; ".join(dict.fromkeys(check.detail for check in checks if check.detail))
        failed = any(check.status == "fail" for check in checks)
        return Grade("fail", "deterministic", reason, score) if failed else Grade("error", "error", reason, score)
    if fails := [verdict for verdict in given if verdict.status == "fail"]:
        return Grade("fail", _highest(fails).model, "; ".join(verdict.reason for verdict in fails), score)
    if errors := [verdict for verdict in given if verdict.status == "error"]:
        return Grade("error", "error", f"judge({errors[0].model}): {errors[0].reason}", score)
    if len(given) < len(verdicts):
        return Grade("error", "error", NOT_GRADED, score)
    if given:
        return Grade("pass", _highest(given).model, _highest(given).reason, score)
    return Grade("pass", "deterministic", "all checks passed", score)


def _highest(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: ("cheap", "strict", "human").index(verdict.rung))


def _score(marks: list[tuple[str, bool]], weights: Mapping[str, float]) -> float:
    """The share of checks passed. With weights, each named field has its share, split evenly among its checks."""
    if not weights:
        return fmean(passed for _, passed in marks) if marks else 1.0
    fields = defaultdict(list)
    for name, passed in marks:
        fields[name if name in weights else name.partition(".")[0]].append(passed)
    return sum(weight * fmean(fields[name] or [0]) for name, weight in weights.items()) / sum(weights.values())
