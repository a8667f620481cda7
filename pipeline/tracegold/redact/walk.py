"""Visit each text and number of a JSON value with what its key says about it, also in JSON that is held in a string."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.errors import Problem
from tracegold.redact.detect.credentials import PREFIX
from tracegold.redact.detect.field_names import field_kinds, is_product_id, snake
from tracegold.util import jsontext

# Where these hold one identifier, it belongs to the program and not to a customer.
STRUCTURE = re.compile(
    r"role|type|model|format|required|finish_reason|\$ref|\$schema|must_call|must_not_call|without|checks|tools|graded_by"
    r"|tool_call_id|tool_use_id|trace_id|run_id|git_sha|case_hash"
)
CALL_KEYS = {"args", "args_match", "arguments", "parameters", "input_schema", "tool_call_id", "function"}
CALL_LISTS = {"must_call", "tool_calls", "tool_results", "tools", "roles", "function", "scores"}
IDENTIFIER = re.compile(rf"(?!{PREFIX}|[\d.-]++$)[\w.:/#-]{{1,100}}")
JSON_TOKEN = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"|[^\s"\[\]{}:,]++')
OPENS_JSON = re.compile(r'\s*+[\[{"]')
TOO_DEEP = f"a value is {jsontext.TOO_DEEP}. Flatten it."


class Place(NamedTuple):
    """Where a value stands in a record, and the kind of value that its key implies."""

    path: tuple[str, ...] = ()
    kind: str | None = None

    @property
    def field(self) -> str:
        """The name under which the config would list fixtures for this value."""
        return _field(self.path[-2:], self.kind)

    @property
    def holds_goods(self) -> bool:
        """Whether a number here is an amount or a product's id."""
        return self.kind in ("amount", "product") or (not self.kind and is_product_id(self.path[-2:]))

    @property
    def in_call(self) -> bool:
        """Whether this is part of a tool's call or of its result."""
        return not (CALL_LISTS.isdisjoint(self.path) and CALL_KEYS.isdisjoint(self.path))


@lru_cache(maxsize=1024)
def _field(keys: tuple[str, ...], kind: str | None) -> str:
    names = [snake(key) for key in keys] or [""]
    if kind != "id":
        return names[-1]
    singular = [name.removesuffix("s") for name in names]
    name = "_".join(singular) if names[-1] == "id" else singular[-1]
    return name if re.search("(?:id|number|num|no|ref|reference|code|imei)$", name) else f"{name}_id"


class JsonPairs(list[tuple[str, Any]]):
    """An object of embedded JSON, with any repeated keys."""


Visit = Callable[[Any, Place], Any]


def walk(value: Any, visit: Visit, place: Place = Place(), depth: int = 0) -> Any:  # noqa: B008
    """A copy in which `visit` has replaced each text, key and number."""
    if depth > 2 * jsontext.MAX_DEPTH:
        raise Problem(TOO_DEEP)
    if isinstance(value, JsonPairs):
        return JsonPairs(_object(value, visit, place, depth))
    if isinstance(value, dict):
        copy: dict[Any, Any] = {}
        for key, item in _object(list(value.items()), visit, place, depth):
            while key in copy:  # Two spellings of one value have one mask.
                key = f"{key}_"
            copy[key] = item
        return copy
    if isinstance(value, list | tuple):
        return [walk(item, visit, place, depth + 1) for item in value]
    if isinstance(value, str) and (inner := embedded(value)) is not None:
        return _rewritten(value, inner, walk(inner, visit, place, depth + 1))
    if place.kind == "structure" and not (isinstance(value, str) and IDENTIFIER.fullmatch(value)):
        place = Place(place.path)
    return value if value is None or isinstance(value, bool) else visit(value, place)


def _kinds(fields: dict[str, Any], parent: str) -> dict[str, str | None]:
    """The kind of each field of an object. A tool's name and a call's id are `structure`, which is not redacted."""
    label = fields.get("key", fields.get("name")) if "value" in fields else None  # {"name": "ssn", "value": ...}
    is_call_block = fields.get("type") in ("tool_use", "tool_call")
    return _kinds_of_keys(tuple(fields), parent, label if isinstance(label, str) else None, is_call_block)


@lru_cache(maxsize=1024)  # A value is walked several times, and its objects tend to have the same keys.
def _kinds_of_keys(keys: tuple[str, ...], parent: str, label: str | None, is_call_block: bool) -> dict[str, str | None]:
    kinds = field_kinds(list(keys), parent)
    call = parent in CALL_LISTS or not CALL_KEYS.isdisjoint(keys) or is_call_block
    if label is not None:
        kinds["value"] = field_kinds([label], "")[label]
    for name, kind in kinds.items():
        if STRUCTURE.fullmatch(name) or (call and name == "name") or (parent in CALL_LISTS and name == "id"):
            kinds[name] = "structure"
        elif name == "id" and parent in ("args", "arguments"):  # Whatever a tool looks up by id alone is a record.
            kinds[name] = "id"
        elif name == "tags":
            kinds[name] = "tag"
        elif parent == "args_match" and kind in ("secret", "address"):  # A regex for one is not one.
            kinds[name] = None
    return kinds


def _object(pairs: list[tuple[Any, Any]], visit: Visit, place: Place, depth: int) -> list[tuple[Any, Any]]:
    """Walk the keys and values of one object."""
    kinds = _kinds({str(key): item for key, item in pairs}, place.path[-1] if place.path else "")
    of_keys = Place(place.path)
    done = []
    for key, item in pairs:
        name = str(key)
        # Records are often filed under their ids: {"orders": {"A-1002": {...}}}.
        filed = place.kind in ("id", "person") and bool(re.search(r"\d{3}", name))
        new_key = visit(key, Place(place.path, "id") if filed else of_keys)
        done.append((new_key, walk(item, visit, Place((*place.path, name), kinds[name]), depth + 1)))
    return done


def embedded(text: str) -> Any:
    """The JSON value that a string holds, or None."""
    if not OPENS_JSON.match(text):
        return None
    try:
        return json.loads(text, object_pairs_hook=JsonPairs, strict=False)
    except (ValueError, RecursionError):
        return None  # It is redacted as prose.


def _leaves(value: Any) -> list[Any]:
    """Keys and scalars in the order of the text."""
    leaves = []
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, list | tuple):
            stack += reversed(item)
        else:
            leaves.append(item)
    return leaves


def _rewritten(text: str, old: Any, new: Any) -> str:
    """JSON text with only its changed values written anew, so that its layout and its numbers stay as they were."""
    if old == new:
        return text
    changes = zip(_leaves(old), _leaves(new), strict=True)

    def token(found: re.Match[str]) -> str:
        before, after = next(changes)
        return found[0] if before is after or before == after else json.dumps(after, ensure_ascii=found[0].isascii())

    return JSON_TOKEN.sub(token, text)
