"""JSON from strangers in, JSON that is safe to store out."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
SURROGATE = re.compile("[\ud800-\udfff]")
LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
# `json.dumps` builds a new encoder for each call that has options.
_readable = json.JSONEncoder(ensure_ascii=False).encode
_sorted = json.JSONEncoder(sort_keys=True).encode


def map_text(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    """A copy of a JSON value with `change` applied to every string, keys included."""
    if isinstance(value, str):
        return change(value)
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    if isinstance(value, list):
        return [map_text(item, change, depth + 1) for item in value]
    if isinstance(value, dict):
        return {change(str(key)): map_text(item, change, depth + 1) for key, item in value.items()}
    return value


def scalars(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each scalar of a JSON value, after the keys that lead to it. A list adds no key."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from scalars(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from scalars(item, path)
    else:
        yield path, value


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON allows but neither UTF-8 nor SQLite can hold."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def _finite(number: str) -> float | str:
    return value if math.isfinite(value := float(number)) else number


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        is_field = re.fullmatch("[a-z_]{1,30}", key)  # Any other key may be a customer's data.
        raise ValueError(f"the key {key!r} appears twice" if is_field else "a key appears twice")
    return found


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def loads(text: str | bytes, *, strict: bool = False) -> Any:
    """Parse JSON into a value that can be stored and sent on. Raises ValueError, also past MAX_DEPTH.

    `strict` refuses a repeated key and NaN, which is otherwise read as text.
    """
    pairs = _without_repeats if strict else None
    constant = _no_constant if strict else str
    try:
        value = json.loads(text, parse_constant=constant, parse_float=_finite, object_pairs_hook=pairs)
        return map_text(value, encodable)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def dumps(value: Any) -> str:
    """One line of JSON, readable in any script, that no reader's idea of a line break can split."""
    return LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", _readable(value))


def as_text(value: Any) -> str:
    """Text as it is; any other value as JSON."""
    return value if isinstance(value, str) else dumps(value)


def digest(value: Any, length: int = 16) -> str:
    """A hash of a JSON value that ignores the order of keys."""
    return hashlib.sha256(_sorted(value).encode()).hexdigest()[:length]
