from pathlib import Path

import click

from tracegold.cli import options
from tracegold.views.terminal import say_json


@click.command("show")
@click.argument("case_id", metavar="CASE")
@click.option("--run", "reference", metavar="RUN", help="Take the evidence from this run or commit, not the latest.")
@options.as_json
@options.db
def command(case_id: str, reference: str | None, as_json: bool, db_path: Path | None) -> None:
    """Show a case's history and its latest evidence.

    That is the commit where it first broke, and in full the answer, the tool calls, each check, each judge's reason
    and a link to the Langfuse trace.

    \b
    Example:
      tracegold show late-parcel-refund
    """
    from tracegold.history import case_report, db
    from tracegold.views import case

    with db.connect(options.find_project(db_path)) as history:
        report = case_report.gather(history, case_id, reference)
    if as_json:
        say_json(case.as_json(report))
    else:
        case.show(report)
