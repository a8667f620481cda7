"""Promoting one trace with a person at the terminal."""

from dataclasses import replace
from functools import partial
from typing import Any

import click

from tracegold import agents, terminal
from tracegold.cases.model import ASKED, Case
from tracegold.config import listed
from tracegold.errors import OK, Problem
from tracegold.promote import drafts, keys, steps
from tracegold.promote.promotion import NoChecks, Promotion, StillFails, Unproven
from tracegold.promote.screen import Screen
from tracegold.promote.sitting import Sitting
from tracegold.promote.wishes import Wishes, checks_in, wanted_call
from tracegold.records import Trace

QUICK_CHECKS = {
    "c": ("must_call", "call a tool", "The tool that it must call"),
    "n": ("must_not_call", "not call one", "The tool that it must not call"),
    "i": ("must_include", "include a phrase", "The phrase that it must include"),
    "x": ("must_not_include", "exclude one", "The phrase that it must not include"),
    "r": ("rubric", "meet a rubric", "One fact or act that a right reply has"),
}
BLANKS: dict[str, Any] = {name: [] for name in ["tags", *(field for field, _, _ in QUICK_CHECKS.values())]}


class Dropped(Exception):
    """The person wants no case from this trace."""


class Remapped(Exception):
    """The trace was redacted anew, so the steps begin again."""


class Dialogue:
    def __init__(self, sitting: Sitting, trace: Trace, wishes: Wishes) -> None:
        self._begin = partial(Promotion, sitting, trace)
        self.promotion = self._begin(wishes)
        self.objection: Problem | None = None
        self.consent: bool | None = None  # To send the input as it now is. None: not asked yet.

    def one(self) -> int:
        Screen(self.promotion).trace()
        if self.decide() or not self.objection:
            return OK
        return self.objection.code

    def decide(self, *, at_once: bool = False) -> bool:
        """Whether a case was added. With `at_once`, a case that is proven as drafted needs no further yes."""
        try:
            self._offer_fixtures()
            self._settle()
            if isinstance(self.objection, NoChecks):
                self._add_check()
            while not self._act("y" if at_once and not self.objection else keys.choose("", self._options())):
                at_once = False
        except (Dropped, KeyboardInterrupt) as end:
            worth_keeping = self.promotion.checks and (self.objection or not self.promotion.alternatives)
            terminal.note(f"No case was added. {self.promotion.keep_draft() if worth_keeping else ''}".strip())
            if isinstance(end, KeyboardInterrupt):
                raise
            return False
        return True

    def _offer_fixtures(self) -> None:
        chosen = {}
        for found in self.promotion.unmapped:
            offers = dict(zip("123456789", found.fixtures.items(), strict=False))
            options = {key: f"{name} ({value})" for key, (name, value) in offers.items()}
            if offers and (key := keys.choose(f"Which record is {found}?", options | {"n": "none"})) in offers:
                chosen[found.stand_in] = offers[key][1]
        if chosen:
            self._begin_again(replace=self.promotion.wishes.replace | chosen)
            Screen(self.promotion).row("input", self.promotion.fields["input"], 4)

    def _begin_again(self, **changes: Any) -> None:
        """Redact the trace anew. What the person wrote is carried over, and an answer that still fits is too."""
        old = self.promotion
        fields = {name: value for name, value in old.fields.items() if old.clean.asked.get(name) != value}
        if old.alternatives:
            fields = {name: value for name, value in fields.items() if name not in old.checks}
        self.promotion = self._begin(replace(old.wishes, fields=fields, **changes))
        self.promotion.in_hand = old.in_hand

    def _settle(self) -> None:
        self.objection = None
        try:
            steps.settle(self.promotion, self._may_send)
        except Remapped:
            self._settle()
        except NoChecks as problem:
            self.objection = problem
        except Problem as problem:
            self.objection = problem
            Screen(self.promotion).row("not yet", str(problem), 12, "red", mark=False)

    def _may_send(self) -> bool:
        while self.consent is None:
            question = f"Send the redacted input to {agents.describe(self.promotion.config)}? It may act on it."
            if ids := self.promotion.unmapped:
                question += f"\nNot mapped to a fixture: {', '.join(map(str, ids))}."
            options = {"y": "send", "n": "don't send", "v": "view all", "m": "map or keep a value", "d": "drop"}
            match key := keys.choose(question, options):
                case "y" | "n":
                    self.consent = key == "y"
                case "m":
                    self.promotion.recorded_grade = None  # So that the old case is not shown on the way out.
                    self.remap()
                    raise Remapped
                case _:
                    self._act(key)
        granted, self.consent = self.consent, None if self.consent else False  # A yes is good for one request.
        return granted

    def _options(self) -> dict[str, str]:
        options = {} if self.objection else {"y": "accept"}
        if isinstance(self.objection, StillFails):
            options["k"] = "known failing"
        if isinstance(self.objection, Unproven):
            options["u"] = "unproven"
        if self.objection and self.promotion.can_ask:
            options["r"] = "ask again"
        if len(self.promotion.alternatives) > 1:
            options["o"] = "other"
        return options | {"e": "edit", "c": "+check", "m": "map/keep", "v": "view", "d": "drop"}

    def _act(self, key: str) -> bool:
        """Whether that added the case."""
        try:
            match key:
                case "d":
                    raise Dropped
                case "v":
                    Screen(self.promotion, whole=True).everything()
                case "y":
                    steps.add(self.promotion)
                    return True
                case "c":
                    self._add_check()
                case _:
                    self._change(key)
                    self._settle()
        except Problem as problem:
            self.objection = problem
            terminal.note(str(problem), "red")
        return False

    def _change(self, key: str) -> None:
        promotion = self.promotion
        match key:
            case "e":
                self._edit()
            case "m":
                self.remap()
            case "k":
                promotion.change(promotion.fields | {"known_failing": keys.line("Why it may fail for now") or None})
            case "u":
                promotion.wishes = replace(promotion.wishes, unproven=True)
            case "r":
                promotion.in_hand, self.consent = None, None
                promotion.sitting.stop_agent()
            case "o":
                promotion.use(promotion.alternatives[1:] + promotion.alternatives[:1])

    def _add_check(self) -> None:
        promotion = self.promotion
        options = {key: text for key, (_, text, _) in QUICK_CHECKS.items() if key != "r" or promotion.may_judge}
        if (key := keys.choose("A right answer must:", options | {"b": "back"})) == "b":
            return
        field, _, question = QUICK_CHECKS[key]
        if text := keys.line(question):
            value = wanted_call(text) if field == "must_call" else text
            promotion.change(promotion.fields | {field: [*listed(promotion.fields.get(field, [])), value]})
            promotion.alternatives = []
            self._settle()

    def _edit(self) -> None:
        """The checks come first in the file, ahead of a history that may be long. A slip loses nothing."""
        promotion = self.promotion
        file = promotion.draft_file.with_suffix(".edit.json")
        shown = {"id": promotion.name()} | BLANKS | promotion.fields
        drafts.write(file, dict(sorted(shown.items(), key=lambda field: field[0] in ASKED)))
        try:
            while True:
                try:
                    click.edit(filename=str(file))
                    edited = promotion.clean.absorb(drafts.read(file))
                    Case.read(edited, "the case")
                    break
                except (Problem, click.ClickException) as slip:
                    terminal.note(str(slip), "red")
                    if keys.choose("", {"e": "edit again", "b": "back, without these edits"}) == "b":
                        return
        finally:
            file.unlink(missing_ok=True)
        if checks_in(edited) != promotion.checks:
            promotion.alternatives = []
        promotion.change(edited)

    def remap(self) -> None:
        """The one place that shows a real value: to a person at a terminal who asked for it."""
        clean, wishes = self.promotion.clean, self.promotion.wishes
        sent = str(self.promotion.fields)
        found = sorted(clean.replaced, key=lambda pair: pair[1] not in sent)
        if not found:
            terminal.say("Nothing was replaced.")
            return
        rows = [(number, kind, stand_in, clean.original(stand_in)) for number, (kind, stand_in) in enumerate(found, 1)]
        terminal.table([("", "kind", "stand-in", "real value"), *rows])
        picked = {str(number): stand_in for number, _, stand_in, _ in rows}.get(keys.line("Which (Enter for none)"))
        if not picked:
            return
        key = keys.choose("", {"f": "point it at a fixture", "k": "keep the real value, in git too", "b": "back"})
        names = [name for named in self.promotion.config.redact.fixtures.values() for name in named]
        if key == "k":
            self._begin_again(keep=(*wishes.keep, picked))
        elif key == "f" and (fixture := keys.line(", or ".join(["The fixture's value", *names]))):
            self._begin_again(replace=wishes.replace | {picked: fixture})
        Screen(self.promotion).trace()
