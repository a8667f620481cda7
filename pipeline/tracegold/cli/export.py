from pathlib import Path
from typing import Any

import click

from tracegold.cli import options
from tracegold.errors import INCOMPLETE


@click.command("export")
@click.option("--since", metavar="TIME", help="Like 7d, a date or a timestamp.  [default: the last export, else 7d]")
@click.option("--until", metavar="TIME", help="Leave out traces that start at or after this.  [default: now]")
@click.option(
    "--from",
    "paths",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read saved traces (JSON, JSONL or CSV), not a server. Repeatable.",
)
@click.option("--environment", "--env", "environments", multiple=True, help="Only this environment. Repeatable.")
@click.option("--name", "names", multiple=True, help="Only traces with this name. Repeatable.")
@click.option("--tag", "tags", multiple=True, help="Only traces with this tag. Repeat it to require several.")
@click.option("--user", help="Only this user's traces.")
@click.option("--score", "scores", multiple=True, metavar="TEST", help="Like thumbs, thumbs=down or 'helpfulness<0.5'.")
@click.option(
    "--rate", type=click.FloatRange(0.01, 100), default=100, show_default=True, help="Requests a second, at most."
)
def command(paths: tuple[Path, ...], rate: float, **filters: Any) -> None:
    """Copy traces from Langfuse into the private store.

    Each export goes on from where the last one with the same filters stopped. The store is in .tracegold/, which git
    ignores, and a trace is erased from it 30 days after its export. Times are UTC unless they say otherwise.

    \b
    Example:
      tracegold export --since 7d --environment production
    """
    from tracegold.history.eval_traces import eval_traffic
    from tracegold.langfuse.filters import ScoreTest, TraceFilter, parse_when
    from tracegold.traces.export import export
    from tracegold.traces.from_files import export_files
    from tracegold.util import files, tasks
    from tracegold.views.traces import show_export

    for flag in ("since", "until"):
        filters[flag] = None if filters[flag] is None else parse_when(filters[flag], f"--{flag}")
    filters["scores"] = [ScoreTest.parse(text) for text in filters["scores"]]
    wanted = TraceFilter(**filters)
    project = options.load_project()
    evals = eval_traffic(project.root / files.RESULTS)
    if paths:
        named = {files.shown(path): path for path in paths}
        summary = export_files(project, named, wanted, evals=evals)
    else:
        summary = tasks.run(export(project, wanted, evals=evals, rate=rate))
    show_export(summary)
    if not summary.is_complete:
        raise click.exceptions.Exit(INCOMPLETE)
