"""Gathers the trend that `history` draws."""

from typing import NamedTuple

from tracegold.history import case_history, rot, timeline
from tracegold.history.db import Database

MOST_RUNS = 60


class Trend(NamedTuple):
    scope: str
    rates: list[float]  # Oldest first.
    unsteady: list[case_history.Steadiness]  # The least steady first.
    rot: list[rot.Flag]  # Of the newest run.


def gather(db: Database) -> Trend | None:
    """The pass rates of the main scope's last runs. None until a run has results."""
    scope = timeline.main_scope(db)
    if not scope:
        return None
    runs = timeline.trend(db, scope, MOST_RUNS)
    rates = [timeline.tally(db, run).pass_rate for run in runs]
    return Trend(scope, rates, case_history.least_steady(db, runs[-1]), rot.flags(db, runs[-1], None))
