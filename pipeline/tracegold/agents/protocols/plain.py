"""Replies in none of the protocols: bare messages, a stream that is plainly text, or one that paths pick from."""

import re
from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages.streams import Event
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage

SET_OUTPUT = "Set agent.output to the path of the text in each event"
TEXT_FIELDS = ("delta", "token", "text", "content")
TEXT_EVENTS = ("", "message", "data", "delta", "token", "text", "content", "chunk", "text-delta", "text_delta")
LAST_EVENTS = ("end", "done")
SILENT_EVENTS = ("start", "status", "ping", "heartbeat", "metadata", "usage", "sources")
FAILURE = re.compile("error|fail|abort|cancel|interrupt", re.IGNORECASE)


def read_messages(value: Any) -> Answer:
    """The answer in a message or a transcript, such as Gemini's or Bedrock's. Its output is None for anything else."""
    fields = value if isinstance(value, dict) else {}
    check_stop_reason(fields)
    candidates = fields.get("candidates")
    if isinstance(candidates, list) and candidates and isinstance(candidates[0], dict):
        check_stop_reason(candidates[0])
    is_transcript = isinstance(value, list) or "messages" in fields or "intermediate_steps" in fields
    return from_messages(value, shows_tools=is_transcript)


def check_end(reply: Reply) -> None:
    """Raise Unfinished if the stream broke off, or if its last event reports a failure."""
    for event in reply.events:
        check_stop_reason(event.fields)
    for last in reply.events[-1:]:
        if any(map(FAILURE.search, _labels(last))) or last.raw.startswith("[ERROR]"):
            raise Unfinished("the stream ends in a failure", last.data)
        require_end(reply.has_end_marker or last.fields.get("done") is not False)
    is_langserve = any(event.name == "data" for event in reply.events)  # It always sends `event: end`.
    require_end(reply.has_end_marker or (reply.closed_cleanly and not is_langserve))


def texts(events: list[Event]) -> list[Any]:
    """Each event's piece of the answer, or None. Refuses a stream that holds anything but text."""
    pieces = [_text(event) for event in events]
    outputs = [event.fields.get("output") for event in events]
    if all(piece is None for piece in pieces):
        return outputs
    if any(output is not None for output in outputs[:-1]):
        raise Unfinished(f"the stream holds both text and `output` fields. {SET_OUTPUT}")
    return pieces if outputs[-1] is None else outputs  # The last event may give the whole answer.


def _labels(event: Event) -> tuple[str, str, str]:
    return event.name, event.kind, str(event.fields.get("event") or "")


def _text(event: Event) -> str | None:
    labels = [label for label in _labels(event) if label not in TEXT_EVENTS]
    if event.fields.get("role") not in (None, "assistant"):
        labels.append(str(event.fields["role"]))
    for label in labels:
        if label not in LAST_EVENTS + SILENT_EVENTS:
            raise Unfinished(f"the stream is of an unknown kind. {SET_OUTPUT}. It holds the event", label)
    if labels:
        return None
    if isinstance(event.data, dict):
        return next((event.data[key] for key in TEXT_FIELDS if isinstance(event.data.get(key), str)), None)
    return event.data if isinstance(event.data, str) else event.raw


def usage(reply: Reply) -> list[Usage]:
    """Gemini's counts, which each chunk of a stream gives anew."""
    found: list[Usage] = []
    for event in reply.events:
        fields = event.fields
        counts = fields.get("usageMetadata") or fields.get("usage_metadata")
        found = read_usage(counts, fields.get("modelVersion") or fields.get("model_version")) or found
    return found
