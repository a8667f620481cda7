"""Whether version B is worse than version A. Pure: each side is held to the other's attempts, as to a record.

docs/compare.md explains the method. Check any change of a constant with benchmarks/revisions.py.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tracegold import gate
from tracegold.gate import Fraction, Outcome, TrackRecord
from tracegold.history.stats import Paired

Mark = Literal["pass", "fail", "error", "ungraded"]  # An error is the agent's. A judge or a check leaves it ungraded.
Group = Literal["broken", "still_failing", "flaky", "errored", "fixed"]

# The attempts a side after each round. The rounds grow, since each may cost a start of the agent.
ROUNDS = (2, 4, 7, gate.MOST_ATTEMPTS)
BOTH_FAIL = 4  # Attempts a side with no pass, after which a case is taken to fail on both.
SET_P_VALUE = 0.02  # Two-sided, so a drop this clear comes by chance under 1 time in 100.


class SideAttempts(NamedTuple):
    """One case's attempts on one side, in order."""

    marks: tuple[Mark, ...] = ()
    critical: bool = False  # One failed in a way that is never taken for a slip.
    excused: bool = False  # By known_failing.

    @property
    def fraction(self) -> Fraction:
        return Fraction(self.marks.count("pass"), len(self.marks) - self.marks.count("ungraded"))

    @property
    def red(self) -> Outcome:
        return "fail" if "fail" in self.marks else "error"

    @property
    def outcome(self) -> Outcome:
        """What its own attempts show."""
        if "ungraded" in self.marks or not self.marks:
            return "error"
        if self.critical or not self.fraction.passes:
            return self.red
        return "flaky" if self.fraction.misses else "pass"


class CasePair(NamedTuple):
    a: SideAttempts
    b: SideAttempts


class PairDecision(NamedTuple):
    """What a case is called if it gets no further try."""

    group: Group | None  # None if B passed, and A is no worse.
    a: Outcome
    b: Outcome
    is_open: bool = False  # Further tries could change that.


class SetDecision(NamedTuple):
    cases: dict[str, PairDecision]
    set_worse: bool
    paired: Paired  # Of the pairs of attempts, in the cases that neither broke nor were fixed.
    try_again: dict[str, int]  # The attempts that each side should have after the next round. With none, it is final.


def decide(cases: Mapping[str, CasePair], repeat: int = 1) -> SetDecision:
    """Decide a comparison as it stands. Each side has the gate's budget of further tries."""
    decided = {name: decide_pair(pair) for name, pair in cases.items()}
    standing = [pair for name, pair in cases.items() if decided[name].group in (None, "flaky", "still_failing")]
    paired = _paired(standing)
    missed = sum(pair.b.fraction.misses > pair.a.fraction.misses for pair in standing)
    set_worse = missed >= gate.SET_LEAST_CASES and paired.worse > paired.better and paired.p_value < SET_P_VALUE

    budget = max(gate.LEAST_BUDGET, 2 * len(cases)) - sum(len(pair.b.marks) - repeat for pair in cases.values())
    wanted = [name for name in cases if decided[name].is_open]
    wanted.sort(key=lambda name: decided[name].group != "broken")  # Red ones first, in case the budget runs out.
    try_again = {}
    for name in wanted:
        had = len(cases[name].b.marks)
        target = next(size for size in ROUNDS if size > had)
        if target - had <= budget:
            budget -= target - had
            try_again[name] = target
    return SetDecision(decided, set_worse, paired, try_again)


def decide_pair(pair: CasePair) -> PairDecision:
    """Hold each side of one case to the other."""
    a, b = pair
    if not (a.marks and b.marks) or "ungraded" in a.marks + b.marks:
        return PairDecision("errored", a.outcome, b.outcome)
    if not (a.fraction.misses or b.fraction.misses):
        return PairDecision(None, "pass", "pass")
    has_tries_left = len(b.marks) < gate.MOST_ATTEMPTS
    if not (a.fraction.passes or b.fraction.passes):
        is_open = len(b.marks) < BOTH_FAIL and not b.excused
        if b.critical and not a.critical and not b.excused:
            return PairDecision("broken", a.red, "fail", has_tries_left)
        return PairDecision("still_failing" if a.red == b.red == "fail" else "errored", a.red, b.red, is_open)

    if _has_dropped(b.fraction, a.fraction):
        return PairDecision("broken" if b.red == "fail" else "errored", a.outcome, b.red)
    if b.critical and not a.critical:  # It stands, unless A does the same.
        return PairDecision("broken", a.outcome, "fail", has_tries_left)
    if _has_dropped(a.fraction, b.fraction) and not b.critical:
        return PairDecision("fixed", a.red, b.outcome)
    is_open = has_tries_left and not (_is_cleared(b.fraction, a.fraction) and _is_cleared(a.fraction, b.fraction))
    return PairDecision(_undecided_group(pair, is_open=is_open), a.outcome, b.outcome, is_open)


def _undecided_group(pair: CasePair, *, is_open: bool) -> Group | None:
    """The group of a case on which neither side is clearly worse."""
    a, b = pair
    if b.outcome == "error":
        return "errored"
    if not b.fraction.passes:  # As in the gate, a failure that could not be tried again is red.
        return "broken" if is_open and _mostly_passes(a.fraction) else "still_failing"
    if b.critical:
        return "still_failing"
    if not a.fraction.passes and _mostly_passes(b.fraction):
        return "fixed"
    return "flaky" if b.fraction.misses else None


def _mostly_passes(seen: Fraction) -> bool:
    return seen.passes >= seen.misses


def _has_dropped(now: Fraction, other: Fraction) -> bool:
    """Whether one side is clearly worse than the other: by the gate's odds, or with no pass in ten attempts."""
    if not now.passes and now.attempts >= gate.MOST_ATTEMPTS and _mostly_passes(other):
        return True
    is_lower = now.passes * other.attempts < other.passes * now.attempts
    return is_lower and now.misses >= gate.FAIL_EARLY_MISSES and _odds(now, other) > gate.FAIL_ODDS


def _is_cleared(now: Fraction, other: Fraction) -> bool:
    return bool(now.passes) and (now.misses <= other.misses or _odds(now, other) <= gate.CLEARED_ODDS)


def _odds(now: Fraction, other: Fraction) -> float:
    return gate.odds_of_drop(now, TrackRecord(other))


def _paired(cases: list[CasePair]) -> Paired:
    """Count the pairs of attempts in which just one side passed. If the sides are equal, each is a fair coin."""
    marks = [(a == "pass", b == "pass") for case in cases for a, b in zip(case.a.marks, case.b.marks, strict=False)]
    return Paired(len(marks), marks.count((True, False)), marks.count((False, True)))
