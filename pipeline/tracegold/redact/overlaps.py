"""Decide what is left to replace where spans overlap each other, stand-ins or kept values."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from tracegold.redact.detect.numbers import DIGITS, LEFTOVER
from tracegold.redact.known import Hit
from tracegold.redact.spelling import MASK, TOKEN, TextSpan

SpanOrHit = TypeVar("SpanOrHit", TextSpan, Hit)


def trimmed(text: str, span: TextSpan) -> tuple[int, int]:
    """A span's start and end, without the white space around it."""
    spelt = text[span.start : span.end]
    leading = len(spelt) - len(spelt.lstrip())
    trailing = len(spelt) - len(spelt.rstrip())
    return span.start + leading, span.end - trailing


def spared_in(text: str, known: Iterable[Hit]) -> bytearray:
    """One byte for each character of a text: 1 within a stand-in, a mask or a kept value, and 0 elsewhere."""
    spared = bytearray(len(text))
    staying = [(hit.start, hit.end) for hit in known if hit.value.stays]
    masks = [found.span() for found in MASK.finditer(text)]
    for start, end in staying + masks:
        spared[start:end] = b"\1" * (end - start)
    return spared


def uncovered(text: str, stretch: TextSpan | Hit, spared: bytearray) -> bool:
    """Whether a part of the text holds anything besides stand-ins and kept values."""
    start, end = stretch[:2]
    first = spared.find(0, start, end)
    if first < 0:
        return False
    if text[first].isalpha():
        return True
    return any(0 in spared[token.start() : token.end()] for token in TOKEN.finditer(text, start, end))


def exposed(text: str, span: TextSpan, spared: bytearray) -> list[TextSpan]:
    """What is left to replace of a span. An address has no sharp edges, so around a stand-in that is its numbers."""
    if span.kind == "address" and 1 in spared[span.start : span.end]:
        numbers = (TextSpan(*found.span(), span.kind) for found in DIGITS.finditer(text, span.start, span.end))
        return [number for number in numbers if not spared[number.start]]
    return [span] if uncovered(text, span, spared) else []


def unclaimed(text: str, spans: list[TextSpan], known: list[Hit]) -> Iterator[TextSpan]:
    """Yield what the `known` values leave of each span to replace: all of it, or else its other numbers."""
    claimed = spared_in(text, known)
    exact = {(hit.start, hit.end) for hit in known if not hit.value.stays}
    streets = {hit.start for hit in known if hit.value.kind == "address"}
    for start, end, _ in known:
        claimed[start:end] = b"\1" * (end - start)
    for span in disjoint(spans, len(text)):
        start, end = span[:2]
        is_free = (start, end) in exact or 1 not in claimed[start:end]
        if is_free and span.field == LEFTOVER and end + 1 in streets:
            yield TextSpan(start, end, "address")
        elif is_free or (span.kind == "secret" and uncovered(text, span, claimed)):
            yield span
        elif span.kind != "birth_date":
            numbers = (found.span() for found in DIGITS.finditer(text, start, end) if len(found[0]) > 3)
            yield from (TextSpan(*number, "id", LEFTOVER) for number in numbers if not claimed[number[0]])


def disjoint(spans: Iterable[SpanOrHit], size: int) -> Iterator[SpanOrHit]:
    """Drop the spans that overlap a longer one, or an earlier one of the same length."""
    taken = bytearray(size)
    longest_first = sorted(spans, key=lambda span: span.end - span.start, reverse=True)
    for span in longest_first:
        if 1 not in taken[span.start : span.end]:
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            yield span
