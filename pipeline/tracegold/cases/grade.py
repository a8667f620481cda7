"""What all the checks and verdicts on one answer come to. `grade` is the only source of a pass."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from tracegold.cases.model import Case
from tracegold.records import Check, Status

Stage = Literal["agent", "checks", "judge"]


class Verdict(NamedTuple):
    """A judge's or a person's decision on one criterion of one answer."""

    rung: str
    model: str
    status: Status
    reason: str
    confidence: str | None = None
    call_id: int | None = None
    unseen: int = 0  # How many characters of tool results were cut from the judge's prompt.


class Grade(NamedTuple):
    """The outcome of one answer, from all its checks and verdicts."""

    status: Status
    stage: Stage  # The step that decided it, or that went wrong.
    graded_by: str
    reason: str
    score: float = 0.0
    is_gap: bool = False  # An error only because the run has not got this far.
    failed: frozenset[str] = frozenset()  # The names of the checks that failed, with `rubric` for a criterion.


def needs_judge(checks: Sequence[Check]) -> bool:
    """Whether every free check passed. Anything less ends the case at no cost."""
    return all(check.status == "pass" for check in checks)


def goes_to_judge(case: Case, checks: Sequence[Check]) -> bool:
    """Whether to judge an answer. A known-failing case always is, or an excused check would hide a failing rubric."""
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
