"""The week's review: which answers a person sees, and saving their verdicts."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, Protocol

from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.history import results, reviews
from tracegold.history.db import Database, transaction
from tracegold.history.reviews import Dispute
from tracegold.history.rows import VerdictRow
from tracegold.history.runs import Run
from tracegold.history.timeline import find_run
from tracegold.judge_checks.status import WEEK
from tracegold.judge_checks.stored import JudgedAnswer, by_subject
from tracegold.judge_checks.weights import PASSES, weigh
from tracegold.util import clock, jsontext
from tracegold.util.text import one_line

ReviewAction = Literal["pass", "fail", "skip", "undo", "quit"]


class Reviewer(Protocol):
    """The person who works through a queue."""

    def ask(self, copies: Sequence[JudgedAnswer], number: int, total: int) -> tuple[ReviewAction, str]:
        """Show an answer without the judge's verdict. Returns what the person chose, and their note."""

    def ask_at_end(self) -> Literal["undo", "quit"]: ...

    def show_saved(self, item: JudgedAnswer, verdict: str) -> None: ...

    def show_nothing_to_undo(self) -> None: ...


class SavedReview(NamedTuple):
    item: JudgedAnswer
    human: str
    result: str | None  # The case's status now; None while its run is open.


class ReviewQueue:
    """The answers to review. `waiting` holds each with its copies, in an order that does not give the verdicts away."""

    def __init__(self, db: Database, since: timedelta = WEEK) -> None:
        now = datetime.now(UTC)
        monday = now - timedelta(days=now.weekday())
        self._db = db
        self._week = f"{now:%G-W%V}"
        self.pool = by_subject(db, reviews.final_verdicts_since(db, clock.stamp(now - since)))
        self._reviewed = reviews.reviewed_subjects(db)
        # The seed stays the same all week, so a review that is taken up again goes on with the same sample.
        self._seed = [self._week, reviews.first_run_id(db)]
        self._drawn = self._draw(f"{monday:%F}") - self._reviewed
        order = sorted(self._drawn, key=lambda subject: jsontext.digest([self._seed, "order", subject]))
        self.waiting = [self.pool[subject] for subject in order]

    def _draw(self, monday: str) -> set[str]:
        """Draw every fail and a sample of the passes. Those drawn and reviewed this week still count as drawn."""
        settled = self._reviewed - reviews.drawn_and_reviewed_since(self._db, monday)
        subjects = self.pool.keys() - settled
        fails = {subject for subject in subjects if self.pool[subject][0].verdict == "fail"}
        passes = sorted(subjects - fails, key=lambda subject: jsontext.digest([self._seed, "draw", subject]))
        return fails | set(passes[:PASSES])

    def save(self, copies: Sequence[JudgedAnswer], verdict: str, note: str = "") -> None:
        """Store a person's verdict on these copies of one answer and on any in later runs, and update their results."""
        db = self._db
        subject = copies[0].subject
        note = db.project.scrub(jsontext.encodable(note))
        with transaction(db):
            if subject in self.pool:
                self._store_pool()
            if subject in self._drawn:
                reviews.set_drawn(db, subject, drawn=True)
            rows = _with_later_copies(db, copies)
            reviews.save_human_verdict(db, rows, verdict, note, clock.stamp())
            self._update_weights_and_results(rows)

    def undo(self, copies: Sequence[JudgedAnswer]) -> None:
        """Take back the verdict on this answer, in every run that has it."""
        subject = copies[0].subject
        with transaction(self._db):
            rows = reviews.delete_human_verdicts(self._db, subject)
            reviews.set_drawn(self._db, subject, drawn=False)
            self._update_weights_and_results(rows)

    def _store_pool(self) -> None:
        """Add the unreviewed answers to `review_pool`, under this week and the newest run."""
        newest = next(iter(self.pool.values()))[0]
        verdicts = {
            subject: copies[0].verdict for subject, copies in self.pool.items() if subject not in self._reviewed
        }
        reviews.add_to_pool(self._db, f"{self._week} {newest.run_id}", verdicts)

    def _update_weights_and_results(self, changed: Sequence[VerdictRow]) -> None:
        reviews.set_weights(self._db, weigh(reviews.pool(self._db)))
        for run_id, case_id in {(row.run_id, row.case_id) for row in changed}:
            results.rework(Run(self._db, run_id), case_id)


def _with_later_copies(db: Database, copies: Sequence[JudgedAnswer]) -> list[VerdictRow]:
    """Every judged copy of the answer, from the earliest of these runs on. `held_reviews` covers runs to come."""
    named = [Run(db, run_id) for run_id in {item.run_id for item in copies}]
    since = min(run.row.ran_at for run in named + [run.standing() for run in named])
    return reviews.copies_since(db, copies[0].subject, since)


def work_through(queue: ReviewQueue, reviewer: Reviewer) -> int:
    """Ask for a verdict on each waiting answer, saving it before the next is shown. Returns how many were given."""
    saved: list[bool] = []  # For each answer so far; False is a skip.
    while True:
        position = len(saved)
        if position < len(queue.waiting):
            action, note = reviewer.ask(queue.waiting[position], position + 1, len(queue.waiting))
        else:
            action = reviewer.ask_at_end()
        if action == "quit":
            return sum(saved)
        if action == "skip":
            saved.append(False)
        elif action != "undo":
            queue.save(queue.waiting[position], action, note)
            saved.append(True)
            reviewer.show_saved(queue.waiting[position][0], action)
        elif not saved:
            reviewer.show_nothing_to_undo()
        elif saved.pop():
            queue.undo(queue.waiting[position - 1])


def give_verdict(
    db: Database, copies: Sequence[JudgedAnswer], verdict: str, note: str, since: timedelta
) -> SavedReview:
    """Save one verdict on an answer that a person picked. `since` sets the queue that it is weighted within."""
    ReviewQueue(db, since).save(copies, verdict, note)
    item = copies[0]
    return SavedReview(item, verdict, reviews.result_status(db, item.run_id, item.case_id))


def pick(
    db: Database, case_id: str, reference: str | None, attempt: int | None, criterion: str | None
) -> list[JudgedAnswer]:
    """Find the one answer that `review CASE` means. Returns its copies among the case's attempts."""
    run_id = find_run(db, reference).run_id if reference else reviews.newest_run_answering(db, case_id)
    if not run_id:
        raise Problem(f"no run has an answer to the case {case_id!r}. `tracegold review --json` lists what is waiting.")
    judged = [JudgedAnswer(db, row) for row in reviews.final_verdicts(db, run_id, case_id)]
    if not judged:
        raise Problem(_why_not_judged(db, run_id, case_id))
    case = next(case for case in Run(db, run_id).cases if case.id == case_id)
    wanted = _criterion(case, criterion)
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


def _why_not_judged(db: Database, run_id: str, case_id: str) -> str:
    if not reviews.has_answer(db, run_id, case_id):
        return f"run {run_id} has no answer to the case {case_id!r}. Leave out --run to take its newest."
    result = next(result for result in results.work_out(Run(db, run_id)).results if result.case_id == case_id)
    return (
        f"no judge graded {case_id} in run {run_id} ({result.status}: {one_line(result.reason)}). A human verdict "
        "never overrides an agent error or a free check. Fix the agent or the case, or name another run with --run."
    )


def disputed(db: Database) -> list[Dispute]:
    """The criteria on which a person and the ladder differed in the last week, the worst first."""
    return reviews.disputes(db, clock.stamp(datetime.now(UTC) - WEEK))
