"""Runs today's cases on two versions of the agent, and says whether the second is worse."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from statistics import median
from typing import NamedTuple

from tracegold.errors import FAILED, INCOMPLETE, OK
from tracegold.history import compare as diffs
from tracegold.history import evidence, results, timeline, trials
from tracegold.history.compare import Change, Diff, Move
from tracegold.history.db import Database
from tracegold.history.diff_report import ChangedCase, DiffReport, assemble
from tracegold.history.runs import Options
from tracegold.history.trials import KnownAnswer
from tracegold.revisions import pairs, reuse, trial, versions
from tracegold.revisions.pairs import CasePair, SetDecision, SideAttempts
from tracegold.revisions.trial import VersionRun
from tracegold.run import cost
from tracegold.run.select import Selection
from tracegold.secrets import Secrets
from tracegold.util import events


class SideSummary(NamedTuple):
    """One side's first attempts. Further tries are in none of these figures."""

    passes: int
    attempts: int
    reused: int  # Of those attempts, how many came from the history.
    median_seconds: float | None
    slow_seconds: float | None  # The 95th percentile.
    run_cost: float | None  # What one attempt at each case costs the agent.
    run_cost_is_partial: bool


class VersionComparison(NamedTuple):
    report: DiffReport
    a: SideSummary
    b: SideSummary
    variables: list[str]  # The names given to --with. Their values are in no output.
    asked: int  # Of the agents, on both sides.
    judge_cost: float | None
    left_out: int = 0  # The rubric cases, under --no-judge.

    @property
    def broken(self) -> list[str]:
        """The cases that broke, and that no known_failing mark excuses."""
        changes = self.report.diff.groups["broken"]
        return [case_id for case_id, _, after in changes if after and not after.known_failing]

    @property
    def code(self) -> int:
        if self.broken or self.report.diff.after.set_worse:
            return FAILED
        return INCOMPLETE if self.report.diff.groups["errored"] else OK


async def compare(
    db: Database, selection: Selection, options: Options, old: str, new: str | None, variables: Mapping[str, str]
) -> VersionComparison:
    """Compare two commits. With no `new`, B is the working tree. `variables` are for B alone."""
    today = db.project
    trial.clean_up(today, db)
    if options.max_cost is not None:
        options = options.model_copy(update={"max_cost": options.max_cost / 2})
    async with AsyncExitStack() as stack:
        version_a = stack.enter_context(versions.opened(today, old))
        version_b = stack.enter_context(versions.opened(today, new, variables))
        is_same = version_a == version_b._replace(project=version_a.project)
        if is_same:
            events.warn(f"both sides are {old:.7}, so only chance can tell them apart.")
        for version in (version_a, version_b):
            await versions.require_free_port(version.project)
        a = await stack.enter_async_context(trial.opened(db, version_a, selection, options, "compare"))
        b = await stack.enter_async_context(trial.opened(db, version_b, selection, options, "compare"))

        reused_a = await _first_attempts(a, "A", may_reuse=True)
        await a.stop_agent()  # The sides take turns: they may share a port, and a backend.
        reused_b = await _first_attempts(b, "B", may_reuse=not is_same)
        decision = await _try_again(a, b)

    cases = decision.cases.items()
    trials.set_outcomes(db, a.run.id, {name: (case.a, False) for name, case in cases})
    trials.set_outcomes(db, b.run.id, {name: (case.b, case.is_open and case.group == "broken") for name, case in cases})
    a.run.update(set_worse=False)
    b.run.update(set_worse=decision.set_worse)
    paid = [cost.bill(side.run).paid for side in (a, b)]
    return VersionComparison(
        report=_report(db, a, b, decision, variables),
        a=_summary(a, reused_a),
        b=_summary(b, reused_b),
        variables=list(variables),
        asked=len(a.run.answered()) + len(b.run.answered()) - len(reused_a) - len(reused_b),
        judge_cost=None if None in paid else sum(amount or 0 for amount in paid),
    )


async def _first_attempts(side: VersionRun, letter: str, *, may_reuse: bool) -> list[KnownAnswer]:
    """Get a side's first attempts. Returns those that came from the history."""
    label = f"{letter}: {side.version.name}"
    reused = await reuse.copy_known_answers(side, label) if may_reuse else []
    answered = side.run.answered()
    numbers = range(1, side.run.options.repeat + 1)
    rounds = [[(case, number) for case in side.run.cases if (case.id, number) not in answered] for number in numbers]
    stored = [(case, number) for case in side.run.cases for number in numbers if (case.id, number) in answered]
    await side.ask(rounds, label, stored)
    return reused


async def _try_again(a: VersionRun, b: VersionRun) -> SetDecision:
    """Ask both sides for further tries until the comparison is decided. These never come from the history."""
    while True:
        seen_a = _attempts(a)
        seen_b = _attempts(b)
        decision = pairs.decide({name: CasePair(seen_a[name], seen_b[name]) for name in seen_a}, a.run.options.repeat)
        if not decision.try_again:
            return decision
        due = [
            (case, range(len(seen_a[case.id].marks) + 1, decision.try_again[case.id] + 1))
            for case in a.run.cases
            if case.id in decision.try_again
        ]
        rounds = [[(case, n) for case, numbers in due if n in numbers] for n in range(1, max(pairs.ROUNDS) + 1)]
        first, second = (a, b) if a.is_running else (b, a)
        await first.ask(rounds, "trying again")
        await first.stop_agent()
        await second.ask(rounds, "trying again")


def _attempts(side: VersionRun) -> dict[str, SideAttempts]:
    standing = results.settle(side.run, close=False)
    grades = side.grades()
    return {
        result.case_id: SideAttempts(
            tuple(map(trial.mark, grades[result.case_id])), result.critical, excused=bool(result.known_failing)
        )
        for result in standing.results
    }


def _summary(side: VersionRun, reused: list[KnownAnswer]) -> SideSummary:
    run = side.run
    repeat = run.options.repeat
    first = [grade for grades in side.grades().values() for grade in grades[:repeat]]
    seconds = timeline.latencies(run.db, run.id)
    answers = trials.first_answers(run.db, run.id, repeat) + reused
    costs = [answer.cost for answer in answers if answer.cost is not None]
    return SideSummary(
        passes=sum(grade.status == "pass" for grade in first),
        attempts=len(first),
        reused=len(reused),
        median_seconds=median(seconds) if seconds else None,
        slow_seconds=seconds[int(0.95 * len(seconds))] if seconds else None,
        run_cost=round(sum(costs) / repeat, 9) if costs else None,
        run_cost_is_partial=0 < len(costs) < len(answers) or any(answer.cost_is_partial for answer in answers),
    )


def _report(
    db: Database, a: VersionRun, b: VersionRun, decision: SetDecision, variables: Mapping[str, str]
) -> DiffReport:
    """The comparison in the shape of a `diff`, with an answer from each side for what broke or was fixed."""
    old = timeline.results(db, a.run.id)
    new = timeline.results(db, b.run.id)
    groups: dict[str, list[Change]] = {name: [] for name in diffs.GROUPS}
    for case_id, case in decision.cases.items():
        if case.group:
            groups[case.group].append(Change(case_id, old[case_id], new[case_id]))
    # An agent may report its variables, and nothing says which of those are secret. A model's name is not.
    given = Secrets(value for name, value in variables.items() if not name.upper().endswith("MODEL"))
    moves = {name: Move(*given.scrub(list(move))) for name, move in diffs.moves_between(db, a.run.row, b.run.row)}
    diff = Diff(a.run.row, b.run.row, groups, moves, decision.paired, left_out=0)
    return assemble(db, diff, _explain, flags=[])


def _explain(db: Database, group: str, change: Change) -> ChangedCase:
    case_id, before, after = change
    assert before and after
    case = ChangedCase(group, case_id, before, after, is_side_by_side=True)
    if group == "broken":
        passed = evidence.passing_attempt(db, before.run_id, case_id) or evidence.worst_attempt(db, before)
        return case._replace(attempt_before=passed, attempt_after=evidence.worst_attempt(db, after))
    if group == "fixed":
        passed = evidence.passing_attempt(db, after.run_id, case_id)
        return case._replace(attempt_before=evidence.worst_attempt(db, before), attempt_after=passed)
    return case
