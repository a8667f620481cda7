"""The event streams of OpenAI, Anthropic, Ollama and LangChain, each folded into the reply it would be unstreamed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
# The reply, and whether the stream reached its end: None if streams of its kind have no last event.
Folded = tuple[Json, bool | None]


@dataclass(slots=True)
class Event:
    name: str
    raw: str
    data: Any

    @property
    def fields(self) -> Json:
        return self.data if isinstance(self.data, dict) else {}

    @property
    def kind(self) -> str:
        return str(self.fields.get("type") or "")


@dataclass
class Draft:
    """A message that arrives in pieces."""

    text: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    open_calls: dict[Any, Json] = field(default_factory=dict)

    def add_call(self, index: Any, call_id: str | None, name: str | None, args: Any) -> None:
        call = self.open_calls.get(index)
        # Some servers number every call 0, or none at all.
        if call is None or (call_id and call["id"] not in (None, call_id)) or (name and index is None):
            call = self.open_calls[index] = {"id": None, "name": None, "pieces": [], "args": None}
            self.calls.append(call)
        call["id"], call["name"] = call["id"] or call_id, call["name"] or name
        if isinstance(args, str):
            call["pieces"].append(args)
        elif args:
            call["args"] = args

    def message(self) -> Json:
        calls = [{"id": c["id"], "name": c["name"], "args": "".join(c["pieces"]) or c["args"]} for c in self.calls]
        return {"role": "assistant", "content": "".join(self.text), "tool_calls": calls}


def _conversation(parts: list[Any]) -> Json:
    return {"messages": [part.message() if isinstance(part, Draft) else part for part in parts]}


def _openai(events: list[Event]) -> Folded:
    parts: list[Any] = []
    draft = None
    for choice in (choice for event in events for choice in event.fields.get("choices") or []):
        if choice.get("index"):
            continue
        delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        if delta.get("role") == "tool":
            parts.append(delta)
            draft = None
        elif (text := delta.get("content") or delta.get("refusal")) or delta.get("tool_calls"):
            if draft is None:
                parts.append(draft := Draft())
            draft.text.append(text or "")
            for call in delta.get("tool_calls") or []:
                function = call.get("function") or {}
                draft.add_call(call.get("index"), call.get("id"), function.get("name"), function.get("arguments"))
        if choice.get("finish_reason") == "error":
            raise ValueError("the server gave up")
        if choice.get("finish_reason"):
            draft = None
    return _conversation(parts), draft is None and bool(parts)


def _responses(events: list[Event]) -> Folded:
    last = [event for event in events if event.kind.startswith("response.")][-1]
    response = last.fields.get("response") or {}
    items = [event.data["item"] for event in events if event.kind == "response.output_item.done"]
    text = "".join(event.data["delta"] for event in events if event.kind == "response.output_text.delta")
    output = response.get("output") or items or [{"role": "assistant", "content": text}]
    return response | {"object": "response", "output": output}, last.kind == "response.completed"


def _anthropic(events: list[Event]) -> Folded:
    drafts, model, ended = [Draft()], None, False
    for event in events:
        kind, data = event.kind or event.name, event.fields
        if kind == "message_start":
            drafts.append(Draft())
            model, ended = (data.get("message") or {}).get("model"), False
        elif kind == "content_block_start" and (block := data["content_block"])["type"].endswith("tool_use"):
            drafts[-1].add_call(data.get("index", 0), block.get("id"), block["name"], block.get("input"))
        elif kind == "content_block_delta" and "partial_json" in data["delta"]:
            drafts[-1].add_call(data.get("index", 0), None, None, data["delta"]["partial_json"])
        elif kind in ("content_block_start", "content_block_delta"):
            drafts[-1].text.append((data.get("delta") or data["content_block"]).get("text", ""))
        ended |= kind == "message_stop"
    return _conversation(drafts) | {"model": model}, ended


def _ollama(events: list[Event]) -> Folded:
    messages = [event.fields.get("message") or {} for event in events]
    calls = [call for message in messages for call in message.get("tool_calls") or []]
    text = "".join(message.get("content", "") for message in messages)
    return {"message": {"role": "assistant", "content": text, "tool_calls": calls}}, bool(events[-1].fields.get("done"))


def _run_events(events: list[Event]) -> Folded:
    """LangChain's `astream_events`, which ends when the run that it began with does."""
    steps = [event.data for event in events if str(event.fields.get("event")).startswith("on_")]
    calls: list[Json] = []
    latest: dict[Any, Json] = {}
    tokens: list[Any] = []
    for step in steps:
        data, run = step.get("data") or {}, step.get("run_id") or step.get("name")
        if step["event"] in ("on_tool_start", "on_tool_end"):
            if step["event"] == "on_tool_start" or run not in latest:
                latest[run] = {"name": step["name"], "args": None}
                calls.append(latest[run])
            call = latest[run]
            call.update(args=data.get("input", call["args"]), output=_unboxed(data.get("output")))
            tokens = []
        elif step["event"] == "on_chat_model_stream":
            tokens.append(_text_of(_unboxed(data["chunk"])))
    first, last = steps[0], steps[-1]
    has_root = first["event"] == "on_chain_start"
    ended = last["event"].endswith("_end") and (not has_root or last.get("run_id") == first.get("run_id"))
    output = (last.get("data") or {}).get("output") if ended and last["event"] != "on_tool_end" else None
    if isinstance(output, dict) and "output" in output:
        output = output["output"]
    value: Json = {"output": ("".join(tokens) or None) if output is None else output}
    # A stream that was filtered down to tokens says nothing about tools.
    return value | ({"tool_calls": calls} if calls or has_root else {}), ended


def _unboxed(value: Any) -> Any:
    """A LangChain object, out of the box that `dumpd` puts it in."""
    return value["kwargs"] if isinstance(value, dict) and {"lc", "kwargs"} <= value.keys() else value


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block if isinstance(block, str) else block.get("text", "") for block in content)


def _messages_in(event: Event) -> list[Json]:
    """The LangChain messages in an event: alone, in a list, or in a node's update."""
    items = event.data if isinstance(event.data, list) else [event.data]
    for update in event.fields.values():
        if isinstance(update, dict) and (held := update.get("messages")):
            items = [*items, *(held if isinstance(held, list) else [held])]
    items = [_unboxed(item) for item in items if isinstance(item, dict)]
    kinds = ("ai", "AIMessage", "AIMessageChunk", "tool", "human")
    return [item for item in items if "content" in item and item.get("type") in kinds]


def _is_state(event: Event) -> bool:
    return event.name == "values" or (event.name in ("", "data") and [*event.fields] == ["messages"])


def _langchain(events: list[Event]) -> Folded:
    """LangGraph's `values`, `updates` and `messages` modes, and LangServe's /stream."""
    events = [event for event in events if "|" not in event.name]  # A subgraph's.
    if states := [event.fields for event in events if _is_state(event)]:
        value = states[-1]
    else:
        parts: dict[Any, Any] = {}
        for number, (event, message) in enumerate((each, said) for each in events for said in _messages_in(each)):
            if message["type"] != "AIMessageChunk" or event.name.startswith("messages/"):
                parts[message.get("id") or number] = message
            elif isinstance(draft := parts.setdefault(message.get("id") or _open_key(parts, number), Draft()), Draft):
                draft.text.append(_text_of(message))
                for call in message.get("tool_call_chunks") or message.get("tool_calls") or []:
                    draft.add_call(call.get("index"), call.get("id"), call.get("name"), call.get("args"))
        value = _conversation([*parts.values()])
    last = _unboxed((value.get("messages") or [{}])[-1])
    # LangGraph sends no last event, but a graph that still awaits a tool or the model is not done.
    return value, False if last.get("tool_calls") or last.get("type") == "tool" else None


def _open_key(parts: dict[Any, Any], fresh: int) -> Any:
    """A chunk without an id continues the message before it."""
    last = next(reversed(parts), None)
    return last if isinstance(parts.get(last), Draft) else fresh


DIALECTS: list[tuple[Callable[[Event], object], Callable[[list[Event]], Folded]]] = [
    (lambda event: isinstance(event.fields.get("choices"), list), _openai),
    (lambda event: event.kind.startswith("response."), _responses),
    (lambda event: (event.kind or event.name) in ("message_start", "content_block_delta"), _anthropic),
    (lambda event: "done" in event.fields and isinstance(event.fields.get("message"), dict), _ollama),
    (lambda event: str(event.fields.get("event")).startswith("on_"), _run_events),
    (lambda event: _is_state(event) or _messages_in(event), _langchain),
]


def fold(events: list[Event]) -> Folded | None:
    """None for a stream of no known shape. An event that breaks its shape raises whatever reading it does."""
    for speaks, folder in DIALECTS:
        if any(map(speaks, events)):
            if any(event.data is event.raw and event.raw.startswith("{") for event in events):
                raise ValueError("an event is not JSON")
            return folder(events)
    return None
