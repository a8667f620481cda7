"""The parts that patterns are built from.

Every repeat in a pattern is bounded, or possessive behind a look-behind. That keeps the time linear in the text.
A group is made possessive as (?>(?:...)*), because Python 3.11.2 mismatches the short form.
"""

import re
from collections.abc import Callable, Iterator

from tracegold.redact.fields import snake
from tracegold.redact.lexicon import everyday
from tracegold.redact.spelling import UNSPACED, Span

W = rf"[^\W{UNSPACED}]"
START = rf"(?<!{W})(?<![$€£¥])(?<!\d[.,-])"  # Not in the middle of a word, a number or an amount.
END = rf"(?!{W}|[.,-]\d|%| ?(?:USD|EUR|GBP|€|dollars|euros|ms|bytes|tokens|miles|points|items|units)\b)"
# What stands between a cue and its value: "zip code is actually 98187".
LINK = (
    r"""(?>(?:[\s:=#*"'`(,-]|\b(?:is|was|are|it['’]?s|it|be|should|would|might|of|on|now|to|as|actually|which"""
    r"|es|ist|est|lautet)\b){0,12})"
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
    return "".join(str(int(digit)) for digit in re.findall(r"\d", text))


def unusual(text: str) -> bool:
    """Whether a value can be told from a placeholder, and from the next word of a sentence."""
    parts = re.split("[-/'’]", text[:200].strip("*()!"))
    return not PLACEHOLDER.fullmatch(text[:200]) and not all(part.isalpha() and everyday(part) for part in parts)


class Rule:
    """The value is the pattern's group `v`, or else its whole match. The group `field` names what it identifies."""

    def __init__(self, kind: str, pattern: str, *, needs: str = "", accept: Callable[[str], object] = bool) -> None:
        self.kind = kind
        self.pattern = pattern
        self.needs = needs.split("|")  # One of these is in the text's outline, or the rule need not run.
        self.accept = accept

    def find(self, text: str, outlined: str) -> Iterator[Span]:
        if not (present := [need for need in self.needs if need in outlined]):
            return
        start, end = 0, len(text)
        if len(outlined) == len(text) > REACH:
            start = min(map(outlined.find, present)) - REACH
            end = end if self.kind == "secret" else max(map(outlined.rfind, present)) + REACH  # Keys have no limit.
        for found in re.compile(self.pattern).finditer(text, start, end):
            yield from self._span(found, None)

    def at(self, text: str, start: int, field: str) -> Iterator[Span]:
        if found := re.compile(self.pattern).match(text, start, start + 4000):
            yield from self._span(found, field)

    def _span(self, found: re.Match[str], field: str | None) -> Iterator[Span]:
        named = found.re.groupindex
        value = named.get("v", 0)
        if self.accept(found[value]):
            yield Span(*found.span(value), self.kind, f"{snake(found['field'])}_id" if "field" in named else field)
