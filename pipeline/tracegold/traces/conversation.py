"""What the agent did in the turns around a trace, and what of the conversation a case cannot hold."""

import re
from typing import Any, NamedTuple

from tracegold.llm.messages.shapes import Message, read_chat
from tracegold.llm.messages.turn import as_records, calls_in
from tracegold.records import ToolCall, Trace
from tracegold.traces.reader.roles import assign_roles
from tracegold.traces.reader.spans import read_spans
from tracegold.traces.store import SESSION_TURNS, TraceStore
from tracegold.util import jsontext

Calls = list[ToolCall] | None  # None: no trace shows them.
Exchange = tuple[Any, Calls]  # What the user said, and the calls that followed.
# How Langfuse and the vendors write an image, a recording or a file in a message.
ATTACHMENT = re.compile(
    r"@@@langfuseMedia:|\bdata:\w+/[\w.+-]+;base64,"
    r'|"type\\*": ?\\*"(?:(?:input_)?(?:image|audio)(?:_url)?|input_file)\\*"|"(?:inline_data|inlineData)\\*": ?\{'
)


class Conversation(NamedTuple):
    earlier: list[Calls]  # One for each of the user's turns in the trace's history.
    next_tools: list[str]  # Those that the next turn called with nothing from its own message, as after a yes.
    omissions: list[str]


def conversation_around(store: TraceStore, trace: Trace) -> Conversation:
    """Read each earlier turn's calls from its own trace, or else from the messages that the model was given."""
    asked = [turn.content for turn in trace.history if turn.role == "user"]
    before = store.earlier_traces(trace) if asked else []
    earlier = _matched(asked, [(other.input, other.answer.tool_calls) for other in before])
    if None in earlier:
        prompted = _matched(asked, _exchanges_in_prompt(store, trace))
        earlier = [other if calls is None else calls for calls, other in zip(earlier, prompted, strict=True)]
    return Conversation(earlier, _held_back(store.following(trace)), _omissions(store, trace, before))


def _held_back(following: Trace | None) -> list[str]:
    if not following:
        return []
    said = jsontext.as_text(following.input).casefold()
    return [
        call.name
        for call in following.answer.tool_calls or ()
        if isinstance(call.args, dict) and call.args
        if not any(len(str(value)) > 3 and str(value).casefold() in said for value in call.args.values())
    ]


def _matched(asked: list[Any], exchanges: list[Exchange]) -> list[Calls]:
    """The calls that followed each message. They are paired from the end, since a history may lack the first turns."""
    found: list[Calls] = []
    end = len(exchanges)
    for message in reversed(asked):
        at = next((at for at in reversed(range(end)) if exchanges[at][0] == message), None)
        found.append(None if at is None else exchanges[at][1])
        end = end if at is None else at
    return found[::-1]


def _exchanges_in_prompt(store: TraceStore, trace: Trace) -> list[Exchange]:
    """The earlier turns, from the first list of messages in the trace that shows a call in one of them."""
    roles = assign_roles(read_spans(store.observations(trace.trace_id)))
    chats = [span.prompt for span in roles.speakers[:3]] + [read_chat(span.input) for span in roles.enclosing[:3]]
    for chat in chats:
        turns: list[list[Message]] = []
        for message in chat.messages:
            if message.asks:
                turns.append([])
            if turns:
                turns[-1].append(message)
        exchanges: list[Exchange] = [(turn[0].text, as_records(calls_in(turn))) for turn in turns[:-1]]
        if any(calls for _, calls in exchanges):
            return exchanges
    return []


def _omissions(store: TraceStore, trace: Trace, before: list[Trace]) -> list[str]:
    found = []
    asked = [turn.content for turn in trace.history if turn.role == "user"]
    cut = store.count_earlier(trace) - SESSION_TURNS
    if cut > 0 and len(before) == SESSION_TURNS and [before[0].input] == asked[:1]:
        found.append(f"the session is cut: the case has its last {len(asked)} earlier turns, and lacks {cut:,}.")
    rows = [row for each in [*before, trace] for row in store.observations(each.trace_id) if row.get("type") != "TOOL"]
    if any(ATTACHMENT.search(jsontext.as_text(row.get("input") or "")) for row in rows):
        found.append("an image or another attachment is dropped: the case has only the conversation's text.")
    return found
