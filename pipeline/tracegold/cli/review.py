from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import FAILED, OK, Problem
from tracegold.util import clock
from tracegold.views.terminal import interactive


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
    from tracegold.judge_checks import review
    from tracegold.util import files
    from tracegold.views import review as view

    scripted = case_id or verdict or reference or criterion or attempt or reason
    if scripted and (export or not (case_id and verdict)):
        raise Problem("to give one verdict, write `tracegold review CASE --verdict pass|fail`, without --export.")
    project = options.load_project(db_path)
    window = timedelta(seconds=min(since, 1e9))
    with db.connect(project) as history:
        if export:
            from tracegold.judge_checks import labels
            from tracegold.views import approvals

            exported = labels.export(project, history, None if as_json else approvals.approver())
            approvals.show_left_out(exported.left_out, "label")
            view.show_exported(exported, project.root / files.LABELS, as_json)
            raise click.exceptions.Exit(FAILED if exported.left_out else OK)
        if case_id and verdict:
            copies = review.pick(history, case_id, reference, attempt, criterion)
            view.show_verdict(review.give_verdict(history, copies, verdict, reason or "", window), as_json)
            return
        queue = review.ReviewQueue(history, window)
        if queue.waiting and interactive() and not as_json:
            with view.terminal_reviewer() as reviewer:
                given = review.work_through(queue, reviewer)
            view.show_finished(given, len(queue.waiting), review.disputed(history))
        elif queue.pool and not queue.waiting and not as_json:
            view.show_week_done(review.disputed(history))
        else:
            view.show_waiting(queue.waiting, as_json)
