"""Requests and replies on OpenAI's route and on Ollama's own."""

from collections.abc import Callable
from typing import Any, Literal

from tracegold.llm.usage import read_usage
from tracegold.records import Record, Usage
from tracegold.util import jsontext

Message = dict[str, Any]
Stop = Literal["end", "length", "refusal", "tools"]
STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refusal"}
UNFINISHED = ("error", "abort")
THOUGHTS = ("thinking", "reasoning", "reasoning_content")


class ToolRequest(Record):
    id: str
    name: str
    arguments: str  # As the model wrote them, which need not be JSON.
    extra_content: Any = None  # Gemini's thought signature, which it must get back.


class Completion(Record):
    text: str
    tool_calls: list[ToolRequest]
    stop: Stop
    input_tokens: int | None  # None: the server did not count.
    output_tokens: int | None
    has_thought: bool = False
    model: str = ""
    usage: list[Usage] = []  # The same counts, with those of the cache and any cost.

    @property
    def message(self) -> Message:
        """This reply as a turn of the conversation."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _resendable(call)}}
            | ({"extra_content": call.extra_content} if call.extra_content else {})
            for call in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text} | ({"tool_calls": calls} if calls else {})


Parser = Callable[[Any], Completion]


def _resendable(call: ToolRequest) -> str:
    """A call's arguments, or `{}` if they are no JSON object: servers would refuse the whole conversation."""
    try:
        return call.arguments if isinstance(jsontext.loads(call.arguments), dict) else "{}"
    except ValueError:
        return "{}"


def openai_request(
    model: str, messages: list[Message], schema: dict[str, Any] | None, tools: list[dict[str, Any]] | None
) -> dict[str, Any]:
    body: dict[str, Any] = {"model": model, "messages": messages}
    if schema:
        # llama-server ignores a schema anywhere but here.
        nested = {"name": "reply", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": nested}
    return body | ({"tools": tools} if tools else {})


def ollama_request(
    model: str,
    messages: list[Message],
    max_tokens: int,
    schema: dict[str, Any] | None,
    tools: list[dict[str, Any]] | None,
) -> dict[str, Any]:
    names: dict[str, str] = {}
    turns = []
    for message in messages:
        turn = dict(message)
        if calls := message.get("tool_calls"):
            names |= {call["id"]: call["function"]["name"] for call in calls}
            turn["tool_calls"] = [
                call | {"function": call["function"] | {"arguments": jsontext.loads(call["function"]["arguments"])}}
                for call in calls
            ]
        if message.get("tool_call_id") in names:
            turn["tool_name"] = names[message["tool_call_id"]]
        turns.append(turn)
    # By default Ollama makes room by dropping the start of the prompt, both before the reply and during it.
    body = {"model": model, "messages": turns, "stream": False, "truncate": False, "shift": False}
    body["options"] = {"temperature": 0, "num_predict": max_tokens}
    return body | ({"format": schema} if schema else {}) | ({"tools": tools} if tools else {})


def from_openai(reply: Any) -> Completion:
    choice = reply["choices"][0]
    usage = reply.get("usage") or {}
    given = usage.get("prompt_tokens")
    made = usage.get("completion_tokens")
    total = usage.get("total_tokens")
    thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if given and made is not None and total and total > given + made:  # Gemini's thinking is only in the total.
        thought = total - given - made
        made += thought
    counts = usage | {"completion_tokens": made}
    completion = _completion(choice["message"], choice.get("finish_reason"), (given, made), reply.get("model"), counts)
    completion.has_thought |= bool(thought)
    return completion


def from_ollama(reply: Any) -> Completion:
    tokens = reply.get("prompt_eval_count", 0), reply.get("eval_count", 0)  # Ollama leaves out a zero.
    reason = "abort" if reply.get("done") is False else reply.get("done_reason")
    return _completion(reply["message"], reason, tokens, reply.get("model"), {"input": tokens[0], "output": tokens[1]})


def _completion(message: Any, reason: Any, tokens: tuple[Any, Any], model: Any, counts: Any) -> Completion:
    if reason in UNFINISHED:
        raise ValueError(reason)
    calls = [
        ToolRequest(
            id=call.get("id") or f"call_{number}",
            name=call["function"]["name"],
            arguments=jsontext.as_text(call["function"].get("arguments") or {}),
            extra_content=call.get("extra_content"),
        )
        for number, call in enumerate(message.get("tool_calls") or [], 1)
    ]
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    return Completion(
        text=text,
        tool_calls=calls,
        stop="refusal" if message.get("refusal") else STOPS.get(reason, "tools" if calls else "end"),
        input_tokens=tokens[0],
        output_tokens=tokens[1],
        has_thought=any(message.get(name) for name in THOUGHTS) or (reason == "length" and not text),
        model=model or "",
        usage=read_usage(counts, model),
    )
