"""Reads an agent's unstreamed reply into an Answer. One that cannot be graded raises CallFailed.

Our own shape and the user's paths are read here. Every other shape is read by its module in `protocols`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tracegold.agents.errors import Unfinished
from tracegold.errors import CallFailed
from tracegold.project import Project
from tracegold.records import Answer, ToolCall
from tracegold.util import jsontext, net
from tracegold.util.text import one_line

LANGFUSE = "langfuse"
LABELS = ("model", "git_sha", "trace_id")
OWN_FIELDS = {"output", "tool_calls", "versions", "usage", "cost", "error", *LABELS}
FAILED_STATUS = re.compile(r"error|fail(?:ed|ure)|incomplete|cancell?ed|aborted|interrupted|timeout|timed_out")
# What LangGraph, LangChain and n8n send as the answer when an agent runs out of steps.
STEP_LIMIT = re.compile(
    r"Sorry, need more steps to process this request\."
    r"|Agent stopped due to (?:max iterations|iteration limit or time limit)\."
)
MESSAGE_HOLDERS = {"messages", "choices", "candidates", "intermediate_steps", "lc", "__interrupt__"}
MESSAGE_KINDS = ("assistant", "ai", "AIMessage", "AIMessageChunk", "message")


def read(value: Any, project: Project) -> Answer:
    settings = project.settings.agent
    fields = value if isinstance(value, dict) else {}
    if fields.get("error"):
        raise CallFailed(f"the reply holds an error: {quote(fields, project)}")
    with explained(project):
        answer = _at_path(settings.output, value) if settings.output else _without_path(value)
    check_status(fields, project)
    stated_calls = fields.get("tool_calls")
    if settings.tool_calls not in (None, LANGFUSE):
        answer.tool_calls = None
        stated_calls = search(str(settings.tool_calls), value)
    if answer.output is None and not answer.error:
        seen = one_line(jsontext.dumps(project.scrub(value)), 120)
        missing = f"nothing at `{settings.output}`" if settings.output else "no `output`"
        raise CallFailed(f"the reply has {missing}: {seen}")
    return complete(answer, stated_calls, fields, project)


def complete(answer: Answer, stated_calls: Any, fields: dict[str, Any], project: Project) -> Answer:
    """Add the tool calls, the model and the versions that a reply states beside its answer."""
    if answer.error:
        raise CallFailed(quote(answer.error, project))
    if isinstance(answer.output, str) and STEP_LIMIT.fullmatch(answer.output):
        raise CallFailed(f"the agent stopped at its step limit: {answer.output}")
    if stated_calls is not None and project.settings.agent.tool_calls != LANGFUSE:
        answer.tool_calls = _tool_calls(stated_calls, project) or answer.tool_calls or []
    if answer.tool_calls is None and project.settings.agent.absent_tool_calls == "none":
        answer.tool_calls = []
    for name in LABELS:
        text = fields.get(name)
        if isinstance(text, str) and text.strip():
            setattr(answer, name, text.strip())
    versions = fields.get("versions")
    if isinstance(versions, dict):
        answer.versions = {name: jsontext.as_text(item) for name, item in versions.items() if item is not None}
    return answer


@contextmanager
def explained(project: Project) -> Iterator[None]:
    """Turn Unfinished into CallFailed, with the agent's words scrubbed and shortened."""
    try:
        yield
    except Unfinished as error:
        detail = f": {quote(error.detail, project)}" if error.detail else ""
        raise CallFailed(f"{error}{detail}") from None


def quote(value: Any, project: Project) -> str:
    return net.complaint(project.scrub(value))


def search(path: str, value: Any) -> Any:
    import jmespath

    try:
        return jmespath.search(path, value)
    except (jmespath.exceptions.JMESPathError, TypeError) as error:
        raise CallFailed(f"`{path}` does not fit the reply ({type(error).__name__})") from None


def refuse_empty(answer: Answer) -> Answer:
    """Mark a model's message as an error if it holds nothing. An `output` of "" is an answer, and never comes here."""
    if answer.output == "" and not (answer.tool_calls or answer.error):
        answer.error = "the reply's message holds no text and no tool call"
    return answer


def from_output(output: Any) -> Answer:
    """Take an output as the answer, JSON included, unless it plainly is a model's message or holds one."""
    items = [item for item in (output if isinstance(output, list) else [output]) if isinstance(item, dict)]
    if items and all(item.get("type") == "text" and item.keys() <= {"type", "text", "citations"} for item in items):
        return Answer(output="".join(str(item.get("text", "")) for item in items))
    if any(MESSAGE_HOLDERS & item.keys() or _is_message(item) or _is_message(item.get("message")) for item in items):
        return _by_protocol(output) or Answer(output=output)
    return Answer(output=output)


def check_status(fields: dict[str, Any], project: Project) -> None:
    """Raise if the reply says, in one of the usual ways, that the request failed."""
    if fields.get("errors"):
        raise CallFailed(f"the reply holds errors: {quote(fields['errors'], project)}")
    is_flagged = fields.get("success") is False or fields.get("ok") is False or fields.get("is_error") is True
    if is_flagged or FAILED_STATUS.fullmatch(str(fields.get("status")).lower()):
        raise CallFailed(f"the reply reports a failure: {quote(fields, project)}")


def _without_path(value: Any) -> Answer:
    fields = value if isinstance(value, dict) else {}
    if "output" in fields and fields.keys() <= OWN_FIELDS:  # The usual reply, which needs no protocol loaded.
        return from_output(fields["output"])
    whole = _by_protocol(value)
    if "output" not in fields or fields.get("object") == "response" or fields.get("intermediate_steps") is not None:
        return whole or Answer()
    answer = from_output(fields["output"])
    if answer.tool_calls is None and "messages" in fields:
        transcript = _by_protocol({"messages": fields["messages"]}) or Answer()
        answer.tool_calls = transcript.tool_calls or None  # A transcript without calls may only be what the user saw.
        answer.transcript = transcript.transcript
    return answer


def _at_path(path: str, value: Any) -> Answer:
    whole = _by_protocol(value)
    inner = value
    for key in path.split(".")[:-1]:  # The path may lead into a model's reply, which says how it ended.
        inner = inner.get(key) if isinstance(inner, dict) else None
        if inner:
            _by_protocol(inner)
    answer = from_output(search(path, value))
    if whole and not whole.error:
        # A transcript without calls that lies beside the answer may only be what the user saw.
        if whole.tool_calls or path.startswith(("messages", "output")):
            answer.tool_calls = whole.tool_calls
        answer.transcript = answer.transcript or whole.transcript
        answer.model = whole.model or answer.model
    return answer


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and "content" in item and item.get("role", item.get("type")) in MESSAGE_KINDS


def _by_protocol(value: Any) -> Answer | None:
    """The answer in a protocol's reply or in bare messages, if this is either. Raises Unfinished."""
    from tracegold.agents import protocols
    from tracegold.agents.protocols import plain

    answer = protocols.read(protocols.Reply.whole(value)) or plain.read_messages(value)
    return None if answer.output is None and not answer.error else refuse_empty(answer)


def _tool_calls(stated: Any, project: Project) -> list[ToolCall]:
    # Our own shape is the usual one, and needs no import.
    if isinstance(stated, list) and all(map(_is_own_call, stated)):
        return [ToolCall(**call) for call in stated]
    from tracegold.llm import messages

    try:
        return messages.read_tool_calls(stated)
    except ValueError as error:
        raise CallFailed(quote(str(error), project)) from None


def _is_own_call(call: Any) -> bool:
    return (
        isinstance(call, dict)
        and call.keys() <= {"name", "args", "result"}
        and isinstance(call.get("name"), str)
        and call["name"] != ""
        and isinstance(call.get("args", {}), dict)
    )
