from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegold.cli import options, process
from tracegold.util import clock

if TYPE_CHECKING:
    from tracegold.project import Project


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
    from tracegold.ops.nightly import Night, NightOptions
    from tracegold.util import tasks
    from tracegold.views import nightly as view

    chosen = NightOptions(
        wait, max_cost, write_report, on_load=options.export_variables, has_lost_log=process.survive_lost_output()
    )
    night = Night(options.find_project(db_path), chosen, view.TerminalNightLog())
    summary = tasks.run(night.run())
    view.show_summary(summary)
    raise click.exceptions.Exit(summary.code)


def write_report(project: "Project", path: Path, failed_steps: list[str]) -> None:
    from tracegold.history import db
    from tracegold.ops import report
    from tracegold.views.html import page

    with db.connect(project) as history:
        report.write(history, path, page.render, failed_steps)
