"""A2A, versions 0.3 and 1: a message, a task, or a stream of a task's updates, by JSON-RPC or REST."""

from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.agents.protocols import adk
from tracegold.agents.protocols.base import BROKE_OFF, Reply, Turn
from tracegold.llm.messages.streams import Event, Json
from tracegold.records import Answer
from tracegold.util import jsontext

# Version 1 puts the object under one of these keys. Version 0.3 gives it a `kind`.
KINDS = {"task": "task", "message": "message", "statusUpdate": "status-update", "artifactUpdate": "artifact-update"}
# A2A hides tools, but ADK reports them in data parts of these types.
ADK_PARTS = {"function_call": "functionCall", "function_response": "functionResponse"}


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
    _check_state(status, reply)
    answer = _last_turn(messages).answer(shows_tools=False)
    if artifacts:
        answer.output = _content([*artifacts.values()])
    elif status.get("message"):
        answer.output = _content([status["message"]["parts"]])
    return answer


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
    state = stated.lower().removeprefix("task_state_")
    if state in ("submitted", "working") and reply.streamed:
        raise Unfinished(BROKE_OFF)
    if state != "completed":
        said = _content([(status.get("message") or {}).get("parts") or []])
        raise Unfinished("the task is not completed", f"{stated} {jsontext.as_text(said)}")


def _last_turn(messages: list[Json]) -> Turn:
    turn = Turn()
    for message in messages:
        if message.get("role") in ("user", "ROLE_USER"):
            turn = Turn()
            continue
        turn.start_message()
        for part in message["parts"]:
            key = _tool_key(part)
            adk.add_part(turn, {key: part["data"]} if key else {"text": _text(part)})
    return turn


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
