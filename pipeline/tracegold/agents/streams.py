"""A reply that comes as server-sent events or JSON lines. One that does not reach its end is an error."""

import codecs
import io
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import httpx

from tracegold import jsontext, net
from tracegold.agents import reply
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.messages import folds
from tracegold.messages.folds import Event
from tracegold.records import Answer

MAX_EVENTS = 100_000
LAST_WORDS = ("[DONE]", "[END]")
LAST_EVENTS = ("end", "done")
FAILED_EVENTS = ("error", "response.failed")
ABOUT = ("model", "git_sha", "versions", "trace_id")
TEXT_KEYS = ("delta", "token", "text", "content")
TEXT_EVENTS = ("", "message", "data", "delta", "token", "text", "content", "chunk", "text-delta", "text_delta")


async def read(response: httpx.Response, config: Config) -> Answer:
    events, said_goodbye = await _events(response, config)
    # Without either header, a server that dies looks the same as one that has finished.
    framed = "content-length" in response.headers or "transfer-encoding" in response.headers
    try:
        folded = folds.fold(events)
        value, ended = folded or (_joined(events, config), None)
    except (LookupError, TypeError, AttributeError, ValueError):
        raise CallFailed("the stream holds an event that cannot be read") from None
    if ended is None:
        # LangServe, whose events are named `data`, always says goodbye.
        ended = framed and not any(event.name == "data" for event in events)
    if not (said_goodbye or ended):
        raise CallFailed("the stream broke off before its last event")
    about = {key: event.fields[key] for event in events for key in ABOUT if event.fields.get(key)}
    if folded and "tool_calls" not in value:  # An agent that relays a model's stream may report its tools beside it.
        about |= _calls([event for event in events if "content" not in event.fields], config)
    # A path that was written for the events, not for the whole reply, has already been applied or is not needed.
    paths = [path for path in (config.agent.output, config.agent.tool_calls) if path and path != reply.LANGFUSE]
    fitting = folded is not None and all(reply.search(path, value) is not None for path in paths)
    return reply.read(about | value, config, paths=fitting)


async def _events(response: httpx.Response, config: Config) -> tuple[list[Event], bool]:
    """The events, and whether the server said that they were all."""
    events: list[Event] = []
    async with aclosing(_frames(response)) as frames:
        async for name, raw in frames:
            event = _event(name, raw, config)
            if raw.strip() in LAST_WORDS:
                return events, True
            if event.fields or (raw and name not in LAST_EVENTS):
                events.append(event)
            if len(events) > MAX_EVENTS:
                raise CallFailed(f"stream longer than the limit of {MAX_EVENTS:,} events")
            if name in LAST_EVENTS or event.kind == "done":
                return events, True
    return events, False


async def _frames(response: httpx.Response) -> AsyncGenerator[tuple[str, str], None]:
    """The name and the text of each event. In JSON Lines, each line is an event without a name."""
    is_sse = "event-stream" in response.headers["content-type"].lower()
    name, data = "", list[str]()
    async for line in _lines(response):
        field, _, text = line.partition(":")
        if line and not is_sse:
            yield "", line
        elif field == "event":
            name = text.strip()
        elif field == "data":
            data.append(text.removeprefix(" "))
        elif not line and (name or data):
            yield name, "\n".join(data)
            name, data = "", []


async def _lines(response: httpx.Response) -> AsyncGenerator[str, None]:
    """Lines as the event-stream standard has them: httpx would also split at U+2028, in the middle of an answer."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
    begun: list[str] = []
    async for chunk in net.chunks(response):
        *whole, rest = decoder.decode(chunk).split("\n")
        for line in whole:
            yield "".join([*begun, line])
            begun = []
        begun.append(rest)
    last = "".join([*begun, decoder.decode(b"", final=True)])
    if last and not last.endswith(("\n", "}", *LAST_WORDS)):
        raise CallFailed("the stream broke off in the middle of an event")
    yield last.removesuffix("\n")
    yield ""


def _event(name: str, raw: str, config: Config) -> Event:
    try:
        event = Event(name, raw, jsontext.loads(raw))
    except ValueError:
        if raw.startswith(('{"', '[{"')) and len(raw) > 3 and name != "error":
            raise CallFailed(f"the stream holds broken JSON: {reply.quote(raw, config)}") from None
        event = Event(name, raw, raw)
    if event.fields.get("error") or name in FAILED_EVENTS or event.kind in FAILED_EVENTS:
        said = reply.quote(event.fields.get("response") or event.data, config)
        raise CallFailed(f"the stream holds an error: {said}")
    return event


def _joined(events: list[Event], config: Config) -> dict[str, Any]:
    """A stream of no known shape: its pieces of text joined, and its lists of tool calls too."""
    pieces = _found(events, config.agent.output, "output")
    if not pieces and not config.agent.output:
        pieces = [piece for event in events if (piece := _text(event)) is not None]
    if not pieces:
        raise CallFailed("the stream holds no answer. Set agent.output to the path of the text in each event")
    output = "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces[-1]
    return {"output": output} | _calls(events, config)


def _calls(events: list[Event], config: Config) -> dict[str, Any]:
    path = config.agent.tool_calls
    found = _found(events, None if path == reply.LANGFUSE else path, "tool_calls")
    calls = [call for some in found for call in (some if isinstance(some, list) else [some])]
    return {"tool_calls": calls} if found else {}


def _found(events: list[Event], path: str | None, key: str) -> list[Any]:
    values = (reply.search(path, event.data) if path else event.fields.get(key) for event in events)
    return [value for value in values if value is not None]


def _text(event: Event) -> str | None:
    if event.name not in TEXT_EVENTS or event.kind not in TEXT_EVENTS:
        return None
    if isinstance(event.data, dict):
        return next((event.data[key] for key in TEXT_KEYS if isinstance(event.data.get(key), str)), None)
    return event.data if isinstance(event.data, str) else event.raw
