"""How a run stands when a command is done with it."""

from dataclasses import dataclass
from functools import cached_property

from tracegold.errors import FAILED, INCOMPLETE, OK, Postponed, Unavailable
from tracegold.history import results
from tracegold.history.db import value
from tracegold.history.results import Result
from tracegold.history.runs import Run


class Interrupted(Postponed):
    """Ctrl-C or SIGTERM."""


def is_unexcused_failure(result: Result) -> bool:
    """A failed result keeps its `known_failing` only if the mark covers that failure."""
    return result.status == "fail" and not result.known_failing


@dataclass(frozen=True)
class Outcome:
    run: Run
    results: list[Result]  # One for each case, with an error in each gap.
    stop: Unavailable | None = None

    @cached_property
    def closed(self) -> bool:
        return self.run.row.closed_at is not None

    @cached_property
    def recorded(self) -> list[Result]:
        """The results that have a row in the database, or will."""
        left_out = results.unjudged(self.run)
        return [result for result in self.results if result.case_id not in left_out]

    @property
    def pass_rate(self) -> float:
        return sum(result.passed for result in self.recorded) / max(len(self.recorded), 1)

    @property
    def below_the_gate(self) -> bool:
        return self.closed and self.pass_rate < (self.run.options.min_pass_rate or 0) - 1e-9

    @property
    def code(self) -> int:
        if not (self.closed or self.run.options.grade):  # Only answers were asked for.
            failed = value(self.run.db, "SELECT 1 FROM answers WHERE run_id = ? AND error IS NOT NULL", self.run.id)
            return INCOMPLETE if self.stop or failed else OK
        if self.below_the_gate or any(map(is_unexcused_failure, self.results)):
            return FAILED
        return INCOMPLETE if self.stop or any(result.errors for result in self.results) else OK

    @property
    def next_step(self) -> str | None:
        """What to type to go on."""
        if self.closed:
            ungraded = any(result.stage == "judge" for result in self.results if result.status == "error")
            return f"Grade the stored answers again with: tracegold grade {self.run.id}" if ungraded else None
        if self.run.unasked():
            return f"Go on with: tracegold run --resume {self.run.id}"
        resume = " (or: tracegold run --resume)" if self.run.options.grade else ""
        return f"Finish it with: tracegold grade {self.run.id}{resume}"
