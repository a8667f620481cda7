"""Finds messages that say nearly the same, by the words that they share."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from tracegold.util import jsontext

ALIKE = 0.7  # The share of their words that two near-duplicates have in common.
MOST_COMPARED = 1000  # Bounds the search for near-duplicates where every message uses the same few words.

# Ids, amounts, addresses and masks differ between customers, and between a trace and its redacted case.
PARTICULAR = re.compile(r"(?<![!-~])[!-/:-?A-~]*+(?:[0-9@]|(?<=/)\w)[!-~]*")
WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
NAMED = re.compile(r"(?<=[\w,;] )[A-ZÀ-ÞА-Я][^\W\d_A-Z]+")
FILLER_WORDS = (
    "a an the i i'm i'd i've me my we our us you your it it's its this that is are am was were be been do does did "
    "have has had can could would will should to of for in on at with from by about and or but so if as hi hello hey "
    "please pls thanks thank there just like want need"
)
FILLER = frozenset(FILLER_WORDS.split())


def wording(value: Any) -> str:
    """The words that say what a message is about, sorted. Redaction leaves them as they are."""
    text = unicodedata.normalize("NFKC", jsontext.as_text(value)[:1000]).replace("’", "'")
    text = PARTICULAR.sub(" ", text)
    nameless, names = NAMED.subn(" ", text)
    text = (nameless if names * 2 <= text.count(" ") else text).casefold()
    pairs = set()  # Scripts without spaces have pairs of characters in place of words.
    if not text.isascii():
        pairs = {run[start : start + 2] for run in UNSPACED.findall(text) for start in range(max(len(run) - 1, 1))}
        text = UNSPACED.sub(" ", text)
    words = set(WORD.findall(text))
    meaningful = {word.removesuffix("'s") for word in words - FILLER} | pairs
    return " ".join(sorted(meaningful or words))


class SimilarityIndex:
    """Finds the wordings that are near a given one by Jaccard similarity, without comparing it with them all."""

    def __init__(self, wordings: Iterable[str]) -> None:
        self._by_word: dict[str, list[str]] = defaultdict(list)
        for text in wordings:
            for word in text.split():
                self._by_word[word].append(text)

    def near(self, text: str, most: int = MOST_COMPARED) -> list[str]:
        """The wordings that are like this one, nearest first. At most `most` are compared."""
        words = set(text.split())
        by_rarity = sorted((self._by_word.get(word, []) for word in sorted(words)), key=len)
        # A near wording may lack only so many of the words, so it has at least one of one more than that.
        may_lack = int(len(words) * (1 - ALIKE) + 1e-9)
        others = islice(chain.from_iterable(by_rarity[: may_lack + 1]), most)
        found = []
        for other in dict.fromkeys(others):
            theirs = other.split()
            shared = len(words.intersection(theirs))
            similarity = shared / (len(words) + len(theirs) - shared)
            if similarity >= ALIKE:
                found.append((-similarity, other))
        return [other for _, other in sorted(found)]
