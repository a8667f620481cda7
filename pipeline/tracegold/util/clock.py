"""Times as we store them and durations as people type them."""

import re
from datetime import UTC, datetime

UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def stamp(moment: datetime | None = None) -> str:
    """UTC in ISO 8601, to the millisecond, so that text order is time order. Defaults to now."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse(text: str) -> datetime:
    """An ISO 8601 date or time; UTC unless it says otherwise."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def duration(text: str | float) -> float:
    """Seconds from `90`, `90s`, `15m`, `2h`, `7d` or `1w`."""
    if type(text) in (int, float):
        return float(text)
    if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", str(text).strip().lower()):
        return float(found[1]) * UNITS[found[2]]
    raise ValueError(f"{text!r} is not a duration. Write it like 90s, 15m, 2h or 7d")
