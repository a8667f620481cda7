"""Reads the rows of a source, each with its place."""

import glob
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracegold.cases.store import YAML, entries
from tracegold.errors import Problem
from tracegold.importing import spreadsheet
from tracegold.project import Project
from tracegold.util import files, jsontext, tasks

Rows = Iterator[tuple[str, Any]]
DATASET = "langfuse:"
SHEETS = (".csv", ".tsv")
JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*SHEETS, *JSON, *YAML)
LISTS = ("cases", "tasks", "tests", "test_cases", "items", "examples", "data", "evals")


def expand(source: str) -> list[str]:
    """A folder stands for the files in it, and a name that is no path for a Langfuse dataset."""
    path = Path(source)
    if source.startswith(DATASET) or not (path.exists() or path.suffix or "/" in source):
        return [DATASET + source.removeprefix(DATASET)]
    if not path.is_dir():
        return [source]
    found = (path / name for name in glob.glob("**", root_dir=path, recursive=True))  # noqa: PTH207 (skips hidden ones)
    inside = sorted(file for file in found if file.suffix.lower() in SUFFIXES and file.is_file())
    if not inside:
        raise Problem(f"{source}: holds no CSV, JSON or YAML file. Check the path.")
    return list(map(str, inside))


def read(project: Project, source: str) -> Rows:
    if source.startswith(DATASET):
        return _dataset(project, source)
    path = Path(source)
    if not path.exists():
        raise Problem(f"{source}: no such file. Check the path, or write {DATASET}NAME for a dataset.")
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise Problem(f"{source}: not a format that import reads. Save it as one of {', '.join(SUFFIXES)}")
    text = files.read_text(path)
    if suffix in SHEETS:
        return spreadsheet.rows(text, source)
    return _unwrapped(entries(text, source) if suffix != ".json" else _json(text, source))


def _json(text: str, name: str) -> Rows:
    try:
        yield name, jsontext.loads(text, strict=True)
    except ValueError as error:
        if not isinstance(error, json.JSONDecodeError):
            raise Problem(f"{name}: bad JSON ({error}). Mend it.") from None
        if error.msg != "Extra data":
            remedy = "Mend it: JSON has no comments, code fences or trailing commas."
            raise Problem(f"{name}:{error.lineno}: bad JSON ({error.msg} at column {error.colno}). {remedy}") from None
        yield from files.json_lines(text, name)


def _unwrapped(found: Rows) -> Rows:
    """A list, bare or as the one thing under a key such as `tasks`, stands for its items."""
    for place, entry in found:
        items = entry
        if isinstance(entry, dict) and not {"input", "prompt"} & entry.keys():
            lists = [entry[key] for key in LISTS if isinstance(entry.get(key), list)]
            items = lists[0] if len(lists) == 1 else entry
        if isinstance(items, list):
            yield from ((f"{place}: row {number}", item) for number, item in enumerate(items, 1))
        else:
            yield place, entry


def _dataset(project: Project, source: str) -> Rows:
    from tracegold.langfuse.api import dataset_items

    for number, item in enumerate(tasks.run(dataset_items(project, source.removeprefix(DATASET))), 1):
        meta = item.get("metadata")
        place = f"{source}: row {number} (item {item.get('id')})"
        if isinstance(meta, dict) and isinstance(meta.get("tracegold"), dict):
            yield place, meta["tracegold"]  # The whole case, as `push` sent it.
        else:
            yield place, {key: item.get(key) for key in ("id", "input", "expectedOutput", "metadata")}
