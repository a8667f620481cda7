"""Anthropic's Messages API, whole or streamed."""

from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.llm.messages.streams import Event
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    return streams.is_anthropic(event) or (event.kind == "message" and "stop_reason" in event.fields)


def read(reply: Reply) -> Answer:
    if not reply.streamed:
        check_stop_reason(reply.value)
        return from_messages(reply.value)
    ended = False
    last_delta = {}  # A relay of several messages may pause one and go on with the next.
    for event in reply.events:
        match event.kind or event.name:
            case "message_start":
                ended = False
            case "message_delta":
                last_delta = event.fields["delta"]
            case "message_stop":
                ended = True
    check_stop_reason(last_delta)
    require_end(ended)
    return from_messages(streams.join_anthropic(reply.events))


def usage(reply: Reply) -> list[Usage]:
    """A `message_delta` gives its message's counts so far, which replace those of `message_start`."""
    messages = [] if reply.streamed else [reply.value]
    for event in reply.events:
        kind = event.kind or event.name
        if kind == "message_start":
            messages.append(dict(event.fields.get("message") or {}))
        elif kind == "message_delta" and messages:
            newer = {name: number for name, number in (event.fields.get("usage") or {}).items() if number}
            messages[-1]["usage"] = (messages[-1].get("usage") or {}) | newer
    return [item for message in messages for item in read_usage(message.get("usage"), message.get("model"))]
