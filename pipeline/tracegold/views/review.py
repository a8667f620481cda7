"""The review in a terminal. It only prints lines and reads keys, so it works over SSH and keeps the scrollback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tracegold.cases.question import Question
from tracegold.history.reviews import Dispute
from tracegold.judge_checks.review import ReviewAction, SavedReview
from tracegold.judge_checks.stored import JudgedAnswer
from tracegold.util import files, jsontext
from tracegold.util.text import count, one_line
from tracegold.views.answer import call_texts
from tracegold.views.judge import show_rubric
from tracegold.views.keys import Keyboard
from tracegold.views.terminal import COLOURS, block, note, say, say_json, screen_width, table

if TYPE_CHECKING:
    from tracegold.judge_checks.labels import ExportedLabels

ACTIONS: dict[str, ReviewAction] = {"p": "pass", "f": "fail", "s": "skip", "u": "undo", "q": "quit"}
KEYS = "pfsnumq"
PROMPT = "[p]ass  [f]ail  [s]kip  [n]ote  [u]ndo  [m]ore  [q]uit > "
SHORTENED = 500  # Characters of a tool's result or a system prompt, until the person asks for more.
LAST_CALL_SECONDS = 5  # To undo the last verdict. Then the review ends by itself.


class TerminalReviewer:
    """The `Reviewer` at a keyboard."""

    def __init__(self, keyboard: Keyboard) -> None:
        self.keyboard = keyboard

    def ask(self, copies: Sequence[JudgedAnswer], number: int, total: int) -> tuple[ReviewAction, str]:
        item = copies[0]
        repeats = f", given {len(copies)} times" if len(copies) > 1 else ""
        title = f"-- {number} of {total}: {one_line(item.case_id)}, run {item.run_id}{repeats} "
        say("\n" + title.ljust(screen_width(), "-"), bold=True)
        _evidence(item.question, SHORTENED)
        reason = ""
        while True:
            say(PROMPT, bold=True, end="")
            key = self.keyboard.key()
            say(key)
            if key == "n":
                reason = self.keyboard.line("note, saved with your verdict: ")
            elif key == "m":
                _evidence(item.question, None)
            else:
                return ACTIONS[key], reason

    def ask_at_end(self) -> Literal["undo", "quit"]:
        say(f"\nThat was the last. [u]ndo it within {LAST_CALL_SECONDS} s, or [q]uit > ", bold=True, end="")
        undo = self.keyboard.key_within(LAST_CALL_SECONDS) == "u"
        say("u" if undo else "q")
        return "undo" if undo else "quit"

    def show_saved(self, item: JudgedAnswer, verdict: str) -> None:
        _reveal(item, verdict)

    def show_nothing_to_undo(self) -> None:
        say("Nothing to undo.")


@contextmanager
def terminal_reviewer() -> Iterator[TerminalReviewer]:
    with Keyboard(KEYS, end_key="q", type_ahead=True) as keyboard:
        yield TerminalReviewer(keyboard)


def show_finished(given: int, total: int, disputes: Sequence[Dispute]) -> None:
    say(f"\n{count(given, 'verdict')} saved, {total - given} still waiting.", bold=True)
    if given:
        _disputes(disputes)
        note("Next: `tracegold judge calibrate`, and `tracegold review --export`.")


def show_verdict(saved: SavedReview, as_json: bool) -> None:
    item = saved.item
    if as_json:
        say_json(item.key._asdict() | {"human": saved.human, "judge": item.verdict, "result": saved.result})
    else:
        _reveal(item, saved.human)
        say(f"{item.case_id} in run {item.run_id}: {saved.result or 'counted when the run closes'}")


def show_waiting(waiting: Sequence[Sequence[JudgedAnswer]], as_json: bool) -> None:
    items = [copies[0] for copies in waiting]
    if as_json:
        say_json([item.key._asdict() | item.evidence for item in items])
    elif items:
        rows = [[item.case_id, item.run_id, item.attempt, one_line(item.criterion, 80)] for item in items]
        table([["case", "run", "attempt", "criterion"], *rows])
        note("Review these in a terminal, or one at a time with `tracegold review CASE --verdict pass|fail`.")
    else:
        say("Nothing to review: no judge has graded a recent run. Reach further back with, say, --since 30d.")


def show_week_done(disputes: Sequence[Dispute]) -> None:
    say("Nothing is waiting: this week's review is done.")
    _disputes(disputes)


def show_exported(exported: "ExportedLabels", path: Path, as_json: bool) -> None:
    if as_json:
        say_json({"added": exported.added, "updated": exported.updated, "unchanged": exported.unchanged})
    else:
        counts = f"{exported.added} added, {exported.updated} updated, {exported.unchanged} unchanged"
        say(f"{files.shown(path)}: {counts}. Read the new lines before you commit them.")


def _disputes(disputes: Sequence[Dispute]) -> None:
    if not disputes:
        say("No rubric has divided a person and the judge in the last 7 days.")
        return
    say("Rubrics that a person and the judge disagreed on in the last 7 days:", bold=True)
    for dispute in disputes:
        show_rubric(dispute.criterion, dispute.cases)
        say(f"    {dispute.disagreed} of {dispute.reviewed} reviewed")
    say("Reword them, then try them on the stored answers with `tracegold grade`.")


def _reveal(item: JudgedAnswer, verdict: str) -> None:
    """Show the judge's verdict, now that the person has given theirs."""
    agrees = item.verdict == verdict
    colour = COLOURS["pass" if agrees else "error"]
    stance = f"{'agrees' if agrees else 'disagrees'}: {item.verdict}"
    said = "gave no verdict" if item.verdict == "error" else stance
    say(f"Saved: {verdict}. The judge ({item.row.model}) {said}.", colour)
    block("reason", one_line(item.row.reason, 400), colour)


def _evidence(question: Question, limit: int | None) -> None:
    """Show what the judge saw. The criterion comes last, where a long conversation cannot push it off the screen."""
    for turn in question.messages:
        block(turn["role"], _text(turn["content"], limit if turn["role"] in ("system", "tool") else None))
    for call, result in call_texts(question.answer):
        block("tool call", call, "cyan")
        if result is not None:
            block("  result", _text(result, limit), "cyan")
    block("answer", question.answer.text, "bright_white")
    if question.reference is not None:
        block("reference", jsontext.as_text(question.reference))
    block("criterion", question.criterion, "yellow")


def _text(content: Any, limit: int | None) -> str:
    text = jsontext.as_text(content)
    if limit and len(text) > limit:
        return f"{text[:limit]} [{len(text) - limit:,} more characters: press m]"
    return text
