"""Find what the redactor would replace in a case or a label. This needs no key."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from tracegold.config import listed
from tracegold.project import Project
from tracegold.redact.detect.finder import Finder
from tracegold.redact.detect.lexicon import word_class
from tracegold.redact.known import KnownValue
from tracegold.redact.redactor import Redactor
from tracegold.redact.spelling import flat
from tracegold.redact.walk import Place
from tracegold.util import jsontext

PROVENANCE = ("stand_ins", "kept")
# What promote, import and the export of labels put in `source`.
REDACTED = {"trace_id", "import", "review", "stand_ins"}
# Numbers that mean something outside a test backend.
ACCOUNT = re.compile(
    r"(?i)(?<![a-z])(?:acc(?:ount|t)?|routing|sort|(?<!gift_)card|loan|insurance|patient|mrn|imei|imsi|iccid|mac|vin)"
    r"(?![a-z])"
)


class Leak(NamedTuple):
    """A personal value or a secret in a record, described so that it can be printed."""

    kind: str
    field: str
    hint: str  # Enough to find the value, and never all of it.

    def __str__(self) -> str:
        return f"{self.field or 'the record'}: {self.kind.replace('_', ' ')} ({self.hint})"


def _hint(text: str, kind: str) -> str:
    shown = 0 if kind == "secret" else min(2, len(text) // 3)
    return f"{text[:shown]}..., {len(text)} characters" if shown else f"{len(text)} characters"


def _backend_id(value: KnownValue, project: Project) -> bool:
    """Whether a value is a record's id and nothing more: no account number, no name, no card in an id's field."""
    if (
        value.kind not in ("id", "username")
        or value.kind in project.settings.redact.patterns
        or ACCOUNT.search(value.field or value.text)
    ):
        return False
    words = [word for word in re.findall(r"[A-Z]?[^\W\dA-Z_]{2,}|[A-Z]{4,}", value.text) if len(word) > 2]
    if any(word_class(word) in ("GgFfU" if value.kind == "username" else "GF") for word in words):
        return False
    return all(
        span.kind == "id" for span in Finder(project.settings.redact.patterns).find(value.text, Place(("alone",)))
    )


def _is_by_hand(record: Any) -> bool:
    source = record.get("source") if isinstance(record, dict) else None
    return not isinstance(source, dict) or REDACTED.isdisjoint(source)


def own_ids(record: Any, project: Project) -> list[str]:
    """The ids that the check lets pass because the record was written by hand."""
    found = Redactor(project, mask=True).found(record) if _is_by_hand(record) else []
    return [value.text for _, value in found if _backend_id(value, project)]


def leaks(record: Any, project: Project, keep: Iterable[str] = ()) -> list[Leak]:
    """The personal values and secrets in one record, other than those that its `source` or the config vouches for."""
    vouched: dict[str, list[str]] = {}
    by_hand = _is_by_hand(record)
    source = record.get("source") if isinstance(record, dict) else None
    if isinstance(source, dict):
        vouched = {name: list(map(str, listed(source.get(name, [])))) for name in PROVENANCE}
        record = record | {"source": {key: item for key, item in source.items() if key not in PROVENANCE}}
    redactor = Redactor(project, keep=chain(keep, *vouched.values()), mask=True)
    # Whoever writes a case by hand takes its order ids from the test backend.
    found = [(place, value) for place, value in redactor.found(record) if not (by_hand and _backend_id(value, project))]
    # A key can be personal too, so the path is masked.
    paths = {path: ".".join(redactor.apply(list(path))) for path in dict.fromkeys(place.path for place, _ in found)}
    leaked = [Leak(value.kind, paths[place.path], _hint(value.text, value.kind)) for place, value in found]
    if any(vouched.values()):
        present = flat(jsontext.dumps([record, redactor.provenance(record)]))
        for name, texts in vouched.items():
            leaked += _left_behind(project, name, [text for text in texts if flat(text) not in present])
    return list(dict.fromkeys(leaked))


def _left_behind(project: Project, name: str, texts: list[str]) -> Iterator[Leak]:
    """The personal values that one of `source`'s lists still has, after they were edited out of the record."""
    for _, value in Redactor(project, mask=True).found(texts) if texts else ():
        # Without the key, only an email address shows that it is no stand-in.
        is_real_email = value.kind == "email" and not value.text.lower().endswith("@example.com")
        if is_real_email or (name == "kept" and not _backend_id(value, project)):
            yield Leak(value.kind, f"source.{name}", _hint(value.text, value.kind))
