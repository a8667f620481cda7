"""The judges' verdicts that a person can review, the human verdicts, and the pool that weights them."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tracegold.history.db import Database, insert, update, value
from tracegold.history.rows import VerdictRow, select

if TYPE_CHECKING:
    from tracegold.records import Status


class PoolRow(NamedTuple):
    subject: str
    week: str
    verdict: str
    drawn: int
    reviewed: int


class AgreementRow(NamedTuple):
    """A row of the view `judge_agreement`."""

    rung: str
    model: str
    reviewed: int
    agreed: int
    agreement: float | None


class Dispute(NamedTuple):
    """A criterion on which a person and the ladder differed."""

    criterion: str
    reviewed: int
    disagreed: int
    cases: list[str]


def final_verdicts(db: Database, run_id: str, case_id: str | None = None) -> list[VerdictRow]:
    """The verdicts on which the ladder ended, in a run or one of its cases."""
    sql = """SELECT * FROM verdicts WHERE run_id = ?1 AND (?2 IS NULL OR case_id = ?2) AND decides
        ORDER BY case_id, attempt"""
    return list(select(db, VerdictRow, sql, run_id, case_id))


def final_verdicts_since(db: Database, since: str) -> list[VerdictRow]:
    """The passes and fails on which the ladder ended, newest first, in runs that no regrade has replaced."""
    sql = """SELECT verdicts.* FROM runs JOIN verdicts USING (run_id)
        WHERE ran_at >= ? AND superseded_by IS NULL AND decides AND verdict != 'error'
        ORDER BY ran_at DESC, case_id, attempt, criterion"""
    return list(select(db, VerdictRow, sql, since))


def copies_since(db: Database, subject: str, since: str) -> list[VerdictRow]:
    """One verdict for each time that this answer was judged."""
    sql = """SELECT verdicts.* FROM runs JOIN verdicts USING (run_id)
        WHERE ran_at >= ? AND subject = ? GROUP BY run_id, case_id, attempt"""
    return list(select(db, VerdictRow, sql, since, subject))


def human_verdicts(db: Database) -> list[VerdictRow]:
    """Every human verdict, the latest first, and each before its copies in later runs."""
    sql = "SELECT * FROM verdicts WHERE rung = 'human' ORDER BY given_at DESC, run_id, attempt"
    return list(select(db, VerdictRow, sql))


def reviewed_subjects(db: Database) -> set[str]:
    return {subject for (subject,) in db.execute("SELECT subject FROM verdicts WHERE rung = 'human'")}


def drawn_and_reviewed_since(db: Database, since: str) -> set[str]:
    """The subjects that a queue drew, and that were first reviewed at or after this time."""
    sql = """SELECT subject FROM review_pool JOIN verdicts USING (subject)
        WHERE drawn AND rung = 'human' GROUP BY subject HAVING min(given_at) >= ?"""
    return {subject for (subject,) in db.execute(sql, [since])}


def last_review_at(db: Database) -> str | None:
    moment: str | None = value(db, "SELECT max(given_at) FROM verdicts WHERE rung = 'human'")
    return moment


def has_unreviewed(db: Database, since: str) -> bool:
    """Whether any of `final_verdicts_since` is on an answer that nobody has reviewed."""
    sql = """SELECT 1 FROM runs JOIN verdicts USING (run_id)
        WHERE ran_at >= ? AND superseded_by IS NULL AND decides AND verdict != 'error'
            AND subject NOT IN (SELECT subject FROM verdicts WHERE rung = 'human') LIMIT 1"""
    return bool(value(db, sql, since))


def save_human_verdict(db: Database, copies: Iterable[VerdictRow], verdict: str, note: str, given_at: str) -> None:
    human = {"rung": "human", "model": "human", "verdict": verdict, "reason": note, "given_at": given_at}
    for copy in copies:
        key = {name: getattr(copy, name) for name in ("run_id", "case_id", "attempt", "criterion", "subject")}
        insert(db, "verdicts", key | human, on_conflict="REPLACE")


def delete_human_verdicts(db: Database, subject: str) -> list[VerdictRow]:
    """Delete the human verdicts on an answer in every run, and return them."""
    return list(
        select(db, VerdictRow, "DELETE FROM verdicts WHERE rung = 'human' AND subject = ? RETURNING *", subject)
    )


def set_weights(db: Database, weights: Mapping[str, float]) -> None:
    """Give the human verdicts on these subjects their weights, and all others a weight of 1."""
    db.execute("UPDATE verdicts SET weight = 1 WHERE rung = 'human'")
    db.executemany("UPDATE verdicts SET weight = ?2 WHERE rung = 'human' AND subject = ?1", weights.items())


def pool(db: Database) -> list[PoolRow]:
    sql = "SELECT *, subject IN (SELECT subject FROM verdicts WHERE rung = 'human') AS reviewed FROM review_pool"
    return list(select(db, PoolRow, sql))


def add_to_pool(db: Database, week: str, verdicts: Mapping[str, str]) -> None:
    """Add subjects with the ladder's verdicts. One already there moves only if undrawn and now judged otherwise."""
    db.executemany(
        """INSERT INTO review_pool (subject, week, verdict) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
        SET week = excluded.week, verdict = excluded.verdict WHERE verdict != excluded.verdict AND NOT drawn""",
        [(subject, week, verdict) for subject, verdict in verdicts.items()],
    )


def set_drawn(db: Database, subject: str, *, drawn: bool) -> None:
    update(db, "review_pool", {"subject": subject}, drawn=drawn)


def agreement(db: Database) -> list[AgreementRow]:
    return list(select(db, AgreementRow, "SELECT * FROM judge_agreement"))


def disputes(db: Database, since: str) -> list[Dispute]:
    """The criteria on which a review since this time differed from the ladder, the worst first."""
    sql = """SELECT criterion, count(*), sum(judge != human) AS disagreed,
            json_group_array(DISTINCT case_id) FILTER (WHERE judge != human)
        FROM (
            SELECT criterion, case_id, judge.verdict AS judge, human.verdict AS human, max(human.given_at)
            FROM verdicts AS human JOIN verdicts AS judge USING (run_id, case_id, attempt, criterion)
            WHERE human.rung = 'human' AND human.given_at >= ? AND judge.decides AND judge.verdict != 'error'
            GROUP BY human.subject)
        GROUP BY criterion HAVING disagreed ORDER BY disagreed DESC, criterion"""
    return [
        Dispute(criterion, reviewed, disagreed, json.loads(cases))
        for criterion, reviewed, disagreed, cases in db.execute(sql, [since])
    ]


def first_run_id(db: Database) -> str | None:
    run_id: str | None = value(db, "SELECT run_id FROM runs ORDER BY rowid LIMIT 1")
    return run_id


def newest_run_answering(db: Database, case_id: str) -> str | None:
    """The newest run that answered the case. A regrade counts once it has taken its parent's place."""
    sql = """SELECT run_id FROM runs JOIN answers USING (run_id) WHERE case_id = ?
        ORDER BY superseded_by IS NOT NULL OR regrade_of IS NOT NULL AND closed_at IS NULL, ran_at DESC LIMIT 1"""
    run_id: str | None = value(db, sql, case_id)
    return run_id


def has_answer(db: Database, run_id: str, case_id: str) -> bool:
    return bool(value(db, "SELECT 1 FROM answers WHERE run_id = ? AND case_id = ?", run_id, case_id))


def result_status(db: Database, run_id: str, case_id: str) -> "Status | None":
    """The case's status in `results`, which an open run does not have yet."""
    status: Status | None = value(db, "SELECT status FROM results WHERE run_id = ? AND case_id = ?", run_id, case_id)
    return status
