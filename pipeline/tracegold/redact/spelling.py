"""Read a value in any of its spellings, and write a stand-in the way that the value was written."""

import html
import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Scripts in which a word can end after any character.
MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e"
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"
# A capital inside a word starts a new run, so that MiaLi holds Mia.
LETTERS = (
    r"(?:(?>[A-Z]*[a-z]+|[A-Z]+)(?![^\x00-\x7f])"  # The same as the next line, but quicker.
    rf"|(?={LETTER})[A-Z]*+(?>(?:[a-z]++|(?![A-Z]){LETTER}|(?<![a-z])[A-Z])*))"
)
TOKEN = re.compile(rf"(?![\x00-/:-@])(?:\d++|{LETTERS}|[{UNSPACED}])")
MASK = re.compile(r"<[A-Z][A-Z_]{0,40}_\d{1,9}>")
ODD = r"\xa0\xad\u2000-\u2012\u202f\u2060\u3000\ufeff\uff01-\uff5e"  # Odd spaces and dashes, and wide letters.
FOOTNOTE = r"¹²³¼½¾\u2070\u2074-\u2079"  # To a regex these are letters, which would hide the word before them.
ESCAPE = re.compile(
    r"(?P<path>(?i:[a-z]:(?:\\{1,4}[\w .-]{1,40}+(?=\\)){1,8}\\{1,4}))"
    r"|\\{1,16}+(?:(?P<code>u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})|(?P<space>[nrt]|s[+*?]?|b)|(?P<sign>[^\w\s]| ))"
    r"|(?P<percent>%(?:25){0,2}[2-7][0-9A-Fa-f]|%0[9AaDd]|%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,3})"
    rf"|(?P<mark>\x1b\[[\d;]{{0,20}}m|[{FOOTNOTE}])"
    r"|(?P<entity>&#?\w{2,8};)"
    rf"|(?P<odd>[{ODD}])"
)
MAY_ESCAPE = re.compile(rf"[\\%&\x1b{ODD}{FOOTNOTE}]")
PUNCTUATION = {code: None for code in range(128) if not chr(code).isalnum()}
UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "þ": "th"})


class TextSpan(NamedTuple):
    """Where a text holds a personal value."""

    start: int
    end: int
    kind: str
    field: str | None = None

    def moved(self, offset: int) -> "TextSpan":
        return self._replace(start=self.start + offset, end=self.end + offset)


def fold(text: str) -> str:
    """Text without case or accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(UNACCENTED)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def flat(text: str) -> str:
    """What all spellings of a value share: its folded letters and digits."""
    return text.lower().translate(PUNCTUATION) if text.isascii() else fold("".join(TOKEN.findall(text)))


def recase(text: str, like: str) -> str:
    """Give `text` the case of `like`: lower, upper or with a capital."""
    if like.islower():
        return text.lower()
    if like.isupper() and len(like) > 1:
        return text.upper()
    return text[0].upper() + text[1:] if like[:1].isupper() else text


def fill_shape(characters: str, shape: str) -> str:
    """Put these characters in place of the letters and digits of `shape`, and keep its punctuation."""
    supply = iter(characters)
    return "".join(next(supply, "") if character.isalnum() else character for character in shape)


@lru_cache(maxsize=1024)
def _unescape(text: str, kind: str | None) -> str:
    match kind:
        case "code":
            return re.sub("[\ud800-\udfff]", "\ufffd", chr(int(text.lstrip("\\")[1:], 16)))
        case "space":
            return "\n" if text[-1] in "nr" else " "
        case "mark":
            return " "
        case "sign":
            return text[-1]
        case "percent":
            return unquote(re.sub("^%(?:25)+(?=..)", "%", text))
        case "entity":
            return html.unescape(text).replace("\xa0", " ")
        case "odd" if "\u2010" <= text <= "\u2012":
            return "-"
        case "odd":
            return "" if unicodedata.category(text) == "Cf" else unicodedata.normalize("NFKC", text)
    return text  # In C:\Users\nancy, \n is no line break.


class UnescapedText:
    """A text as a person would read it, with its backslash, URL, HTML and terminal escapes undone."""

    def __init__(self, raw: str) -> None:
        self.raw = self.text = raw
        # Between these places the two texts run in step.
        self._starts = [0]
        self._raw_starts = [0]
        if not MAY_ESCAPE.search(raw):
            return
        parts = []
        done = length = 0
        for found in ESCAPE.finditer(raw):
            plain = _unescape(found[0], found.lastgroup)
            if plain != found[0]:
                parts += [raw[done : found.start()], plain]
                length += found.start() - done + len(plain)
                done = found.end()
                self._starts.append(length)
                self._raw_starts.append(done)
        self.text = "".join([*parts, raw[done:]])

    def raw_place(self, place: int) -> int:
        """The offset in the raw text of an offset in the unescaped one."""
        step = bisect_right(self._starts, place) - 1
        return self._raw_starts[step] + place - self._starts[step]

    def escape(self, text: str, start: int, end: int) -> str:
        """`text` with the escapes that were used between `start` and `end`."""
        if self.raw_place(end) - self.raw_place(start) == end - start:
            return text
        used = {
            ord(self.text[place]): self.raw[self.raw_place(place) : self.raw_place(place + 1)]
            for place in range(start, end)
            if not self.text[place].isalnum()
        }
        return text.translate(used)


unescaped = lru_cache(maxsize=256)(UnescapedText)  # Every pass over a case reads the same texts.
