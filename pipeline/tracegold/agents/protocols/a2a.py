"""A2A, versions 0.3 and 1: a message, a task, or a stream of a task's updates, by JSON-RPC or REST."""

from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols import adk
from tracegold.agents.protocols.base import BROKE_OFF, PartialTurn, Reply
from tracegold.llm.messages.streams import Event, Json
from tracegold.records import Answer, Usage
from tracegold.util import jsontext

# Version 1 puts the object under one of these keys. Version 0.3 gives it a `kind`.
KINDS = {"task": "task", "message": "message", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"}
# A2A hides tools, but ADK reports them in data parts of these types.
ADK_PARTS = {"function_call": "functionCall", "function_response": "functionResponse"}
USER_ROLES = ("user", "ROLE_USER")


def recognises(event: Event) -> bool:
    kind, item = _unwrap(event)
    if kind == "message":
        return "messageId" in item and "parts" in item
    return kind in KINDS.values() and ("contextId" in item or "taskId" in item)


def read(reply: Reply) -> Answer:
    status: Json = {}
    messages: list[Json] = []
    artifacts: dict[Any, list[Json]] = {}
    for kind, item in map(_unwrap, reply.events):
        if kind == "message":
            status = {"state": status.get("state", "completed"), "message": item}
        elif kind == "task":
            status = item["status"]
            messages = list(item.get("history") or [])
            artifacts = {each.get("artifactId"): list(each["parts"]) for each in item.get("artifacts") or []}
        elif kind == "status-update":
            status = item["status"]
        elif kind == "artifact-update":
            artifact = item["artifact"]
            if not item.get("append"):
                artifacts[artifact.get("artifactId")] = []
            artifacts.setdefault(artifact.get("artifactId"), []).extend(artifact["parts"])
        if status.get("message") and status["message"] not in messages[-1:]:
            messages.append(status["message"])
    question = _question(status)
    if not question:
        _check_state(status, reply)
    turn = _last_turn(messages)
    results = _after_tools([*artifacts.values()], turn)
    answer = turn.answer(shows_tools=False)
    if question:
        answer.output = question
    elif results:
        answer.output = _content(results)
    elif parts := _agent_parts(status):
        answer.output = _content([parts])
    return answer


def _agent_parts(status: Json) -> list[Json]:
    message = status.get("message") or {}
    return [] if message.get("role") in USER_ROLES else message.get("parts") or []


def _state(status: Json) -> str:
    return str(status.get("state", "working")).lower().removeprefix("task_state_").replace("_", "-")


def _question(status: Json) -> str:
    """What the agent asks the user, if it ends its turn that way. A task that waits on a tool call is interrupted."""
    parts = _agent_parts(status)
    if _state(status) != "input-required" or any("data" in part for part in parts):
        return ""
    return "".join(map(_text, parts))


def _after_tools(artifacts: list[list[Json]], turn: PartialTurn) -> list[list[Json]]:
    """The artifacts after the last that holds a tool's call or result. ADK sends each step as one, so add those."""
    start = 0
    for number, parts in enumerate(artifacts, 1):
        if any(map(_tool_key, parts)):
            _add_parts(turn, [part for part in parts if not _repeats_call(part, turn)])
            start = number
    return artifacts[start:]


def _repeats_call(part: Json, turn: PartialTurn) -> bool:
    return _tool_key(part) == "functionCall" and part["data"].get("id") in turn.open_calls


def _unwrap(event: Event) -> tuple[Any, Json]:
    """The kind of object that an event holds, and the object."""
    result = event.fields.get("result") if "jsonrpc" in event.fields else event.fields
    if not isinstance(result, dict):
        return None, {}
    for key, kind in KINDS.items():
        if isinstance(result.get(key), dict):
            return kind, result[key]
    return result.get("kind"), result


def _check_state(status: Json, reply: Reply) -> None:
    stated = status.get("state", "working")
    state = _state(status)
    if state in ("submitted", "working") and reply.streamed:
        raise Unfinished(BROKE_OFF)
    if state != "completed":
        said = _content([(status.get("message") or {}).get("parts") or []])
        raise Unfinished("the task is not completed", f"{stated} {jsontext.as_text(said)}")


def _last_turn(messages: list[Json]) -> PartialTurn:
    turn = PartialTurn()
    for message in messages:
        if message.get("role") in USER_ROLES:
            turn = PartialTurn()
        else:
            _add_parts(turn, message.get("parts") or [])
    return turn


def _add_parts(turn: PartialTurn, parts: list[Json]) -> None:
    turn.start_message()
    for part in parts:
        key = _tool_key(part)
        adk.add_part(turn, {key: part["data"]} if key else {"text": _text(part)})


def _content(groups: list[list[Json]]) -> Any:
    """The text of these artifacts, a paragraph each. Where they hold only data, the last piece of data."""
    texts = ["".join(map(_text, parts)) for parts in groups]
    data = [part["data"] for parts in groups for part in parts if "data" in part and not _tool_key(part)]
    if data and not any(texts):
        return data[-1]
    return "\n\n".join(filter(None, texts))


def _text(part: Json) -> str:
    return "" if (part.get("metadata") or {}).get("adk_thought") else part.get("text", "")


def _tool_key(part: Json) -> str | None:
    return ADK_PARTS.get((part.get("metadata") or {}).get("adk_type", ""))


def usage(reply: Reply) -> list[Usage]:
    """Nothing: A2A has no field for it."""
    return []
