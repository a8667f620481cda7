"""The report's charts as points in a box of 100 by 100, which the page stretches to any width."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from tracegold.history import compare, stats
from tracegold.history.db import Database
from tracegold.history.judge_calls import JobId, paid
from tracegold.history.timeline import Row
from tracegold.llm.prices import dollars, total
from tracegold.util.text import count, one_line
from tracegold.views import words


class Point(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    text: str  # What the point says when it is picked, and in the chart's table.
    markers: tuple[tuple[str, str], ...] = ()  # What changed here, and how.


class Chart(NamedTuple):
    points: list[Point]
    ticks: dict[float, str]

    def x(self, number: int) -> float:
        return round(100 * (number + 0.5) / len(self.points), 2)

    def y(self, amount: float) -> float:
        return round(100 * (max(self.ticks) - amount) / (max(self.ticks) - min(self.ticks)), 2)

    def along(self, field: str) -> list[str]:
        return [f"{self.x(n)},{self.y(getattr(point, field))}" for n, point in enumerate(self.points)]


def pass_rate(runs: Sequence[Row]) -> Chart:
    """A point for each stretch of runs with one commit, model and judge. Each run has its tally merged in."""
    points: list[Point] = []
    model = judged = None
    for _, group in groupby(runs, lambda run: (run["git_sha"], run["agent_model"], run["judge_hash"])):
        alike, markers = list(group), list[tuple[str, str]]()
        first, name = alike[0], words.sha(alike[0]["git_sha"])
        if first["agent_model"] not in (None, "unknown", model):
            if model:
                markers.append(("model", f"{one_line(model)} → {one_line(first['agent_model'])}"))
            model = first["agent_model"]
        if judged and (move := compare.judge_move(judged, first)):
            markers.append(("judge", f"{move.before} → {move.after}"))
        judged = first if first["judge_hash"] else judged
        passed, cases = (sum(run[column] for run in alike) for column in ("passed", "cases"))
        # Asking the same cases again brings no new case, so the interval is that of one run.
        bounds = stats.wilson(passed / len(alike), cases / len(alike))
        text = f"{passed / cases:.1%} ({words.interval(bounds)}), {passed:,} of {cases:,} in {count(len(alike), 'run')}"
        text += f" · {first['ran_at']:.10} · {one_line(first['agent_model'] or 'unknown')}"
        points.append(Point(name, passed / cases, *bounds, text, tuple(markers)))
    lowest = min(point.low for point in points)
    step = next(step for step in (5, 10, 20, 25) if lowest >= 1 - step / 25)
    return Chart(points, {1 - n * step / 100: f"{100 - n * step}%" for n in range(5)})


def latency(db: Database, runs: Sequence[Row]) -> Chart | None:
    """The median case, in a band up to the 95th percentile."""
    points = []
    for run in runs:
        sql = "SELECT seconds FROM results WHERE run_id = ? AND seconds IS NOT NULL ORDER BY seconds"
        if times := [seconds for (seconds,) in db.execute(sql, [run["run_id"]])]:
            median, slow = (times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.95))
            text = f"median {_seconds(median)}, 95th percentile {_seconds(slow)}"
            points.append(Point(f"{run['ran_at']:.10}", median, median, slow, text))
    return _from_zero(points, _seconds)


def cost(db: Database, runs: Sequence[Row]) -> Chart | None:
    """What the judges were paid for each run and those it replaced. One unpriced call, and it has no point."""
    sql = """WITH RECURSIVE jobs (job) AS (SELECT ? UNION SELECT regrade_of FROM runs JOIN jobs ON run_id = job)
        SELECT job FROM jobs WHERE job IS NOT NULL"""
    points = []
    for run in runs:
        amount = total([paid(db, JobId(run_id=job)) for (job,) in db.execute(sql, [run["run_id"]])])
        if run["judge_hash"] and amount is not None:
            points.append(Point(f"{run['ran_at']:.10}", amount, amount, amount, dollars(amount)))
    return _from_zero(points, lambda amount: f"${amount:f}".rstrip("0").rstrip("."))


def _seconds(amount: float) -> str:
    return f"{round(amount, 2):g} s" if amount >= 1 else f"{round(amount * 1000, 1):g} ms"


def _from_zero(points: list[Point], worded: Callable[[float], str]) -> Chart | None:
    if not points:
        return None
    highest = max(point.high for point in points) or 1
    unit = 10 ** math.floor(math.log10(highest))
    top = next(unit * step for step in (1, 2, 3, 4, 6, 8, 10) if unit * step >= highest * 0.999)
    return Chart(points, {top: worded(top), top / 2: worded(top / 2), 0: "0"})
