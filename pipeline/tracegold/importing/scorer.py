"""Converts the `scorer` of a YAML task to checks."""

from typing import Any

from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.importing.names import refuse_misspelt
from tracegold.importing.values import Fields, is_blank
from tracegold.redact.detect.field_names import snake
from tracegold.util import jsontext

TOOL_CALL_MATCH = ("expected_tool", "expected_expression_regex", "expected_final_answer_regex")
SCORER_KEYS = ("type", "expected", "criteria", *TOOL_CALL_MATCH)


def checks_of(scorer: Any, others: Fields) -> Fields:
    """The checks that a scorer stands for. Its unknown keys are added to `others`."""
    if not isinstance(scorer, dict):
        raise Problem("scorer: expected keys under it, such as `type: exact_match` and `expected`.")
    scorer = {snake(key): value for key, value in scorer.items()}
    kind = scorer.get("type")
    used = {"type", "criteria"}
    fields: Fields = {}
    if kind == "tool_call_match":
        fields = _tool_call_match(scorer)
        used |= set(TOOL_CALL_MATCH)
    elif kind == "exact_match":
        if is_blank(scorer.get("expected")):
            raise Problem("scorer: exact_match has no `expected`. Add the text that the reply must hold.")
        fields = {"must_include": list(map(jsontext.as_text, listed(scorer["expected"])))}
        used.add("expected")
    elif is_blank(scorer.get("criteria")):
        raise Problem("scorer: its type must be tool_call_match or exact_match, or it must have criteria for a judge.")
    elif "expected" in scorer:
        fields = {"expected": scorer["expected"]}
        used.add("expected")
    for key in scorer.keys() - used:
        if key in SCORER_KEYS:
            raise Problem(f"scorer: {key} does not go with its type, so it would check nothing. Remove it.")
        refuse_misspelt(key, SCORER_KEYS)
        others[f"scorer.{key}"] = scorer[key]
    return fields if is_blank(scorer.get("criteria")) else fields | {"rubric": _criteria(scorer["criteria"])}


def _tool_call_match(scorer: Fields) -> Fields:
    tool, arguments, answer = (scorer.get(key) for key in TOOL_CALL_MATCH)
    if not (isinstance(tool, str) and tool.strip()):
        raise Problem("scorer: tool_call_match has no `expected_tool`. Add the tool's name.")
    call = {"name": tool.strip()}
    weights = {"must_call": 0.4}
    fields: Fields = {"must_call": [call], "weights": weights}
    if not is_blank(arguments):
        call["args_match"] = jsontext.as_text(arguments)
        weights["must_call.args"] = 0.3
    if not is_blank(answer):
        fields["must_match"] = [jsontext.as_text(answer)]
        weights["must_match"] = 0.3
    return fields


def _criteria(criteria: Any) -> list[Any]:
    """One text, a list of them, or texts by name."""
    found = []
    for item in listed(criteria):
        if not isinstance(item, dict):
            found.append(item)
        elif text := item.get("description") or item.get("criterion"):
            found.append(text)
        else:  # Also what YAML makes of a sentence with a colon in it.
            found += [f"{name}: {jsontext.as_text(text)}" for name, text in item.items()]
    return found
