"""Scan files of cases and labels for personal data. `redact --check`, `doctor` and the hook all do it here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tracegold.cases.store import case_files, entries
from tracegold.project import Project
from tracegold.redact import Leak, leaks
from tracegold.util import files


@dataclass
class LeakScan:
    records: int = 0
    found: list[tuple[str, Leak]] = field(default_factory=list)  # Each with its record's place, such as file:line.

    @property
    def lines(self) -> list[str]:
        return [f"{place}: {leak}" for place, leak in self.found]


def golden_records(project: Project) -> Iterator[tuple[str, Any]]:
    """Each case and label in the working tree, with its place."""
    for path in dict.fromkeys([*case_files(project), project.root / files.LABELS]):
        if path.exists():
            yield from entries(files.read_text(path), files.shown(path))


def records_in(texts: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Any]]:
    """Each record of these (text, name) pairs, with its place."""
    for text, name in texts:
        yield from entries(text, name)


def scan(records: Iterable[tuple[str, Any]], project: Project) -> LeakScan:
    """Find the leaks in these records."""
    result = LeakScan()
    for place, record in records:
        result.records += 1
        result.found += [(place, leak) for leak in leaks(record, project)]
    return result
