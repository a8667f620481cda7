"""Reads the rows of a source, each with its place."""

import glob
import json
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from tracegold.cases.store import YAML, entries
from tracegold.errors import Problem
from tracegold.importing import adk, dataset, layouts, promptfoo, spreadsheet
from tracegold.importing.names import ColumnMap, field_of
from tracegold.project import Project
from tracegold.util import events, files, jsontext

Rows = Iterator[tuple[str, Any]]
DATASET = "langfuse:"
SHEETS = (".csv", ".tsv")
JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (*SHEETS, ".xlsx", *JSON, *YAML)
TEXT = (".txt", ".md")
LISTS = ("cases", "tasks", "tests", "test_cases", "items", "examples", "data", "evals", "eval_cases", "evalCases")


def expand(source: str) -> list[str]:
    """A folder stands for the files in it, and a name that is no path for a Langfuse dataset."""
    path = Path(source)
    if source.startswith(DATASET) or not (path.exists() or path.suffix or "/" in source):
        return [DATASET + source.removeprefix(DATASET)]
    if not path.is_dir():
        return [source]
    found = (path / name for name in glob.glob("**", root_dir=path, recursive=True))  # noqa: PTH207 (skips hidden ones)
    inside = sorted(file for file in found if file.suffix.lower() in SUFFIXES and file.is_file())
    inside = [file for file in inside if file.name != adk.CONFIG and not file.name.startswith("~$")]  # Excel's lock.
    if not inside:
        raise Problem(f"{source}: holds no CSV, Excel, JSON or YAML file. Check the path.")
    return list(map(str, inside))


def read(project: Project, source: str, columns: ColumnMap) -> Rows:
    """The rows that each make one case. A bad row comes as a Problem."""
    if source.startswith(DATASET):
        yield from dataset.rows(project, source.removeprefix(DATASET), source)
        return
    path = Path(source)
    if not path.exists():
        raise Problem(f"{source}: no such file. Check the path, or write {DATASET}NAME for a dataset.")
    load = cache(partial(_referenced, project, path, columns))
    for place, entry in adk.sessions(_unwrapped(_entries(path, columns), columns), path):
        if promptfoo.is_config(entry):
            yield from _promptfoo_config(place, entry, columns, load)
        elif promptfoo.is_test(entry):
            yield from _promptfoo_test(place, entry, {}, columns, load)
        elif not dataset.is_archived(entry):
            turns = layouts.turns(entry)
            for number, turn in enumerate(turns, 1):
                yield f"{place}, turn {number}" if len(turns) > 1 else place, adk.configured(turn, path)


def own_rows(path: Path) -> list[tuple[str, Any]]:
    """The rows of one file, whatever its columns are called, without those of the files that it refers to."""
    try:
        return list(_unwrapped(_entries(path, ColumnMap()), ColumnMap()))
    except Problem:
        return list(_entries(path, ColumnMap(), any_header=True))


def _entries(path: Path, columns: ColumnMap, *, any_header: bool = False) -> Rows:
    name = str(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise Problem(f"{name}: not a format that import reads. Save it as one of {', '.join(SUFFIXES)}")
    if suffix == ".xlsx":
        return spreadsheet.workbook_rows(path, name, columns)
    if suffix in SHEETS:
        return spreadsheet.rows(spreadsheet.csv_text(path), name, columns, any_header=any_header)
    text = files.read_text(path)
    return _json(text, name) if suffix == ".json" else entries(text, name)


def _json(text: str, name: str) -> Rows:
    try:
        yield name, jsontext.loads(text, strict=True)
    except ValueError as error:
        if not isinstance(error, json.JSONDecodeError):
            raise Problem(f"{name}: bad JSON ({error}). Fix it.") from None
        if error.msg != "Extra data":
            remedy = "Fix it: JSON has no comments, code fences or trailing commas."
            raise Problem(f"{name}:{error.lineno}: bad JSON ({error.msg} at column {error.colno}). {remedy}") from None
        yield from files.json_lines(text, name)


def _unwrapped(found: Rows, columns: ColumnMap) -> Rows:
    """A list, bare or under a key such as `tasks`, stands for its items."""
    for place, entry in found:
        items = _items(entry, columns) if isinstance(entry, dict) and not promptfoo.is_config(entry) else entry
        if isinstance(items, list):
            yield from ((f"{place}: row {number}", item) for number, item in enumerate(items, 1))
        else:
            yield place, entry


def _items(entry: dict[str, Any], columns: ColumnMap) -> list[Any] | None:
    """The rows that an object holds, or None if it is a row itself."""

    def has_input(row: Any) -> bool:
        return isinstance(row, dict) and "input" in map(columns.field_of, map(str, row))

    lists = {key: value for key, value in entry.items() if isinstance(value, list)}
    if asked := [value for key, value in entry.items() if (columns.get(str(key)) or field_of(str(key))) == "input"]:
        # ragas takes a dataset as one list for each column.
        is_columns = len(lists) == len(entry) > 1 and len({*map(len, lists.values())}) == 1
        if is_columns and all(isinstance(text, str) for text in asked[0]):
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        return None
    if entry.keys() & {"conversation", "turns"} or adk.is_legacy_session(entry):
        return None
    held = [items for key, items in lists.items() if key in LISTS or (items and has_input(items[0]))]
    if not held and len(entry) == len(lists) == 1:
        held = list(lists.values())
    return [item for items in held for item in items] if held else None


def _promptfoo_config(place: str, config: dict[str, Any], columns: ColumnMap, load: promptfoo.Load) -> Rows:
    try:
        tests = list(promptfoo.tests_of(config, load))
    except Problem as error:
        yield place, error
        return
    prompts = jsontext.as_text(config.get("prompts") or "")
    if any(map(str.isalpha, promptfoo.VARIABLE.sub("", prompts))):
        events.note(f"{place}: its prompts belong to the agent, and are not imported. Inputs are the tests' variables.")
    for number, test in enumerate(tests, 1):
        yield from _promptfoo_test(f"{place}: test {number}", test, config, columns, load)


def _promptfoo_test(place: str, test: Any, config: dict[str, Any], columns: ColumnMap, load: promptfoo.Load) -> Rows:
    try:
        if isinstance(test, Problem):
            raise test
        yield from ((place, row) for row in promptfoo.rows(test, config, columns, load))
    except Problem as error:
        yield place, error


def _referenced(project: Project, origin: Path, columns: ColumnMap, reference: str) -> Any:
    """What a promptfoo `file://` reference holds: a text, or a list of entries. No script is ever run."""
    folder = origin.resolve().parent
    pattern = reference.removeprefix(promptfoo.FILE)
    paths = sorted((folder / name).resolve() for name in glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if not paths or any(path.suffix.lower() not in (*SUFFIXES, *TEXT) for path in paths):
        raise Problem(f"{reference}: no such file of text, CSV, JSON or YAML. Save its data as one, beside {origin}.")
    if not all(path.is_relative_to(folder) or path.is_relative_to(project.root.resolve()) for path in paths):
        raise Problem(f"{reference}: is outside the project. Copy it beside {origin}.")
    if paths[0].suffix.lower() in TEXT:
        if len(paths) > 1:
            raise Problem(f"{reference}: matches several texts. List them one by one.")
        return files.read_text(paths[0]).strip()
    found = [entry for path in paths for _, entry in _entries(path, columns, any_header=True)]
    return [item for entry in found for item in (entry if isinstance(entry, list) else [entry])] or [{}]
