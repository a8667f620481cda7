"""The SQL of `compare`: the answers that the history has of a version, and the outcomes of its own two runs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tracegold.gate import Outcome
from tracegold.history.db import Database, transaction, update
from tracegold.history.rows import select


class KnownAnswer(NamedTuple):
    """Where an answer is stored, and what it cost."""

    run_id: str
    case_id: str
    attempt: int
    cost: float | None
    cost_is_partial: bool


def known_answers(
    db: Database, commit: str, agent_hash: str, hashes: Mapping[str, str], since: str
) -> dict[str, list[KnownAnswer]]:
    """The answers that a clean checkout of a commit gave to these forms of the cases, newest run first.

    Left out are copies, which have no trace, and a case's answers in a run where the agent erred on it.
    """
    sql = """SELECT run_id, case_id, attempt, cost, cost_is_partial, case_hash
        FROM runs CROSS JOIN run_cases USING (run_id) CROSS JOIN stored_answers AS answers USING (run_id, case_id)
        WHERE instr(?1, runs.git_sha) = 1 AND (cases_sha = ?1 OR line = 'trial') AND agent_hash = ?2 AND ran_at >= ?3
            AND NOT dirty AND regrade_of IS NULL AND trace_id IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM stored_answers AS other
                WHERE other.run_id = answers.run_id AND other.case_id = answers.case_id AND other.error IS NOT NULL)
        ORDER BY runs.ordinal DESC, attempt"""
    found = defaultdict(list)
    for *columns, case_hash in db.execute(sql, [commit, agent_hash, since]):
        answer = KnownAnswer(*columns)
        if hashes.get(answer.case_id) == case_hash:
            found[answer.case_id].append(answer)
    return found


def first_answers(db: Database, run_id: str, repeat: int) -> list[KnownAnswer]:
    """The first attempts that a run asked for itself."""
    sql = "SELECT * FROM stored_answers WHERE run_id = ? AND attempt <= ? AND trace_id IS NOT NULL"
    return list(select(db, KnownAnswer, sql, run_id, repeat))


def set_outcomes(db: Database, run_id: str, outcomes: Mapping[str, tuple[Outcome, bool]]) -> None:
    """Store each case's outcome, and whether it is unconfirmed, as held to the other side instead of its record."""
    with transaction(db):
        for case_id, (outcome, unconfirmed) in outcomes.items():
            columns = {"outcome": outcome, "unconfirmed": unconfirmed, "record_passes": None, "record_attempts": None}
            update(db, "results", {"run_id": run_id, "case_id": case_id}, **columns)
