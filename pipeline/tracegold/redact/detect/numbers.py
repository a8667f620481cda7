"""Finds the numbers in a conversation that no rule knows by shape: those asked for or labelled, and leftover ones."""

import re
from collections.abc import Iterator

from tracegold.redact.conversation import Utterance
from tracegold.redact.detect import spelt_digits
from tracegold.redact.detect.dates import DATE
from tracegold.redact.detect.identifiers import MEASURE_OR_YEAR
from tracegold.redact.detect.languages import labels, language_of, pattern, phrases, words
from tracegold.redact.detect.lexicon import word_class
from tracegold.redact.detect.public_names import is_general_question
from tracegold.redact.detect.rules import W, digits
from tracegold.redact.spelling import TextSpan

LEFTOVER = "number"  # The field of a number that nothing labels.
# A word with a digit in it, with any groups of digits after it. Lone letters between them belong to it: 4 g 47.
CODE = re.compile(
    rf"(?<!{W})(?=[A-Za-z-]{{0,12}}+\d)[A-Za-z\d]{{1,40}}+"
    rf"(?>(?:(?:[ -]| [b-z] )\d{{1,20}}+(?!{W}|[.,:/]\d)|-[A-Za-z\d]{{1,20}}+){{0,24}})"
    rf"(?!{W})"
)
DIGIT = re.compile(r"\d")
DIGITS = re.compile(r"\d++")
ONE_BY_ONE = re.compile(r"\d(?:[ -]\d){3,}")
PLAIN = re.compile(r"[\d -]++|[A-Za-z]{1,3}\d{6,}")
# What makes a number part of an amount, a date, a path, a formula, a host's address or a machine's record.
PART_BEFORE = re.compile(r"(?:[$€£¥₹] ?|\d[.,:/]|[\w/][/_.=]|[&~^]|\d [*+x×/=] |\w\.\w{1,12}:|host:|\w\*|:\w{1,4}:)\Z")
PART_AFTER = re.compile(r"[.,:/]\d| [*+x×/=] \d| ?[%€$£°]|[_(]|\.[a-z]{2,4}\b")
YEAR = re.compile(r"(?:19|20)\d\d")
EARLY_YEAR = re.compile(r"1\d{3}")
ROUND = re.compile(r"\d{2,3}00|\d{1,4}(?: ?000)+|9+")
MONTH = pattern("months")
DAY = r"\d\d?(?:st|nd|rd|th)?"
BIRTH_DATE = re.compile(
    rf"{DATE.pattern}|\b(?i:(?:{MONTH})\.? (?:the )?{DAY}|{DAY} (?:of )?(?:{MONTH}))\b(?:,? (?:of |')?\d\d(?:\d\d)?\b)?"
    rf"|\d{{4}}年\d\d?月\d\d?日|(?<![\w./-])(?:19\d\d|20[01]\d)(?![\w/-]|\.\d)"
)
SENTENCE_END = re.compile(r"[!?。\n]|\w{4}\. ")
NAME_BEFORE = re.compile(r"(?:[a-z,] |\b(?=[A-Z]{2}))([A-Z][A-Za-z]{1,20})[ -]\Z")  # Nokia 3310, RTX 4090
SOURCE_CODE = re.compile(r"```|[;{]\n|\w\(\)|\) ?[{:]\n| == |HTTP/\d")
REACH = 60  # Characters before a number in which its label is looked for.
# For each label of a personal number: the kind of value, and its least and most digits.
KINDS = {
    "pin": ("secret", 3, 8),
    "secret": ("secret", 3, 40),
    "postcode": ("postcode", 4, 9),
    "national_id": ("national_id", 4, 20),
    "card": ("card", 12, 19),
    "phone": ("phone", 7, 15),
    "account": ("id", 3, 40),
    "id": ("id", 3, 40),
}
# For each label of a harmless number, its most digits.
HARMLESS = {"amount": 6, "other": 8, "product": 14}


def _before(text: str, start: int) -> list[str]:
    """The last words of the sentence before a place."""
    return words(SENTENCE_END.split(text[max(0, start - REACH) : start])[-1])


def _label_at(text: str, start: int) -> str | None:
    """The label of the value at a place. That of a harmless number covers a list, and any other only one value."""
    label = _label(_before(text, start))
    if label is None or label in HARMLESS:
        return label
    return _label(words(DIGITS.split(text[max(0, start - REACH) : start])[-1]))


def _label(before: list[str]) -> str | None:
    """The label that words end with, or that only a few small words follow: "my PIN is actually"."""
    for kind, _, end in reversed(list(labels().find(before))):
        between = before[end:]
        small = all(word in phrases("common", "articles", "fillers", "months") or word == "id" for word in between)
        if kind in HARMLESS:  # In "pay to 48213" the number is no amount.
            return kind if small and len(between) <= 3 and not {"to", "from"} & set(between) else None
        return kind if len(between) <= (4 if small else 2) else None
    return None


def _as_one_of(wanted: list[str], code: str, start: int) -> TextSpan | None:
    """Read a code as the first of these labels that its length fits."""
    size = len(digits(code))
    if size != len(re.sub(r"\W", "", code)):
        if MEASURE_OR_YEAR.fullmatch(code) or (size < 3 and len(code) < 6):
            return None
        wanted = [label for label in wanted if label not in ("card", "phone")] or ["account"]
        size = max(size, 4)
    if size < 3 or (size == 3 and code.endswith("00") and not {"pin", "secret"} & set(wanted)):
        return None
    label = next((label for label in wanted if KINDS[label][1] <= size <= KINDS[label][2]), None)
    if not label and size < 4:
        return None
    label = label or ("id" if wanted[0] == "id" else "account")
    return TextSpan(start, start + len(code), KINDS[label][0], "record_id" if label == "id" else label)


def _is_year(text: str, number: str, before: list[str]) -> bool:
    if YEAR.fullmatch(number):
        return True
    cued = before and before[-1] in phrases("year", "months", language=language_of(text))
    return bool(EARLY_YEAR.fullmatch(number) and (cued or is_general_question(text)))


def _follows_a_brand(text: str, start: int) -> bool:
    brand = NAME_BEFORE.search(text[max(0, start - 24) : start])
    return bool(brand and word_class(brand[1]) not in "GF")


def _is_leftover(text: str, start: int, number: str, before: list[str]) -> bool:
    """Whether a number that nothing labels could single somebody out."""
    size = len(digits(number))
    if ONE_BY_ONE.fullmatch(number):
        return size > 5 and digits(number) not in "0123456789" and len(set(digits(number))) > 2
    groups = [group for group in DIGITS.findall(number) if len(group) > 3]
    if ROUND.fullmatch(number) or all(_is_year(text, group, before) or ROUND.fullmatch(group) for group in groups):
        return False
    if size > 5:
        return True
    if int(digits(number)).bit_count() == 1 or SOURCE_CODE.search(text, max(0, start - 500), start + 500):
        return False
    return not _follows_a_brand(text, start)


def _codes(text: str) -> Iterator[tuple[int, str]]:
    """Each code or number, with its start. Numbers that only stand side by side come one at a time."""
    for found in CODE.finditer(text):
        code = found[0]
        if (
            not DIGIT.search(code)
            or DATE.match(code)
            or PART_BEFORE.search(text[max(0, found.start() - 16) : found.start()])
        ):
            continue
        if PART_AFTER.match(text, found.end()):
            continue
        groups = code.split(" ")
        if len(groups) == 2 and max(map(len, groups)) > 3:
            yield found.start(), groups[0]
            yield found.end() - len(groups[1]), groups[1]
        elif len(code) > 2:
            yield found.start(), code


def _is_measure(text: str, end: int, size: int) -> bool:
    """Whether a unit or a month follows a number."""
    after = text[end : end + 16].removeprefix(" ").removeprefix("-")
    following = words(after) if after[:1].isalpha() else []
    return size <= 7 and any(start == 0 for _, start, _ in phrases("units", "months").find(following))


def _birth_dates(text: str, asked: tuple[str, ...]) -> Iterator[TextSpan]:
    if "birth_date" not in asked and not phrases("label.birth_date").within(words(text)):
        return
    for found in BIRTH_DATE.finditer(text):
        is_answer = "birth_date" in asked and found.start() < REACH and not re.search(r"20[2-9]\d", found[0])
        if is_answer or (_label_at(text, found.start()) == "birth_date" and not is_general_question(text)):
            yield TextSpan(*found.span(), "birth_date", "birth_date")


def _number(text: str, start: int, code: str, said: Utterance) -> TextSpan | None:
    """Read one code or number by its label, else by the question before it, else as a leftover."""
    size = len(digits(code))
    label = _label_at(text, start)
    if label == "product" and code.isdecimal() and size <= HARMLESS[label]:
        return TextSpan(start, start + len(code), "product")
    if size <= HARMLESS.get(label or "", 0) or _is_measure(text, start + len(code), size):
        return None
    before = _before(text, start)
    if label in KINDS and not (size == 4 and _is_year(text, code, before) and before[-1] in phrases("year")):
        return _as_one_of([label], code, start)
    wanted = [kind for kind in said.asked.kinds if kind in KINDS]
    is_answer = (
        wanted
        and len(text) < 4 * REACH
        and (len(before) <= 4 or (code.isdecimal() and not _follows_a_brand(text, start)))
    )
    if is_answer and not (before and _is_year(text, code, before) and before[-1] in phrases("year", "months")):
        return _as_one_of(wanted, code, start)
    if any(size <= HARMLESS.get(kind, 0) for kind in said.asked.kinds if kind != "other"):
        return None
    is_customers = said.by_customer or phrases("your", language=language_of(text)).within(before)
    if is_customers and PLAIN.fullmatch(code) and _is_leftover(text, start, code, before):
        return TextSpan(start, start + len(code), "id", LEFTOVER)
    return None


def find(said: Utterance) -> Iterator[TextSpan]:
    """Find the personal numbers in an utterance, and those of products, which have the kind `product`.

    Of the agent's numbers, only long ones that it calls the customer's are personal.
    """
    text = said.text[said.start : said.end]
    if said.by_customer:
        yield from spelt_digits.find(text)
    if not DIGIT.search(text):
        return
    if said.by_customer:
        yield from _birth_dates(text, said.asked.kinds)
    for start, code in _codes(text):
        if (said.by_customer or len(digits(code)) > 4) and (span := _number(text, start, code, said)):
            yield span
