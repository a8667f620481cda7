"""Values as instrumentation writes them down, and as we can store them."""

import ast
import json
import math
import warnings
from collections.abc import Iterable
from typing import Any

from tracegold.jsontext import MAX_DEPTH, encodable

LONGEST_LITERAL = 100_000  # Python's parser needs some hundred bytes of memory for each character.
DEEPEST = MAX_DEPTH - 10  # Our records wrap a value in a few levels.
TOO_DEEP = "[nested too deeply]"


def parsed(value: Any) -> Any:
    """The object, list or string that a text spells in JSON or as a Python literal. Anything else stays as it is."""
    if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        if len(value) > LONGEST_LITERAL or not value.startswith(("{'", "[{'", "['")):
            return value
    try:
        with warnings.catch_warnings(action="ignore"):  # A stray backslash would put the text on stderr.
            return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def decoded(value: Any) -> Any:
    """Like `parsed`, also for JSON that was encoded a second time on its way."""
    once = parsed(value)
    return parsed(once) if once is not value and isinstance(once, str) else once


def storable(value: Any, depth: int = 0) -> Any:
    """A copy that JSON, UTF-8 and SQLite can hold."""
    if isinstance(value, str):
        return encodable(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth >= DEEPEST:
        return TOO_DEEP
    if isinstance(value, dict):
        return {encodable(str(key)): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, depth + 1) for item in value]
    return encodable(str(value))


def first(fields: dict[str, Any], keys: Iterable[str]) -> Any:
    """The first of these fields that is there and not null."""
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def word(fields: dict[str, Any], keys: Iterable[str]) -> str:
    """The first of these fields that holds some text, or the empty string."""
    for key in keys:
        if (value := fields.get(key)) and isinstance(value, str):
            return value
    return ""
