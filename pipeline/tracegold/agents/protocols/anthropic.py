"""Anthropic's Messages API, whole or streamed."""

from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.llm.messages.streams import Event
from tracegold.records import Answer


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
