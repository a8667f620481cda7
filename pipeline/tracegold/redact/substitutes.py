"""Gives each value its one stand-in, and writes it in the spelling of the place where it goes."""

import re
from collections import Counter
from datetime import date

from tracegold.redact import dates
from tracegold.redact.known import LONGEST, Known, Value
from tracegold.redact.lexicon import word_class
from tracegold.redact.rules import digits
from tracegold.redact.spelling import TOKEN, flat, fold, pour, recase
from tracegold.redact.stand_ins import Inventor

ATTEMPTS = 60
MASK = re.compile(r"<[A-Z][A-Z_]{0,40}_\d{1,9}>")


def other_forms(value: Value, text: str) -> list[str]:
    """Forms that are more than a change of punctuation. Those of a value's text and of its stand-in pair up."""
    kind, original = value.kind, value.text
    if kind == "birth_date":
        return dates.spellings(found[0])[:-2] if (found := dates.readings(text)) else []
    if kind == "phone":
        number = digits(text)
        return [number[-size:] for size in (10, 9) if len(digits(original)) > size]
    if kind == "card":
        return [digits(text)[-4:]]
    if kind == "id" and re.fullmatch(r"[A-Za-z_-]{1,20}\d{4,}", original):  # People drop the W of W1234567.
        return re.findall(r"\d+$", text)
    return []


def _date_like(new: date, old: date, spelt: str) -> str:
    for before, after in zip(dates.spellings(old), dates.spellings(new), strict=True):
        if flat(before) == flat(spelt):
            return _respelt(after, before, spelt)
    return new.isoformat()


def _respelt(stand_in: str, original: str, spelt: str) -> str:
    """`stand_in`, changed as `original` was changed into `spelt`."""
    old, new = TOKEN.findall(spelt), TOKEN.findall(stand_in)
    if len(old) == len(new) and list(map(len, old)) == list(map(len, TOKEN.findall(original))):
        supply = iter(new)
        return TOKEN.sub(lambda token: recase(next(supply), token[0]), spelt)
    same_length = len("".join(old)) == len("".join(new))
    return recase(pour("".join(new), spelt) if same_length else stand_in, spelt)


class Substitutes:
    """Stand-ins when there is an inventor, else masks such as <NAME_1>."""

    def __init__(self, known: Known, inventor: Inventor | None) -> None:
        self._known = known
        self._inventor = inventor
        self._counts: Counter[str] = Counter()

    def of(self, value: Value) -> str:
        if value.stand_in is None:
            if value.whole:
                value.stand_in = self._form_of(value, value.whole)
            elif self._inventor:
                value.stand_in = self._unused(value, self._inventor)
            else:
                self._counts[value.kind] += 1
                name = re.sub("[^A-Z]+", "_", value.kind.upper()).strip("_") or "ID"
                value.stand_in = f"<{name}_{self._counts[value.kind]}>"
        return value.stand_in

    def written(self, value: Value, spelt: str) -> str:
        """The stand-in, with the case and punctuation of `spelt`."""
        stand_in = self.of(value)
        if MASK.fullmatch(stand_in):
            return stand_in
        if value.kind == "name":
            return recase(stand_in, spelt)
        return stand_in if spelt == value.text else _respelt(stand_in, value.text, spelt)

    def number(self, value: Value, spelt: str) -> str:
        """A stand-in for a JSON number. A mask would change its type, so <ID_1> becomes 900...01."""
        text = self.written(value, spelt)
        if MASK.fullmatch(text):
            return "9" + text[text.rindex("_") + 1 : -1].zfill(len(spelt.split(".")[0]) - 1)
        return text

    def _form_of(self, value: Value, whole: Value) -> str:
        stand_in = self.of(whole)
        if MASK.fullmatch(stand_in):
            return stand_in
        forms = zip(other_forms(whole, whole.text), other_forms(whole, stand_in), strict=False)
        form = next((new for old, new in forms if old == value.text), stand_in)
        self._known.add(Value("stand_in", form))
        return form

    def _unused(self, value: Value, inventor: Inventor) -> str:
        """A stand-in that is no other value's, and no real value either."""
        for attempt in range(ATTEMPTS):
            text = self._invent(value, inventor, attempt)[: LONGEST // 2]
            if flat(text) not in self._known.values:
                break
        else:
            # Nearly every value of this shape is taken, as with thousands of four-digit ids.
            while flat(text) in self._known.values:
                text += inventor.scramble("1", len(self._known.values))
        self._known.add(Value("stand_in", text))
        return text

    def _invent(self, value: Value, inventor: Inventor, attempt: int) -> str:
        text = value.text
        match value.kind:
            case "name" | "phone" | "iban" | "ip" | "national_id" | "secret" | "address":
                made: str = getattr(inventor, value.kind)(text, attempt)
                return made
            case "card":
                last_four = self._known.values[digits(text)[-4:]]
                own = last_four.whole is not None or last_four.stays
                ending = digits(self.of(last_four))[-4:] if not own else inventor.scramble(digits(text)[-4:], attempt)
                return inventor.card(text, ending.zfill(4), attempt)
            case "birth_date" if found := dates.readings(text):
                return _date_like(inventor.birthday(found, attempt), found[0], text)
            case "email":
                local = re.split(r"@| ?[\[(]at[\])]| at ", text)[0].replace(" dot ", ".")
                return self._handle(local, inventor, attempt, words=False) + "@example.com"
            case "location":
                return re.sub(r"(?<=\.)\d+", lambda found: inventor.scramble(found[0], attempt)[:-1] + "1", text)
            case "birth_date":  # A year alone, or with a month that we cannot read.
                earlier = 1 + attempt + int(inventor.scramble(text + "0")[-1]) // 2
                return re.sub(r"\d+", lambda found: str(int(found[0]) - earlier if len(found[0]) == 4 else 15), text)
        # Letters and digits in turn are a random code, in which no part means anything.
        if re.search(r"\d[\W_]*+[^\W\d]", text) or re.fullmatch(r"[A-Z]{2,}\d{0,2}", text):
            prefix = start[0] if (start := re.match(r"[a-z]{2,8}_|[A-Z]{1,5}-|1Z", text)) else ""
            prefix = prefix if flat(prefix) not in self._known.values and word_class(flat(prefix)) not in "GgF" else ""
            return prefix + inventor.scramble(text[len(prefix) :], attempt)
        return self._handle(text, inventor, attempt, words=True)

    def _handle(self, text: str, inventor: Inventor, attempt: int, *, words: bool) -> str:
        """An id, token by token: names in it get their own stand-ins, and with `words` a prefix such as ORD- stays."""
        tokens = TOKEN.findall(text)
        numbered = any(token.isdecimal() and len(token) > 2 for token in tokens)

        def other(token: re.Match[str]) -> str:
            part = token[0]
            known = self._known.values.get(fold(part))
            if known and not known.stays and not known.whole and flat(text) != fold(part) and attempt < 10:
                return recase(self.of(known), part)
            if part.isdecimal():
                return inventor.scramble(part, attempt)
            prefix = word_class(part) in "wsnP" or (len(part) < 5 and word_class(part) not in "GF") or part.isupper()
            if words and numbered and prefix:
                return part
            return recase(inventor.name(part, attempt), part) if len(part) > 1 else inventor.scramble(part, attempt)

        return TOKEN.sub(other, text)
