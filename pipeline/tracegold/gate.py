"""Whether a case, or the whole set, is worse than its record. Pure: counts go in, and a decision comes out.

docs/gate.md explains the method. Check any change of a constant with benchmarks/noise.py.
"""

from collections.abc import Mapping
from functools import lru_cache
from math import exp, lgamma, log
from typing import Literal, NamedTuple

Outcome = Literal["pass", "flaky", "fail", "error"]

MOST_ATTEMPTS = 10
LEAST_BUDGET = 30  # Further tries in a run: this many, or twice the set.

# Passes and misses that every record starts with. They are fixed: a prior fitted to the set flatters it, since
# records leave out the runs that failed.
PRIOR_PASSES = 3.0
PRIOR_MISSES = 0.45

# One case: the odds that it now passes half as often as its record.
RECENT_RUNS = 30  # How many runs back the drop may have begun.
DECAY = 0.85  # The weight of each such beginning, against that of one run later.
STILL_BROKEN = 10.0  # The weight of a drop that an earlier FAIL has already shown.
FAIL_EARLY_ODDS = 3200
FAIL_EARLY_MISSES = 3
FAIL_ODDS = 800  # At the last attempt.
CLEARED_ODDS = 7

# The set: the odds that every case now passes four fifths as often.
SET_SHARE = 0.8
SET_FAIL_ODDS = 300
SET_CLEARED_ODDS = 1.5
SET_MOST_ODDS_A_CASE = 20  # So that one bad case cannot pass for a broad drop.
SET_LEAST_CASES = 3  # That missed.
LEAST_LOST = 3  # Cases. Losing fewer is never a sharp fall, however small the set.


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
        passes, attempts = self.older
        for run in self.recent:
            if not run.failed:
                passes += run.passes
                attempts += run.attempts
        return Fraction(passes, attempts)


class Evidence(NamedTuple):
    """A case's attempts in this run, and what they are held to."""

    record: TrackRecord = TrackRecord()
    passes: int = 0
    fails: int = 0
    errors: int = 0  # The agent's. Each is a miss.
    ungraded: int = 0  # A judge or a check erred. These say nothing of the agent.
    missing: int = 0  # First attempts that are still to be asked or judged.
    critical: bool = False  # It failed in a way that is never taken for a slip.
    excused: bool = False  # By known_failing.

    @property
    def fraction(self) -> Fraction:
        return Fraction(self.passes, self.passes + self.fails + self.errors)

    @property
    def is_incomplete(self) -> bool:
        return bool(self.ungraded or self.missing)


class CaseDecision(NamedTuple):
    outcome: Outcome  # If the case gets no further try.
    is_open: bool = False  # Further tries could change that.

    @property
    def unconfirmed(self) -> bool:
        return self.outcome == "fail" and self.is_open


class Decision(NamedTuple):
    cases: dict[str, CaseDecision]
    set_worse: bool
    try_again: list[str]  # The next round, within the budget. With none, the decision is final.


def decide(cases: Mapping[str, Evidence], *, confirm: bool = True, tries_used: int = 0) -> Decision:
    """Decide a run as it stands, and say which cases to try again. Without `confirm`, any failure is a FAIL."""
    if not confirm:
        return Decision({name: _decide_strictly(case) for name, case in cases.items()}, False, [])
    decided = {name: decide_case(case) for name, case in cases.items()}
    wanted = [name for name, case in cases.items() if decided[name].is_open and not case.is_incomplete]
    wanted.sort(key=lambda name: cases[name].passes > 0)  # Red ones first, in case the budget runs out.

    standing = {name: case for name, case in cases.items() if decided[name].outcome in ("pass", "flaky")}
    # Until all are judged, the failures of free checks would be too large a share.
    is_whole = not any(case.missing for case in cases.values())
    set_log_odds = _set_log_odds(standing) if is_whole else 0
    set_worse = set_log_odds > log(SET_FAIL_ODDS)
    is_red = set_worse or any(decided[name].outcome == "fail" and not cases[name].excused for name in cases)
    if not (wanted or is_red) and set_log_odds > log(SET_CLEARED_ODDS):
        wanted = _steadiest_half(standing)

    return Decision(decided, set_worse, wanted[: max(_budget(cases) - tries_used, 0)])


def sure_tries(
    cases: Mapping[str, Evidence], decided: Mapping[str, CaseDecision], used: Mapping[str, int]
) -> list[str]:
    """The cases that the rounds would try again whatever the others do, so that they need not wait for them.

    `used` is each case's further tries so far. The budget must cover as many for every case that may yet want any.
    """
    unsettled = {name for name, case in cases.items() if decided[name].is_open or case.is_incomplete or case.excused}
    left = _budget(cases) - sum(used[name] for name in cases if name not in unsettled)
    wanted = [name for name, case in cases.items() if decided[name].is_open and not case.is_incomplete]
    return [name for name in wanted if (used[name] + 1) * len(unsettled) <= left]


def _budget(cases: Mapping[str, Evidence]) -> int:
    return max(LEAST_BUDGET, 2 * len(cases))


def decide_case(case: Evidence) -> CaseDecision:
    """Hold one case to its record."""
    now = case.fraction
    if not now.misses:
        return CaseDecision("error" if case.is_incomplete else "pass")
    red: Outcome = "fail" if case.fails else "error"
    if case.critical or case.excused or not case.record.total.passes:
        return CaseDecision(red)

    odds = odds_of_drop(now, case.record)
    has_tries_left = now.attempts + case.ungraded < MOST_ATTEMPTS
    if now.misses >= FAIL_EARLY_MISSES and odds > (FAIL_EARLY_ODDS if has_tries_left else FAIL_ODDS):
        return CaseDecision(red)
    if not now.passes:
        return CaseDecision(red, is_open=has_tries_left)
    if case.is_incomplete:
        return CaseDecision("error")
    return CaseDecision("flaky", is_open=has_tries_left and odds > CLEARED_ODDS)


def _decide_strictly(case: Evidence) -> CaseDecision:
    """Any miss is red. A failure is unconfirmed if further tries might have cleared it."""
    held_to_record = decide_case(case)
    if case.fails:
        return CaseDecision("fail", is_open=held_to_record != CaseDecision("fail"))
    return CaseDecision("error" if case.errors else held_to_record.outcome)


def odds_of_drop(now: Fraction, record: TrackRecord) -> float:
    """How much likelier these attempts are if the case has halved than if it is as its record says.

    The drop may have begun in this run or in a recent one. Each such beginning moves the runs since then out of the
    record and into the evidence, and adds its own odds.
    """
    since = now
    before = record.total
    odds = _odds_of_halving(since, before)
    weight = 1.0
    for run in record.recent:
        if run.failed:
            odds += STILL_BROKEN * _odds_of_halving(since, before)
            break
        since = since.plus(run.fraction)
        before = before.minus(run.fraction)
        if not before.passes:
            break
        weight *= DECAY
        odds += weight * _odds_of_halving(since, before)
    if now.attempts > MOST_ATTEMPTS and now.passes / now.attempts < _chance(record.total):
        # A large --repeat can show a drop that is much smaller than a half.
        odds += _odds_of_chance((now.passes + 1) / (now.attempts + 2), now, record.total)
    return odds


def shows_drops(record: Fraction) -> bool:
    """Whether a record is long and steady enough that one pass in ten attempts would be a FAIL."""
    return _odds_of_halving(Fraction(1, MOST_ATTEMPTS), record) > FAIL_ODDS


def attempts_to_show_drops(record: Fraction) -> int | None:
    """How long a record must grow, at its present rate, to show drops. None if it is too unsteady for any length."""
    if record.attempts < MOST_ATTEMPTS:
        return MOST_ATTEMPTS
    longer = (length for length in (20, 30, 50) if length > record.attempts)
    return next((n for n in longer if shows_drops(Fraction(n * record.passes // record.attempts, n))), None)


def has_shrunk(before: int, size: int) -> bool:
    """Whether a set has lost most of its cases."""
    return before > 2 * size and before - size >= LEAST_LOST


def against_record(now: Fraction, record: Fraction | None) -> str:
    """Such as `0 of 4; usually 41 of 42`."""
    return f"{now}; usually {record}" if record and record.attempts else str(now)


def _set_log_odds(cases: Mapping[str, Evidence]) -> float:
    """The logarithm of the odds that these cases have all become a fifth worse. 0 if too few missed to say."""
    pairs = [(case.fraction, case.record.total) for case in cases.values()]
    recorded = [(now, record) for now, record in pairs if record.passes]
    if sum(now.misses > 0 for now, _ in recorded) < SET_LEAST_CASES:
        return 0
    return sum(
        min(log_likelihood(now, record, SET_SHARE) - log_likelihood(now, record), log(SET_MOST_ODDS_A_CASE))
        for now, record in recorded
    )


def _steadiest_half(cases: Mapping[str, Evidence]) -> list[str]:
    """The cases whose next attempt says most about the set: the least tried, and of those the steadiest."""
    ranks = {
        name: (case.fraction.attempts, -_chance(case.record.total))
        for name, case in cases.items()
        if case.record.total.passes and case.fraction.attempts < MOST_ATTEMPTS
    }
    return sorted(ranks, key=ranks.__getitem__)[: max(len(ranks) // 2, 1)]


def _chance(record: Fraction) -> float:
    """The chance that the next attempt passes."""
    return (record.passes + PRIOR_PASSES) / (record.attempts + PRIOR_PASSES + PRIOR_MISSES)


@lru_cache(maxsize=100_000)
def _odds_of_halving(seen: Fraction, record: Fraction) -> float:
    return _odds_of_chance(_chance(record) / 2, seen, record)


def _odds_of_chance(chance: float, seen: Fraction, record: Fraction) -> float:
    """How much likelier these attempts are at this chance of passing than by the record."""
    log_odds = seen.passes * log(chance) + seen.misses * log(1 - chance) - log_likelihood(seen, record)
    return exp(min(log_odds, 100))  # Far past every threshold, and short of an overflow.


@lru_cache(maxsize=100_000)
def log_likelihood(seen: Fraction, record: Fraction, share: float = 1) -> float:
    """The beta-binomial likelihood of these attempts, for a case that keeps this share of its record's passes."""
    passes = (record.passes + PRIOR_PASSES) * share
    misses = record.attempts + PRIOR_PASSES + PRIOR_MISSES - passes
    return _log_beta(passes + seen.passes, misses + seen.misses) - _log_beta(passes, misses)


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)
