"""The gate before the golden set, for `promote` and `import` alike."""

import re
from typing import Any

from tracegold import jsontext
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import Refused
from tracegold.redact import Redactor, Replacement, leaks

LABELS = ("id", "tags")


def label(found: Replacement) -> str:
    return (found.field if found.kind == "id" and found.field else found.kind).replace("_", " ")


def own_labels(config: Config, fields: dict[str, Any], data: Any) -> list[str]:
    """What in a case's id and tags only looks like a customer's id, as TC-0001 does: none of it is in `data`."""
    labels = {name: fields[name] for name in LABELS if name in fields}
    suspects = [value.text for _, value in Redactor(config, mask=True).found(labels) if value.kind == "id"]
    text = jsontext.dumps(data).casefold() if suspects else ""
    return [
        suspect
        for suspect in suspects
        if (
            parts := re.findall(r"\d{3,}", suspect)
            or [word for word in re.findall(r"\w+", suspect) if not word.isalpha()]
        )
        and not any(re.search(rf"(?<!\d){part.casefold()}(?!\d)", text) for part in parts)
    ]


def sealed(config: Config, redactor: Redactor, fields: dict[str, Any], source: dict[str, Any], place: str) -> Case:
    """The case as it may be committed: redacted once more, and then checked by a redactor that knows nothing of it."""
    record = Case.read(redactor.apply(config.scrub(fields)), place).to_json() | {"source": source}
    record["source"] = source | redactor.provenance(record)
    if left := [f"{leak.kind.replace('_', ' ')} in {leak.field}" for leak in leaks(record, config)]:
        raise Refused(f"{place}: still holds {', '.join(dict.fromkeys(left))}. Edit that out, or spare it with --keep.")
    return Case.read(record, place)
