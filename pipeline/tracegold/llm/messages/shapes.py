"""Reads a conversation in any vendor's format into messages that hold text, tool calls and tool results.

The tables list spellings, not vendors. OpenAI, Anthropic, Gemini, Bedrock, OpenTelemetry and the frameworks on top of
them differ in little but the names of the same few fields, and traces mix those names freely.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from tracegold.llm.messages.values import decoded, first, parsed, revived, storable, word
from tracegold.util.jsontext import as_text

ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "model", "chatbot", "bot", "agent", "tool-call"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function", "tool-response", "functionexecutionresult"], "tool"),
}
BODY = ("content", "parts", "blocks", "contents", "_content", "text", "message")
# Where a request, a response or a graph's state keeps its messages.
HOLDERS = (
    "messages",
    "choices",
    "candidates",
    "contents",
    "message",
    "output",
    "input",
    "generations",
    "replies",
    "content",
    "prompt",
)
# Where Gemini's client keeps the calls that it ran by itself.
EARLIER_STEPS = ("automatic_function_calling_history", "automaticFunctionCallingHistory")
IMPLIED_ROLES = {"choices": "assistant", "candidates": "assistant", "contents": "user"}

NAME = ("name", "tool_name", "toolName", "tool")
ARGS = ("args", "arguments", "input", "tool_input", "tool_kwargs", "tool_args", "parameters", "params", "action")
CALL_ID = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "tool_id", "id")
RESULT = ("result", "response", "output", "observation", "content")
CALL_BOXES = ("function", "functionCall", "function_call", "toolUse", "tool_call", "custom")
RESULT_BOXES = ("functionResponse", "function_response", "toolResult", "tool_call_result")
CALL_KINDS = ("_call", "-call", "tool_use")
RESULT_KINDS = ("tool_result", "tool-result", "_call_response", "_call_output", "_call_result", "tool-return")
ITEM_KINDS = CALL_KINDS + RESULT_KINDS
TEXT_KINDS = frozenset(["", "text", "input_text", "output_text", "text_content", "text_block", "refusal"])
MEDIA = re.compile(r"image|audio|video|file|document|blob|uri|binary|inline_?data", re.IGNORECASE)  # In a part's kind.
CALLS_AS_TEXT = re.compile(r'\[\{"function": ?\{"name"')
SCHEMA = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
ENCODED_PARTS = ('[{"text"', '[{"toolUse"', '[{"toolResult"', '[{"type"', '[{"reasoningContent"')
DEEPEST = 8  # No shape wraps its messages more often.


@dataclass(slots=True)
class Call:
    """A request for a tool, a tool's result, or both. A request without a name is one that we could not read."""

    name: str
    id: str = ""
    args: Any = None
    result: Any = None
    ran: bool = False  # A span shows it running.


@dataclass(slots=True)
class Message:
    role: str
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[Call] = field(default_factory=list)
    has_media: bool = False  # An image, a sound or a file, which `text` lacks.

    @property
    def asks(self) -> bool:
        """Whether a person speaks here. Several APIs send tool results under the user's role."""
        return self.role == "user" and not self.results


@dataclass(slots=True)
class Chat:
    messages: list[Message] = field(default_factory=list)
    tools: list[Any] = field(default_factory=list)  # The definitions on offer.
    model: str = ""


def read_chat(value: Any) -> Chat:
    """The conversation in a request, a response, a message or a list of messages. Anything else has no messages."""
    chat = Chat()
    _gather(value, chat, 0)
    return chat


def read_call(entry: Any) -> Call:
    if isinstance(entry, str):
        entry = parsed(entry)
    if isinstance(entry, str):
        return Call(entry.strip(), args={})
    if isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], dict):
        entry = {**_unboxed(entry[0]), "result": entry[1]}  # An (action, observation) step.
    if not isinstance(entry, dict):
        return Call("")
    box = first(entry, CALL_BOXES)
    if isinstance(box, dict) and isinstance(box.get("function"), dict):
        entry, box = box, box["function"]  # OpenInference has a box around OpenAI's box.
    fields = box if isinstance(box, dict) else entry
    name = word(fields, NAME) or word(entry, ("name", "function"))
    args = decoded(first(fields, ARGS))
    call_id = word(entry, CALL_ID) or word(fields, CALL_ID)
    return Call(name, call_id, {} if args is None or args == "" else args, first(entry, RESULT))


def read_result(value: Any) -> Any:
    """What a tool returned, without the message or the text blocks that carried it."""
    for _ in range(DEEPEST):
        value = decoded(value)
        if isinstance(value, dict) and "content" in value and ("tool_call_id" in value or "isError" in value):
            value = value["content"]
        elif isinstance(value, dict) and "raw_output" in value and "tool_name" in value:
            value = value["raw_output"]
        elif isinstance(value, dict) and value.keys() == {"type", "value"} and value["type"] in ("json", "text"):
            value = value["value"]
        elif isinstance(value, list) and value and all(map(_is_text_block, value)):
            value = "\n".join(block["text"] for block in value)
        elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and [*value[0]] == ["json"]:
            value = value[0]["json"]
        else:
            break
    return value


def function_response(fields: dict[str, Any]) -> Any:
    """Unwrap a Gemini function's result. Gemini takes only an object, so clients put it under a key of their own."""
    response = fields["response"]
    is_boxed = isinstance(response, dict) and [*response] in (["result"], ["output"], ["content"])
    return next(iter(response.values())) if is_boxed else response


def _is_text_block(block: Any) -> bool:
    if not isinstance(block, dict) or not isinstance(block.get("text"), str):
        return False
    return len(block) == 1 or block.get("type") in ("text", "input_text")


def _gather(value: Any, chat: Chat, depth: int, implied: str = "") -> None:
    if depth > DEEPEST:
        return
    if isinstance(value, str):
        value = revived(value)
    if isinstance(value, dict):
        stated = value.get("role")
        role = ROLES.get(stated) if isinstance(stated, str) else None
        if not role:
            value = _unboxed(value)
            role = _role(value, implied)
        if role:
            _add(role, value, chat)
        else:
            _open(value, chat, depth, implied)
    elif isinstance(value, list | tuple):
        if depth > 1 and len(value) == 2 and value[0] in ("user", "human", "assistant", "ai", "system"):
            _add(ROLES[value[0]], {"content": value[1]}, chat)
        else:
            for item in value:
                _gather(item, chat, depth + 1, implied)


def _unboxed(fields: dict[str, Any]) -> dict[str, Any]:
    """A LangChain object, out of either of its serialised forms."""
    if "lc" in fields and isinstance(inner := fields.get("kwargs"), dict):
        path = fields.get("id")
        return {"type": path[-1], **inner} if isinstance(path, list) and path else inner
    if len(fields) == 2 and "type" in fields and isinstance(inner := fields.get("data"), dict):
        return {"type": fields["type"], **inner}
    return fields


def _role(fields: dict[str, Any], implied: str) -> str:
    if name := word(fields, ("role", "_role")):
        return ROLES.get(name.lower().rpartition(".")[2], "")
    event = word(fields, ("event.name",))
    if event.endswith(".message"):  # OpenTelemetry's gen_ai.user.message
        return ROLES.get(event.split(".")[-2], "")
    if "content" in fields and (fields.get("type") == "message" or "stop_reason" in fields):
        return "assistant"
    if "content" in fields and (name := word(fields, ("type",))):
        return ROLES.get(name.lower().replace("_", "").removesuffix("chunk").removesuffix("message"), "")
    if "finish_reason" in fields and isinstance(fields.get("message"), str):
        return "assistant"  # OpenTelemetry's choice event.
    has_body = "parts" in fields or "tool_calls" in fields or isinstance(fields.get("content"), str | list)
    return implied if has_body else ""


def _open(fields: dict[str, Any], chat: Chat, depth: int, implied: str) -> None:
    """Read something that is not a message: an item that stands between messages, or a holder of messages."""
    if word(fields, ("type",)).endswith(ITEM_KINDS):
        _add("assistant", {"content": [fields]}, chat)
        return
    chat.model = word(fields, ("model", "modelVersion", "model_version")) or chat.model
    for settings in (fields, fields.get("config"), fields.get("kwargs")):
        if isinstance(settings, dict) and isinstance(offered := first(settings, ("tools", "functions")), list):
            chat.tools = offered or chat.tools
    _gather(first(fields, EARLIER_STEPS), chat, depth + 1)
    before = len(chat.messages)
    for key in HOLDERS:
        if (held := fields.get(key)) and not isinstance(held, str):
            # Several choices are alternatives, of which an application shows the first.
            held = held[:1] if key in ("choices", "candidates") and isinstance(held, list) else held
            _gather(held, chat, depth + 1, IMPLIED_ROLES.get(key, implied))
            if len(chat.messages) > before:
                return


def _add(role: str, fields: dict[str, Any], chat: Chat) -> None:
    body = first(fields, BODY)
    if role == "tool" and isinstance(body, dict) and _is_definition(body) and "tool_call_id" not in fields:
        chat.tools = [*chat.tools, body]  # Langfuse's LangChain handler lists the definitions as tool messages.
        return
    is_request = role == "tool" or fields.get("finish_reason") == "tool_calls"  # Not a model that only prints a call.
    if is_request and isinstance(body, str) and CALLS_AS_TEXT.match(body) and "tool_call_id" not in fields:
        chat.messages.append(Message("assistant", calls=_listed(body)))
        return
    message = Message(role)
    if isinstance(body, str) and not body.startswith(ENCODED_PARTS):
        message.text = body
    elif body:
        _fill(message, body)
    if role == "assistant":
        _add_calls(message, fields)
        if body is None and not (message.calls or message.text) and fields.keys().isdisjoint(BODY):
            return  # Its text is under a name that we do not know, which is not the same as an empty reply.
        about = fields.get("response_metadata")
        chat.model = word(about if isinstance(about, dict) else fields, ("model_name", "model")) or chat.model
    elif role == "tool" and not message.results:
        extra = fields.get("additional_kwargs")
        call_id = (isinstance(extra, dict) and word(extra, CALL_ID)) or word(fields, CALL_ID)
        message = Message(
            role,
            results=[
                Call(word(fields, NAME), call_id, result=body if isinstance(body, dict) else message.text or body)
            ],
        )
    chat.messages.append(message)


def _is_definition(fields: dict[str, Any]) -> bool:
    return isinstance(fields.get("function"), dict) or ("name" in fields and first(fields, SCHEMA) is not None)


def _add_calls(message: Message, fields: dict[str, Any]) -> None:
    entries = fields.get("tool_calls") or fields.get("toolCalls") or fields.get("function_call")
    invalid = fields.get("invalid_tool_calls")
    if not (entries or invalid or message.calls) and isinstance(extra := fields.get("additional_kwargs"), dict):
        entries = extra.get("tool_calls") or extra.get("function_call")
    if listed := _listed(entries) + _listed(invalid):
        # LangChain lists the calls that the content's blocks hold once more.
        ids = {call.id for call in listed}
        message.calls = [call for call in message.calls if call.id and call.id not in ids] + listed
    message.text = message.text or word(fields, ("refusal",))


def _listed(entries: Any) -> list[Call]:
    if not entries:
        return []
    entries = decoded(entries)
    return [read_call(entry) for entry in (entries if isinstance(entries, list) else [entries])]


def _fill(message: Message, body: Any) -> None:
    parts = parsed(body)
    texts: list[str] = []
    for part in parts if isinstance(parts, list) else [parts]:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, dict):
            inner = part.get("message_content")
            _add_part(message, inner if isinstance(inner, dict) else part, texts)
    # A model's text comes in fragments, as around citations. A person's parts are separate paragraphs.
    message.text = ("" if message.role == "assistant" else "\n").join(texts)
    if not isinstance(body, list) and not (texts or message.calls or message.results):
        message.text = as_text(storable(body))  # Structured content, or a text that only looked like encoded parts.


def _add_part(message: Message, part: dict[str, Any], texts: list[str]) -> None:
    kind = word(part, ("block_type", "part_kind", "type"))
    if kind in TEXT_KINDS and (text := word(part, ("text", "content", "refusal") if kind else ("text",))):
        if not part.get("thought"):
            texts.append(text)
        return
    box = first(part, RESULT_BOXES)
    if isinstance(box, dict) or kind.endswith(RESULT_KINDS):
        fields = box if isinstance(box, dict) else part
        origin = fields["origin"] if isinstance(fields.get("origin"), dict) else fields
        result = function_response(fields) if "response" in fields and fields is box else first(fields, RESULT)
        message.results.append(Call(word(origin, NAME), word(origin, CALL_ID), result=result))
        if message.role == "assistant":
            texts.clear()  # What came before a tool ran is not the answer.
    elif kind.endswith(CALL_KINDS) or isinstance(first(part, CALL_BOXES), dict):
        call = read_call(part)
        if not call.name and kind.endswith("_call") and kind not in ("function_call", "tool_call"):
            call.name = kind.removesuffix("_call")  # A hosted tool, such as web_search_call.
        message.calls.append(call)
    elif MEDIA.search(kind or " ".join(str(key) for key, item in part.items() if item)):
        message.has_media = True
