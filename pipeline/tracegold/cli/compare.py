import re
from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.views.terminal import say, say_json


@click.command("compare")
@click.argument("first", metavar="[A]", required=False)
@click.argument("second", metavar="[B]", required=False)
@click.option(
    "--with", "settings", multiple=True, metavar="NAME=VALUE", help="A variable for B alone. May be repeated."
)
@click.option("--set", "tags", multiple=True, metavar="TAG", help="Only the cases with this tag.")
@click.option("--case", "ids", multiple=True, metavar="ID", help="Only this case.")
@click.option("--repeat", type=click.IntRange(1, 1000), metavar="N", help="First attempts a case, on each side.")
@click.option("--no-judge", is_flag=True, help="Leave out the cases that need a judge.")
@options.max_cost
@click.option("--markdown", is_flag=True, help="For a pull request; quotes no answer.")
@options.as_json
@options.db
def command(
    first: str | None,
    second: str | None,
    settings: tuple[str, ...],
    tags: tuple[str, ...],
    ids: tuple[str, ...],
    no_judge: bool,
    markdown: bool,
    as_json: bool,
    db_path: Path | None,
    **run_options: object,
) -> None:
    """Run today's cases on two revisions, and say if B is worse.

    A is by default where this branch left the main line, and B the working tree. Each runs its own agent, and the
    checkout is left alone. Exits 1 if B is worse, and 3 if errors leave that open.

    \b
    Example:
      tracegold compare
      tracegold compare HEAD HEAD --with AGENT_MODEL=claude-haiku-5-5
    """
    from tracegold.history import db
    from tracegold.revisions import commits, trial
    from tracegold.revisions.compare import compare
    from tracegold.run import select
    from tracegold.util import tasks
    from tracegold.views import compare as view

    if markdown and as_json:
        raise Problem("--markdown and --json exclude each other. Keep one.")
    variables = dict(map(_variable, settings))
    project = options.load_project(db_path)
    chosen = select.options_for(project, **options.given(**run_options), confirm=False)
    selection = select.select(project, tags, ids)
    old = commits.resolve(project.root, first) if first else commits.merge_base(project)
    new = commits.resolve(project.root, second) if second else None
    asked = [case for case in selection.cases if not (no_judge and case.criteria)]
    if not asked:
        raise Problem("--no-judge leaves no case: each of them has a rubric.")
    trial.require_ready(project, asked, "compare", "; or pass --no-judge to leave out the rubric cases")
    with db.connect(project, create=True) as history:
        compared = tasks.run(compare(history, selection._replace(cases=asked), chosen, old, new, variables))
    compared = compared._replace(left_out=len(selection.cases) - len(asked))
    if as_json:
        say_json(view.as_json(compared))
    elif markdown:
        say("\n".join(view.as_markdown(compared)))
    else:
        view.show(compared)
    view.advise(compared)
    raise click.exceptions.Exit(compared.code)


def _variable(text: str) -> tuple[str, str]:
    """Parse NAME=VALUE. The error does not quote it, since it may be a key."""
    name, equals, value = text.partition("=")
    if not (equals and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise Problem("--with takes NAME=VALUE, like --with AGENT_MODEL=claude-haiku-5-5")
    return name, value
