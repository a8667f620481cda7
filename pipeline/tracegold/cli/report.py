from pathlib import Path

import click

from tracegold.cli import options
from tracegold.views.terminal import say


@click.command("report")
@click.option("-o", "--output", type=options.FILE, help="Where to write it.  [default: evals/report.html]")
@options.db
def command(output: Path | None, db_path: Path | None) -> None:
    """Write the history as one self-contained web page.

    The page uses no network. It holds answers as the agent gave them, so git is told to ignore it.

    \b
    Example:
      tracegold report && xdg-open evals/report.html
    """
    from tracegold.history import db
    from tracegold.ops import report
    from tracegold.util import files
    from tracegold.views.html import page

    project = options.find_project(db_path)
    path = output or project.root / files.REPORT
    with db.connect(project) as history:
        report.write(history, path, page.render)
    say(f"wrote {files.shown(path.absolute())}")
