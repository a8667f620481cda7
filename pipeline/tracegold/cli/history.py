from pathlib import Path

import click

from tracegold.cli import options
from tracegold.views.terminal import say_json

DEFAULT_LIMIT = 20


@click.command("history")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="The last N runs.  [default: 20; all as JSON]")
@options.as_json
@options.db
def command(limit: int | None, as_json: bool, db_path: Path | None) -> None:
    """List the runs, and draw the pass rate's trend.

    Open runs are always listed. Errors count against the rate.

    \b
    Example:
      tracegold history -n 7
    """
    from tracegold.history import db, timeline, trend
    from tracegold.views import trend as view

    with db.connect(options.find_project(db_path)) as history:
        runs = timeline.listing(history, limit or (None if as_json else DEFAULT_LIMIT))
        if as_json:
            say_json([view.as_json(run) for run in runs])
        else:
            view.show(runs, trend.gather(history))
