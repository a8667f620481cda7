"""How many answers each human verdict stands for.

A queue holds every fail but only a sample of the passes, so a verdict must stand for the answers like it that nobody
saw. Each distinct answer enters `review_pool` once, with the first queue that could have drawn it. Those that entered
together with the same verdict form a stratum, whose size is shared among the ones reviewed. So the weights add up to
the number of answers however a review is cut short, and an answer that recurs for weeks still counts once.
An answer that a person picked is likely to be one that the judge got wrong, so as a rule it stands for itself alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tracegold.history.reviews import PoolRow

PASSES = 10  # How many passes a queue draws.
SMALLEST_SAMPLE = 5  # Fewer passes that a person picked are corrections, not a sample of their own.


def weigh(pool: Iterable[PoolRow]) -> dict[str, float]:
    """The weight of each subject that is in its stratum's sample. Any other stands for itself alone."""
    strata: dict[tuple[str, str], list[PoolRow]] = defaultdict(list)
    for row in pool:
        strata[row.week, row.verdict].append(row)
    samples = {key: _sample(rows) for key, rows in strata.items()}
    for week, verdict in strata:
        if verdict == "pass" and not samples[week, verdict]:
            samples[week, "fail"] = []  # Fails alone are corrections too: every one of them is in the queue.
    sizes = {key: len(samples[key]) + sum(not row.reviewed for row in rows) for key, rows in strata.items()}
    whole = Counter[str]()
    covered = Counter[str]()
    for (week, verdict), size in sizes.items():
        whole[verdict] += size
        if samples[week, verdict]:
            covered[verdict] += size
    weights = {}
    for (week, verdict), size in sizes.items():
        sample = samples[week, verdict]
        for subject in sample:
            # A stratum without a sample is spread over the others with its verdict.
            weights[subject] = round(size / len(sample) * whole[verdict] / covered[verdict], 6)
    return weights


def _sample(stratum: list[PoolRow]) -> list[str]:
    """The subjects that represent a stratum: those drawn, unless a person drew their own in place of the queue's."""
    drawn = [row.subject for row in stratum if row.drawn]
    reviewed = [row.subject for row in stratum if row.reviewed]
    own_draw = len(reviewed) >= SMALLEST_SAMPLE and len(drawn) < min(len(reviewed) / 2, PASSES)
    return reviewed if own_draw else drawn
