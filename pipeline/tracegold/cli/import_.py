from typing import Any

import click

from tracegold.cli import options
from tracegold.errors import FAILED


@click.command("import")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Tag every case. May be repeated.")
@click.option(
    "--map", "maps", multiple=True, metavar="COLUMN=FIELD", help="Read a column as this field. May be repeated."
)
@click.option("--rubric", metavar="TEXT", help="The criterion for rows that have no check.")
@click.option("--keep", multiple=True, metavar="VALUE", help="Spare this value. May be repeated.")
@click.option("--replace", multiple=True, metavar="REAL=FIXTURE", help="Use this stand-in. May be repeated.")
@click.option("--dry-run", is_flag=True, help="Show the cases and what is replaced; write nothing.")
def command(sources: tuple[str, ...], replace: tuple[str, ...], **flags: Any) -> None:
    """Bring cases from a spreadsheet, another tool or Langfuse.

    SOURCE is a CSV, Excel, JSON or YAML file, a folder of them, or langfuse:NAME for a dataset. The layouts of
    promptfoo, deepeval, ragas, LangSmith, Inspect, ADK and EvalView are known. Rows are redacted as by promote. If
    any row cannot be converted, it is named and nothing is imported. Importing again adds only what is new.

    \b
    Example:
      tracegold import questions.csv --dry-run
      tracegold import questions.csv --map expected=must_include
      tracegold import tasks/ langfuse:support --tag imported
    """
    from tracegold.importing.plan import ImportOptions, import_cases
    from tracegold.redact import parse_replace
    from tracegold.views.approvals import approver
    from tracegold.views.importing import show_plan

    project = options.load_project()
    chosen = ImportOptions(replace=parse_replace(replace), **flags)
    plan = import_cases(project, list(sources), chosen, approver())
    show_plan(plan, dry_run=chosen.dry_run)
    if plan.left_out and not chosen.dry_run:
        raise click.exceptions.Exit(FAILED)
