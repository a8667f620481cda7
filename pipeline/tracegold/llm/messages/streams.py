"""Joins the chunks that OpenAI, Anthropic, Ollama and LangChain stream into the reply they would send unstreamed.

Traces record these chunks too, which is why this is here. Whether a live reply ended well is for `agents/protocols`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
LANGCHAIN_TYPES = ("ai", "AIMessage", "AIMessageChunk", "tool", "human")


@dataclass(slots=True)
class Event:
    """One event of a stream: its name if it has one, its text, and that text parsed if it is JSON."""

    name: str
    raw: str
    data: Any

    @property
    def fields(self) -> Json:
        return self.data if isinstance(self.data, dict) else {}

    @property
    def kind(self) -> str:
        return str(self.fields.get("type") or "")

    @property
    def is_broken_json(self) -> bool:
        return self.data is self.raw and self.raw.startswith("{")


@dataclass
class PartialMessage:
    """An assistant's message that arrives in pieces. Text after a tool call replaces the text before it."""

    text: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    open_calls: dict[Any, Json] = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    _text_is_over: bool = False

    def start_message(self) -> None:
        """Let the next text replace the text so far, which stands if no more comes."""
        self._text_is_over = True

    def add_text(self, text: str) -> None:
        if self._text_is_over:
            if not text.strip():
                return
            self.text = []
            self._text_is_over = False
        self.text.append(text)

    def add_call(self, key: Any, call_id: str | None, name: str | None, args: Any, *, is_whole: bool = False) -> None:
        """Add a call, or a piece of the call that came with the same key."""
        call = self.open_calls.get(key)
        # Some servers number every call 0, or none at all.
        if call is None or is_whole or (call_id and call["id"] not in (None, call_id)) or (name and key is None):
            call = {"id": None, "name": None, "pieces": [], "args": None, "result": None}
            self.open_calls[key] = call
            self.calls.append(call)
            self.start_message()
        call["id"] = call["id"] or call_id
        call["name"] = call["name"] or name
        if isinstance(args, str):
            call["pieces"].append(args)
        elif args:
            call["args"] = args

    def message(self) -> Json:
        calls = [call | {"args": "".join(call["pieces"]) or call["args"]} for call in self.calls]
        text = "".join(self.text)
        return {"role": "assistant", "content": text, "tool_calls": calls, "response_metadata": self.metadata}


def _conversation(parts: list[Any]) -> Json:
    return {"messages": [part.message() if isinstance(part, PartialMessage) else part for part in parts]}


def is_openai_chat(event: Event) -> bool:
    return isinstance(event.fields.get("choices"), list)


def first_choices(events: list[Event]) -> list[Json]:
    """The chunks of choice 0. Other choices are alternatives to it."""
    return [choice for event in events for choice in event.fields.get("choices") or [] if not choice.get("index")]


def delta_of(choice: Json) -> Json:
    return choice.get("delta") or choice.get("message") or {"content": choice.get("text")}


def join_openai_chat(events: list[Event]) -> Json:
    parts: list[Any] = []
    message = None
    for choice in first_choices(events):
        delta = delta_of(choice)
        text = delta.get("content") or delta.get("refusal")
        if delta.get("role") == "tool":
            parts.append(delta)
            message = None
        elif text or delta.get("tool_calls"):
            if message is None:
                message = PartialMessage()
                parts.append(message)
            message.add_text(_text_of({"content": text}))
            for call in delta.get("tool_calls") or []:
                function = call.get("function") or {}
                message.add_call(call.get("index"), call.get("id"), function.get("name"), function.get("arguments"))
        if choice.get("finish_reason"):
            message = None
    return _conversation(parts)


def is_openai_responses(event: Event) -> bool:
    return event.kind.startswith("response.")


def join_openai_responses(events: list[Event]) -> Json:
    last = [event for event in events if is_openai_responses(event)][-1]
    response = last.fields.get("response") or {}
    items = [event.data["item"] for event in events if event.kind == "response.output_item.done"]
    text = "".join(event.data["delta"] for event in events if event.kind == "response.output_text.delta")
    output = response.get("output") or items or [{"role": "assistant", "content": text}]
    return response | {"object": "response", "output": output}


def is_anthropic(event: Event) -> bool:
    return (event.kind or event.name) in ("message_start", "content_block_delta")


def join_anthropic(events: list[Event]) -> Json:
    parts: list[Any] = [PartialMessage()]
    model = None
    for event in events:
        kind = event.kind or event.name
        index = event.fields.get("index", 0)
        if kind == "message_start":
            parts.append(PartialMessage())
            model = (event.fields.get("message") or {}).get("model")
        elif kind == "content_block_start":
            block = event.fields["content_block"]
            if block["type"].endswith("tool_use"):
                parts[-1].add_call(index, block.get("id"), block["name"], block.get("input"))
            elif block["type"].endswith("tool_result"):  # Of a tool that Anthropic ran.
                parts += [{"role": "user", "content": [block]}, PartialMessage()]
            else:
                parts[-1].add_text(block.get("text", ""))
        elif kind == "content_block_delta":
            delta = event.fields["delta"]
            if "partial_json" in delta:
                parts[-1].add_call(index, None, None, delta["partial_json"])
            else:
                parts[-1].add_text(delta.get("text", ""))
    return _conversation(parts) | {"model": model}


def is_ollama(event: Event) -> bool:
    return "done" in event.fields and isinstance(event.fields.get("message"), dict)


def join_ollama(events: list[Event]) -> Json:
    messages = [event.fields.get("message") or {} for event in events]
    calls = [call for message in messages for call in message.get("tool_calls") or []]
    text = "".join(message.get("content", "") for message in messages)
    return {"message": {"role": "assistant", "content": text, "tool_calls": calls}}


def is_langchain_step(event: Event) -> bool:
    """Whether this is an event of `astream_events`."""
    return str(event.fields.get("event")).startswith("on_")


def run_ended(steps: list[Json]) -> bool:
    """Whether the last step ends the run that the first began."""
    has_root = steps[0]["event"] == "on_chain_start"
    is_same_run = steps[-1].get("run_id") == steps[0].get("run_id")
    return steps[-1]["event"].endswith("_end") and (is_same_run or not has_root)


def join_langchain_steps(events: list[Event]) -> Json:
    steps = [event.data for event in events if is_langchain_step(event)]
    calls: list[Json] = []
    latest: dict[Any, Json] = {}
    tokens: list[Any] = []
    for step in steps:
        data = step.get("data") or {}
        run = step.get("run_id") or step.get("name")
        if step["event"] in ("on_tool_start", "on_tool_end"):
            if step["event"] == "on_tool_start" or run not in latest:
                latest[run] = {"name": step["name"], "args": None}
                calls.append(latest[run])
            call = latest[run]
            call.update(args=data.get("input", call["args"]), output=unboxed(data.get("output")))
            tokens = []
        elif step["event"] == "on_chat_model_stream":
            tokens.append(_text_of(unboxed(data["chunk"])))
    output = None
    if run_ended(steps) and steps[-1]["event"] != "on_tool_end":
        output = (steps[-1].get("data") or {}).get("output")
    if isinstance(output, dict) and "output" in output:
        output = output["output"]
    value: Json = {"output": ("".join(tokens) or None) if output is None else output}
    if calls or steps[0]["event"] == "on_chain_start":  # A stream filtered down to tokens says nothing about tools.
        value["tool_calls"] = calls
    return value


def unboxed(value: Any) -> Any:
    """A LangChain object's fields, without the wrapper that `dumpd` adds."""
    return value["kwargs"] if isinstance(value, dict) and {"lc", "kwargs"} <= value.keys() else value


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(block if isinstance(block, str) else block.get("text", "") for block in content)


def langchain_messages(value: Any) -> list[Json]:
    """The LangChain messages that a value is, or that it lists."""
    items = map(unboxed, value if isinstance(value, list) else [value])
    objects = [item for item in items if isinstance(item, dict)]
    return [item for item in objects if "content" in item and item.get("type") in LANGCHAIN_TYPES]


def messages_in(event: Event) -> list[Json]:
    """The LangChain messages in an event: alone, in a list, or in a node's update."""
    messages = langchain_messages(event.data)
    for update in event.fields.values():
        if isinstance(update, dict):
            added = update.get("messages")
            if event.name.startswith("updates") and added:
                added = [_typed(item) for item in (added if isinstance(added, list) else [added])]
            messages += langchain_messages(added)
    return messages


def _typed(message: Any) -> Any:
    """An update holds what the node returned, which may be `{role, content}` or a pair in place of a message."""
    if isinstance(message, list) and len(message) == 2:
        message = {"role": message[0], "content": message[1]}
    if isinstance(message, dict) and "type" not in message and message.get("role") in ("assistant", "ai", "tool"):
        return message | {"type": "tool" if message["role"] == "tool" else "ai"}
    return message


def _is_state(event: Event) -> bool:
    return event.name == "values" or (event.name in ("", "data") and [*event.fields] == ["messages"])


def is_langchain(event: Event) -> bool:
    return _is_state(event) or bool(messages_in(event))


def join_langchain(events: list[Event]) -> Json:
    """Join LangGraph's `values`, `updates` or `messages` mode, or LangServe's /stream."""
    states = [event.fields for event in events if _is_state(event)]
    if states:
        return states[-1]
    parts: dict[Any, Any] = {}
    for event in events:
        mode, _, subgraph = event.name.partition("|")
        for message in messages_in(event):
            # A subgraph's updates come again in its parent's, and its prompts are not the user's.
            if subgraph and (not mode.startswith("messages") or message["type"] == "human"):
                continue
            if message["type"] != "AIMessageChunk" or mode.startswith("messages/"):
                parts[message.get("id") or len(parts)] = message
            else:
                _add_chunk(parts, message)
    return _conversation([*parts.values()])


def _add_chunk(parts: dict[Any, Any], chunk: Json) -> None:
    key = chunk.get("id")
    if not key:  # It continues the message before it.
        last = next(reversed(parts), None)
        key = last if isinstance(parts.get(last), PartialMessage) else len(parts)
    message = parts.setdefault(key, PartialMessage())
    if isinstance(message, PartialMessage):
        message.add_text(_text_of(chunk))
        message.metadata |= chunk.get("response_metadata") or {}
        for call in chunk.get("tool_call_chunks") or chunk.get("tool_calls") or []:
            message.add_call(call.get("index"), call.get("id"), call.get("name"), call.get("args"))


JOINERS: list[tuple[Callable[[Event], bool], Callable[[list[Event]], Json]]] = [
    (is_openai_chat, join_openai_chat),
    (is_openai_responses, join_openai_responses),
    (is_anthropic, join_anthropic),
    (is_ollama, join_ollama),
    (is_langchain_step, join_langchain_steps),
    (is_langchain, join_langchain),
]


def fold(events: list[Event]) -> Json | None:
    """The reply that these chunks add up to, or None for any other stream. A malformed chunk raises."""
    for recognises, join in JOINERS:
        if any(map(recognises, events)):
            return join(events)
    return None
