"""The runs that the report's trend draws, one a night in most projects: what the gate said in each, and what moved."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracegold.gate import has_shrunk
from tracegold.history import compare, spend, timeline
from tracegold.history.db import Database, value
from tracegold.history.rows import ResultRow, RunRow, Scope, select


class Latency(NamedTuple):
    """The seconds that a run's cases took."""

    median: float
    slow: float  # The 95th percentile.


class FullRun(NamedTuple):
    tally: timeline.Tally
    misses: list[ResultRow]  # The new FAILs, the other FAILs, the ERRORs and the FLAKY cases, in that order.
    newly_failing: set[str]
    no_longer_failing: list[str]
    moves: dict[str, compare.Move]  # Since the run before.
    shrunk_from: int | None  # How many cases the run before or the baseline file had, if most of them are gone.
    latency: Latency | None
    judge_cost: spend.Amount

    @property
    def run(self) -> RunRow:
        return self.tally.run

    @property
    def failing(self) -> list[ResultRow]:
        return [result for result in self.misses if result.trips_gate]

    @property
    def missed_floor(self) -> float | None:
        """The run's --min-pass-rate, if it fell below it."""
        floor: float = json.loads(self.run.options).get("min_pass_rate") or 0
        return floor if self.tally.pass_rate < floor - 1e-9 else None


def gather(db: Database, runs: Sequence[RunRow]) -> Iterator[FullRun]:
    """Describe runs of one scope, which are given oldest first."""
    previous: RunRow | None = None
    was_failing: set[str] = set()
    for run in runs:
        sql = "SELECT * FROM results WHERE run_id = ? AND outcome != 'pass'"
        misses = list(select(db, ResultRow, sql, run.run_id))
        failing = {result.case_id for result in misses if result.outcome == "fail"}
        failing |= was_failing & {result.case_id for result in misses if result.outcome == "error"}
        new = failing - was_failing
        misses.sort(key=lambda result: (result.case_id not in new, result.urgency, result.case_id))
        yield FullRun(
            tally=timeline.tally(db, run),
            misses=misses,
            newly_failing=new,
            no_longer_failing=sorted(was_failing - failing),
            moves=dict(compare.moves_between(db, previous, run)) if previous else {},
            shrunk_from=_shrunk_from(db, previous, run),
            latency=_latency(db, run),
            judge_cost=spend.on_judging(db, timeline.regrade_chain(db, run)),
        )
        previous = run
        was_failing = failing


def _shrunk_from(db: Database, previous: RunRow | None, run: RunRow) -> int | None:
    sql = "SELECT count(*) FROM run_cases WHERE run_id = ?"
    before: int = max(value(db, sql, previous.run_id) if previous else 0, run.baseline_cases)
    size = value(db, sql, run.run_id)  # 0 for an adopted run, which may have been a selection.
    return before if size and Scope.parse(run.scope).is_whole and has_shrunk(before, size) else None


def _latency(db: Database, run: RunRow) -> Latency | None:
    times = timeline.latencies(db, run.run_id)
    return Latency(*(times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.95))) if times else None
