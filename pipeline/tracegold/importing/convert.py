"""Converts a row in any of the formats to the fields of a case. A Problem from here lacks only the row's place."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from tracegold.cases.model import Case
from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.llm.messages.shapes import read_chat
from tracegold.redact.detect.field_names import snake
from tracegold.util import jsontext

Fields = dict[str, Any]
# What other tools call a case's fields.
SYNONYMS = {
    "id": "case_id test_id task_id",
    "input": "prompt question query user_input user_message",
    "expected": "expected_output expected_answer expected_response expected_result reference reference_answer answer "
    "ideal ground_truth",
    "must_include": "expected_substring expected_substrings",
    "expected_tool": "expected_tools",
    "rubric": "judge_rubric criteria",
    "tags": "tag",
    "note": "notes description",
    "meta": "metadata",
    "scorer": "",
}
FIELDS = {name: name for name in Case.model_fields} | {
    synonym: name for name, synonyms in SYNONYMS.items() for synonym in [name, *synonyms.split()]
}
# A `score` or a `role` column is somebody's own, however near it is to a key of ours.
CHECKED = [heading for heading, name in FIELDS.items() if name.startswith(("must_", "max_", "expected", "rubric"))]
NAMES = ("tags", "must_call", "must_not_call", "expected_tool", "tools", "checks", "known_failing_checks")
PHRASES = ("must_include", "must_not_include")
TEXTS = ("id", "input", "expected", "equals", "note", "known_failing")
TOOL_CALL_MATCH = ("expected_tool", "expected_expression_regex", "expected_final_answer_regex")
SCORER_KEYS = ("type", "expected", "criteria", *TOOL_CALL_MATCH)


class Cell(str):
    """Text from a spreadsheet, which has no other way to write a number or a list."""


def field_of(heading: str) -> str | None:
    return FIELDS.get(snake(heading))


def refuse_misspelt(heading: str, known: Iterable[str] = CHECKED) -> None:
    """An unknown column is kept as the user's own data, unless it is a typo for a check, which would never run."""
    if close := get_close_matches(snake(heading), list(known), 1, cutoff=0.85):
        raise Problem(f"unknown key {heading!r}. Did you mean {close[0]!r}? If not, give it a more distinct name.")


def convert(row: Any) -> tuple[Fields, list[str]]:
    """Convert a row. Returns the fields, and the unknown keys, whose values are kept under `meta`."""
    if isinstance(row, Problem):
        raise row
    if not isinstance(row, dict):
        raise Problem('expected an object, like {"input": "...", "expected_substring": "..."}')
    fields, others = _renamed(row)
    if "expected_tool" in fields:
        _merge(fields, _expected_tool(fields.pop("expected_tool")))
    scorer = fields.pop("scorer", None)
    if scorer is not None:
        _merge(fields, _scorer(scorer, others))
    fields = {name: value for name, value in fields.items() if not _is_blank(value)}
    if "input" not in fields:
        raise Problem("has no input. Write what the user says, or remove the row if it is a total or a remark.")
    if "history" not in fields:
        fields |= _conversation(fields["input"])
    if "tools" in fields:
        tools = listed(fields["tools"])
        fields["tools"] = [tool.get("function", tool) if isinstance(tool, dict) else tool for tool in tools]
    if others:
        own = fields.get("meta", {})
        fields["meta"] = (own if isinstance(own, dict) else {"meta": own}) | others
    return fields, list(others)


def _renamed(row: Fields) -> tuple[Fields, Fields]:
    """The values under our names for their keys, and the others."""
    fields: Fields = {}
    others: Fields = {}
    for key, value in row.items():
        name = field_of(key)
        if not name:
            refuse_misspelt(key)
            others[key] = value
        elif name in fields:
            raise Problem(f"two keys are the case's {name}, one of them {key!r}. Remove one.")
        else:
            fields[name] = _from_cell(name, str(value)) if isinstance(value, Cell) else value
    return fields, others


def _is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def _merge(fields: Fields, more: Fields) -> None:
    for name, value in more.items():
        if _is_blank(fields.get(name)):
            fields[name] = value
        elif isinstance(value, list):
            fields[name] = [*listed(fields[name]), *value]
        elif fields[name] != value:
            raise Problem(f"{name} is given twice, once through the scorer or expected_tool. Remove one.")


def _from_cell(name: str, text: str) -> Any:
    """A cell may hold JSON for a field that is not text. Else names are split at commas, and phrases at lines."""
    if name in TEXTS:
        return text
    is_list = name in (*NAMES, *PHRASES, "rubric", "must_match")
    try:
        value = jsontext.loads(text.lower() if text.isalpha() else text, strict=True)
    except ValueError:
        if re.match(r'\[\s*["{]|\{\s*"', text) and name in NAMES:
            raise Problem(f"{name}: starts like JSON but is not. Mend the cell.") from None
    else:
        if not is_list:
            return int(value) if isinstance(value, float) and value.is_integer() else value
        # [1] is a citation and [0-9] a regex: only a list of texts or calls is a list.
        if isinstance(value, list) and all(isinstance(item, str | dict) for item in value):
            return value
        if isinstance(value, dict) and name in NAMES:
            return value
    if name == "expected_tool" and text.lower() in ("null", "none"):
        return None
    if name in NAMES or name in PHRASES:
        return [part.strip() for part in re.split(r"[,;|\n]" if name in NAMES else "\n", text) if part.strip()]
    return text


def _expected_tool(tool: Any) -> Fields:
    if tool is None or tool == []:
        return {"max_tool_calls": 0}
    names = [name.strip() if isinstance(name, str) else name for name in listed(tool)]
    return {} if _is_blank(tool) else {"must_call": names}


def _scorer(scorer: Any, others: Fields) -> Fields:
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
        if _is_blank(scorer.get("expected")):
            raise Problem("scorer: exact_match has no `expected`. Add the text that the reply must hold.")
        fields = {"must_include": list(map(jsontext.as_text, listed(scorer["expected"])))}
        used.add("expected")
    elif _is_blank(scorer.get("criteria")):
        raise Problem("scorer: its type must be tool_call_match or exact_match, or it must have criteria for a judge.")
    elif "expected" in scorer:
        fields = {"expected": scorer["expected"]}
        used.add("expected")
    for key in scorer.keys() - used:
        if key in SCORER_KEYS:
            raise Problem(f"scorer: {key} does not go with its type, so it would check nothing. Remove it.")
        refuse_misspelt(key, SCORER_KEYS)
        others[f"scorer.{key}"] = scorer[key]
    return fields if _is_blank(scorer.get("criteria")) else fields | {"rubric": _criteria(scorer["criteria"])}


def _tool_call_match(scorer: Fields) -> Fields:
    tool, arguments, answer = (scorer.get(key) for key in TOOL_CALL_MATCH)
    if not (isinstance(tool, str) and tool.strip()):
        raise Problem("scorer: tool_call_match has no `expected_tool`. Add the tool's name.")
    call = {"name": tool.strip()}
    weights = {"must_call": 0.4}
    fields: Fields = {"must_call": [call], "weights": weights}
    if not _is_blank(arguments):
        call["args_match"] = jsontext.as_text(arguments)
        weights["must_call.args"] = 0.3
    if not _is_blank(answer):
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


def _conversation(value: Any) -> Fields:
    """Chat messages are an input and its history, and {"question": text} is that text. Other JSON stays as it is."""
    if isinstance(value, str):
        return {}
    if isinstance(value, dict) and len(value) == 1:
        ((key, text),) = value.items()
        if isinstance(text, str) and (field_of(key) == "input" or key in ("text", "message")):
            return {"input": text}
    messages = value.get("messages") if isinstance(value, dict) and value.keys() <= {"messages", "input"} else value
    chat = read_chat(messages).messages if isinstance(messages, list) else []
    if not chat:
        return {}
    if not (chat[-1].asks and chat[-1].text):
        raise Problem("input: the messages do not end with the user's. Move the last answer to the expected output.")
    turns = [turn for turn in chat[:-1] if turn.text and (turn.asks or turn.role == "assistant")]
    return {"input": chat[-1].text, "history": [{"role": turn.role, "content": turn.text} for turn in turns]}
