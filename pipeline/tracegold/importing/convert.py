"""Converts a row in any of the layouts to the fields of a case. A Problem from here lacks only the row's place."""

from string import ascii_uppercase
from typing import Any

from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.importing import headings, layouts, scorer, values
from tracegold.importing.layouts import DROP, KEEP, REFUSE, RowValue
from tracegold.importing.names import (
    NO_COUNTERPART,
    RESULTS,
    ColumnMap,
    Unmatched,
    is_vague,
    option,
    refuse_misspelt,
    suggest_map,
)
from tracegold.importing.values import Cell, Fields, is_blank
from tracegold.redact.detect.field_names import snake
from tracegold.util import jsontext

LISTS = ("tags", "must_call", "must_not_call", "must_include", "must_not_include", "must_match", "rubric")
AGREES = "The answer agrees with the reference."
SHOWN_AS = {"expected_tool": "must_call", "trajectory": "must_call", "name": "id"}
COUNTS = ("max_tool_calls", "max_steps")


def convert(row: Any, columns: ColumnMap) -> tuple[Fields, list[str]]:
    """Convert a row. Returns the fields, and the unknown keys, whose values are kept under `meta`."""
    if isinstance(row, Problem):
        raise row
    if not isinstance(row, dict):
        raise Problem('expected an object, like {"input": "...", "expected_substring": "..."}')
    entries = sorted(layouts.entries(_with_choices(row, columns), columns), key=_precedence)
    entries = [entry._replace(target=KEEP) if _is_old_reply(entry, row) else entry for entry in entries]
    fields, others, mapped_to_meta = _renamed(entries, columns)
    _expand_tools(fields)
    if (given := fields.pop("scorer", None)) is not None:
        _merge(fields, scorer.checks_of(given, others))
    fields = {name: value for name, value in fields.items() if not is_blank(value)}
    if "history" not in fields:
        fields |= values.conversation(fields.get("input"))
        others |= fields.pop("unsent", {})
    if is_blank(fields.get("input")):
        advice = f"name its column with {suggest_map(others, 'input')}" if others else "remove a total or a remark"
        raise Problem(f"has no input. Write what the user says, or {advice}.")
    if "expected" in fields and "rubric" in fields and _checks_both(row, entries):
        fields["rubric"] = [*fields["rubric"], AGREES]
    if (name := fields.pop("name", None)) is not None:
        fields.setdefault("id", name)
    if "tools" in fields:
        tools = listed(fields["tools"])
        fields["tools"] = [tool.get("function", tool) if isinstance(tool, dict) else tool for tool in tools]
    for name in COUNTS:
        if isinstance(fields.get(name), float) and fields[name].is_integer():
            fields[name] = int(fields[name])
    if others or mapped_to_meta:
        own = fields.get("meta", {})
        fields["meta"] = (own if isinstance(own, dict) else {"meta": own}) | others | mapped_to_meta
    return fields, list(others)


def _renamed(entries: list[RowValue], columns: ColumnMap) -> tuple[Fields, Fields, Fields]:
    """Sort a row's values into fields, unknown keys, and the keys that the user has mapped to `meta`."""
    fields: Fields = {}
    others: Fields = {}
    mapped_to_meta: Fields = {}
    refused = []
    taken: dict[str, RowValue] = {}
    for entry in entries:
        path, value, target, *_ = entry
        if target == REFUSE or (target is None and snake(path) in NO_COUNTERPART):
            refused += [] if is_blank(value) or value is False else [path]
        elif callable(target):
            found = target(value)
            refused += [name for name, item in found.items() if isinstance(item, Unmatched) and not columns.get(name)]
            _merge(fields, {name: item for name, item in found.items() if not isinstance(item, Unmatched)})
        elif entry.mapped and target == "meta":
            mapped_to_meta |= {} if is_blank(value) else {path: value}
        elif target in (None, KEEP) or (target in taken and _gives_way(entry, taken[target])):
            if target is None:
                refuse_misspelt(path)
            others |= {} if is_blank(value) else {path: value}
        elif target and target != DROP:
            if target in taken and target not in LISTS:
                raise Problem(_two_columns(taken[target].path, path, target))
            taken[target] = entry
            _merge(fields, _read(entry, target))
            if snake(path) != target:
                columns.read_as[path] = SHOWN_AS.get(target, target)
    if refused:
        options = " ".join(option(path, "meta") for path in refused)
        raise Problem(f"tracegold has no counterpart of {', '.join(refused)}. To import the rest, add {options}")
    return fields, others, mapped_to_meta


def _two_columns(first: str, second: str, name: str) -> str:
    return f"{first!r} and {second!r} are both the case's {name}. Choose one, as with {option(first, name)}."


def _precedence(entry: RowValue) -> int:
    if entry.mapped:
        return 0
    if is_vague(entry.path):
        return 3
    return 2 if entry.guessed else 1


def _is_old_reply(entry: RowValue, row: Fields) -> bool:
    """Whether a column named only "answer" holds what the agent once said."""
    is_answer = not entry.mapped and headings.is_bare_answer(entry.path)
    return is_answer and any(snake(str(key)) in RESULTS for key in row)


def _checks_both(row: Fields, entries: list[RowValue]) -> bool:
    """A rubric takes the place of the comparison with the reference, but not in ADK, nor if it is only a guess."""
    rubrics = [entry for entry in entries if entry.target == "rubric"]
    return layouts.ADK.recognises(row) or (bool(rubrics) and all(entry.guessed for entry in rubrics))


def _with_choices(row: Fields, columns: ColumnMap) -> Fields:
    """Write the choices of an Inspect sample under its question, lettered, as Inspect shows them to the model."""
    match row:
        case {"input": str(asked), "choices": list(choices), "target": str(target)} if not columns.get("choices"):
            lines = {letter: f"{letter}) {choice}" for letter, choice in zip(ascii_uppercase, choices, strict=False)}
            if target in lines and len(lines) == len(choices):
                rest = {key: value for key, value in row.items() if key != "choices"}
                return rest | {"input": "\n".join([asked, "", *lines.values()]), "target": lines[target]}
    return row


def _gives_way(entry: RowValue, earlier: RowValue) -> bool:
    return entry.target not in LISTS and _precedence(entry) > _precedence(earlier)


def _read(entry: RowValue, name: str) -> Fields:
    value = entry.value
    key = snake(entry.path)
    if isinstance(value, Cell):
        if not value:
            return {}
        if name in values.PHRASES and key not in (name, "expected_substring", "expected_substrings"):
            value = values.phrases_on_lines(entry.path, name, value)
        is_list = key == "ground_truths" and value.startswith("[")
        value = values.structured(value) if is_list else values.from_cell(name, str(value))
    if name == "rubric" and headings.is_behaviour(entry.path.rpartition(".")[2]) and not is_blank(value):
        value = [f"The reply shows this behaviour: {each}" for each in listed(value) if not is_blank(each)]
    if value is None and key == "expected_tool":
        value = []  # Under any other name, as in deepeval's `expected_tools`, null is a field that was never set.
    if key in ("target", "ground_truths") and isinstance(value, list):
        if key == "target" and len(value) > 1:  # Inspect accepts any one of them.
            return {"rubric": [f"The answer agrees with at least one of these: {jsontext.dumps(value)}"]}
        value = value[0] if len(value) == 1 else value
    return {name: value}


def _merge(fields: Fields, more: Fields) -> None:
    for name, value in more.items():
        if is_blank(fields.get(name)):
            fields[name] = value
        elif is_blank(value):
            continue
        elif name in LISTS:
            fields[name] = [*listed(fields[name]), *listed(value)]
        elif fields[name] != value:
            raise Problem(f"{name} is given twice, with different values. Remove one.")


def _expand_tools(fields: Fields) -> None:
    """Turn the other tools' lists of calls into `must_call`, its order and its budget."""
    expected = fields.pop("expected_tool", None)
    if expected == []:
        _merge(fields, {"max_tool_calls": 0})
    elif not is_blank(expected):
        _merge(fields, {"must_call": listed(expected)})
    exact = fields.pop("trajectory", None)
    match = fields.pop("trajectory_match", "exact")  # These calls, in this order, and no other.
    if match != "none" and (exact == [] or not is_blank(exact)):
        exact = values.calls(exact)
        _merge(fields, {"must_call": exact, "in_order": len(exact) > 1 and match != "anyorder"})
        if match not in ("inorder", "anyorder"):
            _merge(fields, {"max_tool_calls": len(exact)})
    if sequence := fields.pop("tool_sequence", None):
        unordered = [name for name in listed(fields.get("must_call") or []) if name not in sequence]
        if unordered:
            remedy = "Add them to the sequence, or leave them out with --map expected.tools=meta"
            raise Problem(f"tracegold cannot order only some of a case's tools. {remedy}")
        fields |= {"must_call": sequence, "in_order": True}
    if not is_blank(fields.get("must_call")):
        fields["must_call"] = values.calls(fields["must_call"])
