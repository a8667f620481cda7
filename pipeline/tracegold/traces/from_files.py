"""Exports from files of JSON, JSON Lines or CSV. `saved` knows the layouts of what is in them."""

import io
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

from tracegold.errors import Problem
from tracegold.langfuse.filters import EVERYTHING, TraceFilter
from tracegold.langfuse.rows import ApiRow, LangfuseScore
from tracegold.project import Project
from tracegold.traces import saved
from tracegold.traces.eval_traffic import NO_EVALS, EvalTraffic
from tracegold.traces.intake import ExportSummary, Intake
from tracegold.traces.store import TraceStore, opened
from tracegold.util import events, files, git, jsontext

MAX_WARNINGS = 5
BATCH_BYTES = 2**20  # Of traces that are saved together.
BATCH_SCORES = 1000
TOO_LARGE = f"larger than the limit of {files.MAX_FILE_BYTES >> 20} MiB. Write one observation a line."
VALUE = re.compile(r"[^\s,\ufeff]")
DECODER = json.JSONDecoder(parse_constant=str)


class BadJson(NamedTuple):
    """Stands for a value that could not be parsed."""

    reason: str


def _parse(text: str, line: int) -> Iterator[tuple[int, Any]]:
    """The JSON values in a text that starts at this line, each with its line, up to the first bad one."""
    start = end = 0
    while found := VALUE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line += text.rstrip().count("\n", start, error.pos)
            yield line, BadJson(f"{error.msg} at column {error.colno}")
            return
        except (ValueError, RecursionError):
            yield line, BadJson("nested too deeply, or a number too long")
            return
        yield line, value


def _opens_document(line: str) -> bool:
    """Whether a file's first line is the start of one long value, rather than a whole one."""
    if not line.rstrip().endswith(("{", "[", ",")):
        return False
    _, first_value = next(_parse(line, 1), (1, None))
    return isinstance(first_value, BadJson)


def _texts(path: Path, name: str) -> Iterator[tuple[int, str]]:
    """Each line of a file with its number, or all of a file that is one long JSON value."""
    number = 1
    is_first = True
    with path.open("rb") as raw:
        file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]), errors="surrogateescape")
        lines = iter(lambda: file.readline(files.MAX_FILE_BYTES), "")
        try:
            for number, line in enumerate(lines, 1):
                if is_first and _opens_document(line) and not saved.CSV_HEADER.match(line):
                    line += file.read(files.MAX_FILE_BYTES)
                is_first = is_first and not line.strip()
                if not line.isascii() and (bad := jsontext.SURROGATE.search(line)):
                    number += line.count("\n", 0, bad.start())
                    raise UnicodeError
                if len(line) >= files.MAX_FILE_BYTES:
                    raise Problem(f"{name}:{number}: {TOO_LARGE}")
                yield number, line
        except UnicodeError:
            raise Problem(f"{name}:{number}: not UTF-8 text. Save the file as UTF-8.") from None


def _values(path: Path, name: str) -> Iterator[tuple[int, Any]]:
    """Each value in a file, with its line. JSON Lines and CSV are streamed, so their size does not matter."""
    texts = _texts(path, name)
    for number, text in texts:
        if number == 1 and saved.CSV_HEADER.match(text):
            yield from saved.csv_rows(chain([text], (line for _, line in texts)), name)
        else:
            yield from _parse(text, number)


class _Spool:
    """Groups observations by trace. They may come in any order, so they wait on disk rather than in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.offsets: dict[str, list[int]] = defaultdict(list)  # By trace id.

    def add(self, row: ApiRow) -> None:
        self.offsets[row["traceId"]].append(self._file.tell())
        self._file.write(json.dumps(row).encode() + b"\n")

    def batches(self) -> Iterator[list[list[ApiRow]]]:
        """The rows of each trace, a few traces at a time."""
        batch = []
        size = 0
        for offsets in self.offsets.values():
            lines = list(map(self._line_at, offsets))
            batch.append(list(map(json.loads, lines)))
            size += sum(map(len, lines))
            if size >= BATCH_BYTES:
                yield batch
                batch = []
                size = 0
        yield batch

    def _line_at(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.readline()


def _load(path: Path, name: str, store: TraceStore, spool: _Spool) -> list[str]:
    """Put a file's scores in the store and its observations in the spool. Returns warnings about the rest."""
    scores = []
    faults = []  # The first few of those skipped.
    skipped = 0
    found = False
    for line, value in _values(path, name):
        for record in saved.records(value):
            found |= record is not None
            if isinstance(record, LangfuseScore):
                scores.append(record)
            elif record:
                spool.add(record)
            else:
                skipped += 1
                if skipped <= MAX_WARNINGS:
                    why = f"bad JSON ({value.reason})" if isinstance(value, BadJson) else "no id and traceId"
                    faults.append(f"{name}:{line}: {why}")
        if len(scores) >= BATCH_SCORES:
            store.save_scores(scores)
            scores.clear()
    store.save_scores(scores)
    if skipped and not found:
        raise Problem(f"{faults[0]}. Give traces or observations as Langfuse, its API or its SDK saved them.")
    warnings = [f"{fault}; skipped. Fix it and export again." for fault in faults]
    if skipped > MAX_WARNINGS:
        warnings.append(f"{name}: skipped {skipped - MAX_WARNINGS:,} more")
    if not found:
        warnings.append(f"{name} holds no observations")
    return warnings


def export_files(
    project: Project,
    paths: Mapping[str, Path],
    wanted: TraceFilter = EVERYTHING,
    *,
    evals: EvalTraffic = NO_EVALS,
) -> ExportSummary:
    """Export saved observations, all or nothing, and of any age unless `wanted` says otherwise.

    `paths` maps the name that messages give each file to its path.
    """
    for name, path in paths.items():
        if git.is_untracked(project.root, path):
            git.ignore(path)
            events.note(f"{name} holds raw traces, so git now ignores it (see .git/info/exclude).")
    with (
        opened(project) as store,
        store.transaction(),
        tempfile.TemporaryFile(dir=files.private_dir(project.root)) as file,
    ):
        intake = Intake(store, wanted.with_defaults(project), ", ".join(paths), evals)
        spool = _Spool(file)
        for name, path in paths.items():
            intake.summary.warnings += _load(path, name, store, spool)
        intake.summary.scores = store.scores_saved()
        with events.progress("Exporting", len(spool.offsets)) as advance:
            for batch in spool.batches():
                intake.take(batch)
                advance(len(batch))
    return intake.summary
