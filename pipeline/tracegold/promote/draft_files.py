"""Drafts saved under `.tracegold/drafts/`, for --resume: a case's fields, with the options under `source`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tracegold.cases.admit import CHECK_FIELDS, checks_in
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.promote.options import PromoteOptions
from tracegold.util import files, jsontext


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
        raise Problem(f"{files.shown(file)}{why}. Fix the JSON.") from None
    if not isinstance(value, dict):
        raise Problem(f"{files.shown(file)}: expected one JSON object. Fix it.")
    return value


def save_draft(file: Path, fields: dict[str, Any], options: PromoteOptions) -> None:
    write_draft(file, fields | {"source": {"good": options.good, "replace": options.replace, "keep": options.keep}})


def resumed(file: Path, options: PromoteOptions) -> PromoteOptions:
    """Merge a saved draft into the options. The flags win, and checks given as flags replace all the saved ones."""
    if not file.exists():
        raise Problem("--resume: this trace has no kept draft. Leave it out to start one.")
    fields = read_draft(file)
    match fields.pop("source", None):
        case {"good": bool(good), "replace": dict(mapped), "keep": list(kept)}:
            saved = {real: str(fixture) for real, fixture in mapped.items()}
            options = replace(
                options,
                good=good or options.good,
                replace=_merge_fixtures(saved, options.replace),
                keep=(*map(str, kept), *options.keep),
            )
    if checks_in(options.fields):
        fields = {name: value for name, value in fields.items() if name not in CHECK_FIELDS}
    return replace(options, fields=fields | options.fields)


def _merge_fixtures(saved: dict[str, str], flags: dict[str, str]) -> dict[str, str]:
    """Merge two --replace mappings. The saved text holds the old fixtures, so those are mapped to the new ones too."""
    new = flags | {saved[real]: flags[real] for real in saved.keys() & flags}
    return {real: new.get(fixture, fixture) for real, fixture in saved.items()} | new
