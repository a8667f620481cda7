"""What the agent's answers used and cost. Only the run that asked for an answer holds its usage, never a regrade."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from tracegold.history.db import Database, update, value
from tracegold.history.rows import select

RECENT_RUNS = 10  # How far back an estimate looks.
StoredUsage = list[dict[str, Any]]  # As `records.Usage` dumps it.


class AgentBill(NamedTuple):
    """Sums over a run's attempts, failed ones and further tries included. None where nothing is known."""

    attempts: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    cost_is_partial: bool  # Some of the work has no known cost, so `cost` is the least that it can be.


NO_BILL = AgentBill(0, None, None, None, cost_is_partial=False)


class UnpricedAnswer(NamedTuple):
    case_id: str
    attempt: int
    model: str | None
    usage: StoredUsage


class UsualAttempts(NamedTuple):
    """Means over a case's recent runs. None where they show nothing."""

    further_tries: float | None  # In one run.
    cost: float | None  # Of one attempt.


def columns(usage: StoredUsage) -> dict[str, Any]:
    """The columns of `answers` for this usage."""

    def total(name: str) -> Any:
        known = [item[name] for item in usage if item[name] is not None]
        return round(sum(known), 12) if known else None

    row = {name: total(name) for name in ("input_tokens", "output_tokens", "cost")}
    row["cost_is_partial"] = row["cost"] is not None and any(item["cost"] is None for item in usage)
    return row | {"usage": json.dumps(usage) if usage else None}


def unpriced(db: Database, run_id: str) -> Iterator[UnpricedAnswer]:
    """The run's answers that have tokens, and lack some or all of their cost."""
    sql = """SELECT case_id, attempt, model, usage FROM answers
        WHERE run_id = ? AND input_tokens IS NOT NULL AND (cost IS NULL OR cost_is_partial)"""
    for case_id, attempt, model, usage in db.execute(sql, [run_id]).fetchall():
        yield UnpricedAnswer(case_id, attempt, model, json.loads(usage))


def save(db: Database, run_id: str, answer: UnpricedAnswer, usage: StoredUsage) -> None:
    update(db, "answers", {"run_id": run_id, "case_id": answer.case_id, "attempt": answer.attempt}, **columns(usage))


def of_run(db: Database, run_id: str) -> AgentBill:
    """The bill for a run's answers. A regrade's is that of the run that asked for them."""
    bill = next(select(db, AgentBill, "SELECT * FROM agent_spend WHERE run_id = ?", _asked_in(db, run_id)), NO_BILL)
    return bill._replace(cost_is_partial=bool(bill.cost_is_partial))


def of_case(db: Database, run_id: str, case_id: str) -> AgentBill:
    """One case's share of `of_run`."""
    sql = """SELECT count(*) AS attempts, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
            round(sum(cost), 9) AS cost, count(cost) > 0 AND max(cost IS NULL OR cost_is_partial) AS cost_is_partial
        FROM answers WHERE run_id = ? AND case_id = ?"""
    bill = next(select(db, AgentBill, sql, _asked_in(db, run_id), case_id))
    return bill._replace(cost_is_partial=bool(bill.cost_is_partial))


def _asked_in(db: Database, run_id: str) -> str:
    while parent := value(db, "SELECT regrade_of FROM runs WHERE run_id = ?", run_id):
        run_id = parent
    return run_id


def usual_attempts(db: Database, case_id: str) -> UsualAttempts:
    """What the case took in its last few runs."""
    sql = """WITH recent AS (
            SELECT run_id, extra_attempts, options FROM results JOIN runs USING (run_id)
            WHERE case_id = ?1 AND regrade_of IS NULL ORDER BY results.ordinal DESC LIMIT ?2
        )
        SELECT (SELECT avg(extra_attempts) FROM recent WHERE json_extract(options, '$.confirm')) AS further_tries,
            (SELECT avg(cost) FROM answers
             WHERE run_id IN (SELECT run_id FROM recent) AND case_id = ?1 AND NOT cost_is_partial) AS cost"""
    return next(select(db, UsualAttempts, sql, case_id, RECENT_RUNS))
