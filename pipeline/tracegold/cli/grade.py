from typing import Any

import click

from tracegold.cli import options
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
def command(reference: str | None, strict: bool, give_up: bool, **flags: Any) -> None:
    """Finish grading a run, or grade its answers again.

    A closed run's stored answers are graded against today's cases, as a new run that supersedes it. The agent is
    never called.

    \b
    Example:
      tracegold grade --batch --wait 30m
    """
    from tracegold import config, db, tasks
    from tracegold.history import runs
    from tracegold.running import plan

    settings = config.load()
    given = {name: flags[name] for name in ("batch", "wait", "max_cost", "judge") if flags[name] is not None}
    with db.connect(flags["db_path"]) as history:
        run = plan.to_grade(history, reference)
        if strict:
            from tracegold.cli.judge import compare_with_strict

            compare_with_strict(settings, run, flags)
        elif give_up:
            if not reference:
                run = next(iter(runs.open_runs(history)), run)
            if run.row["closed_at"]:
                raise Problem(f"run {run.id} is already closed. `tracegold history` shows the open ones.")
            present(plan.give_up(settings, run, "given up."), flags)
        else:
            present(tasks.run(plan.grade(settings, run, given)), flags)
