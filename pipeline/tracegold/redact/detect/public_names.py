"""Tells the names that a text is about, such as places, products and public figures, from a customer's."""

import gzip
import re
from functools import cache, lru_cache
from pathlib import Path

from tracegold.redact.detect import name_cues as cues
from tracegold.redact.detect.languages import language_of, phrases, words
from tracegold.redact.detect.lexicon import common_given_name, word_class

# One line for each of: place, figure, and namesake, which is a figure whose family name is common.
FILE = Path(__file__).with_name("public_names.txt.gz")
LONGEST_QUESTION = 300
AROUND = 300  # Characters on each side of a name in which to look for talk of somebody's records.
WORD_AFTER = re.compile(r"(?:['’]s?)?[ -]([^\W\d_]{1,30})")
NUMBER_AFTER = re.compile(r"[ -]\d")
CONTACT = re.compile(r"@|\d{5}|\d{3}[ -]\d{3}")


def key(name: str) -> str:
    """A name as the list has it: `john_kennedy` for John F. Kennedy."""
    return "_".join(word for word in words(name) if len(word) > 1)


@cache
def _listed() -> dict[str, str]:
    lines = map(str.split, gzip.decompress(FILE.read_bytes()).decode().splitlines())
    return {name: kind for kind, *names in reversed(list(lines)) for name in names}


def _is_about_records(text: str) -> bool:
    """Whether a text speaks of an order, an account or the like, or holds a way to reach somebody."""
    return bool(CONTACT.search(text)) or phrases("records", language=language_of(text)).within(words(text))


@lru_cache(maxsize=64)
def is_general_question(text: str) -> bool:
    """Whether a text is one question about the world, and not about the customer or anybody's records."""
    if len(text) > LONGEST_QUESTION or not text.rstrip().endswith("?"):
        return False
    said = words(text)
    language = language_of(text)
    if not phrases("question", language=language).within(said):
        return False
    return not phrases("me", language=language).within(said) and not _is_about_records(text)


def _is_after_article(text: str, before: list[str]) -> bool:
    """Whether an article comes just before. The rules in names.py know the English ones."""
    language = language_of(text)
    return language != "en" and bool(before) and before[-1] in phrases("articles", language=language)


def is_public(text: str, start: int, end: int) -> bool:
    """Whether words that look like a person's name are no private person's here."""
    lead = text[max(0, start - 32) : start]
    before = words(lead) if lead.endswith((" ", "'", "’", "-")) else []
    after_article = _is_after_article(text, before)
    if cues.SURE_CUE.match(lead) or (cues.CUE.match(lead) and not cues.WEAK_CUE.match(lead) and not after_article):
        return False
    name = key(text[start:end])
    parts = name.split("_")
    following = WORD_AFTER.match(text, end)
    after = words(following[1]) if following else []
    listed = _listed().get(name) or _listed().get("_".join([name, *after]))
    has_given_name = any(word_class(part) == "G" for part in parts)
    starts_with_given_name = common_given_name(parts[0]) or (len(parts) > 1 and word_class(parts[0]) == "G")
    if listed == "place" or name in phrases("products"):
        return not cues.CUE_AFTER.match(text, end)
    if name in phrases("months") and NUMBER_AFTER.match(text, end):
        return True
    if not has_given_name and phrases("thing_after").within([*parts[1:], *after]):
        return True
    says_little = len(parts) == 1 or language_of(text) == "de"  # German gives every noun a capital.
    if is_general_question(text) and (listed or (says_little and not starts_with_given_name)):
        return True
    is_thing = phrases("thing_before").ending(before) or (len(parts) > 1 and parts[0] in phrases("thing_before"))
    if (
        is_thing
        or (after_article and not starts_with_given_name)
        or (listed == "figure" and len(text) > end - start + 8)
    ):
        return not _is_about_records(text[max(0, start - AROUND) : end + AROUND])
    return False
