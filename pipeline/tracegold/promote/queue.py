"""Promotes several traces in turn: those that are named, or the queue of stored ones."""

from dataclasses import replace
from pathlib import Path

from tracegold import agents
from tracegold.errors import Problem, worst
from tracegold.project import Project
from tracegold.promote.options import PromoteOptions
from tracegold.promote.pipeline import promote
from tracegold.promote.prompter import Dropped, Prompter, QueuePosition, QueuePrompter, QuitQueue
from tracegold.promote.session import PromoteSession, open_session
from tracegold.traces.triage import rank
from tracegold.util import events, files
from tracegold.util.text import count

SKIPPED = "skipped.txt"


async def promote_named(project: Project, references: list[str], options: PromoteOptions, prompter: Prompter) -> int:
    """Promote each trace, and return the exit code. One trace's refusal does not stop the others."""
    if "id" in options.fields and len(references) != 1:
        raise Problem("--id names one case. Give it with exactly one trace.")
    codes = []
    async with open_session(project) as session:
        for reference in dict.fromkeys(references):
            try:
                await promote(session, reference, options, prompter)
            except Dropped as dropped:
                codes.append(dropped.code)
            except Problem as problem:
                prompter.show_error(problem)
                codes.append(problem.code)
    return worst(*codes)


async def promote_queue(project: Project, options: PromoteOptions, prompter: QueuePrompter) -> None:
    """Offer each stored trace that is neither promoted nor skipped, best first."""
    if options.resume or options.good or options.fields.keys() - {"tags", "note"}:
        raise Problem("--id, --good, --known-failing, --resume and the checks are about one trace. Name it.")
    async with open_session(project) as session:
        skip_file = files.private_dir(project.root) / SKIPPED
        skipped = set(skip_file.read_text(encoding="utf-8").split("\n")) if skip_file.exists() else set()
        candidates = rank.queue(session.store, session.cases)
        waiting = [each for each in candidates if skipped.isdisjoint([each.trace_id, *each.similar])]
        if not waiting:
            again = f", or delete {files.shown(skip_file)} to see the skipped ones again" if skipped else ""
            events.note(f"No trace is waiting. Get more with `tracegold export`{again}.")
            return
        agent = agents.describe(project)
        if not (options.verify and agent and prompter.may_send_all(agent)):
            options = replace(options, verify=False)
        await _offer_each(session, waiting, options, prompter, skip_file)


async def _offer_each(
    session: PromoteSession,
    waiting: list[rank.Candidate],
    options: PromoteOptions,
    prompter: QueuePrompter,
    skip_file: Path,
) -> None:
    """Promote until the person quits. A dropped trace is noted at once, so the next `promote` goes on from there."""
    before = len(session.cases)
    try:
        for number, candidate in enumerate(waiting, 1):
            prompter.move_to(QueuePosition(candidate, number, len(waiting)))
            try:
                await promote(session, candidate.trace_id, options, prompter)
            except QuitQueue:
                break
            except Dropped:
                with skip_file.open("a", encoding="utf-8") as file:
                    file.write(f"{candidate.trace_id}\n")
            except Problem as problem:
                prompter.show_error(problem)
    finally:
        events.note(f"\nAdded {count(len(session.cases) - before, 'case')}. `tracegold promote` goes on from here.")
