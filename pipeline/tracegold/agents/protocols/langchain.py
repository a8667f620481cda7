"""LangChain messages and graph states: LangGraph Server's `/runs/wait` and `/runs/stream`, and LangServe."""

from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import Reply, check_stop_reason, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.llm.messages.streams import Event, Json
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage

WHOLE_MESSAGES = ("messages/", "updates")  # In these events even a chunk is the message so far.


def recognises(event: Event) -> bool:
    if "__interrupt__" in event.fields or "__error__" in event.fields:
        return True
    if event.raw:  # An event of a stream.
        return streams.is_langchain(event)
    if event.fields.keys() >= {"messages", "structured_response"}:
        return True
    return bool(streams.langchain_messages(event.fields.get("messages") or event.data))


def read(reply: Reply) -> Answer:
    for event in reply.events:
        if event.fields.get("__error__"):
            raise Unfinished("the graph failed", event.fields["__error__"])
        if reply.streamed or event.fields.get("__interrupt__"):
            check_interrupt(event.data)
    value = streams.join_langchain(reply.events) if reply.streamed else reply.value
    state = value if isinstance(value, dict) else {}
    messages = state.get("messages") or (value if isinstance(value, list) else [value])
    last = streams.unboxed(messages[-1])
    check_message(last)
    if reply.streamed:
        require_end(reply.has_end_marker or _graph_ended(reply, last))
    if last.get("tool_calls") and _is_graph_state(reply, state):
        raise Unfinished("the graph stopped at an interrupt: its last tool call never ran")

    # A graph reports every message. A chain gives only its last.
    is_chain = any(event.name == "data" and streams.langchain_messages(event.data) for event in reply.events)
    answer = from_messages(value, shows_tools=("messages" in state or len(messages) > 1) and not is_chain)
    if state.get("structured_response") is not None:  # From `response_format`.
        answer.output = state["structured_response"]
    elif answer.tool_calls and last.get("type") == "tool":  # From a tool with `return_direct`.
        if last.get("status") == "error":
            raise Unfinished("the graph ended on a tool's error", last.get("content"))
        answer.output = answer.tool_calls[-1].result
    return answer


def _is_graph_state(reply: Reply, state: Json) -> bool:
    """Whether a graph sent these messages as its whole result. A bare model's may well end on a tool call."""
    if reply.streamed:
        return any(event.name in ("values", "updates") for event in reply.events)
    return "messages" in state and state.get("structured_response") is None and "output" not in state


def check_interrupt(update: Any) -> None:
    """In a stream the key is enough: a graph that is compiled with `interrupt_before` sends it with an empty list."""
    if isinstance(update, dict) and "__interrupt__" in update:
        raise Unfinished("the graph stopped at an interrupt")


def check_message(message: Any) -> None:
    """Raise Unfinished if the model was stopped before the end of this message."""
    message = streams.unboxed(message)
    metadata = (message.get("response_metadata") or {}) if isinstance(message, dict) else {}
    check_stop_reason(metadata)
    if metadata.get("status") == "incomplete":
        raise Unfinished("the response is incomplete")


def _graph_ended(reply: Reply, last: Json) -> bool:
    """LangGraph sends no last event, but a graph that still awaits a tool or the model is not done."""
    if any(event.name == "data" for event in reply.events):  # LangServe, which does send one.
        return False
    if last.get("tool_calls") or last.get("type") == "tool":
        return False
    newest = [message for event in reply.events for message in streams.messages_in(event)][-1:]
    if newest and newest[0].get("chunk_position", "last") != "last":  # LangChain 1 marks a message's last chunk.
        return False
    return reply.closed_cleanly


def usage(reply: Reply) -> list[Usage]:
    """The counts of each of this turn's messages. A thread's earlier turns were paid for by earlier requests."""
    calls: dict[Any, list[Json]] = {}  # Each message, or its chunks, by its id.
    for event in reply.events:
        if event.name.startswith("updates|"):  # A subgraph's updates come again in its parent's.
            continue
        state = streams.langchain_messages(event.fields.get("messages"))
        messages = state or streams.messages_in(event)
        start = max((number for number, each in enumerate(messages, 1) if each["type"] == "human"), default=0)
        for message in state[:start]:
            calls.pop(message.get("id"), None)
        for number, message in enumerate(messages[start:]):
            is_chunk = message["type"] == "AIMessageChunk" and not (state or event.name.startswith(WHOLE_MESSAGES))
            if is_chunk:
                calls.setdefault(message.get("id"), []).append(message)
            elif message.get("usage_metadata"):
                calls[message.get("id") or (number if state else len(calls))] = [message]
    return [item for parts in calls.values() for item in usage_of_message(parts)]


def usage_of_message(parts: list[Json]) -> list[Usage]:
    """The counts of one message, or of its chunks, which LangChain adds up."""
    metadata: Json = {}
    for part in parts:
        metadata |= part.get("response_metadata") or {}
    model = metadata.get("model_name") or metadata.get("model")
    return [item for part in parts for item in read_usage(part.get("usage_metadata"), model)]
