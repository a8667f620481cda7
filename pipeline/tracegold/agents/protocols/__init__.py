"""The protocols that an agent may reply in.

To add one, write a module here with the three functions of `Protocol`, name it in `PROTOCOLS`, and add a row to the
table in docs/agents.md and a sample to tests/recorded/agent-replies/.
"""

import typing

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols import (
    a2a,
    adk,
    ag_ui,
    anthropic,
    dify,
    langchain,
    langchain_events,
    n8n,
    ollama,
    openai_chat,
    openai_responses,
    plain,
    vercel_data,
    vercel_ui,
)
from tracegold.agents.protocols.base import Reply
from tracegold.llm.messages.streams import Event
from tracegold.records import Answer, Usage

__all__ = ["PROTOCOLS", "Protocol", "Reply", "read", "usage"]

MALFORMED = (LookupError, TypeError, AttributeError, ValueError)


class Protocol(typing.Protocol):
    def recognises(self, event: Event) -> bool:
        """Whether this event shows that the reply is in the protocol. An unstreamed reply counts as one event."""

    def read(self, reply: Reply) -> Answer:
        """The answer and the tool calls. Raises Unfinished unless the reply ends as a successful one does."""

    def usage(self, reply: Reply) -> list[Usage]:
        """What the model calls used, however the reply ended. Empty if it does not say."""


# The first that recognises any event reads the whole reply, so protocols that carry another's messages come first.
PROTOCOLS: list[Protocol] = [
    vercel_ui,
    vercel_data,
    ag_ui,
    a2a,
    adk,
    dify,
    n8n,
    openai_chat,
    openai_responses,
    anthropic,
    ollama,
    langchain_events,
    langchain,
]


def read(reply: Reply) -> Answer | None:
    """Read a reply by its protocol. None if it is in none of them."""
    try:
        if protocol := _protocol_of(reply):
            if any(event.is_broken_json for event in reply.events):
                raise ValueError("an event is not JSON")
            return protocol.read(reply)
    except MALFORMED:
        what = "the stream holds an event" if reply.streamed else "the reply holds a part"
        raise Unfinished(f"{what} that cannot be read") from None
    return None


def usage(reply: Reply) -> list[Usage]:
    """What a reply says that it used. Counts that cannot be read are unknown, and spoil no answer."""
    try:
        return (_protocol_of(reply) or plain).usage(reply)
    except MALFORMED:
        return []


def _protocol_of(reply: Reply) -> Protocol | None:
    return next((protocol for protocol in PROTOCOLS if any(map(protocol.recognises, reply.events))), None)
