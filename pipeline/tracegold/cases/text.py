"""The normal form of text, and the search for a phrase in a reply. Every step takes linear time."""

import html
import json
import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from typing import Any

from tracegold.cases import numbers
from tracegold.util import jsontext

INVISIBLE = re.compile("[\u00ad\u034f\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0e\ufe0f\ufeff]")
QUOTES = str.maketrans("‘’‚‛ʼ′“”„‟«»", "'" * 6 + '"' * 6)
# A long dash is never a minus sign, so it gets spaces.
SIGNS = str.maketrans(
    dict.fromkeys("‐‑‒–−", "-") | dict.fromkeys("—―", " - ") | {"⁄": "/", "٫": ".", "٬": ",", "٪": "%"}
)
SPACING = re.compile(r"[^\S ]\s*| \s+")
RAISED_DIGIT = re.compile(r"(?<=\d)(?=[¹²³⁰⁴-⁹¼-¾⅐-⅞])")  # NFKC would turn 18¹ into 181.
ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["/\\]')
ENTITY = re.compile(r"&(?:\w{2,30}|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")
LINK = re.compile(r"\[([^\[\]]++)\]\(((?:[^()\s\[]|\([^()\s\[]*+\))+)(?: \"[^\"\[]*+\")?\)")
HTML_TAG = re.compile(r"</?(?:(b|i|u|em|strong|code|mark|span|a)|br|p|div|[uo]l|li|t[dhr]|h[1-6])(?:\s[^<>]*+|/)?>")
HREF = re.compile(r"""href=["']([^"'<>]++)""")
TABLE_ROW = re.compile(r"^ *+\|.*\| *$", re.MULTILINE)
LINE_MARK = re.compile(r"\n *+(?:(?:>++|#{1,6}|[-*+•]) ++)+")
# Marks go only in pairs, which spares snake_case, 2*3*4 and ****1234.
PAIRED_MARKS = [
    ("`", re.compile(r"`(?<!``)`*+([^`]++)`++")),
    ("**", re.compile(r"\*\*(?!(?<=\d\*\*)\d)(?![\s*])([^*]++)(?<!\s)\*\*")),
    ("*", re.compile(r"\*(?<![a-zA-Z0-9]\*)(?![\s*])([^*]++)(?<!\s)\*")),
    ("_", re.compile(r"_(?<![^\W_]_)(?![\s_])((?:[^_]++|(?<=[^\W_])_(?=[^\W_]))+)(?<!\s)_(?![^\W_])")),
    ("~~", re.compile(r"~~([^~]++)~~")),
]
DEEPEST_MARKS = 3
STRUCK_OUT = re.compile(r"~~[^~]++~~|<(s|del|strike)>[^<]*+</\1>|<!--[^<>]*+>")
ADDRESS = re.compile(r"/|\w\.[a-zA-Z]|\w[@=]\w")
ESCAPED_MARK = re.compile(r"\\([$*_#.!()\[\]|~<>+-])")
MARKUP = re.compile(r"[*_`#|~<>\[\]\\•]|^[-+] |&[\w#]")
LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return not INVISIBLE.sub("", text).strip()


def fold(text: str) -> str:
    """Remove differences of case, Unicode form, spacing, quotes and dashes."""
    if not text.isascii():
        text = RAISED_DIGIT.sub(" ", INVISIBLE.sub("", text)).replace("´", "'")
        text = numbers.NARROW_SPACE.sub("'", text)
        text = unicodedata.normalize("NFKC", text).casefold()
        text = unicodedata.normalize("NFKC", text).translate(QUOTES | SIGNS)
        text = text.replace("i\u0307", "i")  # What casefold makes of the Turkish İ.
    if "  " in text or not text.isprintable():
        text = SPACING.sub(" ", text)
    return text.lower()


def render(text: str, *, with_addresses: bool = True) -> str:
    """Remove Markdown, HTML formatting and escapes. Link addresses move to the end, so a phrase can span a link."""
    if not MARKUP.search(text) and "\n" not in text:
        return text
    addresses = []
    if "\\" in text:
        text = ESCAPE.sub(lambda escape: jsontext.encodable(json.loads(f'"{escape[0]}"')), text)
    if "](" in text:
        addresses += [link[2] for link in LINK.finditer(text)]
        text = LINK.sub(r"\1", text)
    if "<" in text:
        addresses += HREF.findall(text)
        text = HTML_TAG.sub(lambda tag: "" if tag[1] else " ", text)
    if "|" in text:
        text = TABLE_ROW.sub(lambda row: row[0].replace("|", " "), text)
    text = LINE_MARK.sub("\n", text)
    for mark, pair in PAIRED_MARKS * DEEPEST_MARKS:
        if mark in text:
            text = pair.sub(r"\1", text)
    text = ESCAPED_MARK.sub(r"\1", text)
    if with_addresses:
        text = " \0 ".join([text, *addresses])
    return ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def normal_form(text: str) -> str:
    """The form in which phrases and replies are compared."""
    return fold(render(text))


class Searchable:
    """A reply prepared for two searches. Each form of it is worked out once, when first needed.

    `phrase in reply` finds any mention, as a forbidden phrase needs. `reply.states(phrase)` is for a required one.
    """

    def __init__(self, output: Any) -> None:
        self._output = "" if output is None else output

    def __contains__(self, phrase: str) -> bool:
        wanted = normal_form(phrase)
        if not LETTER_OR_DIGIT.search(wanted):
            # A phrase such as "**", "<br>" or "—" is about the very marks that the normal form removes.
            if wanted != INVISIBLE.sub("", phrase) or MARKUP.search(phrase):
                return any(phrase.lower() in part.lower() for part in self._parts)
            return wanted in self._rendered.text
        if self._rendered.holds(wanted):
            return True
        # Half of a pair of marks, as in "```json", is only in the text as it was written.
        return bool(MARKUP.search(wanted)) and self._written.holds(wanted)

    def states(self, phrase: str) -> bool:
        """Whether the reply says this, other than in struck-out text, a link's address, a range or its opposite."""
        wanted = normal_form(phrase)
        if not LETTER_OR_DIGIT.search(wanted) or STRUCK_OUT.search(phrase):
            return phrase in self
        text = self._rendered if ADDRESS.search(phrase) else self._shown
        if text.holds(wanted, strict=True):
            return True
        return bool(MARKUP.search(wanted)) and self._written.holds(wanted, strict=True)

    @cached_property
    def _shown(self) -> numbers.NumberedText:
        shown = (render(STRUCK_OUT.sub(" ", part), with_addresses=False) for part in self._parts)
        return numbers.NumberedText("\0".join(map(fold, shown)))

    @cached_property
    def _parts(self) -> list[str]:
        """The whole reply and, if it is JSON, each string in it, unescaped."""
        whole = jsontext.as_text(self._output)
        value = self._output
        if isinstance(value, str):
            document = value.strip().removeprefix("```json").strip("`").lstrip()
            if not document.startswith(("{", "[", '"')):
                return [whole]
            with suppress(ValueError):
                value = jsontext.loads(document)
        strings = [item for _, item in jsontext.scalars(value) if isinstance(item, str)]
        return list(dict.fromkeys([whole, *strings]))

    @cached_property
    def _rendered(self) -> numbers.NumberedText:
        return numbers.NumberedText("\0".join(map(normal_form, self._parts)))

    @cached_property
    def _written(self) -> numbers.NumberedText:
        return numbers.NumberedText("\0".join(map(fold, self._parts)))
