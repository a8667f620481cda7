"""Finds where a turn begins in a reply that lists the whole conversation.

A reply is read from its last human message on. But a graph may add one of its own, to reflect or to hand over, and the
calls that it made before that belong to the turn too.
"""

from typing import Any

from tracegold.records import Answer, AnswerTurn, ToolCall
from tracegold.util import jsontext


def add_calls_before_own_message(reply: Answer, sent: Any, earlier: list[Answer]) -> None:
    """Give a reply every call that follows the message that was `sent`. `earlier` are the replies before it."""
    turns = reply.transcript
    reply.transcript = []
    if not turns or (reply.tool_calls or []) != (turns[-1].tool_calls or []):
        return  # The agent reports its calls in some other way.
    text = jsontext.as_text(sent).strip()
    starts = [index for index, turn in enumerate(turns) if turn.input is not None and turn.input.strip() == text]
    if starts:
        calls = _calls_in(turns[starts[-1] : -1])
    else:  # The graph reworded the message, or left it out of a stream.
        calls = _calls_in(turns[:-1])
        for known in (call for each in earlier for call in each.tool_calls or []):
            if calls and known in calls:
                calls.remove(known)
    if calls is None:
        reply.tool_calls = None
    elif calls:
        reply.tool_calls = calls + (reply.tool_calls or [])


def _calls_in(turns: list[AnswerTurn]) -> list[ToolCall] | None:
    """None if one could not be read."""
    if any(turn.tool_calls is None for turn in turns):
        return None
    return [call for turn in turns for call in turn.tool_calls or []]
