"""Options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegold.util import clock

if TYPE_CHECKING:
    from tracegold.project import Project


def dollars(text: str) -> float:
    if not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)(e-\d+)?", text):
        raise ValueError("write an amount in USD, like 2.50")
    return float(text.removeprefix("$"))


def given(**options: object) -> dict[str, object]:
    """Those that were typed. The rest fall to the config, or to what a resumed run began with."""
    return {name: value for name, value in options.items() if value is not None}


def find_project(db_path: Path | None = None, root: Path | None = None) -> "Project":
    """The project that the working directory is in. Its settings are read only if they are used."""
    from tracegold.project import Project, find_root
    from tracegold.views import reasons

    project = Project(root or find_root(Path.cwd()), db_path=db_path)
    reasons.project.set(project)
    return project


def load_project(db_path: Path | None = None, root: Path | None = None) -> "Project":
    """The project, with its settings checked before any work starts."""
    project = find_project(db_path, root)
    export_variables(project)
    return project.validated()


def export_variables(project: "Project") -> None:
    """Put the project's `.env` into this process, where libraries look for such things as a proxy."""
    os.environ.update(project.env)


FILE = click.Path(dir_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
db = click.option("--db", "db_path", type=FILE, help="The history database.  [default: evals/results.db]")
batch = click.option("--batch/--no-batch", default=None, help="Judge through the Batches API, at half the price.")
wait = click.option(
    "--wait", type=clock.duration, metavar="DURATION", help="Stop polling for batches after this long.  [default: 1h]"
)
max_cost = click.option(
    "--max-cost", type=dollars, metavar="USD", help="Stop before the judge's spend could pass this."
)
no_judge = click.option(
    "--no-judge", "judge", flag_value=False, default=None, help="Only the free checks; rubric cases get no row."
)
junit = click.option("--junit", type=FILE, help="Also write JUnit XML here.")
verbose = click.option("-v", "--verbose", is_flag=True, help="Show each answer and its tool calls.")
