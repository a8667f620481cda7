"""People's names in prose, from the classes of neighbouring words (see lexicon.py) and from the words around them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from tracegold.redact.lexicon import TITLES, word_class
from tracegold.redact.spelling import LETTER, UNSPACED, Span

WORD = re.compile(
    rf"(?:[OD]['’](?=[A-Z]))?(?:Ma?c(?=[A-Z]))?(?={LETTER})[A-Z]*+(?:[a-z]++|(?![A-Z]){LETTER}|(?<![a-z])[A-Z])*+"
)
PARTICLES = {
    "van",
    "von",
    "der",
    "den",
    "de",
    "del",
    "della",
    "di",
    "da",
    "dos",
    "du",
    "la",
    "le",
    "bin",
    "ibn",
    "al",
    "el",
}
JOINS = {" ", "  ", "-", "_", "+", "."}
RELATIVES = (
    "wife|husband|son|daughter|mother|mom|mum|father|dad|brother|sister|friend|partner|colleague|boss|aunt|uncle|cousin"
    "|grand[a-z]{2,8}|child|kid|neighbou?r|roommate|fianc[eé]e?|[a-z]{3,4}friend|niece|nephew|spouse"
)
# After these, any word is a name unless it is plainly an ordinary one.
SURE_CUE = re.compile(
    rf"(?i)\b(?:(?:my|his|her|their|first|last|full|family|maiden|whose|\w+['’]s) name(?: is|['’]s| was)|surname is|name['’]s"
    rf"|(?:{TITLES.replace(' ', '|').replace('miss|', '').replace('doctor|', '')})(?<!\d ms)(?<!\dms)\.?|me llamo|mi nombre es|je m['’]appelle|mon nom est"
    r"|ich hei(?:ß|ss)e|mein name ist|mi chiamo|meu nome é|me chamo|mijn naam is|ik heet|jag heter|jeg hedder|nazywam się"
    r"|mam na imię|меня зовут|benim adım|tên tôi là|nama saya|اسمي|שמי|मेरा नाम|ονομάζομαι)[ :*\"']{1,4}$"
)
# After these, a word with a capital is one.
CUE = re.compile(
    r"(?i)(?:\b(?:dear|hi|hello|hey|thanks|thank you|bye|sorry|welcome|morning|i['’]?m|i am|this is|it['’]s|named?|call me|miss"
    rf"|said|says|asked|told|ask|tell|(?:sp(?:eak|oke|oken|eaking)|talk(?:ed|ing)?|met|meeting) (?:to|with)|behalf of|attn|signed"
    rf"|{RELATIVES}|patient|passenger|customer|client|guest|doctor|nurse|agent|driver|by|c/o|hola|hallo|bonjour|ciao|soy|ich bin|je suis)"
    r"(?: is)?[ ,:*]{1,4}|\b(?:regards|sincerely|cheers|best|thanks|yours|truly|love),?\s{1,4}|(?:^|[.!?\n])\s?[-—–] ?(?=$)(?<!\n- )(?<!^- ))$".replace(
        "(?<!^- )", ""
    )
)
CHAT_CUE = re.compile(
    rf"(?i)\b(?:i['’]?m|i am|this is|it['’]?s|hi|hey|hello|thanks|thx|dear|name|named|call me|ask|tell|for|with|{RELATIVES})(?: is)?[ ,:]{{1,2}}$"
)
CUE_AFTER = re.compile(
    r"(?:['’]s (?:account|order|email|phone|address|card|birthday|wife|husband)| (?:said|says|told|asked|wrote|called|here|speaking"
    r"|lives|was born|and I|who)|, (?:can|could|please|who|you))\b| <\S{1,64}@"
)
THING_BEFORE = re.compile(
    r"(?i)\b(?:the|an?|my|your|our|this|that|new|in|at|near|san|st\.?|saint|fort|lake|los|las|santa|\d+x?) $"
)
THING_AFTER = re.compile(
    r" (?:Inc|Ltd|LLC|GmbH|Corp|Corporation|Company|Group|Bank|Hotel|Hospital|University|College|School|County|City|Airport"
    r"|Airlines|Street|Avenue|Road|Pro|Max|Plus|Mini|Ultra|Edition|Series|Collection|Technologies|Systems|Center|Clinic)\b"
)
LISTED = re.compile(r"(?:,|,? (?:and|&|or|to)) ")
# Over the classes of neighbouring words. I is an initial and p a particle.
FULL_NAME = re.compile(
    r"[GFU][Ip]{0,3}(?:[GgFfU][Ip]{0,3}){0,3}[GgFfU]|G[Ip]{0,3}[mnP]|[gm][Ip]{0,3}(?:[GgFfU][Ip]{0,3}){0,3}[GFfU]|[gm][Ip]{0,2}[gn]|[fn][G]"
    r"|[GgmFfUPn]I{1,2}[GgmFfnUPw]|I{1,2}[GFfU]|[fP]p?[FG]|Ff|fU"
)
FULL_NAME_IN_CHAT = re.compile(
    r"G[Ip]{0,2}[GgFfU]{1,3}|[gU][Ip]{0,2}[GF]{1,2}|[gFU]I[GFfU]|mF|gf|F[GF]|G[Ip]?n(?![wmn])"
)
AFTER_CUE = re.compile(r"(?:[Ip]{0,3}[GgFfUmnP]){1,4}")
UNSPACED_NAME = regex.compile(
    r"(?:我叫|我的名字是|姓名[:：是] ?|名前は|氏名[:：] ?|이름은 )\K(?:\p{Han}{2,4}|\p{Katakana}{2,10}|\p{Hangul}{2,3})"
    r"|(?<![\p{Han}お])(?!皆|客)\p{Han}{1,5}(?=さん|様|と申します)|\p{Han}{1,3}(?=先生|女士|小姐)|(?<!\p{Hangul})(?!고객)\p{Hangul}{3}(?= ?[님씨]|입니다)"
)


class Word(NamedTuple):
    start: int
    end: int
    kind: str  # Its class, or I or p.
    capital: bool


def _runs(text: str) -> Iterator[list[Word]]:
    """Neighbouring words that could belong to one name: all with capitals, or all without."""
    run: list[Word] = []
    for found in WORD.finditer(text):
        word, (start, end) = found[0], found.span()
        capital = word[0].isupper()
        kind = "I" if len(word) == 1 else "p" if word.lower() in PARTICLES else word_class(word)
        if run:
            gap = text[run[-1].end : start]
            joined = gap in JOINS or (gap == ". " and run[-1].kind == "I")
            if not joined or kind == "s" or (capital != run[0].capital and kind != "p") or len(run) > 12:
                yield run
                run = []
        glued = text[start - 1 : start].isalnum() or text[end : end + 1].isalpha()  # Part of className or x3abc.
        if glued and not re.match(
            f"[{UNSPACED}]", text[start - 1 : start] if text[start - 1 : start].isalnum() else text[end]
        ):
            continue
        if kind != "s" and word != "s" and (run or capital or kind not in "wIp"):
            run.append(Word(start, end, kind, capital))
    if run:
        yield run


def _places(text: str, run: list[Word], after_name: bool) -> Iterator[tuple[int, int]]:
    """Which words of a run are a name."""
    kinds = "".join(word.kind for word in run)
    first = run[0]
    before = text[max(0, first.start - 32) : first.start]
    cued = AFTER_CUE.match(kinds)
    if SURE_CUE.search(before) and (cued or first.capital):
        yield 0, len(run[:4]) if first.capital and "name" in before.lower() else cued.end() if cued else 1
    elif cued and first.capital and (CUE.search(before) or after_name):
        if first.kind in "GFUI" or (
            first.kind != "P" and not re.search(r"(?i)(?:by|to|is|['’]s|and|or) $|^\W*$", before[-6:])
        ):
            if not THING_AFTER.match(text, run[cued.end() - 1].end) and "w" not in kinds[1:2]:
                yield cued.span()
    elif (
        cued
        and first.kind in "Gg"
        and CHAT_CUE.search(before)
        and (first.kind == "G" or not before.endswith(("for ", "with ")))
    ):
        yield 0, cued.end() if first.capital else 1
    for found in (FULL_NAME if first.capital else FULL_NAME_IN_CHAT).finditer(kinds):
        if _person(text, run[found.start() : found.end()], found[0]):
            yield found.span()
    if first.capital:
        yield from ((place, place + 1) for place in range(len(run)) if _alone(text, run, place))


def _person(text: str, words: list[Word], kinds: str) -> bool:
    start, end = words[0].start, words[-1].end
    if "G" in kinds and "F" in kinds:
        return True
    if THING_AFTER.match(text, end) or THING_BEFORE.search(text[max(0, start - 8) : start]):
        return kinds[0] == "G" and kinds[-1] in "Gf"
    if not words[0].capital or text[start:end].isupper():
        # Without the evidence of case, short words are mostly codes and abbreviations.
        sizes = [word.end - word.start for word in words if word.kind not in "Ip"]
        return bool(set(kinds) & set("GF") or kinds == "gf") and (min(sizes) > 3 or (kinds[0] == "G" and sizes[0] > 2))
    return "." not in text[start:end] or " " in text[start:end]


def _alone(text: str, run: list[Word], place: int) -> bool:
    """Whether one word with a capital is a name by itself."""
    word = run[place]
    spelt = text[word.start : word.end]
    if word.kind not in "GgFfUm" or len(spelt) < 3 or spelt.isupper():
        return False
    if THING_BEFORE.search(text[max(0, run[0].start - 8) : run[0].start]) or THING_AFTER.match(text, word.end):
        return False
    if len(run) == 1 and CUE_AFTER.match(text, word.end):
        return True
    titled = any(other.kind in "wnP" for other in run[place + 1 : place + 3])  # Luna Desk Lamp
    return word.kind in "GF" and not titled and (word.kind == "G" or len(run) == 1)


def find(text: str) -> Iterator[Span]:
    last = -9
    for run in _runs(text):
        if set(word.kind for word in run) <= set("wIp") and not SURE_CUE.search(
            text[max(0, run[0].start - 32) : run[0].start]
        ):
            continue
        after_name = last >= 0 and bool(LISTED.fullmatch(text, last, run[0].start))
        places = {place for start, end in _places(text, run, after_name) for place in range(start, end)}
        for place in sorted(places):
            if run[place].kind not in "Ip":
                last = run[place].end
                yield Span(run[place].start, last, "name")
    if not text.isascii():
        yield from (Span(*found.span(), "name") for found in UNSPACED_NAME.finditer(text))


def value_at(text: str, start: int, field: str, *, sure: bool) -> Iterator[Span]:
    """The name after a label such as `Last name:` (sure) or `Customer:`, where a remark may follow instead."""
    window = text[start : start + 80]
    run = next(_runs(window), None)
    if not run or run[0].start or window[run[-1].end :].startswith((":", "@", "(")):
        return
    kinds = "".join(word.kind for word in run)
    if found := re.match(
        "[^s]{1,4}" if sure and run[0].capital else "[GgFfUmn]{1,2}" if sure else "[GgFU][GgFfUmnIpP]{0,3}|m[GgFfUn]",
        kinds,
    ):
        for word in run[: found.end()]:
            if word.kind not in "Ip" and (sure or word.capital or word.kind != "U"):
                yield Span(start + word.start, start + word.end, "name", field)


def whole(text: str, field: str, *, sure: bool) -> Iterator[Span]:
    """Each word of a field that holds a name (sure) or stands for a person."""
    words = list(re.finditer(rf"{WORD.pattern}|[{UNSPACED}]++", text)) if len(text) < 100 else []
    kinds = [word_class(word[0]) for word in words]
    if len(words) > 6 or re.search(r"[\d@<{]", text) or (len(words) > 2 and kinds.count("s") > 1):
        return
    if sure or (set(kinds) & set("GgFfUm") and ("w" not in kinds or text.istitle())):
        for word, kind in zip(words, kinds, strict=True):
            surname = sure and kind == "s" and re.fullmatch("An|Do|He|So|To|No|Oh|My", word[0])
            if surname or (kind != "s" and word[0] not in PARTICLES and not (len(word[0]) == 1 and word[0].isascii())):
                yield Span(*word.span(), "name", field)
