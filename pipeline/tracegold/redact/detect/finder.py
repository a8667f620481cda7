"""Find everything personal in one text, by running each detector on it."""

import re
from collections.abc import Iterator
from functools import lru_cache

import regex

from tracegold.errors import Problem
from tracegold.redact.conversation import Utterance
from tracegold.redact.detect import (
    addresses,
    answers,
    bare_answers,
    contacts,
    credentials,
    documents,
    identifiers,
    labelled,
    names,
    numbers,
    unspaced,
)
from tracegold.redact.detect.lexicon import everyday
from tracegold.redact.detect.rules import outline
from tracegold.redact.spelling import TextSpan
from tracegold.redact.walk import Place

PATTERN_SECONDS = 2  # For each of the user's patterns, on each text.
SHAPE_RULES = [*documents.RULES, *identifiers.RULES, *contacts.RULES]  # The most trusted first.
# Those of them that can match in a text with no digit. Half of all turns are such texts.
WORD_RULES = [
    identifiers.LOCATOR_AFTER_CUE,
    identifiers.USERNAME_AFTER_CUE,
    identifiers.USERNAME_IN_PATH,
    identifiers.MENTION,
    contacts.EMAIL,
    contacts.SPELLED_EMAIL,
]
SAID = ("", "content", "input", "text", "message", "question", "query", "output", "to", "from", "note", "rubric")
DEDICATION = re.compile(r"(?i)\b(?:for|to|from) |['’]s ")  # A mug for Maria is named after a real person.


class Finder:
    """Runs the built-in detectors and the user's own patterns."""

    def __init__(self, own_patterns: dict[str, str]) -> None:
        self.topics: frozenset[str] = frozenset()
        self._own = {}
        for kind, source in own_patterns.items():
            try:
                self._own[kind] = regex.compile(source)
            except (regex.error, RecursionError) as error:
                raise Problem(f"tracegold.toml: redact.patterns.{kind}: not a regex ({error}). Fix it.") from None

    def note_topics(self, text: str) -> None:
        """Note what the conversation asks for, since the answer may come bare."""
        text = text.lower()
        unseen = bare_answers.TOPICS.keys() - self.topics
        self.topics |= {kind for kind in unseen if bare_answers.TOPICS[kind].search(text)}

    def find(self, text: str, place: Place) -> list[TextSpan]:
        """Spans that may overlap, the most trusted first."""
        if place.kind == "structure":
            return []
        field = place.field if place.kind or place.field in SAID else "-"
        return [*self._own_matches(text), *_built_in(text, place.kind, field, self.topics)]

    def _own_matches(self, text: str) -> Iterator[TextSpan]:
        """Matches of the user's own patterns."""
        for kind, pattern in self._own.items():
            try:
                yield from [
                    TextSpan(*found.span(), kind, kind) for found in pattern.finditer(text, timeout=PATTERN_SECONDS)
                ]
            except TimeoutError:
                raise Problem(
                    f"tracegold.toml: redact.patterns.{kind} took over {PATTERN_SECONDS} s on one text. "
                    "Rewrite it without nested repeats."
                ) from None


@lru_cache(maxsize=4096)  # The check reads again what has just been redacted.
def _built_in(text: str, kind: str | None, field: str, topics: frozenset[str]) -> list[TextSpan]:
    """Run every built-in detector on a text, given the kind and the name of its field."""
    outlined = outline(text)
    secrets = [span for rule in credentials.RULES for span in rule.find(text, outlined)]
    shaped = [span for rule in (SHAPE_RULES if "0" in outlined else WORD_RULES) for span in rule.find(text, outlined)]
    # In postgres://admin:hunter2@db.internal, the password and the host are no email address.
    passwords = {span.end for span in secrets if text.startswith("@", span.end)}
    shaped = [span for span in shaped if span.kind != "email" or text.find("@", span.start, span.end) not in passwords]
    if kind == "product":
        shaped = [span for span in shaped if span.kind != "id" or span.field]
    sure, less_sure = labelled.find(text)
    spans = [*labelled.whole(text, kind, field), *sure, *secrets, *shaped]
    spans += _listed_ids(text, spans)
    spans += [*addresses.find(text), *unspaced.addresses(text)]
    is_thing = kind == "product" and not DEDICATION.search(text)
    if is_thing and field == "name" and names.is_only_a_name(text):  # A passenger has a name and a price too.
        spans += names.whole(text, field, sure=True)
    elif kind != "tag" and not is_thing:
        spans += names.find(text)
    if field in SAID:
        asked = [rule for rule in bare_answers.RULES if rule.kind in topics]
        phones = [] if contacts.GOODS.search(outlined) else [contacts.BARE_PHONE]
        spans += [span for rule in [*phones, *asked] for span in rule.find(text, outlined)]
    return spans + less_sure


@lru_cache(maxsize=256)
def in_context(said: Utterance) -> list[TextSpan]:
    """Find what is personal only because of who said it, and after which question. The most trusted come first."""
    spans = [*answers.find(said.text[said.start : said.end], said.asked), *numbers.find(said)]
    return [span.moved(said.start) for span in spans]


def named_like_a_person(product: str) -> bool:
    """Whether prose about a product, such as a Herman Miller Chair, would be taken to name somebody."""
    if (
        len(product) > 100
        or DEDICATION.search(product)
        or re.search(r"@|\d{5}", product)
        or names.is_only_a_name(product)
    ):
        return False
    return any(map(everyday, product.split())) and any(names.find(product))


def _listed_ids(text: str, spans: list[TextSpan]) -> list[TextSpan]:
    """The rest of "orders 41822, 41823 and 41830": codes of the same length that follow an id."""
    more = []
    ends = {span.end for span in spans if span.kind == "id"}
    for span in spans:
        while span.kind == "id" and (found := identifiers.NEXT_ID.match(text, span.end)) and found.end() not in ends:
            code = found["v"]
            word = code.isalpha() and not code.isupper()
            if word or len(code) != span.end - span.start or not identifiers.is_id(code):
                break
            span = span._replace(start=found.start("v"), end=found.end())
            ends.add(span.end)
            more.append(span)
    return more
