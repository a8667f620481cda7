"""What `demo` prints around the output of the commands that it runs."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from tracegold.history.operations import QueryResult
from tracegold.ops.demo import DemoStep
from tracegold.views.terminal import say, table


def show_steps(steps: Iterable[DemoStep], *, judge: bool) -> None:
    say("The agent in this demo signs customers in, asks before it acts, and slips now and then.")
    say("It is a real HTTP server, driven by rules and not by a model, so its bill is made up.")
    if judge:
        say("The judges grade its rubrics.")
    else:
        say("It is graded with the free checks only; --judge adds the judges.")
    for step in steps:
        say(f"\n{step.title}", bold=True)
        say(f"$ tracegold {shlex.join(step.args)}", "cyan")


def show_ending(pass_rates: QueryResult, root: Path) -> None:
    say("\n5. The regression, in the pass rate by commit.", bold=True)
    say("$ sqlite3 -box evals/results.db < evals/passrate.sql", "cyan")
    table([pass_rates.columns, *pass_rates.rows])
    say("\nThe repository is yours to explore:", bold=True)
    say(f"  cd {shlex.quote(str(root))}\n  tracegold diff\n  tracegold show asks-before-cancelling\n  tracegold report")
