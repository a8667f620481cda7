"""The parts that patterns are built from.

Every repeat in a pattern is bounded, or possessive behind a look-behind. That keeps the time linear in the text.
A group is made possessive as (?>(?:...)*), because Python 3.11.2 mismatches the short form.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tracegold.redact.detect.field_names import snake
from tracegold.redact.detect.lexicon import everyday
from tracegold.redact.spelling import UNSPACED, TextSpan

W = rf"[^\W{UNSPACED}]"
START = rf"(?<!{W})(?<![$€£¥])(?<!\d[.,-])"  # Not in the middle of a word, a number or an amount.
END = rf"(?!{W}|[.,-]\d|%| ?(?:USD|EUR|GBP|€|dollars|euros|ms|bytes|tokens|miles|points|items|units)\b)"
# What stands between a cue and its value: "zip code is actually 98187".
LINK = (
    r"""(?>(?:[\s:=#*"'`(,-]|\b(?:is|was|are|it['’]?s|it|be|will|should|would|might|of|on|now|to|as|actually|which"""
    r"|reads|es|ist|est|lautet)\b){0,12})"
)
REACH = 10_000  # How far from what it needs a rule still looks.
ZEROS = str.maketrans("123456789", "0" * 9)
PLACEHOLDER = re.compile(
    r"(?i)\W*+(?:x+|redacted|scrubbed|none|null|nil|true|false|undefined|n/a)?\W*+|\$[A-Z_]+|(?:<|\$?\{|\[).*[>}\]]"
)


def outline(text: str) -> str:
    """The text in lower case, with 0 for each digit."""
    return text.lower().translate(ZEROS) if text.isascii() else re.sub(r"\d", "0", text.lower())


def digits(text: str) -> str:
    """The digits of a text, in ASCII."""
    return "".join(str(int(digit)) for digit in re.findall(r"\d", text))


def unusual(text: str) -> bool:
    """Whether a value can be told from a placeholder, and from the next word of a sentence."""
    parts = re.split("[-/'’]", text[:200].strip("*()!"))
    return not PLACEHOLDER.fullmatch(text[:200]) and not all(part.isalpha() and everyday(part) for part in parts)


def stretches(places: Iterable[tuple[int, int]], reach: int) -> Iterator[tuple[int, int]]:
    """Places in a text, in order, widened by `reach` and joined where they then meet."""
    start = end = 0
    for first, last in places:
        if first - reach > end:
            if end:
                yield start, end
            start = first - reach
        end = last + reach
    if end:
        yield start, end


@dataclass
class Rule:
    """A regex that finds one kind of value: its group `v`, or else the match. A group `field` names what it is of."""

    kind: str
    pattern: str
    needs: str = ""  # One of these alternatives is in the text's outline, or the rule need not run.
    accept: Callable[[str], object] = bool
    field: str | None = None

    @cached_property
    def _needs(self) -> list[str]:
        return self.needs.split("|")

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def find(self, text: str, outlined: str) -> list[TextSpan]:
        """Find every value in a text, given its `outline`."""
        present = list(filter(outlined.__contains__, self._needs))
        if not present:
            return []
        start = 0
        end = len(text)
        if len(outlined) == len(text) > REACH:
            start = min(map(outlined.find, present)) - REACH
            if self.kind != "secret":  # A key may be of any length.
                end = max(map(outlined.rfind, present)) + REACH
        return [span for found in self._compiled.finditer(text, start, end) for span in self._span(found, self.field)]

    def at(self, text: str, start: int, field: str) -> Iterator[TextSpan]:
        """Find a value that begins at `start`."""
        if found := self._compiled.match(text, start, start + 4000):
            yield from self._span(found, field)

    def _span(self, found: re.Match[str], field: str | None) -> Iterator[TextSpan]:
        named = found.re.groupindex
        value = named.get("v", 0)
        if self.accept(found[value]):
            yield TextSpan(*found.span(value), self.kind, f"{snake(found['field'])}_id" if "field" in named else field)
