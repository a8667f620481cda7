from pathlib import Path
from typing import Any

import click

from tracegold.cli import options
from tracegold.util import clock


@click.command("push")
@click.argument("reference", metavar="[RUN]", required=False)
@click.option("--dataset", metavar="NAME", help="The dataset to write.  [default: langfuse.dataset, or tracegold]")
@click.option("--only", type=click.Choice(["cases", "scores"]), help="Send just the one, and no experiment.")
@click.option("--overwrite", is_flag=True, help="Replace items that were edited in Langfuse, or sent from elsewhere.")
@click.option(
    "--wait", type=clock.duration, default="20s", show_default=True, metavar="DURATION", help="For the run to appear."
)
@options.db
def command(reference: str | None, db_path: Path | None, **choices: Any) -> None:
    """Send the cases and a run to Langfuse.

    The cases become a dataset, and RUN (by default the newest) an experiment on it, with its answers redacted. Each
    verdict becomes a score named tracegold on the trace of that request. No judge's reason is sent, and pushing again
    adds nothing.

    \b
    Example:
      tracegold push --dataset support-golden
    """
    from tracegold.ops.push import PushOptions, push
    from tracegold.util import tasks
    from tracegold.views import push as view

    chosen = PushOptions(reference, require_history=db_path is not None, **choices)
    tasks.run(push(options.load_project(db_path), chosen, view.show))
