"""Redacts files of JSON Lines, for the `redact` command."""

from collections.abc import Iterable, Iterator
from typing import Any

from tracegold.project import Project
from tracegold.redact.redactor import Redactor
from tracegold.util import files


def redact_lines(
    project: Project, texts: Iterable[tuple[str, str]], replace: dict[str, str], *, mask: bool
) -> Iterator[Any]:
    """Yield each record of these (text, name) pairs, redacted on its own. A bad line raises before the first."""
    records = [record for text, name in texts for _, record in files.json_lines(text, name)]
    for record in records:
        yield Redactor(project, replace=replace, within=record, mask=mask).apply(record)
