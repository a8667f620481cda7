"""What `run` and `grade` print."""

from collections.abc import Iterator, Mapping
from typing import Any

from tracegold import gate
from tracegold.history.evidence import Attempt
from tracegold.history.results import Result
from tracegold.run import cost
from tracegold.run.conclusion import conclusion
from tracegold.run.summary import RunSummary
from tracegold.util.text import at_least, count, dollars, one_line, some
from tracegold.views import answer, reasons, trend, words
from tracegold.views import diff as diffs
from tracegold.views.terminal import COLOURS, note, say, warn

MOST_GAPS_LISTED = 10
MOST_NAMED = 5


def header(summary: RunSummary) -> str:
    row = summary.row
    results = summary.recorded
    start = f"run {row.run_id}  sha {row.git_sha:.7}  model {one_line(row.agent_model or 'unknown')}"
    if not summary.closed:
        total = len(summary.results) * summary.options.repeat
        done = sum(not result.is_gap for result in summary.results)
        graded = f"{done} graded" if summary.options.grade else "not graded"
        return f"{start}  open: {total - summary.unasked} of {total} answered, {graded}"
    errors = sum(result.outcome == "error" for result in results)
    rate = words.percent(summary.pass_rate) if results else "none recorded"
    tally = f"{sum(result.passed for result in results)}/{len(results)} pass ({rate})"
    return f"{start}  {tally}" + (f", {count(errors, 'error')}" if errors else "")


def show(summary: RunSummary, answers: Mapping[str, list[Attempt]] | None = None) -> None:
    """Print a run. Given its `answers` by case, print every case with them."""
    say(header(summary), bold=True)
    _show_results(summary, answers)
    for line in [*_statistics(summary), *remarks(summary), *_judge_costs(summary.bill, verbose=answers is not None)]:
        say(line)
    if summary.diff:
        diffs.show_short(summary.diff)
    trend.show_rot(summary.rot)
    say(last_line(summary), bold=True)


def last_line(summary: RunSummary) -> str:
    """Whether the agent is worse, and what it took to find out."""
    bill = summary.bill
    spent = [count(summary.attempts, "stored attempt" if summary.row.regrade_of else "attempt")]
    agent = summary.agent_bill
    if agent.cost is not None:
        spent.append(f"agent {at_least(agent.cost, agent.cost_is_partial)}")
    elif agent.input_tokens is not None:
        spent.append(f"agent {count(agent.input_tokens + (agent.output_tokens or 0), 'token')} of unknown price")
    if bill.calls or bill.cached:
        spent.append("judges' cost unknown" if bill.paid is None else f"judges {dollars(bill.paid)}")
    return f"{conclusion(summary)}. {', '.join(spent)}"


def _word(summary: RunSummary, result: Result) -> str:
    """The gate's word for a case. One that it has yet to decide is OPEN."""
    is_waiting = result.is_gap and result.outcome == "error" and not summary.closed
    return "OPEN" if is_waiting or (summary.awaits_grading and result.outcome != "pass") else result.outcome.upper()


def _show_results(summary: RunSummary, answers: Mapping[str, list[Attempt]] | None) -> None:
    verbose = answers is not None
    gaps = sum(result.is_gap for result in summary.results)
    list_gaps = summary.closed and gaps <= MOST_GAPS_LISTED
    listed = [r for r in summary.results if verbose or _is_listed(r, list_gaps)]
    heads = [f"{_word(summary, r)} {r.case_id}" for r in listed]
    width = min(max(map(len, heads), default=0), 40)
    for head, result in zip(heads, listed, strict=True):
        if verbose:
            say()
        say(head.ljust(width), COLOURS[result.outcome], end="  ")
        say(
            words.explain(reasons.printable(result, summary.row.run_id))
            + ("  [critical]" if result.critical and result.trips_gate else "")
        )
        if answers:
            _show_answers(result, answers[result.case_id])
    if gaps and summary.closed and not list_gaps:
        say(f"ERROR {count(gaps, 'case')} left unfinished when the run stopped", COLOURS["error"])


def _is_listed(result: Result, list_gaps: bool) -> bool:
    if result.outcome == "error" and result.is_gap:
        return list_gaps
    return result.outcome != "pass"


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
    fixed = [result.case_id for result in summary.recorded if result.known_failing and result.outcome == "pass"]
    if fixed:
        lines.append(f"now passing, so remove known_failing from: {', '.join(fixed)}")
    lines += _unexcused(summary)
    lines += _weak_records(summary)
    if summary.replay_misses:
        misses = [f"{case_id} ({one_line(', '.join(tools))})" for case_id, tools in summary.replay_misses.items()]
        lines.append(
            f"replay had no result for: {some(misses, MOST_NAMED)}. If a call was right, add it to tool_results"
        )
    if summary.unjudged:
        left_out = count(len(summary.unjudged), "rubric case")
        lines.append(f"--no-judge: {left_out} had only free checks, and got no row in results")
    if summary.undecided:
        left = f"{count(len(summary.undecided), 'case')} undecided: {some(summary.undecided, MOST_NAMED)}"
        lines.append(f"stopped at the first confirmed break, leaving {left}. `tracegold run` goes to the end")
    if summary.overruled:
        standing, lacking = summary.overruled
        lines.append(f"run {standing} still stands, since this regrade knows less about: {some(lacking, 10)}")
    if summary.shrunk_from:
        lines.append("most cases are gone. If you meant that, run again, after `tracegold baseline` if you keep one.")
    return lines + summary.judge_remarks


def _judge_costs(bill: cost.Bill, *, verbose: bool) -> Iterator[str]:
    if not (verbose and (bill.calls or bill.cached)):
        return
    line = f"judge: {count(bill.calls, 'call')}, {bill.cached:,} cached, cost {dollars(bill.paid)}"
    if bill.baseline:
        line += (
            f". Against about {dollars(bill.baseline)} for the strict judge on everything, the ladder saved "
            f"{dollars(bill.saved_by_ladder)}, the cache {dollars(bill.saved_by_cache)}, "
            f"the batch {dollars(bill.saved_by_batch)}"
        )
    yield line


def _weak_records(summary: RunSummary) -> Iterator[str]:
    """Name the cases that were let off as FLAKY by a record too weak to show anything short of a total break."""
    weak = [result for result in summary.results if result.outcome == "flaky" and not gate.shows_drops(result.record)]
    needed = {result.case_id: gate.attempts_to_show_drops(result.record) for result in weak}
    new = [case_id for case_id, attempts in needed.items() if attempts]
    unsteady = [case_id for case_id, attempts in needed.items() if not attempts]
    if new:
        remedy = f"`tracegold baseline --repeat {max(filter(None, needed.values()))}` makes the record long enough"
        yield f"too new for a drop to be seen: {some(new, MOST_NAMED)}. {remedy}"
    if unsteady:
        yield f"too unsteady for a drop to be seen: {some(unsteady, MOST_NAMED)}. That takes about 4 passes in 5"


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
    if summary.closed and summary.failing and not any(result.record.attempts for result in summary.results):
        note("No case has a record yet, so any miss is a FAIL. `tracegold baseline` makes records.")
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
        "gate": {
            "conclusion": conclusion(summary),
            "fail": [result.case_id for result in summary.failing],
            "flaky": [result.case_id for result in summary.results if result.outcome == "flaky"],
            "error": [result.case_id for result in summary.results if result.outcome == "error"],
            "set_worse": bool(summary.row.set_worse),
            "shrunk_from": summary.shrunk_from,
            "attempts": summary.attempts,
        },
        **summary.statistics._asdict(),
        "diff": diff and {"since": diff.before.run_id} | diffs.summary(diff),
        "rot": [flag._asdict() for flag in summary.rot],
        "remarks": summary.judge_remarks,
        "agent": summary.agent_bill._asdict(),
        "judge": summary.bill._asdict(),
        "results": [result.columns for result in results],
        "unjudged": [result.columns for result in summary.unjudged],
    }


def show_estimate(estimate: cost.Estimate, cases: int, rungs: list[str]) -> None:
    say(f"dry run: {count(cases, 'case')}, {count(estimate.agent_calls, 'agent call')}")
    tries = round(estimate.further_tries or 0)
    with_tries = f", with about {count(tries, 'further try', 'further tries')}" if tries else ""
    if estimate.agent_cost is None:
        say(f"agent: cost unknown, since no recent run shows it{with_tries}")
    else:
        say(f"agent: estimated cost {dollars(estimate.agent_cost)}{with_tries}, going by recent runs")
    if not (estimate.judge_calls and rungs):
        say("judge: no calls")
        return
    say(f"judge: up to {count(estimate.judge_calls, 'call')} to {rungs[0]}, estimated cost {dollars(estimate.least)}")
    for rung in rungs[1:]:
        say(f"       as many again to {rung} if all escalate, estimated cost in all {dollars(estimate.most)}")
    say("A failed free check or a cached verdict costs nothing.")
