"""Finds the final answer, and the generation that wrote it."""

import re
from typing import Any

from tracegold.llm.messages.values import parsed, slug
from tracegold.traces.reader import fields
from tracegold.traces.reader.calls import only_stops
from tracegold.traces.reader.fields import TextField, by_name, is_label, is_opaque, is_prose, text_fields
from tracegold.traces.reader.roles import MOST_COMPARED, SpanRoles
from tracegold.traces.reader.spans import Span

SIDE_PROMPT = re.compile(
    r"(?i)\b(generate|write|create|give|suggest|produce)\b[^.\n]{0,40}\b(title|follow-up questions)\b"
)


def find_answer(roles: SpanRoles, submitted: Any) -> Any:
    """What the outermost span returned, or else what the model said last. None where that cannot be told."""
    latest = [span for span in roles.speakers[-MOST_COMPARED:] if not only_stops(span)]
    written = {span.reply_text.strip(): span for span in latest if span.reply_text}
    for span in roles.enclosing:
        output = span.output
        if output is None:
            if span.failed:
                return None
            continue
        if isinstance(output, str) and output.strip() in written:
            return written[output.strip()].reply_text
        found = _returned(span)
        answer = _answer_among(found, output, written)
        if answer is not None:
            answer = _without_preamble(_out_of_structure(answer, found) if answer in written else answer, latest)
            return written[answer.strip()].reply_text if answer.strip() in written else answer
        if output and isinstance(output, dict | list) and output in (submitted, *map(parsed, written)):
            return output  # Structured output, returned as the model wrote it.
        if isinstance(output, dict) and any(is_prose(field.text) for field in found):
            return None  # The application returned words of its own, which need not be the model's.
    if submitted is not None:
        return submitted
    speaker = last_speaker(latest)
    return speaker.reply_text if speaker else None


def _out_of_structure(answer: str, found: list[TextField]) -> str:
    """The answer in a model's message that is a JSON object: the same as if the span had returned the object itself."""
    structured = parsed(answer) if any(field.chat and field.text == answer for field in found) else None
    inner = by_name(text_fields(structured, "assistant"), fields.ANSWER) if isinstance(structured, dict) else None
    return inner.text if inner else answer


def _without_preamble(answer: str, speakers: list[Span]) -> str:
    """The last step's words, if the answer is only those glued to what earlier steps said ahead of their calls."""
    if not all(span.parent and span.parent.is_step for span in speakers):
        return answer
    said = "".join(message.text for span in speakers for message in span.reply.messages)
    last = speakers[-1].reply_text if speakers else None
    ahead_of_calls = all(span.reply_text is None for span in speakers[:-1])
    return last if last and ahead_of_calls and answer == said else answer


def _returned(span: Span) -> list[TextField]:
    """The texts in a span's output, without those that a graph's state carries over from its input."""
    found = text_fields(span.output, "assistant")
    if len(found) < 2 and not isinstance(span.output, dict):
        return found
    given = {field.text for field in text_fields(span.input, "user")}
    return [field for field in found if field.chat or field.text not in given]


def _answer_among(found: list[TextField], output: Any, written: dict[str, Span]) -> str | None:
    """Pick the answer from the texts in a span's output. `written` maps each model's text to its generation."""
    if len(found) == 1 and not found[0].path:
        return found[0].text
    if isinstance(output, int | float) and not isinstance(output, bool):
        return None if written else str(output)
    if isinstance(output, list):  # The pieces of a stream: the model's whole text is more use than any of them.
        whole = "".join(output) if all(isinstance(piece, str) for piece in output) else ""
        return whole if whole and not written and len(found) > 0 else _model_text_among(found, written)
    named = by_name(found, fields.ANSWER)
    if named and not _is_status(named, written):
        return named.text
    if message := next((field for field in found if field.chat), None):
        return message.text
    if text := _model_text_among(found, written):
        return text
    field = by_name(found, fields.MAYBE_ANSWER)
    if field and not _is_status(field, written):
        return field.text
    prose = [field.text for field in found if is_prose(field.text)]
    last = next(reversed(written), "")
    if len(prose) == 1 and last and (last in prose[0] or (prose[0] in last and parsed(last) != output)):
        return prose[0]
    return "" if not found and _has_blank_answer(output) else None


def _has_blank_answer(output: Any) -> bool:
    """Whether an output has a field that is named like an answer, and empty."""
    if not isinstance(output, dict):
        return False
    if any(isinstance(value, str) and is_opaque(value) for value in output.values()):
        return False  # A stream that has yet to run.
    return any(value == "" and fields.ANSWER[1].fullmatch(slug(str(key))) for key, value in output.items())


def _is_status(field: TextField, written: dict[str, Span]) -> bool:
    """Whether a field holds a word such as "ok", while a model wrote the real answer."""
    return bool(written) and field.text.lower() in ("ok", "success", "done", "sent", "completed")


def _model_text_among(found: list[TextField], written: dict[str, Span]) -> str | None:
    """The field that holds a model's own text. Of several, the one whose model had the last word."""
    texts = {field.text.strip() for field in found}
    speaker = last_speaker([span for text, span in written.items() if text in texts])
    if speaker is None or not speaker.reply_text:
        return None
    # A model may only have chosen a category, beside which the application put its answer.
    outranked = is_label(speaker.reply_text) and any(is_prose(text) and not is_label(text) for text in texts)
    return None if outranked else speaker.reply_text


def last_speaker(speakers: list[Span]) -> Span | None:
    """The generation that had the last word, where no enclosing span says what the answer was."""
    recorded = [span for span in speakers if span.has_payload]
    if len(recorded) > 1:
        recorded = [span for span in recorded if span.prompt.tools or not _asks_for_side_job(span)] or recorded
    if not recorded:
        return None
    last = recorded[-1]
    rival = next((span for span in reversed(recorded[:-1]) if span.reply_text), None)
    if not rival or last.offered_tools:
        return last
    earlier = rival.reply_text
    later = last.reply_text
    if not earlier or not later or earlier == later:
        return last
    quoted_by = [message.role for message in last.prompt.messages if earlier in message.text]
    if rival.offered_tools and (not quoted_by or is_label(later)):
        return rival
    # A category or a draft comes before an answer, and a title, a verdict or a summary after it.
    if is_label(later) and not is_label(earlier):
        return None
    follows_on = "assistant" in quoted_by or 2 * len(later) > len(earlier) or is_label(earlier)
    return last if follows_on else None


def _asks_for_side_job(span: Span) -> bool:
    return any(SIDE_PROMPT.search(message.text[:300]) for message in span.prompt.messages[:1])


def author(roles: SpanRoles, answer: Any) -> Span | None:
    """The generation that wrote the answer, or else the last that was offered tools, or else the last."""
    latest = (roles.speakers or roles.generations)[: -MOST_COMPARED - 1 : -1]
    text = answer.strip() if isinstance(answer, str) else ""
    if text:
        for span in latest:
            if text in (span.reply_text or ""):
                return span
    return next((span for span in latest if span.offered_tools), latest[0] if latest else None)
