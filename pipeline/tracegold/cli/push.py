from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.util import clock
from tracegold.views.terminal import note


@click.command("push")
@click.argument("reference", metavar="[RUN]", required=False)
@click.option("--dataset", metavar="NAME", help="The dataset to write.  [default: langfuse.dataset, or tracegold]")
@click.option("--only", type=click.Choice(["cases", "scores"]), help="Send just the one.")
@click.option(
    "--wait", type=clock.duration, default="20s", show_default=True, metavar="DURATION", help="For scores to appear."
)
@options.db
def command(reference: str | None, dataset: str | None, only: str | None, wait: float, db_path: Path | None) -> None:
    """Send the cases and a run's scores to Langfuse.

    The cases become a dataset. Each verdict of RUN (by default the newest) becomes a score named tracegold on the trace
    of that request. No answer or reason is sent, and pushing again adds no duplicates.

    \b
    Example:
      tracegold push --dataset support-golden
    """
    from tracegold.cases import store as case_files
    from tracegold.history import db
    from tracegold.langfuse.client import access
    from tracegold.ops import push
    from tracegold.util import tasks
    from tracegold.views import push as view

    project = options.load_project(db_path)
    access(project)
    cases = [] if only == "scores" else case_files.load(project)
    run = None
    if only == "scores" or (not only and (reference or db_path or project.db_path.exists())):
        run = push.chosen_run(click.get_current_context().with_resource(db.connect(project)), reference)
    if only == "scores" and not run:
        raise Problem("no finished run, so no scores to send. Make one with `tracegold run`.")
    if not (only or run):
        note("No finished run yet, so there are no scores to send.")
    tasks.run(push.push(project, cases, dataset or project.settings.langfuse.dataset, run, wait, view.show))
