"""Picks the words and figures of a reply that are stable enough for a check."""

import re
from collections.abc import Iterable, Iterator

from tracegold.cases.text import normal_form
from tracegold.redact.detect.lexicon import word_class

LONGEST = 20_000  # Characters of a reply that are searched for a phrase.
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
LINK = re.compile(r"https?://([a-z.-]{4,60}(?:/[a-z_-]{1,40}){0,4})/?(?=[.,)]?(?: |$))")
FLEETING = re.compile(
    r"https?://\S+|\S{1,64}@\S+|\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\S*|\b\d\d?:\d\d\S*|\b\d\d? ?[ap]\.?m\b"
    rf"|\b{MONTH} \d{{1,4}}(?:st|nd|rd|th)?\b|\b\d\d?(?:st|nd|rd|th)? (?:of )?{MONTH}\b|\b20\d\d\b(?![.,]\d)"
    r"|(?:#|\b(?:id|number|no\.|ref|reference|code|ticket|case|order|request|position)\b(?: is)?[ :#*]{1,4})\d\S*"
    r"|\b[a-z]{1,20}[-_]?\d\S*|\b\d{1,20}[a-z]{1,20}\d\S*|\b[\d.]{1,9} ?(?:ms|s|seconds?|\w{1,9} ago)\b"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|\b(?:today|tomorrow|yesterday)\b"
)
NUMBER = r"(?:(?<!\S)-)?(?<![\w.,])(?<!\d')\d{1,9}(?:[.,']\d{1,6}){0,3}(?![\d]|[.,']\d)"
RANGE = rf"{NUMBER}(?:(?: ?- ?| to ){NUMBER})?"
COUNT = r"(?<!ty[- ])\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|fourteen|thirty|sixty|ninety)"
UNIT = r"(?:business day|working day|minute|hour|day|week|month|year|percent|dollar|euro|pound|[kc]?m|kg|lb|[mgt]b)"
FIGURES = re.compile(
    rf"(?P<money>(?:(?<!\S)-)?[$€£¥] ?{NUMBER}|{NUMBER} ?(?:usd|eur|gbp|[€£]))"
    rf"|(?P<measure>{RANGE} ?%|(?:{RANGE}|{COUNT})[ -]{UNIT}(?=s?\b))|(?P<bare>{NUMBER})(?![a-z])"
)
OUTAGE = re.compile(
    r"\b(?:something went wrong|an error (?:has )?occurred|internal (?:server )?error|traceback|try again later)\b"
)
# How programs and models fail. Other words than these will not bring the same bug back.
BREAKDOWN = re.compile(
    rf"{OUTAGE.pattern}|\b(?:unable to|not able to|cannot|can't|can not) (?:help|assist)\b|\bas an ai\b"
    r"|\b(?:don't|do not) (?:know|understand|have access)\b|\b(?:undefined|null|nan|lorem ipsum)\b|\[object object\]"
    r"|\{\{|</?(?:think|thinking|tool_call|function_call)\b|\b(?:key|type|value|attribute|runtime|index)error\b"
)
NEGATED = re.compile(r"\b(?:non[- ]|(?:not|never|cannot|no longer|\w{2,6}n't) (?:be |been |yet )?)([^\W\d_]{4,30})\b")
FILLER = """about above after again also already always anything apologies apologise apologize assist assistance been
    before being below best both can't certainly contact could course currently day dear does don't else feel
    free from further glad goodbye great happy have having hear hello help here hope however inconvenience into just
    kind kindly know like many more most much need nice only other other patience please problem question questions
    reaching really regards right should since some sorry still such sure than thank thanks that their them then there
    these they this those through understand unfortunately very want welcome well were what when where which while will
    with within wonderful would your yours actually maybe perhaps rather might must shall okay yeah going trying
    wondering make take tell think once"""
EMPTY = frozenset(FILLER.split())


def masked(text: str, unfit: Iterable[str]) -> str:
    """Normalise a text as the checks do, with a bar in place of each stand-in, time and id."""
    text = normal_form(text[:LONGEST])
    longest_first = sorted(set(map(normal_form, unfit)), key=len, reverse=True)
    found = [re.escape(part) for part in longest_first if part in text]
    if found:
        text = re.sub(rf"(?<!\w)(?:{'|'.join(found)})(?!\w)", "|", text)
    return FLEETING.sub(lambda found: found[0] if LINK.match(found[0]) else "|", text)


def figures(text: str, known: set[str]) -> Iterator[str]:
    """Amounts, measures and links in a masked text. A bare number counts if it is `known`, or is all that is said."""
    for found in FIGURES.finditer(text):
        number = re.sub(r"^\D+|\D+$", "", found[0])
        if found.lastgroup == "money":
            # Without its currency it also fits "39.90 dollars". A short number alone would fit too much.
            distinct = len(number) > 3 and "-" not in found[0]
            yield number if distinct else found[0]
        elif found.lastgroup == "measure" or number in known or (len(words(text)) < 4 and len(number) < 5):
            yield found[0]
    yield from LINK.findall(text)


def words(text: str) -> list[str]:
    """The words that carry meaning, in their order."""
    found = re.findall(r"(?<![\w'])[^\W\d_]{4,30}(?![\w'])", text)
    return [word for word in dict.fromkeys(found) if word not in EMPTY]


def topic(text: str) -> list[str]:
    """Words for a check: only everyday ones, in case the redactor missed a name."""
    return [word for word in words(text) if word.isascii() and len(word) < 15 and word_class(word) in "wn"]


def added(old: str, new: str) -> list[str]:
    """The everyday words that only the new text has, the longest first."""
    stems = {word[:5] for word in words(old)}
    return sorted((word for word in topic(new) if word[:5] not in stems), key=len, reverse=True)


def denied(old: str, new: str) -> list[str]:
    """The phrases in which the new text negates a word that the old one states, such as "not refundable"."""
    stated = words(NEGATED.sub("|", old))
    return [found[0] for found in NEGATED.finditer(new) if found[1] in stated and found[0] not in old]


def plain_words(reply: str, text: str) -> list[str]:
    """The words of a masked text that a reply writes without a capital, in any language. The longest come first."""
    written = set(re.findall(r"[^\W\d_]+", reply[:LONGEST]))
    found = re.findall(r"(?<![\w'])[^\W\d_]{4,30}(?![\w'])", text)
    return sorted((word for word in dict.fromkeys(found) if word in written), key=len, reverse=True)


def changed_numbers(old: str, new: str) -> list[str]:
    """Each number in the new text with its next word, where the old text has another number before that word."""
    counted = re.compile(rf"({NUMBER}) ([^\W\d_]{{2,30}})")
    before = counted.findall(old)
    units = {unit for _, unit in before}
    return [
        f"{number} {unit}" for number, unit in counted.findall(new) if unit in units and (number, unit) not in before
    ]
