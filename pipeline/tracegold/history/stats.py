"""Statistics for a few dozen cases, where the normal approximation misleads. The unit is always the case."""

import random
from collections.abc import Iterable, Sequence
from math import comb, sqrt
from typing import NamedTuple, Protocol

Z = 1.959964  # 95%, two-sided.
ALPHA = 0.05


class Attempted(Protocol):
    """A result's counts of attempts."""

    @property
    def passes(self) -> int: ...
    @property
    def attempts(self) -> int: ...
    @property
    def extra_passes(self) -> int: ...
    @property
    def extra_attempts(self) -> int: ...


class Tries(NamedTuple):
    passes: int
    attempts: int

    @classmethod
    def planned(cls, row: Attempted) -> "Tries":
        """A result's attempts without those of --confirm, which only failing cases get."""
        return cls(row.passes - row.extra_passes, row.attempts - row.extra_attempts)


def wilson(passes: float, total: float) -> tuple[float, float]:
    """The 95% interval of a rate."""
    if not total:
        return 0.0, 1.0
    centre = (passes + Z**2 / 2) / (total + Z**2)
    half = Z * sqrt(passes * (total - passes) / total + Z**2 / 4) / (total + Z**2)
    return 0.0 if passes == 0 else centre - half, 1.0 if passes == total else centre + half


def pass_k(cases: Sequence[Tries], k: int) -> float:
    """The chance that k attempts at a case all pass, averaged over the cases. (c/n)^k would flatter."""
    return sum(comb(passes, k) / comb(attempts, k) for passes, attempts in cases) / len(cases)


def spread(groups: Sequence[tuple[float, float]], size: int) -> float:
    """The sample standard deviation of all the values in groups of one size, from each group's mean and deviation."""
    mean = sum(each for each, _ in groups) / len(groups)
    squares = sum((size - 1) * sd**2 + size * (each - mean) ** 2 for each, sd in groups)
    return sqrt(squares / (size * len(groups) - 1))


class Paired(NamedTuple):
    """The exact two-sided sign test on the cases that moved. With one attempt a case, it is McNemar's."""

    cases: int
    worse: int
    better: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Tries, Tries]]) -> "Paired":
        moves = []
        for case_id, before, after in pairs:
            attempts = min(before.attempts, after.attempts)
            moves.append(_thinned(after, attempts, case_id) - _thinned(before, attempts, case_id))
        return cls(len(moves), sum(move < 0 for move in moves), sum(move > 0 for move in moves))

    @property
    def p_value(self) -> float:
        moved = self.worse + self.better
        tail = term = 1
        for n in range(min(self.worse, self.better)):
            term = term * (moved - n) // (n + 1)
            tail += term
        return min(1.0, 2 * tail / (1 << moved))

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA


def _thinned(tries: Tries, attempts: int, seed: str) -> int:
    """The passes in a repeatable draw of so many attempts. A run with more attempts has more chances to slip."""
    if tries.attempts == attempts:
        return tries.passes
    return sum(drawn < tries.passes for drawn in random.Random(seed).sample(range(tries.attempts), attempts))
