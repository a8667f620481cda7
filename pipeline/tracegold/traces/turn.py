"""Who said what: the user's message, the turns before it, the final answer and the generation that gave it."""

import re
from functools import lru_cache
from typing import Any

from tracegold.messages.reply import final_text
from tracegold.messages.shapes import Message, read_chat
from tracegold.messages.values import first, parsed
from tracegold.traces import fields
from tracegold.traces.fields import Field, by_name, is_prose, last_asked, text_fields
from tracegold.traces.spans import Span, arguments

SIDE_NAME = re.compile(
    r"(?i)title|guard_?rail|moderat|classif|judge|evaluat|grade|sentiment|follow.?up|suggest|rewrit|condens|memor(y|ies)"
)
SIDE_PROMPT = re.compile(
    r"(?i)\b(generate|write|create|give|suggest|produce)\b[^.\n]{0,40}\b(title|follow-up questions)\b"
)
HISTORY = ("history", "chat_history", "message_history", "conversation_history", "conversation", "messages")
MOST_COMPARED = 20  # Generations whose text is compared with a payload. It keeps a huge trace linear.


def speakers(generations: list[Span]) -> list[Span]:
    """The generations that may be talking to the user: not those inside tools, nor those named for a side job."""
    outer = [span for span in generations if not span.helping] or generations
    if len(outer) < 2:
        return outer
    return [span for span in outer if not _on_the_side(span)] or outer


def _on_the_side(span: Span) -> bool:
    step: Span | None = span
    for _ in range(3):  # The generation, and the wrappers that a framework puts between it and the named step.
        if step is None:
            break
        if _side_name(step.name):
            return not span.prompt.tools
        step = step.parent
    return False


@lru_cache(maxsize=1024)
def _side_name(name: str) -> bool:
    return bool(SIDE_NAME.search(name))


def enclosing(spans: list[Span], talking: list[Span]) -> list[Span]:
    """The spans that stand for the whole turn, outermost first: those around the first and the last generation."""
    if talking:
        around_last = {span.id for span in talking[-1].lineage()}
        line = talking[0].lineage()
        shared = [span for span in line if span.id in around_last and span.type != "GENERATION"]
        return shared
    line = []
    for span in spans:  # With no generation to go by, descend for as long as there is one way down.
        if span.checking or span.helping or span.is_tool or span.type in ("GENERATION", "EVENT"):
            continue
        if span.row.get("input") is not None or span.row.get("output") is not None:
            line.append(span)
    tops = [
        span for span in line[:MOST_COMPARED] if not any(above in line[:MOST_COMPARED] for above in span.lineage()[:-1])
    ]
    return tops if len(tops) == 1 else []


def find_question(around: list[Span], talking: list[Span], spans: list[Span]) -> Field | None:
    opening = next((span for span in talking if span.prompt.messages), None)
    prompt = opening.prompt.messages if opening else []
    asked = last_asked(prompt)
    for span in around or (opening.lineage()[:-1] if opening else []):
        found = text_fields(span.input, "user")
        if field := _question_among(found, asked):
            return field
        if sum(is_prose(field.text) and (not asked or field.text in asked) for field in found) > 1:
            return None  # The prompt was put together from several fields.
    if not asked:
        return None
    for span in spans:  # A prompt that wraps retrieved text around the question still holds the retriever's query.
        if span.type == "RETRIEVER" and opening and span.start <= opening.start:
            query = _question_among(text_fields(span.input, "user"), asked)
            if query and query.text in asked and len(asked) > 2 * len(query.text):
                return query
    return Field((), "", asked, [])


def _question_among(found: list[Field], asked: str) -> Field | None:
    if same := [field for field in found if field.text == asked]:
        return same[0]
    if field := by_name(found, fields.QUESTION) or next((field for field in found if field.chat), None):
        return field
    prose = [field for field in found if is_prose(field.text)]
    quoted = [field for field in prose if field.text in asked]
    if len(quoted) == 1:
        return quoted[0]
    if len(found) == 1 and found[0].path in ((), ("args", 0)) and (prose or not asked or found[0].text in asked):
        return found[0]
    if not quoted and (field := by_name(found, fields.MAYBE_QUESTION)):
        return field
    return prose[0] if len(prose) == 1 and prose[0].name == "args" else None


def find_history(question: Field, around: list[Span], talking: list[Span]) -> list[Message]:
    """The turns before the question, as the application was given them, or else as a model was."""
    if earlier := _before(question.text, question.chat):
        return earlier
    for span in around[:3]:
        for given in arguments(span.input):
            listed = first(given, HISTORY) if isinstance(given, dict) else None
            if listed and (chat := read_chat({"messages": listed}).messages):
                repeated = chat[-1].asks and chat[-1].text == question.text
                if earlier := _spoken(chat[:-1] if repeated else chat):
                    return earlier
    for span in talking[:1] + talking[1:][-1:]:
        earlier = _before(question.text, span.prompt.messages)
        if any(message.role == "assistant" for message in earlier):
            return earlier
    return []


def _before(question: str, chat: list[Message]) -> list[Message]:
    asking = [index for index, message in enumerate(chat) if message.asks and question in message.text]
    if not asking:
        return []
    index = next((index for index in reversed(asking) if chat[index].text == question), asking[-1])
    earlier = _spoken(chat[:index])
    template = chat[index].text.partition(question)[0][:20]
    # Turns in the question's own template are worked examples, or at best not what anybody typed.
    return [] if template and any(message.text.startswith(template) for message in earlier) else earlier


def _spoken(chat: list[Message]) -> list[Message]:
    return [m for m in chat if m.text and (m.asks or (m.role == "assistant" and not m.calls))]


def said(span: Span) -> str:
    """A generation's text, unless it went on to call a tool."""
    messages = span.reply.messages
    if any(message.calls for message in messages) and not any(message.results for message in messages):
        return ""
    return final_text(messages)


def find_answer(around: list[Span], talking: list[Span], question: str, handed_in: Any) -> Any:
    """What the outermost span returned, or else what the model said last. None where that cannot be told."""
    texts = [text for span in talking[-MOST_COMPARED:] if (text := said(span).strip())]
    if isinstance(handed_in, str):
        texts.append(handed_in)
    for span in around:
        output = span.output
        if output is None and span.failed:
            return None
        found = [field for field in text_fields(output, "assistant") if field.text != question or not field.path]
        if (answer := _answer_among(found, output, texts)) is not None:
            return answer
        if output and isinstance(output, dict) and output in (handed_in, *map(parsed, texts[-1:])):
            return output  # Structured output, returned as the model wrote it.
        if any(is_prose(field.text) for field in found) and isinstance(output, dict):
            return None  # The application returned words of its own, which need not be the model's.
    if handed_in is not None:
        return handed_in
    speaker = last_speaker(talking)
    return (said(speaker) or None) if speaker else None


def _answer_among(found: list[Field], output: Any, texts: list[str]) -> str | None:
    if isinstance(output, str):
        return output if found or not (texts or output) else None
    if isinstance(output, int | float) and not isinstance(output, bool):
        return str(output)
    if isinstance(output, list) and output and all(isinstance(chunk, str) for chunk in output):
        whole = "".join(output)
        return output[-1] if output[-1].strip() in texts else whole if whole.strip() in texts or not texts else None
    field = (
        by_name(found, fields.ANSWER)
        or next((field for field in found if field.chat), None)
        or next((field for text in reversed(texts) for field in found if field.text.strip() == text), None)
        or by_name(found, fields.MAYBE_ANSWER)
    )
    if field and isinstance(output, list) and not field.chat and texts and field.text.strip() not in texts:
        return None  # One event of a stream.
    return field.text if field else None


def last_speaker(talking: list[Span]) -> Span | None:
    """The generation that had the last word, where no enclosing span says what the answer was."""
    recorded = [span for span in talking[-MOST_COMPARED:] if span.reply.messages or span.prompt.messages]
    if len(recorded) > 1:
        recorded = [span for span in recorded if span.prompt.tools or not _asks_for_side_job(span)] or recorded
    if not recorded:
        return None
    last = recorded[-1]
    rival = next((span for span in reversed(recorded[:-1]) if said(span)), None)
    if not rival or last.prompt.tools or not said(last) or said(rival) == said(last):
        return last
    quotes = any(said(rival) in message.text for message in last.prompt.messages)
    if rival.prompt.tools and not quotes:
        return rival
    # A label or a query comes before an answer, and a title or a verdict after it. Only the first is plain to see.
    return last if len(said(last)) > len(said(rival)) or parsed(said(rival)) != said(rival) else None


def _asks_for_side_job(span: Span) -> bool:
    return any(SIDE_PROMPT.search(message.text[:300]) for message in span.prompt.messages[:1])
