"""What the protocols share: the reply that they read, the checks of its end, and a builder for the answer."""

import re
from dataclasses import dataclass
from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.llm.messages import read_reply
from tracegold.llm.messages.shapes import read_call
from tracegold.llm.messages.streams import Event, Json, PartialMessage
from tracegold.llm.messages.turn import as_records
from tracegold.records import Answer

BROKE_OFF = "the stream broke off before its last event"
STOP_FIELDS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
# Vendors keep adding reasons, so these match their words. A good end has many names too, and may be a stop string.
CUT_OFF = re.compile(r"^max_|length$|_limit$|_exceeded$|^too_many_")
FILTERED = re.compile(r"filter|guardrail|refusal|safety|recitation|blocklist|prohibited|^(?:spii|language|sensitive)$")
# The AI SDK says `other` or `unknown` when the model's own stream ended without a reason.
FAILED = re.compile(
    r"error$|^(?:abort|cancel|interrupt|timeout|pause_|malformed_|unexpected_|insufficient_|other$|unknown$)"
)


@dataclass
class Reply:
    """What an agent sent: the events of a stream, or one JSON value as a single event."""

    events: list[Event]
    streamed: bool = True
    has_end_marker: bool = False  # It sent `[DONE]`, `event: end` or the like.
    closed_cleanly: bool = True  # HTTP shows that the server ended the response, and did not just hang up.

    @classmethod
    def whole(cls, value: Any) -> "Reply":
        return cls([Event("", "", value)], streamed=False)

    @property
    def value(self) -> Any:
        """The JSON of a reply that was not streamed."""
        return self.events[0].data


def require_end(ended: object) -> None:
    if not ended:
        raise Unfinished(BROKE_OFF)


def check_stop_reason(fields: Json) -> None:
    """Raise Unfinished if these fields say that the model stopped before the end of its answer."""
    for name in STOP_FIELDS:
        stated = fields.get(name)
        reason = str(stated).lower().replace("-", "_")
        if CUT_OFF.search(reason):
            raise Unfinished(f"the reply was cut off ({name} {stated})")
        if FILTERED.search(reason):
            raise Unfinished(f"the reply was stopped by a filter ({name} {stated})")
        if FAILED.search(reason):
            raise Unfinished(f"the reply is unfinished ({name} {stated})")


def from_messages(value: Any, *, shows_tools: bool = False) -> Answer:
    """The answer in a model's message or a list of messages.

    A model's last message does not prove that no tool ran before it, so a lack of calls is left as unknown, unless
    the protocol `shows_tools`.
    """
    answer = read_reply(value) or Answer(tool_calls=[])
    if answer.tool_calls is None:
        answer.error = "the reply holds a tool call that cannot be read"
    if not (answer.tool_calls or shows_tools):
        answer.tool_calls = None
    return answer


class PartialTurn(PartialMessage):
    """Collects text, tool calls and results in the order they come. The answer is the last message's text."""

    def add_result(self, call_id: Any, result: Any) -> None:
        if call_id in self.open_calls:  # Otherwise the call belongs to an earlier turn.
            self.open_calls[call_id]["result"] = "" if result is None else result  # None would mean that it never ran.
        self.text = []  # What was said before a tool ran is not the answer.

    def answer(self, *, shows_tools: bool = True) -> Answer:
        message = self.message()
        calls = as_records([read_call(call) for call in message["tool_calls"]])
        if calls is None:
            raise Unfinished("the reply holds a tool call that cannot be read")
        return Answer(output=message["content"], tool_calls=calls if calls or shows_tools else None)
