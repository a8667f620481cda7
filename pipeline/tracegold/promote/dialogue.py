"""Promoting one trace with a person at the terminal."""

from dataclasses import replace
from functools import partial
from typing import Any

import click

from tracegold import agents, terminal
from tracegold.cases.model import ASKED, Case
from tracegold.config import Config, listed
from tracegold.errors import OK, Problem
from tracegold.promote import drafts, keys, steps
from tracegold.promote.promotion import NoChecks, Promotion, StillFails, Unproven
from tracegold.promote.screen import Screen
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


class Dialogue:
    def __init__(self, config: Config, trace: Trace, wishes: Wishes, cases: list[Case]) -> None:
        self._begin = partial(Promotion, config, trace, cases=cases)
        self.promotion = self._begin(wishes)
        self.objection: Problem | None = None
        self.consent: bool | None = None  # To send the input as it now is. None: not asked yet.
        self._drafted = False  # The checks are ours, and nobody has touched them.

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
            worth_keeping = checks_in(self.promotion.fields) and (self.objection or not self._drafted)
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
        if self._drafted:
            fields = {name: value for name, value in fields.items() if name not in checks_in(fields)}
        self.promotion = self._begin(replace(old.wishes, fields=fields, **changes))
        self.promotion.in_hand = old.in_hand

    def _settle(self) -> None:
        """Do whatever the case still lacks: an answer, checks, a proof."""
        self.objection = None
        try:
            if checks_in(self.promotion.fields):
                self.promotion.prove_recorded()
            if not self.promotion.reply and steps.can_ask(self.promotion) and self._may_send():
                self.consent = None
                steps.ask(self.promotion)
            if not checks_in(self.promotion.fields):
                self.promotion.draft()
                self._drafted = True
            self.promotion.prove_recorded()
            self.promotion.prove_live()
        except Problem as problem:
            self.objection = problem
        steps.show_case(self.promotion)
        if self.objection and not isinstance(self.objection, NoChecks):
            Screen(self.promotion).row("not yet", str(self.objection), 12, "red", mark=False)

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
                    self.remap()
                case _:
                    self._act(key)
        return self.consent

    def _options(self) -> dict[str, str]:
        options = {} if self.objection else {"y": "accept"}
        if isinstance(self.objection, StillFails):
            options["k"] = "known failing"
        if isinstance(self.objection, Unproven):
            options["u"] = "unproven"
        if self.objection and steps.can_ask(self.promotion):
            options["r"] = "ask again"
        if self._drafted and len(self.promotion.alternatives) > 1:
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
            case "o":
                promotion.alternatives.append(promotion.alternatives.pop(0))
                promotion.use(promotion.alternatives[0])

    def _add_check(self) -> None:
        promotion = self.promotion
        options = {key: text for key, (_, text, _) in QUICK_CHECKS.items() if key != "r" or promotion.may_judge}
        if (key := keys.choose("A right answer must:", options | {"b": "back"})) == "b":
            return
        field, _, question = QUICK_CHECKS[key]
        if text := keys.line(question):
            value = wanted_call(text) if field == "must_call" else text
            promotion.change(promotion.fields | {field: [*listed(promotion.fields.get(field, [])), value]})
            self._drafted = False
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
        self._drafted &= checks_in(edited) == checks_in(shown)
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
        names = ", ".join(name for named in self.promotion.config.redact.fixtures.values() for name in named)
        if key == "k":
            self._begin_again(keep=(*wishes.keep, picked))
        elif key == "f" and (fixture := keys.line("The fixture's value" + f", or one of {names}" * bool(names))):
            self._begin_again(replace=wishes.replace | {picked: fixture})
        Screen(self.promotion).trace()
