from typing import TYPE_CHECKING, Any

import click

from tracegold import clock
from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.terminal import count, interactive, note, one_line, say, say_json, table

if TYPE_CHECKING:
    from tracegold.config import Config
    from tracegold.trust.review import Queue


@click.command("review")
@click.argument("case_id", metavar="[CASE]", required=False)
@click.option("--verdict", type=click.Choice(["pass", "fail"], case_sensitive=False), help="Your verdict on CASE.")
@click.option("--run", metavar="RUN", help="The run that holds the answer.  [default: the newest with CASE]")
@click.option("--criterion", metavar="N", help="Its number or text, if the rubric has several.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Which answer, if the attempts differ.")
@click.option("--note", metavar="TEXT", help="Your reason.")
@click.option(
    "--since", type=clock.duration, default="7d", metavar="DURATION", help="Draw from this far back.  [default: 7d]"
)
@click.option("--export", is_flag=True, help="Write the verdicts, redacted, to evals/labels.jsonl.")
@options.as_json
@options.db
def command(case_id: str | None, since: float, export: bool, **flags: Any) -> None:
    """Give your own verdicts on a sample of the judge's.

    The week's queue is every answer that the judge failed and ten random passes. Without a terminal, or with --json,
    it is listed.

    \b
    Example:
      tracegold review
      tracegold review late-parcel-refund --verdict fail --note "No amount given."
    """
    from datetime import timedelta

    from tracegold import config, db, files
    from tracegold.trust import labels
    from tracegold.trust.review import Queue

    scripted = case_id or any(flags[name] for name in ("verdict", "run", "criterion", "attempt", "note"))
    if scripted and (export or not (case_id and flags["verdict"])):
        raise Problem("to give one verdict, write `tracegold review CASE --verdict pass|fail`, without --export.")
    settings = config.load()
    with db.connect(flags["db_path"]) as history:
        if export:
            tally = labels.export(settings, history)
            said = ", ".join(f"{number} {what}" for what, number in tally.items())
            if flags["as_json"]:
                say_json(tally)
            else:
                say(f"{files.shown(settings.root / files.LABELS)}: {said}. Read the new lines before you commit them.")
            return
        queue = Queue(history, timedelta(seconds=min(since, 1e9)))
        if case_id:
            _give(settings, queue, case_id, flags)
        elif flags["as_json"] or not (interactive() and queue.waiting):
            _list(queue, flags["as_json"])
        else:
            _work(settings, queue)


def _give(settings: "Config", queue: "Queue", case_id: str, flags: dict[str, Any]) -> None:
    from tracegold import db, jsontext
    from tracegold.trust import review, screen

    same = review.pick(queue.db, case_id, flags["run"], flags["attempt"], flags["criterion"])
    queue.save(same, flags["verdict"], settings.scrub(jsontext.encodable(flags["note"] or "")))
    item = same[0]
    result = db.value(queue.db, "SELECT status FROM results WHERE run_id = ? AND case_id = ?", item.run_id, case_id)
    if flags["as_json"]:
        say_json(item.place | {"human": flags["verdict"], "judge": item.verdict, "result": result})
    else:
        screen.reveal(item, flags["verdict"])
        say(f"{case_id} in run {item.run_id}: {result or 'counted when the run closes'}")


def _list(queue: "Queue", as_json: bool) -> None:
    from tracegold.trust import review, show

    items = [same[0] for same in queue.waiting]
    if as_json:
        say_json([item.place | item.evidence for item in items])
    elif items:
        rows = [[item.case_id, item.run_id, item.attempt, one_line(item.criterion, 80)] for item in items]
        table([["case", "run", "attempt", "criterion"], *rows])
        note("Review these in a terminal, or one at a time with `tracegold review CASE --verdict pass|fail`.")
    elif queue.pool:
        say("Nothing is waiting: this week's review is done.")
        show.disputes(review.disputed(queue.db))
    else:
        say("Nothing to review: no judge has graded a recent run. Reach further back with, say, --since 30d.")


def _work(settings: "Config", queue: "Queue") -> None:
    from tracegold.trust import review, screen, show

    given = screen.work_through(queue, settings.scrub)
    say(f"\n{count(given, 'verdict')} saved, {len(queue.waiting) - given} still waiting.", bold=True)
    if given:
        show.disputes(review.disputed(queue.db))
        note("Next: `tracegold judge calibrate`, and `tracegold review --export`.")
