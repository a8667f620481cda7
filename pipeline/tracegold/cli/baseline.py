from pathlib import Path

import click

from tracegold.cli import options
from tracegold.views.terminal import say_json


@click.command("baseline")
@click.option("--case", "ids", multiple=True, metavar="ID", help="Measure this case anew, and accept a lower record.")
@click.option(
    "--repeat", type=click.IntRange(1, 1000), default=10, metavar="N", help="Attempts a record.  [default: 10]"
)
@options.max_cost
@options.as_json
@options.db
def command(ids: tuple[str, ...], repeat: int, max_cost: float | None, as_json: bool, db_path: Path | None) -> None:
    """Write the cases' records to evals/baseline.json.

    Commit that file, and CI and teammates have records with no database. The agent is asked only for the attempts
    that a record lacks. Exits 1 if a case passed none, or is worse than its record and was not named.

    \b
    Example:
      tracegold baseline --case late-parcel-refund
    """
    from tracegold.history import db
    from tracegold.run import baseline, select
    from tracegold.util import tasks
    from tracegold.views import baseline as view

    project = options.load_project(db_path)
    chosen = select.options_for(project, **options.given(repeat=repeat, max_cost=max_cost))
    selection = select.select(project, ids=ids)
    with db.connect(project, create=True) as history:
        written = tasks.run(baseline.update(project, history, selection.cases, chosen, is_named=bool(ids)))
    if as_json:
        say_json(view.as_json(written))
    else:
        view.show(written, project.root)
    raise click.exceptions.Exit(written.code)
