"""Builds a `Trace` from the observations of any framework. `[langfuse]` overrides what it would find itself."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

from tracegold.config import LangfuseSettings
from tracegold.langfuse.rows import ApiRow, link_legacy_root, parse_time
from tracegold.llm.messages import read_tool_calls
from tracegold.llm.messages.shapes import SCHEMA, Call, read_chat
from tracegold.llm.messages.turn import as_records, final_text, last_turn
from tracegold.llm.messages.values import decoded, first, revived, storable, word
from tracegold.records import Answer, ToolCall, Trace, Turn
from tracegold.traces.reader import calls
from tracegold.traces.reader.answer import author, find_answer
from tracegold.traces.reader.fields import (
    TextField,
    expression,
    is_placeholder,
    is_prose,
    last_asked,
    recorded,
    text_fields,
)
from tracegold.traces.reader.question import find_history, find_question, has_media
from tracegold.traces.reader.roles import MOST_COMPARED, SpanRoles, assign_roles
from tracegold.traces.reader.spans import OFFERED, Span, read_spans
from tracegold.util import clock, files, jsontext

# Raise it with any change to what is read from a trace, here, in `messages` or in `triage.signals`. Stored traces are
# then read again for triage.
READER_VERSION = 2

FACTS = {"input": "the user's message", "output": "the final answer", "tool_calls": "the tool calls"}
MEDIA_LEFT_OUT = "the user's message came with an image, a sound or a file, which is left out: a case holds only text."
PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z_-]{0,39}\d?")  # A key of any other form may be data, such as an address.
NUMBER = re.compile(r"\d+")
MOST_SHOWN = 8
MODEL = ("model", "providedModelName")


def read_trace(observations: Iterable[Any], settings: LangfuseSettings) -> Trace:
    """The turn that the rows of one trace record. What they do not show is None, and `doubts` says why.

    The rows' own texts must be encodable, as those of the store and of `jsontext.loads` are.
    """
    spans = read_spans(observations)
    roles = assign_roles(spans)
    outer = roles.enclosing or [span for span in spans if not span.parent and not span.in_guardrail][:MOST_COMPARED]
    made = calls.find_calls(roles.spans, roles.generations)

    if settings.input:
        asked, question = _as_question(_search(settings.input, (span.input for span in outer)))
    else:
        question = find_question(roles)
        asked = question.text if question else None
    if settings.output:
        output = _as_answer(_search(settings.output, (span.output for span in outer)))
    else:
        output = find_answer(roles, calls.submitted(made))
    if settings.tool_calls:
        tool_calls = _as_calls(_search(settings.tool_calls, (span.output for span in outer)))
    else:
        tool_calls = _tool_calls(made, roles, output)

    asked = recorded(asked)
    output = recorded(output)
    history = find_history(question, roles) if question else []
    crash = None
    if output is None:
        crash = next((span for span in roles.enclosing + roles.speakers[-1:] if span.failed), None)
    speaker = author(roles, output)
    trace_id = _label(spans, "traceId") or ""
    started = _started(spans)
    found = {"input": asked, "output": "" if crash else output, "tool_calls": tool_calls}
    doubts = [_doubt(fact, outer, getattr(settings, fact)) for fact, value in found.items() if value is None]
    if has_media(question, roles):
        doubts.append(MEDIA_LEFT_OUT)
    return Trace(
        trace_id=trace_id,
        started_at=started,
        name=_label(spans, "traceName") or _label(roles.enclosing[:1] + spans, "name"),
        environment=_label(spans, "environment"),
        user_id=_label(spans, "userId"),
        session_id=_label(spans, "sessionId"),
        tags=_tags(spans),
        input=storable(asked),
        history=[Turn.model_validate({"role": turn.role, "content": storable(turn.text)}) for turn in history],
        answer=Answer(
            output=storable(output),
            tool_calls=tool_calls,
            error=_failure(crash) if crash else None,
            model=_model(speaker, roles),
            versions=_versions(speaker, roles),
            trace_id=trace_id,
            seconds=_seconds(started, spans),
        ),
        errors=list(dict.fromkeys(_failure(span) for span in spans if span.failed)),
        cost=_cost(spans),
        doubts=doubts,
    )


def read_leniently(rows: list[ApiRow], settings: LangfuseSettings) -> Trace:
    """Like `read_trace`, but malformed rows give an empty trace with a doubt, so that one cannot stop an export."""
    try:
        return read_trace(link_legacy_root(rows), settings)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        doubt = f"its rows are not in a form that Langfuse documents ({type(error).__name__})"
        starts = [parse_time(row.get("startTime")) for row in rows]
        started = min(filter(None, starts), default=None)
        started_at = clock.stamp(started) if started else ""
        return Trace(trace_id=rows[0]["traceId"], started_at=started_at, answer=Answer(), doubts=[doubt])


def with_session(trace: Trace, earlier: Iterable[Trace]) -> Trace:
    """The trace with its history filled in from its session, if it holds none of its own."""
    if trace.history or not trace.session_id:
        return trace
    before = [
        other
        for other in earlier
        if other.session_id == trace.session_id and other.started_at < trace.started_at and other.input is not None
    ]
    if trace.answer.model and len({NUMBER.sub("", other.name or "") for other in [trace, *before]}) > 1:
        return trace  # The model saw no earlier turns, and a session that several endpoints share is no conversation.
    history: list[Turn] = []
    for other in sorted(before, key=lambda other: other.started_at):
        if history and history[-1].role == "user" and history[-1].content == other.input:
            history.pop()  # A retry, or one turn that was split over several traces.
        history = history or list(other.history)
        history.append(Turn(role="user", content=other.input))
        if other.answer.output not in (None, ""):
            history.append(Turn(role="assistant", content=other.answer.output))
    if history and history[-1].role == "user" and history[-1].content == trace.input:
        history.pop()
    return trace.model_copy(update={"history": history})


def _search(path: str, payloads: Iterable[Any]) -> Any:
    """What an override finds in the outermost payload where it finds anything."""
    import jmespath

    for payload in payloads:
        with suppress(ValueError, TypeError, RecursionError):  # A function in the expression met another type.
            found = jmespath.search(path, payload)
            if found is None:
                found = jmespath.search(path, _with_json_parsed(payload))
            if found is not None:
                return found
    return None


def _with_json_parsed(value: Any) -> Any:
    """The value with the JSON inside its strings parsed, so that a path can lead into an HTTP body."""
    value = revived(value)
    if isinstance(value, dict):
        return {key: _with_json_parsed(item) for key, item in value.items()}
    return [_with_json_parsed(item) for item in value] if isinstance(value, list) else value


def _as_question(value: Any) -> tuple[Any, TextField | None]:
    """The user's message in what an override found, and that message as a field if it is text."""
    chat = read_chat([value]).messages
    asked = last_asked(chat) or value
    if asked and isinstance(asked, str):
        return asked, TextField((), "", asked, chat)
    return asked, None


def _as_answer(value: Any) -> Any:
    return final_text(read_chat([value]).messages) or value


def _as_calls(value: Any) -> list[ToolCall] | None:
    try:
        return read_tool_calls(value)
    except ValueError:
        return None


def _tool_calls(made: list[Call], roles: SpanRoles, answer: Any) -> list[ToolCall] | None:
    """The agent's own tool calls. None if the trace does not show whether there were any."""
    if not made:
        listed = (calls.reported_calls(span.output) for span in roles.enclosing)
        reported = next((found for found in listed if found is not None), None)
        if reported is None and not _shows_no_calls(roles.generations, answer):
            return None
        made = reported or []
    return as_records(calls.own_calls(made, roles.spans, answer))


def _shows_no_calls(generations: list[Span], answer: Any) -> bool:
    """Whether the last generation was recorded well enough to be sure that it asked for no tool."""
    last = next((span for span in reversed(generations) if span.has_payload), None)
    if last is None:
        return False
    if any(message.results for message in last_turn(last.prompt.messages)):
        return False  # Tools ran, and what was asked of them is in another trace.
    if last.reply.messages:
        return True
    # A model whose reply went unrecorded may have asked for anything, unless its prompt led straight to the answer.
    return bool(last.prompt.messages) and (last.failed or answer is not None)


def _failure(span: Span) -> str:
    return word(span.row, ("statusMessage",)) or f"{span.name} failed"


def _model(speaker: Span | None, roles: SpanRoles) -> str | None:
    """The model that wrote the answer, or else the only one in the trace."""
    if speaker:
        model = word(speaker.row, MODEL) or speaker.reply.model or speaker.prompt.model
        if model:
            return jsontext.encodable(model)  # It may come from JSON inside a payload.
    others = [span for span in roles.spans if not (span.in_guardrail or span.in_helper)]
    models = {word(span.row, MODEL) for span in others} - {""}
    return models.pop() if len(models) == 1 else None


def _versions(speaker: Span | None, roles: SpanRoles) -> dict[str, str]:
    """The prompt's name and version, and a hash of the tool definitions, where the trace has them."""
    versions = {}
    nearest = speaker.lineage()[::-1] if speaker else roles.enclosing
    for span in nearest + roles.speakers:
        if name := word(span.row, ("promptName",)):
            number = span.row.get("promptVersion")
            versions["prompt"] = f"{name}@{number}" if isinstance(number, int | str) else name
            break
    # The first agent's tools: which agent speaks last depends on the question, and a version should not.
    agents = (span for span in roles.enclosing if OFFERED in span.metadata or _lists_tools(span))
    for span in chain(roles.speakers[:MOST_COMPARED], agents):
        if definitions := _definitions(span.offered_tools):
            with suppress(RecursionError, TypeError):
                versions["tools"] = jsontext.digest(definitions, 8)
            break
    return versions


def _lists_tools(agent: Span) -> bool:
    """Whether a span's input holds tool definitions. Langfuse moves them there from its attributes."""
    return isinstance(agent.input, dict) and "tools" in agent.input and bool(agent.offered_tools)


def _definitions(tools: list[Any]) -> dict[str, Any]:
    """What a model is told of each tool, whatever their order and whichever API they were written for."""
    found = {}
    for tool in tools:
        if isinstance(tool, dict):
            listed = first(tool, ("function_declarations", "functionDeclarations"))
            for fields in listed if isinstance(listed, list) else [tool.get("function") or tool]:
                if isinstance(fields, dict):
                    found[word(fields, ("name", "type"))] = [fields.get("description"), first(fields, SCHEMA)]
    return found


def _label(spans: list[Span], key: str) -> str | None:
    """The first text that a span has under this key."""
    for span in spans:
        value = span.row.get(key)
        if value and isinstance(value, str):
            return value
    return None


def _tags(spans: list[Span]) -> list[str]:
    lists = (span.row["tags"] for span in spans if isinstance(span.row.get("tags"), list))
    return list(dict.fromkeys(tag for tags in lists for tag in tags if isinstance(tag, str)))


def _started(spans: list[Span]) -> str:
    try:
        return clock.stamp(clock.parse(min(span.start for span in spans if span.start)))
    except (ValueError, OverflowError):
        return ""


def _seconds(started: str, spans: list[Span]) -> float | None:
    try:
        seconds = (clock.parse(max(span.end for span in spans)) - clock.parse(started)).total_seconds()
    except ValueError:
        return None
    return seconds if seconds >= 0 else None


def _cost(spans: list[Span]) -> float | None:
    reported = (first(span.row, ("totalCost", "calculatedTotalCost")) for span in spans)
    costs = [cost for cost in reported if isinstance(cost, int | float) and 0 < cost < 1e9]
    return math.fsum(costs) if costs else None


def _doubt(fact: str, outer: list[Span], override: str | None) -> str:
    """Explain a fact that could not be read: which fields there are, and what to set. It never quotes a value."""
    side = "input" if fact == "input" else "output"
    problem = f"{fact} = {jsontext.dumps(override)} finds nothing usable" if override else f"cannot tell {FACTS[fact]}"
    for span in outer:
        if fact != "tool_calls" and _is_withheld(span, side):
            return f"{problem}: the {side} holds a placeholder. It was masked, too large, or could not be serialised."
        paths = _candidates(fact, getattr(span, side)) if span.type != "GENERATION" or override else []
        shown = [expression(path) for path in paths if all(map(_is_plain, path))][:MOST_SHOWN]
        if shown:
            return (
                f"{problem}. The root's {side} has: {', '.join(shown)}. "
                f"Name the right one under [langfuse] in {files.CONFIG}, like: {fact} = {jsontext.dumps(shown[0])}"
            )
    if fact == "tool_calls":
        return f"{problem}: the trace records no tool and no reply of a model. Trace either of them."
    return f"{problem}: no field of the root's {side} holds it. Record it there."


def _is_withheld(span: Span, side: str) -> bool:
    """Whether a span's input or output, or its last message, is a placeholder."""
    payload = decoded(span.row.get(side))
    last = read_chat([payload]).messages[-1:]
    return is_placeholder(last[0].text if last else payload)


def _candidates(fact: str, payload: Any) -> list[tuple[str | int, ...]]:
    """The paths that an override might name, likeliest first."""
    fields = payload if isinstance(payload, dict) else {}
    if fact == "tool_calls":
        return [(key,) for key, value in fields.items() if _as_calls(value)]
    found = text_fields(payload, "user" if fact == "input" else "assistant")
    found.sort(key=lambda field: (not is_prose(field.text), -len(field.text)))
    return [field.path for field in found] or [(key,) for key, value in fields.items() if value]


def _is_plain(step: str | int) -> bool:
    return isinstance(step, int) or bool(PLAIN_KEY.fullmatch(str(step)))
