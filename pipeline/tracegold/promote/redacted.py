"""The one module that holds a raw trace. Everything else in this package gets only what has been through it."""

import re
from contextlib import suppress
from string import ascii_lowercase
from typing import Any, NamedTuple

from tracegold.cases.admit import label, own_labels, sealed
from tracegold.cases.model import Case
from tracegold.project import Project
from tracegold.promote.options import Wishes
from tracegold.records import Answer, Trace
from tracegold.redact import Redactor, Replacement, fixtures
from tracegold.redact.spelling import flat
from tracegold.traces.store import opened
from tracegold.util import clock, jsontext

OPAQUE_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SAID = {"output", "tool_calls", "error"}
FIELDS = {"userId": "user_id", "sessionId": "session_id", "metadata": "metadata", "input": "input", "output": "output"}
LONG = 80  # Characters. A shorter text may be a value that only its key gives away, so it is read under each key.


class Unmapped(NamedTuple):
    """An id in what the agent is sent, which no backend knows."""

    label: str
    stand_in: str
    fixtures: dict[str, str]  # Those of the config that it could be mapped to, by name.

    def __str__(self) -> str:
        return f"{self.label} {self.stand_in}"


class Cleaned:
    """A trace and the user's flags, redacted together, so that each value has one stand-in in both."""

    def __init__(self, project: Project, trace: Trace, wishes: Wishes) -> None:
        self.project = project
        self._present: dict[str, list[str]] = {}
        replace = dict(wishes.replace)
        parts = [trace.model_dump(include={"input", "history"}), trace.answer.model_dump(include=SAID), wishes.fields]
        about = [_surroundings(project, trace, parts[:2]), trace.model_dump(include={"user_id"}), trace.errors]
        labels = own_labels(project, wishes.fields, [about, parts[:2]])
        self._start(about, parts, {}, labels)
        if replace or wishes.keep:
            # Screens and messages name a value by its stand-in alone, so the flags take that in place of the real one.
            real = {found.stand_in: found.original for found in self._redactor.replacements}
            replace |= {real[typed]: fixture for typed, fixture in replace.items() if typed in real}
            keep = [real.get(typed, typed) for typed in wishes.keep]
            # A draft that is picked up again still has the stand-in of what is now to be kept.
            undo = {stand_in: original for stand_in, original in real.items() if original in keep}
            self._start(about, parts, undo | replace, [*labels, *keep])
        used = {stand_in.lstrip("#+") for _, stand_in in self.replaced}
        mapped = {self._redactor.mapped.get(real.lstrip("#"), fixture) for real, fixture in replace.items()}
        self.idle_fixtures = sorted(fixture for fixture in mapped if fixture.lstrip("#+") not in used)
        self.id_changed = self.typed.get("id") != wishes.fields.get("id")
        self.trace_id = trace.trace_id if OPAQUE_ID.fullmatch(trace.trace_id) else self.redact(trace.trace_id)
        self.date = (trace.started_at or clock.stamp())[:10]
        self.doubts: list[str] = self.redact(trace.doubts)

    def _start(self, about: Any, parts: list[dict[str, Any]], replace: dict[str, str], keep: list[str]) -> None:
        self._redactor = Redactor(self.project, keep=keep, replace=replace, within=[about, parts])
        self._redactor.learn(about)
        # The trace goes first, or a stand-in in a flag or a kept draft would be taken for one more real value.
        self._settle(*parts[:2])
        self.typed: dict[str, Any] = self.absorb(parts[2])

    def _settle(self, *parts: dict[str, Any]) -> None:
        self.asked, said = self.redact(list(parts))
        self.recorded = Answer(**said)

    def redact(self, value: Any) -> Any:
        return self._redactor.apply(self.project.scrub(value))

    def absorb(self, value: Any) -> Any:
        """Redact a later text. It may show that something in the trace is personal, which then goes there too."""
        known = len(self.replaced)
        value = self.redact(value)
        if len(self.replaced) > known:
            self._settle(self.asked, self.recorded.model_dump(include=SAID))
        return value

    def reply(self, live: Answer) -> Answer:
        return Answer(**self.absorb(live.model_dump(include=SAID)), seconds=live.seconds)

    def case(self, fields: dict[str, Any]) -> Case:
        return sealed(self.project, self._redactor, fields, {"trace_id": self.trace_id, "date": self.date}, "the case")

    @property
    def replaced(self) -> list[tuple[str, str]]:
        """The kind and the stand-in of each value."""
        return [(label(found), found.stand_in) for found in self._redactor.replacements]

    def stand_ins(self, value: Any) -> list[str]:
        """The stand-ins in a redacted value, as it spells them."""
        if (key := jsontext.digest(value)) not in self._present:
            self._present[key] = self._redactor.provenance(value).get("stand_ins", [])
        return self._present[key]

    def unmapped(self, question: dict[str, Any]) -> list[Unmapped]:
        sent = set(map(flat, self.stand_ins([question["input"], question.get("history")])))
        return [
            Unmapped(label(found), found.stand_in, self._fixtures_for(found))
            for found in self._redactor.replacements
            if found.is_id and sent & {spelt := flat(found.stand_in), spelt.lstrip(ascii_lowercase)}
        ]

    def _fixtures_for(self, found: Replacement) -> dict[str, str]:
        """The fixtures to offer for an id, by name: those of its kind, or all if there are none."""
        listed = fixtures.configured(self.project)
        suitable = fixtures.of_kind(listed, found.kind, found.field) or listed
        names = [fixture.name for fixture in suitable]
        return {each.name if names.count(each.name) == 1 else each.full_name: each.value for each in suitable}


def _surroundings(project: Project, trace: Trace, read_anyway: Any) -> list[Any]:
    """The observations of the trace and of its earlier turns: a name that prose hides is plain in a tool's result."""
    with opened(project) as store:
        rows = [row for trace_id in [trace.trace_id, *store.earlier(trace)] for row in store.observations(trace_id)]
    seen: set[str] = set()
    _unseen(read_anyway, seen)
    return [_unseen({name: _parsed(row.get(key)) for key, name in FIELDS.items()}, seen) for row in rows]


def _parsed(value: Any) -> Any:
    with suppress(ValueError):
        return jsontext.loads(value) if isinstance(value, str) and value.startswith(("{", "[", '"')) else value
    return value


def _unseen(value: Any, seen: set[str]) -> Any:
    """Each call to a model repeats the whole conversation, which would make the work quadratic."""
    if isinstance(value, dict):
        return {key: _unseen(item, seen) for key, item in value.items()}
    if isinstance(value, list):
        return [_unseen(item, seen) for item in value if not isinstance(item, dict) or _is_new(item, seen)]
    return None if isinstance(value, str) and len(value) > LONG and not _is_new(value, seen) else value


def _is_new(value: Any, seen: set[str]) -> bool:
    before = len(seen)
    seen.add(jsontext.digest(value))
    return len(seen) > before
