"""Promoting one trace with a person at the terminal."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from tracegold import agents
from tracegold.cases.model import ASKED, Case
from tracegold.config import listed
from tracegold.errors import OK, Problem
from tracegold.promote import steps
from tracegold.promote.options import Wishes, checks_in, read_draft, wanted_call, write_draft
from tracegold.promote.promotion import NoChecks, Promotion, Sitting, StillFails, Unproven
from tracegold.records import Trace
from tracegold.util import jsontext
from tracegold.views import terminal
from tracegold.views.keys import choose
from tracegold.views.promote import Screen

QUICK_CHECKS = {
    "c": ("must_call", "call a tool", "The tool that it must call"),
    "n": ("must_not_call", "not call one", "The tool that it must not call"),
    "i": ("must_include", "include a phrase", "The phrase that it must include"),
    "x": ("must_not_include", "exclude one", "The phrase that it must not include"),
    "r": ("rubric", "meet a rubric", "One fact or act that a right reply has"),
}
BLANKS: dict[str, Any] = {name: [] for name in ["tags", *(field for field, _, _ in QUICK_CHECKS.values())]}


def line(question: str) -> str:
    """Empty to go back."""
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` its editing keys)
    try:
        return jsontext.encodable(input(terminal.plain(f"{question}: "))).strip()
    except EOFError:
        return ""


class Dropped(Exception):
    """The person wants no case from this trace."""


class Dialogue:
    def __init__(self, sitting: Sitting, trace: Trace, wishes: Wishes) -> None:
        self._sitting, self._trace = sitting, trace
        self.promotion = Promotion(sitting, trace, wishes)
        self.objection: Problem | None = None
        self.consent: bool | None = None  # To send the input as it now is. None: not asked yet.

    def wish(self, **changes: Any) -> None:
        """Redact the trace anew, under other wishes."""
        self.promotion = Promotion(self._sitting, self._trace, replace(self.promotion.wishes, **changes))

    def one(self) -> int:
        Screen(self.promotion).trace()
        return OK if self.decide() or not self.objection else self.objection.code

    def decide(self, *, at_once: bool = False) -> bool:
        """Whether a case was added. With `at_once`, a case that is proven as drafted needs no further yes."""
        try:
            self._offer_fixtures()
            self._settle()
            if isinstance(self.objection, NoChecks):
                self._add_check()
            added = at_once and not self.objection and self._act("y")
            while not added:
                added = self._act(choose("", self._options()))
        except (Dropped, KeyboardInterrupt) as end:
            worth_keeping = self.promotion.checks and (self.objection or not self.promotion.drafted)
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
            if offers and (key := choose(f"Which record is {found}?", options | {"n": "none"})) in offers:
                chosen[found.stand_in] = offers[key][1]
        if chosen:
            self.wish(replace=self.promotion.wishes.replace | chosen)
            Screen(self.promotion).row("input", self.promotion.fields["input"], 4)

    def _settle(self) -> None:
        self.objection = None
        try:
            steps.settle(self.promotion, self._may_send)
        except Problem as problem:
            self.objection = problem
            if not isinstance(problem, NoChecks):  # For those, the person is asked.
                Screen(self.promotion).row("not yet", str(problem), 12, "red", mark=False)

    def _may_send(self) -> bool:
        while self.consent is None:
            question = f"Send the redacted input to {agents.describe(self.promotion.project)}? It may act on it."
            if ids := ", ".join(map(str, self.promotion.unmapped)):
                question += f"\nNot mapped to a fixture: {ids}. --replace ID=FIXTURE does that."
            key = choose(question, {"y": "send", "n": "don't send", "v": "view all", "d": "drop"})
            if key in "yn":
                self.consent = key == "y"
            else:
                self._act(key)
        if not self.consent:
            return False
        self.consent = None  # A yes is good for one request.
        return True

    def _options(self) -> dict[str, str]:
        options = {} if self.objection else {"y": "accept"}
        if isinstance(self.objection, StillFails):
            options["k"] = "known failing"
        if isinstance(self.objection, Unproven):
            options["u"] = "unproven"
        return options | {"e": "edit", "c": "+check", "v": "view", "d": "drop"}

    def _act(self, key: str) -> bool:
        """Whether that added the case."""
        promotion = self.promotion
        try:
            match key:
                case "d":
                    raise Dropped
                case "y":
                    steps.add(promotion)
                    return True
                case "v":
                    Screen(promotion, whole=True).everything()
                case "c":
                    self._add_check()
                case "e":
                    self._edit()
                    self._settle()
                case "k":
                    promotion.change(promotion.fields | {"known_failing": line("Why it may fail for now") or None})
                    self._settle()
                case "u":
                    promotion.wishes = replace(promotion.wishes, unproven=True)
                    self._settle()
        except Problem as problem:
            self.objection = problem
            terminal.note(str(problem), "red")
        return False

    def _add_check(self) -> None:
        promotion = self.promotion
        options = {key: text for key, (_, text, _) in QUICK_CHECKS.items() if key != "r" or promotion.may_judge}
        if (key := choose("A right answer must:", options | {"b": "back"})) == "b":
            return
        field, _, question = QUICK_CHECKS[key]
        if text := line(question):
            value = wanted_call(text) if field == "must_call" else text
            promotion.change(promotion.fields | {field: [*listed(promotion.fields.get(field, [])), value]})
            promotion.drafted = False
            self._settle()

    def _edit(self) -> None:
        """The checks come first in the file, ahead of a history that may be long. A slip loses nothing."""
        promotion = self.promotion
        file = promotion.draft_file.with_suffix(".edit.json")
        shown = {"id": promotion.name()} | BLANKS | promotion.fields
        write_draft(file, dict(sorted(shown.items(), key=lambda field: field[0] in ASKED)))
        try:
            while True:
                try:
                    click.edit(filename=str(file))
                    edited = promotion.clean.absorb(read_draft(file))
                    Case.read(edited, "the case")
                    break
                except (Problem, click.ClickException) as slip:
                    terminal.note(str(slip), "red")
                    if choose("", {"e": "edit again", "b": "back, without these edits"}) == "b":
                        return
        finally:
            file.unlink(missing_ok=True)
        if checks_in(edited) != promotion.checks:
            promotion.drafted = False
        promotion.change(edited)
