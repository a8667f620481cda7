"""From what an agent returned to an Answer. Whatever cannot be read raises CallFailed, never an empty answer."""

from typing import Any

from tracegold import jsontext, net, terminal
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.records import Answer, ToolCall

LANGFUSE = "langfuse"
HOLDERS = {"messages", "choices", "intermediate_steps", "lc"}
MESSAGE_KINDS = ("assistant", "ai", "AIMessage", "AIMessageChunk", "message")


def read(value: Any, config: Config, *, paths: bool = True) -> Answer:
    """Without `paths`, the config's JMESPath expressions do not apply to this value."""
    settings = config.agent
    fields = value if isinstance(value, dict) else {}
    if fields.get("error"):
        raise CallFailed(f"the reply holds an error: {quote(fields, config)}")
    path = settings.output if paths else None
    answer = _picked(path, value) if path else _unconfigured(value)
    if answer.error:
        raise CallFailed(quote(answer.error, config))
    if answer.output is None:
        seen = terminal.one_line(jsontext.dumps(config.scrub(value)), 120)
        raise CallFailed(f"the reply has nothing at `{path}`: {seen}" if path else f"the reply has no `output`: {seen}")
    if settings.tool_calls != LANGFUSE:
        if paths and settings.tool_calls:
            stated = search(settings.tool_calls, value)
            answer.tool_calls = None if stated is None else _tool_calls(stated, config)
        elif fields.get("tool_calls") is not None:
            answer.tool_calls = _tool_calls(fields["tool_calls"], config) or answer.tool_calls or []
    if answer.tool_calls is None and settings.absent_tool_calls == "none":
        answer.tool_calls = []
    for name in ("model", "git_sha", "trace_id"):
        if isinstance(text := fields.get(name), str) and text.strip():
            setattr(answer, name, text.strip())
    if isinstance(versions := fields.get("versions"), dict):
        answer.versions = {name: jsontext.as_text(item) for name, item in versions.items() if item is not None}
    return answer


def quote(value: Any, config: Config) -> str:
    return net.complaint(config.scrub(value))


def search(path: str, value: Any) -> Any:
    import jmespath

    try:
        return jmespath.search(path, value)
    except (jmespath.exceptions.JMESPathError, TypeError) as error:
        raise CallFailed(f"`{path}` does not fit the reply ({type(error).__name__})") from None


def _unconfigured(value: Any) -> Answer:
    is_ours = isinstance(value, dict) and "output" in value
    if not is_ours or value.get("object") == "response" or value.get("intermediate_steps") is not None:
        return _shaped(value) or Answer()
    answer = _unwrapped(value["output"])
    if answer.tool_calls is None and "messages" in value and (beside := _shaped({"messages": value["messages"]})):
        answer.tool_calls = beside.tool_calls or None  # A transcript without calls may only be what the user saw.
    return answer


def _picked(path: str, value: Any) -> Answer:
    answer = _unwrapped(search(path, value))
    if (whole := _shaped(value)) and not whole.error:
        # A transcript without calls that lies beside the answer may only be what the user saw.
        within = path.startswith(("messages", "choices", "content", "output"))
        answer.tool_calls = whole.tool_calls if whole.tool_calls or within else answer.tool_calls
        answer.model = whole.model or answer.model
    return answer


def _unwrapped(output: Any) -> Answer:
    """An output is the answer as it stands, JSON included, unless it plainly is a model's message or holds one."""
    items = [item for item in (output if isinstance(output, list) else [output]) if isinstance(item, dict)]
    if items and all(item.get("type") == "text" and item.keys() <= {"type", "text", "citations"} for item in items):
        return Answer(output="".join(str(item.get("text", "")) for item in items))
    wraps = any(HOLDERS & item.keys() or _is_message(item) or _is_message(item.get("message")) for item in items)
    return (wraps and _shaped(output)) or Answer(output=output)


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and "content" in item and item.get("role", item.get("type")) in MESSAGE_KINDS


def _shaped(value: Any) -> Answer | None:
    """The answer in an OpenAI, Anthropic or LangChain shape, if this is one."""
    from tracegold import messages

    answer = messages.read_reply(value)
    if answer is None or answer.error:
        return answer
    if answer.tool_calls is None:
        answer.error = "the reply holds a tool call that cannot be read"
    elif answer.output == "" and not answer.tool_calls:
        answer.error = "the reply's message holds no text and no tool call"
    elif isinstance(value, dict) and value.get("structured_response") is not None:
        answer.output = value["structured_response"]  # LangChain's `response_format`.
    elif answer.output == "" and answer.tool_calls[-1].result is not None:
        answer.output = answer.tool_calls[-1].result  # A tool with `return_direct` has the last word.
    return answer


def _tool_calls(stated: Any, config: Config) -> list[ToolCall]:
    # Our own shape is the usual one, and needs no import.
    if isinstance(stated, list) and all(map(_is_ours, stated)):
        return [ToolCall(**call) for call in stated]
    from tracegold import messages

    try:
        return messages.read_tool_calls(stated)
    except ValueError as error:
        raise CallFailed(quote(str(error), config)) from None


def _is_ours(call: Any) -> bool:
    return (
        isinstance(call, dict)
        and call.keys() <= {"name", "args", "result"}
        and isinstance(call.get("name"), str)
        and call["name"] != ""
        and isinstance(call.get("args", {}), dict)
    )
