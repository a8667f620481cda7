"""Carry people's verdicts into a run that has the same answers."""

from tracegold.cases.model import Case
from tracegold.cases.question import Question, conversation
from tracegold.history import evidence
from tracegold.history.db import Database, insert
from tracegold.history.rows import VerdictRow, select
from tracegold.history.runs import Run


def apply(run: Run) -> None:
    """Copy in the latest human verdict on each of a run's answers, whichever run it was given in.

    A pass holds only for the very answer that was reviewed. A fail holds while the text and the calls are the same,
    even if a tool returned something else, such as the time.
    """
    if not (run.options.judge and any(case.criteria for case in run.cases)):
        return
    reviews = _reviews(run.db)
    reviewed = {review.criterion for review in reviews.values()}
    cases = {case.id: case for case in run.cases if reviewed.intersection(case.criteria)}
    with_fails = {review.case_id for review in reviews.values() if review.verdict == "fail"} & cases.keys()
    by_conduct = {question_of(run.db, row).conduct: row for row in reviews.values() if row.case_id in with_fails}
    for case_id, attempt in run.answered():
        for question in run.questions(cases[case_id], attempt) if case_id in cases else []:
            alike = by_conduct.get(question.conduct)
            review = alike if alike and alike.verdict == "fail" else reviews.get(question.subject)
            if review:
                copy = review._replace(run_id=run.id, case_id=case_id, attempt=attempt)
                insert(run.db, "verdicts", copy._asdict(), on_conflict="REPLACE")


def _reviews(db: Database) -> dict[str, VerdictRow]:
    """The latest human verdict on each subject, the oldest first."""
    sql = "SELECT *, max(given_at) FROM verdicts WHERE rung = 'human' GROUP BY subject ORDER BY given_at"
    return {row.subject: row for row in select(db, VerdictRow, sql)}


def question_of(db: Database, row: VerdictRow) -> Question:
    """What a stored verdict was asked."""
    case = Case(id=row.case_id, **evidence.case(db, row.run_id, row.case_id))
    answer, _ = Run(db, row.run_id).answer(row.case_id, row.attempt)
    return Question(row.criterion, conversation(case, answer), answer, case.expected)
