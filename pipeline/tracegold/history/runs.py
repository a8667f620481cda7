"""A run as the database holds it. All progress is here, so any process can pick a run up where another stopped."""

import fcntl
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from itertools import chain, count
from typing import Any

from pydantic import ConfigDict

from tracegold.cases.grade import Verdict, goes_to_judge
from tracegold.cases.model import Case
from tracegold.cases.question import Question, StoredQuestion, questions
from tracegold.config import ModelSettings
from tracegold.errors import Postponed
from tracegold.gate import TrackRecord
from tracegold.history import agent_bills, baseline_file, evidence, payloads, track_records
from tracegold.history.db import Database, insert, transaction, update, value
from tracegold.history.judge_calls import JobId
from tracegold.history.rows import STOPPED, AnswerRow, RunRow, Scope, select
from tracegold.records import Answer, Check, Record
from tracegold.util import clock, jsontext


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
    stop_at_break: bool = False
    rungs: dict[str, ModelSettings] = {}
    instructions: str = ""


class Run:
    """Reads and writes one run's rows. `row` is as it was read, with this object's own updates."""

    def __init__(self, db: Database, run_id: str) -> None:
        self.db = db
        self.id = run_id
        self.job = JobId(run_id=run_id)
        self.row = next(select(db, RunRow, "SELECT * FROM runs WHERE run_id = ?", run_id))
        self.options = Options.model_validate_json(self.row.options)

    def update(self, **columns: Any) -> None:
        """Write these columns of the run's row."""
        update(self.db, "runs", {"run_id": self.id}, **columns)
        self.row = self.row._replace(**columns)

    def update_options(self, **options: Any) -> None:
        """Change these options, and store them."""
        self.options = self.options.model_copy(update=options)
        self.update(options=self.options.model_dump_json())

    def standing(self) -> "Run":
        """The run that counts in this one's place: itself, unless it is superseded."""
        run = self
        while successor := run.row.superseded_by:
            run = Run(self.db, successor)
        return run

    def original(self) -> "Run":
        """The run that asked the agent for these answers: itself, unless it is a regrade."""
        run = self
        while parent := run.row.regrade_of:
            run = Run(self.db, parent)
        return run

    @cached_property
    def cases(self) -> list[Case]:
        """The run's cases, as they were when the run began."""
        rows = self.db.execute(
            "SELECT * FROM run_cases JOIN case_versions USING (case_hash) WHERE run_id = ? ORDER BY position", [self.id]
        )
        return [Case(id=row["case_id"], **json.loads(row["body"]), **json.loads(row["about"])) for row in rows]

    @cached_property
    def track_records(self) -> dict[str, TrackRecord]:
        """What each case is held to."""
        return track_records.load(self.db, self.cases, self.id)

    @cached_property
    def usual_seconds(self) -> dict[str, float]:
        """How long the agent took over each case in its last few runs, where it has answered."""
        sql = """SELECT case_id, (SELECT avg(seconds) FROM (
                SELECT seconds FROM results WHERE case_id = run_cases.case_id AND seconds IS NOT NULL
                ORDER BY ordinal DESC LIMIT 5))
            FROM run_cases WHERE run_id = ?"""
        return {case_id: seconds for case_id, seconds in self.db.execute(sql, [self.id]) if seconds is not None}

    @property
    def is_stopped(self) -> bool:
        return Scope.parse(self.row.scope).is_stopped

    def mark_stopped(self) -> None:
        """Give the run a scope of its own, which keeps it out of the trend of the runs that went to the end."""
        scope = Scope.parse(self.row.scope)
        self.update(scope=str(scope._replace(selection=scope.selection.removesuffix(STOPPED) + STOPPED)))

    def answered(self) -> set[tuple[str, int]]:
        sql = "SELECT case_id, attempt FROM answers WHERE run_id = ?"
        return {(case_id, attempt) for case_id, attempt in self.db.execute(sql, [self.id])}

    def unasked(self) -> int:
        """How many answers are still missing, further tries aside."""
        planned: int = value(self.db, "SELECT count(*) FROM run_cases WHERE run_id = ?", self.id)
        return planned * self.options.repeat - sum(attempt <= self.options.repeat for _, attempt in self.answered())

    def has_agent_errors(self) -> bool:
        return bool(value(self.db, "SELECT 1 FROM answers WHERE run_id = ? AND error IS NOT NULL", self.id))

    def has_verdicts(self) -> bool:
        return bool(value(self.db, "SELECT 1 FROM verdicts WHERE run_id = ?", self.id))

    def judged_in_part(self) -> list[str]:
        """The cases with a verdict from a judge that did not see all of the tool results."""
        sql = """SELECT DISTINCT case_id FROM verdicts
            WHERE run_id = ? AND unseen AND decides AND verdict != 'error' ORDER BY case_id"""
        return [case_id for (case_id,) in self.db.execute(sql, [self.id])]

    def usable_answers(self) -> Counter[str]:
        """How many answers without an error each case has."""
        sql = "SELECT case_id FROM answers WHERE run_id = ? AND error IS NULL"
        return Counter(case_id for (case_id,) in self.db.execute(sql, [self.id]))

    def save_answer(self, case_id: str, attempt: int, answer: dict[str, Any], checks: Sequence[Check]) -> None:
        row = {"run_id": self.id, "case_id": case_id, "attempt": attempt, **answer}
        row["checks"] = [check.model_dump() for check in checks]
        row |= {name: jsontext.dumps(row[name]) for name in evidence.JSON_COLUMNS if row[name] is not None}
        row |= agent_bills.columns(answer.get("usage", []))
        if payloads.are_needed(self.db, row):
            with nullcontext() if self.db.in_transaction else transaction(self.db):
                payloads.insert_in_parts(self.db, row)
        else:
            insert(self.db, "answers", row)

    def answer(self, case_id: str, attempt: int) -> tuple[Answer, list[Check]]:
        row = evidence.answer(self.db, self.id, case_id, attempt)
        return as_answer(row), [Check(**check._asdict()) for check in row.checks]

    def questions(self, case: Case, attempt: int) -> list[Question]:
        """What there is to judge in a stored answer: nothing if the agent erred or a free check did not pass."""
        answer, checks = self.answer(case.id, attempt)
        return questions(case, answer) if not answer.error and goes_to_judge(case, checks) else []

    def open_questions(self, case: Case, attempt: int) -> list[Question]:
        """The questions on a stored answer that the judges have not finished with."""
        if not case.criteria:
            return []
        sql = "SELECT criterion FROM verdicts WHERE run_id = ? AND case_id = ? AND attempt = ? AND decides"
        decided = {criterion for (criterion,) in self.db.execute(sql, [self.id, case.id, attempt])}
        return [question for question in self.questions(case, attempt) if question.criterion not in decided]

    def save_verdict(
        self, case_id: str, attempt: int, question: Question | StoredQuestion, verdict: Verdict, *, final: bool
    ) -> None:
        """Store one judge's verdict. Only a `final` one, which no higher rung will follow, decides anything."""
        row = verdict._asdict()
        row["verdict"] = row.pop("status")
        row |= {"run_id": self.id, "case_id": case_id, "attempt": attempt, "criterion": question.criterion}
        row |= {"subject": question.subject, "given_at": clock.stamp(), "decides": final}
        insert(self.db, "verdicts", row, on_conflict="REPLACE")

    def reported(self) -> dict[str, str]:
        """The model and the versions on which all the stored answers agree."""
        sql = """SELECT name, min(said) FROM (
            SELECT 'model' AS name, model AS said FROM answers WHERE run_id = ?1
            UNION ALL SELECT 'versions.' || key, value FROM answers, json_each(versions) WHERE run_id = ?1
        ) GROUP BY name HAVING count(DISTINCT said) = 1"""
        return dict(self.db.execute(sql, [self.id]).fetchall())

    def save_model_and_versions(self) -> None:
        """Record the model and versions that most answers reported."""
        rows = self.db.execute("SELECT model, versions FROM answers WHERE run_id = ? ORDER BY case_id", [self.id])
        models = Counter[str]()
        versions = Counter[tuple[str, str]]()
        for model, reported in rows:
            models.update([model] if model else [])
            versions.update(json.loads(reported).items())
        usual = dict(pair for pair, _ in reversed(versions.most_common()))
        model = max(models, key=models.__getitem__, default=self.row.agent_model)
        self.update(agent_model=model, versions=json.dumps(usual, sort_keys=True))

    def discard(self) -> None:
        """Remove a run that never got as far as asking."""
        with transaction(self.db):
            for table in ("verdicts", "answers", "run_cases", "runs"):
                self.db.execute(f"DELETE FROM {table} WHERE run_id = ?", [self.id])


def as_answer(row: AnswerRow) -> Answer:
    """The answer without its usage, so that a copy of it is not billed again."""
    stored: dict[str, Any] = row.as_json() | {"usage": [], "transcript": []}
    return Answer(**{name: stored[name] for name in Answer.model_fields})


class Taken(Postponed):
    """Another process is working on the run."""


@contextmanager
def _claim(db: Database, run_id: str) -> Iterator[None]:
    """Lock the run's own byte of a file beside the database, which several checkouts may share.

    The kernel lets go when we are killed, or close any handle on that file: so hold one run at a time.
    """
    with open(f"{db.path}-lock", "ab") as file:  # noqa: PTH123
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int(jsontext.digest(run_id, 7), 16))
        except (BlockingIOError, PermissionError):
            raise Taken(f"another process is working on run {run_id}. Wait for it, or stop it.") from None
        yield


@contextmanager
def take(db: Database, run_id: str) -> Iterator[Run]:
    """Lock an open run for this process. Raises Taken if another has it, or has just finished it."""
    with _claim(db, run_id):
        if not value(db, "SELECT 1 FROM runs WHERE run_id = ? AND closed_at IS NULL", run_id):
            raise Taken(f"another process has just finished run {run_id}. See `tracegold history`.")
        yield Run(db, run_id)


@contextmanager
def start(
    db: Database, cases: Sequence[Case], options: Options, prepare: Callable[[Run], None] | None = None, **columns: Any
) -> Iterator[Run]:
    """Create a run, locked for this process. What `prepare` adds to it is stored in the same transaction."""
    baseline = baseline_file.read(db.project.root)
    with ExitStack() as stack:
        with transaction(db):
            now = clock.stamp()
            run_id = _free_id(db, f"{now:.19}Z")
            stack.enter_context(_claim(db, run_id))
            begun = {"run_id": run_id, "ran_at": now, "options": options.model_dump_json()}
            insert(db, "runs", begun | {"baseline_cases": len(baseline)} | columns)
            for position, case in enumerate(cases):
                body = jsontext.dumps(case.body)
                insert(db, "case_versions", {"case_hash": case.hash, "body": body}, on_conflict="IGNORE")
                row = {"run_id": run_id, "position": position, "case_id": case.id, "case_hash": case.hash}
                row["record_id"] = baseline_file.entry_for(baseline, case.id, case.hash).record_id
                insert(db, "run_cases", row | {"about": jsontext.dumps(_about(case))})
            run = Run(db, run_id)
            run.cases = list(cases)
            if prepare:
                prepare(run)
        yield run


def _free_id(db: Database, second: str) -> str:
    names = chain([second], (f"{second}-{number}" for number in count(2)))
    return next(name for name in names if not value(db, "SELECT 1 FROM runs WHERE run_id = ?", name))


def _about(case: Case) -> dict[str, Any]:
    about = {name: getattr(case, name) for name in ("tags", "note", "known_failing", "known_failing_checks", "meta")}
    if isinstance(case.source, dict) and "trace_id" in case.source:
        about["source"] = {"trace_id": case.source["trace_id"]}
    about = {name: item for name, item in about.items() if item}
    return about if case.critical is None else about | {"critical": case.critical}


def newest(db: Database) -> Run | None:
    """The latest run, open or closed."""
    run_id = value(db, "SELECT run_id FROM runs ORDER BY ordinal DESC, rowid DESC LIMIT 1")
    return Run(db, run_id) if run_id else None


def open_runs(db: Database, *, trials: bool = False) -> list[Run]:
    """The runs that are not closed, newest first: those that can be resumed, or else the trials."""
    sql = "SELECT run_id FROM runs WHERE closed_at IS NULL AND (line = 'trial') = ? ORDER BY rowid DESC"
    return [Run(db, run_id) for (run_id,) in db.execute(sql, [trials]).fetchall()]
