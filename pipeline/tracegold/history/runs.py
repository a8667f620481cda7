"""A run as the database holds it. All progress is here, so any process can pick a run up where another stopped."""

import fcntl
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import cached_property
from itertools import chain, count
from typing import Any

from pydantic import ConfigDict

from tracegold import clock, jsontext
from tracegold.cases.checks import run_checks, unknown
from tracegold.cases.model import Case
from tracegold.config import Model
from tracegold.db import Database, insert, path_of, transaction, update, value
from tracegold.errors import Postponed
from tracegold.grading.ladder import Verdict
from tracegold.grading.prompt import Question, questions
from tracegold.history import evidence
from tracegold.records import Answer, Check, Record


class Options(Record):
    """What a run was asked to do. A resumed run keeps them."""

    model_config = ConfigDict(extra="ignore")

    repeat: int = 1
    concurrency: int | None = None
    grade: bool = True
    judge: bool = True
    confirm: bool = False
    batch: bool = False
    wait: float | None = None
    max_cost: float | None = None
    min_pass_rate: float | None = None
    nightly: bool = False
    rungs: dict[str, Model] = {}
    instructions: str = ""


class Run:
    def __init__(self, db: Database, run_id: str) -> None:
        self.db, self.id = db, run_id
        self.options = Options.model_validate_json(self.row["options"])

    @property
    def row(self) -> sqlite3.Row:
        row: sqlite3.Row = self.db.execute("SELECT * FROM runs WHERE run_id = ?", [self.id]).fetchone()
        return row

    def note(self, **columns: Any) -> None:
        update(self.db, "runs", {"run_id": self.id}, **columns)

    def choose(self, **options: Any) -> None:
        self.options = self.options.model_copy(update=options)
        self.note(options=self.options.model_dump_json())

    @cached_property
    def cases(self) -> list[Case]:
        """As they were when the run began."""
        rows = self.db.execute(
            "SELECT * FROM run_cases JOIN case_versions USING (case_hash) WHERE run_id = ? ORDER BY position", [self.id]
        )
        return [Case(id=row["case_id"], **json.loads(row["body"]), **json.loads(row["about"])) for row in rows]

    def answered(self) -> set[tuple[str, int]]:
        sql = "SELECT case_id, attempt FROM answers WHERE run_id = ?"
        return {(case_id, attempt) for case_id, attempt in self.db.execute(sql, [self.id])}

    def unasked(self) -> int:
        """How many answers are still missing, those of --confirm aside."""
        planned: int = value(self.db, "SELECT count(*) FROM run_cases WHERE run_id = ?", self.id)
        return planned * self.options.repeat - sum(attempt <= self.options.repeat for _, attempt in self.answered())

    def save_answer(self, case_id: str, attempt: int, answer: dict[str, Any], checks: Sequence[Check]) -> None:
        row = {"run_id": self.id, "case_id": case_id, "attempt": attempt, **answer}
        row["checks"] = [check.model_dump() for check in checks]
        row |= {name: jsontext.dumps(row[name]) for name in evidence.JSON_COLUMNS if row[name] is not None}
        insert(self.db, "answers", row, on_conflict="REPLACE")

    def answer(self, case_id: str, attempt: int) -> tuple[Answer, list[Check]]:
        sql = "SELECT * FROM answers WHERE run_id = ? AND case_id = ? AND attempt = ?"
        row = evidence.decoded(dict(self.db.execute(sql, [self.id, case_id, attempt]).fetchone()))
        return as_answer(row), [Check(**check) for check in row["checks"]]

    def decided(self, case_id: str, attempt: int) -> set[str]:
        """The criteria on which the judges have finished with this answer."""
        sql = "SELECT criterion FROM verdicts WHERE run_id = ? AND case_id = ? AND attempt = ? AND decides"
        return {criterion for (criterion,) in self.db.execute(sql, [self.id, case_id, attempt])}

    def save_verdicts(self, case_id: str, attempt: int, question: Question, verdicts: Sequence[Verdict]) -> None:
        """One criterion's ladder, whose last verdict stands."""
        common = {"run_id": self.id, "case_id": case_id, "attempt": attempt, "criterion": question.criterion}
        common |= {"subject": question.subject, "given_at": clock.stamp()}
        with transaction(self.db):
            for verdict in verdicts:
                row = verdict._asdict() | {"decides": verdict is verdicts[-1]}
                row["verdict"] = row.pop("status")
                insert(self.db, "verdicts", common | row, on_conflict="REPLACE")

    def note_what_answered(self) -> None:
        """Record the model and versions that most answers reported."""
        rows = self.db.execute("SELECT model, versions FROM answers WHERE run_id = ? ORDER BY case_id", [self.id])
        models, versions = Counter[str](), Counter[tuple[str, str]]()
        for model, reported in rows:
            models.update([model] if model else [])
            versions.update(json.loads(reported).items())
        usual = dict(pair for pair, _ in reversed(versions.most_common()))
        model = max(models, key=models.__getitem__, default=self.row["agent_model"])
        self.note(agent_model=model, versions=json.dumps(usual, sort_keys=True))

    def discard(self) -> None:
        """Remove a run that never got as far as asking."""
        with transaction(self.db):
            for table in ("verdicts", "answers", "run_cases", "runs"):
                self.db.execute(f"DELETE FROM {table} WHERE run_id = ?", [self.id])


def as_answer(stored: dict[str, Any]) -> Answer:
    """From one of `evidence.attempts`."""
    return Answer(**{name: stored[name] for name in Answer.model_fields})


class Taken(Postponed):
    """Another process is working on the run."""


@contextmanager
def _claim(db: Database, run_id: str) -> Iterator[None]:
    """Lock the run's own byte of a file beside the database, which several checkouts may share.

    The kernel lets go when we are killed, or close any handle on that file: so hold one run at a time.
    """
    with open(f"{path_of(db)}-lock", "ab") as file:  # noqa: PTH123
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(jsontext.digest(run_id, 7), 16))
        except (BlockingIOError, PermissionError):
            raise Taken(f"another process is working on run {run_id}. Wait for it, or stop it.") from None
        yield


@contextmanager
def take(db: Database, run_id: str) -> Iterator[Run]:
    """An open run, for this process alone. Raises Taken if another has it, or has just finished it."""
    with _claim(db, run_id):
        if not value(db, "SELECT 1 FROM runs WHERE run_id = ? AND closed_at IS NULL", run_id):
            raise Taken(f"another process has just finished run {run_id}. See `tracegold history`.")
        yield Run(db, run_id)


@contextmanager
def start(db: Database, cases: Sequence[Case], options: Options, **columns: Any) -> Iterator[Run]:
    """A new run, for this process alone."""
    with ExitStack() as stack:
        with transaction(db):
            now = clock.stamp()
            run_id = _free_id(db, f"{now:.19}Z")
            stack.enter_context(_claim(db, run_id))
            insert(db, "runs", {"run_id": run_id, "ran_at": now, "options": options.model_dump_json()} | columns)
            for position, case in enumerate(cases):
                body = jsontext.dumps(case.body)
                insert(db, "case_versions", {"case_hash": case.hash, "body": body}, on_conflict="IGNORE")
                row = {"run_id": run_id, "position": position, "case_id": case.id, "case_hash": case.hash}
                insert(db, "run_cases", row | {"about": jsontext.dumps(_about(case))})
            run = Run(db, run_id)
            run.cases = list(cases)
            if parent := columns.get("regrade_of"):
                _inherit(run, Run(db, parent))
        yield run


def _free_id(db: Database, second: str) -> str:
    names = chain([second], (f"{second}-{number}" for number in count(2)))
    return next(name for name in names if not value(db, "SELECT 1 FROM runs WHERE run_id = ?", name))


def _about(case: Case) -> dict[str, Any]:
    about = {name: getattr(case, name) for name in ("tags", "note", "known_failing", "meta")}
    if isinstance(case.source, dict) and "trace_id" in case.source:
        about["source"] = {"trace_id": case.source["trace_id"]}
    return {name: item for name, item in about.items() if item}


def _inherit(run: Run, parent: Run) -> None:
    """Give a regrade its parent's answers, checked against today's cases, and the human verdicts that still apply."""
    run.note(ran_at=clock.stamp(clock.parse(parent.row["ran_at"]) + timedelta(milliseconds=1)))
    then, now = {case.id: case for case in parent.cases}, {case.id: case for case in run.cases}
    for case_id, attempt in sorted(parent.answered()):
        if not (case := now.get(case_id)):
            continue
        answer, checks = parent.answer(case_id, attempt)
        if not case.asks_the_same(then[case_id]):
            answer = Answer(error="not asked: the case's input has changed since. Run it again")
        checks = _recheck(then[case_id], case, answer, checks)
        run.save_answer(case_id, attempt, answer.model_dump(), checks)
        for question in questions(case, answer):
            run.db.execute(
                """INSERT INTO verdicts (run_id, case_id, attempt, criterion, rung, model, verdict, reason, subject,
                    weight, given_at)
                SELECT ?, case_id, attempt, criterion, rung, model, verdict, reason, subject, weight, given_at
                FROM verdicts WHERE run_id = ? AND case_id = ? AND attempt = ? AND subject = ? AND rung = 'human'""",
                [run.id, parent.id, case_id, attempt, question.subject],
            )


def _recheck(old: Case, case: Case, answer: Answer, first: list[Check]) -> list[Check]:
    """Today's checks of a stored answer. The `first` saw any key that it has lost, so they stand where they can."""
    fresh = run_checks(case, answer)
    if "[scrubbed]" not in answer.model_dump_json():
        return fresh
    edited = set(evidence.edited_fields(old.body, case.body))
    if "in_order" in edited:
        edited.add("must_call")
    checks = [check for check in first if check.name.partition(".")[0] not in edited]
    checks += [check for check in fresh if check.name.partition(".")[0] in edited]
    if case.must_not_include and "must_not_include" in edited and "[scrubbed]" in answer.text:
        checks.append(unknown("must_not_include", "one of our keys was scrubbed from the stored answer. Run it again"))
    return checks


def open_runs(db: Database) -> list[Run]:
    """Newest first."""
    rows = db.execute("SELECT run_id FROM runs WHERE closed_at IS NULL ORDER BY rowid DESC").fetchall()
    return [Run(db, run_id) for (run_id,) in rows]
