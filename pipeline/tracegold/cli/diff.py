from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import OK, Problem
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
    from tracegold.history import compare, db, timeline
    from tracegold.views import diff as report
    from tracegold.views.markdown import lines

    if markdown and as_json:
        raise Problem("--markdown and --json exclude each other. Keep one.")
    project = options.load_project(db_path) if pairwise else options.find_project(db_path)
    with db.connect(project) as history:
        diff = compare.compare(history, *timeline.pair(history, first, second))
        choices = None
        if pairwise:
            from tracegold.views import preference

            choices = preference.ask(history, diff, max_cost)
        if as_json:
            say_json(report.as_json(history, diff) | ({"pairwise": choices.as_json()} if choices else {}))
        elif markdown:
            say("\n".join([*lines(history, diff), *(choices.as_markdown() if choices else [])]))
        else:
            report.show(history, diff)
            if choices:
                choices.show()
    raise click.exceptions.Exit(choices.code if choices else OK)
