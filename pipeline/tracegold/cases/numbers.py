"""Substring search in which a number matches only the same number, however it and its unit are spelt."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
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
    (?: (?P<minus>(?<![^\s(\[:=~,<>"'\0\u3000-\u9fff])-) (?P<currency>[{CURRENCY}])? | (?P<inner>(?<=[{CURRENCY}])-) )?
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
MONEY_SCALE = re.compile(r"(?:mn|mm|[mb])\b")
CURRENCY_BEFORE = re.compile(rf"(?:[{CURRENCY}]|usd|eur|gbp) ?$")
CURRENCY_AFTER = re.compile(rf" ?(?:[{CURRENCY}]|usd|eur|gbp|dollar|pound)")
DECIMALS = re.compile(r"[.,]\d\d?$")
EURO = re.compile(r" ?(?:€|eur)")
VERSION = re.compile(r"(?:\bv|version|release|section|chapter|clause|article|§|python|ios|android) ?$")
LOOSE_SPACE = re.compile(rf"(?<={SLOT}) (?=[%{CURRENCY}])|(?<=[{CURRENCY}]) (?={SLOT})")
# Other ways to write a number's unit, each with the one that it is compared as.
RESPELLINGS = [
    (re.compile(rf"\b(?:usd ?|us\$){SLOT}|{SLOT} ?(?:\$(?!{SLOT})|(?:usd|dollars?)\b)"), f"${SLOT}"),
    (re.compile(rf"\beur ?{SLOT}|{SLOT} ?(?:€(?!{SLOT})|(?:eur|euros?)\b)"), f"€{SLOT}"),
    (re.compile(rf"\bgbp ?{SLOT}|{SLOT} ?(?:£(?!{SLOT})|gbp\b)"), f"£{SLOT}"),
    (re.compile(rf"{SLOT} per ?cent\b"), f"{SLOT}%"),
    (re.compile(rf"{SLOT} to {SLOT}"), f"{SLOT}-{SLOT}"),
    (re.compile(rf"{SLOT}[ -](?=[a-z])"), SLOT),
]
RANGE_LINK = re.compile(rf"(?: ?[%{CURRENCY}])?(?: ?- ?| to | (?P<and>and) )(?P<currency>[{CURRENCY}])? ?")
BETWEEN = re.compile(rf"between [{CURRENCY}]?$")
NEGATING_PREFIX = re.compile(r"(?<=\b(?:un|in|im|il|ir))|(?<=\b(?:dis|non|mis))|(?<=\bnon-)")
SHORT_WORD = re.compile(r"[a-z]{1,3}")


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


def _is_range(low: re.Match[str], high: re.Match[str]) -> bool:
    """Whether two neighbouring numbers are the ends of a range, as in "3-5", "$3 to $5" or "between 3 and 5"."""
    text = low.string
    link = RANGE_LINK.fullmatch(text, low.end(), high.start())
    before = text[max(0, low.start() - 12) : low.start()]
    if not link or (link["and"] and not BETWEEN.search(before)):
        return False
    has_currency = bool(CURRENCY_BEFORE.search(before))
    if link["currency"] and not has_currency:  # Order 12 - $18.
        return False
    if has_currency and "to" in link[0] and not link["currency"]:  # I sent $18 to 4242.
        return False
    try:
        return float(_read(low).value or "nan") < float(_read(high).value or "nan")
    except ValueError:  # A time of day.
        return False


def _tighten_dashes(text: str) -> str:
    return text.replace(" -", "-").replace("- ", "-")


def _respell(outline: str) -> str:
    for spelling, usual in RESPELLINGS:
        outline = spelling.sub(usual, outline)
    return outline


def _positions(phrase: str, text: str) -> Iterator[int]:
    start = text.find(phrase)
    while start >= 0:
        yield start
        start = text.find(phrase, start + 1)


def _has_words(phrase: str, text: str) -> bool:
    """Whether a phrase is in the text, but not as "valid" is in "invalid", or "no" in "know"."""
    if SHORT_WORD.fullmatch(phrase):
        return bool(re.search(rf"(?<![a-zà-ÿ]){phrase}s?(?![a-zà-ÿ])", text))
    if not phrase[0].isalpha():
        return phrase in text
    return any(not NEGATING_PREFIX.match(text, start) for start in _positions(phrase, text))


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

    @cached_property
    def _respelt(self) -> str:
        return _respell(self._split[0])

    def holds(self, phrase: str, *, strict: bool = False) -> bool:
        """Whether a folded phrase is in the text. With `strict`, not as one end of a range or inside its opposite."""
        if NUMBER.search(phrase):
            spellings = {phrase, ANY_SPACE.sub("'", phrase)}
            return any(self._holds_numbers(NumberedText(spelling), strict) for spelling in spellings)
        text = self.text
        if "-" in phrase:
            phrase = _tighten_dashes(phrase)
            text = _tighten_dashes(text)
        return _has_words(phrase, text) if strict else phrase in text

    def _holds_numbers(self, phrase: "NumberedText", strict: bool) -> bool:
        numbers = self._split[1]
        wanted_outline, wanted_numbers = phrase._split
        wanted = [_read(found) for found in wanted_numbers]
        # "18.00" on its own is a sum of money: it is in "$18", but not in "18 days".
        wants_amount = wanted_outline == SLOT and wanted[0].written.endswith((".00", ",00"))
        for first in self._outline_matches(phrase):
            end = first + len(wanted)
            here = [_read(found) for found in numbers[first:end]]
            if not all(map(Number.equals, wanted, here)) or (wants_amount and not here[0].is_amount):
                continue
            if not (strict and (self._splits_range(first) or self._splits_range(end))):
                return True
        return False

    def _outline_matches(self, phrase: "NumberedText") -> Iterator[int]:
        """Yield the index of the first number at each place where the phrase's outline is, as written or respelt."""
        for wanted, outline in ((phrase._split[0], self._split[0]), (phrase._respelt, self._respelt)):
            slots_before = 0
            counted_to = 0
            for start in _positions(wanted, outline):
                slots_before += outline.count(SLOT, counted_to, start)
                counted_to = start
                yield slots_before

    def _splits_range(self, index: int) -> bool:
        """Whether the number at this index ends a range. Three or more joined by dashes are a date or an id."""
        numbers = self._split[1]
        if not 0 < index < len(numbers) or not _is_range(numbers[index - 1], numbers[index]):
            return False
        run = numbers[max(0, index - 2) : index + 2]
        return sum(left.string[left.end() : right.start()] == "-" for left, right in pairwise(run)) < 2
