"""Everything personal in one text."""

import re
from collections.abc import Iterable, Iterator

import regex

from tracegold.errors import Problem
from tracegold.redact import addresses, names, patterns
from tracegold.redact.spelling import Span

PATTERN_SECONDS = 2  # For each of the user's patterns, on each text.
NO_NAMES = ("product", "tag")


def compile_patterns(sources: dict[str, str]) -> dict[str, regex.Pattern[str]]:
    compiled = {}
    for kind, source in sources.items():
        try:
            compiled[kind] = regex.compile(source)
        except (regex.error, RecursionError) as error:
            raise Problem(f"tracegold.toml: redact.patterns.{kind}: not a regex ({error}). Mend it.") from None
    return compiled


def _custom(text: str, own: dict[str, regex.Pattern[str]]) -> Iterator[Span]:
    for kind, pattern in own.items():
        try:
            for found in pattern.finditer(text, timeout=PATTERN_SECONDS):
                yield Span(*found.span(), kind, kind)
        except TimeoutError:
            raise Problem(
                f"tracegold.toml: redact.patterns.{kind} took over {PATTERN_SECONDS} s on one text. "
                "Rewrite it without nested repeats."
            ) from None


def _labelled(text: str) -> Iterator[Span]:
    done = 0
    for kind, label, start in patterns.labels(text):
        if start < done:
            continue
        spans: Iterable[Span] = ()
        if kind in ("name", "person"):
            spans = names.value_at(text, start, label, sure=kind == "name")
        elif kind == "address":
            spans = addresses.value_at(text, start, label)
        elif kind in patterns.VALUES:
            spans = patterns.value_at(text, start, kind, label)
        for span in spans:
            done = span.end
            yield span


def _field(text: str, kind: str | None, field: str) -> Iterator[Span]:
    if kind in ("name", "person"):
        yield from names.whole(text, field, sure=kind == "name")
        if kind == "person" and re.search(r"\d", text) and " " not in text:
            yield from patterns.whole(text, "id", f"{field}_id")
    elif kind == "address":
        yield from addresses.whole(text, field)
    elif kind in patterns.VALUES:
        yield from patterns.whole(text, kind, field)


def find(text: str, kind: str | None, field: str, own: dict[str, regex.Pattern[str]]) -> list[Span]:
    """Spans that may overlap, the most trusted first. `kind` is what the text's key, `field`, says that it holds."""
    spans = [*_custom(text, own), *_field(text, kind, field), *patterns.shaped(text), *_labelled(text)]
    if re.search(r"\d|Ru[ea]|Calle|Avenida", text):
        spans += addresses.find(text)
    if kind not in NO_NAMES:
        spans += names.find(text)
    return spans
