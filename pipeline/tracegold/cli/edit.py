import os

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.views import terminal


@click.command("edit")
@click.argument("case_id", metavar="CASE")
@click.option("--keep", multiple=True, metavar="VALUE", help="Do not redact this value. May be repeated.")
def command(case_id: str, keep: tuple[str, ...]) -> None:
    """Edit a case as YAML in $EDITOR.

    What you type is validated and redacted. If it is refused, your edits are kept for the next `edit` of that case.

    \b
    Example:
      EDITOR=nano tracegold edit late-parcel-refund
    """
    from tracegold.cases import edit
    from tracegold.views.edit import edit_case

    project = options.load_project()
    stored = edit.find(project, case_id)
    if not (terminal.interactive() or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise Problem("`edit` needs a terminal, or a command in $EDITOR that changes the file it is given.")
    edit_case(project, stored, keep)
