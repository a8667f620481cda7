"""Finds the words that answer the agent's question about a name, a password or an address, whatever their shape."""

import re
from collections.abc import Iterator
from itertools import dropwhile, pairwise, takewhile

from tracegold.redact.conversation import AskedFor
from tracegold.redact.detect import credentials
from tracegold.redact.detect.languages import labels, language_of, phrases, words
from tracegold.redact.detect.lexicon import common_given_name, word_class
from tracegold.redact.detect.names import PARTICLES
from tracegold.redact.detect.rules import unusual
from tracegold.redact.spelling import MASK, UNSPACED, TextSpan

LONGEST_ANSWER = 300  # Characters that are read as the answer.
LONGEST_NAME = 5  # Words.
CHUNK = re.compile(rf"{MASK.pattern}|[^\s{UNSPACED}、。]++")
EDGES = "\"'`“”‘’«»()[],.;:?¿¡"  # Punctuation around a word. A password may end in ! or *.
LETTERS = re.compile(r"[^\W\d_]++(?:['’-][^\W\d_]++){0,3}")
CLAUSE_END = re.compile(r"[,;.!?\n]")
NOT_A_SECRET = re.compile(r"://|@[\w-]{1,60}\.\w|^[$€£¥]|^[\W_]*+$")
# The name itself in a reply such as 我叫林小禾 or 森川です.
UNSPACED_ANSWER = re.compile(
    r"(?:(?:はい|好的?)[、,]|我是|我叫|我姓|私は|名前は){0,2}"
    r"(?P<v>[\u3400-\u9fff々]{1,5}|[\u30a0-\u30ff]{2,12}|[\uac00-\ud7af]{2,4})"
    r"(?: (?P<w>[\u3400-\u9fff々]{1,4}|[\u30a0-\u30ff]{2,12}))?(?=です|と申します|[、。,.!]|$)"
)
SENTENCE_GOES_ON = {"i", "to", "the", "a", "you", "not", "no", "don't", "can't", "please", "cancel", "je", "ich"}
SMALL_WORDS = ("common", "articles", "your", "me", "question", "fillers")


class ReplyWord:
    """One word of a reply, without the punctuation around it."""

    def __init__(self, found: re.Match[str], fillers: set[str]) -> None:
        self.text = found[0].strip(EDGES)
        self.start = found.start() + found[0].find(self.text)
        self.end = self.start + len(self.text)
        self.ends_clause = bool(CLAUSE_END.match(found[0][-1])) and len(self.text) > 1
        bare = self.text.rstrip("!*")
        is_plain = bool(LETTERS.fullmatch(bare))
        is_name = bare.istitle() and common_given_name(bare)  # Mia is a name, though Italian has "mia".
        self.is_filler = not bare or (is_plain and not is_name and fillers.issuperset(words(bare)))
        self.letters = bare if is_plain else ""


def _words(text: str, language: str) -> list[ReplyWord]:
    """Cut a reply into words. Small words are fillers, and so is a label that the reply repeats."""
    said = words(text)
    spoken = {"en", language, language_of(text) if len(said) > 2 else language}
    known = [phrases(*SMALL_WORDS, language=each) for each in spoken]
    fillers = {word for word in said if word_class(word) == "s" or any(word in small for small in known)}
    fillers.update(word for _, start, end in labels().find(said) for word in said[start:end])
    return [ReplyWord(found, fillers) for found in CHUNK.finditer(text)]


def _first_phrase(said: list[ReplyWord]) -> list[ReplyWord]:
    """The words after the opening fillers, up to the next filler, number or end of a clause."""
    phrase: list[ReplyWord] = []
    for word in dropwhile(lambda word: word.is_filler, said):
        joins = word.text.lower() in PARTICLES or len(word.text) == 1
        if not word.letters or (word.is_filler and not joins):
            break
        phrase.append(word)
        if word.ends_clause:
            break
    return phrase


def _is_remark(said: list[ReplyWord]) -> bool:
    """Whether words are about the matter in hand, as "refund" and "expired" are, and so answer no question."""
    plain = [word.letters.lower() for word in said if word_class(word.letters) in "wn"]
    return any(word in phrases("records") or credentials.STATES.fullmatch(word) for word in plain)


def _leads_to_an_answer(opening: list[ReplyWord]) -> bool:
    """Whether the fillers that open a reply are like "yes it is", and not like "I want to"."""
    return len(opening) <= 4 and not (opening and opening[-1].text.lower() in SENTENCE_GOES_ON)


def _name(said: list[ReplyWord], *, any_word: bool) -> list[ReplyWord]:
    """The words of a reply that are the name asked for. With `any_word`, a lone ordinary word is one: Biscuit."""
    phrase = [word for word in _first_phrase(said) if not word.is_filler and len(word.text) > 1]
    if not phrase or len(phrase) > LONGEST_NAME:
        return []
    kinds = "".join(word_class(re.split("[-'’]", word.letters)[-1]) for word in phrase)
    rest = said[said.index(phrase[-1]) + 1 :]
    stands_alone = phrase[-1].ends_clause or all(word.is_filler or not word.letters for word in rest)
    opening = list(takewhile(lambda word: word is not phrase[0], said))
    if len(said) == len(phrase) <= 2 and kinds != "ww" and not _is_remark(phrase):
        return phrase
    if stands_alone and len(phrase) <= 3:
        has_capitals = all(word.letters.istitle() for word in phrase) and (any_word or len(phrase) > 1)
        is_bare = _leads_to_an_answer(opening)
        if has_capitals or re.search("[GF]", kinds) or (is_bare and ("w" not in kinds or (any_word and kinds == "w"))):
            return phrase
    if not re.search("[GgFfU]", kinds):
        return []
    return [word for word, kind in zip(phrase, kinds, strict=True) if kind not in "wP"]


def _name_in_a_sentence(said: list[ReplyWord], *, any_word: bool) -> list[ReplyWord]:
    """The name asked for, where a reply comes to it late: "we had a spaniel called Biscuit"."""
    for previous, word in pairwise(said):
        if word.is_filler or not word.letters or _is_remark([word]):
            continue
        is_named = previous.text.lower() in phrases("naming")
        stands_out = word.letters.istitle() and not previous.ends_clause
        if (is_named and (stands_out or word_class(word.letters) != "w")) or (any_word and stands_out):
            name = _name(said[said.index(word) :], any_word=any_word) or [word]
            return [part for part in name if part.letters.istitle() == word.letters.istitle()]
    return []


def _secrets(said: list[ReplyWord], *, alone: bool) -> list[tuple[int, int]]:
    """Where a reply has the password or user name: in its odd words or, if nothing else was asked, in all of it."""
    content = [word for word in said if not word.is_filler and not NOT_A_SECRET.search(word.text)]
    odd = [word for word in content if len(word.text) > 3 and unusual(word.text) and not word.letters.istitle()]
    opening = said[: len(said) - len(content)]
    is_all = 0 < len(content) <= LONGEST_NAME and said[len(opening) :] == content and _leads_to_an_answer(opening)
    if alone and is_all and not odd and (len(content) > 2 or not _is_remark(content)):
        return [(content[0].start, content[-1].end)] if content[-1].end - content[0].start > 2 else []
    if len(content) > 4:  # In a sentence, an unknown word is more likely a typing error.
        odd = [word for word in odd if not word.letters and len(word.text) > 5]
    return [(word.start, word.end) for word in odd]


def _street(said: list[ReplyWord]) -> list[ReplyWord]:
    """The words of a reply that are a street with its number, up to where the town begins."""
    street = []
    for word in dropwhile(lambda word: word.is_filler, said):
        if word.text in ("and", "und", "et") or "@" in word.text:
            break
        street.append(word)
        if word.ends_clause and any(each.letters for each in street):
            break
    numbers = [place for place, word in enumerate(street) if word.text[:1].isdecimal()]
    named = [word for word in street if word.letters and not word.is_filler]
    if not numbers or not named or len(street) > 8 or numbers[0] not in (0, len(street) - 1, len(street) - 2):
        return []
    return (
        [] if any(word.text.lower() in phrases("units", "months") for word in named if len(word.text) > 2) else street
    )


def _unspaced(text: str) -> Iterator[TextSpan]:
    found = UNSPACED_ANSWER.match(text)
    if found and not phrases("fillers", "me").within(words(found["v"])):
        yield from (TextSpan(*found.span(part), "name", "name") for part in ("v", "w") if found[part])


def find(text: str, asked: AskedFor) -> Iterator[TextSpan]:
    """Find the answer to a question in the customer's reply. Numbers are left to numbers.py."""
    kinds = set(asked.kinds)
    if not kinds & {"name", "answer", "secret", "username", "address"}:
        return
    text = text[:LONGEST_ANSWER]
    said = _words(text, asked.language)
    if kinds & {"name", "answer"}:
        name = _name(said, any_word="answer" in kinds)
        name += [word for word in _name_in_a_sentence(said, any_word="answer" in kinds) if word not in name]
        yield from (TextSpan(word.start, word.start + len(word.letters), "name", "name") for word in name)
        yield from _unspaced(text)
        said = [word for word in said if word not in name]
    if kinds & {"secret", "username"}:
        found = _secrets(said, alone=len(kinds) == 1)
        for place in found:
            is_login = "username" in kinds and ("secret" not in kinds or (len(found) > 1 and place == found[0]))
            kind = "username" if is_login else "secret"
            yield TextSpan(*place, kind, kind)
    if "address" in kinds and (street := _street(said)):
        yield TextSpan(street[0].start, street[-1].end, "address", "address")
