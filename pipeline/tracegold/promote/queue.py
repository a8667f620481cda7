"""Bare `promote`: stored traces, best first and varied, one key each."""

from contextlib import closing
from dataclasses import replace

from tracegold import agents, files, jsontext, tasks, terminal
from tracegold.config import Config, listed
from tracegold.errors import Problem
from tracegold.promote import keys
from tracegold.promote.dialogue import Dialogue
from tracegold.promote.screen import Screen
from tracegold.promote.sitting import Sitting
from tracegold.promote.wishes import Wishes, checks_in
from tracegold.traces import triage
from tracegold.traces.find import find_trace

SKIPPED = "skipped.txt"
OPTIONS = {"g": "good", "b": "bad", "s": "skip", "m": "smoke (good, and tagged)", "v": "view all", "q": "quit"}


def walk(config: Config, wishes: Wishes) -> None:
    """What was promoted is known from the cases, and what was skipped from a private list, so it can stop anywhere."""
    if wishes.yes or wishes.dry_run or not terminal.interactive():
        raise Problem(
            "with no TRACE, promote asks about each stored trace at a terminal, so nothing was sent or written. "
            "Name the traces (`tracegold traces` lists them), or run it at a terminal without --yes and --dry-run."
        )
    if wishes.resume or wishes.good or wishes.fields.keys() - {"tags", "note"}:
        raise Problem("--id, --good, --known-failing, --resume and the checks are about one trace. Name it.")
    with closing(Sitting(config)) as sitting:
        _walk(sitting, wishes)


def _walk(sitting: Sitting, wishes: Wishes) -> None:
    config, cases = sitting.config, sitting.cases
    skipped = files.private_dir(config.root) / SKIPPED
    seen = set(skipped.read_text(encoding="utf-8").split("\n")) if skipped.exists() else set()
    waiting = [row for row in triage.queue(config, cases) if seen.isdisjoint([row.trace_id, *row.similar])]
    if not waiting:
        again = f", or delete {files.shown(skipped)} to see the skipped ones again" if seen else ""
        terminal.note(f"No trace is waiting. Get more with `tracegold export`{again}.")
        return
    wishes, before = replace(wishes, verify=wishes.verify and _may_verify(config)), len(cases)
    try:
        for number, row in enumerate(waiting, 1):
            heading = f"{number} of {len(waiting):,}, {terminal.count(len(cases), 'case')} so far: "
            try:
                key = _offer(sitting, row, wishes, heading)
            except Problem as problem:
                terminal.note(f"\n{problem}", "yellow")
                continue
            if key == "q":
                break
            if key == "s":
                with skipped.open("a", encoding="utf-8") as file:
                    file.write(f"{row.trace_id}\n")
    finally:
        terminal.note(f"\nAdded {terminal.count(len(cases) - before, 'case')}. `tracegold promote` goes on from here.")


def _may_verify(config: Config) -> bool:
    if not (agent := agents.describe(config)):
        return False
    question = f"Send each trace that you pick, redacted, to {agent} to prove its case? It may act on it."
    return keys.choose(question, {"y": "send", "n": "don't send"}) == "y"


def _offer(sitting: Sitting, row: triage.Candidate, wishes: Wishes, heading: str) -> str:
    """Show one trace and act on the key, which is returned. A case that was dropped counts as a skip."""
    dialogue = Dialogue(sitting, tasks.run(find_trace(sitting.config, row.trace_id)), wishes)
    promotion, screen = dialogue.promotion, Screen(dialogue.promotion)
    screen.trace(heading)
    alike = [f"{row.count} alike"] if row.count > 1 else []
    screen.row("why", ", ".join(promotion.clean.redact(row.reasons) + alike), 1)
    if wishes.verify:
        screen.ids(flags=False)
    if likeness := checks_in(promotion.drafter.likeness(promotion.clean.recorded, None)):
        screen.row("if good", jsontext.dumps(likeness)[1:-1], 3)
    while (key := keys.choose("", OPTIONS)) == "v":
        Screen(promotion, whole=True).everything()
    if key in "sq":
        return key
    promotion.wishes = replace(wishes, good=key != "b")
    if key == "m":
        promotion.fields["tags"] = list(dict.fromkeys([*listed(promotion.fields.get("tags", [])), "smoke"]))
    dialogue.consent = True
    return key if dialogue.decide(at_once=key != "b") else "s"
