"""Reads the value of one field: a spreadsheet's cell, a list of tool calls, or a conversation."""

import re
from typing import Any

from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.importing.names import field_of, option, plain
from tracegold.llm.messages.shapes import read_chat
from tracegold.llm.messages.values import revived
from tracegold.traces.reader.fields import QUESTION, by_name, text_fields
from tracegold.util import jsontext

Fields = dict[str, Any]
TOOLS = ("must_call", "must_not_call", "expected_tool", "trajectory", "tools")
NAMES = ("tags", "checks", "known_failing_checks", *TOOLS)
PHRASES = ("must_include", "must_include_any", "must_not_include")
TEXTS = ("id", "input", "expected", "equals", "note", "known_failing")
NOT_APPLICABLE = ("n/a", "#n/a", "nan", "-", "--", "–", "—")
NO_TOOL = ("null", "none", "notool", "notools", "(none)")
FALSE = ("falsch", "faux", "falso", "onwaar")  # As Excel saves FALSE in other languages.
CALL_KEYS = {"toolname": "name", "tool": "name"} | dict.fromkeys(("inputparameters", "toolinput", "arguments"), "args")
# What deepeval and ADK record about a call, and do not compare.
CALL_NOTES = ("id", "type", "description", "reasoning", "output", "turn", "mocktooloutput")
PRINTED_LIST = re.compile(r"""\[\s*(?:['"{]|[A-Z]\w+\()|\{\s*['"]""")
MEDIA = re.compile(r"(?:input_)?(?:image|audio|video|file|document)|inline_?[dD]ata")
ASSERTION = re.compile(r"(?:not-)?(?:i?contains(?:-all|-any)?|equals|regex|starts-with|llm-rubric):")
FORMULA_ERROR = re.compile(r"#(?:REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!)")


class Cell(str):
    """Text from a spreadsheet, which has no other way to write a number or a list."""


def is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def structured(text: str) -> Any:
    """The value that a cell spells in JSON, or as pandas prints a list. Any other text stays as it is."""
    try:
        return jsontext.loads(text, strict=True)
    except ValueError:
        # numpy prints no commas, and Python would read its items as one text.
        is_printed = PRINTED_LIST.match(text) and not re.search(r"""['"]\s+['"]""", text)
        return revived(text) if is_printed else text


def from_cell(name: str, text: str) -> Any:
    """A cell may hold JSON for a field that is not text. Else names are split at commas, and phrases at lines."""
    if FORMULA_ERROR.fullmatch(text):
        raise Problem(f"{name}: the cell holds {text}, a formula's error. Fix the formula.")
    if name == "expected" and ASSERTION.match(text):
        raise Problem("expected: holds an assertion of promptfoo's, not an answer. Name its column __expected.")
    if name == "input":
        value = structured(text)
        return value if isinstance(value, dict | list) and conversation(value) else text
    if name in TEXTS:
        return "" if name == "known_failing" and text.lower() in FALSE else text
    if text.lower() in NOT_APPLICABLE:
        return ""
    if name in TOOLS and plain(text) in NO_TOOL:
        return [] if name in ("expected_tool", "trajectory") else ""
    if name in (*NAMES, *PHRASES, "rubric", "must_match"):
        return _list_cell(name, text)
    text = re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", text)  # With three digits, the comma could mark thousands.
    return structured(text.lower() if text.isalpha() else text)


def _list_cell(name: str, text: str) -> Any:
    value = structured(text)
    # [1] is a citation and [0-9] a regex: only a list of texts or calls is a list.
    if isinstance(value, list) and all(isinstance(item, str | dict) for item in value):
        return value
    if isinstance(value, dict) and name in NAMES:
        return value
    if (name in NAMES and PRINTED_LIST.match(text)) or (name in PHRASES and re.match(r"""\[\s*['"].*\]$""", text)):
        raise Problem(f'{name}: starts like a list but is not one. Write it as JSON, like ["a", "b"].')
    if name in NAMES or name in PHRASES:
        return [part.strip() for part in re.split(r"[,;|\n]" if name in NAMES else "\n", text) if part.strip()]
    return text


def phrases_on_lines(heading: str, name: str, text: str) -> str:
    """A column of someone else's may separate its phrases by marks. Only a column of keywords is sure to."""
    marks = r"[;|，；、]|,(?!\d)|(?<!\d),"
    if text.startswith("[") or "\n" in text or not re.search(marks, text):
        return text
    if not re.search(r"word|terms|clave|chave|clés|关键|キーワード|키워드", plain(heading)):
        raise Problem(f'{heading}: could be one phrase or several. Write it as a list, like ["a", "b"].')
    if name == "must_include" and "|" in text:
        raise Problem(
            f"{heading}: a bar may mean 'or'. If so, add {option(heading, 'must_include_any')}; if not, use ;"
        )
    return re.sub(marks, "\n", text)


def calls(value: Any) -> list[Any]:
    """Tool calls under our names for their keys."""
    return [_call(call) if isinstance(call, dict) else call for call in listed(value)]


def _call(call: Fields) -> Fields:
    kept = {key: value for key, value in call.items() if value is not None and plain(key) not in CALL_NOTES}
    return {CALL_KEYS.get(plain(key), key): value for key, value in kept.items()}


def conversation(value: Any) -> Fields:
    """The input and history inside chat messages or a function's arguments. Empty for any other value."""
    if isinstance(value, dict):
        if value.keys() == {"args", "kwargs"}:
            return _argument(value)
        if len(value) == 1:
            ((key, item),) = value.items()
            if field_of(key) == "input" or key in ("text", "message"):
                return {"input": item} if isinstance(item, str | None) else conversation(item)
        value = value.get("messages") if value.keys() <= {"messages", "input"} else None
    chat = read_chat(value).messages if isinstance(value, list) else []
    if not chat:
        return {}
    if any(MEDIA.match(str(kind)) for message in value for kind in _part_kinds(message)):
        raise Problem(
            "input: holds an image, a sound or a file, which a case's messages cannot. Remove it, or the row."
        )
    if not (chat[-1].asks and chat[-1].text):
        raise Problem("input: the messages do not end with the user's. Move the last answer to the expected output.")
    turns = [turn for turn in chat[:-1] if turn.text and (turn.asks or turn.role == "assistant")]
    return {"input": chat[-1].text, "history": [{"role": turn.role, "content": turn.text} for turn in turns]}


def _part_kinds(message: Any) -> list[Any]:
    """The type of each part of a message or, where parts have none, the keys that are filled."""
    parts = (message.get("content") or message.get("parts")) if isinstance(message, dict) else None
    objects = [part for part in listed(parts) if isinstance(part, dict)]
    return [kind for part in objects for kind in [part.get("type"), *filter(part.get, part)]]


def _argument(call: Fields) -> Fields:
    """The message among the arguments of a traced function, which Langfuse records as `{args, kwargs}`.

    The other arguments come under `unsent`.
    """
    named = call["kwargs"] if isinstance(call["kwargs"], dict) else {}
    given = [item for item in [*listed(call["args"]), *named.values()] if not is_blank(item)]
    if len(given) == 1:
        return conversation(given[0]) or {"input": given[0]}
    question = by_name(text_fields(named, "user"), QUESTION)
    if question and all(isinstance(item, str | int | float) for item in given):
        unsent = {f"input.kwargs.{key}": item for key, item in named.items() if item != question.text}
        return {"input": question.text, "unsent": unsent | ({"input.args": call["args"]} if call["args"] else {})}
    raise Problem("input: holds several arguments. Name the message, as in --map input.args.0=input.")
