"""Finds the values of tool calls, and looks for them in text."""

import re
from collections.abc import Iterator
from typing import Any

from tracegold.cases.text import fold
from tracegold.util import jsontext


def leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each scalar of a JSON value other than null, with the key that it is under."""
    return ((path[-1] if path else "", leaf) for path, leaf in jsontext.scalars(value) if leaf is not None)


def said_in(value: Any) -> str:
    """The text of a message, without the keys of one that is JSON."""
    return " | ".join(str(leaf) for _, leaf in leaves(value))


def spellings(value: Any) -> set[str]:
    """How a reply may write a value."""
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e15:
        return {fold(jsontext.as_text(value))}
    return {str(value), f"{value:.2f}", f"{value:,.2f}", str(value).removesuffix(".0")}


def mentions(text: str, value: Any) -> bool:
    """Whether a folded text holds the value as a whole."""
    return any(
        form in text and re.search(rf"(?<![\w.]){re.escape(form)}(?!\w|\.\d)", text) for form in spellings(value)
    )


def held_in(value: Any, wanted: list[str]) -> list[str]:
    """Those of the wanted texts that a JSON value holds."""
    text = fold(said_in(value))
    return [each for each in wanted if mentions(text, each)]
