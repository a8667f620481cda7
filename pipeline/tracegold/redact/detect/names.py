"""Finds people's names in prose, from the classes of neighbouring words and from the cues around them.

A text is cut into runs of neighbouring words. Each word has a one-letter class, so a run is a short string such as
"GIF" (Maria J Kowalski), and the forms of a name are regexes over that string. The classes are those of lexicon.py:

    G g m   a given name: surely, probably, or mostly an everyday word
    F f n   the same for a family name
    U unknown    P another proper noun    w an ordinary word    s never a name

This module adds I for an initial, and p for a particle such as "van".
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from tracegold.redact.detect import name_cues as cues
from tracegold.redact.detect import public_names, unspaced
from tracegold.redact.detect.lexicon import common_given_name, in_a_place_name, word_class
from tracegold.redact.detect.rules import stretches
from tracegold.redact.spelling import LETTERS, UNSPACED, TextSpan

# Patterns over text.
PROSE = re.compile(r"[^\W\d_]{2}(?s:.){0,500}")  # Letters on their own name nobody.
WORD = re.compile(rf"(?=[^\W\d_])(?:[OD]['’](?=[A-Z])|o['’](?=[a-z]{{3}}))?(?:Ma?c(?=[A-Z]))?{LETTERS}")
PARTICLES = set("van von der den de del della di da dos du la le bin ibn al el".split())  # noqa: SIM905
# Where the word that starts here is part of className, x3abc, URLs or don't.
NO_NAME = re.compile(rf"(?<=[^\W_{UNSPACED}])|[A-Z]{{3,20}}+[a-z]{{2}}|[Dd]on['’]t|[Ww]on['’]t")
GLUED = re.compile(rf"[^\W\d_{UNSPACED}]")  # A letter straight after a word, as in camelCase.
JOINS = {" ", "  ", "-", "_", "+", "."}
LISTED = re.compile(r"(?:,|,? (?:and|&|or|to)) ")
LOWER_CASE_NAME = re.compile(r"\w{4,}(?:[ ,!?']|\.(?!\w)|$)")  # And no part of a path or an address.
NEXT_WORD = re.compile(r" ([a-z]{3,20})\b")
HYPHENATED = re.compile(r"-([a-z]{2,5})\b")  # Hyun-woo
COMMON_SURNAME = re.compile(r" (?:Park|Brown|White|Green|Young|King|Hall|Hill|Long|Wood|Cook|Song|Sun|Tan|Hunt)$")
SHORT_SURNAME = re.compile("An|Do|He|So|To|No|Oh|My")  # In a field for a name, even these words are one.
ENDS_IN_ABBREVIATION = re.compile("[a-z] [A-Z]{2,3}$")  # Mi DNI
FIELD_WORD = re.compile(rf"{WORD.pattern}|[{UNSPACED}]++")
NOT_IN_A_NAME = re.compile(r"[\d@<{]")

# Patterns over the classes of a run.
FULL_NAME = re.compile(
    r"[GFU][Ip]{0,3}(?:[GgFfU][Ip]{0,3}){0,3}[GgFfU]|G[Ip]{0,3}[mnP]|[gm][Ip]{0,3}(?:[GgFfU][Ip]{0,3}){0,3}[GFfU]"
    r"|[gm][Ip]{0,2}[gn]|[fn]G|nF|[GgmFfUPn]I{1,2}[GgmFfnUP]|I{1,2}[GFfU]|[fP]p?[FG]|fU|[UF]n(?![wmn])"
)
# In lower case it takes more.
FULL_NAME_IN_CHAT = re.compile(
    r"G[Ip]{0,2}[GgFfU]{1,3}|[gU][Ip]{0,2}[GF]{1,2}|[gFU]I[GFfU]|mF|gf|F[GF]|G[Ip]?n(?![wmn])"
)
PLAIN_FULL_NAME = re.compile("[Gg][GIp]{0,2}F{1,2}|G[GI]?[Gf]|[mU]F")
AFTER_CUE = re.compile(r"(?:[Ip]{0,3}[GgFfUmnP]){1,4}")
AFTER_CHAT_CUE = re.compile("[GgF](?:[mU](?=[GF]))?[GgFf]?")
CUE_THEN_NAME = re.compile("[wnm][GgFU]")  # Tell Olumide, my son mateo.
AFTER_DOUBTFUL_LABEL = re.compile("[GgFU][GgFfUmnIpP]{0,3}|m[GgFfUn]")
AFTER_SURE_LABEL = re.compile("[^s]{1,4}")
AFTER_SURE_LABEL_IN_CHAT = re.compile("[GgFfUmn]{1,2}")
BESIDE_A_NAME = re.compile("[GFU]{1,2}")
BESIDE_A_NAME_WITH_AND = re.compile("[GFUgfm]|[GFUgf]{2}")
BESIDE_A_NAME_IN_CHAT = re.compile("[GFg]")
NAME_LIKE = "GgFfUm"
LONGEST_RUN = 13


class Word(NamedTuple):
    start: int
    end: int
    kind: str  # Its class.
    capital: bool


@lru_cache(maxsize=2**14)
def _kind(word: str) -> str:
    """The class of a word, initials and particles included."""
    if len(word) == 1:
        return "s" if word == "s" else "I"  # As in Maria's.
    return "p" if word.lower() in PARTICLES else word_class(word)


def _kinds(run: list[Word]) -> str:
    return "".join([word.kind for word in run])


def _before(text: str, word: Word, length: int) -> str:
    """The characters just before a word."""
    return text[max(0, word.start - length) : word.start]


def _runs(text: str) -> Iterator[list[Word]]:
    """Yield the neighbouring words that could belong to one name: all with capitals, or all without."""
    run: list[Word] = []
    prose = stretches(map(re.Match.span, PROSE.finditer(text)), 100)
    for found in chain.from_iterable(WORD.finditer(text, *stretch) for stretch in prose):
        kind = _kind(found[0])
        capital = found[0][0].isupper()
        if not run and (kind == "s" or (not capital and kind in "wIp")):  # Most words.
            continue
        start, end = found.span()
        if NO_NAME.match(text, start) or GLUED.match(text, end):
            kind = "s"
        word = Word(start, end, kind, capital)
        if run and not _continues(text, run, word):
            yield run
            run = []
        elif run and _forms_a_place_name(text, run, word):
            run[-1] = run[-1]._replace(kind="w")
            word = word._replace(kind="w")
        if word.kind != "s" and (run or capital or word.kind not in "wIp"):
            run.append(word)
    if run:
        yield run


def _continues(text: str, run: list[Word], word: Word) -> bool:
    """Whether a word belongs to the run before it."""
    if word.kind == "s" or len(run) >= LONGEST_RUN:
        return False
    if word.capital != run[0].capital and word.kind != "p":
        return False
    gap = text[run[-1].end : word.start]
    return gap in JOINS or (gap == ". " and run[-1].kind == "I")


def _forms_a_place_name(text: str, run: list[Word], word: Word) -> bool:
    """Whether a word and the one before it name a place: Santa Cruz, but not Maria Santa Cruz."""
    last = run[-1]
    if not in_a_place_name(text[last.start : last.end], text[word.start : word.end]):
        return False
    return all(earlier.kind not in "Gg" for earlier in run[:-1])


def _introduced(text: str, run: list[Word], kinds: str) -> int:
    """Count the words at the start of a run that are a name because of the cue before them."""
    first = run[0]
    before = _before(text, first, 32)
    if before[-2:-1].isdecimal():  # No cue ends in a number, and looking for them is slow.
        return 0
    name = AFTER_CUE.match(kinds)
    length = name.end() if name else 0
    if cues.SURE_CUE.match(before):
        if not first.capital:
            return length if first.kind != "P" else 0
        if "name" in before.lower():
            return min(len(run), 3)
        return length or 1
    if not first.capital:
        given = AFTER_CHAT_CUE.match(kinds)
        return given.end() if given and cues.CHAT_CUE.match(before) else 0
    if not length:
        return 0
    if len(run) == 2 and before.endswith("Dear ") and text.startswith(",", run[1].end):
        return 2
    if first.kind == "P" or kinds[1:2] == "w" or cues.THING_AFTER.match(text, run[length - 1].end):
        return 0
    if first.kind not in "GFU" and (cues.WEAK_CUE.match(before) or cues.TERM_BEFORE.search(before)):
        return 0
    return length if cues.CUE.match(before) else 0


def _name_indexes(text: str, run: list[Word]) -> set[int]:
    """The indexes of the words in a run that are a name: after a cue, as a full name, or alone."""
    kinds = _kinds(run)
    indexes = set(range(_introduced(text, run, kinds)))
    if CUE_THEN_NAME.match(kinds):
        indexes.update(range(1, 1 + _introduced(text, run[1:], kinds[1:])))
    if _needs_a_cue(text, run, kinds):
        return indexes
    full_name = FULL_NAME if run[0].capital else FULL_NAME_IN_CHAT
    for found in full_name.finditer(kinds):
        if _is_person(text, run[found.start() : found.end()], found[0]):
            indexes.update(range(*found.span()))
    others = (index for index in range(len(run)) if index not in indexes)
    return indexes | {index for index in others if _is_name_alone(text, run, index)}


def _needs_a_cue(text: str, run: list[Word], kinds: str) -> bool:
    """Whether a run reads as ordinary words, a place or an institution."""
    if kinds in ("n", "P") or not kinds.strip("wIp"):
        return True
    first = run[0]
    if text[first.start : first.end].lower() in cues.PLACE_STARTS:
        return True
    return bool(cues.INSTITUTION.search(text, first.end, run[-1].end))


def _is_person(text: str, words: list[Word], kinds: str) -> bool:
    """Whether words that have the form of a full name are one here, and not a brand or a code."""
    end = words[-1].end
    spelt = text[words[0].start : end]
    if "G" in kinds and "F" in kinds:
        return True
    if kinds == "Un" and not COMMON_SURNAME.search(spelt):  # Jisoo Park, but not Langfuse Cloud.
        return False
    if kinds[-1] in "nUP" and ENDS_IN_ABBREVIATION.search(spelt):
        return False
    if cues.THING_AFTER.match(text, end) or cues.THING_BEFORE.match(_before(text, words[0], 8)):
        return kinds[0] == "G" and kinds[-1] in "Gf"
    if not words[0].capital or spelt.isupper():
        # Without the evidence of case, short words are mostly codes and abbreviations.
        sizes = [word.end - word.start for word in words if word.kind not in "Ip"]
        has_a_name = "G" in kinds or "F" in kinds or kinds == "gf"
        return has_a_name and (min(sizes) > 3 or (kinds[0] == "G" and sizes[0] > 2))
    return "." not in spelt or " " in spelt


def _is_name_alone(text: str, run: list[Word], index: int) -> bool:
    """Whether one word is a name by itself."""
    word = run[index]
    spelt = text[word.start : word.end]
    if word.kind not in NAME_LIKE or len(spelt) < 3 or spelt.isupper():
        return False
    if cues.THING_BEFORE.match(_before(text, run[0], 8)) or cues.THING_AFTER.match(text, word.end):
        return False
    if not word.capital:
        in_prose = _before(text, word, 1) in ("", " ") and LOWER_CASE_NAME.match(text, word.start)
        return word.kind == "G" and bool(in_prose) and common_given_name(spelt)
    if len(run) == 1 and _is_treated_as_a_person(text, word):
        return True
    if any(other.kind in "wnP" for other in run[index + 1 : index + 3]):  # Luna Desk Lamp
        return False
    return word.kind == "G" or (word.kind == "F" and index == len(run) - 1)


def _is_treated_as_a_person(text: str, word: Word) -> bool:
    """Whether the words around a word speak of it, or to it, as a person."""
    if cues.CUE_AFTER.match(text, word.end):
        return True
    before = _before(text, word, 40)
    starts_a_line = before[-1:] in ("", "\n")
    if word.kind in "gfU" and starts_a_line and cues.SPEECH.match(text, word.end):
        return True
    ends_a_sentence = text[word.end : word.end + 1] in ("", ".", "!", "?")
    if ends_a_sentence and cues.SPOKEN_TO.match(before):
        return True
    if word.kind == "m" and not cues.MID_SENTENCE.search(before):  # Its capital says nothing.
        return False
    if cues.PLACE_BEFORE.search(before):
        return False
    return bool(cues.PRONOUN_AFTER.match(text, word.end))


def _lists(text: str) -> Iterator[list[list[Word]]]:
    """Yield the runs of a text, with those together that form a list: Ana, Bo and Cy."""
    runs: list[list[Word]] = []
    for run in _runs(text):
        if runs:
            last = runs[-1][-1]
            if last.capital != run[0].capital or not LISTED.fullmatch(text, last.end, run[0].start):
                yield runs
                runs = []
        runs.append(run)
    yield runs


def _private_name_indexes(text: str, run: list[Word]) -> set[int]:
    """The same as `_name_indexes`, unless the name is that of a place, a thing or a public figure."""
    indexes = _name_indexes(text, run)
    if indexes and public_names.is_public(text, run[min(indexes)].start, run[max(indexes)].end):
        return set()
    return indexes


def _names_in_list(text: str, runs: list[list[Word]]) -> Iterator[TextSpan]:
    """Yield the words of a list that are names, leaving out initials and particles."""
    named = [_private_name_indexes(text, run) for run in runs]
    if len(runs) > 1:
        _spread_to_neighbours(text, runs, named)
    for run, indexes in zip(runs, named, strict=True):
        words = [run[index] for index in sorted(indexes) if run[index].kind not in "Ip"]
        field = "name" if words and cues.OWN_NAME.match(_before(text, words[0], 32)) else None
        yield from (TextSpan(word.start, word.end, "name", field) for word in words)
        if field and len(words) == 1 and words[0].capital and (rest := _surname_in_lower_case(text, words[0])):
            yield TextSpan(*rest.span(1), "name", field)


def _surname_in_lower_case(text: str, given: Word) -> re.Match[str] | None:
    """The rest of "I'm Nora green"."""
    found = NEXT_WORD.match(text, given.end)
    is_surname = found and (word_class(found[1]) == "F" or COMMON_SURNAME.fullmatch(found[0].title()))
    return found if is_surname else None


def _spread_to_neighbours(text: str, runs: list[list[Word]], named: list[set[int]]) -> None:
    """Add to `named` the runs beside a name in a list. If the list ends with "and", doubtful ones count too."""
    if not runs[0][0].capital:
        could_be_a_name = BESIDE_A_NAME_IN_CHAT
    elif text.endswith((" and ", " & "), 0, runs[-1][0].start):
        could_be_a_name = BESIDE_A_NAME_WITH_AND
    else:
        could_be_a_name = BESIDE_A_NAME
    rightwards = list(pairwise(range(len(runs))))
    leftwards = [(right, left) for left, right in reversed(rightwards)]
    for source, target in rightwards + leftwards:
        nearest_word = len(runs[source]) - 1 if source < target else 0
        if nearest_word in named[source] and could_be_a_name.fullmatch(_kinds(runs[target])):
            named[target] = set(range(len(runs[target])))


def find(text: str) -> Iterator[TextSpan]:
    """Find each word of a person's name in prose."""
    for runs in _lists(text):
        for word in _names_in_list(text, runs):
            yield word
            rest = HYPHENATED.match(text, word.end)
            if rest and word_class(rest[1]) in NAME_LIKE:
                yield TextSpan(*rest.span(1), "name", word.field)
    yield from unspaced.names(text)


def is_only_a_name(text: str) -> bool:
    """Whether a text is plainly a person's full name and nothing else."""
    words = text.split()[:5]
    kinds = "".join(_kind(word.rstrip(".")) for word in words)
    return bool(PLAIN_FULL_NAME.fullmatch(kinds) or (kinds == "Gn" and COMMON_SURNAME.search(text)))


def value_at(text: str, start: int, field: str, *, sure: bool) -> Iterator[TextSpan]:
    """Find the name after a label such as `Last name:` (sure) or `Customer:`, where a remark may follow instead."""
    first = WORD.match(text, start, start + 80)
    if not first or word_class(first[0]) == "s":
        return
    window = text[start : start + 80]
    run = next(_runs(window), None)
    if not run or run[0].start > 0:
        return
    if window.startswith((":", "@", "("), run[-1].end):  # The next label, an address or a function.
        return
    if not sure:
        form = AFTER_DOUBTFUL_LABEL
    elif run[0].capital:
        form = AFTER_SURE_LABEL
    else:
        form = AFTER_SURE_LABEL_IN_CHAT
    found = form.match(_kinds(run))
    if not found:
        return
    for word in run[: found.end()]:
        if word.kind not in "Ip" and (sure or word.capital or word.kind != "U"):
            yield TextSpan(start + word.start, start + word.end, "name", field)


def whole(text: str, field: str, *, sure: bool) -> Iterator[TextSpan]:
    """Find each word of a field that holds a name (sure) or stands for a person."""
    if len(text) >= 100 or NOT_IN_A_NAME.search(text):
        return
    words = list(FIELD_WORD.finditer(text))
    kinds = [word_class(word[0]) for word in words]
    is_a_sentence = len(words) > 6 or (len(words) > 2 and kinds.count("s") > 1)
    looks_like_a_name = any(kind in NAME_LIKE for kind in kinds) and ("w" not in kinds or text.istitle())
    if is_a_sentence or not (sure or looks_like_a_name):
        return
    for word, kind in zip(words, kinds, strict=True):
        spelt = word[0]
        if kind == "s":
            is_name = sure and bool(SHORT_SURNAME.fullmatch(spelt))
        else:
            is_initial = len(spelt) == 1 and spelt.isascii()
            is_name = not is_initial and spelt not in PARTICLES
        if is_name:
            yield TextSpan(*word.span(), "name", field)
