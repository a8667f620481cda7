"""Export from files: JSON Lines of observations, or pages and arrays saved from either API."""

import io
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from tracegold import files, jsontext, terminal
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.langfuse.filters import EVERYTHING, Selection
from tracegold.langfuse.rows import Row, Scored, is_legacy_trace, is_observation, legacy_root, scored
from tracegold.traces.intake import Intake, Summary
from tracegold.traces.store import Store, opened

MAX_WARNINGS = 5
WRAPPERS = ("data", "body", "observations")  # A page, a recorded response, a list under a name.
MAX_WRAPPING = 6
TOO_LARGE = f"larger than the limit of {files.MAX_FILE_BYTES >> 20} MiB. Write one observation a line."
VALUE = re.compile(r"[^\s,\ufeff]")
DECODER = json.JSONDecoder(parse_constant=str)


class Unreadable(str):
    """Stands for a value that could not be parsed, and says why."""


def _parsed(text: str, name: str, line: int) -> Iterator[tuple[str, Any]]:
    """The JSON values in a text that starts at this line, up to the first bad one."""
    end = counted = 0
    while found := VALUE.search(text, end):
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            why = "nested too deeply, or a number too long"
            if isinstance(error, json.JSONDecodeError):
                line, why = line + text.rstrip().count("\n", start, error.pos), f"{error.msg} at column {error.colno}"
            yield f"{name}:{line}", Unreadable(f"bad JSON ({why})")
            return
        yield f"{name}:{line}", value


def _opens_document(line: str) -> bool:
    """Whether a file's first line is the start of one long value, rather than a whole one."""
    return line.rstrip().endswith(("{", "[", ",")) and isinstance(next(_parsed(line, "", 1), ("", None))[1], Unreadable)


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    """Each JSON value in a file, with its place. JSON Lines are streamed, so their size does not matter."""
    name, number, opening = files.shown(path), 1, True
    with path.open("rb") as raw:
        file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), errors="surrogateescape")
        try:
            for number, line in enumerate(iter(lambda: file.readline(files.MAX_FILE_BYTES), ""), 1):
                if opening and _opens_document(line):
                    line += file.read(files.MAX_FILE_BYTES)
                opening = opening and not line.strip()
                if not line.isascii() and (bad := jsontext.SURROGATE.search(line)):
                    number += line.count("\n", 0, bad.start())
                    raise UnicodeError
                if len(line) >= files.MAX_FILE_BYTES:
                    raise Problem(f"{name}:{number}: {TOO_LARGE}")
                yield from _parsed(line, name, number)
        except UnicodeError:
            raise Problem(f"{name}:{number}: not UTF-8 text. Save the file as UTF-8.") from None


def _records(value: Any, depth: int = 0) -> Iterator[Row | Scored | None]:
    """The observations and scores in a value. None stands for anything else."""
    if isinstance(value, dict) and "id" not in value and depth < MAX_WRAPPING:
        yield from _records(next((value[key] for key in WRAPPERS if key in value), None), depth + 1)
    elif isinstance(value, list) and depth < MAX_WRAPPING:
        for item in value:
            yield from _records(item, depth + 1)
    elif isinstance(value, dict) and "dataType" in value:
        yield from filter(None, [scored(value)])
    elif is_legacy_trace(value):
        yield legacy_root(value)
        for part in (value.get("observations"), value.get("scores")):
            if isinstance(part, list):  # A listing names them by id alone.
                yield from _records([item for item in part if isinstance(item, dict)], depth + 1)
    else:
        yield value if is_observation(value) else None


def _spool(path: Path, store: Store, spool: IO[bytes], places: dict[str, list[int]], summary: Summary) -> None:
    skipped, first, found = 0, [], False
    for place, value in _values(path):
        for record in _records(value):
            found |= record is not None
            if isinstance(record, Scored):
                store.save_scores([record])
            elif record:
                places[record["traceId"]].append(spool.tell())
                spool.write(json.dumps(record).encode() + b"\n")
            else:
                skipped += 1
                if skipped <= MAX_WARNINGS:
                    first.append(f"{place}: {value if isinstance(value, Unreadable) else 'no id and traceId'}")
    if skipped and not found:
        raise Problem(f"{first[0]}. Give Langfuse observations, one a line, or pages saved from its API.")
    summary.warnings += [f"{warning}; skipped. Mend it and export again." for warning in first]
    if skipped > MAX_WARNINGS:
        summary.warnings.append(f"{files.shown(path)}: skipped {skipped - MAX_WARNINGS:,} more")
    if not found:
        summary.warnings.append(f"{files.shown(path)} holds no observations")


def export_files(config: Config, paths: Sequence[Path], wanted: Selection = EVERYTHING) -> Summary:
    """Export saved observations, of any age unless `wanted` says otherwise. It needs no server."""
    places: dict[str, list[int]] = defaultdict(list)
    # A trace's rows may lie anywhere in the files. They wait on disk, so that memory holds one trace at a time.
    with opened(config) as store, tempfile.TemporaryFile(dir=files.private_dir(config.root)) as spool:
        intake = Intake(store, wanted.under(config), ", ".join(map(files.shown, paths)))
        for path in paths:
            _spool(path, store, spool, places, intake.summary)
        intake.summary.scores = store.scores_saved()
        with terminal.progress("Exporting", len(places)) as advance:
            for offsets in places.values():
                rows = []
                for offset in offsets:
                    spool.seek(offset)
                    rows.append(json.loads(spool.readline()))
                intake.take(rows)
                advance(1)
    return intake.summary
