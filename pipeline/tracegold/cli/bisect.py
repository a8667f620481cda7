from pathlib import Path

import click

from tracegold.cli import options
from tracegold.views.terminal import say_json


@click.command("bisect")
@click.argument("case_id", metavar="CASE")
@click.option("--good", metavar="REV", help="Where it passed.  [default: its last pass in the history]")
@click.option("--bad", metavar="REV", default="HEAD", help="Where it fails.  [default: HEAD]")
@options.max_cost
@options.as_json
@options.db
def command(
    case_id: str, good: str | None, bad: str, max_cost: float | None, as_json: bool, db_path: Path | None
) -> None:
    """Find the commit that broke a case.

    It asks only that case, and often enough that a slip cannot mislead it. The checkout is left alone. Exits 1 if no
    commit is to blame, and 3 if it cannot tell which.

    \b
    Example:
      tracegold bisect late-parcel-refund --good v1.4
    """
    from tracegold.history import db
    from tracegold.revisions import bisect, commits, trial
    from tracegold.run import select
    from tracegold.util import tasks
    from tracegold.views import bisect as view

    project = options.load_project(db_path)
    chosen = select.options_for(project, **options.given(max_cost=max_cost), confirm=False)
    case = select.select(project, ids=[case_id]).cases[0]
    bad = commits.resolve(project.root, bad)
    good = good and commits.resolve(project.root, good)
    trial.require_ready(project, [case], "bisect")
    with db.connect(project, create=True) as history:
        found = tasks.run(bisect.bisect(history, case, chosen, good or bisect.last_good(history, case, bad), bad))
    if as_json:
        say_json(view.as_json(found))
    else:
        view.show(found)
    raise click.exceptions.Exit(found.code)
