"""The Vercel AI SDK's UI message stream, from version 5: `toUIMessageStreamResponse`."""

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import PartialTurn, Reply, check_stop_reason, require_end
from tracegold.llm.messages.streams import Event, Json
from tracegold.llm.usage import amount, as_totals, read_usage, with_cost
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    if event.kind == "text-delta":
        return "id" in event.fields and "delta" in event.fields
    return event.kind in ("start-step", "text-start", "tool-input-available")


def read(reply: Reply) -> Answer:
    turn = PartialTurn()
    ended = reply.has_end_marker  # Enough for a stream that is written by hand, with no `start` or `finish`.
    for event in reply.events:
        fields = event.fields
        match event.kind:
            case "start" | "start-step":
                turn.start_message()
                ended = False
            case "text-delta":
                turn.add_text(fields["delta"])
            case "tool-input-start" | "tool-input-available" | "tool-input-error":
                turn.add_call(fields["toolCallId"], fields["toolCallId"], fields["toolName"], fields.get("input"))
            case "tool-output-available":
                turn.add_result(fields["toolCallId"], fields.get("output"))
            case "tool-output-error":
                turn.add_result(fields["toolCallId"], {"error": fields["errorText"]})
            case "tool-approval-request":
                raise Unfinished("the agent stopped at an interrupt: a tool awaits approval")
            case "abort":
                raise Unfinished("the stream was aborted", fields.get("reason"))
            case "finish":
                check_stop_reason(fields)
                ended = True
    require_end(ended)
    answer = turn.answer()
    rejected = {event.fields["toolCallId"] for event in reply.events if event.kind == "tool-input-error"}
    for streamed, call in zip(turn.calls, answer.tool_calls or [], strict=True):
        call.rejected = streamed["id"] in rejected
    return answer


def usage(reply: Reply) -> list[Usage]:
    """The stream has counts only where the application puts them in the message's metadata, whose parts are merged."""
    metadata: Json = {}
    for event in reply.events:
        metadata |= event.fields.get("messageMetadata") or {}
    found = read_usage(metadata.get("totalUsage") or metadata.get("usage") or metadata, metadata.get("model"))
    return with_cost(as_totals(found), amount(metadata.get("cost")))
