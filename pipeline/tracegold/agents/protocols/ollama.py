"""Ollama's `/api/chat`, whole or streamed."""

from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.records import Answer

recognises = streams.is_ollama


def read(reply: Reply) -> Answer:
    last = reply.events[-1].fields
    check_stop_reason(last)
    require_end(last.get("done"))
    return from_messages(streams.join_ollama(reply.events))
