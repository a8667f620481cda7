"""Whether a case, or the whole set, is worse than its record. Pure: counts go in, and a decision comes out."""

from typing import Literal, NamedTuple

Outcome = Literal["pass", "flaky", "fail", "error"]

RECENT_RUNS = 30  # How many runs back a drop may have begun.


class Fraction(NamedTuple):
    passes: int = 0
    attempts: int = 0

    @property
    def misses(self) -> int:
        return self.attempts - self.passes

    def plus(self, other: "Fraction") -> "Fraction":
        return Fraction(self.passes + other.passes, self.attempts + other.attempts)

    def minus(self, other: "Fraction") -> "Fraction":
        return Fraction(self.passes - other.passes, self.attempts - other.attempts)

    def __str__(self) -> str:
        return f"{self.passes:,} of {self.attempts:,}"


class PastRun(NamedTuple):
    """A case's attempts in one earlier run, and whether the gate called it FAIL."""

    passes: int
    attempts: int
    failed: bool = False

    @property
    def fraction(self) -> Fraction:
        return Fraction(self.passes, self.attempts)


class TrackRecord(NamedTuple):
    """What a case has done in its present form."""

    older: Fraction = Fraction()
    recent: tuple[PastRun, ...] = ()  # Newest first, and at most RECENT_RUNS.

    @property
    def total(self) -> Fraction:
        """The record that the case is held to. Runs in which it was FAIL are no part of it."""
        counted = [self.older, *(run.fraction for run in self.recent if not run.failed)]
        return Fraction(sum(each.passes for each in counted), sum(each.attempts for each in counted))
