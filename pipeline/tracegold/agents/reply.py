"""From what an agent returned to an Answer. Whatever cannot be read raises CallFailed, never an empty answer."""

from typing import Any

from tracegold import jsontext, terminal
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.records import Answer, ToolCall

LANGFUSE = "langfuse"


def read(value: Any, config: Config) -> Answer:
    settings = config.agent
    fields = value if isinstance(value, dict) else {}
    if fields.get("error"):
        raise CallFailed(f"the reply holds an error: {quote(fields, config)}")
    answer = _picked(settings.output, value) if settings.output else _unconfigured(value)
    if answer.error:
        raise CallFailed(quote(answer.error, config))
    if answer.output is None:
        where = f"nothing at `{settings.output}`" if settings.output else "no `output`"
        seen = terminal.one_line(jsontext.dumps(config.scrub(value)), 120)
        raise CallFailed(f"the reply has {where}: {seen}. Set agent.output to the answer's path")
    if settings.tool_calls != LANGFUSE:
        stated = search(settings.tool_calls, value) if settings.tool_calls else fields.get("tool_calls")
        if stated is not None:
            answer.tool_calls = _tool_calls(stated, config)
        elif settings.tool_calls:
            answer.tool_calls = None
    if answer.tool_calls is None and settings.absent_tool_calls == "none":
        answer.tool_calls = []
    for name in ("model", "git_sha", "trace_id"):
        if isinstance(text := fields.get(name), str) and text.strip():
            setattr(answer, name, text.strip())
    if isinstance(versions := fields.get("versions"), dict):
        answer.versions = {name: jsontext.as_text(item) for name, item in versions.items() if item is not None}
    return answer


def quote(value: Any, config: Config) -> str:
    from tracegold.agents.endpoint import complaint

    return terminal.one_line(complaint(config.scrub(value)))


def search(path: str, value: Any) -> Any:
    import jmespath

    try:
        return jmespath.search(path, value)
    except (jmespath.exceptions.JMESPathError, TypeError) as error:
        raise CallFailed(f"`{path}` does not fit the reply ({type(error).__name__})") from None


def _shaped(value: Any) -> Answer | None:
    """The answer in an OpenAI, Anthropic or LangChain shape, if this is one."""
    if not isinstance(value, dict | list):
        return None
    from tracegold import messages

    try:
        return messages.read_reply(value)
    except ValueError as error:
        raise CallFailed(f"the reply cannot be read: {error}") from None


def _unconfigured(value: Any) -> Answer:
    output = value.get("output") if isinstance(value, dict) else None
    if isinstance(output, str | int | float) and "intermediate_steps" not in value:
        return Answer(output=output)
    return _shaped(value) or _shaped(output) or Answer(output=output)


def _picked(path: str, value: Any) -> Answer:
    output = search(path, value)
    if output is None:
        return Answer()
    answer = _shaped(output) or Answer(output=output)
    if whole := _shaped(value):
        answer.tool_calls, answer.model = whole.tool_calls, whole.model
    return answer


def _tool_calls(stated: Any, config: Config) -> list[ToolCall]:
    if isinstance(stated, list) and all(map(_is_ours, stated)):
        return [ToolCall(**call) for call in stated]
    from tracegold import messages

    try:
        return messages.read_tool_calls(stated)
    except ValueError:
        seen = terminal.one_line(jsontext.dumps(config.scrub(stated)), 120)
        raise CallFailed(f"the reply's tool calls are not a list of {{name, args, result}}: {seen}") from None


def _is_ours(call: Any) -> bool:
    return (
        isinstance(call, dict)
        and call.keys() <= {"name", "args", "result"}
        and isinstance(call.get("name"), str)
        and call["name"] != ""
        and isinstance(call.get("args", {}), dict)
    )
