"""The report's charts as points in a box of 100 by 100, which the page stretches to any width, and its grid."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tracegold.history.full_runs import FullRun
from tracegold.history.rows import ResultRow
from tracegold.ops.report import ReportBody
from tracegold.views.html import dates

DATES = 4  # Under a chart. More would run together on a phone.


class Point(NamedTuple):
    full: FullRun
    value: float
    low: float
    high: float


class Chart(NamedTuple):
    points: list[Point]
    ticks: dict[float, str]

    def x(self, number: int) -> float:
        return round(100 * (number + 0.5) / len(self.points), 2)

    def y(self, amount: float) -> float:
        """An amount below the lowest tick is drawn just under it, off the scale."""
        return min(round(100 * (max(self.ticks) - amount) / (max(self.ticks) - min(self.ticks)), 1), 104)

    def along(self, field: str) -> list[str]:
        return [f"{self.x(n)},{self.y(getattr(point, field))}" for n, point in enumerate(self.points)]

    def last(self, number: int) -> "Chart":
        """The last rates alone, on a scale of their own that has no labels."""
        points = self.points[-number:]
        return Chart(points, {1: "", min(0.9, *(point.value for point in points)): ""})

    @property
    def dates(self) -> dict[float, str]:
        """Evenly spaced labels by their place, counted back from the last point."""
        last = len(self.points) - 1
        numbers = range(last, -1, -max(math.ceil(last / (DATES - 0.5)), 1))
        return {self.x(n): dates.short_day(self.points[n].full.run.ran_at) for n in numbers}


class GridCell(NamedTuple):
    age: int  # 0 in the last run.
    width: int
    result: ResultRow | None  # None where the case was not run. The grid draws a pass as its background.

    @property
    def state(self) -> str:
        return self.result.outcome if self.result else "none"

    def adjoins(self, older: "GridCell") -> bool:
        return self.state == older.state and self.age + self.width == older.age


def pass_rate(trend: Sequence[FullRun]) -> Chart:
    """A point for each run. Those that were mostly errors do not set the scale, or one outage would flatten a year."""
    points = [Point(full, full.tally.pass_rate, *full.tally.interval) for full in trend]
    graded = [point for point in points if 2 * point.full.tally.errors < point.full.tally.cases]
    lowest = min(point.low for point in graded or points)
    step = next(step for step in (5, 10, 20, 25) if lowest >= 1 - step / 25)
    steps = min(math.ceil(100 * (1 - lowest) / step), 100 // step)
    return Chart(points, {1 - n * step / 100: f"{100 - n * step}%" for n in range(steps + 1)})


def latency(trend: Sequence[FullRun]) -> Chart | None:
    """The median case, in a band up to the 95th percentile."""
    points = [Point(full, full.latency.median, *full.latency) for full in trend if full.latency]
    if not points:
        return None
    highest = max(point.high for point in points) or 1
    unit = 10 ** math.floor(math.log10(highest))
    top = next(unit * step for step in (1, 2, 3, 4, 6, 8, 10) if unit * step >= highest * 0.999)
    return Chart(points, {top: seconds(top), top / 2: seconds(top / 2), 0: "0"})


def seconds(amount: float) -> str:
    return f"{round(amount, 2):g} s" if amount >= 1 else f"{round(amount * 1000, 1):g} ms"


def grid(body: ReportBody) -> dict[str, list[GridCell]]:
    """Each case's cells that are not passes, newest first.

    To keep the page small, equal neighbours are joined unless one has an answer to show.
    """
    cells: dict[str, list[GridCell]] = defaultdict(list)
    present = {state.case_id for state in body.cases}
    has_answer = {state.result for state in body.cases} | {shown.result for shown in body.earlier_misses}
    for age, (full, asked) in enumerate(zip(reversed(body.trend), reversed(body.asked), strict=False)):
        column: dict[str, ResultRow | None] = dict.fromkeys(present - asked)
        column |= {result.case_id: result for result in full.misses}
        for case_id, result in column.items():
            cell = GridCell(age, 1, result)
            row = cells[case_id]
            if row and row[-1].adjoins(cell) and not {row[-1].result, result} & has_answer:
                row[-1] = row[-1]._replace(width=row[-1].width + 1)
            else:
                row.append(cell)
    return cells
