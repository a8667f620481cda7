"""Stored times as the report words them, all in UTC."""

from datetime import UTC, datetime

from tracegold.util import clock


def read(stamp: str | None) -> datetime | None:
    """Parse a stored time. None if it is not one, as in some adopted rows."""
    try:
        return clock.parse(stamp or "").astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _worded(stamp: str | None, pattern: str) -> str:
    time = read(stamp)
    return time.strftime(pattern).lstrip("0") if time else "an unknown date"


def short_day(stamp: str | None) -> str:
    return _worded(stamp, "%d %b") if read(stamp) else ""


def day(stamp: str | None) -> str:
    return _worded(stamp, "%d %b %Y")


def moment(stamp: str | None) -> str:
    return _worded(stamp, "%d %b %Y, %H:%M")


def month(name: str) -> str:
    """`2027-01` as `Jan 2027`."""
    return _worded(f"{name}-01", "%b %Y") if name else "Undated"
