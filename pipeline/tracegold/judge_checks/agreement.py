"""How well a judge's verdicts match weighted human ones."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tracegold.history.stats import wilson

DRAWS = 4000


class VerdictPair(NamedTuple):
    """A person's and a judge's verdict on one answer."""

    human: str
    judge: str  # pass, fail or error
    weight: float = 1.0


@dataclass(frozen=True)
class Rate:
    """A share, with its 95% interval."""

    rate: float
    low: float
    high: float


class Agreement(NamedTuple):
    agreed: int
    errors: int
    agreement: Rate
    true_pass: Rate | None  # None where people passed nothing.
    true_fail: Rate | None
    kappa: float | None


def measure(pairs: Sequence[VerdictPair]) -> Agreement:
    """Measure a judge on one pair or more. Its errors match neither verdict, so they count against every figure."""
    weights = {pair.weight for pair in pairs}
    heaviest = max(weights) if len(weights) > 1 else None
    passes = [pair for pair in pairs if pair.human == "pass"]
    fails = [pair for pair in pairs if pair.human == "fail"]
    return Agreement(
        agreed=sum(pair.judge == pair.human for pair in pairs),
        errors=sum(pair.judge == "error" for pair in pairs),
        agreement=_rate(pairs, heaviest),
        true_pass=_rate(passes, heaviest) if passes else None,
        true_fail=_rate(fails, heaviest) if fails else None,
        kappa=_kappa(pairs),
    )


def effective_size(weights: Sequence[float]) -> float:
    """How many equal labels would be as informative as these (Kish)."""
    return sum(weights) ** 2 / sum(weight**2 for weight in weights)


def _rate(pairs: Sequence[VerdictPair], heaviest: float | None) -> Rate:
    hits = [pair.weight for pair in pairs if pair.judge == pair.human]
    misses = [pair.weight for pair in pairs if pair.judge != pair.human]
    if heaviest:
        low = _lower_bound(hits, misses, heaviest)
        high = 1 - _lower_bound(misses, hits, heaviest)
    else:
        low, high = wilson(len(hits), len(pairs))
    return Rate(sum(hits) / (sum(hits) + sum(misses)), low, high)


def _lower_bound(hits: Sequence[float], misses: Sequence[float], heaviest: float) -> float:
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


def _kappa(pairs: Sequence[VerdictPair]) -> float | None:
    """Cohen's kappa, or None while the people have given only one verdict."""
    if len({pair.human for pair in pairs}) < 2:
        return None
    total = sum(pair.weight for pair in pairs)
    observed = sum(pair.weight for pair in pairs if pair.judge == pair.human) / total
    by_chance = 0.0
    for verdict in ("pass", "fail"):
        by_people = sum(pair.weight for pair in pairs if pair.human == verdict)
        by_judge = sum(pair.weight for pair in pairs if pair.judge == verdict)
        by_chance += by_people * by_judge / total**2
    return (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
