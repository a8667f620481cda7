"""The report's charts as points in a box of 100 by 100, which the page stretches to any width."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from tracegold.history import compare, stats
from tracegold.history.timeline import Tally
from tracegold.ops.report import ChartedRun
from tracegold.util.text import count, dollars, one_line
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


def _conditions(tally: Tally) -> tuple[object, ...]:
    """What the runs of one point share. A drop with no new commit starts a new point."""
    run = tally.run
    return run.git_sha, run.agent_model, run.judge_hash, run.set_worse, tally.outcomes["fail"]


def pass_rate(tallies: Sequence[Tally]) -> Chart:
    """A point for each stretch of runs with one commit, model and judge, and one result at the gate."""
    points: list[Point] = []
    model = None  # The last that was known,
    judged = None  # and the last run that had a judge.
    for _, group in groupby(tallies, _conditions):
        alike = list(group)
        first = alike[0].run
        markers: list[tuple[str, str]] = []
        if first.agent_model not in (None, "unknown", model):
            if model:
                markers.append(("model", f"{one_line(model)} → {one_line(first.agent_model or '')}"))
            model = first.agent_model
        if judged and (move := compare.judge_move(judged, first)):
            markers.append(("judge", f"{move.before} → {move.after}"))
        judged = first if first.judge_hash else judged
        passed = sum(tally.passed for tally in alike)
        cases = sum(tally.cases for tally in alike)
        # Asking the same cases again brings no new case, so the interval is that of one run.
        bounds = stats.wilson(passed / len(alike), cases / len(alike))
        text = f"{words.percent(passed / cases)} ({words.interval(bounds)})"
        text += f", {passed:,} of {cases:,} in {count(len(alike), 'run')}"
        text += f" · {first.ran_at:.10} · {one_line(first.agent_model or 'unknown')}"
        points.append(Point(words.sha(first.git_sha), passed / cases, *bounds, text, tuple(markers)))
    lowest = min(point.low for point in points)
    step = next(step for step in (5, 10, 20, 25) if lowest >= 1 - step / 25)
    return Chart(points, {1 - n * step / 100: f"{100 - n * step}%" for n in range(5)})


def latency(runs: Sequence[ChartedRun]) -> Chart | None:
    """The median case, in a band up to the 95th percentile."""
    points = []
    for tally, times, _ in runs:
        if times:
            median, slow = (times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.95))
            text = f"median {_seconds(median)}, 95th percentile {_seconds(slow)}"
            points.append(Point(f"{tally.run.ran_at:.10}", median, median, slow, text))
    return _from_zero(points, _seconds)


def cost(runs: Sequence[ChartedRun]) -> Chart | None:
    """What the judges were paid for each run whose cost is known."""
    points = [
        Point(f"{tally.run.ran_at:.10}", amount, amount, amount, dollars(amount))
        for tally, _, amount in runs
        if amount is not None
    ]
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
