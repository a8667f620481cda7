"""An agent's answer on the screen: the tools that it called, and what it said."""

from typing import TYPE_CHECKING, TypeAlias

from tracegold.history.rows import AnswerRow
from tracegold.util import jsontext
from tracegold.util.text import one_line, some, tool_call
from tracegold.views.terminal import COLOURS, block

if TYPE_CHECKING:
    from tracegold.records import Answer

AnyAnswer: TypeAlias = "AnswerRow | Answer"
MOST_CALLS = 20  # On one line.


def text(answer: AnyAnswer) -> str:
    """The output in full, with any reasoning blocks."""
    return "" if answer.output is None else jsontext.as_text(answer.output)


def call_texts(answer: AnyAnswer) -> list[tuple[str, str | None]]:
    """Each tool call as text, with its result if one was recorded."""
    return [
        (tool_call(call.name, call.args), None if call.result is None else jsontext.as_text(call.result))
        for call in answer.tool_calls or []
    ]


def call_line(answer: AnyAnswer) -> str:
    """The tool calls on one line, without their results."""
    if answer.tool_calls is None:
        return "not reported"
    return some([one_line(tool_call(call.name, call.args)) for call in answer.tool_calls], MOST_CALLS) or "none"


def show(answer: AnyAnswer, *, short_results: bool = False) -> None:
    for call, result in call_texts(answer):
        block("tool", call, "cyan")
        if result is not None:
            block("  result", one_line(result) if short_results else result)
    if answer.error:
        block("error", answer.error, COLOURS["error"])
        return
    if not answer.tool_calls:
        block("tools", "not reported" if answer.tool_calls is None else "none called")
    block("answer", text(answer))
