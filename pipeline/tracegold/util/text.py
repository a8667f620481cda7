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
