from contextlib import suppress
from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.util import clock


@click.command("nightly")
@click.option(
    "--wait", type=clock.duration, metavar="DURATION", help="Stop polling for batches.  [default: [nightly] wait, 2h]"
)
@options.max_cost
@options.db
def command(wait: float | None, max_cost: float | None, db_path: Path | None) -> None:
    """What the timer runs: update, export, run and report.

    First settles what earlier nights left open, and last tells the webhook and pings the heartbeat. A step that fails
    does not stop the others, and shows in the exit code.

    \b
    Example:
      tracegold nightly
    """
    from tracegold.ops.nightly import Night
    from tracegold.util import tasks

    project = options.find_project(db_path)
    with suppress(Problem, OSError):  # The night reports it.
        options.export_variables(options.find_project())
    raise click.exceptions.Exit(tasks.run(Night(project, wait, max_cost).run()))
