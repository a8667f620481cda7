"""AG-UI, which CopilotKit, Pydantic AI, Mastra and others speak."""

from collections import Counter

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import PartialTurn, Reply, from_messages, require_end
from tracegold.llm.messages.streams import Event, Json
from tracegold.llm.usage import as_totals, read_usage
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    return event.kind in ("RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK")


def read(reply: Reply) -> Answer:
    _check_end(reply)
    turn = PartialTurn()
    roles: dict[str, str] = {}
    message_id = call_id = ""  # A CHUNK event without an id continues the one before it.
    snapshot = None
    for event in reply.events:
        fields = event.fields
        match event.kind:
            case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK":
                message_id = fields.get("messageId") or message_id
                if message_id not in roles:
                    roles[message_id] = fields.get("role") or "assistant"
                    turn.start_message()
                if roles[message_id] == "assistant":
                    turn.add_text(fields.get("delta") or "")
            case "TOOL_CALL_START" | "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                call_id = fields.get("toolCallId") or call_id
                turn.add_call(call_id, call_id, fields.get("toolCallName"), fields.get("delta"))
            case "TOOL_CALL_RESULT":
                turn.add_result(fields["toolCallId"], fields.get("content"))
            case "MESSAGES_SNAPSHOT":
                snapshot = fields["messages"]
        if event.kind.startswith(("TEXT_MESSAGE_C", "TOOL_CALL_START", "TOOL_CALL_CHUNK")):
            snapshot = None
    return _with_snapshot(turn.answer(), snapshot) if snapshot else turn.answer()


def _with_snapshot(streamed: Answer, messages: list[Json]) -> Answer:
    """A closing snapshot replaces what the user sees, and may hold calls that were never streamed."""
    answer = from_messages({"messages": messages}, shows_tools=True)
    if answer.output is None:
        return streamed
    listed = answer.tool_calls or []
    streamed_calls = streamed.tool_calls or []
    if not Counter(call.name for call in streamed_calls) <= Counter(call.name for call in listed):
        names = {call.name for call in streamed_calls}
        answer.tool_calls = streamed_calls + [call for call in listed if call.name not in names]
    return answer


def _check_end(reply: Reply) -> None:
    ended = False
    for event in reply.events:
        fields = event.fields
        match event.kind:
            case "RUN_STARTED":
                ended = False
            case "RUN_ERROR":
                raise Unfinished("the run ended in RUN_ERROR", fields.get("message"))
            case "CUSTOM" if fields.get("name") == "on_interrupt":  # LangGraph's adapter.
                raise Unfinished("the agent stopped at an interrupt")
            case "RUN_FINISHED":
                outcome = fields.get("outcome") or "success"
                kind = outcome["type"] if isinstance(outcome, dict) else outcome
                if kind != "success":
                    raise Unfinished("the run finished without success", kind)
                ended = True
    require_end(ended)


def usage(reply: Reply) -> list[Usage]:
    """A total for each model, from the end of the last run. Earlier runs in the stream are replayed history."""
    ends = [event.fields for event in reply.events if event.kind in ("RUN_FINISHED", "RUN_ERROR")]
    stated = ends[-1].get("usage") if ends else None
    if not isinstance(stated, list):
        return []
    return as_totals([item for each in stated for item in read_usage(each, each.get("model"), includes_cache=True)])
