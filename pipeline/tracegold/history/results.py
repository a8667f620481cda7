"""From a run's answers and verdicts to its rows in `results`."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from tracegold.cases.grade import Grade, Stage, Verdict, grade
from tracegold.cases.model import Case
from tracegold.history import known_failing
from tracegold.history.db import insert, transaction, update
from tracegold.history.rows import select
from tracegold.history.runs import Run
from tracegold.records import Check, Status
from tracegold.util import clock
from tracegold.util.text import one_line

WORST_FIRST = ("fail", "error", "pass")
NOT_ASKED = Grade("error", "agent", "error", "agent: not asked", is_gap=True)


class Result(NamedTuple):
    """One case's outcome over all its attempts in a run."""

    case_id: str
    agent_model: str
    passed: int
    graded_by: str
    reason: str
    status: Status
    attempts: int
    passes: int
    errors: int
    extra_attempts: int
    extra_passes: int
    score: float
    score_sd: float | None
    seconds: float | None
    case_hash: str
    known_failing: str | None
    stage: Stage  # This and the next are those of the worst attempt, and are not stored.
    is_gap: bool

    @property
    def columns(self) -> dict[str, Any]:
        """The case's own columns in `results`."""
        return {name: item for name, item in self._asdict().items() if name not in ("stage", "is_gap")}


class _CheckedAnswer(NamedTuple):
    """The columns of `answers` that a result depends on."""

    case_id: str
    attempt: int
    error: str | None
    model: str | None
    seconds: float | None
    checks: str


def _answers(run: Run) -> list[_CheckedAnswer]:
    sql = "SELECT case_id, attempt, error, model, seconds, checks FROM answers WHERE run_id = ? ORDER BY attempt"
    return list(select(run.db, _CheckedAnswer, sql, run.id))


def grades(run: Run) -> dict[tuple[str, int], Grade]:
    """The grade of each stored answer, by case and attempt."""
    verdicts: dict[tuple[str, int], dict[str, Verdict]] = defaultdict(dict)
    sql = """SELECT case_id, attempt, criterion, rung, model, verdict, reason FROM verdicts
        WHERE run_id = ? AND (decides OR rung = 'human') ORDER BY rung = 'human'"""
    for case_id, attempt, criterion, rung, model, status, reason in run.db.execute(sql, [run.id]):
        unexplained = f"reviewed: {status}" if rung == "human" else "no reason given"
        verdicts[case_id, attempt][criterion] = Verdict(rung, model, status, reason or unexplained)
    cases = {case.id: case for case in run.cases}
    rows = {(row.case_id, row.attempt): row for row in _answers(run)}
    return {key: _grade(run, cases[key[0]], row, verdicts[key]) for key, row in rows.items()}


def work_out(run: Run) -> list[Result]:
    """Compute every case's result as things stand, with an error in each gap."""
    graded = grades(run)
    repeat = run.options.repeat
    model = run.row.agent_model or "unknown"
    planned: dict[str, list[_CheckedAnswer]] = defaultdict(list)
    extras: dict[str, list[Grade]] = defaultdict(list)
    for row in _answers(run):
        if row.attempt <= repeat:
            planned[row.case_id].append(row)
        else:
            extras[row.case_id].append(graded[row.case_id, row.attempt])
    results = []
    for case in run.cases:
        attempts = [graded.get((case.id, attempt), NOT_ASKED) for attempt in range(1, repeat + 1)]
        result = _result(case, attempts, extras[case.id], planned[case.id], model)
        results.append(_limit_known_failing(run, case, result))
    return results


def _limit_known_failing(run: Run, case: Case, result: Result) -> Result:
    """Drop `known_failing` from a failure that it does not excuse, and count the errors behind one that it does."""
    if not (case.known_failing and result.status == "fail"):
        return result
    ruling = known_failing.rule_on(run, case)
    if not ruling.excused:
        return result._replace(known_failing=None)
    return result._replace(errors=max(result.errors, ruling.errors))


def _grade(run: Run, case: Case, row: _CheckedAnswer, verdicts: dict[str, Verdict]) -> Grade:
    if row.error:
        return Grade("error", "agent", "error", f"agent: {row.error}")
    checks = [Check(**check) for check in json.loads(row.checks)]
    done = {check.name for check in checks}
    missing = [f"checks.{name}" for name in case.checks if f"checks.{name}" not in done]
    for name in missing:
        checks.append(Check(name=name, status="error", detail=f"{name} did not run on this answer. Run the case again"))
    return grade(case, checks, {name: verdicts.get(name) for name in case.criteria if run.options.judge})


def _result(case: Case, grades: list[Grade], extras: list[Grade], rows: list[_CheckedAnswer], model: str) -> Result:
    worst = min(grades, key=lambda grade: (WORST_FIRST.index(grade.status), grade.graded_by != "human"))
    scores = [grade.score for grade in grades]
    seconds = [row.seconds for row in rows if row.seconds is not None and not row.error]
    return Result(
        case_id=case.id,
        agent_model=next((row.model for row in rows if row.model), model),
        passed=int(worst.status == "pass"),
        graded_by=worst.graded_by,
        reason=one_line(worst.reason, 2000),
        status=worst.status,
        attempts=len(grades + extras),
        passes=sum(grade.status == "pass" for grade in grades + extras),
        errors=sum(grade.status == "error" for grade in grades),
        extra_attempts=len(extras),
        extra_passes=sum(grade.status == "pass" for grade in extras),
        score=round(fmean(scores), 6),
        score_sd=round(stdev(scores), 6) if len(scores) > 1 else None,
        seconds=round(fmean(seconds), 4) if seconds else None,
        case_hash=case.hash,
        known_failing=case.known_failing,
        stage=worst.stage,
        is_gap=worst.is_gap,
    )


def unjudged(run: Run) -> set[str]:
    """The cases that get no row, because --no-judge leaves their rubrics open."""
    return set() if run.options.judge else {case.id for case in run.cases if case.criteria}


def settle(run: Run, *, close: bool) -> list[Result]:
    """Apply people's verdicts and compute the results. With `close`, also write their rows and close the run."""
    with transaction(run.db):  # So that no review, and no other regrade, comes between the steps.
        run.apply_reviews()
        results = work_out(run)
        if close:
            _close(run, results)
    return results


def _close(run: Run, results: Sequence[Result]) -> None:
    row = run.row
    left_out = unjudged(run)
    common = {name: getattr(row, name) for name in ("run_id", "ran_at", "git_sha")}
    for result in results:
        if result.case_id not in left_out:
            insert(run.db, "results", common | result.columns)
    run.update(closed_at=clock.stamp())
    if row.regrade_of:
        # The parent, unless another regrade has taken its place since this one began.
        rival = Run(run.db, row.regrade_of).standing()
        if less_complete_on(run, rival):
            run.update(superseded_by=rival.id)
        else:
            rival.update(superseded_by=run.id)


def less_complete_on(run: Run, other: Run) -> list[str]:
    """The cases for which one closed run has fewer usable answers, or fewer graded ones, than another."""
    fewer_graded = _graded_answers(other) - _graded_answers(run)
    fewer_usable = other.usable_answers() - run.usable_answers()
    return sorted(fewer_graded | fewer_usable)


def _graded_answers(run: Run) -> Counter[str]:
    sql = "SELECT case_id, attempts - extra_attempts - errors FROM results WHERE run_id = ?"
    return Counter(dict(run.db.execute(sql, [run.id]).fetchall()))


def unpassed_checks(run: Run) -> dict[tuple[str, str], list[str]]:
    """The names of the free checks that failed or erred in any attempt, sorted, by case and status."""
    sql = """SELECT DISTINCT case_id, json_extract(value, '$.status') AS status, json_extract(value, '$.name') AS name
        FROM answers, json_each(checks) WHERE run_id = ? AND status != 'pass' ORDER BY name"""
    names = defaultdict(list)
    for case_id, status, name in run.db.execute(sql, [run.id]):
        names[case_id, status].append(name)
    return dict(names)


def rework(run: Run, case_id: str) -> Result:
    """Recompute a closed run's row after a human verdict. Call it in the transaction that saved the verdict."""
    result = next(result for result in work_out(run) if result.case_id == case_id)
    update(run.db, "results", {"run_id": run.id, "case_id": case_id}, **result.columns)
    return result
