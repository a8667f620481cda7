from pathlib import Path

import click

from tracegold.cli import options
from tracegold.cli.judge import present_check
from tracegold.cli.run import present
from tracegold.errors import Problem


@click.command("grade")
@click.argument("reference", metavar="[RUN]", required=False)
@options.batch
@options.wait
@options.max_cost
@options.no_judge
@click.option("--strict", is_flag=True, help="Compare the run with the strict judge alone; record nothing.")
@click.option("--give-up", is_flag=True, help="Close an open run, with errors in its gaps; send nothing.")
@options.junit
@options.verbose
@options.as_json
@options.db
def command(
    reference: str | None,
    batch: bool | None,
    wait: float | None,
    max_cost: float | None,
    judge: bool | None,
    strict: bool,
    give_up: bool,
    junit: Path | None,
    verbose: bool,
    as_json: bool,
    db_path: Path | None,
) -> None:
    """Finish grading a run, or grade its answers again.

    A closed run's stored answers are graded against today's cases, as a new run. That takes the old one's
    place if it is at least as complete. Neither the agent nor your own checks are called.

    \b
    Example:
      tracegold grade --batch --wait 30m
    """
    from tracegold.grading.dispatch import JudgeOptions
    from tracegold.history import db
    from tracegold.run import select
    from tracegold.util import tasks

    if strict:
        for flag, given_too in (("--no-judge", judge is False), ("--give-up", give_up), ("--junit", junit)):
            if given_too:
                raise Problem(f"--strict only compares judges, and does not go with {flag}. Leave one of them out.")
    project = options.load_project(db_path)
    with db.connect(project) as history:
        run = select.to_give_up(history, reference) if give_up else select.to_grade(history, reference)
        if strict:
            from tracegold.judge_checks.strict import compare
            from tracegold.views import judge as show

            present_check(tasks.run(compare(project, run, JudgeOptions(batch, wait, max_cost))), show.strict, as_json)
        if give_up:
            summary = select.give_up(project, run, "given up.")
        else:
            given = options.given(batch=batch, wait=wait, max_cost=max_cost, judge=judge)
            summary = tasks.run(select.grade(project, run, given))
        present(history, summary, junit, verbose, as_json)
