"""Prints what an import has done, or would do."""

import re

from tracegold.cases import admit
from tracegold.importing.plan import ImportPlan
from tracegold.redact import Replacement
from tracegold.util import files, jsontext
from tracegold.util.text import count, one_line, some
from tracegold.views import approvals, terminal


def show_plan(plan: ImportPlan, *, dry_run: bool) -> None:
    replaced = [(row.case.id, found) for row in plan.new for found in row.replaced]
    if replaced:
        table = [(name, admit.label(found), _original(found), found.stand_in) for name, found in replaced]
        terminal.table([("case", "replaced", "was", "now"), *table])
        terminal.note("To spare a value that is nobody's data, import it with --keep VALUE.")
    if subjects := list(dict.fromkeys(name for name, found in replaced if found.may_be_subject)):
        terminal.note(f"{some(subjects, 5)}: {admit.MAY_BE_SUBJECT}", "yellow")
    if plan.columns.read_as and plan.new:
        pairs = one_line(", ".join(f"{column} as {name}" for column, name in plan.columns.read_as.items()))
        terminal.note(f"Read {pairs}. To change one, use --map COLUMN=FIELD.")
    if plan.unknown_keys and plan.new:
        keys = one_line(", ".join(sorted(plan.unknown_keys)))
        terminal.note(f"Not checked, but kept under meta: {keys}. To check one, use --map COLUMN=FIELD.", "yellow")
    for row in plan.changed:
        why = "differs from the case with its id, which stays as it is. Delete that line to import it anew"
        terminal.note(f"{row.place}: {row.case.id} {why}.", "yellow")
    approvals.show_left_out(plan.left_out, "row", "Would ask about" if dry_run else "Left out")
    if dry_run:
        for row in plan.new:
            terminal.say(jsontext.dumps(row.case.to_json()))
    old = len(plan.same) + len(plan.changed)
    there = f"; {old:,} already there" if old else ""
    done = "would import" if dry_run else "imported"
    terminal.say(f"{done} {count(len(plan.new), 'case')} into {files.shown(plan.path)}{there}")


def _original(found: Replacement) -> str:
    """The real value: whole for a person at a terminal, and only its shape for what may be a log."""
    if terminal.interactive() and found.kind != "secret":
        return found.original
    return re.sub(r"[^ @.+/()-]", "*", found.original[:24])
