from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.views.terminal import say_json

if TYPE_CHECKING:
    from tracegold.history.db import Database
    from tracegold.run.summary import RunSummary


def rate(text: str) -> float:
    number = float(text.removesuffix("%"))
    if not 0 <= number <= 100:
        raise ValueError("write it like 0.95 or 95%")
    return number / 100 if number > 1 or text.endswith("%") else number


@click.command("run")
@click.option("--set", "tags", multiple=True, metavar="TAG", help="Only the cases with this tag.")
@click.option("--case", "ids", multiple=True, metavar="ID", help="Only this case.")
@click.option("--failed", is_flag=True, help="Only the cases that did not pass last time.")
@click.option("--repeat", type=click.IntRange(1, 1000), metavar="N", help="First attempts a case.")
@click.option("--confirm/--no-confirm", default=None, help="Try again after a miss (the default), or fail at once.")
@click.option("--concurrency", type=click.IntRange(1, 512), metavar="N", help="Agent calls, and judge calls, at once.")
@options.batch
@options.wait
@options.max_cost
@click.option("--resume", is_flag=False, flag_value="", metavar="[RUN]", help="Go on with an open run.")
@click.option("--no-grade", "grade", flag_value=False, default=None, help="Only collect answers, for `grade`.")
@options.no_judge
@click.option("--dry-run", is_flag=True, help="Show the calls and their estimated cost; make none.")
@click.option("--min-pass-rate", type=rate, metavar="RATE", help="Also exit 1 below this. Errors count against it.")
@options.junit
@options.verbose
@options.as_json
@options.db
def command(
    tags: tuple[str, ...],
    ids: tuple[str, ...],
    failed: bool,
    resume: str | None,
    dry_run: bool,
    junit: Path | None,
    verbose: bool,
    as_json: bool,
    db_path: Path | None,
    **run_options: object,  # The fields of history.runs.Options.
) -> None:
    """Ask the agent, grade the answers and record the results.

    A case that misses is tried again, and held to its own record. Exits 1 if a case or the whole set is worse,
    and 3 if the run is incomplete.

    \b
    Example:
      tracegold run --set smoke
    """
    from tracegold.history import db
    from tracegold.run import cost, select
    from tracegold.util import tasks
    from tracegold.views.run import show_estimate

    project = options.load_project(db_path)
    given = options.given(**run_options)
    if resume is not None:
        if tags or ids or failed or dry_run:
            raise Problem("a resumed run keeps its cases. Leave out --set, --case, --failed and --dry-run.")
        with db.connect(project) as history:
            present(history, tasks.run(select.resume(project, history, resume, given)), junit, verbose, as_json)
    chosen = select.options_for(project, **given)
    selection = select.select(project, tags, ids)
    if failed:
        with db.connect(project) as history:
            selection = select.only_failed(history, selection)
    if dry_run:
        estimate = cost.estimate(project, selection.cases, chosen)
        if as_json:
            say_json({"cases": len(selection.cases)} | estimate._asdict())
        else:
            show_estimate(
                estimate, len(selection.cases), [rung.model for rung in project.settings.judge.rungs.values()]
            )
        return
    select.require_ready(project, selection, chosen)
    with db.connect(project, create=True) as history:
        present(history, tasks.run(select.new(project, history, selection, chosen)), junit, verbose, as_json)


def present(history: "Database", summary: "RunSummary", junit: Path | None, verbose: bool, as_json: bool) -> NoReturn:
    """Print how a run stands, and exit with its code."""
    from tracegold.history import evidence
    from tracegold.views import run as report

    if as_json:
        say_json(report.as_json(summary))
    elif verbose:
        run_id = summary.row.run_id
        report.show(
            summary,
            {result.case_id: evidence.attempts(history, run_id, result.case_id) for result in summary.results},
        )
    else:
        report.show(summary)
    report.advise(summary)
    if junit:
        from tracegold.views.junit import write

        write(summary, junit)
    raise click.exceptions.Exit(summary.code)
