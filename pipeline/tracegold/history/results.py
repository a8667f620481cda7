"""From a run's answers and verdicts, through the gate, to its rows in `results`."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import fmean, stdev
from typing import Any, NamedTuple

from tracegold import gate
from tracegold.cases.grade import Grade, Stage, Verdict, grade
from tracegold.cases.model import Case
from tracegold.history import held_reviews, known_failing
from tracegold.history.db import insert, transaction, update
from tracegold.history.rows import select
from tracegold.history.runs import Run
from tracegold.records import Check, Status
from tracegold.util import clock
from tracegold.util.text import one_line

WORST_FIRST = ("fail", "error", "pass")
UNFINISHED = Grade("error", "agent", "error", "agent: the run stopped before this attempt was done", is_gap=True)
NOT_STORED = ("stage", "is_gap", "miss", "critical", "is_open")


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
    outcome: gate.Outcome
    unconfirmed: bool
    record_passes: int | None  # None if no attempt of the run missed, since no record is then read.
    record_attempts: int | None
    # These are not stored. The first two are those of the worst first attempt.
    stage: Stage
    is_gap: bool
    miss: Grade | None  # The worst of all its attempts, unless all passed.
    critical: bool  # It failed, and one failure is enough.
    is_open: bool  # Further tries could change its outcome.

    @property
    def record(self) -> gate.Fraction:
        return gate.Fraction(self.record_passes or 0, self.record_attempts or 0)

    @property
    def trips_gate(self) -> bool:
        """Whether it makes the run exit 1. A failure keeps its `known_failing` only if the mark covers it."""
        return self.outcome == "fail" and not self.known_failing

    @property
    def is_break(self) -> bool:
        """Whether it is a confirmed FAIL that shows a change: the case has passed before, or is critical."""
        return self.trips_gate and not self.unconfirmed and bool(self.record.passes or self.critical)

    @property
    def is_undecided(self) -> bool:
        """Whether it has yet to be asked, judged or tried again."""
        return self.is_gap or self.is_open

    @property
    def is_incomplete(self) -> bool:
        """Whether an error leaves it undecided. No mark excuses one."""
        return self.outcome == "error" or (self.outcome == "fail" and self.errors > 0)

    @property
    def columns(self) -> dict[str, Any]:
        """The case's own columns in `results`."""
        return {name: item for name, item in self._asdict().items() if name not in NOT_STORED}


class Standing(NamedTuple):
    """What the gate makes of a run so far."""

    results: list[Result]
    set_worse: bool
    try_again: list[tuple[Case, int]]  # The next round of further tries, each with its attempt's number.
    sure_tries: list[tuple[Case, int]]  # Those that need not wait for their round.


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


class _Attempts(NamedTuple):
    """One case's attempts in a run."""

    case: Case
    first: list[Grade]  # One for each of --repeat, with an error in each gap.
    further: list[Grade]  # The gate's tries. One that still awaits its judge is left out.
    rows: list[_CheckedAnswer]
    ruling: known_failing.Ruling | None  # If a marked case failed.

    @property
    def grades(self) -> list[Grade]:
        return self.first + self.further

    @property
    def awaits_judge(self) -> bool:
        return len(self.rows) > len(self.grades)


def _verdicts(run: Run) -> dict[tuple[str, int], dict[str, Verdict]]:
    """The standing verdicts, by case and attempt and then by criterion."""
    verdicts: dict[tuple[str, int], dict[str, Verdict]] = defaultdict(dict)
    sql = """SELECT case_id, attempt, criterion, rung, model, verdict, reason FROM verdicts
        WHERE run_id = ? AND (decides OR rung = 'human') ORDER BY rung = 'human'"""
    for case_id, attempt, criterion, rung, model, status, reason in run.db.execute(sql, [run.id]):
        unexplained = f"reviewed: {status}" if rung == "human" else "no reason given"
        verdicts[case_id, attempt][criterion] = Verdict(rung, model, status, reason or unexplained)
    return verdicts


def grades(run: Run) -> dict[tuple[str, int], Grade]:
    """The grade of each stored answer, by case and attempt."""
    return _grades(run, _answers(run))


def _grades(run: Run, answers: list[_CheckedAnswer]) -> dict[tuple[str, int], Grade]:
    verdicts = _verdicts(run)
    cases = {case.id: case for case in run.cases}
    rows = {(row.case_id, row.attempt): row for row in answers}
    return {key: _grade(run, cases[key[0]], row, verdicts[key]) for key, row in rows.items()}


def _attempts(run: Run) -> Iterator[_Attempts]:
    answers = _answers(run)
    all_grades = _grades(run, answers)
    rows = defaultdict(list)
    for row in answers:
        rows[row.case_id].append(row)
    repeat = run.options.repeat
    for case in run.cases:
        graded = {row.attempt: all_grades[case.id, row.attempt] for row in rows[case.id]}
        first = [graded.get(number, UNFINISHED) for number in range(1, repeat + 1)]
        further = [grade for number, grade in graded.items() if number > repeat and not grade.is_gap]
        is_ruled = case.known_failing and any(grade.status == "fail" for grade in graded.values())
        yield _Attempts(case, first, further, rows[case.id], known_failing.rule_on(run, case) if is_ruled else None)


def work_out(run: Run) -> Standing:
    """Compute every case's result as things stand. An attempt that is missing counts as an error."""
    cases = {attempts.case.id: attempts for attempts in _attempts(run)}
    evidence = {case_id: _evidence(attempts) for case_id, attempts in cases.items()}
    has_missed = any(seen.fraction.misses for seen in evidence.values())
    if has_missed:
        evidence = {case_id: seen._replace(record=run.track_records[case_id]) for case_id, seen in evidence.items()}
    used = {case_id: sum(row.attempt > run.options.repeat for row in each.rows) for case_id, each in cases.items()}
    decision = gate.decide(evidence, confirm=run.options.confirm, tries_used=sum(used.values()))
    results = [
        _result(run, attempts, decision.cases[case_id], evidence[case_id].record.total if has_missed else None)
        for case_id, attempts in cases.items()
    ]

    def next_attempts(case_ids: list[str]) -> list[tuple[Case, int]]:
        due = [cases[case_id] for case_id in case_ids]
        return [(each.case, each.rows[-1].attempt + 1) for each in due if not each.awaits_judge]

    sure = gate.sure_tries(evidence, decision.cases, used)
    return Standing(results, decision.set_worse, next_attempts(decision.try_again), next_attempts(sure))


def _evidence(attempts: _Attempts) -> gate.Evidence:
    """Count a case's attempts as the gate needs them."""
    grades = attempts.grades
    errors = [grade for grade in grades if grade.status == "error" and not grade.is_gap]
    return gate.Evidence(
        passes=sum(grade.status == "pass" for grade in grades),
        fails=sum(grade.status == "fail" for grade in grades),
        errors=sum(grade.stage == "agent" for grade in errors),
        ungraded=sum(grade.stage != "agent" for grade in errors),
        missing=sum(grade.is_gap for grade in grades),
        critical=bool(_critical_failure(attempts)),
        excused=bool(attempts.ruling and attempts.ruling.excused),
    )


def _critical_failure(attempts: _Attempts) -> Grade | None:
    """The first attempt that failed a critical case, or made a forbidden call in a case that does not say otherwise."""
    critical = attempts.case.critical
    for attempt in attempts.grades:
        if attempt.status == "fail" and ("must_not_call" in attempt.failed if critical is None else critical):
            return attempt
    return None


@lru_cache(maxsize=256)  # Most answers of a run pass the same checks.
def _parse_checks(stored: str) -> list[Check]:
    return [Check(**check) for check in json.loads(stored)]


def _grade(run: Run, case: Case, row: _CheckedAnswer, verdicts: dict[str, Verdict]) -> Grade:
    checks = list(_parse_checks(row.checks))
    if row.error and any(check.status == "fail" for check in checks):  # It made a forbidden call before it went wrong.
        return grade(case, checks, {})
    if row.error:
        return Grade("error", "agent", "error", f"agent: {row.error}")
    done = {check.name for check in checks}
    missing = [f"checks.{name}" for name in case.checks if f"checks.{name}" not in done]
    for name in missing:
        checks.append(Check(name=name, status="error", detail=f"{name} did not run on this answer. Run the case again"))
    return grade(case, checks, {name: verdicts.get(name) for name in case.criteria if run.options.judge})


def _worst(grades: list[Grade]) -> Grade:
    return min(grades, key=lambda grade: (WORST_FIRST.index(grade.status), grade.graded_by != "human"))


def _result(run: Run, attempts: _Attempts, decision: gate.CaseDecision, record: gate.Fraction | None) -> Result:
    """A case's row. Further tries enter its counts and its outcome, but not `passed`, `status` or the score."""
    case, first, further, _, ruling = attempts
    rows = [row for row in attempts.rows if row.attempt <= len(first)]
    worst = _worst(first)
    critical = _critical_failure(attempts)
    miss = critical or _worst(attempts.grades)
    reason = worst.reason
    if miss.status != worst.status or (critical and critical.reason != worst.reason):
        reason = f"{one_line(reason)}; on another attempt: {miss.reason}"
    scores = [grade.score for grade in first]
    seconds = [row.seconds for row in rows if row.seconds is not None and not row.error]
    is_excused = bool(ruling and ruling.excused)
    errors = sum(grade.status == "error" for grade in first)
    return Result(
        case_id=case.id,
        agent_model=next((row.model for row in rows if row.model), run.row.agent_model or "unknown"),
        passed=int(worst.status == "pass"),
        graded_by=worst.graded_by,
        reason=one_line(reason, 2000),
        status=worst.status,
        attempts=len(attempts.grades),
        passes=sum(grade.status == "pass" for grade in attempts.grades),
        errors=max(errors, ruling.errors) if ruling and is_excused else errors,  # An excused fail would hide them.
        extra_attempts=len(further),
        extra_passes=sum(grade.status == "pass" for grade in further),
        score=round(fmean(scores), 6),
        score_sd=round(stdev(scores), 6) if len(scores) > 1 else None,
        seconds=round(fmean(seconds), 4) if seconds else None,
        case_hash=case.hash,
        known_failing=None if ruling and not is_excused else case.known_failing,
        outcome=decision.outcome,
        unconfirmed=decision.unconfirmed,
        record_passes=record.passes if record else None,
        record_attempts=record.attempts if record else None,
        stage=worst.stage,
        is_gap=worst.is_gap,
        miss=None if miss.status == "pass" else miss,
        critical=bool(critical),
        is_open=decision.is_open,
    )


def unjudged(run: Run) -> set[str]:
    """The cases whose rubrics --no-judge leaves open."""
    return set() if run.options.judge else {case.id for case in run.cases if case.criteria}


def undecided(run: Run, results: Sequence[Result]) -> list[str]:
    """The cases that a run left when it stopped at a break. They get no row, so they count for nothing."""
    was_cut_short = run.is_stopped and not run.row.regrade_of
    return [result.case_id for result in results if was_cut_short and result.is_undecided]


def with_rows(run: Run, results: Sequence[Result]) -> list[Result]:
    """The results that get a row: not the undecided, nor one with an open rubric unless a free check made it FAIL."""
    left_out = unjudged(run) - {result.case_id for result in results if result.outcome == "fail"}
    left_out.update(undecided(run, results))
    return [result for result in results if result.case_id not in left_out]


def settle(run: Run, *, close: bool) -> Standing:
    """Apply people's verdicts and decide the run. With `close`, also write its rows and close it."""
    with transaction(run.db):  # So that no review, and no other regrade, comes between the steps.
        held_reviews.apply(run)
        standing = work_out(run)
        run.update(set_worse=standing.set_worse)
        if close:
            _close(run, standing.results)
    return standing


def _close(run: Run, results: Sequence[Result]) -> None:
    row = run.row
    common = {name: getattr(row, name) for name in ("run_id", "ran_at", "git_sha")}
    for result in with_rows(run, results):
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
    standing = work_out(run)
    result = next(result for result in standing.results if result.case_id == case_id)
    run.update(set_worse=standing.set_worse)
    update(run.db, "results", {"run_id": run.id, "case_id": case_id}, **result.columns)
    return result
