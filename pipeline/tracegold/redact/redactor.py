"""Learn the personal values of one case, then replace each of them wherever and however it is written."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tracegold.project import Project
from tracegold.redact import fixtures, overlaps
from tracegold.redact.conversation import Utterance, utterances
from tracegold.redact.detect.finder import Finder, in_context, named_like_a_person
from tracegold.redact.detect.lexicon import word_class
from tracegold.redact.detect.numbers import LEFTOVER, YEAR
from tracegold.redact.known import Hit, KnownValue, KnownValues, certain
from tracegold.redact.spelling import MASK, TOKEN, TextSpan, flat, unescaped
from tracegold.redact.stand_ins import StandInGenerator, load_key
from tracegold.redact.substitutes import Substitutes, other_forms
from tracegold.redact.walk import Place, walk
from tracegold.util import jsontext

BACKEND_KINDS = ("id", "username")
SEARCHES = ("query", "q", "question", "search")  # A name in such an argument may be what is asked about.
ROUNDS = 4  # Of replacing and reading again, at most.
JSON_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
WHOLE_NUMBER = re.compile(r"(\d{3,20})(?:\.0{1,2})?")
AMOUNT = re.compile(r"[\d.,-]{1,12}")
NAME_IN_HANDLE = re.compile("G|[Gg][GgFfU]|[mU][GF]|[Ff]G")  # Over the classes of its words: see detect/names.py.


class _Reading(NamedTuple):
    """Everything on which the result of reading a text depends."""

    text: str
    kind: str | None
    field: str
    is_text: bool  # False for a number.

    @classmethod
    def of(cls, item: Any, text: str, place: Place) -> "_Reading":
        return cls(text, place.kind, place.field, isinstance(item, str))


class Replacement(NamedTuple):
    """A value that was replaced, with its stand-in."""

    kind: str
    field: str | None  # Such as order_id, where a key or the words before the value tell.
    original: str
    stand_in: str
    is_id: bool  # A backend would have to know it. False once it is mapped to a fixture.
    may_be_subject: bool = False  # A name that nothing shows to be the customer's, so the question may be about it.


class Redactor:
    """Redacts one case. Each value has one stand-in in everything that this instance redacts."""

    def __init__(
        self,
        project: Project,
        *,
        keep: Iterable[str] = (),
        replace: Mapping[str, Any] | None = None,
        within: Any = None,
        mask: bool = False,
    ) -> None:
        """`replace` maps a real value to its stand-in, or to the name of a fixture.

        Fixtures of several kinds may share a name. The one that is meant follows from how the real value is used
        `within` the data that is to be redacted.
        """
        keep = list(keep)
        self._own_kinds = set(project.settings.redact.patterns)
        # A typed 04/05/1990 and a tool's 1990-05-04 must agree for a replayed sign-in to work. Elsewhere each keeps its
        # own stand-in, which a test backend may have been loaded with.
        self._is_for_replay = bool(project.settings.agent.replay)
        self._finder = Finder(project.settings.redact.patterns)
        self._known = KnownValues()
        self._substitutes = Substitutes(self._known, None if mask else StandInGenerator(load_key(project.root)))
        self._found: dict[_Reading, list[Hit]] = {}  # Each text is read once.
        self._in_context: dict[str, list[Hit]] = defaultdict(list)  # By text: what only the conversation gives away.
        self._read: set[Utterance] = set()
        self._goods: set[str] = set()  # The numbers that a field calls an amount or a product.
        self._goods_said: list[str] = []  # Those of them that a rule took for personal.
        self._hit_count = 0
        self._used: dict[int, KnownValue] = {}  # The values that were replaced, by identity.
        self._fixtures = {fixture.value for fixture in fixtures.configured(project)}
        self.mapped = _resolve_names(project, replace or {}, within, keep)
        for real, fixture in self.mapped.items():
            self._map(real, fixture)
        for text in [*keep, *project.settings.redact.keep, *self._fixtures]:
            self._known.add(KnownValue("kept", text))

    def learn(self, value: Any) -> None:
        """Find the personal values in any JSON value."""
        topics = self._finder.topics
        walk(value, self._note_context)
        if self._finder.topics != topics:
            self._found.clear()  # A new topic changes how earlier texts read.
        walk(value, self._learn)

    def apply(self, value: Any) -> Any:
        """A redacted copy of any JSON value. Stand-ins in it stay as they are."""
        self.learn(value)
        self._read_conversation(value)
        for _ in range(ROUNDS):
            value = walk(value, self._replace)
            # A stand-in can make a name of the word beside it, so read the result as the check will.
            before = self._hit_count
            walk(value, self._learn)
            self._read_conversation(value)
            if self._hit_count == before:
                break
        return value

    @property
    def replacements(self) -> list[Replacement]:
        """What `apply` has replaced so far, in the order of first use."""
        return [
            Replacement(
                value.kind,
                value.field,
                value.text,
                self._substitutes.of(value),
                is_id=self._is_id(value),
                may_be_subject=value.kind == "name" and not value.field and value.stand_in not in self._fixtures,
            )
            for value in self._used.values()
        ]

    def provenance(self, value: Any) -> dict[str, list[str]]:
        """The stand-ins and kept values in `value`. In its `source`, they let the check pass without the key."""
        present: dict[str, set[str]] = {"stand_ins": set(), "kept": set()}

        def note(item: Any, _place: Place) -> Any:
            text = unescaped(str(item)).text
            for hit in self._known.hits(text):
                if hit.value.stays:
                    group = "stand_ins" if hit.value.kind == "stand_in" else "kept"
                    present[group].add(hit.value.text)
            return item

        walk(value, note)
        return {name: sorted(texts) for name, texts in present.items() if texts}

    def found(self, value: Any) -> list[tuple[Place, KnownValue]]:
        """Each place in `value` that `apply` would change, with the value there."""
        places: list[tuple[Place, KnownValue]] = []

        def note(item: Any, place: Place) -> Any:
            text = unescaped(str(item)).text
            places.extend((place, hit.value) for hit in self._hits(item, text, place))
            return item

        self.learn(value)
        self._read_conversation(value)
        walk(value, note)
        return places

    def _is_id(self, value: KnownValue) -> bool:
        """Whether a backend would have to know the value, and it is not mapped to a fixture."""
        is_backend_kind = value.kind in BACKEND_KINDS or value.kind in self._own_kinds
        return is_backend_kind and value.stand_in not in self._fixtures

    def _map(self, real: str, fixture: str) -> None:
        """Make `fixture` the stand-in of `real`, and of a full name also word by word."""
        pairs = [(real, fixture)]
        is_full_name = len(real.split()) > 1 and real.replace(" ", "").isalpha()
        if is_full_name and len(real.split()) == len(fixture.split()):
            pairs += zip(real.split(), fixture.split(), strict=True)
        for old, new in pairs:
            if flat(old) != flat(new):
                self._known.add(KnownValue("mapped", old, stand_in=new))
            self._fixtures.add(new)

    def _add(self, value: KnownValue) -> KnownValue:
        """Remember a personal value with its other forms, and return it as first met."""
        known = self._known.add(value)
        if known is value or known.kind == "mapped":
            known.kind = value.kind
            for form in other_forms(known, known.text, every_reading=self._is_for_replay):
                self._known.add(KnownValue(value.kind, form, value.field, whole=known))
        known.field = known.field or value.field
        return known

    def _note_context(self, item: Any, place: Place) -> Any:
        """Note the topics, products and amounts in one text, which decide how other texts are read."""
        if (number := WHOLE_NUMBER.fullmatch(str(item))) and place.holds_goods:
            self._goods.add(number[1])
        if isinstance(item, str) and " " in item:
            self._finder.note_topics(item)
            if place.kind == "product" and named_like_a_person(item):
                self._known.add(KnownValue("product", item))
        return item

    def _learn(self, item: Any, place: Place) -> Any:
        """Find the personal values in one text or number, and remember them."""
        text = unescaped(str(item)).text
        key = _Reading.of(item, text, place)
        if key in self._found:
            return item
        hits = []
        for span in self._new_spans(item, text, place):
            start, end = overlaps.trimmed(text, span)
            spelt = text[start:end]
            if spelt in self._goods and len(spelt) > 5 and span.kind in ("id", "phone") and not span.field:
                self._goods_said.append(spelt)
                continue
            value = self._add(KnownValue(span.kind, spelt, span.field))
            hits.append(Hit(start, end, value))
            if span.kind in ("email", "username", "id"):
                self._learn_names_in(spelt.split("@")[0])
        self._found[key] = hits
        self._hit_count += len(hits)
        return item

    def _read_conversation(self, value: Any) -> None:
        """Find the answers to the agent's questions, and leftover numbers.

        This comes after all other rules, so a value that they find keeps its kind, and with that its stand-in.
        """
        personal: dict[str, list[TextSpan]] = defaultdict(list)
        for said in utterances(value):
            for span in in_context(said) if said not in self._read else ():
                if span.kind == "product":
                    self._goods.add(said.text[span.start : span.end])
                else:
                    personal[said.text].append(span)
            self._read.add(said)
        for text, spans in personal.items():
            for span in overlaps.unclaimed(text, spans, self._known.hits(text)):
                self._learn_in_context(text, span)
        while self._goods_said:  # Listed as kept, they pass the check of a case that lacks the tool's result.
            self._known.add(KnownValue("product", self._goods_said.pop()))

    def _learn_in_context(self, text: str, span: TextSpan) -> None:
        spelt = text[span.start : span.end]
        if span.kind == "id" and span.field in (LEFTOVER, "record_id") and spelt in self._goods:
            self._goods_said.append(spelt)
            return
        value = self._add(KnownValue(span.kind, spelt, span.field))
        self._in_context[text].append(Hit(span.start, span.end, value))
        # Even an ordinary word is this value where a tool's argument holds nothing else.
        self._in_context[spelt] = [Hit(0, len(spelt), value)]
        self._hit_count += 1

    def _new_spans(self, item: Any, text: str, place: Place) -> Iterable[TextSpan]:
        """What the detectors find in a text, without overlaps, stand-ins or kept values."""
        spans = self._finder.find(text, place)
        if isinstance(item, int | float):
            if "e" in text or place.kind in ("amount", "product"):
                return []
            if not place.kind:  # A bare number has no shape to go by, unless it is a card's.
                spans = [span for span in spans if span.kind in {"card", *self._own_kinds}]
        if not spans:
            return []
        spared = overlaps.spared_in(text, self._known.hits(text))
        exposed = [part for span in spans for part in overlaps.exposed(text, span, spared)]
        return overlaps.disjoint(exposed, len(text))

    def _learn_names_in(self, handle: str) -> None:
        """Remember the names in a handle such as mia_li_3668, since they may also stand alone."""
        words = [word for word in TOKEN.findall(handle[:80]) if word.isalpha()]
        kinds = "".join(map(word_class, words))
        if NAME_IN_HANDLE.fullmatch(kinds) and len(words[0]) > 2:
            for word in words:
                if len(word) > 1:
                    self._add(KnownValue("name", word.title(), "name"))

    def _hits(self, item: Any, text: str, place: Place) -> list[Hit]:
        """List what to replace in a text, from left to right: known values, and what was detected in this text."""
        if place.kind == "amount" and AMOUNT.fullmatch(text):
            return []
        if isinstance(item, float) and "e" in text:  # A measure, and its stand-in would be no number.
            return []
        known = self._known.hits(text)
        personal = [hit for hit in known if not hit.value.stays]
        hits = certain(text, personal, product=place.kind == "product")
        if place.kind == "structure":  # The tool mark_paid keeps its name, also when the customer is Mark.
            hits = [hit for hit in hits if hit.value.kind != "name" and hit.end - hit.start > 6]
        if isinstance(item, int | float):  # A known value counts only as the whole number.
            if place.kind:
                shortest = 3
            elif place.in_call and not YEAR.fullmatch(text):
                shortest = 4
            else:
                shortest = 5
            hits = [hit for hit in hits if hit.end - hit.start == len(text) and len(text) >= shortest]
        detected = self._found.get(_Reading.of(item, text, place), [])
        if text in self._in_context and isinstance(item, str) and place.kind != "structure" and not place.holds_goods:
            detected = detected + self._in_context[text]
        hits += [hit for hit in detected if not hit.value.stays]
        if not hits:
            return []
        # A known name goes even from a product's.
        spared = overlaps.spared_in(text, (hit for hit in known if hit.value.kind != "product"))
        hits = [hit for hit in hits if overlaps.uncovered(text, hit, spared)]
        return sorted(overlaps.disjoint(hits, len(text)), key=lambda hit: hit.start)

    def _replace(self, item: Any, place: Place) -> Any:
        """Write the stand-ins into one text or number."""
        view = unescaped(str(item))
        write = self._substitutes.number if isinstance(item, int | float) else self._substitutes.written
        parts = []
        done = 0
        for start, end, value in self._hits(item, view.text, place):
            whole = value.whole or value
            if whole.kind == "name" and place.in_call and place.field not in SEARCHES:
                whole.field = whole.field or "name"
            self._used.setdefault(id(whole), whole)
            text = write(value, view.text[start:end])
            if not MASK.fullmatch(text):
                self._known.add(KnownValue("stand_in", text))
            if text[0] in "#+" and view.text[start - 1 : start] == text[0]:  # The sign is there already.
                text = text[1:]
            parts += [view.raw[done : view.raw_place(start)], view.escape(text, start, end)]
            done = view.raw_place(end)
        if not parts:
            return item
        result = "".join([*parts, view.raw[done:]])
        if isinstance(item, int | float) and JSON_NUMBER.fullmatch(result):
            return self._as_number(result, like=item)
        return result

    def _as_number(self, text: str, like: float) -> float:
        """Convert a stand-in to the type of the number that it replaces, and remember it in that form too."""
        number = float(text) if isinstance(like, float) else int(text.split(".")[0])
        self._known.add(KnownValue("stand_in", str(number)))  # It has lost any leading zero.
        return number


def _resolve_names(project: Project, replace: Mapping[str, Any], within: Any, keep: list[str]) -> dict[str, str]:
    """Return `replace` with each fixture's value in place of its name."""
    resolved = {}
    found: list[KnownValue] | None = None
    for typed, wanted in replace.items():
        real = str(typed).strip().lstrip("#")
        listed = [] if wanted in keep else fixtures.configured(project)
        in_full = [fixture for fixture in listed if fixture.full_name == wanted]
        named = [fixture for fixture in listed if fixture.name == wanted]
        if in_full:
            resolved[real] = in_full[0].value
            continue
        if not named:
            resolved[real] = str(wanted)
            continue
        # A short name may fit fixtures of several kinds, so see what kind of value is being replaced.
        if found is None:
            found = [value for _, value in Redactor(project, mask=True).found(within)]
        value = next((value for value in found if _is_spelling_of(real, value)), None)
        if value:
            resolved[real] = fixtures.pick(named, value.kind, value.field)
        elif len(named) == 1 or flat(real) in flat(jsontext.dumps(within)):
            resolved[real] = fixtures.pick(named, None, None)
    return resolved


def _is_spelling_of(typed: str, value: KnownValue) -> bool:
    """Whether the user typed this value, or a full name of which it is one word."""
    spellings = [typed, *typed.split()] if value.kind == "name" else [typed]
    return flat(value.text) in map(flat, spellings)
