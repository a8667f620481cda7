"""Regexes and JSON Schemas from cases, run under a time limit and without the network."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import regex

REGEX_SECONDS = 1
LARGEST_REPEAT = 100_000  # The engine unrolls a minimum count, so a huge one would eat the memory.


def search(pattern: str, text: str) -> bool:
    """Raises TimeoutError past REGEX_SECONDS."""
    return regex.search(pattern, text, timeout=REGEX_SECONDS) is not None


def require_falsifiable(pattern: str) -> str:
    unrolled = 1
    for group, minimum in regex.findall(r"(\)?)\{(\d+)", pattern):
        unrolled = unrolled * max(int(minimum), 1) if group else max(unrolled, int(minimum))
    if unrolled > LARGEST_REPEAT:
        raise ValueError(f"this regex repeats more than {LARGEST_REPEAT:,} times. Lower its counts")
    try:
        matches_nothing = search(pattern, "")
    except (regex.error, RecursionError) as error:
        raise ValueError(f"not a valid regex ({error}). Put a backslash before a literal bracket") from None
    # What matches the empty text matches at one end of every text, unless it is tied to both or looks around.
    tied = regex.search(r"\^|\\A", pattern) and regex.search(r"\$|\\[Zz]", pattern)
    if matches_nothing and not (tied or regex.search(r"\\B|\(\?<?[!=]", pattern)):
        raise ValueError("this regex matches every text, so it cannot fail. Make some part of it required")
    return pattern


def require_valid_schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema

    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a valid JSON Schema at {error.json_path}: {error.message}") from None
    for key in schema.keys() - dialect.VALIDATORS.keys() - {"minContains", "maxContains"}:
        if close := get_close_matches(key, dialect.VALIDATORS, 1, cutoff=0.8):
            raise ValueError(f"unknown JSON Schema keyword {key!r}. Did you mean {close[0]!r}?")
    return schema


def schema_fault(schema: dict[str, Any], value: Any) -> str | None:
    """Where a value departs from a schema, or None. Raises LookupError for a `$ref` that leads outside it."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    def timed_pattern(_validator: Any, pattern: str, text: Any, _schema: Any) -> Iterator[Exception]:
        if isinstance(text, str) and not search(pattern, text):
            yield jsonschema.ValidationError(f"{text!r} does not match {pattern!r}")

    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    timed = jsonschema.validators.extend(dialect, {"pattern": timed_pattern})  # type: ignore[no-untyped-call]
    try:
        fault = next(timed(schema, registry=Registry()).iter_errors(value), None)
    except (Unresolvable, RecursionError):
        raise LookupError("a $ref in the schema is circular or leads outside it") from None
    return fault and f"{fault.json_path}: {fault.message}"
