"""Give each value its one stand-in, and write it in the spelling of the place where it goes."""

import re
from collections import Counter
from datetime import date

from tracegold.redact.detect import dates, spelt_digits, unspaced
from tracegold.redact.detect.lexicon import word_class
from tracegold.redact.detect.numbers import ONE_BY_ONE
from tracegold.redact.detect.rules import digits
from tracegold.redact.known import LONGEST, KnownValue, KnownValues
from tracegold.redact.spelling import MASK, TOKEN, fill_shape, flat, fold, recase
from tracegold.redact.stand_ins import StandInGenerator

ATTEMPTS = 60


def other_forms(value: KnownValue, text: str, *, every_reading: bool = True) -> list[str]:
    """List the forms of a value that differ by more than punctuation. They pair up with its stand-in's.

    Without `every_reading`, a date such as 04/05/1990 is read only in its likelier order.
    """
    kind = value.kind
    original = value.text
    if kind == "birth_date":
        readings = dates.readings(text) if every_reading else dates.readings(text)[:1]
        return [form for reading in readings for form in dates.spellings(reading)[:-2]]
    if kind == "phone":
        number = digits(text)
        return [number[-size:] for size in (10, 9) if len(digits(original)) > size]
    if kind == "card":
        return [digits(text)[-4:]]
    if kind == "id" and re.fullmatch(r"[A-Za-z_-]{1,20}\d{4,}", original):  # People drop the W of W1234567.
        return re.findall(r"\d+$", text)
    return []


def _date_like(new: date, old: date, spelt: str) -> str:
    """Write the date `new` in the form in which `spelt` writes `old`."""
    for before, after in zip(dates.spellings(old), dates.spellings(new), strict=True):
        if flat(before) == flat(spelt):
            return _respelt(after, before, spelt)
    return new.isoformat()


def _rough_date_part(number: str, earlier: int, attempt: int) -> str:
    """Another year, or another day of the month."""
    if len(number) == 4 or int(number) > 31:
        return str(int(number) - earlier)
    return str(15 if attempt < 10 else 4 + attempt % 17)


def _respelt(stand_in: str, original: str, spelt: str) -> str:
    """`stand_in`, changed as `original` was changed into `spelt`."""
    old = TOKEN.findall(spelt)
    new = TOKEN.findall(stand_in)
    if len(old) == len(new) and list(map(len, old)) == list(map(len, TOKEN.findall(original))):
        supply = iter(new)
        return TOKEN.sub(lambda token: recase(next(supply), token[0]), spelt)
    same_length = len("".join(old)) == len("".join(new))
    return recase(fill_shape("".join(new), spelt) if same_length else stand_in, spelt)


class Substitutes:
    """Assigns stand-ins: made-up values when there is a generator, else masks such as <NAME_1>."""

    def __init__(self, known: KnownValues, generator: StandInGenerator | None) -> None:
        self._known = known
        self._generator = generator
        self._counts: Counter[str] = Counter()

    def of(self, value: KnownValue) -> str:
        """The value's stand-in, which is chosen on first use."""
        if value.stand_in is None:
            if value.whole:
                value.stand_in = self._form_of(value, value.whole)
            elif self._generator:
                value.stand_in = self._unused(value, self._generator)
            else:
                self._counts[value.kind] += 1
                name = re.sub("[^A-Z]+", "_", value.kind.upper()).strip("_") or "ID"
                value.stand_in = f"<{name}_{self._counts[value.kind]}>"
        return value.stand_in

    def written(self, value: KnownValue, spelt: str) -> str:
        """The stand-in, with the case and punctuation of `spelt`."""
        stand_in = self.of(value)
        if MASK.fullmatch(stand_in):
            return stand_in
        if value.kind == "name":
            return recase(stand_in, spelt)
        return stand_in if spelt == value.text else _respelt(stand_in, value.text, spelt)

    def number(self, value: KnownValue, spelt: str) -> str:
        """A stand-in for a JSON number. A mask would change its type, so <ID_1> becomes 900...01."""
        text = self.written(value, spelt)
        if MASK.fullmatch(text):
            return "9" + text[text.rindex("_") + 1 : -1].zfill(len(spelt.split(".")[0]) - 1)
        return text

    def _form_of(self, value: KnownValue, whole: KnownValue) -> str:
        """The stand-in for another form of a value, such as a card's last four digits."""
        stand_in = self.of(whole)
        if MASK.fullmatch(stand_in):
            return stand_in
        forms = zip(other_forms(whole, whole.text), other_forms(whole, stand_in), strict=False)
        form = next((new for old, new in forms if old == value.text), stand_in)
        self._known.add(KnownValue("stand_in", form))
        return form

    def _unused(self, value: KnownValue, generator: StandInGenerator) -> str:
        """A stand-in that is no other value's, and no real value either."""
        for attempt in range(ATTEMPTS):
            text = self._generate(value, generator, attempt)[: LONGEST // 2]
            if flat(text) not in self._known.values:
                break
        else:
            # Nearly every value of this shape is taken, as with thousands of four-digit ids.
            while flat(text) in self._known.values:
                text += generator.scramble("1", len(self._known.values))
        self._known.add(KnownValue("stand_in", text))
        return text

    def _generate(self, value: KnownValue, generator: StandInGenerator, attempt: int) -> str:
        """Make up a value of the same kind and shape."""
        text = value.text
        match value.kind:
            case "address" if not value.field and unspaced.SCRIPT.match(text):
                return generator.unspaced_address(text, attempt)
            case "name" | "phone" | "iban" | "ip" | "national_id" | "secret" | "address":
                made: str = getattr(generator, value.kind)(text, attempt)
                return made
            case "card":
                last_four = self._known.values[digits(text)[-4:]]
                own = last_four.whole is not None or last_four.stays
                ending = digits(self.of(last_four))[-4:] if not own else generator.scramble(digits(text)[-4:], attempt)
                return generator.card(text, ending.zfill(4), attempt)
            case "birth_date" if found := dates.readings(text):
                return _date_like(generator.birthday(found, attempt), found[0], text)
            case "email":
                local = re.split(r"@| ?[\[(]at[\])]| at ", text)[0].replace(" dot ", ".")
                return self._handle(local, generator, attempt, words=False) + "@example.com"
            case "spelt_number":
                return spelt_digits.respelt(text, lambda number: generator.scramble(number, attempt))
            case "location":
                return re.sub(r"(?<=\.)\d+", lambda found: generator.scramble(found[0], attempt)[:-1] + "1", text)
            case "birth_date":  # A year alone, a day with no year, or a month that we cannot read.
                earlier = 1 + attempt + int(generator.scramble(text + "0")[-1]) // 2
                return re.sub(r"\d+", lambda found: _rough_date_part(found[0], earlier, attempt), text)
        if ONE_BY_ONE.fullmatch(text):
            return generator.scramble(text, attempt)
        # Letters and digits in turn are a random code, in which no part means anything.
        if re.search(r"\d[\W_]*+[^\W\d]", text) or re.fullmatch(r"[A-Z]{2,}\d{0,2}", text):
            start = re.match(r"[a-z]{2,8}_|[A-Z]{1,5}-|1Z", text)
            prefix = start[0] if start else ""
            if flat(prefix) in self._known.values or word_class(flat(prefix)) in "GgF":
                prefix = ""  # It may be personal itself.
            return prefix + generator.scramble(text[len(prefix) :], attempt)
        return self._handle(text, generator, attempt, words=True)

    def _handle(self, text: str, generator: StandInGenerator, attempt: int, *, words: bool) -> str:
        """An id, token by token: names in it get their own stand-ins, and with `words` a prefix such as ORD- stays."""
        tokens = TOKEN.findall(text)
        numbered = any(token.isdecimal() and len(token) > 2 for token in tokens)

        def other(token: re.Match[str]) -> str:
            part = token[0]
            known = self._known.values.get(fold(part))
            if known and not known.stays and not known.whole and flat(text) != fold(part) and attempt < 10:
                return recase(self.of(known), part)
            if part.isdecimal():
                return generator.scramble(part, attempt)
            prefix = word_class(part) in "wsnP" or (len(part) < 5 and word_class(part) not in "GF") or part.isupper()
            if words and numbered and prefix:
                return part
            return recase(generator.name(part, attempt), part) if len(part) > 1 else generator.scramble(part, attempt)

        return TOKEN.sub(other, text)
