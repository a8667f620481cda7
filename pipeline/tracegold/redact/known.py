"""Remember the values met so far, and find where a text repeats them in any spelling."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from tracegold.redact.detect.lexicon import everyday, word_class
from tracegold.redact.detect.rules import stretches
from tracegold.redact.spelling import TOKEN, flat, fold

SHORT, LONG = 4, 32  # Values are looked up by this many of their first characters.
LONGEST = 4096  # A longer value is replaced only where a rule finds it, which bounds the work at each word.
FEW, BLOCK = 500, 10_000
GAP = re.compile(r"[^\w\"{}\[\]]{0,3}|_|[\[\] ]{1,2}")
AMOUNT_BEFORE = re.compile(r"(?:[$€£¥] ?|(?:USD|EUR|GBP) |\d[.:])$")
AMOUNT_AFTER = re.compile(
    r"[.:]\d|,\d\d\b|-\d\d-\d\d|%(?![0-9A-F])| ?(?:USD|EUR|GBP|€|dollars|euros|[KMGT]B|ms|ml|mAh)\b|-piece"
)
GREETING = re.compile(r"(?i)\b(?:hi|hello|dear|thanks),? $")
BETWEEN_NAMES = re.compile(r"[ _.+/-]?|, | [A-Z]\.? ")
NOT_AFTER_A_NAME = re.compile(r" (?:\d|(?:I|you|we|he|she|it|they|the|an?|this|that|my|your|me|as|of|be|not)\b)")


@dataclass
class KnownValue:
    """A text that the redactor has met: a personal value, or one that must stay as it is."""

    kind: str  # `kept`, `product` and `stand_in` are values that stay.
    text: str
    field: str | None = None
    stand_in: str | None = None
    whole: "KnownValue | None" = None  # Set on another form of a value: a phone without its country code.

    @property
    def stays(self) -> bool:
        return self.kind in ("kept", "product", "stand_in")


class Hit(NamedTuple):
    """Where a text spells a known value."""

    start: int
    end: int
    value: KnownValue


class KnownValues:
    """An index of the values met so far, by their letters and digits."""

    def __init__(self) -> None:
        self.values: dict[str, KnownValue] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        self._beginnings: list[str] = []
        self._sizes: set[int] = set()
        self._initials: set[str] = set()
        self._scanned: dict[str, tuple[int, list[Hit]]] = {}  # With how many values were known at the time.

    def add(self, value: KnownValue) -> KnownValue:
        """Remember a value, and return it as it was first met."""
        # 10.1.11.1 is not 10.11.1.1, and the rule for addresses finds every copy.
        key = value.text if value.kind == "ip" else flat(value.text)
        if key not in self.values:
            self.values[key] = value
            self._beginnings.append(key[:LONG])
            if 0 < len(key) <= LONGEST and value.kind != "ip":
                beginning = key[: SHORT if len(key) < LONG else LONG]
                self._lengths[beginning].add(len(key))
                self._sizes.add(len(beginning))
                self._initials.add(key[0])
        return self.values[key]

    def hits(self, text: str) -> list[Hit]:
        """Every place where a run of whole tokens spells a known value. They may overlap."""
        if text not in self._scanned or self._scanned[text][0] != len(self.values):
            parts = stretches(self._worth_scanning(text), 100)
            hits = [hit for start, end in parts for hit in self._scan(text, start, end)]
            self._scanned[text] = (len(self.values), hits)
        return self._scanned[text][1]

    def _worth_scanning(self, text: str) -> Iterator[tuple[int, int]]:
        """The parts of a text that may hold a known value. A plain search is quicker than going token by token."""
        if len(self.values) > FEW:
            yield 0, len(text)
            return
        for start in range(0, len(text), BLOCK):
            letters = flat(text[start : start + BLOCK + 1000])
            if any(map(letters.__contains__, self._beginnings)):
                yield start, start + BLOCK + 4 * LONGEST

    def _scan(self, text: str, begin: int, end: int) -> Iterator[Hit]:
        """Find the known values in a part of a text, token by token."""
        tokens = list(TOKEN.finditer(text, begin, end))
        folded = [fold(token[0]) for token in tokens]
        joined = "".join(folded)
        ends = list(accumulate(map(len, folded)))
        token_ending_at = {end: number for number, end in enumerate(ends)}
        yield from self._names_run_together(tokens, folded)
        inside_long = 0
        for first, start in enumerate([0, *ends][:-1]):
            if start < inside_long or joined[start : start + 1] not in self._initials:
                continue
            for beginning in {joined[start : start + size] for size in self._sizes}:
                for length in self._lengths.get(beginning, ()):
                    last = token_ending_at.get(start + length)
                    if last is None:
                        continue
                    value = self.values.get(joined[start : start + length])
                    if value is None:
                        continue
                    if length > 3 * LONG:
                        inside_long = start + length
                    if _spells(text, tokens[first : last + 1], value):
                        yield Hit(tokens[first].start(), tokens[last].end(), value)

    def _names_run_together(self, tokens: list[re.Match[str]], folded: list[str]) -> Iterator[Hit]:
        """Find known names inside tokens that are no known value themselves."""
        unknown = {word for word in set(folded) if 5 < len(word) < 30 and word.isalpha() and word not in self.values}
        names = {word: self._names_in(word) for word in unknown}
        if not any(names.values()):
            return
        for token, word in zip(tokens, folded, strict=True):
            if len(word) == len(token[0]):  # Else folding has moved the letters.
                for name in names.get(word, ()):
                    yield Hit(token.start() + name.start, token.start() + name.end, name.value)

    def _names_in(self, word: str) -> list[Hit]:
        """Split a word such as mariagarcia or mgarcia into known names."""
        if word_class(word) != "U":
            return []
        for cut in range(1, len(word)):
            parts = [(a, b) for a, b in [(0, cut), (cut, len(word))] if b - a > 1]
            hits = [Hit(a, b, value) for a, b in parts if (value := self.values.get(word[a:b]))]
            if len(hits) == len(parts) and all(hit.value.kind in ("name", "stand_in") for hit in hits):
                return hits
        return []


def _spells(text: str, tokens: list[re.Match[str]], value: KnownValue) -> bool:
    """Whether tokens with the right letters and digits are this value, rather than a coincidence."""
    start = tokens[0].start()
    end = tokens[-1].end()
    spelt = text[start:end]
    if len(tokens) == 1 and not spelt[0].isdecimal() and spelt in value.text:
        return True
    size = sum(len(token[0]) for token in tokens)
    if spelt not in value.text:
        if not all(GAP.fullmatch(text, left.end(), right.start()) for left, right in pairwise(tokens)):
            return False
        regrouped = [len(token[0]) for token in tokens] != list(map(len, TOKEN.findall(value.text)))
        joined = spelt.isalnum() and value.kind != "birth_date"
        one_by_one = size == len(tokens) > 3 and spelt[0].isdecimal() and "." not in spelt
        if regrouped and not joined and not one_by_one and (size < 8 or value.kind == "name"):
            return False
    short_number = spelt[0].isdecimal() and (size < 8 or re.fullmatch(r"\d+\.\d\d?", spelt))
    return value.stays or not short_number or _stands_alone(text, start, end, value)


def _stands_alone(text: str, start: int, end: int, value: KnownValue) -> bool:
    """Whether a short number is an id here, and not an amount, a count, a year or a part of another code."""
    spelt = text[start:end]
    before = text[max(0, start - 4) : start]
    if AMOUNT_BEFORE.search(before) or AMOUNT_AFTER.match(text, end):
        return False
    if spelt.isdecimal() and value.kind != "mapped" and (len(spelt) < 4 or 1990 < int(spelt) < 2040):
        return spelt == text or before.endswith("#")
    code_start = "[A-Za-z]$|[A-Z]-$" if value.whole else "[A-Za-z]$"
    in_code = re.search(code_start, before) or text[end : end + 1].isalpha()
    return not (in_code and len(spelt) < 6)


def doubtful(text: str, hit: Hit) -> bool:
    """Whether a value may be an ordinary word here: Will in "Will you", Mia in the airport code MIA."""
    spelt = text[hit.start : hit.end]
    if not spelt.isascii() or not spelt.isalpha() or hit.value.kind == "mapped":
        return False
    if hit.value.kind != "name":
        return everyday(spelt) or len(spelt) < 3
    if len(spelt) <= 3 and (spelt.isupper() or (len(spelt) < 3 and spelt.islower())):
        return spelt != hit.value.text
    if not everyday(spelt) or GREETING.search(text[max(0, hit.start - 12) : hit.start]):
        return False
    inside = text[hit.start - 1 : hit.start].isalpha() or text[hit.end : hit.end + 1].isalpha()
    return spelt.islower() or inside or bool(NOT_AFTER_A_NAME.match(text, hit.end))


def certain(text: str, hits: list[Hit], *, product: bool) -> list[Hit]:
    """The hits that are no coincidence. Beside another name, a doubtful name is certain."""
    names = [hit for hit in hits if hit.value.kind == "name"]
    paired = {
        hit.start
        for left, right in pairwise(names)
        if BETWEEN_NAMES.fullmatch(text, left.end, right.start)
        for hit in (left, right)
    }

    def may_be_a_word(hit: Hit) -> bool:
        return doubtful(text, hit) or (product and hit.value.kind == "name" and everyday(hit.value.text))

    return [hit for hit in hits if hit.start in paired or not may_be_a_word(hit)]
