"""`promote` from start to end, for the traces that are named or for the queue."""

from contextlib import closing
from dataclasses import replace

from tracegold import agents
from tracegold.errors import MISUSED, OK, Problem, worst
from tracegold.project import Project
from tracegold.promote import steps
from tracegold.promote.dialogue import Dialogue
from tracegold.promote.options import Wishes, checks_in, draft_file, resumed
from tracegold.promote.promotion import Promotion, Sitting
from tracegold.traces.lookup import find_trace
from tracegold.traces.triage import rank as triage
from tracegold.util import files, jsontext, tasks
from tracegold.util.text import count
from tracegold.views import terminal
from tracegold.views.keys import choose
from tracegold.views.promote import Screen

SKIPPED = "skipped.txt"
OPTIONS = {"g": "good", "b": "bad", "s": "skip", "m": "smoke (good, and tagged)", "v": "view all", "q": "quit"}


def promote(project: Project, references: list[str], wishes: Wishes) -> int:
    """Returns the exit code. One trace's refusal does not stop the others."""
    if "id" in wishes.fields and len(references) != 1:
        raise Problem("--id names one case. Give it with exactly one trace.")
    codes = []
    with closing(Sitting(project)) as sitting:
        for reference in dict.fromkeys(references):
            try:
                codes.append(_promote(sitting, reference, wishes))
            except Problem as problem:
                terminal.note(f"tracegold: {problem}", "red")
                codes.append(problem.code)
    return worst(*codes)


def _promote(sitting: Sitting, reference: str, wishes: Wishes) -> int:
    trace = tasks.run(find_trace(sitting.project, reference))
    if wishes.resume:
        wishes = resumed(draft_file(sitting.project, trace.trace_id), wishes)
    if terminal.interactive() and not (wishes.yes or wishes.dry_run):
        return Dialogue(sitting, trace, wishes).one()
    preview = wishes.dry_run or not wishes.yes
    promotion = Promotion(sitting, trace, replace(wishes, dry_run=preview))
    screen = Screen(promotion)
    screen.trace()
    screen.ids()
    if not preview:
        steps.unattended(promotion)
        return OK
    try:
        steps.preview(promotion)
    finally:
        if wishes.dry_run:
            terminal.note("Dry run: nothing was sent to the agent or a judge, and no case was written.")
        else:
            terminal.note("There is no terminal to ask at, so nothing was sent or written. Add --yes.", "red")
    return OK if wishes.dry_run else MISUSED


def walk(project: Project, wishes: Wishes) -> None:
    """Bare `promote`: one key for each stored trace. It can stop anywhere, since skips are noted too."""
    if wishes.yes or wishes.dry_run or not terminal.interactive():
        raise Problem(
            "with no TRACE, promote asks about each stored trace at a terminal, so nothing was sent or written. "
            "Name the traces (`tracegold traces` lists them), or run it at a terminal without --yes and --dry-run."
        )
    if wishes.resume or wishes.good or wishes.fields.keys() - {"tags", "note"}:
        raise Problem("--id, --good, --known-failing, --resume and the checks are about one trace. Name it.")
    with closing(Sitting(project)) as sitting:
        _walk(sitting, wishes)


def _walk(sitting: Sitting, wishes: Wishes) -> None:
    project, cases = sitting.project, sitting.cases
    skipped = files.private_dir(project.root) / SKIPPED
    seen = set(skipped.read_text(encoding="utf-8").split("\n")) if skipped.exists() else set()
    candidates = triage.queue(project, cases)
    waiting = [row for row in candidates if seen.isdisjoint([row.trace_id, *row.similar])]
    if not waiting:
        again = f", or delete {files.shown(skipped)} to see the skipped ones again" if seen else ""
        terminal.note(f"No trace is waiting. Get more with `tracegold export`{again}.")
        return
    wishes, before = replace(wishes, verify=wishes.verify and _may_verify(project)), len(cases)
    try:
        for number, row in enumerate(waiting, 1):
            heading = f"{number} of {len(waiting):,}, {count(len(cases), 'case')} so far: "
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
        terminal.note(f"\nAdded {count(len(cases) - before, 'case')}. `tracegold promote` goes on from here.")


def _may_verify(project: Project) -> bool:
    if not (agent := agents.describe(project)):
        return False
    question = f"Send each trace that you pick, redacted, to {agent} to prove its case? It may act on it."
    return choose(question, {"y": "send", "n": "don't send"}) == "y"


def _offer(sitting: Sitting, row: triage.Candidate, wishes: Wishes, heading: str) -> str:
    """Show one trace and act on the key, which is returned. A case that was dropped counts as a skip."""
    dialogue = Dialogue(sitting, tasks.run(find_trace(sitting.project, row.trace_id)), wishes)
    promotion, screen = dialogue.promotion, Screen(dialogue.promotion)
    screen.trace(heading)
    alike = [f"{row.count} alike"] if row.count > 1 else []
    screen.row("why", ", ".join(promotion.clean.redact(row.reasons) + alike), 1)
    if wishes.verify:
        screen.ids()
    if likeness := checks_in(promotion.drafter.likeness(promotion.clean.recorded, None)):
        screen.row("if good", jsontext.dumps(likeness)[1:-1], 3)
    while (key := choose("", OPTIONS)) == "v":
        Screen(promotion, whole=True).everything()
    if key in "sq":
        return key
    promotion.wishes = replace(wishes, good=key != "b")
    if key == "m":
        dialogue.wish(fields=wishes.fields | {"tags": list(dict.fromkeys([*wishes.fields.get("tags", []), "smoke"]))})
    dialogue.consent = True
    return key if dialogue.decide(at_once=key != "b") else "s"
