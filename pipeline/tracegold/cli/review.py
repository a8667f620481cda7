from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.util import clock
from tracegold.util.text import count, one_line
from tracegold.views.terminal import interactive, note, say, say_json, table

if TYPE_CHECKING:
    from tracegold.history.db import Database
    from tracegold.judge_checks.review import Queue
    from tracegold.judge_checks.stored import Judged
    from tracegold.project import Project


@click.command("review")
@click.argument("case_id", metavar="[CASE]", required=False)
@click.option("--verdict", type=click.Choice(["pass", "fail"], case_sensitive=False), help="Your verdict on CASE.")
@click.option(
    "--run", "reference", metavar="RUN", help="The run that holds the answer.  [default: the newest with CASE]"
)
@click.option("--criterion", metavar="N", help="Its number or text, if the rubric has several.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Which answer, if the attempts differ.")
@click.option("--note", "reason", metavar="TEXT", help="Your reason.")
@click.option(
    "--since", type=clock.duration, default="7d", metavar="DURATION", help="Draw from this far back.  [default: 7d]"
)
@click.option("--export", is_flag=True, help="Write the verdicts, redacted, to evals/labels.jsonl.")
@options.as_json
@options.db
def command(
    case_id: str | None,
    verdict: str | None,
    reference: str | None,
    criterion: str | None,
    attempt: int | None,
    reason: str | None,
    since: float,
    export: bool,
    as_json: bool,
    db_path: Path | None,
) -> None:
    """Give your own verdicts on a sample of the judge's.

    The week's queue is every answer that the judge failed and ten random passes. Without a terminal, or with --json,
    it is listed.

    \b
    Example:
      tracegold review
      tracegold review late-parcel-refund --verdict fail --note "No amount given."
    """
    from datetime import timedelta

    from tracegold.history import db
    from tracegold.judge_checks.review import Queue, pick
    from tracegold.util import jsontext

    scripted = case_id or verdict or reference or criterion or attempt or reason
    if scripted and (export or not (case_id and verdict)):
        raise Problem("to give one verdict, write `tracegold review CASE --verdict pass|fail`, without --export.")
    project = options.load_project(db_path)
    with db.connect(project) as history:
        if export:
            _export(project, history, as_json)
            return
        queue = Queue(history, timedelta(seconds=min(since, 1e9)))
        if case_id and verdict:
            same = pick(history, case_id, reference, attempt, criterion)
            queue.save(same, verdict, project.scrub(jsontext.encodable(reason or "")))
            _confirm(same[0], verdict, as_json)
        elif as_json or not (interactive() and queue.waiting):
            _list(queue, as_json)
        else:
            _work(project, queue)


def _export(project: "Project", history: "Database", as_json: bool) -> None:
    from tracegold.judge_checks import labels
    from tracegold.util import files

    tally = labels.export(project, history)
    if as_json:
        say_json(tally)
    else:
        said = ", ".join(f"{number} {what}" for what, number in tally.items())
        say(f"{files.shown(project.root / files.LABELS)}: {said}. Read the new lines before you commit them.")


def _confirm(item: "Judged", verdict: str, as_json: bool) -> None:
    from tracegold.history import db
    from tracegold.views.review import reveal

    result = db.value(item.db, "SELECT status FROM results WHERE run_id = ? AND case_id = ?", item.run_id, item.case_id)
    if as_json:
        say_json(item.place | {"human": verdict, "judge": item.verdict, "result": result})
    else:
        reveal(item, verdict)
        say(f"{item.case_id} in run {item.run_id}: {result or 'counted when the run closes'}")


def _list(queue: "Queue", as_json: bool) -> None:
    from tracegold.judge_checks import review
    from tracegold.views import judge

    items = [same[0] for same in queue.waiting]
    if as_json:
        say_json([item.place | item.evidence for item in items])
    elif items:
        rows = [[item.case_id, item.run_id, item.attempt, one_line(item.criterion, 80)] for item in items]
        table([["case", "run", "attempt", "criterion"], *rows])
        note("Review these in a terminal, or one at a time with `tracegold review CASE --verdict pass|fail`.")
    elif queue.pool:
        say("Nothing is waiting: this week's review is done.")
        judge.disputes(review.disputed(queue.db))
    else:
        say("Nothing to review: no judge has graded a recent run. Reach further back with, say, --since 30d.")


def _work(project: "Project", queue: "Queue") -> None:
    from tracegold.judge_checks import review
    from tracegold.views import judge
    from tracegold.views.review import work_through

    given = work_through(queue, project.scrub)
    say(f"\n{count(given, 'verdict')} saved, {len(queue.waiting) - given} still waiting.", bold=True)
    if given:
        judge.disputes(review.disputed(queue.db))
        note("Next: `tracegold judge calibrate`, and `tracegold review --export`.")
