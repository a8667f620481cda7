from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

import click

from tracegold.cli import options
from tracegold.errors import FAILED, INCOMPLETE, OK
from tracegold.views.terminal import say_json

if TYPE_CHECKING:
    from tracegold.judge_checks.reports import CheckReport

Report = TypeVar("Report", bound="CheckReport")
EXIT_CODES = {"pass": OK, "fail": FAILED, "inconclusive": INCOMPLETE}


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
    from tracegold.util import tasks
    from tracegold.views import judge as show

    project = options.load_project(db_path)
    judges.require(project)
    with db.connect(project, create=True) as history:
        report = tasks.run(calibrate.calibrate(project, history, JudgeOptions(batch, wait, max_cost), labels, sample))
    present_check(report, show.calibration, as_json)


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
        report = tasks.run(audit.audit(project, history, JudgeOptions(batch, wait, max_cost)))
    present_check(report, show.audit, as_json)


def present_check(report: Report, show: Callable[[Report], None], as_json: bool) -> NoReturn:
    """Print a check of the judge, and exit with its code."""
    from dataclasses import asdict

    if as_json:
        say_json(asdict(report))
    else:
        show(report)
    raise click.exceptions.Exit(EXIT_CODES[report.status])
