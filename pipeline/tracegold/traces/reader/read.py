"""A stranger's observations, read into a Trace without configuration."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import Any

from tracegold import clock, files, jsontext
from tracegold.config import Langfuse
from tracegold.messages import read_tool_calls
from tracegold.messages.reply import as_records, final_text, last_turn
from tracegold.messages.shapes import SCHEMA, Call, read_chat
from tracegold.messages.values import first, revived, storable, word
from tracegold.records import Answer, ToolCall, Trace, Turn
from tracegold.traces.reader import calls
from tracegold.traces.reader.answer import author, find_answer
from tracegold.traces.reader.fields import Field, expression, is_prose, last_asked, text_fields
from tracegold.traces.reader.question import find_history, find_question
from tracegold.traces.reader.roles import MOST_COMPARED, Cast, read_cast
from tracegold.traces.reader.spans import OFFERED, Span, read_spans

FACTS = {"input": "the user's message", "output": "the final answer", "tool_calls": "the tool calls"}
PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z_-]{0,39}\d?")  # A key of any other form may be data, such as an address.
NUMBER = re.compile(r"\d+")
MOST_SHOWN = 8
MODEL = ("model", "providedModelName")


def read_trace(observations: Iterable[Any], settings: Langfuse) -> Trace:
    """The turn that the rows of one trace record. What they do not show is None, and `doubts` says why."""
    spans = read_spans(observations)
    cast = read_cast(spans)
    outer = cast.around or [span for span in spans if not span.parent and not span.checking][:MOST_COMPARED]
    made = calls.find_calls(cast.spans, cast.generations)

    if settings.input:
        asked, question = _chosen_question(_search(settings.input, (span.input for span in outer)))
    else:
        question = find_question(cast)
        asked = question.text if question else None
    if settings.output:
        output = _chosen_answer(_search(settings.output, (span.output for span in outer)))
    else:
        output = find_answer(cast, calls.submitted(made))
    if settings.tool_calls:
        tool_calls = _chosen_calls(_search(settings.tool_calls, (span.output for span in outer)))
    else:
        tool_calls = _tool_calls(made, cast, output)

    history = find_history(question, cast) if question else []
    crash = next((span for span in cast.around + cast.speakers[-1:] if span.failed), None) if output is None else None
    speaker = author(cast, output)
    trace_id, started = _label(spans, "traceId") or "", _started(spans)
    found = {"input": asked, "output": "" if crash else output, "tool_calls": tool_calls}
    return Trace(
        trace_id=trace_id,
        started_at=started,
        name=_label(spans, "traceName") or _label(cast.around[:1] + spans, "name"),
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
            model=_model(speaker, cast),
            versions=_versions(speaker, cast),
            trace_id=trace_id,
            seconds=_seconds(started, spans),
        ),
        errors=list(dict.fromkeys(_failure(span) for span in spans if span.failed)),
        cost=_cost(spans),
        doubts=[_doubt(fact, outer, getattr(settings, fact)) for fact, value in found.items() if value is None],
    )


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
            if found is not None or (found := jmespath.search(path, _opened(payload))) is not None:
                return found
    return None


def _opened(value: Any) -> Any:
    """With the JSON inside its strings parsed, so that a path can lead into an HTTP body."""
    value = revived(value)
    if isinstance(value, dict):
        return {key: _opened(item) for key, item in value.items()}
    return [_opened(item) for item in value] if isinstance(value, list) else value


def _chosen_question(value: Any) -> tuple[Any, Field | None]:
    chat = read_chat([value]).messages
    value = last_asked(chat) or value
    return value, Field((), "", value, chat) if value and isinstance(value, str) else None


def _chosen_answer(value: Any) -> Any:
    return final_text(read_chat([value]).messages) or value


def _chosen_calls(value: Any) -> list[ToolCall] | None:
    try:
        return read_tool_calls(value)
    except ValueError:
        return None


def _tool_calls(made: list[Call], cast: Cast, answer: Any) -> list[ToolCall] | None:
    if not made:
        listed = (calls.reported_calls(span.output) for span in cast.around)
        reported = next((found for found in listed if found is not None), None)
        # A model whose reply went unrecorded may have asked for anything, unless its prompt led straight to the answer.
        last = next(
            (span for span in reversed(cast.generations) if span.row.get("input") or span.row.get("output")), None
        )
        seen = last and (last.reply.messages or (last.prompt.messages and (last.failed or answer is not None)))
        if last and any(message.results for message in last_turn(last.prompt.messages)):
            seen = False  # Tools ran, and what was asked of them is in another trace.
        if reported is None and not seen:
            return None
        made = reported or []
    return as_records(calls.own_calls(made, cast.spans, answer))


def _failure(span: Span) -> str:
    return jsontext.encodable(word(span.row, ("statusMessage",)) or f"{span.name} failed")


def _model(speaker: Span | None, cast: Cast) -> str | None:
    if speaker and (model := word(speaker.row, MODEL) or speaker.reply.model or speaker.prompt.model):
        return jsontext.encodable(model)
    others = [span for span in cast.spans if not (span.checking or span.helping)]
    models = {model for span in others if (model := word(span.row, MODEL))}
    return jsontext.encodable(models.pop()) if len(models) == 1 else None


def _versions(speaker: Span | None, cast: Cast) -> dict[str, str]:
    versions = {}
    for span in (speaker.lineage()[::-1] if speaker else cast.around) + cast.speakers:
        if name := word(span.row, ("promptName",)):
            number = span.row.get("promptVersion")
            versions["prompt"] = jsontext.encodable(f"{name}@{number}" if isinstance(number, int | str) else name)
            break
    # The first agent's tools: which agent speaks last depends on the question, and a version should not.
    agents = (span for span in cast.around if OFFERED in span.metadata or _lists_tools(span))
    for span in chain(cast.speakers[:MOST_COMPARED], agents):
        if definitions := _definitions(span.offered):
            with suppress(RecursionError, TypeError):
                versions["tools"] = jsontext.digest(definitions, 8)
            break
    return versions


def _lists_tools(agent: Span) -> bool:
    """Langfuse moves the definitions from a span's attributes into its input."""
    return isinstance(agent.input, dict) and "tools" in agent.input and bool(agent.offered)


def _definitions(tools: list[Any]) -> dict[str, Any]:
    """What a model is told of each tool, whatever their order and whichever API they were spelt for."""
    found = {}
    for tool in tools:
        if isinstance(tool, dict):
            listed = first(tool, ("function_declarations", "functionDeclarations"))
            for fields in listed if isinstance(listed, list) else [tool.get("function") or tool]:
                if isinstance(fields, dict):
                    found[word(fields, ("name", "type"))] = [fields.get("description"), first(fields, SCHEMA)]
    return found


def _label(spans: list[Span], key: str) -> str | None:
    for span in spans:
        if (value := span.row.get(key)) and isinstance(value, str):
            return jsontext.encodable(value)
    return None


def _tags(spans: list[Span]) -> list[str]:
    lists = (tags for span in spans if isinstance(tags := span.row.get("tags"), list))
    return list(dict.fromkeys(jsontext.encodable(tag) for tags in lists for tag in tags if isinstance(tag, str)))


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
    costs = [
        cost
        for span in spans
        if isinstance(cost := first(span.row, ("totalCost", "calculatedTotalCost")), int | float) and 0 < cost < 1e9
    ]
    return math.fsum(costs) if costs else None


def _doubt(fact: str, outer: list[Span], override: str | None) -> str:
    """What could not be told, which fields there are, and what to write. It never quotes a value."""
    side = "input" if fact == "input" else "output"
    problem = f"{fact} = {jsontext.dumps(override)} finds nothing usable" if override else f"cannot tell {FACTS[fact]}"
    for span in outer:
        paths = _candidates(fact, getattr(span, side)) if span.type != "GENERATION" or override else []
        if shown := [expression(path) for path in paths if all(map(_is_plain, path))][:MOST_SHOWN]:
            return (
                f"{problem}. The root's {side} has: {', '.join(shown)}. "
                f"Name the right one under [langfuse] in {files.CONFIG}, like: {fact} = {jsontext.dumps(shown[0])}"
            )
    if fact == "tool_calls":
        return f"{problem}: the trace records no tool and no reply of a model. Trace either of them."
    return f"{problem}: no field of the root's {side} holds it. Record it there."


def _candidates(fact: str, payload: Any) -> list[tuple[str | int, ...]]:
    """The paths that an override might name, likeliest first."""
    fields = payload if isinstance(payload, dict) else {}
    if fact == "tool_calls":
        return [(key,) for key, value in fields.items() if _chosen_calls(value)]
    found = text_fields(payload, "user" if fact == "input" else "assistant")
    found.sort(key=lambda field: (not is_prose(field.text), -len(field.text)))
    return [field.path for field in found] or [(key,) for key, value in fields.items() if value]


def _is_plain(step: str | int) -> bool:
    return isinstance(step, int) or bool(PLAIN_KEY.fullmatch(str(step)))
