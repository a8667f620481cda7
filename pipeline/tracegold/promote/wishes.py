"""What the user asked for, as typed: it may hold a customer's data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tracegold import jsontext
from tracegold.cases.model import NOT_FREE_CHECKS, Case
from tracegold.errors import Problem

CHECKS = [name for name in Case.model_fields if name not in NOT_FREE_CHECKS or name in ("rubric", "expected")]


@dataclass(frozen=True)
class Wishes:
    fields: dict[str, Any] = field(default_factory=dict)  # Of the case.
    replace: dict[str, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    good: bool = False
    with_tool_results: bool = False
    unproven: bool = False
    verify: bool = True
    yes: bool = False
    dry_run: bool = False
    resume: bool = False


def given(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that hold something. A budget of 0 does."""
    return {name: value for name, value in fields.items() if value not in (None, [], ())}


def checks_in(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given(fields).items() if name in CHECKS}


def wanted_call(text: str) -> Any:
    """A tool's name, or a call as a case writes it."""
    if not text.lstrip().startswith("{"):
        return text.strip()
    try:
        return jsontext.loads(text, strict=True)
    except ValueError:
        example = """'{"name": "create_refund", "args": {"amount": 18}}'"""
        raise Problem(f"--must-call: not valid JSON. Give a tool's name, or write it like {example}") from None


def pairs(texts: Iterable[str]) -> dict[str, str]:
    found = {real.strip(): fixture.strip() for real, _, fixture in (text.partition("=") for text in texts)}
    if not all([*found, *found.values()]):
        raise Problem("--replace needs two values. Write it like --replace REAL=FIXTURE")
    return found
