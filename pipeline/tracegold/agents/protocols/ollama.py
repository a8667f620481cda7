"""Ollama's `/api/chat`, whole or streamed."""

from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage

recognises = streams.is_ollama


def read(reply: Reply) -> Answer:
    last = reply.events[-1].fields
    check_stop_reason(last)
    require_end(last.get("done"))
    return from_messages(streams.join_ollama(reply.events))


def usage(reply: Reply) -> list[Usage]:
    last_chunks = [event.fields for event in reply.events if event.fields.get("done")]
    zeros = {"prompt_eval_count": 0, "eval_count": 0}  # Ollama leaves out a zero.
    return [item for chunk in last_chunks for item in read_usage(zeros | chunk, chunk.get("model"))]
