"""Short phrases for messages: counts, lists and text cut to one line."""

import json
from collections.abc import Sequence
from typing import Any


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    listed = ", ".join(names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def tool_call(name: str, args: Any) -> str:
    return f"{name}({'' if args in ({}, None) else json.dumps(args, ensure_ascii=False)})"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount < 0:
        return "-" + dollars(-amount)
    if amount >= 1 or not amount:
        return f"${abs(amount):.2f}"
    return f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"


def at_least(amount: float | None, is_partial: bool) -> str:
    """Dollars, said to be a lower bound if part of the sum is unknown."""
    return f"at least {dollars(amount)}" if is_partial else dollars(amount)
