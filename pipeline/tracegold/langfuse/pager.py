"""How much one request asks for: the most at first, and half as much after each refusal."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from tracegold.langfuse.client import Overloaded, TraceTooLarge
from tracegold.langfuse.rows import parse_time
from tracegold.util import clock

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
WIDEST_WINDOW = 8 * DAY  # A first export fits in one: the last week, and a day for clocks that are ahead.
MAX_HALVINGS = 10

T = TypeVar("T")


class Window(NamedTuple):
    """A stretch of time that includes its start but not its end."""

    start: datetime
    end: datetime

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def query(self, column: str) -> dict[str, str]:
        """The parameters that limit a listing to this window."""
        return {f"from{column}": clock.stamp(self.start), f"to{column}": clock.stamp(self.end)}

    def holds(self, timestamp: Any) -> bool:
        """Whether a time is inside. One that cannot be read counts as inside."""
        time = parse_time(timestamp)
        return time is None or self.start <= time < self.end


def last_week(end: datetime | None = None) -> Window:
    end = end or datetime.now(UTC)
    return Window(end - 7 * DAY, end)


@dataclass
class Pager:
    """Sizes the windows, pages and batches of a series of requests. They only ever shrink."""

    halvings: int = 0
    most_rows: int = 1000

    def size(self, most: int) -> int:
        """The size of a page or batch that starts out as `most`."""
        return max(min(most >> self.halvings, self.most_rows), 1)

    def duration(self, most: timedelta) -> timedelta:
        """The length of a window that starts out as `most`, in whole seconds."""
        return timedelta(seconds=max(math.ceil(most.total_seconds()) >> self.halvings, 1))

    async def until_accepted(self, fetch: Callable[[], Awaitable[T]], *, unless: type[Overloaded] = TraceTooLarge) -> T:
        """Call `fetch` until the server accepts it, halving the page size after each refusal.

        Raises the refusal of the smallest page, or at once an error of the type `unless`.
        """
        while True:
            try:
                return await fetch()
            except Overloaded as error:
                if self.halvings >= MAX_HALVINGS or isinstance(error, unless):
                    raise
                self.halvings += 1

    async def each_window(self, span: Window, fetch: Callable[[Window], Awaitable[None]]) -> None:
        """Call `fetch` on windows that cover the span, oldest first. A refused window is fetched again, in parts."""
        widest = min(span.length, WIDEST_WINDOW)
        start = span.start

        async def fetch_next() -> datetime:
            end = min(start + self.duration(widest), span.end)
            await fetch(Window(start, end))
            return end

        while start < span.end:
            start = await self.until_accepted(fetch_next)
