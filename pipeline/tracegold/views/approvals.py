"""Shows a person the sensitive facts in some records, marked, and asks whether they may go into git."""

import re
from itertools import groupby

import click

from tracegold.cases.approvals import OR_KEEP, Approver, Unapproved
from tracegold.redact.sensitive import Fact, marked
from tracegold.util import files
from tracegold.util.text import count
from tracegold.views import terminal
from tracegold.views.keys import choose

STAYS = "Git keeps them for good, and a trace id leads back to the customer."


def approver() -> Approver | None:
    """The function that asks for approval, or None if nobody is at the terminal."""
    return ask if terminal.interactive() else None


def ask(waiting: list[Unapproved]) -> list[Unapproved]:
    for each in waiting:
        _show(each)
    menu = {"y": "yes", "n": "no"} | ({"o": "one by one"} if len(waiting) > 1 else {})
    key = choose(f"May these facts go into git? {STAYS}", menu)
    accepted = []
    for each in waiting:
        if key == "o":
            _show(each)
        if key == "y" or (key == "o" and choose("May these?", {"y": "yes", "n": "no"}) == "y"):
            accepted.append(each)
    if accepted:
        terminal.note(f"Commit {files.APPROVED} too: it holds your yes.")
    return accepted


def _show(waiting: Unapproved) -> None:
    terminal.say(f"\n{waiting}", bold=True)
    for (path, text), group in groupby(waiting.facts, lambda fact: (fact.path, fact.text)):
        found = sorted(set(group), key=lambda fact: fact.start)
        line = terminal.plain(" ".join(f"{'.'.join(path)}: {marked(text, found, _in_brackets)}".split()))
        click.echo("  " + re.sub("⟦[^⟧]*⟧", lambda fact: click.style(fact[0], "yellow", bold=True), line))


def _in_brackets(fact: Fact) -> str:
    return f"⟦{fact.value}⟧"


def show_left_out(left_out: list[Unapproved], noun: str, done: str = "Left out") -> None:
    """Name the records that were not written because nobody approved them."""
    if not left_out:
        return
    for each in left_out:
        terminal.note(str(each), "yellow")
    remedy = f"To see them marked and decide, run this at a terminal. {OR_KEEP}"
    summary = f"{done} {count(len(left_out), noun)} with sensitive facts that nobody has approved."
    terminal.note(summary if terminal.interactive() else f"{summary} {remedy}", "yellow")
