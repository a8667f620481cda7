from contextlib import suppress
from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import Problem, worst
from tracegold.util.text import count
from tracegold.views.terminal import say, say_json

COLOURS = {"ok": "green", "skip": None, "warn": "yellow", "fail": "red"}
WIDTH = 13


@click.command("doctor")
@click.option("--ask", is_flag=False, flag_value="", metavar="[CASE]", help="Send the agent this case, or the first.")
@click.option("--notify", "send", is_flag=True, help="Post a test message, and ping the heartbeat.")
@options.as_json
@options.db
def command(ask: str | None, send: bool, as_json: bool, db_path: Path | None) -> None:
    """Try everything that a night needs; say how to mend it.

    Checks the config, cases, git, history, Langfuse, agent, judges and notices. It spends nothing, and sends the agent
    a case only with --ask. A warning, such as a judge model that is due to retire, leaves the exit code at 0.

    \b
    Example:
      tracegold doctor
    """
    from tracegold.ops.doctor import Doctor, Finding
    from tracegold.util import tasks

    findings: list[Finding] = []

    project = options.find_project(db_path)
    with suppress(Problem, OSError):  # The doctor reports it.
        options.export_variables(options.find_project())

    async def examine() -> None:
        async for finding in Doctor(project, ask, send).examine():
            findings.append(finding)
            if not as_json:
                say(f"{finding.status:5}", COLOURS[finding.status], end=" ")
                say(f"{finding.check:{WIDTH}} " + finding.detail.replace("\n", "\n" + " " * (WIDTH + 7)))

    tasks.run(examine())
    faults, warnings = (sum(finding.status == status for finding in findings) for status in ("fail", "warn"))
    if as_json:
        say_json([finding._asdict() for finding in findings])
    else:
        say(f"\n{count(faults, 'fault')}, {count(warnings, 'warning')}", bold=True)
    raise click.exceptions.Exit(worst(*(finding.code for finding in findings)))
