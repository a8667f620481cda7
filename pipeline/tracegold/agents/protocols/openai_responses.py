"""OpenAI's Responses API, whole or streamed."""

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols.base import Reply, from_messages, require_end
from tracegold.llm.messages import streams
from tracegold.llm.messages.streams import Event
from tracegold.llm.usage import read_usage
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    return streams.is_openai_responses(event) or event.fields.get("object") == "response"


def read(reply: Reply) -> Answer:
    response = streams.join_openai_responses(reply.events) if reply.streamed else reply.value
    if response.get("status") == "incomplete":
        raise Unfinished("the response is incomplete", (response.get("incomplete_details") or {}).get("reason"))
    if reply.streamed:
        kinds = [event.kind for event in reply.events if streams.is_openai_responses(event)]
        require_end(kinds[-1] == "response.completed")
    if any(item.get("type") == "mcp_approval_request" for item in response.get("output") or []):
        raise Unfinished("the agent stopped at an interrupt: a tool awaits approval")
    if response.get("status") not in (None, "completed"):
        raise Unfinished("the response is not completed", response.get("error") or response["status"])
    return from_messages(response)


def usage(reply: Reply) -> list[Usage]:
    responses = [event.fields.get("response") or {} for event in reply.events] if reply.streamed else [reply.value]
    return [item for response in responses for item in read_usage(response.get("usage"), response.get("model"))]
