"""Cases that were not added, kept in the private folder until they are picked up again."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tracegold import files, jsontext
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.promote.wishes import CHECKS, Wishes, checks_in


def path(config: Config, trace_id: str, suffix: str = ".json") -> Path:
    name = quote(trace_id, safe="") if len(trace_id) <= 36 and "@" not in trace_id else jsontext.digest(trace_id)
    return files.private_dir(config.root) / "drafts" / f"{name}{suffix}"


def write(file: Path, value: Any) -> None:
    files.write_atomically(file, f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode(), 0o600)


def read(file: Path) -> dict[str, Any]:
    try:
        value = jsontext.loads(files.read_text(file), strict=True)
    except ValueError as error:
        why = f":{error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else ": a key is repeated"
        raise Problem(f"{files.shown(file)}{why}. Mend the JSON.") from None
    if not isinstance(value, dict):
        raise Problem(f"{files.shown(file)}: expected one JSON object. Mend it.")
    return value


def keep(file: Path, fields: dict[str, Any], wishes: Wishes) -> None:
    write(file, fields | {"source": {"good": wishes.good, "replace": wishes.replace, "keep": wishes.keep}})


def resumed(file: Path, wishes: Wishes) -> Wishes:
    """The draft, under whatever the flags say now."""
    if not file.exists():
        raise Problem("--resume: this trace has no kept draft. Leave it out to start one.")
    fields = read(file)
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
