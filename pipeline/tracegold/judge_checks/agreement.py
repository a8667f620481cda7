"""How well a judge's verdicts match weighted human ones."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from tracegold.history.stats import wilson

DRAWS = 4000


class Mark(NamedTuple):
    human: str
    judge: str  # pass, fail or error
    weight: float = 1.0


def measure(marks: Sequence[Mark]) -> dict[str, Any]:
    """A judge's error matches neither verdict, so it counts against every figure."""
    weights = {mark.weight for mark in marks}
    heaviest = max(weights) if len(weights) > 1 else None
    return {
        "agreed": sum(mark.judge == mark.human for mark in marks),
        "errors": sum(mark.judge == "error" for mark in marks),
        "agreement": _rate(marks, heaviest),
        "true_pass": _rate([mark for mark in marks if mark.human == "pass"], heaviest),
        "true_fail": _rate([mark for mark in marks if mark.human == "fail"], heaviest),
        "kappa": _kappa(marks),
    }


def effective_size(weights: Sequence[float]) -> float:
    """How many equal labels would be as informative as these (Kish)."""
    return sum(weights) ** 2 / sum(weight**2 for weight in weights)


def _rate(marks: Sequence[Mark], heaviest: float | None) -> dict[str, float] | None:
    if not marks:
        return None
    hits = [mark.weight for mark in marks if mark.judge == mark.human]
    misses = [mark.weight for mark in marks if mark.judge != mark.human]
    if heaviest:
        low, high = _least(hits, misses, heaviest), 1 - _least(misses, hits, heaviest)
    else:
        low, high = wilson(len(hits), len(marks))
    return {"rate": sum(hits) / (sum(hits) + sum(misses)), "low": low, "high": high}


def _least(hits: Sequence[float], misses: Sequence[float], heaviest: float) -> float:
    """The lower end of a 95% interval for the hits' share: Clopper and Pearson's, extended to weights.

    Theirs allows for one more miss than was seen. Here that miss has the heaviest weight of any label, because ten
    sampled passes without a false one do not show that two hundred hold none.
    """
    if not hits:
        return 0.0
    chance = random.Random(0)
    sides = [(effective_size(side), sum(side) / effective_size(side)) for side in (hits, [*misses, heaviest])]
    totals = ([chance.gammavariate(*side) for side in sides] for _ in range(DRAWS))
    return sorted(hit / (hit + miss) for hit, miss in totals)[DRAWS // 40]


def _kappa(marks: Sequence[Mark]) -> float | None:
    """Cohen's. It means nothing while the people have given only one verdict."""
    if len({mark.human for mark in marks}) < 2:
        return None
    total = sum(mark.weight for mark in marks)
    observed = sum(mark.weight for mark in marks if mark.judge == mark.human) / total
    by_chance = sum(
        sum(m.weight for m in marks if m.human == word) * sum(m.weight for m in marks if m.judge == word) / total**2
        for word in ("pass", "fail")
    )
    return (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
