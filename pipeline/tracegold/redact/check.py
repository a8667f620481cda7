"""Is there anything in a case or a label that the redactor would replace? Needs no key."""

from typing import Any, NamedTuple

from tracegold.config import Config, listed
from tracegold.redact.redactor import Redactor

PROVENANCE = ("stand_ins", "kept")


class Leak(NamedTuple):
    kind: str
    field: str
    hint: str  # Enough to find the value, and never all of it.

    def __str__(self) -> str:
        return f"{self.field or 'the record'}: {self.kind.replace('_', ' ')} ({self.hint})"


def _hint(text: str, kind: str) -> str:
    shown = 0 if kind == "secret" else min(2, len(text) // 3)
    return f"{text[:shown]}..., {len(text)} characters" if shown else f"{len(text)} characters"


def leaks(record: Any, config: Config) -> list[Leak]:
    """The personal values and secrets in one record, other than those that its `source` or the config vouches for."""
    vouched = []
    if isinstance(record, dict) and isinstance(source := record.get("source"), dict):
        vouched = [str(text) for name in PROVENANCE for text in listed(source.get(name, []))]
        record = record | {"source": {key: item for key, item in source.items() if key not in PROVENANCE}}
    redactor = Redactor(config, keep=vouched, mask=True)
    found = redactor.found(record)
    # A key can be personal too, so the path is masked.
    paths = {path: ".".join(redactor.apply(list(path))) for path in {place.path for place, _ in found}}
    return list(
        dict.fromkeys(Leak(value.kind, paths[place.path], _hint(value.text, value.kind)) for place, value in found)
    )
