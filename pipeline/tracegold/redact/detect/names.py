"""People's names in prose, from the classes of neighbouring words (see lexicon.py) and from the words around them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import regex

from tracegold.redact.detect.lexicon import common_given_name, in_a_place_name, word_class
from tracegold.redact.detect.rules import stretches
from tracegold.redact.spelling import LETTERS, UNSPACED, TextSpan


def _ending(pattern: str) -> regex.Pattern[str]:
    """Matches backwards from the end of a text, which is several times quicker than searching for its start."""
    return regex.compile(rf"(?:{pattern})\n?", regex.REVERSE | regex.IGNORECASE)


PROSE = re.compile(r"[^\W\d_]{2}(?s:.){0,500}")  # Letters on their own name nobody.
WORD = re.compile(rf"(?=[^\W\d_])(?:[OD]['’](?=[A-Z])|o['’](?=[a-z]{{3}}))?(?:Ma?c(?=[A-Z]))?{LETTERS}")
PARTICLES = set("van von der den de del della di da dos du la le bin ibn al el".split())  # noqa: SIM905
# Where the word that starts here is part of className, x3abc, URLs or don't.
NO_NAME = re.compile(rf"(?<=[^\W_{UNSPACED}])|[A-Z]{{3,20}}+[a-z]{{2}}|[Dd]on['’]t|[Ww]on['’]t")
GLUED = re.compile(rf"[^\W\d_{UNSPACED}]")
JOINS = {" ", "  ", "-", "_", "+", "."}
RELATIVES = (
    "wife|husband|son|daughter|mother|mom|mum|father|dad|brother|sister|friend|partner|colleague|boss|aunt|uncle|cousin"
    "|grand[a-z]{2,8}|child|kid|neighbou?r|roommate|fianc[eé]e?|[a-z]{3,4}friend|niece|nephew|spouse"
)
EMOTING = "(?:shout|yell|scream|smil|laugh|whisper|wav|argu|apologi[sz])(?:ed|ing)"
# After these, any word is a name unless it is plainly an ordinary one.
SURE_CUE = _ending(
    r"\b(?:(?:my|his|her|their|first|last|full|family|maiden|whose|\w+['’]s) name(?: is|['’]s| was)|surname is"
    r"|name['’]s|(?:mr|mrs|(?<!\d )ms|mx|dr|prof|herr|frau|mme|mlle|monsieur|madame|sra?|srta|señora?)\.?"
    r"|me llamo|mi nombre es|je m['’]appelle|mon nom est|ich hei(?:ß|ss)e|mein name ist|mi chiamo|meu nome é|me chamo"
    r"|mijn naam is|ik heet|jag heter|jeg hedder|nazywam się|mam na imię|меня зовут|benim adım|tên tôi là|nama saya"
    r"|اسمي|שמי|मेरा नाम|ονομάζομαι)[ :*\"']{1,4}"
)
# After these, a word with a capital is one.
CUE = _ending(
    r"(?:\b(?:dear|hi|hello|hey|thanks|thank you|bye|sorry|welcome|morning|afternoon|evening"
    r"|i['’]?m|i am|this is|it['’]s|named?"
    r"|call(?:s|ed)? (?:me|him|her)|miss|said|says|asked|told|ask|tell|behalf of|attn|signed|by|c/o|remember me"
    rf"|(?:sp(?:eak|oke|oken|eaking)|talk(?:ed|ing)?|met|meeting) (?:to|with)|{RELATIVES}|patient|passenger|customer"
    rf"|call|contact|email|meet|invite|notify|remind|thank|phone|text|cc|(?:{EMOTING}|mad|angry|rude) (?:at|to|with)"
    r"|manager|landlord|tenant|teacher|student|lawyer|assistant|courier|technician|employee|owner|author|recipient"
    r"|client|guest|doctor|nurse|agent|driver|hola|hallo|bonjour|ciao|soy|ich bin|je suis)(?: is)?[ ,:*]{1,4}"
    r"|\b(?:regards|sincerely|cheers|best|thanks|yours|truly|love),?\s{1,4}|[.!?] [-—–] ?)"
)
WEAK_CUE = _ending(r"\b(?:by|to|is|it['’]s|call|contact|email|phone|text|meet) ")  # Call Mum, Contact Sales.
# After these, a given name is one in lower case too.
CHAT_CUE = _ending(
    rf"\b(?:i['’]?m|i am|this is|it['’]?s|hi|hey|hello|thanks|thx|dear|named?|call me|ask|tell|{RELATIVES}"
    r"|guest|passenger|under|customer)(?: is)?[ ,:]{1,2}"
)
CUE_AFTER = re.compile(
    r"(?:['’]s (?:account|order|email|phone|address|card|birthday|wife|husband)|, (?:can|could|please|who|you)"
    r"| (?:said|says|told|asked|wrote|called|here|speaking|lives|was born|and I|who|began|thinks|wants|was (?:an?|my)"
    r"|likes|loves|works (?:at|as|for)|grew up|died|married|replied|explained|agreed|ordered|paid|emailed|sent me"
    r"|is my|is an? \d\d|(?:from|in) (?:billing|accounting|sales|support|HR)|will (?:call|come|pick|join)"
    rf"|{EMOTING}|mentioned|promised|complained|phoned|texted|thought|felt|knew|believes|decided|wanted|visited|spoke))\b"
    r"| <\S{1,64}@|['’]s (?:mother|father|son|daughter|name|house|flight|ticket|booking|password|appointment)\b"
)
# A word that is spoken of as he or she, or that is spoken to: "Sorry about that, Mark."
PRONOUN_AFTER = re.compile(
    r"(?:['’]s)?,? [a-z ,'’]{0,60}?(?:\. (?:He|She|His|Her)|\b(?:he|she|his|her|him|himself|herself))\b"
)
SPOKEN_TO = _ending(r"\b(?:you|your|sorry|thanks|course|sure|problem|welcome|understand|help|day)\b[a-z '’]*, ")
SPEECH = re.compile(r": [^\n]{0,80}\b(?:I|you|[Mm]y|me|[Hh]i|[Hh]ello)\b")
THING_BEFORE = _ending(r"\b(?:the|an?|my|your|our|this|that|new|in|at|near|\d+x?) ")
PLACE_STARTS = {"san", "santa", "santo", "sao", "são", "los", "las", "fort", "lake", "port", "saint", "st", "mount"}
COMMON_SURNAME = re.compile(r" (?:Park|Brown|White|Green|Young|King|Hall|Hill|Long|Wood|Cook|Song|Sun|Tan|Hunt)$")
INSTITUTION = re.compile(
    r" (?:International|Airport|University|College|Hospital|Memorial|County|School|Museum|Cathedral|Chapel|Palace)\b"
)
THING_AFTER = re.compile(
    r" (?:Inc|Ltd|LLC|GmbH|Corp|Corporation|Company|Group|Bank|Hotel|Hospital|University|College|School|County|City"
    r"|Airport|Airlines|Street|Avenue|Road|Pro|Max|Plus|Mini|Ultra|Edition|Series|Collection|Technologies|Systems"
    r"|Center|Clinic)\b"
)
LISTED = re.compile(r"(?:,|,? (?:and|&|or|to)) ")
LOWER_CASE_NAME = re.compile(r"\w{4,}(?:[ ,!?']|\.(?!\w)|$)")  # And no part of a path or an address.
HYPHENATED = re.compile(r"-([a-z]{2,5})\b")  # Hyun-woo
# Over the classes of neighbouring words. I is an initial and p a particle.
FULL_NAME = re.compile(
    r"[GFU][Ip]{0,3}(?:[GgFfU][Ip]{0,3}){0,3}[GgFfU]|G[Ip]{0,3}[mnP]|[gm][Ip]{0,3}(?:[GgFfU][Ip]{0,3}){0,3}[GFfU]"
    r"|[gm][Ip]{0,2}[gn]|[fn]G|nF|[GgmFfUPn]I{1,2}[GgmFfnUP]|I{1,2}[GFfU]|[fP]p?[FG]|fU|[UF]n(?![wmn])"
)
FULL_NAME_IN_CHAT = re.compile(
    r"G[Ip]{0,2}[GgFfU]{1,3}|[gU][Ip]{0,2}[GF]{1,2}|[gFU]I[GFfU]|mF|gf|F[GF]|G[Ip]?n(?![wmn])"
)
AFTER_CUE = re.compile(r"(?:[Ip]{0,3}[GgFfUmnP]){1,4}")
UNSPACED_NAME = regex.compile(
    r"(?:我叫|我的名字是|姓名[:：是] ?|名前は|氏名[:：] ?|이름은 )"
    r"\K(?:\p{Han}{2,4}|\p{Katakana}{2,10}|\p{Hangul}{2,3})"
    r"|(?<![\p{Han}お])(?!皆|客)\p{Han}{1,5}(?=さん|様|と申します)|\p{Han}{1,3}(?=先生|女士|小姐)"
    r"|(?<!\p{Hangul})(?!고객)\p{Hangul}{3}(?= ?[님씨]|입니다)"
)


class Word(NamedTuple):
    start: int
    end: int
    kind: str  # Its class, or I or p.
    capital: bool


@lru_cache(maxsize=2**14)
def _kind(word: str) -> str:
    if len(word) == 1:
        return "s" if word == "s" else "I"  # As in Maria's.
    return "p" if word.lower() in PARTICLES else word_class(word)


def _runs(text: str) -> Iterator[list[Word]]:
    """Neighbouring words that could belong to one name: all with capitals, or all without."""
    run: list[Word] = []
    prose = stretches(map(re.Match.span, PROSE.finditer(text)), 100)
    for found in chain.from_iterable(WORD.finditer(text, *stretch) for stretch in prose):
        kind, capital = _kind(found[0]), found[0][0].isupper()
        if not run and (kind == "s" or (not capital and kind in "wIp")):  # Most words.
            continue
        start, end = found.span()
        if NO_NAME.match(text, start) or GLUED.match(text, end):
            kind = "s"
        if run:
            last = run[-1]
            gap = text[last.end : start]
            joined = gap in JOINS or (gap == ". " and last.kind == "I")
            if not joined or kind == "s" or (capital != run[0].capital and kind != "p") or len(run) > 12:
                yield run
                run = []
            elif in_a_place_name(text[last.start : last.end], found[0]) and all(w.kind not in "Gg" for w in run[:-1]):
                run[-1], kind = last._replace(kind="w"), "w"  # Santa Cruz, but not Maria Santa Cruz.
        if kind != "s" and (run or capital or kind not in "wIp"):
            run.append(Word(start, end, kind, capital))
    if run:
        yield run


def _introduced(text: str, run: list[Word], kinds: str) -> int:
    """How many words at the start of a run are a name because of what stands before them."""
    first = run[0]
    before = text[max(0, first.start - 32) : first.start]
    if before[-2:-1].isdecimal():  # No cue ends in a number, and looking for them is slow.
        return 0
    length = cued.end() if (cued := AFTER_CUE.match(kinds)) else 0
    if SURE_CUE.match(before):
        if not first.capital:
            return length if first.kind != "P" else 0
        return min(len(run), 3) if "name" in before.lower() else length or 1
    if not first.capital:
        given = re.match("[GgF](?:[mU](?=[GF]))?[GgFf]?", kinds)
        return given.end() if given and CHAT_CUE.match(before) else 0
    if length and len(run) == 2 and before.endswith("Dear ") and text.startswith(",", run[1].end):
        return 2
    if not length or first.kind == "P" or kinds[1:2] == "w" or THING_AFTER.match(text, run[length - 1].end):
        return 0
    if first.kind not in "GFU" and WEAK_CUE.match(before):
        return 0
    return length if CUE.match(before) else 0


def _places(text: str, run: list[Word]) -> set[int]:
    """Which words of a run are a name."""
    kinds = "".join([word.kind for word in run])
    first = run[0]
    places = set(range(_introduced(text, run, kinds)))
    if re.match("[wnm][GgFU]", kinds):  # The cue may be the run's first word: Tell Olumide, my son mateo.
        places.update(range(1, 1 + _introduced(text, run[1:], kinds[1:])))
    if kinds in ("n", "P") or not kinds.strip("wIp") or text[first.start : first.end].lower() in PLACE_STARTS:
        return places
    if INSTITUTION.search(text, first.end, run[-1].end):
        return places
    for found in (FULL_NAME if first.capital else FULL_NAME_IN_CHAT).finditer(kinds):
        if _person(text, run[found.start() : found.end()], found[0]):
            places.update(range(*found.span()))
    return places | {place for place in range(len(run)) if place not in places and _alone(text, run, place)}


def _person(text: str, words: list[Word], kinds: str) -> bool:
    """Whether words that have the shape of a full name are one here, and not a brand or a code."""
    start, end = words[0].start, words[-1].end
    spelt = text[start:end]
    if "G" in kinds and "F" in kinds:
        return True
    if kinds == "Un" and not COMMON_SURNAME.search(spelt):  # Jisoo Park, but not Langfuse Cloud.
        return False
    if kinds[-1] in "nUP" and re.search("[a-z] [A-Z]{2,3}$", spelt):  # An abbreviation: Mi DNI.
        return False
    if THING_AFTER.match(text, end) or THING_BEFORE.match(text[max(0, start - 8) : start]):
        return kinds[0] == "G" and kinds[-1] in "Gf"
    if not words[0].capital or spelt.isupper():
        # Without the evidence of case, short words are mostly codes and abbreviations.
        sizes = [word.end - word.start for word in words if word.kind not in "Ip"]
        named = "G" in kinds or "F" in kinds or kinds == "gf"
        return named and (min(sizes) > 3 or (kinds[0] == "G" and sizes[0] > 2))
    return "." not in spelt or " " in spelt


def _alone(text: str, run: list[Word], place: int) -> bool:
    """Whether one word is a name by itself."""
    word = run[place]
    spelt = text[word.start : word.end]
    if word.kind not in "GgFfUm" or len(spelt) < 3 or spelt.isupper():
        return False
    before = text[max(0, run[0].start - 8) : run[0].start]
    if THING_BEFORE.match(before) or THING_AFTER.match(text, word.end):
        return False
    if not word.capital:
        in_prose = text[word.start - 1 : word.start] in " " and LOWER_CASE_NAME.match(text, word.start)
        return word.kind == "G" and bool(in_prose) and common_given_name(spelt)
    if len(run) == 1 and _treated_as_a_person(text, word):
        return True
    titled = any(other.kind in "wnP" for other in run[place + 1 : place + 3])  # Luna Desk Lamp
    return not titled and (word.kind == "G" or (word.kind == "F" and place == len(run) - 1))


def _treated_as_a_person(text: str, word: Word) -> bool:
    """Whether the words around a word speak of it, or to it, as a person."""
    before = text[max(0, word.start - 40) : word.start]
    if CUE_AFTER.match(text, word.end):
        return True
    if word.kind in "gfU" and before[-1:] in "\n" and SPEECH.match(text, word.end):
        return True
    if text[word.end : word.end + 1] in ".!?" and SPOKEN_TO.match(before):
        return True
    inside_a_sentence = re.search("[a-z,] $", before)
    a_place = re.search(r"\b(?:from|to|of|on) $", before)
    return bool((inside_a_sentence or word.kind != "m") and not a_place and PRONOUN_AFTER.match(text, word.end))


def _lists(text: str) -> Iterator[list[list[Word]]]:
    """The runs, with those together that form a list: Ana, Bo and Cy."""
    listed: list[list[Word]] = []
    for run in _runs(text):
        last = listed[-1][-1] if listed else None
        if last and not (last.capital == run[0].capital and LISTED.fullmatch(text, last.end, run[0].start)):
            yield listed
            listed = []
        listed.append(run)
    yield listed


def _named(text: str, listed: list[list[Word]]) -> Iterator[Word]:
    """Yield the words that are names. A name in a list makes its neighbours names; with "and", doubtful ones too."""
    named = [_places(text, run) for run in listed]
    if len(listed) > 1:
        closed = text.endswith((" and ", " & "), 0, listed[-1][0].start)
        listable = "[GFg]" if not listed[0][0].capital else "[GFUgfm]|[GFUgf]{2}" if closed else "[GFU]{1,2}"
        neighbours = list(pairwise(range(len(listed))))
        for source, target in [*neighbours, *((right, left) for left, right in reversed(neighbours))]:
            kinds = "".join(word.kind for word in listed[target])
            edge = len(listed[source]) - 1 if source < target else 0
            if edge in named[source] and re.fullmatch(listable, kinds):
                named[target] = set(range(len(kinds)))
    for run, places in zip(listed, named, strict=True):
        yield from (run[place] for place in sorted(places) if run[place].kind not in "Ip")


def find(text: str) -> Iterator[TextSpan]:
    """Find each word of a person's name in prose."""
    for listed in _lists(text):
        for word in _named(text, listed):
            yield TextSpan(word.start, word.end, "name")
            if (rest := HYPHENATED.match(text, word.end)) and word_class(rest[1]) in "GgFfUm":
                yield TextSpan(*rest.span(1), "name")
    if not text.isascii():
        yield from (TextSpan(*found.span(), "name") for found in UNSPACED_NAME.finditer(text))


def value_at(text: str, start: int, field: str, *, sure: bool) -> Iterator[TextSpan]:
    """The name after a label such as `Last name:` (sure) or `Customer:`, where a remark may follow instead."""
    if not (first := WORD.match(text, start, start + 80)) or word_class(first[0]) == "s":
        return
    window = text[start : start + 80]
    run = next(_runs(window), None)
    if not run or run[0].start or window[run[-1].end :].startswith((":", "@", "(")):
        return
    kinds = "".join(word.kind for word in run)
    plainly = "[^s]{1,4}" if run[0].capital else "[GgFfUmn]{1,2}"
    if found := re.match(plainly if sure else "[GgFU][GgFfUmnIpP]{0,3}|m[GgFfUn]", kinds):
        for word in run[: found.end()]:
            if word.kind not in "Ip" and (sure or word.capital or word.kind != "U"):
                yield TextSpan(start + word.start, start + word.end, "name", field)


def whole(text: str, field: str, *, sure: bool) -> Iterator[TextSpan]:
    """Each word of a field that holds a name (sure) or stands for a person."""
    words = list(re.finditer(rf"{WORD.pattern}|[{UNSPACED}]++", text)) if len(text) < 100 else []
    kinds = [word_class(word[0]) for word in words]
    if len(words) > 6 or re.search(r"[\d@<{]", text) or (len(words) > 2 and kinds.count("s") > 1):
        return
    if sure or (set(kinds) & set("GgFfUm") and ("w" not in kinds or text.istitle())):
        for word, kind in zip(words, kinds, strict=True):
            surname = sure and kind == "s" and re.fullmatch("An|Do|He|So|To|No|Oh|My", word[0])
            if surname or (kind != "s" and word[0] not in PARTICLES and not (len(word[0]) == 1 and word[0].isascii())):
                yield TextSpan(*word.span(), "name", field)
