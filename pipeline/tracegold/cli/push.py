from pathlib import Path

import click

from tracegold.cli import options
from tracegold.util import clock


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
    from tracegold.ops.push import PushOptions, push
    from tracegold.util import tasks
    from tracegold.views import push as view

    chosen = PushOptions(reference, dataset, only, wait, require_history=db_path is not None)
    tasks.run(push(options.load_project(db_path), chosen, view.show))
