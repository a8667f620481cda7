from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import INCOMPLETE, OK, Problem
from tracegold.views.terminal import say, say_json


@click.command("diff")
@click.argument("first", metavar="[A]", required=False)
@click.argument("second", metavar="[B]", required=False)
@click.option("--markdown", is_flag=True, help="For a pull request; quotes no answer.")
@click.option("--pairwise", is_flag=True, help="Also ask the judge which answer is better, in both orders.")
@options.max_cost
@options.as_json
@options.db
def command(
    first: str | None,
    second: str | None,
    markdown: bool,
    pairwise: bool,
    max_cost: float | None,
    as_json: bool,
    db_path: Path | None,
) -> None:
    """Say what broke between two runs, and why.

    A and B are run ids or commits, such as HEAD~1. B is by default the latest run, and A the one before it over the
    same cases.

    \b
    Example:
      tracegold diff main HEAD --markdown
    """
    from tracegold.history import compare, db, diff_report, timeline
    from tracegold.views import diff as view

    if markdown and as_json:
        raise Problem("--markdown and --json exclude each other. Keep one.")
    project = options.load_project(db_path) if pairwise else options.find_project(db_path)
    choices = None
    with db.connect(project) as history:
        report = diff_report.gather(history, compare.compare(history, *timeline.pair(history, first, second)))
        if pairwise:
            from tracegold.grading import run_preference
            from tracegold.views import preference

            choices = run_preference.ask(history, report.diff, max_cost)
    if as_json:
        say_json(view.as_json(report) | ({"pairwise": preference.as_json(choices)} if choices else {}))
    elif markdown:
        from tracegold.views.markdown import lines

        say("\n".join([*lines(report), *(preference.as_markdown(choices) if choices else [])]))
    else:
        view.show(report)
        if choices:
            preference.show(choices)
    raise click.exceptions.Exit(INCOMPLETE if choices and choices.wins["error"] else OK)
