"""Reads a streamed reply: splits it into events, hands them to their protocol, and applies the user's paths."""

import codecs
import io
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import httpx

from tracegold.agents import parse, protocols, usage
from tracegold.agents.protocols import Reply, plain, vercel_data
from tracegold.errors import CallFailed
from tracegold.llm.messages import streams
from tracegold.llm.messages.streams import Event
from tracegold.project import Project
from tracegold.records import Answer, Usage
from tracegold.util import jsontext, net

MAX_EVENTS = 100_000
END_MARKERS = ("[DONE]", "[END]")
FAILED_EVENTS = ("error", "response.failed")


async def read(response: httpx.Response, project: Project, used: list[Usage]) -> Answer:
    """Read server-sent events or JSON lines as they arrive, and add their usage to `used`."""
    stream = Reply([], closed_cleanly=_is_framed(response.headers))
    with _counting(stream, used):
        async with aclosing(_frames(response)) as frames:
            async for name, raw in frames:
                _add_event(stream, name, raw, project)
                if stream.has_end_marker:
                    break
        return _answer(stream, project)


def read_undeclared(text: str, headers: httpx.Headers, project: Project, used: list[Usage]) -> Answer | None:
    """Read a stream that its content type does not announce. None if the text is no stream.

    The AI SDK sends its data stream as text/plain, and n8n its JSON lines as application/json.
    """
    lines = [line.removesuffix("\r") for line in text.split("\n") if line.strip()]
    if vercel_data.LINE.match(text):
        if not text.rstrip().endswith(('"', "}", "]")):
            raise CallFailed("the stream broke off in the middle of an event")
        frames = [(line[0], line[2:]) for line in lines]
    elif "json" in headers.get("content-type", "") and text.startswith('{"') and lines[1:] and lines[0].endswith("}"):
        frames = [("", line) for line in lines]
    else:
        return None
    stream = Reply([], closed_cleanly=_is_framed(headers))
    with _counting(stream, used):
        for name, raw in frames:
            _add_event(stream, name, raw, project)
        return _answer(stream, project)


@contextmanager
def _counting(stream: Reply, used: list[Usage]) -> Iterator[None]:
    """Add the stream's usage to `used` when the block ends. One that fails or times out may have used more."""
    try:
        yield
    except BaseException:
        used += [*usage.in_stream(stream), Usage()]
        raise
    used += usage.in_stream(stream)


def _is_framed(headers: httpx.Headers) -> bool:
    """Without either header, a server that dies looks the same as one that has finished."""
    return "content-length" in headers or "transfer-encoding" in headers


async def _frames(response: httpx.Response) -> AsyncGenerator[tuple[str, str], None]:
    """The name and the text of each event. In JSON Lines, each line is an event without a name."""
    is_sse = "event-stream" in response.headers["content-type"].lower()
    name = ""
    data: list[str] = []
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
            name = ""
            data = []


async def _lines(response: httpx.Response) -> AsyncGenerator[str, None]:
    """Split the body at CR and LF only. httpx would also split at U+2028, in the middle of an answer."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
    begun: list[str] = []
    async for chunk in net.chunks(response):
        *whole, rest = decoder.decode(chunk).split("\n")
        for line in whole:
            yield "".join([*begun, line])
            begun = []
        begun.append(rest)
    last = "".join([*begun, decoder.decode(b"", final=True)])
    if last and not last.endswith(("\n", "}", *END_MARKERS)):
        raise CallFailed("the stream broke off in the middle of an event")
    yield last.removesuffix("\n")
    yield ""


def _add_event(stream: Reply, name: str, raw: str, project: Project) -> None:
    """Parse one event and add it to the stream. Raises at once for an event that is an error in any protocol."""
    try:
        event = Event(name, raw, jsontext.loads(raw))
    except ValueError:
        if raw.startswith(('{"', '[{"')) and len(raw) > 3 and name != "error":
            raise CallFailed(f"the stream holds broken JSON: {parse.quote(raw, project)}") from None
        event = Event(name, raw, raw)
    fields = event.fields
    if fields.get("error") or any(label in FAILED_EVENTS for label in (name, event.kind, fields.get("event"))):
        stream.events.append(event)  # It may say what was used.
        said = parse.quote(fields.get("response") or fields.get("errorText") or event.data, project)
        raise CallFailed(f"the stream holds an error: {said}")
    is_marker = raw.strip() in END_MARKERS
    if fields or (raw and not is_marker and name not in plain.LAST_EVENTS):
        stream.events.append(event)
    if len(stream.events) > MAX_EVENTS:
        raise CallFailed(f"stream longer than the limit of {MAX_EVENTS:,} events")
    if is_marker or name in plain.LAST_EVENTS or event.kind == "done":
        stream.has_end_marker = True


def _answer(stream: Reply, project: Project) -> Answer:
    events = stream.events
    output_path = project.settings.agent.output
    calls_path = None if project.settings.agent.tool_calls == parse.LANGFUSE else project.settings.agent.tool_calls
    with parse.explained(project):
        answer = protocols.read(stream)
        if answer is None:
            plain.check_end(stream)
            parse.check_status(events[-1].fields if events else {}, project)
            calls = _in_each(events, calls_path)
            pieces = _in_each(events, output_path) if output_path else plain.texts(events)
            answer = parse.from_output(_joined(pieces, calls))
        else:
            answer = _with_output_path(answer, events, output_path) if output_path else parse.refuse_empty(answer)
            calls = _calls_beside(answer, events, calls_path)
    if answer.output is None and not answer.error:
        raise CallFailed(f"the stream holds no answer. {plain.SET_OUTPUT}")
    keys = (*parse.LABELS, "versions")
    about = {key: event.fields[key] for event in events for key in keys if event.fields.get(key)}
    return parse.complete(answer, _flattened(calls), about, project)


def _with_output_path(answer: Answer, events: list[Event], path: str) -> Answer:
    """Apply `agent.output` to a stream that a protocol has read.

    A path that fits the unstreamed form of the reply applies to that. One that picks the text out of each event gives
    way to the protocol, which knows which of that text is the answer. One that picks anything else is followed.
    """
    picked = _in_unstreamed(events, path)
    if picked is None:
        picked = _joined(_in_each(events, path), [])
        has_answer = answer.output or answer.tool_calls
        if picked is None or (has_answer and isinstance(picked, str) and answer.text in picked):
            return parse.refuse_empty(answer)
    answer.output = parse.from_output(picked).output
    return answer


def _calls_beside(answer: Answer, events: list[Event], path: str | None) -> list[Any]:
    """The tool calls that an agent reports in events of its own, beside a stream that it relays."""
    listed = _in_unstreamed(events, path) if path else None
    if listed is not None:
        return [listed]
    if path and answer.tool_calls:  # The path was written for the same calls, and would lose their results.
        return []
    return _in_each([event for event in events if "content" not in event.fields], path)


def _in_unstreamed(events: list[Event], path: str) -> Any:
    try:
        whole = streams.fold(events)
    except (LookupError, TypeError, AttributeError, ValueError):
        return None
    return None if whole is None else parse.search(path, whole)


def _in_each(events: list[Event], path: str | None) -> list[Any]:
    """What a path picks from each event, or None. Without a path, each event's `tool_calls`."""
    return [parse.search(path, event.data) if path else event.fields.get("tool_calls") for event in events]


def _joined(pieces: list[Any], calls: list[Any]) -> Any:
    """Join each event's text, without what was said before a tool call. Of values that are not text, take the last."""
    message = streams.PartialMessage()
    found = [piece for piece in pieces if piece is not None]
    if not found or not all(isinstance(piece, str) for piece in found):
        return found[-1] if found else None
    for piece, called in zip(pieces, calls or [None] * len(pieces), strict=True):
        if piece:
            message.add_text(piece)
        elif called:
            message.start_message()
    return "".join(message.text)


def _flattened(calls: list[Any]) -> list[Any] | None:
    found = [some if isinstance(some, list) else [some] for some in calls if some is not None]
    return [call for some in found for call in some] if found else None
