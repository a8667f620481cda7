"""The week's review: which answers a person sees, and what their verdicts weigh.

A queue holds every fail but only a sample of the passes, so a verdict must stand for the answers like it that nobody
saw. Each distinct answer enters `review_pool` once, with the first queue that could have drawn it. Those that entered
together with the same verdict form a stratum, whose size is shared among the ones reviewed. So the weights add up to
the number of answers however a review is cut short, and an answer that recurs for weeks still counts once.
An answer that a person picked is likely to be one that the judge got wrong, so as a rule it stands for itself alone.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.history import results
from tracegold.history.db import Database, insert, transaction, update, value
from tracegold.history.runs import Run
from tracegold.history.timeline import find_run
from tracegold.judge_checks.status import WEEK
from tracegold.judge_checks.stored import STANDING, Judged, by_subject
from tracegold.util import clock, jsontext
from tracegold.util.text import one_line

PASSES = 10
SMALLEST_SAMPLE = 5  # Fewer passes that a person picked are corrections, not a sample of their own.


class Queue:
    """`waiting` holds each answer to review with its repeats, in an order that does not give the verdicts away."""

    def __init__(self, db: Database, since: timedelta = WEEK) -> None:
        now = datetime.now(UTC)
        self.db = db
        self.week = f"{now:%G-W%V}"
        self.pool = by_subject(db, db.execute(STANDING, [clock.stamp(now - since)]))
        self.reviewed = {subject for (subject,) in db.execute("SELECT subject FROM verdicts WHERE rung = 'human'")}
        # The lots stay the same all week, so a review that is taken up again goes on with the same sample.
        self._seed = [self.week, value(db, "SELECT run_id FROM runs ORDER BY rowid LIMIT 1")]
        self.drawn = self._draw(monday=f"{now - timedelta(days=now.weekday()):%F}") - self.reviewed
        order = sorted(self.drawn, key=lambda subject: jsontext.digest([self._seed, "order", subject]))
        self.waiting = [self.pool[subject] for subject in order]

    def _draw(self, monday: str) -> set[str]:
        """Every fail and a sample of the passes. What this week's queue has already had reviewed keeps its lot."""
        sql = """SELECT subject FROM review_pool JOIN verdicts USING (subject)
            WHERE drawn AND rung = 'human' GROUP BY subject HAVING min(given_at) >= ?"""
        settled = self.reviewed - {subject for (subject,) in self.db.execute(sql, [monday])}
        subjects = self.pool.keys() - settled
        fails = {subject for subject in subjects if self.pool[subject][0].verdict == "fail"}
        passes = sorted(subjects - fails, key=lambda subject: jsontext.digest([self._seed, "draw", subject]))
        return fails | set(passes[:PASSES])

    def save(self, same: Sequence[Judged], verdict: str, note: str = "") -> None:
        """Record a person's verdict on these copies of one answer, and on any in later runs. Their rows are updated."""
        db = self.db
        subject = same[0].subject
        row = {"rung": "human", "model": "human", "verdict": verdict, "reason": note, "subject": subject}
        with transaction(db):
            if subject in self.pool:
                self._enter_pool()
            if subject in self.drawn:
                update(db, "review_pool", {"subject": subject}, drawn=1)
            row["given_at"] = clock.stamp()
            copies = _with_later_copies(db, same)
            for item in copies:
                insert(db, "verdicts", item.place | row, on_conflict="REPLACE")
            self._update_results(copies)

    def undo(self, same: Sequence[Judged]) -> None:
        """Take back the verdict on this answer, in every run that has it."""
        subject = same[0].subject
        with transaction(self.db):
            sql = "DELETE FROM verdicts WHERE rung = 'human' AND subject = ? RETURNING *"
            copies = [Judged(self.db, row) for row in self.db.execute(sql, [subject])]
            update(self.db, "review_pool", {"subject": subject}, drawn=0)
            self._update_results(copies)

    def _enter_pool(self) -> None:
        """Add the unreviewed answers to `review_pool`. One whose judges have changed their minds moves stratum."""
        queue = f"{self.week} {next(iter(self.pool.values()))[0].run_id}"  # A newer run makes it another queue.
        self.db.executemany(
            """INSERT INTO review_pool (subject, week, verdict) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
            SET week = excluded.week, verdict = excluded.verdict WHERE verdict != excluded.verdict AND NOT drawn""",
            [(subject, queue, same[0].verdict) for subject, same in self.pool.items() if subject not in self.reviewed],
        )

    def _update_results(self, same: Sequence[Judged]) -> None:
        _reweigh(self.db)
        for run_id, case_id in {(item.run_id, item.case_id) for item in same}:
            results.rework(Run(self.db, run_id), case_id)


def _with_later_copies(db: Database, same: Sequence[Judged]) -> list[Judged]:
    """Every judged copy of the answer, from the earliest of these runs on. `Run.apply_reviews` covers runs to come."""
    named = [Run(db, run_id) for run_id in {item.run_id for item in same}]
    since = min(run.row.ran_at for run in named + [run.standing() for run in named])
    sql = """SELECT verdicts.* FROM runs JOIN verdicts USING (run_id)
        WHERE ran_at >= ? AND subject = ? GROUP BY run_id, case_id, attempt"""
    return [Judged(db, row) for row in db.execute(sql, [since, same[0].subject])]


def _reweigh(db: Database) -> None:
    """Set the weight of every human verdict, as the module's docstring describes."""
    strata: dict[tuple[str, str], list[sqlite3.Row]] = defaultdict(list)
    sql = "SELECT *, subject IN (SELECT subject FROM verdicts WHERE rung = 'human') AS reviewed FROM review_pool"
    for row in db.execute(sql):
        strata[row["week"], row["verdict"]].append(row)
    samples = {key: _sample(rows) for key, rows in strata.items()}
    for week, verdict in strata:
        if verdict == "pass" and not samples[week, verdict]:
            samples[week, "fail"] = []  # Fails alone are corrections too: every one of them is in the queue.
    sizes = {key: len(samples[key]) + sum(not row["reviewed"] for row in rows) for key, rows in strata.items()}
    whole = Counter[str]()
    covered = Counter[str]()
    for (week, verdict), size in sizes.items():
        whole[verdict] += size
        if samples[week, verdict]:
            covered[verdict] += size
    db.execute("UPDATE verdicts SET weight = 1 WHERE rung = 'human'")
    for (week, verdict), size in sizes.items():
        sample = samples[week, verdict]
        for subject in sample:
            # A stratum without a sample is spread over the others with its verdict.
            weight = round(size / len(sample) * whole[verdict] / covered[verdict], 6)
            db.execute("UPDATE verdicts SET weight = ? WHERE rung = 'human' AND subject = ?", [weight, subject])


def _sample(stratum: list[sqlite3.Row]) -> list[str]:
    """The verdicts that speak for a stratum: those drawn, unless a person drew their own in place of the queue's."""
    drawn = [row["subject"] for row in stratum if row["drawn"]]
    reviewed = [row["subject"] for row in stratum if row["reviewed"]]
    own_draw = len(reviewed) >= SMALLEST_SAMPLE and len(drawn) < min(len(reviewed) / 2, PASSES)
    return reviewed if own_draw else drawn


def pick(db: Database, case_id: str, reference: str | None, attempt: int | None, criterion: str | None) -> list[Judged]:
    """Find the one answer that `review CASE` means. Returns its copies among the case's attempts."""
    run_id = find_run(db, reference)["run_id"] if reference else _newest_run(db, case_id)
    rows = db.execute("SELECT * FROM verdicts WHERE run_id = ? AND case_id = ? AND decides", [run_id, case_id])
    judged = [Judged(db, row) for row in rows]
    if not judged:
        raise Problem(_why_not(db, run_id, case_id))
    wanted = _criterion(next(case for case in Run(db, run_id).cases if case.id == case_id), criterion)
    judged = [item for item in judged if item.criterion == wanted]
    subjects = {item.subject for item in judged if attempt in (None, item.attempt)}
    if len(subjects) != 1:
        attempts = ", ".join(str(item.attempt) for item in judged) or "none yet"
        raise Problem(f"a verdict is on one answer to {case_id}. Choose it with --attempt; judged were: {attempts}.")
    return [item for item in judged if item.subject in subjects]


def _criterion(case: Case, named: str | None) -> str:
    """Find a criterion by its number or its text. A lone one needs neither."""
    if named is None and len(case.criteria) == 1:
        return case.criteria[0]
    numbered = {str(number): text for number, text in enumerate(case.criteria, 1)}
    wanted = numbered.get(named or "", named or "")
    if wanted not in case.criteria:
        choices = "".join(f"\n  {number}  {one_line(text)}" for number, text in numbered.items())
        raise Problem(f"a verdict is on one criterion of {case.id}. Give its number with --criterion:{choices}")
    return wanted


def _newest_run(db: Database, case_id: str) -> str:
    """The newest run that answered the case. A regrade counts once it has taken its parent's place."""
    sql = """SELECT run_id FROM runs JOIN answers USING (run_id) WHERE case_id = ?
        ORDER BY superseded_by IS NOT NULL OR regrade_of IS NOT NULL AND closed_at IS NULL, ran_at DESC LIMIT 1"""
    if run_id := value(db, sql, case_id):
        return str(run_id)
    raise Problem(f"no run has an answer to the case {case_id!r}. `tracegold review --json` lists what is waiting.")


def _why_not(db: Database, run_id: str, case_id: str) -> str:
    if not value(db, "SELECT 1 FROM answers WHERE run_id = ? AND case_id = ?", run_id, case_id):
        return f"run {run_id} has no answer to the case {case_id!r}. Leave out --run to take its newest."
    result = next(result for result in results.work_out(Run(db, run_id)) if result.case_id == case_id)
    return (
        f"no judge graded {case_id} in run {run_id} ({result.status}: {one_line(result.reason)}). A human verdict "
        "never overrides an agent error or a free check. Fix the agent or the case, or name another run with --run."
    )


def disputed(db: Database) -> list[dict[str, Any]]:
    """The criteria on which a person and the ladder differed in the last week, the worst first."""
    rows = db.execute(
        """SELECT criterion, count(*) AS reviewed, sum(judge != human) AS disagreed,
            json_group_array(DISTINCT case_id) FILTER (WHERE judge != human) AS cases
        FROM (
            SELECT criterion, case_id, judge.verdict AS judge, human.verdict AS human, max(human.given_at)
            FROM verdicts AS human JOIN verdicts AS judge USING (run_id, case_id, attempt, criterion)
            WHERE human.rung = 'human' AND human.given_at >= ? AND judge.decides AND judge.verdict != 'error'
            GROUP BY human.subject)
        GROUP BY criterion HAVING disagreed ORDER BY disagreed DESC, criterion""",
        [clock.stamp(datetime.now(UTC) - WEEK)],
    )
    return [dict(row) | {"cases": jsontext.loads(row["cases"])} for row in rows]
