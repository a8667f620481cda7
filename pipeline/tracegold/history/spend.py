"""What the agent and the judges have cost, by month and by run. A cost that is not known is never taken for 0."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tracegold.history.db import Database
from tracegold.history.judge_calls import JobId

# A call that was refused is not billed. Any other without a cost has no known price, or is still unanswered.
UNPRICED = "max(cost IS NULL AND (status != 'error' OR input_tokens IS NOT NULL))"


class Amount(NamedTuple):
    """Dollars. With `is_partial` they are the least that it can be, and None if no part is known."""

    dollars: float | None
    is_partial: bool


class Costs(NamedTuple):
    agent: Amount  # Every run's attempts: on any branch, failed ones, further tries and those of `baseline`.
    grading: Amount  # The judges, in runs and regrades.
    other_judging: Amount  # The judges, in calibrations, audits, strict and pairwise comparisons, and `promote`.

    @property
    def total(self) -> Amount:
        return add(self)


def add(amounts: Iterable[Amount]) -> Amount:
    parts = list(amounts)
    known = sum(part.dollars or 0 for part in parts)
    is_partial = any(part.is_partial for part in parts)
    return Amount(None if is_partial and not known else round(known, 9), is_partial)


def on_judging(db: Database, run_ids: Iterable[str]) -> Amount:
    """What the judges were paid in these runs."""
    sql = f"SELECT total(cost), {UNPRICED} FROM judge_calls WHERE job = ?"
    return add(Amount(*db.execute(sql, [run_id]).fetchone()) for run_id in run_ids)


def by_month(db: Database) -> dict[str, Costs]:
    """The costs of each month in UTC, such as `2027-01`, newest first. It is empty for a run without a date."""
    agent: dict[str, list[Amount]] = defaultdict(list)
    grading: dict[str, list[Amount]] = defaultdict(list)
    other: dict[str, list[Amount]] = defaultdict(list)
    # A run without answers asked nobody, unless it has results: then it was adopted, and its cost is unknown.
    sql = """SELECT coalesce(strftime('%Y-%m', runs.ran_at), ''), cost, cost IS NULL OR cost_is_partial
        FROM runs LEFT JOIN agent_spend USING (run_id)
        WHERE regrade_of IS NULL AND
            (attempts OR line != 'trial' AND EXISTS (SELECT 1 FROM results WHERE run_id = runs.run_id))"""
    for month, cost, is_partial in db.execute(sql):
        agent[month].append(Amount(cost, is_partial))
    sql = f"SELECT substr(sent_at, 1, 7) AS month, job, total(cost), {UNPRICED} FROM judge_calls GROUP BY job, month"
    for month, job, cost, is_partial in db.execute(sql):
        kind = grading if JobId.parse(job).command == "run" else other
        kind[month].append(Amount(cost, is_partial))
    months = sorted({*agent, *grading, *other}, reverse=True)
    return {month: Costs(add(agent[month]), add(grading[month]), add(other[month])) for month in months}


def in_all(months: Iterable[Costs]) -> Costs:
    return Costs(*map(add, zip(*months, strict=True)))
