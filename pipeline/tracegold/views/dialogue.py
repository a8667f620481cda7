"""The prompters for a person at a terminal: for named traces, and for the queue."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from tracegold import agents
from tracegold.cases.admit import checks_in
from tracegold.cases.approvals import Unapproved
from tracegold.cases.model import ASKED, Case
from tracegold.config import listed
from tracegold.errors import OK, Problem
from tracegold.promote.comparison import shown
from tracegold.promote.draft import Draft
from tracegold.promote.draft_files import read_draft, write_draft
from tracegold.promote.objections import NoChecks, StillFails, Unproven
from tracegold.promote.options import tool_result, wanted_call
from tracegold.promote.prompter import ACCEPT, Decision, Dropped, QueuePosition, QuitQueue
from tracegold.util import jsontext
from tracegold.util.text import count
from tracegold.views import approvals, terminal
from tracegold.views.editor import GaveUp, edit_until_valid
from tracegold.views.keys import choose
from tracegold.views.promote import DraftScreen, PrintingPrompter, how_to_resume

# By key: the case's field, the menu's text, and the question.
QUICK_CHECKS = {
    "c": ("must_call", "call a tool", "The tool that it must call"),
    "n": ("must_not_call", "not call one", "The tool that it must not call"),
    "i": ("must_include", "include a phrase", "The phrase that it must include"),
    "x": ("must_not_include", "exclude one", "The phrase that it must not include"),
    "r": ("rubric", "meet a rubric", "One fact or act that a right reply has"),
}
BLANKS: dict[str, Any] = {name: [] for name in ["tags", *(field for field, _, _ in QUICK_CHECKS.values())]}
QUEUE_MENU = {"g": "good", "b": "bad", "s": "skip", "m": "smoke (good, and tagged)", "v": "view all", "q": "quit"}


class TerminalPrompter(PrintingPrompter):
    """Asks before each request to the agent, and lets the person revise a case until they accept or drop it."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._objection: Problem | None = None
        self._consent: bool | None = None  # To the next proof. None: not asked yet.
        self._first_review = True
        self._accept_if_proven = False

    def begin(self, draft: Draft) -> Draft:
        self._reset()
        DraftScreen(draft).trace()
        return draft

    def map_ids(self, draft: Draft) -> Draft:
        chosen = {}
        for found in draft.unmapped:
            offers = dict(zip("123456789", found.fixtures.items(), strict=False))
            if offers:
                menu = {key: f"{name} ({value})" for key, (name, value) in offers.items()}
                key = choose(f"Which record is {found}?", menu | {"n": "none"})
                if key in offers:
                    chosen[found.stand_in] = offers[key][1]
        if chosen:
            draft = draft.restarted(replace(draft.options, replace=draft.options.replace | chosen))
            DraftScreen(draft).row("input", draft.fields["input"], 4)
        return draft

    def may_send(self, draft: Draft) -> bool:
        while self._consent is None:
            question = f"Send the redacted input to {agents.describe(draft.project)}? {_how_often(draft)}"
            if ids := ", ".join(map(str, draft.unmapped)):
                question += f"\nNot mapped to a fixture: {ids}. --replace ID=FIXTURE does that."
            match choose(question, {"y": "send", "n": "don't send", "v": "view all", "d": "drop"}):
                case "d":
                    raise Dropped
                case "v":
                    DraftScreen(draft, whole=True).everything()
                case key:
                    self._consent = key == "y"
        if not self._consent:
            return False
        self._consent = None  # A yes is good for one proof.
        return True

    def review(self, draft: Draft, objection: Problem | None) -> Decision:
        self._objection = objection
        first_review = self._first_review
        self._first_review = False
        screen = DraftScreen(draft)
        screen.case()
        if isinstance(objection, NoChecks):
            return self._decide(draft, first_key="c" if first_review else None)
        if objection:
            screen.row("not yet", str(objection), 12, "red", mark=False)
        elif first_review and self._accept_if_proven:
            return ACCEPT
        return self._decide(draft)

    def approve(self, waiting: list[Unapproved]) -> list[Unapproved]:
        return approvals.ask(waiting)

    def append_failed(self, draft: Draft, problem: Problem) -> Decision:
        self._object(problem)
        return self._decide(draft)

    def abandon(self, draft: Draft) -> None:
        if draft.checks and (self._objection or not draft.auto_drafted):
            draft.save()
            terminal.note(f"No case was added. {how_to_resume(draft)}")
        else:
            terminal.note("No case was added.")

    def _object(self, problem: Problem) -> None:
        self._objection = problem
        terminal.note(str(problem), "red")

    def _decide(self, draft: Draft, first_key: str | None = None) -> Decision:
        """Show the menu until a key gives a decision. `first_key` is acted on as if it had been pressed."""
        decision = self._act(draft, first_key) if first_key else None
        while not decision:
            decision = self._act(draft, choose("", self._menu(draft)))
        self._objection = None
        return decision

    def _menu(self, draft: Draft) -> dict[str, str]:
        menu = {} if self._objection else {"y": "accept"}
        if draft.missed_call:
            menu["r"] = "+result"
        if isinstance(self._objection, StillFails):
            menu["k"] = "known failing"
        if isinstance(self._objection, Unproven):
            menu["u"] = "unproven"
        return menu | {"e": "edit", "c": "+check", "v": "view", "d": "drop"}

    def _act(self, draft: Draft, key: str) -> Decision | None:
        """Do what the key says. None leads back to the menu."""
        try:
            match key:
                case "y":
                    return ACCEPT
                case "d":
                    raise Dropped(self._objection.code if self._objection else OK)
                case "v":
                    DraftScreen(draft, whole=True).everything()
                case "c":
                    return _add_check(draft)
                case "r":
                    return self._add_result(draft)
                case "e":
                    return _edit(draft)
                case "k":
                    reason = _read_line("Why it may fail for now")
                    return draft.with_fields(draft.fields | {"known_failing": reason or None})
                case "u":
                    return replace(draft, options=replace(draft.options, unproven=True))
        except Problem as problem:
            self._object(problem)
        return None

    def _add_result(self, draft: Draft) -> Draft | None:
        """Ask what the call that replay could not answer returns. None if the person goes back."""
        call = draft.missed_call
        assert call
        text = _read_line(f"What {shown(call)} returns, as JSON or text")
        if not text:
            return None
        return draft.with_results(
            [{"name": call.name, "args": draft.drafter.arguments.stable(call), "result": tool_result(text)}]
        )


class TerminalQueuePrompter(TerminalPrompter):
    """Takes one key for each trace. A good trace that is proven as drafted needs no further key."""

    _position: QueuePosition

    def may_send_all(self, agent: str) -> bool:
        question = f"Send each trace that you pick, redacted, to {agent} to prove its case? It may act on it."
        return choose(question, {"y": "send", "n": "don't send"}) == "y"

    def move_to(self, position: QueuePosition) -> None:
        self._position = position

    def begin(self, draft: Draft) -> Draft:
        self._reset()
        self._show_candidate(draft)
        while (key := choose("", QUEUE_MENU)) == "v":
            DraftScreen(draft, whole=True).everything()
        if key == "q":
            raise QuitQueue
        if key == "s":
            raise Dropped
        self._consent = True  # Given for the whole queue.
        self._accept_if_proven = key != "b"
        options = replace(draft.options, good=key != "b")
        if key == "m":
            tags = list(dict.fromkeys([*options.fields.get("tags", []), "smoke"]))
            return draft.restarted(replace(options, fields=options.fields | {"tags": tags}))
        return replace(draft, options=options)

    def _show_candidate(self, draft: Draft) -> None:
        candidate, number, total = self._position
        screen = DraftScreen(draft)
        screen.trace(f"{number} of {total:,}, {count(len(draft.golden_set), 'case')} so far: ")
        alike = [f"{candidate.count} alike"] if candidate.count > 1 else []
        screen.row("why", ", ".join(draft.trace.redact(candidate.reasons) + alike), 1)
        if draft.options.verify:
            screen.ids()

    def show_error(self, problem: Problem) -> None:
        terminal.note(f"\n{problem}", "yellow")


def _how_often(draft: Draft) -> str:
    most = draft.tally.max_tries
    times = "One try" if most == 1 else "A proof takes a few tries"
    return f"{times}, on replayed tools." if draft.replays else f"{times}, and it may act on each."


def _read_line(question: str) -> str:
    """Read a line of text. It is empty if the person wants to go back."""
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` its editing keys)
    try:
        return jsontext.encodable(input(terminal.plain(f"{question}: "))).strip()
    except EOFError:
        return ""


def _add_check(draft: Draft) -> Draft | None:
    """Ask for one more check. None if the person goes back."""
    menu = {key: text for key, (_, text, _) in QUICK_CHECKS.items() if key != "r" or draft.can_judge}
    key = choose("A right answer must:", menu | {"b": "back"})
    if key == "b":
        return None
    field, _, question = QUICK_CHECKS[key]
    text = _read_line(question)
    if not text:
        return None
    values = [*listed(draft.fields.get(field, [])), wanted_call(text) if field == "must_call" else text]
    return replace(draft.with_fields(draft.fields | {field: values}), auto_drafted=False)


def _edit(draft: Draft) -> Draft:
    """Open the fields in the person's editor, until they are valid or the person gives up the edits."""
    file = draft.file.with_suffix(".edit.json")
    fields = {"id": draft.case_id()} | BLANKS | draft.fields
    # The checks come first in the file, ahead of a history that may be long.
    write_draft(file, dict(sorted(fields.items(), key=lambda field: field[0] in ASKED)))

    def read() -> Any:
        edited = draft.trace.redact_new(read_draft(file))
        Case.read(edited, "the case")
        return edited

    try:
        edited = edit_until_valid(file, read, "back, without these edits")
    except GaveUp:
        return draft
    finally:
        file.unlink(missing_ok=True)
    same_checks = checks_in(edited) == draft.checks
    return replace(draft.with_fields(edited), auto_drafted=draft.auto_drafted and same_checks)
