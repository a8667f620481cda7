"""The options of `promote`, from flags or a saved draft. They are as typed, so they may hold a customer's data."""

from dataclasses import dataclass, field
from typing import Any

from tracegold.errors import Problem
from tracegold.util import jsontext


@dataclass(frozen=True)
class PromoteOptions:
    fields: dict[str, Any] = field(default_factory=dict)  # Of the case.
    replace: dict[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    good: bool = False
    with_tool_results: bool = False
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
