"""An agent's answer on the screen: the tools that it called, and what it said."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from tracegold.history.rows import AnswerRow, StoredTurn
from tracegold.util import jsontext
from tracegold.util.text import one_line, some, tool_call
from tracegold.views.terminal import COLOURS, block

if TYPE_CHECKING:
    from tracegold.records import Answer, AnswerTurn

AnyAnswer: TypeAlias = "AnswerRow | Answer"
AnyTurn: TypeAlias = "StoredTurn | AnswerTurn"
AnyReply: TypeAlias = "AnyAnswer | AnyTurn"
MOST_CALLS = 20  # On one line.


def text(answer: AnyReply) -> str:
    """The output in full, with any reasoning blocks."""
    return "" if answer.output is None else jsontext.as_text(answer.output)


def call_texts(answer: AnyReply) -> list[tuple[str, str | None]]:
    """Each tool call as text, with its result if one was recorded."""
    return [
        (tool_call(call.name, call.args), None if call.result is None else jsontext.as_text(call.result))
        for call in answer.tool_calls or []
    ]


def call_line(answer: AnyReply) -> str:
    """The tool calls on one line, without their results."""
    if answer.tool_calls is None:
        return "not reported"
    return some([one_line(tool_call(call.name, call.args)) for call in answer.tool_calls], MOST_CALLS) or "none"


def first_changed_turn(before: AnswerRow, after: AnswerRow) -> tuple[int, StoredTurn, StoredTurn] | None:
    """The first earlier turn in which two conversations made other calls: its number, and its two forms."""
    for number, (old, new) in enumerate(zip(before.turns, after.turns, strict=False), 1):
        if call_line(old) != call_line(new):
            return number, old, new
    return None


def show(answer: AnyAnswer, *, short_results: bool = False) -> None:
    """Print each earlier turn as it went, and then the answer."""
    turns: Sequence[AnyTurn] = answer.turns
    for number, turn in enumerate(turns, 1):
        block(f"turn {number}", jsontext.as_text(turn.input), "yellow")
        _show_calls(turn, short_results)
        block("reply", text(turn))
    if answer.turns:
        block(f"turn {len(answer.turns) + 1}", "(failed)" if answer.error else "(the case's input)", "yellow")
    _show_calls(answer, short_results)
    if answer.error:
        block("error", answer.error, COLOURS["error"])
        return
    if not answer.tool_calls:
        none = "none called in this turn" if answer.turns else "none called"
        block("tools", "not reported" if answer.tool_calls is None else none)
    block("answer", text(answer))


def _show_calls(reply: AnyReply, short_results: bool) -> None:
    missed = [call.missed for call in reply.tool_calls or []]
    for is_missed, (call_text, result) in zip(missed, call_texts(reply), strict=True):
        block("tool", call_text, "cyan")
        if is_missed:
            block("  missed", f"not in the case's tool_results, so the agent got {result}", COLOURS["error"])
        elif result is not None:
            block("  result", one_line(result) if short_results else result)
