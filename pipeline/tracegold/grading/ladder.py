"""The ladder: which judge to ask next, and what all the checks and verdicts on an answer come to."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from tracegold.cases.model import Case
from tracegold.grading.ledger import Reply, Request
from tracegold.grading.prompt import Question
from tracegold.records import Check, Status

if TYPE_CHECKING:
    from tracegold.grading.dispatch import Dispatcher

Stage = Literal["agent", "checks", "judge"]


class Verdict(NamedTuple):
    """A judge's or a person's decision on one criterion of one answer."""

    rung: str
    model: str
    status: Status
    reason: str
    confidence: str | None = None
    call_id: int | None = None


class Grade(NamedTuple):
    """The outcome of one answer, from all its checks and verdicts."""

    status: Status
    stage: Stage  # The step that decided it, or that went wrong.
    graded_by: str
    reason: str
    score: float = 0.0
    is_gap: bool = False  # An error only because the run has not got this far.
    failed: frozenset[str] = frozenset()  # The names of the checks that failed, with `rubric` for a criterion.


def next_rung(verdicts: Sequence[Verdict], rungs: Sequence[str]) -> str | None:
    """The rung to ask next, or None when the last verdict is final."""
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
    on_verdict: Callable[[int, Verdict, bool], None] | None = None,
) -> list[list[Verdict]]:
    """Judge each question, escalating as needed. Returns each one's verdicts, of which the last is final.

    `rungs` are names in `dispatcher.judges`. The questions take a rung together, so that a rung is one batch.
    `on_verdict(index, verdict, final)` is called as each verdict arrives, so none is lost if the work then stops.
    """
    names = rungs or [name for name in ("cheap", "strict") if name in dispatcher.judges]
    guidance = dispatcher.project.settings.judge.instructions
    ladders: list[list[Verdict]] = [[] for _ in questions]
    due: dict[int, Request] = {}  # The next request of each question that is still open.

    def escalate(index: int) -> None:
        rung = next_rung(ladders[index], names)
        if rung:
            due[index] = Request(dispatcher.judges[rung], questions[index].prompt(guidance), salt)
        else:
            due.pop(index, None)

    def receive(indexes: list[int], position: int, reply: Reply | None) -> None:
        index = indexes[position]
        while reply:
            verdict = _verdict(names[len(ladders[index])], reply)
            ladders[index].append(verdict)
            escalate(index)
            if on_verdict:
                on_verdict(index, verdict, index not in due)
            # A cached verdict of the next rung counts now: the rest of this rung may never finish.
            reply = dispatcher.ledger.known(due[index]) if index in due else None

    for index in range(len(questions)):
        escalate(index)
    while due:
        await dispatcher.ask(list(due.values()), partial(receive, list(due)))
    return ladders


def _verdict(rung: str, reply: Reply) -> Verdict:
    status = cast(Status, reply.fields.get("verdict", "error"))
    reason = reply.error or reply.fields["reason"]
    return Verdict(rung, reply.model, status, reason, reply.fields.get("confidence"), reply.call_id)


def needs_judge(checks: Sequence[Check]) -> bool:
    """Whether every free check passed. Anything less ends the case at no cost."""
    return all(check.status == "pass" for check in checks)


def goes_to_judge(case: Case, checks: Sequence[Check]) -> bool:
    """A known-failing case is judged whatever its free checks say, or an excused one would hide a failing rubric."""
    return needs_judge(checks) or bool(case.known_failing)


def grade(case: Case, checks: Sequence[Check], verdicts: Mapping[str, Verdict | None]) -> Grade:
    """Combine an answer's free checks with the standing verdict on each criterion (None where it has none yet).

    A fail is certain, so it outranks an error. Nothing passes unless everything did.
    """
    given = [verdict for verdict in verdicts.values() if verdict]
    outcomes = [(check.name, check.status == "pass") for check in checks]
    outcomes += [("rubric", bool(verdict and verdict.status == "pass")) for verdict in verdicts.values()]
    score = _score(outcomes, case.weights)
    failed = {check.name for check in checks if check.status == "fail"}
    failed |= {"rubric" for verdict in given if verdict.status == "fail"}
    if not needs_judge(checks):
        reason = "; ".join(dict.fromkeys(check.detail for check in checks if check.detail))
        if any(check.status == "fail" for check in checks):
            return Grade("fail", "checks", "deterministic", reason, score, failed=frozenset(failed))
        return Grade("error", "checks", "error", reason, score)
    fails = [verdict for verdict in given if verdict.status == "fail"]
    if fails:
        reason = "; ".join(verdict.reason for verdict in fails)
        return Grade("fail", "judge", _highest(fails).model, reason, score, failed=frozenset(failed))
    errors = [verdict for verdict in given if verdict.status == "error"]
    if errors:
        return Grade("error", "judge", "error", f"judge({errors[0].model}): {errors[0].reason}", score)
    if len(given) < len(verdicts):
        return Grade("error", "judge", "error", "judge: not graded", score, is_gap=True)
    if given:
        return Grade("pass", "judge", _highest(given).model, _highest(given).reason, score)
    return Grade("pass", "checks", "deterministic", "all checks passed", score)


def _highest(verdicts: list[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: ("cheap", "strict", "human").index(verdict.rung))


def _score(outcomes: list[tuple[str, bool]], weights: Mapping[str, float]) -> float:
    """The share of checks passed. With weights, each named field has its share, split evenly among its checks."""
    if not weights:
        return fmean(passed for _, passed in outcomes) if outcomes else 1.0
    fields = defaultdict(list)
    for name, passed in outcomes:
        fields[name if name in weights else name.partition(".")[0]].append(passed)
    return sum(weight * fmean(fields[name] or [0]) for name, weight in weights.items()) / sum(weights.values())
