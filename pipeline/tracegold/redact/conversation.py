"""Read a record as a conversation: who said each text, and what the agent had just asked for."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.redact.detect.languages import labels, language_of, phrases, words
from tracegold.redact.spelling import unescaped
from tracegold.redact.walk import CALL_LISTS, JsonPairs, embedded

CUSTOMER = ("user", "human", "customer", "client", "caller")
AGENT = ("assistant", "ai", "agent", "bot", "model", "support")
SPEAKER_KEYS = ("role", "type", "speaker", "from")
TEXT_KEYS = ("content", "text", "parts", "message", "value")
CUSTOMER_KEYS = ("input", "text", "message", "question", "query")
CONVERSATIONS = ("history", "turns", "messages")
NOT_TALK = {*CALL_LISTS, "args", "arguments", "result", "source", "json_schema"}
NOT_SPEAKERS = ("system", "developer", "tool", "function", "tool_use", "tool_result", "tool_call")
SPEAKER = re.compile(rf"(?im)^(?:(?P<customer>{'|'.join(CUSTOMER)})|{'|'.join(AGENT)}): ")  # In a transcript.
SENTENCE = re.compile(r"(?>(?:[^.!?。\n]++|\.(?=\w))+)[.!?。]?")
LIST_ITEM = re.compile(r"\s*+(?:[-*•]|\d\d?\.$)")
QUESTION_LENGTH = 600  # The question is within this many characters of the end of a turn, or of its start.
SHORT = 6  # Words. So short a sentence asks for something wherever "please" stands in it.


class AskedFor(NamedTuple):
    """What the agent asked for."""

    kinds: tuple[str, ...] = ()  # The keys under `label` in a language's file, in the order of asking.
    language: str = "en"


class Utterance(NamedTuple):
    """What one speaker said: the part of `text` from `start` to `end`."""

    text: str
    start: int
    end: int
    by_customer: bool
    asked: AskedFor


@lru_cache(maxsize=256)
def asked_for(text: str) -> AskedFor:
    """Read what an agent's turn asks for. A value that it only mentions does not count."""
    if len(text) > 2 * QUESTION_LENGTH:
        text = f"{text[:QUESTION_LENGTH]}\n{text[-QUESTION_LENGTH:]}"
    language = language_of(text)
    kinds: list[str] = []
    in_list = False  # After "Please give me:", each line is asked for.
    for sentence in SENTENCE.findall(text):
        said = words(sentence)
        ending = sentence.rstrip("* ")[-1:]
        short = len(said) <= SHORT
        is_polite = phrases("please").within(said if short else said[-3:])
        if ending in ("?", ":") or is_polite or (short and in_list) or phrases("request").within(said):
            mentioned = [kind for kind, _, _ in labels().find(said) if kind != "person"]
            is_offer = mentioned and phrases("offer", language=language).within(said)
            kinds += [kind for kind in mentioned if not is_offer or kind in ("amount", "product")]
        in_list = ending == ":" or (in_list and (short or bool(LIST_ITEM.match(sentence))))
    return AskedFor(tuple(dict.fromkeys(kinds)), language)


def utterances(value: Any) -> Iterator[Utterance]:
    """All that the customer and the agent say in a JSON value. System prompts and tool traffic are left out."""
    question = ""
    for speaker, raw in _turns(value, "customer" if isinstance(value, str) else None):
        text = unescaped(raw).text
        for by_customer, start, end in _speeches(text, speaker == "customer"):
            asked = asked_for(question) if by_customer and question else AskedFor()
            yield Utterance(text, start, end, by_customer, asked)
            if not by_customer:
                question = text[start:end]


def _speeches(text: str, by_customer: bool) -> Iterator[tuple[bool, int, int]]:
    """Cut a text that is a transcript into each speaker's parts. Any other text is one part."""
    start = 0
    for found in SPEAKER.finditer(text) if "\n" in text else ():
        if found.start():
            yield by_customer, start, found.start()
        by_customer = bool(found["customer"])
        start = found.end()
    yield by_customer, start, len(text)


def _turns(value: Any, speaker: str | None) -> Iterator[tuple[str, str]]:
    """Each text that somebody says, in the order of the conversation, with `customer` or `agent`."""
    if isinstance(value, str):
        if (inner := embedded(value)) is not None:
            yield from _turns(inner, speaker)
        elif speaker and value.strip():
            yield speaker, value
    elif isinstance(value, dict | JsonPairs):
        yield from _turns_in_object(dict(value), speaker)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _turns(item, speaker)


def _turns_in_object(fields: dict[Any, Any], speaker: str | None) -> Iterator[tuple[str, str]]:
    named = [name.lower() for key in SPEAKER_KEYS if isinstance(name := fields.get(key), str)]
    if any(name in NOT_SPEAKERS for name in named):
        return
    own = next(("customer" if name in CUSTOMER else "agent" for name in named if name in CUSTOMER + AGENT), None)
    # A case's input answers the end of its history, and comes before any output.
    for key in sorted(fields, key=lambda key: (key != "history", key == "output")):
        if key in NOT_TALK:
            continue
        if key in CONVERSATIONS:
            yield "agent", ""  # Nothing has been asked yet.
        if key in TEXT_KEYS and (own or speaker):
            yield from _turns(fields[key], own or speaker)
        elif key in CUSTOMER_KEYS:
            yield from _turns(fields[key], "customer")
        else:
            yield from _turns(fields[key], "agent" if key == "output" else None)
