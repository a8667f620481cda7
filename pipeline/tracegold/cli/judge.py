from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.views.terminal import say_json


@click.group("judge")
def command() -> None:
    """Check the judge against people, and for bias.

    \b
    Example:
      tracegold judge calibrate
    """


@command.command()
@click.option(
    "--labels",
    type=options.FILE,
    help="Human verdicts, besides those reviewed here.  [default: evals/labels.jsonl]",
)
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Only N labels, drawn alike each time.")
@options.batch
@options.wait
@options.max_cost
@options.as_json
@options.db
def calibrate(
    labels: Path | None,
    sample: int | None,
    batch: bool | None,
    wait: float | None,
    max_cost: float | None,
    as_json: bool,
    db_path: Path | None,
) -> None:
    """Score each judge and the ladder against human verdicts.

    Exits 1 if the ladder disagrees on more than one in ten. Exits 3, not certified, with under 30 labels, with only
    one kind, or if it misses most of either kind.

    \b
    Example:
      tracegold judge calibrate --labels evals/labels.jsonl
    """
    from tracegold.grading import judges
    from tracegold.grading.dispatch import JudgeOptions
    from tracegold.history import db
    from tracegold.judge_checks import calibrate
    from tracegold.judge_checks.labels import gather
    from tracegold.util import files, tasks
    from tracegold.views import judge as show

    project = options.load_project(db_path)
    judges.require(project)
    usual = project.root / files.LABELS
    path = labels or (usual if usual.exists() else None)
    with db.connect(project, create=True) as history:
        if not (found := gather(history, path)):
            raise Problem("no labels to calibrate on. Give some with `tracegold review`, or pass --labels FILE.")
        chosen = calibrate.sample(found, sample or len(found))
        detail = tasks.run(calibrate.calibrate(project, history, chosen, JudgeOptions(batch, wait, max_cost)))
    present_check(detail, show.calibration, as_json)


@command.command()
@options.batch
@options.wait
@options.max_cost
@options.as_json
@options.db
def audit(batch: bool | None, wait: float | None, max_cost: float | None, as_json: bool, db_path: Path | None) -> None:
    """Probe the judge for bias, and name rubrics to rewrite.

    Works on stored answers, and never calls the agent. Exits 1 if a probe finds something, and 3 if one could not
    finish or none had enough to go on.

    \b
    Example:
      tracegold judge audit --batch --max-cost 2
    """
    from tracegold.grading.dispatch import JudgeOptions
    from tracegold.history import db
    from tracegold.judge_checks import audit
    from tracegold.util import tasks
    from tracegold.views import judge as show

    project = options.load_project(db_path)
    with db.connect(project) as history:
        detail = tasks.run(audit.audit(project, history, JudgeOptions(batch, wait, max_cost)))
    present_check(detail, show.audit, as_json)


def present_check(detail: dict[str, Any], show: Callable[[dict[str, Any]], None], as_json: bool) -> NoReturn:
    """Print a check of the judge, and exit with its code."""
    from tracegold.judge_checks.status import CODES

    if as_json:
        say_json(detail)
    else:
        show(detail)
    raise click.exceptions.Exit(CODES[detail["status"]])
