"""Scan files of cases and labels for personal data. `redact --check`, `doctor` and the hook all do it here."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tracegold.cases import approvals
from tracegold.cases.store import case_files, entries
from tracegold.project import Project
from tracegold.redact import Leak, leaks
from tracegold.util import files


@dataclass
class LeakScan:
    records: int = 0
    found: list[tuple[str, Leak]] = field(default_factory=list)  # Each with its record's place, such as file:line.
    unapproved: list[approvals.Unapproved] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        return [f"{place}: {leak}" for place, leak in self.found] + list(map(str, self.unapproved))


def golden_records(project: Project) -> Iterator[tuple[str, Any]]:
    """Each case and label in the working tree, with its place."""
    for path in dict.fromkeys([*case_files(project), project.root / files.LABELS]):
        if path.exists():
            yield from entries(files.read_text(path), files.shown(path))


def records_in(texts: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Any]]:
    """Each record of these (text, name) pairs, with its place."""
    for text, name in texts:
        yield from entries(text, name)


def scan(
    records: Iterable[tuple[str, Any]], project: Project, approved: Iterable[str] = (), keep: Collection[str] = ()
) -> LeakScan:
    """Find the leaks in these records, and the sensitive facts that neither the project nor `approved` allows."""
    records = list(records)
    found = [(place, leak) for place, record in records for leak in leaks(record, project, keep)]
    return LeakScan(len(records), found, approvals.unapproved(project, records, approved))
