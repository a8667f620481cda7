"""The Vercel AI SDK's data stream, up to version 4: `toDataStreamResponse`. Each line is `CODE:JSON`."""

import re

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import PartialTurn, Reply, check_stop_reason, require_end
from tracegold.llm.messages.streams import Event
from tracegold.llm.usage import as_totals, read_usage
from tracegold.records import Answer, Usage

LINE = re.compile(r'[0-9a-k]:["{\[]')
TEXT = "0"
ERROR = "3"
TOOL_CALL = "9"
TOOL_RESULT = "a"
FINISH = "d"
FINISH_STEP = "e"
START_STEP = "f"


def recognises(event: Event) -> bool:
    return event.name in (TEXT, ERROR, TOOL_CALL, FINISH, START_STEP)


def read(reply: Reply) -> Answer:
    turn = PartialTurn()
    ended = False
    for event in reply.events:
        fields = event.fields
        if event.name == TEXT:
            turn.add_text(event.data)
        elif event.name == TOOL_CALL:
            turn.add_call(fields["toolCallId"], fields["toolCallId"], fields["toolName"], fields.get("args"))
        elif event.name == TOOL_RESULT:
            turn.add_result(fields["toolCallId"], fields.get("result"))
        elif event.name == ERROR:
            raise Unfinished("the stream holds an error", event.data)
        elif event.name == START_STEP:
            ended = False
        elif event.name == FINISH_STEP and not fields.get("isContinued"):
            turn.start_message()
        elif event.name == FINISH:
            check_stop_reason(fields)
            ended = True
    require_end(ended)
    return turn.answer()


def usage(reply: Reply) -> list[Usage]:
    """Each step's counts, or else their total from the last line."""
    steps = [event for event in reply.events if event.name == FINISH_STEP]
    ends = [event for event in reply.events if event.name == FINISH]
    by_step = [item for event in steps for item in read_usage(event.fields.get("usage"))]
    return by_step or as_totals([item for event in ends for item in read_usage(event.fields.get("usage"))])
