"""The values met so far, and where a text repeats them in any spelling."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from tracegold.redact.lexicon import word_class
from tracegold.redact.spelling import TOKEN, flat, fold

PREFIX = 4
LONGEST = 200  # A longer value is looked up by its beginning, which bounds the work at each word.
GAP = re.compile(r"[^\w\"{}\[\]]{0,3}|_|[\[\] ]{1,2}")
AMOUNT_BEFORE = re.compile(r"(?:[$€£¥] ?|(?:USD|EUR|GBP) |\d[.:])$")
AMOUNT_AFTER = re.compile(
    r"[.:]\d|,\d\d\b|-\d\d-\d\d|%(?![0-9A-F])| ?(?:USD|EUR|GBP|€|dollars|euros|[KMGT]B|ms|ml|mAh)\b|-piece"
)
NOT_AFTER_A_NAME = re.compile(r" (?:\d|(?:I|you|we|he|she|it|they|the|an?|this|that|my|your|me|as|of|be|not)\b)")


@dataclass
class Value:
    kind: str  # `kept` and `stand_in` are values that stay.
    text: str
    field: str | None = None
    stand_in: str | None = None
    whole: "Value | None" = None  # Set on another form of a value: a phone without its country code.

    @property
    def stays(self) -> bool:
        return self.kind in ("kept", "stand_in")


class Hit(NamedTuple):
    start: int
    end: int
    value: Value


class Known:
    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)

    def add(self, value: Value) -> Value:
        """The value as first met."""
        key = flat(value.text)
        if key not in self.values:
            self.values[key] = value
            if 0 < len(key) <= LONGEST:
                self._lengths[key[:PREFIX]].add(len(key))
        return self.values[key]

    def hits(self, text: str) -> Iterator[Hit]:
        """Every place where a run of whole tokens spells a known value. They may overlap."""
        if not self.values:
            return
        tokens = list(TOKEN.finditer(text))
        folded = [fold(token[0]) for token in tokens]
        joined = "".join(folded)
        ends = list(accumulate(map(len, folded)))
        token_ending_at = {end: number for number, end in enumerate(ends)}
        for first, start in enumerate([0, *ends][:-1]):
            for size in range(1, PREFIX + 1):
                for length in self._lengths.get(joined[start : start + size], ()):
                    last = token_ending_at.get(start + length)
                    value = last is not None and self.values.get(joined[start : start + length])
                    if value and last is not None and _spells(text, tokens[first : last + 1], value):
                        yield Hit(tokens[first].start(), tokens[last].end(), value)


def _spells(text: str, tokens: list[re.Match[str]], value: Value) -> bool:
    """Whether tokens with the right letters and digits are this value, rather than a coincidence."""
    start, end = tokens[0].start(), tokens[-1].end()
    spelt = text[start:end]
    size = sum(len(token[0]) for token in tokens)
    if spelt != value.text:
        if not all(GAP.fullmatch(text, a.end(), b.start()) for a, b in zip(tokens, tokens[1:], strict=False)):
            return False
        regrouped = [len(token[0]) for token in tokens] != list(map(len, TOKEN.findall(value.text)))
        if regrouped and not spelt.isalnum() and (size < 8 or value.kind == "name"):
            return False
    if value.stays:
        return True
    if spelt[0].isdigit() and (size < 8 or re.fullmatch(r"\d+\.\d\d?", spelt)) and value.kind != "address":
        if AMOUNT_BEFORE.search(text[max(0, start - 4) : start]) or AMOUNT_AFTER.match(text, end):
            return False
        if spelt.isdigit() and (size < 4 or (size == 4 and 1990 < int(spelt) < 2040)):
            return spelt == text
        return not (size < 6 and (text[start - 1 : start].isalpha() or text[end : end + 1].isalpha()))
    return True


def doubtful(text: str, hit: Hit) -> bool:
    """Whether a name may be an ordinary word here: Will in "Will you", Mia in the airport code MIA."""
    spelt = text[hit.start : hit.end]
    if hit.value.kind != "name" or not spelt.isascii():
        return False
    if len(spelt) <= 3 and (spelt.isupper() or (len(spelt) < 3 and spelt.islower())):
        return spelt != hit.value.text
    if word_class(spelt) not in "wsmn":
        return False
    inside = text[hit.start - 1 : hit.start].isalpha() or text[hit.end : hit.end + 1].isalpha()
    if (
        spelt.islower()
        and hit.value.text.islower()
        and text[max(0, hit.start - 7) : hit.start].endswith(("hi ", "thanks "))
    ):
        return False
    return spelt.islower() or inside or bool(NOT_AFTER_A_NAME.match(text, hit.end))
