"""Substring search in which a number matches only the same number, however it is spelt."""

import re
import unicodedata
from functools import cached_property
from typing import NamedTuple

CURRENCY = "$€£¥₹₩₽₺"
SLOT = "\x01"  # Stands for a number.
# A space between thousands becomes an apostrophe. An ordinary space may also part two numbers, so it counts only in
# an amount such as "1 540 €".
NARROW_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
ANY_SPACE = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
AMOUNT_SPACE = re.compile(
    r" (?<=\d )(?<!\d{4} )(?<![.,]\d\d )(?=\d{3}(?: \d{3}){0,4}(?:,\d\d?)? ?(?:[€₽]|eur|kr\b|zł))"
)
UNITS = "one|two|three|four|five|six|seven|eight|nine"
NUMBER = re.compile(
    rf"""
    (?: (?P<minus>(?<![^\s(\[:=~"'\0\u3000-\u9fff])-) (?P<currency>[{CURRENCY}])? | (?P<inner>(?<=[{CURRENCY}])-) )?
    (?P<digits>
        \d\d?(?::\d\d){{1,2}}(?!\d)                         # 12:30
      | \d{{1,3}}(?:\.\d{{3}}){{1,9}},\d++                  # 1.540,50
      | \d{{1,3}}(?:'\d{{3}}){{1,9}}(?!\d)(?:[.,]\d++)?     # 1'540.50
      | (?!0)\d{{1,3}}(?:,\d\d){{0,9}}(?:,\d{{3}}){{1,9}}(?!\d)(?:\.\d++)?   # 1,540.50 and 1,54,000
      | (?<!\d,)(?<!\[)(?:0,\d++|\d++,\d\d?)(?![.,]?\d)     # 18,50 but not the list 1,2,3
      | \d++(?:\.\d++)*                                    # 18, 18.50 and 1.2.3
      | (?<![^\s({CURRENCY}-])\.\d++                        # .5
    )
    | \b(?P<words>
        (?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:[- ](?:{UNITS}))?
      | (?:thir|four|fif|six|seven|eigh|nine)teen | ten | eleven | twelve | {UNITS}
    )\b
    """,
    re.VERBOSE,
)
SCALE = re.compile(r" ?(?:hundred|thousand|[mb]illion|trillion|lakh|crore|bn\b|mio\b|[千万萬亿億])|k\b")
MONEY_SCALE = re.compile(r"[mb]\b")
CURRENCY_BEFORE = re.compile(rf"(?:[{CURRENCY}]|usd|eur|gbp) ?$")
CURRENCY_AFTER = re.compile(rf" ?(?:[{CURRENCY}]|usd|eur|gbp|dollar|pound)")
DECIMALS = re.compile(r"[.,]\d\d?$")
EURO = re.compile(r" ?(?:€|eur)")
VERSION = re.compile(r"(?:\bv|version|release|section|chapter|clause|article|§|python|ios|android) ?$")
LOOSE_SPACE = re.compile(rf"(?<={SLOT}) (?=[%{CURRENCY}])|(?<=[{CURRENCY}]) (?={SLOT})")


class Number(NamedTuple):
    """One number in a text."""

    written: str
    value: str | None  # One spelling for each value. None if it has no sure value, such as 1.2.3.
    factor: str  # Its sign, and a word such as "million".
    is_amount: bool = False  # It has a currency or decimals.

    def equals(self, other: "Number") -> bool:
        same_value = self.value is not None and self.value == other.value
        return self.factor == other.factor and (same_value or self.written == other.written)


def _value(digits: str, *, in_euros: bool) -> str | None:
    """Spell a number without separators or trailing zeros. Leading zeros stay: 007 is not 7."""
    if ":" in digits:
        hour, minute, *second = digits.split(":")
        return ":".join([hour.zfill(2), minute, *(second or ["00"])])
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+", digits):
        # 1.540 is a thousand times more in Berlin than in London.
        return digits.replace(".", "") + "." if in_euros or digits.count(".") > 1 else None
    if re.fullmatch(r"[\d.']+,\d\d?|0,\d+|\d+[.'][\d.']+,\d+", digits):
        digits = digits.replace(".", "").replace(",", ".")
    whole, _, fraction = digits.replace(",", "").replace("'", "").partition(".")
    return None if "." in fraction else f"{whole or 0}.{fraction.rstrip('0')}"


def _read(found: re.Match[str]) -> Number:
    text = found.string
    scale = SCALE.match(text, found.end())
    factor = scale[0].strip() if scale else ""
    if found["words"]:
        return Number(found["words"].replace(" ", "-"), None, factor)
    digits = found["digits"]
    if not digits.isascii():
        digits = "".join(str(unicodedata.decimal(char, char)) for char in digits)
    start = found.start("digits")
    before = text[max(0, start - 12) : start]
    if before.endswith(tuple(CURRENCY)) and MONEY_SCALE.match(text, found.end()):
        factor = text[found.end()]
    if found["minus"] or found["inner"]:
        factor = f"-{factor}"
    if VERSION.search(before) and not digits.endswith(".0") and "." in digits:
        return Number(digits, None, factor)  # Version 3.10 is not 3.1.
    in_euros = "€" in before[-2:] or bool(EURO.match(text, found.end()))
    has_currency = CURRENCY_BEFORE.search(before) or CURRENCY_AFTER.match(text, found.end())
    is_amount = bool(has_currency or DECIMALS.search(digits))
    return Number(digits, _value(digits, in_euros=in_euros), factor, is_amount)


def _tighten_dashes(text: str) -> str:
    return text.replace(" -", "-").replace("- ", "-")


class NumberedText:
    """Folded text, seen as an outline with a slot for each number, and the numbers that fill the slots."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _split(self) -> tuple[str, list[re.Match[str]]]:
        numbers: list[re.Match[str]] = []

        def take(found: re.Match[str]) -> str:
            numbers.append(found)
            return (found["currency"] or "") + SLOT

        outline = NUMBER.sub(take, AMOUNT_SPACE.sub("'", self.text.replace(SLOT, "")))
        return _tighten_dashes(LOOSE_SPACE.sub("", outline)), numbers

    def holds(self, phrase: str) -> bool:
        """Whether a folded phrase is in the text."""
        if NUMBER.search(phrase):
            spellings = {phrase, ANY_SPACE.sub("'", phrase)}
            return any(self._holds_numbers(NumberedText(spelling)) for spelling in spellings)
        if "-" in phrase:
            return _tighten_dashes(phrase) in _tighten_dashes(self.text)
        return phrase in self.text

    def _holds_numbers(self, phrase: "NumberedText") -> bool:
        outline, numbers = self._split
        wanted_outline, wanted_numbers = phrase._split
        wanted = [_read(found) for found in wanted_numbers]
        # "18.00" on its own is a sum of money: it is in "$18", but not in "18 days".
        wants_amount = wanted_outline == SLOT and wanted[0].written.endswith((".00", ",00"))
        slots_before = 0
        counted_to = 0
        while (start := outline.find(wanted_outline, counted_to)) >= 0:
            slots_before += outline.count(SLOT, counted_to, start)
            here = [_read(found) for found in numbers[slots_before : slots_before + len(wanted)]]
            if all(map(Number.equals, wanted, here)) and (not wants_amount or here[0].is_amount):
                return True
            slots_before += outline[start] == SLOT
            counted_to = start + 1
        return False
