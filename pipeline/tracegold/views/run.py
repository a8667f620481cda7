"""What `run` and `grade` print."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from tracegold.history import compare, evidence, known_failing, rot, stats, timeline
from tracegold.history.results import Result, less_complete_on, unjudged
from tracegold.judge_checks import status
from tracegold.llm.prices import dollars
from tracegold.run import cost
from tracegold.run.summary import Outcome, is_unexcused_failure
from tracegold.util.text import count, one_line, some
from tracegold.views import diff as diffs
from tracegold.views import words
from tracegold.views.terminal import COLOURS, note, say, warn

MOST_GAPS_LISTED = 10
MOST_K = 10  # pass^k is given up to here, and for all the attempts.


def header(outcome: Outcome) -> str:
    row, results = outcome.run.row, outcome.recorded
    start = f"run {row.run_id}  sha {row.git_sha:.7}  model {one_line(row.agent_model or 'unknown')}"
    if not outcome.closed:
        total = len(outcome.results) * outcome.run.options.repeat
        done = sum(not result.is_gap for result in outcome.results)
        graded = f"{done} graded" if outcome.run.options.grade else "not graded"
        return f"{start}  open: {total - outcome.run.unasked()} of {total} answered, {graded}"
    errors = sum(result.status == "error" for result in results)
    rate = f"{outcome.pass_rate:.1%}" if results else "none recorded"
    tally = f"{sum(result.passed for result in results)}/{len(results)} pass ({rate})"
    return f"{start}  {tally}" + (f", {count(errors, 'error')}" if errors else "")


def show(outcome: Outcome, *, verbose: bool = False) -> None:
    say(header(outcome), bold=True)
    _show_results(outcome, verbose)
    for line in [*_statistics(outcome), *remarks(outcome)]:
        say(line)
    diff, flags = _in_context(outcome)
    if diff:
        diffs.show_short(diff)
    diffs.show_rot(flags)


def _show_results(outcome: Outcome, verbose: bool) -> None:
    """A line for each case that did not pass; with `verbose`, every case and its answers."""
    gaps = sum(result.is_gap for result in outcome.results)
    list_gaps = outcome.closed and gaps <= MOST_GAPS_LISTED
    listed = [r for r in outcome.results if verbose or not (r.passed or (r.is_gap and not list_gaps))]
    heads = [f"{'OPEN' if r.is_gap and not outcome.closed else r.status.upper()} {r.case_id}" for r in listed]
    width = min(max(map(len, heads), default=0), 40)
    for head, result in zip(heads, listed, strict=True):
        if verbose:
            say()
        say(head.ljust(width), COLOURS[result.status], end="  ")
        say(words.explain(result._asdict()))
        if verbose:
            _show_answers(outcome, result)
    if gaps and outcome.closed and not list_gaps:
        say(f"ERROR {count(gaps, 'case')} left unfinished when the run stopped", COLOURS["error"])


def _show_answers(outcome: Outcome, result: Result) -> None:
    from tracegold.views.case import show_reply

    for answer in evidence.attempts(outcome.run.db, {"run_id": outcome.run.id, "case_id": result.case_id}):
        if result.attempts > 1:
            say(f"attempt {answer['attempt']}")
        show_reply(answer, short_results=True)


def _in_context(outcome: Outcome) -> tuple[compare.Diff | None, list[rot.Flag]]:
    """The run against the previous one like it. A regrade is held against the run that it replaces."""
    if not (outcome.closed and outcome.recorded):
        return None, []
    db, run = outcome.run.db, outcome.run.row._asdict()
    before = timeline.by_id(db, run["regrade_of"]) if run["regrade_of"] else timeline.baseline(db, run)
    diff = compare.compare(db, before, run) if before else None
    return diff, rot.flags(db, run, diff)


def _figures(outcome: Outcome) -> dict[str, Any]:
    """Of the attempts that were planned. The tries that --confirm added are in none of these."""
    results, repeat = outcome.recorded, outcome.run.options.repeat
    if not results:
        return {"interval": None, "mean_score": None, "score_sd": None, "pass_k": {}}
    tries = [stats.Tries.planned(result._asdict()) for result in results]
    return {
        "interval": stats.wilson(sum(result.passed for result in results), len(results)),
        "mean_score": fmean(result.score for result in results),
        "score_sd": stats.spread([(r.score, r.score_sd or 0) for r in results], repeat) if repeat > 1 else None,
        "pass_k": {k: stats.pass_k(tries, k) for k in sorted({*range(1, min(repeat, MOST_K) + 1), repeat})},
    }


def _statistics(outcome: Outcome) -> Iterator[str]:
    if not (outcome.closed and outcome.recorded):
        return
    figures = _figures(outcome)
    yield f"95% interval {words.interval(figures['interval'])} (Wilson)"
    if figures["score_sd"] is not None:
        chances = ", ".join(f"pass^{k} {chance:.3f}" for k, chance in figures["pass_k"].items())
        yield f"mean score {figures['mean_score']:.3f}, standard deviation {figures['score_sd']:.3f}; {chances}"


def remarks(outcome: Outcome) -> list[str]:
    lines, options = [], outcome.run.options
    if mended := [result.case_id for result in outcome.recorded if result.known_failing and result.passed]:
        lines.append(f"now passing, so remove known_failing from: {', '.join(mended)}")
    lines += _unexcused(outcome)
    if left_out := len(outcome.results) - len(outcome.recorded):
        lines.append(f"--no-judge: {count(left_out, 'rubric case')} had only free checks, and got no row in results")
    standing = outcome.run.standing()
    if standing.id != outcome.run.id and (lacking := less_complete_on(outcome.run, standing)):
        lines.append(f"run {standing.id} still stands, since this regrade knows less about: {some(lacking, 10)}")
    if outcome.below_the_gate:
        lines.append(f"the pass rate is below --min-pass-rate {options.min_pass_rate:.1%}")
    bill = cost.bill(outcome.run)
    if bill.calls or bill.cached:
        line = f"judge: {count(bill.calls, 'call')}, {bill.cached:,} cached, cost {dollars(bill.paid)}"
        if bill.baseline:
            line += (
                f". Against about {dollars(bill.baseline)} for the strict judge on everything, the ladder saved "
                f"{dollars(bill.saved_by_ladder)}, the cache {dollars(bill.saved_by_cache)}, "
                f"the batch {dollars(bill.saved_by_batch)}"
            )
        lines.append(line)
    return lines + status.remarks(outcome.run.db, outcome.run.id)


def _unexcused(outcome: Outcome) -> Iterator[str]:
    """For each case that trips the gate although it is marked known_failing: why, and what to do."""
    failing = {result.case_id for result in outcome.results if is_unexcused_failure(result)}
    for case in outcome.run.cases:
        if not (case.known_failing and case.id in failing):
            continue
        ruling = known_failing.rule_on(outcome.run, case)
        if ruling.expired:
            yield (
                f"{case.id}: known_failing expired when the case passed two runs in a row. "
                "Fix the agent, or reword known_failing to renew it."
            )
        else:
            yield (
                f"{case.id}: known_failing does not cover {', '.join(ruling.uncovered)}. "
                "Fix the agent, or list every check that may fail in known_failing_checks."
            )


def advise(outcome: Outcome) -> None:
    """On stderr: why the run stopped, and what to do next."""
    if outcome.run.row.sha_source == "unknown":
        warn("the commit is unknown. Run inside a git repository, or have the agent report git_sha.")
    if outcome.stop:
        note(f"tracegold: {outcome.run.row.problem}", "red")
    if outcome.next_step:
        note(outcome.next_step)


def as_json(outcome: Outcome) -> dict[str, Any]:
    row, results = outcome.run.row, outcome.recorded
    diff, flags = _in_context(outcome)
    left_out = unjudged(outcome.run)
    return {
        **{
            name: getattr(row, name)
            for name in ("run_id", "ran_at", "git_sha", "agent_model", "kind", "scope", "problem")
        },
        "closed": outcome.closed,
        "superseded_by": row.superseded_by,
        "cases": len(results),
        "passed": sum(result.passed for result in results),
        "failed": sum(result.status == "fail" for result in results),
        "errors": sum(result.status == "error" for result in results),
        "pass_rate": outcome.pass_rate,
        **_figures(outcome),
        "diff": diff and {"since": diff.before["run_id"]} | diffs.summary(diff),
        "rot": [flag._asdict() for flag in flags],
        "remarks": status.remarks(outcome.run.db, outcome.run.id),
        "judge": cost.bill(outcome.run)._asdict(),
        "results": [result.columns for result in results],
        "unjudged": [result.columns for result in outcome.results if result.case_id in left_out],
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
