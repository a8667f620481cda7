"""The final answer, and the generation that gave it."""

import re
from typing import Any

from tracegold.messages.values import parsed, slug
from tracegold.traces.reader import fields
from tracegold.traces.reader.calls import only_stops
from tracegold.traces.reader.fields import Field, by_name, is_label, is_opaque, is_prose, text_fields
from tracegold.traces.reader.roles import MOST_COMPARED, Cast
from tracegold.traces.reader.spans import Span

SIDE_PROMPT = re.compile(
    r"(?i)\b(generate|write|create|give|suggest|produce)\b[^.\n]{0,40}\b(title|follow-up questions)\b"
)


def find_answer(cast: Cast, handed_in: Any) -> Any:
    """What the outermost span returned, or else what the model said last. None where that cannot be told."""
    latest = [span for span in cast.speakers[-MOST_COMPARED:] if not only_stops(span)]
    written = {span.said.strip(): span for span in latest if span.said}
    for span in cast.around:
        output = span.output
        if output is None:
            if span.failed:
                return None
            continue
        if isinstance(output, str) and output.strip() in written:
            return written[output.strip()].said
        found = _returned(span)
        if (answer := _answer_among(found, output, written)) is not None:
            return written[answer.strip()].said if answer.strip() in written else answer
        if output and isinstance(output, dict | list) and output in (handed_in, *map(parsed, written)):
            return output  # Structured output, returned as the model wrote it.
        if isinstance(output, dict) and any(is_prose(field.text) for field in found):
            return None  # The application returned words of its own, which need not be the model's.
    if handed_in is not None:
        return handed_in
    speaker = last_speaker(latest)
    return speaker.said if speaker else None


def _returned(span: Span) -> list[Field]:
    """The texts in a span's output, without those that a graph's state carries over from its input."""
    found = text_fields(span.output, "assistant")
    if len(found) < 2 and not isinstance(span.output, dict):
        return found
    given = {field.text for field in text_fields(span.input, "user")}
    return [field for field in found if field.chat or field.text not in given]


def _answer_among(found: list[Field], output: Any, written: dict[str, Span]) -> str | None:
    if len(found) == 1 and not found[0].path:
        return found[0].text
    if isinstance(output, int | float) and not isinstance(output, bool):
        return None if written else str(output)
    if isinstance(output, list):  # The pieces of a stream: the model's whole text is more use than any of them.
        whole = "".join(output) if all(isinstance(piece, str) for piece in output) else ""
        return whole if whole and not written and len(found) > 0 else _as_written(found, written)
    named = by_name(found, fields.ANSWER)
    if field := (named if named and not _is_status(named, written) else None) or next(
        (f for f in found if f.chat), None
    ):
        return field.text
    if text := _as_written(found, written):
        return text
    field = by_name(found, fields.MAYBE_ANSWER)
    if field and not _is_status(field, written):
        return field.text
    prose = [field.text for field in found if is_prose(field.text)]
    last = next(reversed(written), "")
    if len(prose) == 1 and last and (last in prose[0] or (prose[0] in last and parsed(last) != output)):
        return prose[0]
    is_blank = (
        isinstance(output, dict)
        and not found
        and not any(isinstance(value, str) and is_opaque(value) for value in output.values())  # A stream, yet to run.
        and any(value == "" and fields.ANSWER[1].fullmatch(slug(str(key))) for key, value in output.items())
    )
    return "" if is_blank else None


def _is_status(field: Field, written: dict[str, Span]) -> bool:
    return bool(written) and field.text.lower() in ("ok", "success", "done", "sent", "completed")


def _as_written(found: list[Field], written: dict[str, Span]) -> str | None:
    """The field that holds a model's own text. Of several, the one whose model had the last word."""
    texts = {field.text.strip() for field in found}
    speaker = last_speaker([span for text, span in written.items() if text in texts])
    if speaker is None or not speaker.said:
        return None
    # A model may only have chosen a category, beside which the application put its answer.
    outranked = is_label(speaker.said) and any(is_prose(text) and not is_label(text) for text in texts)
    return None if outranked else speaker.said


def last_speaker(speakers: list[Span]) -> Span | None:
    """The generation that had the last word, where no enclosing span says what the answer was."""
    recorded = [span for span in speakers if span.row.get("input") or span.row.get("output")]
    if len(recorded) > 1:
        recorded = [span for span in recorded if span.prompt.tools or not _asks_for_side_job(span)] or recorded
    if not recorded:
        return None
    last = recorded[-1]
    rival = next((span for span in reversed(recorded[:-1]) if span.said), None)
    if not rival or not rival.said or not last.said or rival.said == last.said or last.offered:
        return last
    quotes = [message.role for message in last.prompt.messages if rival.said in message.text]
    if (rival.offered and not quotes) or (is_label(last.said) and rival.offered):
        return rival
    # A category or a draft comes before an answer, and a title, a verdict or a summary after it.
    if is_label(last.said) and not is_label(rival.said):
        return None
    return last if "assistant" in quotes or 2 * len(last.said) > len(rival.said) or is_label(rival.said) else None


def _asks_for_side_job(span: Span) -> bool:
    return any(SIDE_PROMPT.search(message.text[:300]) for message in span.prompt.messages[:1])


def author(cast: Cast, answer: Any) -> Span | None:
    """The generation that wrote the answer, or else the last that was offered tools, or else the last."""
    latest = (cast.speakers or cast.generations)[: -MOST_COMPARED - 1 : -1]
    if isinstance(answer, str) and (text := answer.strip()):
        for span in latest:
            if text in (span.said or ""):
                return span
    return next((span for span in latest if span.offered), latest[0] if latest else None)
