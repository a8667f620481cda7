"""The options of `promote`, from flags or a saved draft. They are as typed, so they may hold a customer's data."""

from dataclasses import dataclass, field
from typing import Any

from tracegold.errors import Problem
from tracegold.util import jsontext

RESULT_EXAMPLE = """--tool-result 'create_refund={"ok": true}'"""


@dataclass(frozen=True)
class PromoteOptions:
    fields: dict[str, Any] = field(default_factory=dict)  # Of the case.
    replace: dict[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    good: bool = False
    with_tool_results: bool = False
    added_results: tuple[dict[str, Any], ...] = ()  # For calls that the trace lacks.
    tries: int | None = None  # The most times to ask the agent.
    before: str | None = None  # A commit on which the case has to fail.
    unproven: bool = False
    verify: bool = True
    dry_run: bool = False  # No judge is asked.
    resume: bool = False


def wanted_call(text: str) -> Any:
    """Parse a tool's name, or a call as a case writes it."""
    if not text.lstrip().startswith("{"):
        return text.strip()
    try:
        return jsontext.loads(text, strict=True)
    except ValueError:
        example = """'{"name": "create_refund", "args": {"amount": 18}}'"""
        raise Problem(f"--must-call: not valid JSON. Give a tool's name, or write it like {example}") from None


def added_result(text: str) -> dict[str, Any]:
    """Parse `TOOL=RESULT`, which answers any arguments, or an entry of `tool_results`."""
    name, _, result = map(str.strip, text.partition("="))
    if text.lstrip().startswith("{"):
        entry = tool_result(text)
        if isinstance(entry.get("name"), str) and {"result"} <= entry.keys() <= {"name", "args", "result"}:
            return dict(entry)
    elif name and result:
        return {"name": name, "result": tool_result(result)}
    raise Problem(f"--tool-result: name the tool and give its result, like {RESULT_EXAMPLE}")


def tool_result(text: str) -> Any:
    """Parse a tool's result: JSON, or else plain text."""
    try:
        return jsontext.loads(text, strict=True)
    except ValueError:
        if text.lstrip().startswith(("{", "[")):
            raise Problem(f"the tool's result is not valid JSON. Write it like {RESULT_EXAMPLE}") from None
        return text
