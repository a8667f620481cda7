"""Finds a number that is spelt out digit by digit, as speech recognition writes it: four eight two one."""

import re
from collections.abc import Callable, Iterator

from tracegold.redact.detect.languages import LANGUAGES, pattern
from tracegold.redact.spelling import TextSpan, recase

NAMES = [lists["digits"] for _, lists in sorted(LANGUAGES.items()) if "digits" in lists]  # From zero to nine.
ALL_NAMES = {name for names in NAMES for name in names}
WORD = re.compile(r"[^\W\d_]+")
NUMBER = rf"(?i)\b(?:{pattern('digits')})(?:(?:,? |-)(?:{pattern('digits')})\b){{3,24}}"


def _read(text: str) -> tuple[str, list[str]]:
    """The digits that a text spells out, with their names in its language. Both are empty for any other text."""
    said = re.split(",? |-", text.lower())
    names = next((names for names in NAMES if set(said) <= set(names)), [])
    return "".join(str(names.index(word)) for word in said if names), names


def find(text: str) -> Iterator[TextSpan]:
    """Find four or more digits in a row, unless they only count."""
    if sum(word in ALL_NAMES for word in WORD.findall(text.lower())) < 4:
        return
    for found in re.finditer(NUMBER, text):
        number, _ = _read(found[0])
        if number not in "0123456789" and number not in "9876543210":
            yield TextSpan(*found.span(), "spelt_number")


def respelt(text: str, change: Callable[[str], str]) -> str:
    """Spell out, in the language and layout of `text`, what `change` makes of its digits."""
    number, names = _read(text)
    supply = iter(change(number))
    return WORD.sub(lambda word: recase(names[int(next(supply))], word[0]), text)
