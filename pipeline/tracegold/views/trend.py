"""What `history` prints. `run` and `diff` share its signs of rot and its JSON for a tally."""

from collections.abc import Sequence
from typing import Any

from tracegold.history.case_history import FLAKY_WINDOW, Steadiness
from tracegold.history.rot import Flag
from tracegold.history.timeline import ListedRun, Tally
from tracegold.history.trend import Trend
from tracegold.util.text import at_least, count, one_line
from tracegold.views import words
from tracegold.views.terminal import say, table

BARS = "▁▂▃▄▅▆▇█"
MOST_UNSTEADY = 5
LEAST_SPAN = 0.1  # So that one case in a hundred does not draw a cliff.


def sparkline(rates: Sequence[float]) -> str:
    high = max(*rates, LEAST_SPAN)
    low = min(*rates, high - LEAST_SPAN)
    return "".join(BARS[round((rate - low) / (high - low) * (len(BARS) - 1))] for rate in rates)


def show(runs: Sequence[ListedRun], trend: Trend | None) -> None:
    if not runs:
        say("No runs yet. Make one with `tracegold run`.")
        return
    heading = ["run", "commit", "model", "cases", "pass", "rate", "95% interval", ""]
    rows = [heading, *map(_cells, runs)]
    bills = [listed.tally.agent_bill for listed in runs]
    if any(bill.cost is not None for bill in bills):
        costs = ["agent's cost", *(at_least(bill.cost, bill.cost_is_partial) for bill in bills)]
        for row, cost in zip(rows, costs, strict=True):
            row.insert(-1, cost)
    table(rows)
    if any(listed.tally.run.dirty for listed in runs):
        say("* with uncommitted changes")
    if trend:
        rates = trend.rates
        span = f"low {words.percent(min(rates))}, high {words.percent(max(rates))}, now {words.percent(rates[-1])}"
        say(f"\ntrend  {sparkline(rates)}  {count(len(rates), 'run')} of {one_line(trend.scope)} cases: {span}")
        _show_unsteady(trend.unsteady)
        show_rot(trend.rot)


def _show_unsteady(cases: Sequence[Steadiness]) -> None:
    if cases:
        say(f"least steady, by first attempts in their last {FLAKY_WINDOW} runs:")
    for case in cases[:MOST_UNSTEADY]:
        say(f"  {one_line(case.case_id)}  {case.passes:,} of {case.attempts:,}", "magenta")
    if rest := cases[MOST_UNSTEADY:]:
        say(f"  and {len(rest):,} more, in the view `flaky_cases`")


def show_rot(flags: Sequence[Flag]) -> None:
    for flag in flags:
        say(f"rot: {flag.worded()}.", "yellow")


def _cells(listed: ListedRun) -> list[str]:
    tally, progress = listed
    run = tally.run
    start = [run.run_id, words.sha(run.git_sha) + ("*" if run.dirty else ""), run.agent_model or "unknown"]
    figures = ["open" if progress else "none", "", ""]
    if tally.cases:
        figures = [f"{tally.passed}/{tally.cases}", words.percent(tally.pass_rate), words.interval(tally.interval)]
    notes = []
    outcomes = [f"{number:,} {name.upper()}" for name, number in tally.outcomes.items() if number]
    if outcomes and run.line != "trial":  # What a trial means is for its own command to say.
        notes.append(", ".join(outcomes))
    if run.set_worse:
        notes.append("the set is worse")
    if run.regrade_of:
        notes.append(f"regrade of {run.regrade_of}")
    if progress:
        notes.append(f"{progress.answered:,} of {progress.planned:,} answered")
    if progress and progress.pending_batches:
        notes.append("batch pending")
    if run.problem:
        notes.append(one_line(run.problem, 70))
    return [*start, one_line(run.scope, 30), *figures, "; ".join(notes)]


def tally_as_json(tally: Tally) -> dict[str, Any]:
    columns = ("run_id", "ran_at", "git_sha", "agent_model", "kind", "scope", "regrade_of", "line", "branch")
    return {name: getattr(tally.run, name) for name in columns} | {
        "dirty": bool(tally.run.dirty),
        "set_worse": bool(tally.run.set_worse),
        "outcomes": tally.outcomes,
        "agent": tally.agent_bill._asdict(),
        "cases": tally.cases,
        "passed": tally.passed,
        "failed": tally.failed,
        "errors": tally.errors,
        "pass_rate": tally.pass_rate if tally.cases else None,
        "interval": tally.interval if tally.cases else None,
    }


def as_json(listed: ListedRun) -> dict[str, Any]:
    tally, progress = listed
    entry = tally_as_json(tally) | {"problem": tally.run.problem, "closed": not progress}
    return entry | progress._asdict() if progress else entry
