"""Which field of an application's own payload holds the user's message, or the answer.

Two kinds of evidence decide: the name of a field, and whether the model was given, or gave, the same text.
"""

import json
import re
from collections import deque
from typing import Any, NamedTuple

from tracegold.messages.reply import final_text, last_turn
from tracegold.messages.shapes import Message, read_chat
from tracegold.messages.values import parsed

# Names that settle the matter, best first, and names that count only when the model's own text does not.
QUESTION = (
    *("usermessage", "usermsg", "userinput", "userquery", "userquestion", "userprompt", "newmessage", "question"),
    *("query", "querystr", "message", "utterance", "input", "task"),
)
MAYBE_QUESTION = ("prompt", "msg", "text", "content", "request", "q", "inputs")
ANSWER = ("finalanswer", "finalresponse", "finaloutput", "answer", "reply", "response", "output", "outputtext")
MAYBE_ANSWER = ("result", "raw", "generation", "completion", "content", "message", "text", "replies")
# What surrounds a conversation and is never the message or the answer.
BACKGROUND = re.compile(
    r"system|instruction|history|context|document|source|chunks|metadata|config|header|tools|toolcalls|steps|trajectory"
    r"|reasoning|thought|error|usage|^agents?$|^self$|^memory$"
)
# An object that the instrumentation could only print, or a stream that it did not wait for.
OPAQUE = re.compile(
    r"<[\w.]+( object\b[^>]*)?>$|<(async_)?generator |[A-Z]\w+\(\s*\w+=|[a-z_]+=\S.* [a-z_]+=|(data|event): "
)
MOST_FIELDS, DEEPEST = 500, 6


class Field(NamedTuple):
    path: tuple[str | int, ...]
    name: str  # The last key of the path, in lower case and without separators.
    text: str
    chat: list[Message]  # Where the text is a message, the conversation that it is from.


def text_fields(value: Any, role: str) -> list[Field]:
    """The texts in a payload, shallowest first. A conversation counts as one: its last message in this role."""
    found = []
    queue: deque[tuple[tuple[str | int, ...], str, Any]] = deque([((), "", value)])
    for _ in range(MOST_FIELDS):
        if not queue:
            break
        path, name, item = queue.popleft()
        if isinstance(item, str):
            item = parsed(item) if path else item
        if isinstance(item, str):
            if item.strip() and not OPAQUE.match(item[:300]):
                found.append(Field(path, name, item, []))
        elif (isinstance(item, list) or (isinstance(item, dict) and _is_message(item))) and (
            chat := read_chat([item]).messages
        ):
            if text := last_asked(chat) if role == "user" else _last_said(chat):
                found.append(Field(path, name, text, chat))
        elif len(path) < DEEPEST:
            queue.extend(_children(path, name, item))
    return found


def last_asked(chat: list[Message]) -> str:
    return next((message.text for message in reversed(chat) if message.asks), "")


def _last_said(chat: list[Message]) -> str:
    turn = last_turn(chat)
    return "" if turn and turn[-1].calls and not turn[-1].results else final_text(turn)


def _is_message(fields: dict[str, Any]) -> bool:
    return "role" in fields or "type" in fields or "finish_reason" in fields or "_role" in fields


def _children(path: tuple[str | int, ...], name: str, item: Any) -> list[tuple[tuple[str | int, ...], str, Any]]:
    if isinstance(item, list):
        return [((*path, index), name, child) for index, child in enumerate(item[:20])]
    if not isinstance(item, dict):
        return []
    named = ((str(key), str(key).lower().replace("_", ""), child) for key, child in item.items() if child)
    return [((*path, key), name, child) for key, name, child in named if not BACKGROUND.search(name)]


def by_name(fields: list[Field], names: tuple[str, ...]) -> Field | None:
    """The field with the best of these names, unless another of that name and depth says something else."""
    named = [field for field in fields if field.name in names]
    if not named:
        return None
    best = min(named, key=lambda field: (len(field.path), names.index(field.name)))
    rivals = (field for field in named if field.name == best.name and len(field.path) == len(best.path))
    return best if all(field.text == best.text for field in rivals) else None


def is_prose(text: str) -> bool:
    """Whether this could be something said, as opposed to an id, a label or a status."""
    return " " in text.strip() or not text.isascii()


def expression(path: tuple[str | int, ...]) -> str:
    """A path as JMESPath."""
    steps = (
        f"[{step}]"
        if isinstance(step, int)
        else "." + (step if step.isascii() and step.isidentifier() else json.dumps(step))
        for step in path
    )
    return "".join(steps).removeprefix(".") or "@"
