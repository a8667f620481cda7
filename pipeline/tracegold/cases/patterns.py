"""Regexes and JSON Schemas from cases, run under a time limit and without the network."""

from collections.abc import Iterator
from datetime import datetime, time
from difflib import get_close_matches
from functools import partial
from typing import Any

import regex

from tracegold.util import jsontext

REGEX_SECONDS = 1
LARGEST_REPEAT = 100_000  # The engine unrolls a minimum count, so a huge one would eat the memory.
# The keys under which OpenAI and Anthropic requests hold a schema, beside its name.
WRAPPER_KEYS = ("schema", "json_schema", "parameters", "input_schema")
# Keywords that are valid, but that the validator has no function of its own for.
ANNOTATIONS = """$schema $id id $anchor $dynamicAnchor $comment $defs definitions title description default example
    examples deprecated readOnly writeOnly nullable discriminator propertyOrdering contentEncoding contentMediaType
    contentSchema then else minContains maxContains exclusiveMinimum exclusiveMaximum"""
HOLDS_SCHEMAS = """items prefixItems additionalItems unevaluatedItems contains additionalProperties propertyNames
    unevaluatedProperties allOf anyOf oneOf not if then else"""
HOLDS_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
TYPES = ("string", "number", "integer", "boolean", "array", "object")
TIME = r"\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:\d\d)?"
# jsonschema skips these formats, or barely checks them, unless further packages are installed.
FORMATS = {
    "date-time": rf"\d{{4}}-\d\d-\d\d[Tt ]{TIME}",
    "time": TIME,
    "duration": r"P(?=.)(?:[\d.]++[YMWD])*(?:T(?:[\d.]++[HMS])+)?",
    "email": r"[^@\s]++@[^@\s]++",
    "hostname": r"[A-Za-z0-9-]{1,63}+(?:\.[A-Za-z0-9-]{1,63}+)*\.?",
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*+:\S++",
    "uri-reference": r"\S*+",
}
BUILT_IN_FORMATS = ("date", "uuid", "ipv4", "ipv6", "regex")


def search(pattern: str, text: str) -> bool:
    """Whether the regex is found in the text. Raises TimeoutError past REGEX_SECONDS."""
    return regex.search(pattern, text, timeout=REGEX_SECONDS) is not None


def _keys_and_scalars(value: Any) -> Iterator[tuple[bool, str]]:
    """Yield each key and scalar of a JSON value as text, after a flag that is true for a key."""
    if isinstance(value, dict):
        yield from ((True, key) for key in value)
        yield from _keys_and_scalars(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _keys_and_scalars(item)
    else:
        yield False, jsontext.as_text(value)


def search_values(pattern: str, value: Any) -> bool:
    """Whether the regex is found in a JSON value. It may span keys and values, but a key's name alone is no match."""
    parts = set(_keys_and_scalars(value))
    if any(search(pattern, text) for is_key, text in parts if not is_key):
        return True
    if any(search(pattern, text) for is_key, text in parts if is_key):
        return False
    members = value.values() if isinstance(value, dict) else ()
    return any(search(pattern, jsontext.as_text(each)) for each in [value, *members])


def require_falsifiable(pattern: str) -> str:
    """Return the regex. Raises ValueError if it is invalid, too large, or found in every text."""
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
    """Return the schema. Raises ValueError if it breaks its metaschema or misspells a top-level keyword."""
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


def unwrap(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema inside a wrapper such as OpenAI's `{name, schema, strict}`, or else the schema itself."""
    for key in WRAPPER_KEYS:
        if isinstance(schema.get(key), dict) and schema.keys() <= {key, "name", "description", "strict"}:
            return unwrap(schema[key])
    return schema


def _subschemas(schema: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a schema and every schema inside it, each with its path."""
    if isinstance(schema, list):
        for number, item in enumerate(schema):
            yield from _subschemas(item, f"{path}.{number}")
    elif isinstance(schema, dict):
        yield path, schema
        for key, value in schema.items():
            if key in HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
                for name, item in value.items():
                    yield from _subschemas(item, f"{path}.{key}.{name}")
            elif key in HOLDS_SCHEMAS.split():
                yield from _subschemas(value, f"{path}.{key}")


def require_effective_schema(written: dict[str, Any]) -> None:
    """Raise ValueError if a part of a reply's schema looks like a rule but would be ignored."""
    import jsonschema

    schema = unwrap(written)
    if schema is not written:
        require_valid_schema(schema)
    rules = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator).VALIDATORS
    formats = [*FORMATS, *BUILT_IN_FORMATS]
    for path, part in _subschemas(schema, "$"):
        for key, value in part.items():
            if key in rules or key in ANNOTATIONS.split() or key.startswith("x-"):
                continue
            ignored = f"{key!r} at {path} is no JSON Schema keyword, so it checks nothing"
            if close := get_close_matches(key, rules, 1, cutoff=0.8):
                raise ValueError(f"{ignored}. Did you mean {close[0]!r}?")
            if isinstance(value, dict) or value in TYPES or not part.keys() & rules.keys():
                field = f'"properties": {{"{key}": {{"type": ...}}}}'
                raise ValueError(f'{ignored}. Write a field as {field}, or a note of your own as "x-{key}"')
        name = part.get("format", "date")
        meant = {"url": ["uri"]}.get(name) or get_close_matches(name.lower(), formats, 1, cutoff=0.85)
        if meant and name not in formats and not name.startswith("iri"):
            raise ValueError(f"the format {name!r} at {path} is unknown, so it checks nothing. Write {meant[0]!r}")


def _format_checker() -> Any:
    import jsonschema

    def has_format(name: str, value: Any) -> bool:
        if not isinstance(value, str):
            return True
        if name == "date-time":
            datetime.fromisoformat(value.upper())
        elif name == "time":
            time.fromisoformat(value.upper())
        return bool(regex.fullmatch(FORMATS[name], value))

    checker = jsonschema.FormatChecker(BUILT_IN_FORMATS)
    for name in FORMATS:
        checker.checks(name, raises=ValueError)(partial(has_format, name))
    return checker


def reply_fault(written: dict[str, Any], value: Any) -> str | None:
    """Validate a reply as `schema_fault` does, but with the wrapper removed and with formats checked."""
    schema = unwrap(written)
    if schema is not written:
        try:
            require_valid_schema(schema)  # A case from the history has not been through `Case.read`.
        except ValueError as error:
            raise LookupError(str(error)) from None
    # JSON Schema skips `required` for anything but an object, so a bare string would pass.
    if schema.keys() & {"properties", "required"}:
        schema = {"type": "object"} | schema
    elif "items" in schema:
        schema = {"type": "array"} | schema
    return schema_fault(schema, value, _format_checker())


def schema_fault(schema: dict[str, Any], value: Any, formats: Any = None) -> str | None:
    """Validate a value, and return its first error or None. Raises LookupError for a `$ref` outside the schema."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    def timed_pattern(_validator: Any, pattern: str, text: Any, _schema: Any) -> Iterator[Exception]:
        if isinstance(text, str) and not search(pattern, text):
            yield jsonschema.ValidationError(f"{text!r} does not match {pattern!r}")

    dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    timed = jsonschema.validators.extend(dialect, {"pattern": timed_pattern})  # type: ignore[no-untyped-call]
    try:
        fault = next(timed(schema, registry=Registry(), format_checker=formats).iter_errors(value), None)
    except (Unresolvable, RecursionError):
        raise LookupError("a $ref in the schema is circular or leads outside it") from None
    return fault and f"{fault.json_path}: {fault.message}"
