from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import worst


@click.command("doctor")
@click.option("--ask", is_flag=False, flag_value="", metavar="[CASE]", help="Send the agent this case, or the first.")
@click.option("--notify", "send", is_flag=True, help="Post a test message, and ping the heartbeat.")
@options.as_json
@options.db
def command(ask: str | None, send: bool, as_json: bool, db_path: Path | None) -> None:
    """Check the set-up, and say how to fix each fault.

    Checks the config, systemd unit, cases, git, history, Langfuse, agent, judges and notices. Once a unit is installed,
    it uses that unit's PATH and variables. It spends nothing, and asks the agent and a local judge only with --ask.
    A warning, such as a judge model that is due to retire, leaves the exit code at 0.

    \b
    Example:
      tracegold doctor
    """
    from tracegold.ops.doctor.checks import Doctor
    from tracegold.util import tasks
    from tracegold.views import doctor as view

    doctor = Doctor(options.find_project(db_path), ask, send)
    options.export_variables(doctor.project)
    findings = tasks.run(view.show(doctor.examine(), as_json=as_json))
    raise click.exceptions.Exit(worst(*(finding.code for finding in findings)))
