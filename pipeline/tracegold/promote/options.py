"""What the user asked for, in flags or in a kept draft. It is as typed, so it may hold a customer's data."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tracegold.cases.model import NOT_FREE_CHECKS, Case
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.util import files, jsontext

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


def draft_file(project: Project, trace_id: str) -> Path:
    name = quote(trace_id, safe="") if len(trace_id) <= 36 and "@" not in trace_id else jsontext.digest(trace_id)
    return files.private_dir(project.root) / "drafts" / f"{name}.json"


def write_draft(file: Path, value: Any) -> None:
    files.write_atomically(file, f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode(), 0o600)


def read_draft(file: Path) -> dict[str, Any]:
    try:
        value = jsontext.loads(files.read_text(file), strict=True)
    except ValueError as error:
        why = f":{error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else ": a key is repeated"
        raise Problem(f"{files.shown(file)}{why}. Mend the JSON.") from None
    if not isinstance(value, dict):
        raise Problem(f"{files.shown(file)}: expected one JSON object. Mend it.")
    return value


def keep_draft(file: Path, fields: dict[str, Any], wishes: Wishes) -> None:
    write_draft(file, fields | {"source": {"good": wishes.good, "replace": wishes.replace, "keep": wishes.keep}})


def resumed(file: Path, wishes: Wishes) -> Wishes:
    """The draft, under whatever the flags say now."""
    if not file.exists():
        raise Problem("--resume: this trace has no kept draft. Leave it out to start one.")
    fields = read_draft(file)
    match fields.pop("source", None):
        case {"good": bool(good), "replace": dict(mapped), "keep": list(kept)}:
            mapped, kept = {real: str(fixture) for real, fixture in mapped.items()}, list(map(str, kept))
            # The draft's text has the old fixtures in it, so whatever is mapped anew takes them along.
            anew = wishes.replace | {mapped[real]: wishes.replace[real] for real in mapped.keys() & wishes.replace}
            mapped = {real: anew.get(fixture, fixture) for real, fixture in mapped.items()}
            wishes = replace(wishes, good=good or wishes.good, replace=mapped | anew, keep=(*kept, *wishes.keep))
    if checks_in(wishes.fields):
        fields = {name: value for name, value in fields.items() if name not in CHECKS}
    return replace(wishes, fields=fields | wishes.fields)
