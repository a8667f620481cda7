"""Fit a question into a judge's prompt by cutting the middle out of its longest tool results. Nothing else is cut."""

from dataclasses import replace
from typing import Any, NamedTuple

from tracegold.cases.question import Question
from tracegold.util import jsontext

LEAST_KEPT = 200  # Characters of each result.
NOTICE = (
    "Some tool results were too long to show, and are cut where marked. Assume nothing about what was cut. "
    "If the verdict depends on it, fail the answer and say so."
)


class Shown(NamedTuple):
    """What a judge gets to read of a question."""

    text: str
    unseen: int = 0  # How many characters of tool results were cut.

    @property
    def size(self) -> int:
        return len(self.text.encode())


def fit(question: Question, max_bytes: int) -> Shown:
    """The question whole if it fits, or else with its longest results cut to one length. That may still be too long."""
    whole = Shown(question.text)
    if whole.size <= max_bytes:
        return whole
    shortest = _cut(question, LEAST_KEPT)
    if shortest.size > max_bytes:
        return shortest if shortest.unseen else whole
    kept = max_bytes
    while kept > LEAST_KEPT:
        shown = _cut(question, kept)
        if shown.size <= max_bytes:
            return shown
        kept = int(0.95 * kept * (max_bytes - shortest.size) / (shown.size - shortest.size))
    return shortest


def _cut(question: Question, kept: int) -> Shown:
    """Keep the start and the end of each tool result, in this turn and in earlier ones."""
    unseen = 0

    def shorten(result: Any) -> Any:
        nonlocal unseen
        text = jsontext.as_text(result)
        cut = len(text) - kept
        mark = f"[... {cut:,} characters cut ...]"
        if cut <= len(mark):
            return result
        unseen += cut
        return text[: kept // 2] + mark + text[kept // 2 + cut :]

    def shorten_within(content: Any) -> Any:
        """A tool message holds a list of calls, or is itself a result."""
        match content:
            case {"tool_calls": list(calls)}:
                return content | {"tool_calls": list(map(shorten_within, calls))}
            case {"name": _, "result": result}:
                return content | {"result": shorten(result)}
            case {"name": _, "args": _}:
                return content
        return shorten(content)

    messages = [
        message | {"content": shorten_within(message["content"])} if message["role"] == "tool" else message
        for message in question.messages
    ]
    calls = question.answer.tool_calls
    calls = calls and [call.model_copy(update={"result": shorten(call.result)}) for call in calls]
    short = replace(question, messages=messages, answer=question.answer.model_copy(update={"tool_calls": calls}))
    return Shown(f"{short.text}\n{NOTICE}", unseen)
