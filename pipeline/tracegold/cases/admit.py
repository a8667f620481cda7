"""The gate before the golden set, for `promote` and `import` alike."""

import re
from typing import Any

from tracegold.cases.model import Case
from tracegold.config import listed
from tracegold.errors import Refused
from tracegold.project import Project
from tracegold.redact import Redactor, Replacement, leaks
from tracegold.redact.known import KnownValue
from tracegold.redact.scan import PROVENANCE
from tracegold.util import jsontext

LABELS = ("id", "tags")


def label(found: Replacement) -> str:
    return (found.field if found.kind == "id" and found.field else found.kind).replace("_", " ")


def vouched(source: Any) -> list[str]:
    """The stand-ins and kept values that a case's `source` lists."""
    return [str(text) for key in PROVENANCE if isinstance(source, dict) for text in listed(source.get(key, []))]


def own_labels(project: Project, fields: dict[str, Any], data: Any) -> list[str]:
    """What in a case's id and tags only looks like a customer's id, as TC-0001 does: `data` has no such value."""

    def found(value: Any) -> list[KnownValue]:
        return [each for _, each in Redactor(project, mask=True).found(value)]

    def is_customers(suspect: str) -> bool:
        parts = re.findall(r"\d{3,}", suspect) or re.findall(r"\b\w*\d\w*", suspect.casefold())
        return not parts or any(
            # A short number may be there by chance, as a year or a price.
            _holds(jsontext.dumps(data), part) and (len(part) > 4 or any(_holds(v.text, part) for v in found(data)))
            for part in parts
        )

    labels = {name: fields[name] for name in LABELS if name in fields}
    return [value.text for value in found(labels) if value.kind == "id" and not is_customers(value.text)]


def _holds(text: str, part: str) -> bool:
    return bool(re.search(rf"(?<!\d){part}(?!\d)", text.casefold()))


def sealed(project: Project, redactor: Redactor, fields: dict[str, Any], source: dict[str, Any], place: str) -> Case:
    """The case as it may be committed: redacted once more, and then checked by a redactor that knows nothing of it."""
    record = Case.read(redactor.apply(project.scrub(fields)), place).to_json() | {"source": source}
    record["source"] = source | redactor.provenance(record)
    if left := [f"{leak.kind.replace('_', ' ')} in {leak.field}" for leak in leaks(record, project)]:
        raise Refused(f"{place}: still holds {', '.join(dict.fromkeys(left))}. Edit that out, or spare it with --keep.")
    return Case.read(record, place)
