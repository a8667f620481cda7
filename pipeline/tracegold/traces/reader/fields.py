"""Which field of an application's own payload holds the user's message, or the answer.

Two kinds of evidence decide: the name of a field, and whether the model was given, or gave, the same text.
"""

import json
import re
from collections import deque
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.llm.messages.shapes import Message, read_chat
from tracegold.llm.messages.turn import final_text, last_turn
from tracegold.llm.messages.values import revived, slug

# Names that settle the matter, best first, and names that count only when the model's own text does not.
QUESTION = (
    re.compile(r"(user|customer|human|new)_(message|msg|input|query|question|prompt|request|text)"),
    re.compile(r"question|query(_str)?|message|utterance|[ei]nquiry"),
    re.compile(r"input|task"),
)
MAYBE_QUESTION = (re.compile(r"prompt|msg|text|content|request|body|q|inputs|\w+_(question|query|message|input|text)"),)
ANSWER = (
    re.compile(r"final_(answer|response|reply|output|message|text)"),
    re.compile(r"answer|reply|(assistant|agent|bot|ai)_(answer|response|reply|message)"),
    re.compile(r"response|output|(answer|response|reply|output)_text"),
)
MAYBE_ANSWER = (re.compile(r"result|raw|generation|completion|content|message|text|replies|\w+_(answer|reply)"),)
VERBATIM = re.compile(r"question|answer|reply|user_(message|msg|input|query)")
# What surrounds a conversation and is never the message or the answer.
BACKGROUND = re.compile(
    r"system|instruction|history|context|document|source|metadata|config|header|tools|tool_calls|steps|trajectory"
    r"|reasoning|thought|error|usage|^(agents?|self|memory|init_state|signature|demos|docs|chunks|tasks_output)$"
)
# An object that the instrumentation could only name or print in part, or a stream that it did not wait for.
OPAQUE = re.compile(
    r"<[\w.<>]+(( object\b| at 0x)[^>]*|\(.*\))?>$|<(async_generator|generator|coroutine) "
    r"|[A-Z]\w+\((\s*\w+=|\)$)|[a-z_]+=[\['\"<]|(data|event): [^\n]*\n|data: \{"
)
# What an SDK or a mask writes in place of a payload that it may not, or cannot, record.
PLACEHOLDER = re.compile(
    r"(?i:<(truncated|not serializable|non-serializable|fully masked|failed to serialize|unserializable)\b[^\n]{0,200}>"
    r"|[<\[_*]{1,3}(redacted|masked|elided|hidden|omitted|filtered|scrubbed|truncated|circular)([ _][^\n>\]]{0,60})?"
    r"[>\]_*]{1,3}|redacted-by-litellm|<(async_)?generator>)"
    r"|REDACTED|\[object \w+\]|<[A-Z][a-z]\w*>|@@@langfuseMedia:[^@]*@@@|\*{3,}"
)
STOP = re.compile(r"[.!?]\s")
MOST_FIELDS = 500
DEEPEST = 6


class TextField(NamedTuple):
    """A text in a payload, and where it was found."""

    path: tuple[str | int, ...]
    name: str  # The last key of the path, in snake case.
    text: str
    chat: list[Message]  # Where the text is a message, the conversation that it is from.


def text_fields(value: Any, role: str) -> list[TextField]:
    """The texts in a payload, shallowest first. A conversation counts as one: its last message in this role."""
    found = []
    queue: deque[tuple[tuple[str | int, ...], str, Any]] = deque([((), "", value)])
    for _ in range(MOST_FIELDS):
        if not queue:
            break
        path, name, item = queue.popleft()
        if isinstance(item, str):
            inner = revived(item)
            # People paste JSON and code, and models answer with them.
            is_text = (
                inner is item
                or isinstance(inner, str)
                or (VERBATIM.fullmatch(name) and not read_chat([inner]).messages)
            )
            item = item if is_text else inner
        if isinstance(item, str):
            if item.strip() and not is_placeholder(item) and (VERBATIM.fullmatch(name) or not is_opaque(item)):
                found.append(TextField(path, name, item, []))
        elif _may_be_chat(item, path) and (chat := read_chat([item]).messages):
            text = last_asked(chat) if role == "user" else _last_said(chat)
            if text and not is_placeholder(text):
                found.append(TextField(path, name, text, chat))
        elif len(path) < DEEPEST:
            queue.extend(_children(path, name, item))
    return found


def is_opaque(text: str) -> bool:
    """Whether a text is only the printed name of an object or a stream."""
    return bool(OPAQUE.match(text[:300]))


def is_placeholder(value: Any) -> bool:
    """Whether a value only says that something was left out."""
    return isinstance(value, str) and len(value) < 300 and bool(PLACEHOLDER.fullmatch(value.strip()))


def recorded(value: Any) -> Any:
    """The value, or None in place of a placeholder."""
    return None if is_placeholder(value) else value


def last_asked(chat: list[Message]) -> str:
    return recorded(next((message.text for message in reversed(chat) if message.asks), "")) or ""


def _last_said(chat: list[Message]) -> str:
    turn = last_turn(chat)
    return "" if turn and turn[-1].calls and not turn[-1].results else final_text(turn)


def _may_be_chat(fields: Any, path: tuple[str | int, ...]) -> bool:
    """Whether this is a message or a list, and not arguments or a state, whose other fields may say more."""
    if not isinstance(fields, dict):
        return isinstance(fields, list) and path != ("args",)
    if "role" in fields or "_role" in fields or "finish_reason" in fields or "object" in fields or "lc" in fields:
        return True
    return "type" in fields and ("content" in fields or "data" in fields)


def _children(path: tuple[str | int, ...], name: str, item: Any) -> list[tuple[tuple[str | int, ...], str, Any]]:
    if isinstance(item, list):
        return [((*path, index), name, child) for index, child in enumerate(item[:20])]
    if not isinstance(item, dict):
        return []
    named = ((key, _field_name(str(key)), child) for key, child in item.items() if child)
    return [((*path, key), child_name, child) for key, child_name, child in named if child_name]


@lru_cache(maxsize=4096)
def _field_name(key: str) -> str:
    """A key in snake case. Empty if what it holds is never the message or the answer."""
    name = slug(key) or "_"
    return "" if BACKGROUND.search(name) else name


def by_name(fields: list[TextField], names: tuple[re.Pattern[str], ...]) -> TextField | None:
    """The shallowest field with the best of these names, unless an equally good one says something else."""
    ranked = [
        ((len(field.path), rank), field)
        for field in fields
        for rank, pattern in enumerate(names)
        if pattern.fullmatch(field.name)
    ]
    if not ranked:
        return None
    best, chosen = min(ranked, key=lambda pair: pair[0])
    return chosen if all(field.text == chosen.text for rank, field in ranked if rank == best) else None


def is_prose(text: str) -> bool:
    """Whether this could be something said, as opposed to an id, a label or a status."""
    return " " in text.strip() or not text.isascii()


def is_name(text: str) -> bool:
    """Whether this is a person, a company or a product, which a template may hold beside the message."""
    return (
        len(text) < 40 and text[-1].isalpha() and not any(word.islower() for word in text.split()) and text[0].isupper()
    )


def is_label(text: str) -> bool:
    """Whether a model's text is a category, a title or structured data, rather than a sentence."""
    text = text.strip()
    return text.startswith("{") or (len(text) < 80 and text.strip("\"'*")[-1:].isalnum() and not STOP.search(text))


def expression(path: tuple[str | int, ...]) -> str:
    """A path as JMESPath."""
    text = ""
    for step in path:
        if isinstance(step, int):
            text += f"[{step}]"
        elif step.isascii() and step.isidentifier():
            text += f".{step}"
        else:
            text += f".{json.dumps(step)}"
    return text.removeprefix(".") or "@"
