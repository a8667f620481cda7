"""Parses values as instrumentation records them (JSON, Python reprs, flattened keys), and makes them storable."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tracegold.util.jsontext import MAX_DEPTH, encodable

PRINTED = re.compile(r"\[?[A-Z]\w*\(\s*\w+=|[a-z_]+=[\['\"<]")
# A string, to be passed over; an enum or an object in angle brackets; the gap between two of pydantic's `name=value`.
NOT_PYTHON = re.compile(
    r"""'(?>(?:[^'\\]|\\.)*)'?|"(?>(?:[^"\\]|\\.)*)"?"""
    r"|<[\w.]+: ('[\w-]*')>|(<(?>(?:[^<>]|<[^<>]*+>)*)>)|(?<![,(\s])( )(?=\w+=)"
)
SPREAD = re.compile(r"((?:gen_ai|llm)\.\w+\.)\d+\.")
WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+")
LONGEST_PRINTED = 200_000  # Python's parser needs up to some hundred bytes of memory for each character.
DEEPEST = MAX_DEPTH - 10  # Our records wrap a value in a few levels.
TOO_DEEP = "[nested too deeply]"


def parsed(value: Any) -> Any:
    """The object, list or string that a text spells in JSON or as a Python literal. Anything else stays as it is."""
    if not isinstance(value, str) or not value.startswith(("{", "[", '"')):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return _python(value, value) if value.startswith(("{'", "[{'", "['")) else value


def revived(value: Any) -> Any:
    """Like `parsed`, also for an object that Python printed: `TextBlock(text='Hi')` gives its fields and a `type`.

    Instrumentation falls back on `repr` for whatever it cannot serialise. The text is parsed, never run.
    """
    if isinstance(value, str) and (found := PRINTED.match(value)):
        return _python(value if "(" in found[0] else f"dict({value})", value)
    return parsed(value)


def _python(source: str, otherwise: str) -> Any:
    if len(source) > LONGEST_PRINTED:
        return otherwise
    source = NOT_PYTHON.sub(lambda found: found[1] or (found[2] and "None") or (found[3] and ",") or found[0], source)
    try:
        with warnings.catch_warnings(action="ignore"):  # A stray backslash would put a customer's text on stderr.
            return _value(ast.parse(source, mode="eval").body)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return otherwise


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.List() | ast.Tuple() | ast.Set():
            return [_value(item) for item in node.elts]
        case ast.Dict():
            return {str(_value(key)): _value(item) for key, item in zip(node.keys, node.values, strict=True)}
        case ast.Call(func=ast.Name(name), args=[]):
            fields = {str(keyword.arg): _value(keyword.value) for keyword in node.keywords}
            return fields if name == "dict" else {"type": slug(name), **fields}
        case ast.Call():
            return ast.unparse(node)  # Decimal('39.90'), datetime.date(2027, 1, 2)
    return ast.literal_eval(node) if node else None


@lru_cache(maxsize=4096)
def slug(name: str) -> str:
    """A name in snake case, however it was written."""
    return WORD_START.sub("_", name).strip("_").lower()


def decoded(value: Any) -> Any:
    """Like `parsed`, also for JSON that was encoded a second time on its way."""
    once = parsed(value)
    return parsed(once) if once is not value and isinstance(once, str) else once


def nested(value: Any) -> Any:
    """A list that OpenTelemetry spread over keys such as `gen_ai.prompt.0.role`, put together again."""
    if not isinstance(value, dict) or not (spread := SPREAD.match(str(next(iter(value), "")))):
        return value
    tree: dict[str, Any] = {}
    for key, item in value.items():
        *path, last = str(key).removeprefix(spread[1]).split(".", 10)
        branch = tree
        for step in path:
            if not isinstance(branch := branch.setdefault(step, {}), dict):
                return value
        branch[last] = item
    return _numbered(tree, 10)


def _numbered(tree: Any, depth: int) -> Any:
    if not (depth and tree and isinstance(tree, dict)):
        return tree
    fields = {str(key): _numbered(item, depth - 1) for key, item in tree.items()}
    return (
        [fields[key] for key in sorted(fields, key=lambda key: key.zfill(9))]
        if all(map(str.isdigit, fields))
        else fields
    )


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
