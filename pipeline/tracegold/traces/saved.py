"""Export from files: JSON Lines of observations, or pages and arrays saved from either API."""

import io
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from tracegold import files, terminal
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.traces.export import EVERYTHING, Summary
from tracegold.traces.rows import Row, Scored, is_legacy_trace, is_observation, legacy_root, scored
from tracegold.traces.select import Selection
from tracegold.traces.store import Store, opened

MAX_WARNINGS = 5
TOO_LARGE = f"larger than the limit of {files.MAX_FILE_BYTES >> 20} MiB. Write one observation a line."
GAP = re.compile(r"[\s\ufeff]*")
DECODER = json.JSONDecoder(parse_constant=str)


class Unreadable(str):
    """Stands for a value that could not be parsed, and says why."""


def _parsed(text: str, name: str, line: int) -> Iterator[tuple[str, Any]]:
    """The JSON values in a text that starts at this line, up to the first bad one."""
    end = counted = 0
    while (start := end + len(GAP.match(text, end)[0])) < len(text):  # type: ignore[index]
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


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    """Each JSON value in a file, with its place. JSON Lines are streamed, so their size does not matter."""
    name, number = files.shown(path), 0
    with path.open("rb") as raw:
        file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
        try:
            for number, line in enumerate(iter(lambda: file.readline(files.MAX_FILE_BYTES), ""), 1):
                # A line of JSON Lines never ends on an opening bracket; the first of an indented document does.
                if line.rstrip()[-1:] in ("{", "[") and len(line) < 80:
                    line += file.read(files.MAX_FILE_BYTES)
                if len(line) >= files.MAX_FILE_BYTES:
                    raise Problem(f"{name}:{number}: {TOO_LARGE}")
                yield from _parsed(line, name, number)
        except UnicodeError:
            raise Problem(f"{name}: not UTF-8 text, at or after line {number + 1}. Save the file as UTF-8.") from None


def _records(value: Any, nested: bool = False) -> Iterator[Row | Scored | None]:
    """The observations and scores in a value. None stands for anything else."""
    if isinstance(value, dict) and isinstance(value.get("body"), dict) and "id" not in value:
        value = value["body"]
    if isinstance(value, dict) and isinstance(value.get("data"), list) and "id" not in value:
        for item in value["data"]:
            yield from _records(item, nested=True)
    elif isinstance(value, list) and not nested:
        for item in value:
            yield from _records(item, nested=True)
    elif isinstance(value, dict) and "dataType" in value:
        yield from filter(None, [scored(value)])
    elif is_legacy_trace(value):
        yield legacy_root(value)
        for part in (value.get("observations"), value.get("scores")):
            yield from _records([item for item in part if isinstance(item, dict)] if isinstance(part, list) else [])
    else:
        yield value if is_observation(value) else None


def _spool(path: Path, store: Store, spool: IO[bytes], places: dict[str, list[int]], summary: Summary) -> None:
    skipped, first, found = 0, [], False
    for place, value in _values(path):
        for record in _records(value):
            found |= record is not None
            if isinstance(record, Scored):
                store.save_scores([record])
                summary.scores += 1
            elif record:
                places[record["traceId"]].append(spool.tell())
                spool.write(json.dumps(record).encode() + b"\n")
            elif (skipped := skipped + 1) <= MAX_WARNINGS:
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
    summary, wanted = Summary(", ".join(map(files.shown, paths))), wanted.under(config)
    places: dict[str, list[int]] = defaultdict(list)
    # A trace's rows may lie anywhere in the files. They wait on disk, so that memory holds one trace at a time.
    with opened(config) as store, tempfile.TemporaryFile(dir=files.private_dir(config.root)) as spool:
        for path in paths:
            _spool(path, store, spool, places, summary)
        with terminal.progress("Exporting", len(places)) as advance:
            for offsets in places.values():
                rows = []
                for offset in offsets:
                    spool.seek(offset)
                    rows.append(json.loads(spool.readline()))
                summary.take(store, rows, wanted)
                advance(1)
    return summary
