from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.terminal import say_json

if TYPE_CHECKING:
    from tracegold.config import Config
    from tracegold.grading.desk import Terms
    from tracegold.history.runs import Run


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
    type=click.Path(dir_okay=False, path_type=Path),
    help="Human verdicts, besides those reviewed here.  [default: evals/labels.jsonl]",
)
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Only N labels, drawn alike each time.")
@options.batch
@options.wait
@options.max_cost
@options.as_json
@options.db
def calibrate(labels: Path | None, sample: int | None, **flags: Any) -> None:
    """Score each judge and the ladder against human verdicts.

    Exits 1 if the ladder disagrees on more than one in ten. Exits 3, not certified, with under 30 labels, with only
    one kind, or if it misses most of either kind.

    \b
    Example:
      tracegold judge calibrate --labels evals/labels.jsonl
    """
    from tracegold import config, db, files, tasks
    from tracegold.grading import judges
    from tracegold.trust import calibrate, show
    from tracegold.trust.labels import gather

    settings = config.load()
    judges.require(settings)
    usual = settings.root / files.LABELS
    path = labels or (usual if usual.exists() else None)
    with db.connect(flags["db_path"], create=True) as history:
        if not (found := gather(history, path)):
            raise Problem("no labels to calibrate on. Give some with `tracegold review`, or pass --labels FILE.")
        chosen = calibrate.sample(found, sample or len(found))
        _present(tasks.run(calibrate.calibrate(settings, history, chosen, _terms(flags))), show.calibration, flags)


@command.command()
@options.batch
@options.wait
@options.max_cost
@options.as_json
@options.db
def audit(**flags: Any) -> None:
    """Probe the judge for bias, and name rubrics to rewrite.

    Works on stored answers, and never calls the agent. Exits 1 if a probe finds something, and 3 if one could not
    finish or none had enough to go on.

    \b
    Example:
      tracegold judge audit --batch --max-cost 2
    """
    from tracegold import config, db, tasks
    from tracegold.trust import audit, show

    settings = config.load()
    with db.connect(flags["db_path"]) as history:
        _present(tasks.run(audit.audit(settings, history, _terms(flags))), show.audit, flags)


def compare_with_strict(config: "Config", run: "Run", flags: dict[str, Any]) -> None:
    """`grade --strict`."""
    from tracegold import tasks
    from tracegold.trust import show, strict

    _present(tasks.run(strict.compare(config, run, _terms(flags))), show.strict, flags)


def _terms(flags: dict[str, Any]) -> "Terms":
    from tracegold.grading.desk import Terms

    return Terms(bool(flags["batch"]), flags["wait"], flags["max_cost"])


def _present(detail: dict[str, Any], show: Callable[[dict[str, Any]], None], flags: dict[str, Any]) -> None:
    from tracegold.trust.status import CODES

    (say_json if flags["as_json"] else show)(detail)
    raise click.exceptions.Exit(CODES[detail["status"]])
