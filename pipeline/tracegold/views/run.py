"""What `run` and `grade` print."""

from collections.abc import Iterator, Mapping
from typing import Any

from tracegold.history.evidence import Attempt
from tracegold.history.results import Result
from tracegold.llm.prices import dollars
from tracegold.run import cost
from tracegold.run.summary import RunSummary
from tracegold.util.text import count, one_line, some
from tracegold.views import answer, trend, words
from tracegold.views import diff as diffs
from tracegold.views.terminal import COLOURS, note, say, warn

MOST_GAPS_LISTED = 10


def header(summary: RunSummary) -> str:
    row = summary.row
    results = summary.recorded
    start = f"run {row.run_id}  sha {row.git_sha:.7}  model {one_line(row.agent_model or 'unknown')}"
    if not summary.closed:
        total = len(summary.results) * summary.options.repeat
        done = sum(not result.is_gap for result in summary.results)
        graded = f"{done} graded" if summary.options.grade else "not graded"
        return f"{start}  open: {total - summary.unasked} of {total} answered, {graded}"
    errors = sum(result.status == "error" for result in results)
    rate = f"{summary.pass_rate:.1%}" if results else "none recorded"
    tally = f"{sum(result.passed for result in results)}/{len(results)} pass ({rate})"
    return f"{start}  {tally}" + (f", {count(errors, 'error')}" if errors else "")


def show(summary: RunSummary, answers: Mapping[str, list[Attempt]] | None = None) -> None:
    """Print a run. Given its `answers` by case, print every case with them."""
    say(header(summary), bold=True)
    _show_results(summary, answers)
    for line in [*_statistics(summary), *remarks(summary)]:
        say(line)
    if summary.diff:
        diffs.show_short(summary.diff)
    trend.show_rot(summary.rot)


def _show_results(summary: RunSummary, answers: Mapping[str, list[Attempt]] | None) -> None:
    verbose = answers is not None
    gaps = sum(result.is_gap for result in summary.results)
    list_gaps = summary.closed and gaps <= MOST_GAPS_LISTED
    listed = [r for r in summary.results if verbose or not (r.passed or (r.is_gap and not list_gaps))]
    heads = [f"{'OPEN' if r.is_gap and not summary.closed else r.status.upper()} {r.case_id}" for r in listed]
    width = min(max(map(len, heads), default=0), 40)
    for head, result in zip(heads, listed, strict=True):
        if verbose:
            say()
        say(head.ljust(width), COLOURS[result.status], end="  ")
        say(words.explain(result))
        if answers:
            _show_answers(result, answers[result.case_id])
    if gaps and summary.closed and not list_gaps:
        say(f"ERROR {count(gaps, 'case')} left unfinished when the run stopped", COLOURS["error"])


def _show_answers(result: Result, answers: list[Attempt]) -> None:
    for attempt in answers:
        if result.attempts > 1:
            say(f"attempt {attempt.answer.attempt}")
        answer.show(attempt.answer, short_results=True)


def _statistics(summary: RunSummary) -> Iterator[str]:
    figures = summary.statistics
    if not (summary.closed and figures.interval):
        return
    yield f"95% interval {words.interval(figures.interval)} (Wilson)"
    if figures.score_sd is not None:
        chances = ", ".join(f"pass^{k} {chance:.3f}" for k, chance in figures.pass_k.items())
        yield f"mean score {figures.mean_score:.3f}, standard deviation {figures.score_sd:.3f}; {chances}"


def remarks(summary: RunSummary) -> list[str]:
    lines = []
    fixed = [result.case_id for result in summary.recorded if result.known_failing and result.passed]
    if fixed:
        lines.append(f"now passing, so remove known_failing from: {', '.join(fixed)}")
    lines += _unexcused(summary)
    if summary.unjudged:
        left_out = count(len(summary.unjudged), "rubric case")
        lines.append(f"--no-judge: {left_out} had only free checks, and got no row in results")
    if summary.overruled:
        standing, lacking = summary.overruled
        lines.append(f"run {standing} still stands, since this regrade knows less about: {some(lacking, 10)}")
    if summary.below_the_gate:
        lines.append(f"the pass rate is below --min-pass-rate {summary.options.min_pass_rate:.1%}")
    bill = summary.bill
    if bill.calls or bill.cached:
        line = f"judge: {count(bill.calls, 'call')}, {bill.cached:,} cached, cost {dollars(bill.paid)}"
        if bill.baseline:
            line += (
                f". Against about {dollars(bill.baseline)} for the strict judge on everything, the ladder saved "
                f"{dollars(bill.saved_by_ladder)}, the cache {dollars(bill.saved_by_cache)}, "
                f"the batch {dollars(bill.saved_by_batch)}"
            )
        lines.append(line)
    return lines + summary.judge_remarks


def _unexcused(summary: RunSummary) -> Iterator[str]:
    """For each case that trips the gate although it is marked known_failing: why, and what to do."""
    for case_id, ruling in summary.unexcused.items():
        if ruling.expired:
            yield (
                f"{case_id}: known_failing expired when the case passed two runs in a row. "
                "Fix the agent, or reword known_failing to renew it."
            )
        else:
            yield (
                f"{case_id}: known_failing does not cover {', '.join(ruling.uncovered)}. "
                "Fix the agent, or list every check that may fail in known_failing_checks."
            )


def advise(summary: RunSummary) -> None:
    """On stderr: why the run stopped, and what to do next."""
    if summary.row.sha_source == "unknown":
        warn("the commit is unknown. Run inside a git repository, or have the agent report git_sha.")
    if summary.stop:
        note(f"tracegold: {summary.row.problem}", "red")
    step = _next_step(summary)
    if step:
        note(step)


def _next_step(summary: RunSummary) -> str | None:
    """What to type to go on."""
    run_id = summary.row.run_id
    if summary.closed:
        ungraded = any(result.stage == "judge" for result in summary.results if result.status == "error")
        return f"Grade the stored answers again with: tracegold grade {run_id}" if ungraded else None
    if summary.unasked:
        return f"Go on with: tracegold run --resume {run_id}"
    resume = " (or: tracegold run --resume)" if summary.options.grade else ""
    return f"Finish it with: tracegold grade {run_id}{resume}"


def as_json(summary: RunSummary) -> dict[str, Any]:
    results = summary.recorded
    diff = summary.diff
    columns = ("run_id", "ran_at", "git_sha", "agent_model", "kind", "scope", "problem")
    return {
        **{name: getattr(summary.row, name) for name in columns},
        "closed": summary.closed,
        "superseded_by": summary.row.superseded_by,
        "cases": len(results),
        "passed": sum(result.passed for result in results),
        "failed": sum(result.status == "fail" for result in results),
        "errors": sum(result.status == "error" for result in results),
        "pass_rate": summary.pass_rate,
        **summary.statistics._asdict(),
        "diff": diff and {"since": diff.before.run_id} | diffs.summary(diff),
        "rot": [flag._asdict() for flag in summary.rot],
        "remarks": summary.judge_remarks,
        "judge": summary.bill._asdict(),
        "results": [result.columns for result in results],
        "unjudged": [result.columns for result in summary.unjudged],
    }


def show_estimate(estimate: cost.Estimate, cases: int, rungs: list[str]) -> None:
    say(f"dry run: {count(cases, 'case')}, {count(estimate.agent_calls, 'agent call')}")
    if not (estimate.judge_calls and rungs):
        say("judge: no calls")
        return
    say(f"judge: up to {count(estimate.judge_calls, 'call')} to {rungs[0]}, estimated cost {dollars(estimate.least)}")
    for rung in rungs[1:]:
        say(f"       as many again to {rung} if all escalate, estimated cost in all {dollars(estimate.most)}")
    say("A failed free check or a cached verdict costs nothing.")
