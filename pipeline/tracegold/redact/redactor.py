"""Learn the personal values of one case, then replace each of them wherever and however it is written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tracegold.config import Config
from tracegold.redact import find
from tracegold.redact.known import Hit, Known, Value, doubtful
from tracegold.redact.lexicon import word_class
from tracegold.redact.spelling import TOKEN, Span, View, flat
from tracegold.redact.stand_ins import Inventor, load_key
from tracegold.redact.substitutes import MASK, Substitutes, other_forms
from tracegold.redact.walk import Place, walk

BACKEND_KINDS = ("id", "username")
ROUNDS = 4


class Replacement(NamedTuple):
    kind: str
    field: str | None  # Such as order_id, where a key or the words before the value tell.
    original: str
    stand_in: str
    is_id: bool  # A backend would have to know it. False once it is mapped to a fixture.


class Redactor:
    """Serves one case: each value has one stand-in in everything that this instance redacts."""

    def __init__(
        self, config: Config, *, keep: Iterable[str] = (), replace: Mapping[str, Any] | None = None, mask: bool = False
    ) -> None:
        self._patterns = find.compile_patterns(config.redact.patterns)
        self._known = Known()
        self._substitutes = Substitutes(self._known, None if mask else Inventor(load_key(config.root)))
        self._mask = mask
        self._found: dict[tuple[str, str | None], list[Hit]] = {}
        self._used: dict[int, Value] = {}
        self._fixtures = {str(value) for named in config.redact.fixtures.values() for value in named.values()}
        for real, fixture in (replace or {}).items():
            self._add(
                Value("mapped", _core(real), stand_in=_core(str(fixture)) if _core(real) != real else str(fixture))
            )
            self._fixtures.add(str(fixture))
        for text in [*keep, *config.redact.keep, *self._fixtures]:
            self._known.add(Value("kept", text))

    def learn(self, value: Any) -> None:
        """Find the personal values in any JSON value."""
        walk(value, self._learn)

    def apply(self, value: Any) -> Any:
        """A redacted copy of any JSON value. Stand-ins in it stay as they are."""
        self.learn(value)
        for _ in range(ROUNDS):
            result = walk(value, self._replace)
            # A stand-in can make a name of the word beside it. Reading the result as the check will keeps the check quiet.
            before = len(self._known.values)
            self.learn(result)
            if len(self._known.values) == before:
                break
            value = result
        return result

    @property
    def replacements(self) -> list[Replacement]:
        """What `apply` has replaced so far, in the order of first use."""
        return [
            Replacement(value.kind, value.field, value.text, self._substitutes.of(value), self._is_id(value))
            for value in self._used.values()
        ]

    def provenance(self, value: Any) -> dict[str, list[str]]:
        """The stand-ins and kept values in `value`. Merged into its `source`, they let the check pass without the key."""
        present: dict[str, set[str]] = {"stand_ins": set(), "kept": set()}

        def note(item: Any, _place: Place) -> Any:
            text = View(str(item)).text
            for hit in [*self._known.hits(text), *self._long_hits(text)]:
                if hit.value.stays:
                    present["kept" if hit.value.kind == "kept" else "stand_ins"].add(hit.value.text)
            return item

        walk(value, note)
        return {name: sorted(texts) for name, texts in present.items() if texts}

    def found(self, value: Any) -> list[tuple[Place, Value]]:
        """Each place in `value` that `apply` would change, with the value there."""
        places: list[tuple[Place, Value]] = []

        def note(item: Any, place: Place) -> Any:
            places.extend((place, hit.value) for hit in self._hits(item, View(str(item)).text, place))
            return item

        self.learn(value)
        walk(value, note)
        return places

    def _is_id(self, value: Value) -> bool:
        return (value.kind in BACKEND_KINDS or value.kind in self._patterns) and value.stand_in not in self._fixtures

    def _long_hits(self, text: str) -> Iterator[Hit]:
        for span in find.find(text, None, "", self._patterns) if len(text) > 200 else ():
            if value := self._known.values.get(flat(text[span.start : span.end])):
                yield Hit(span.start, span.end, value)

    def _add(self, value: Value) -> Value:
        known = self._known.add(value)
        if known is value:
            for form in other_forms(value):
                self._known.add(Value(value.kind, form, value.field, whole=value))
        elif known.kind == "mapped":
            known.kind = value.kind
        known.field = known.field or value.field
        return known

    def _learn(self, item: Any, place: Place) -> Any:
        text = View(str(item)).text
        if (text, place.kind) not in self._found and (isinstance(item, str) or place.kind != "amount"):
            spans = find.find(text, place.kind, place.field, self._patterns)
            if (
                not isinstance(item, str) and not place.kind
            ):  # A bare number has no shape to go by, unless it is a card.
                spans = [span for span in spans if span.kind == "card" or span.kind in self._patterns]
            spared = self._spared(text) if spans else bytearray()
            hits = []
            for span in _disjoint((span for span in spans if _exposed(text, span, spared)), len(text)):
                start, end = _trimmed(text, span)
                hits.append(Hit(start, end, self._add(Value(span.kind, text[start:end], span.field))))
                if span.kind in ("email", "username", "id"):
                    self._learn_names_in(text[start:end].split("@")[0])
            self._found[text, place.kind] = hits
        return item

    def _learn_names_in(self, handle: str) -> None:
        """mia_li_3668 and maria.garcia@ spell names that may also stand alone."""
        words = [word for word in TOKEN.findall(handle[:80]) if word.isalpha()]
        kinds = "".join(map(word_class, words))
        if re.fullmatch("G|[Gg][GgFfU]|[mU][GF]|[Ff]G", kinds) and len(words[0]) > 2:
            for word in words:
                if len(word) > 1:
                    self._add(Value("name", word.title()))

    def _spared(self, text: str) -> bytearray:
        """Marks the characters of stand-ins, masks and kept values."""
        spared = bytearray(len(text))
        places = [hit[:2] for hit in self._known.hits(text) if hit.value.stays]
        for start, end in [*places, *(found.span() for found in MASK.finditer(text))]:
            spared[start:end] = b"\1" * (end - start)
        return spared

    def _hits(self, item: Any, text: str, place: Place) -> list[Hit]:
        """What to replace in a text, from left to right."""
        if place.kind == "amount" and re.fullmatch(r"[\d.,-]{1,12}", text):
            return []
        known = list(self._known.hits(text))
        hits = [hit for hit in known if not hit.value.stays]
        if not isinstance(item, str) and place.kind is None:
            hits = [hit for hit in hits if hit.end - hit.start == len(text) > 4]
        names = [hit for hit in hits if hit.value.kind == "name"]
        starts, ends = {hit.start for hit in names}, {hit.end for hit in names}
        hits = [
            hit
            for hit in hits
            if not (
                doubtful(text, hit)
                or (place.kind == "product" and hit.value.kind == "name" and word_class(hit.value.text) not in "GFU")
            )
            or {hit.end, hit.end + 1, hit.end + 2} & starts
            or {hit.start, hit.start - 1, hit.start - 2} & ends
        ]
        hits += [hit for hit in self._found.get((text, place.kind), ()) if not hit.value.stays]
        if not hits:
            return []
        spared = self._spared(text)
        hits = [hit for hit in hits if hit.value.stand_in in self._fixtures or not all(spared[hit.start : hit.end])]
        return sorted(_disjoint(hits, len(text)), key=lambda hit: hit.start)

    def _replace(self, item: Any, place: Place) -> Any:
        view = View(str(item))
        parts, done = [], 0
        for start, end, value in self._hits(item, view.text, place):
            self._used.setdefault(id(value.whole or value), value.whole or value)
            spelt = view.text[start:end]
            if isinstance(item, int | float):
                text = self._substitutes.number(value, spelt)
            else:
                text = view.escape(self._substitutes.written(value, spelt), start, end)
            if isinstance(item, int | float) or not self._mask:
                self._known.add(Value("stand_in", View(text).text))
            parts += [view.raw[done : view.raw_place(start)], text]
            done = view.raw_place(end)
        if not parts:
            return item
        result = "".join([*parts, view.raw[done:]])
        return type(item)(result) if isinstance(item, int | float) else result


def _core(text: str) -> str:
    """A value without the punctuation around it, such as the # of an order number."""
    return text.strip().lstrip("#+")


def _trimmed(text: str, span: Span) -> tuple[int, int]:
    start, end = span[:2]
    spelt = text[start:end]
    return start + len(spelt) - len(spelt.lstrip()), end - len(spelt) + len(spelt.rstrip())


def _exposed(text: str, span: Span, spared: bytearray) -> bool:
    """Whether a span holds anything besides stand-ins and kept values."""
    marks = spared[span.start : span.end]
    rest = "".join(
        " " if mark else character for character, mark in zip(text[span.start : span.end], marks, strict=True)
    )
    if span.kind == "address" and any(marks):
        return bool(re.search(r"\d", rest))
    return bool(TOKEN.search(rest))


def _disjoint(spans: Iterable[Any], size: int) -> Iterator[Any]:
    """The longest first; of two alike, the earlier in the list."""
    taken = bytearray(size)
    for span in sorted(spans, key=lambda span: span.start - span.end):
        if 1 not in taken[span.start : span.end]:
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            yield span
