"""Google's Agent Development Kit: the list of events from `/run`, or the same events streamed by `/run_sse`."""

import re
from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import PartialTurn, Reply, check_stop_reason, require_end
from tracegold.llm.messages.shapes import function_response
from tracegold.llm.messages.streams import Event, Json
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage

CODE_PARTS = {"executableCode", "codeExecutionResult"}


def recognises(event: Event) -> bool:
    first = event.data[0] if isinstance(event.data, list) and event.data else event.data
    return isinstance(first, dict) and _camel_case(first).keys() >= {"invocationId", "author"}


def read(reply: Reply) -> Answer:
    """ADK sends no last event. A run is over when its last content is what ADK calls a final response."""
    turn = PartialTurn()
    ended = False
    for event in _events(reply):
        actions = _camel_case(event.get("actions") or {})
        _check(event, actions)
        parts = [_camel_case(part) for part in (event.get("content") or {}).get("parts") or []]
        if not parts or event.get("author") == "user":
            continue
        if event.get("partial"):  # The whole message follows in an event of its own.
            ended = False
            continue
        turn.start_message()
        for part in parts:
            add_part(turn, part)
        if any("functionResponse" in part for part in parts):
            ended = bool(actions.get("skipSummarization") or actions.get("escalate"))
        else:
            ended = not any("functionCall" in part for part in parts) and not parts[-1].keys() & CODE_PARTS
    require_end(ended and reply.closed_cleanly)
    return turn.answer()


def add_part(turn: PartialTurn, part: Json) -> None:
    """Add one part of a Gemini message. Thoughts are not part of the answer."""
    if call := part.get("functionCall"):
        turn.add_call(_key(call), call.get("id"), call["name"], call.get("args"), is_whole=True)
    elif result := part.get("functionResponse"):
        turn.add_result(_key(result), function_response({"response": None} | result))
    elif not part.get("thought"):
        turn.add_text(part.get("text") or "")


def _camel_case(fields: Json) -> Json:
    """The fields that are set, named as ADK's server names them. Agent Engine and `model_dump` use snake case."""
    return {
        re.sub("_(.)", lambda found: found[1].upper(), key): value for key, value in fields.items() if value is not None
    }


def _key(call: Json) -> Any:
    return call.get("id") or call["name"]


def _check(event: Json, actions: Json) -> None:
    if event.get("errorCode") or event.get("errorMessage"):
        raise Unfinished("the run failed", f"errorCode {event.get('errorCode')}: {event.get('errorMessage')}")
    check_stop_reason(event)
    if event.get("interrupted") or actions.get("requestedToolConfirmations") or actions.get("requestedAuthConfigs"):
        raise Unfinished("the agent stopped at an interrupt")


def usage(reply: Reply) -> list[Usage]:
    """The counts of each model call. A partial event's come again with the whole message."""
    whole = [event for event in _events(reply) if not event.get("partial")]
    return [item for event in whole for item in read_usage(event.get("usageMetadata"), event.get("modelVersion"))]


def _events(reply: Reply) -> list[Json]:
    events = reply.value if isinstance(reply.value, list) else [event.fields for event in reply.events]
    return [_camel_case(event) for event in events]
