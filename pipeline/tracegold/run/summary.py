"""How a run stands when a command is done with it. Views print it, and need no database to do so."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from tracegold.errors import FAILED, INCOMPLETE, OK, Postponed, Unavailable
from tracegold.gate import has_shrunk
from tracegold.history import compare, judge_calls, known_failing, results, rot, stats, timeline
from tracegold.history.agent_bills import AgentBill
from tracegold.history.results import Result
from tracegold.history.rows import RunRow, Scope
from tracegold.history.runs import Options, Run
from tracegold.judge_checks import status
from tracegold.run import cost
from tracegold.util.text import some

MOST_K = 10  # pass^k is given up to here, and for all the attempts.


class Interrupted(Postponed):
    """The run was stopped by Ctrl-C or SIGTERM."""


class RunStatistics(NamedTuple):
    """Statistics of the first attempts. The gate's further tries are in none of them."""

    interval: tuple[float, float] | None
    mean_score: float | None
    score_sd: float | None
    pass_k: dict[int, float]


class Overruled(NamedTuple):
    """The run that counts in place of a regrade, because it knows more about these cases."""

    run_id: str
    case_ids: list[str]


@dataclass(frozen=True)
class RunSummary:
    """A run's results and all that follows from them."""

    row: RunRow
    options: Options
    stop: Unavailable | None  # What ended the work early.
    results: list[Result]  # One for each case, with an error in each gap.
    recorded: list[Result]  # Those that have a row in the database, or will.
    unjudged: list[Result]  # The rest: rubric cases under --no-judge.
    undecided: list[str]  # The cases that it left by stopping at a break. They are in none of the above.
    unasked: int
    attempts: int  # Answers asked of the agent, further tries included.
    shrunk_from: int | None  # How many cases the set had, if it has just lost most of them.
    has_agent_errors: bool
    has_pending_batch: bool
    unpassed_checks: dict[tuple[str, str], list[str]]  # Their names, by case and status.
    unexcused: dict[str, known_failing.Ruling]  # The failing cases whose known_failing does not excuse them.
    replay_misses: dict[str, list[str]]  # For the cases that did not pass: the tools that they had no result for.
    overruled: Overruled | None
    statistics: RunStatistics
    diff: compare.Diff | None
    rot: list[rot.Flag]
    bill: cost.Bill
    agent_bill: AgentBill
    judge_remarks: list[str]  # Reasons to doubt the judge.

    @property
    def closed(self) -> bool:
        return self.row.closed_at is not None

    @property
    def awaits_grading(self) -> bool:
        """Whether only answers were asked for, so that nothing is decided yet."""
        return not (self.closed or self.options.grade)

    @property
    def failing(self) -> list[Result]:
        return [result for result in self.results if result.trips_gate]

    @property
    def pass_rate(self) -> float:
        return sum(result.passed for result in self.recorded) / max(len(self.recorded), 1)

    @property
    def below_min_pass_rate(self) -> bool:
        return self.closed and self.pass_rate < (self.options.min_pass_rate or 0) - 1e-9

    @property
    def code(self) -> int:
        """The exit code."""
        if self.awaits_grading:
            return INCOMPLETE if self.stop or self.has_agent_errors else OK
        if self.failing or self.row.set_worse or self.below_min_pass_rate or self.shrunk_from:
            return FAILED
        return INCOMPLETE if self.stop or any(result.is_incomplete for result in self.results) else OK


def summarize(run: Run, settled: list[Result], stop: Unavailable | None) -> RunSummary:
    """Read from the history all that there is to say of a run with these results. It calls nobody."""
    undecided = results.undecided(run, settled)
    settled = [result for result in settled if not (undecided and result.is_undecided)]
    recorded = results.with_rows(run, settled)
    left_out = results.unjudged(run) - {result.case_id for result in recorded}
    diff = None
    flags = []
    if run.row.closed_at and recorded:
        diff = _diff(run)
        flags = rot.flags(run.db, run.row, diff)
    return RunSummary(
        row=run.row,
        options=run.options,
        stop=stop,
        results=settled,
        recorded=recorded,
        unjudged=[result for result in settled if result.case_id in left_out],
        undecided=undecided,
        unasked=run.unasked(),
        attempts=len(run.answered()),
        shrunk_from=_shrunk_from(run, diff),
        has_agent_errors=run.has_agent_errors(),
        has_pending_batch=judge_calls.has_pending_batch(run.db, run.job),
        unpassed_checks=results.unpassed_checks(run),
        unexcused=_unexcused(run, settled),
        replay_misses=_replay_misses(run, settled),
        overruled=_overruled(run),
        statistics=_statistics(recorded, run.options.repeat),
        diff=diff,
        rot=flags,
        bill=cost.bill(run),
        agent_bill=cost.agent_bill(run),
        judge_remarks=[*_cut_remarks(run), *status.remarks(run.db, run.id)],
    )


def _diff(run: Run) -> compare.Diff | None:
    """Compare a run with the previous one like it, or a regrade with the run that it replaces."""
    parent = run.row.regrade_of
    before = timeline.by_id(run.db, parent) if parent else timeline.baseline(run.db, run.row)
    return compare.compare(run.db, before, run.row) if before else None


def _cut_remarks(run: Run) -> list[str]:
    cut = run.judged_in_part()
    remedy = "Raise [judge] max_bytes if it can read more"
    return [f"the judge saw only part of the tool results of: {some(cut, 5)}. {remedy}"] if cut else []


def _shrunk_from(run: Run, diff: compare.Diff | None) -> int | None:
    """The set's size in the last run or in the baseline file, if it now has under half of that."""
    if run.row.regrade_of or not Scope.parse(run.row.scope).is_whole:
        return None
    size = len(run.cases)
    last = size + len(diff.groups["removed"]) - len(diff.groups["new"]) if diff else 0
    before = max(last, run.row.baseline_cases)
    return before if has_shrunk(before, size) else None


def _replay_misses(run: Run, settled: list[Result]) -> dict[str, list[str]]:
    replayed = {case.id for case in run.cases if case.answers_tools}
    suspects = {result.case_id for result in settled if result.outcome != "pass"} & replayed
    misses: dict[str, list[str]] = {}
    for case_id, attempt in sorted(run.answered()):
        if case_id in suspects:
            answer, _ = run.answer(case_id, attempt)
            for call in answer.all_calls:
                if call.missed and call.name not in misses.setdefault(case_id, []):
                    misses[case_id].append(call.name)
    return misses


def _unexcused(run: Run, settled: list[Result]) -> dict[str, known_failing.Ruling]:
    failing = {result.case_id for result in settled if result.trips_gate}
    marked = [case for case in run.cases if case.known_failing and case.id in failing]
    return {case.id: known_failing.rule_on(run, case) for case in marked}


def _overruled(run: Run) -> Overruled | None:
    standing = run.standing()
    lacking = [] if standing.id == run.id else results.less_complete_on(run, standing)
    return Overruled(standing.id, lacking) if lacking else None


def _statistics(recorded: list[Result], repeat: int) -> RunStatistics:
    if not recorded:
        return RunStatistics(None, None, None, {})
    tries = [stats.Tries.planned(result) for result in recorded]
    scores = [(result.score, result.score_sd or 0) for result in recorded]
    sizes = sorted({*range(1, min(repeat, MOST_K) + 1), repeat})
    return RunStatistics(
        interval=stats.wilson(sum(result.passed for result in recorded), len(recorded)),
        mean_score=fmean(result.score for result in recorded),
        score_sd=stats.spread(scores, repeat) if repeat > 1 else None,
        pass_k={k: stats.pass_k(tries, k) for k in sizes},
    )
