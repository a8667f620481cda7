"""The layouts in which Langfuse's pages, exports and SDKs save traces, brought to the rows that its API sends."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tracegold.errors import Problem
from tracegold.langfuse.rows import (
    ApiRow,
    LangfuseScore,
    is_legacy_trace,
    is_observation,
    legacy_root,
    parse_score,
)
from tracegold.llm.usage import amount
from tracegold.util import clock, files, jsontext

# Where a page, a recorded response, a download, a session or a trace keeps its rows.
HOLDERS = ("data", "body", "trace", "traces", "observations", "scores")
MAX_WRAPPING = 8
TIMES = ("timestamp", "startTime", "endTime", "updatedAt")
UTC_TIME = re.compile(r"[\d-]+T[\d:.]+Z")
BOOLEANS: dict[Any, bool] = {"True": True, "False": False}
COSTS = ("totalCost", "calculatedTotalCost")
# A batch export gives each score a column that holds a list. These lists are no scores.
OWN_LISTS = re.compile(r"input|output|metadata|comments|observations|scores|tags|\w*Tags|tool[A-Z]\w*|\w+Ids")
# In CSV, the columns that hold text, even if it looks like a number or like JSON.
TEXT_COLUMN = re.compile(
    r"(?i)\w*(id|name|model|message)|input|output|release|version|environment|comment|string_?value"
)
CSV_HEADER = re.compile(r'"?\w+"?,')


def records(value: Any, depth: int = 0) -> Iterator[ApiRow | LangfuseScore | None]:
    """The observations and scores in a value. None stands for anything else."""
    if depth > MAX_WRAPPING or not isinstance(value, dict | list):
        yield None
        return
    if isinstance(value, list):
        for item in value:
            yield from records(item, depth + 1)
        return
    row = _as_the_api_spells_it(value)
    held = [row[key] for key in HOLDERS if isinstance(row.get(key), dict | list)]
    if "dataType" in row:
        yield from filter(None, [parse_score(row)])
    elif is_legacy_trace(row):
        yield legacy_root(row)
        yield from _score_columns(row, row["id"])
        for part in held:  # A listing names them by id alone.
            yield from records([{"traceId": row["id"]} | item for item in part if isinstance(item, dict)], depth + 1)
    elif is_observation(row):
        yield row
        yield from _score_columns(row, row["traceId"])
    else:
        yield from records(held, depth) if held else [None]


def _as_the_api_spells_it(fields: dict[str, Any]) -> ApiRow:
    """A row with its fields in camel case, its times in UTC and its costs as numbers. Payloads stay as they are."""
    row = {key if _is_score_column(key, value) else _camel_case(key): value for key, value in fields.items()}
    for key in TIMES:
        text = row.get(key)
        if isinstance(text, str) and not UTC_TIME.fullmatch(text):
            with suppress(ValueError, OverflowError):
                row[key] = clock.stamp(clock.parse(text))
    for key in COSTS:
        if isinstance(row.get(key), str):
            row[key] = amount(row[key])
    return row


@lru_cache(maxsize=1024)
def _camel_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])_([a-z])", lambda found: found[1].upper(), key)


def _is_score_column(key: str, value: Any) -> bool:
    if not isinstance(value, list) or OWN_LISTS.fullmatch(_camel_case(key)):
        return False
    return all(isinstance(item, str | int | float) for item in value)


def _score_columns(row: ApiRow, trace_id: str) -> Iterator[LangfuseScore]:
    """The scores in a row of a batch export, which writes a boolean as a word."""
    for name, values in row.items():
        for value in values if _is_score_column(name, values) else ():
            fields = {"traceId": trace_id, "name": name, "value": BOOLEANS.get(value, value)}
            yield from filter(None, [parse_score(fields)])


def csv_rows(lines: Iterable[str], name: str) -> Iterator[tuple[int, ApiRow]]:
    """Each row of a batch export in CSV, with the line on which it starts."""
    csv.field_size_limit(files.MAX_FILE_BYTES)
    reader = csv.reader(lines, strict=True)
    start = 1
    try:
        headings = next(reader)
        if "id" not in headings:
            raise Problem(f"{name}:1: this CSV has no column `id`. Give a batch export as Langfuse wrote it.")
        start = reader.line_num + 1
        for cells in reader:
            if cells:
                yield start, {key: _cell(key, text) for key, text in zip(headings, cells, strict=True)}
            start = reader.line_num + 1
    except (csv.Error, ValueError):
        remedy = "Some versions of Langfuse write such rows: export as JSONL instead."
        raise Problem(f"{name}:{start}: bad CSV: its quotes or its number of cells are wrong. {remedy}") from None


def _cell(heading: str, text: str) -> Any:
    """A cell's value. Some versions write every value as JSON, and others leave a text as it is."""
    if TEXT_COLUMN.fullmatch(heading) and not text.startswith('"'):
        return text or None
    try:
        value = jsontext.loads(text)
    except ValueError:
        value = text
    return None if value == "" else value
