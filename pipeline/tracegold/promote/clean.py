"""The one module that holds a raw trace. Everything else in this package gets only what has been through it."""

import re
from typing import Any, NamedTuple

from tracegold import clock, jsontext
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import Refused
from tracegold.promote.wishes import Wishes
from tracegold.records import Answer, Trace
from tracegold.redact import Redactor, Replacement, leaks
from tracegold.redact.fields import snake
from tracegold.traces import find

OPAQUE_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SAID = {"output", "tool_calls", "error"}
DISTINCTIVE = 7  # A shorter value can be an amount or a word as well, so only the redactor can tell.


class Unmapped(NamedTuple):
    """An id in what the agent is sent, which no backend knows."""

    label: str
    stand_in: str
    fixtures: dict[str, str]  # Those of the config that it could be mapped to, by name.

    def __str__(self) -> str:
        return f"{self.label} {self.stand_in}"


def label(found: Replacement) -> str:
    return (found.field if found.kind == "id" and found.field else found.kind).replace("_", " ")


def sealed(config: Config, redactor: Redactor, fields: dict[str, Any], source: dict[str, Any], place: str) -> Case:
    """The case as it may be committed. No text reaches the golden set by another way."""
    record = Case.read(redactor.apply(config.scrub(fields)), place).to_json()
    record["source"] = source
    record["source"] = source | redactor.provenance(record)
    left = [f"{leak.kind.replace('_', ' ')} in {leak.field}" for leak in leaks(record, config)]
    # The redactor spares a program's own identifiers, such as a `type`, and a value that it knows can hide in one.
    line = jsontext.dumps(record | {"source": source})
    left += [
        f"the {label(found)} that {found.stand_in} stands for"
        for found in redactor.replacements
        if found.kind != "name" and len(found.original) >= DISTINCTIVE and found.original not in found.stand_in
        if found.original in line and re.search(rf"(?<![^\W_]){re.escape(found.original)}(?![^\W_])", line)
    ]
    if left:
        raise Refused(f"{place}: still holds {', '.join(left)}. Edit that out, or spare it with --keep.")
    return Case.read(record, place)


class Cleaned:
    """A trace and the user's flags, redacted together, so that each value has one stand-in in both."""

    def __init__(self, config: Config, trace: Trace, wishes: Wishes) -> None:
        self.config = config
        fixtures = {name: str(value) for named in config.redact.fixtures.values() for name, value in named.items()}
        replace = {real: fixtures.get(fixture, fixture) for real, fixture in wishes.replace.items()}
        self._redact(trace, wishes.fields, replace, wishes.keep)
        # Screens and messages name a value by its stand-in alone, so the flags take that in place of the real one.
        if any(typed in self._text() for typed in [*replace, *wishes.keep]) or self._unused(replace):
            self._redact(trace, wishes.fields, {}, ())
            real = {found.stand_in: found.original for found in self._redactor.replacements}
            replace |= {real[typed]: fixture for typed, fixture in replace.items() if typed in real}
            self._redact(trace, wishes.fields, replace, tuple(real.get(typed, typed) for typed in wishes.keep))
        self.idle_fixtures = self._unused(replace)
        self.trace_id = trace.trace_id if OPAQUE_ID.fullmatch(trace.trace_id) else self.redact(trace.trace_id)
        self.date = (trace.started_at or clock.stamp())[:10]
        self.doubts: list[str] = self.redact(trace.doubts)

    def _redact(self, trace: Trace, typed: dict[str, Any], replace: dict[str, str], keep: tuple[str, ...]) -> None:
        self._redactor = Redactor(self.config, keep=keep, replace=replace)
        self._redactor.learn([find.own_fields(self.config, trace.trace_id), trace.model_dump(include={"user_id"})])
        self._redactor.learn(trace.errors)
        asked = trace.model_dump(include={"input", "history"})
        self._settle(asked, trace.answer.model_dump(include=SAID), typed)
        self.id_changed = self.typed.get("id") != typed.get("id")

    def _settle(self, *parts: dict[str, Any]) -> None:
        self.asked, said, self.typed = self.redact(list(parts))
        self.recorded = Answer(**said)

    def _text(self) -> str:
        return jsontext.dumps([self.asked, self.recorded.model_dump(), self.typed])

    def _unused(self, replace: dict[str, str]) -> list[str]:
        used = {found.stand_in.lstrip("#+") for found in self._redactor.replacements}
        return sorted({fixture for fixture in replace.values() if fixture.lstrip("#+") not in used})

    def redact(self, value: Any) -> Any:
        return self._redactor.apply(self.config.scrub(value))

    def reply(self, live: Answer) -> Answer:
        """A live reply, redacted. It may show that something in the trace is personal, which then goes there too."""
        said = self.redact(live.model_dump(include=SAID))
        self._settle(self.asked, self.recorded.model_dump(include=SAID), self.typed)
        return Answer(**said, seconds=live.seconds)

    def case(self, fields: dict[str, Any]) -> Case:
        return sealed(self.config, self._redactor, fields, {"trace_id": self.trace_id, "date": self.date}, "the case")

    @property
    def replaced(self) -> list[tuple[str, str]]:
        """The kind and the stand-in of each value."""
        return [(label(found), found.stand_in) for found in self._redactor.replacements]

    def stand_ins(self, value: Any) -> list[str]:
        """Every stand-in so far, and the other spellings that `value` has of them."""
        return [*(stand_in for _, stand_in in self.replaced), *self._redactor.provenance(value).get("stand_ins", [])]

    def original(self, stand_in: str) -> str:
        """Only for a person at a terminal who asks to see it."""
        found = next(found for found in self._redactor.replacements if found.stand_in == stand_in)
        return "(a secret)" if found.kind == "secret" else found.original

    def unmapped(self, fields: dict[str, Any]) -> list[Unmapped]:
        sent = jsontext.dumps([fields.get("input"), fields.get("history")]).casefold()
        return [
            Unmapped(label(found), found.stand_in, self._fixtures_for(found))
            for found in self._redactor.replacements
            if found.is_id and found.stand_in.casefold() in sent
        ]

    def _fixtures_for(self, found: Replacement) -> dict[str, str]:
        """Those listed under its kind; all of them when the text does not say which kind of id it is."""
        listed = self.config.redact.fixtures
        kind = snake(found.field or "").partition("_")[0]
        groups = [named for name, named in listed.items() if snake(name).partition("_")[0] == kind]
        return {name: str(value) for named in groups or listed.values() for name, value in named.items()}
