"""What `history` prints."""

from collections.abc import Sequence

from tracegold.history import rot, timeline
from tracegold.history.db import Database
from tracegold.history.timeline import Row
from tracegold.util.text import count, one_line
from tracegold.views import words
from tracegold.views.diff import show_rot
from tracegold.views.terminal import say, table

BARS = "▁▂▃▄▅▆▇█"
TREND_RUNS = 60
LEAST_SPAN = 0.1  # So that one case in a hundred does not draw a cliff.


def sparkline(rates: Sequence[float]) -> str:
    high = max(*rates, LEAST_SPAN)
    low = min(*rates, high - LEAST_SPAN)
    return "".join(BARS[round((rate - low) / (high - low) * (len(BARS) - 1))] for rate in rates)


def show(db: Database, runs: Sequence[Row]) -> None:
    if not runs:
        say("No runs yet. Make one with `tracegold run`.")
        return
    heading = ["run", "commit", "model", "cases", "pass", "rate", "95% interval", ""]
    table([heading, *map(_cells, runs)])
    if any(run["dirty"] for run in runs):
        say("* with uncommitted changes")
    if scope := timeline.main_scope(db):
        trend = timeline.trend(db, scope, TREND_RUNS)
        rates = [timeline.tally(db, run)["pass_rate"] for run in trend]
        span = f"low {min(rates):.1%}, high {max(rates):.1%}, now {rates[-1]:.1%}"
        say(f"\ntrend  {sparkline(rates)}  {count(len(rates), 'run')} of {one_line(scope)} cases: {span}")
        show_rot(rot.flags(db, trend[-1], None))


def _cells(run: Row) -> list[str]:
    start = [run["run_id"], words.sha(run["git_sha"]) + ("*" if run["dirty"] else ""), run["agent_model"] or "unknown"]
    notes = [
        run["errors"] and count(run["errors"], "error"),
        run["regrade_of"] and f"regrade of {run['regrade_of']}",
        not run["closed"] and f"{run['answered']:,} of {run['planned']:,} answered",
        run.get("pending_batches") and "batch pending",
        run["problem"] and one_line(run["problem"], 70),
    ]
    figures = ["none" if run["closed"] else "open", "", ""]
    if run["cases"]:
        figures = [f"{run['passed']}/{run['cases']}", f"{run['pass_rate']:.1%}", words.interval(run["interval"])]
    return [*start, one_line(run["scope"], 30), *figures, "; ".join(note for note in notes if note)]
