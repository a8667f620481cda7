import click

from tracegold.cli import options
from tracegold.views.terminal import say


@click.command("lint")
@click.option("--schema", is_flag=True, help="Print a case's JSON Schema, for editors.")
@options.as_json
def command(schema: bool, as_json: bool) -> None:
    """Validate the golden set, and flag weak or outdated cases.

    Exits 2 if a case is invalid. Advice does not change the exit code.

    \b
    Example:
      tracegold lint
    """
    import json

    from tracegold.cases.model import Case
    from tracegold.ops.lint import lint_project
    from tracegold.views.lint import show_lint

    if schema:
        say(json.dumps(Case.model_json_schema(), indent=2))
        return
    show_lint(lint_project(options.load_project()), as_json=as_json)
