from datetime import datetime
from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.views.terminal import say, warn


@click.group("install")
def command() -> None:
    """Set up the nightly timer or the pre-push hook.

    \b
    Example:
      tracegold install systemd --user
    """


@command.command("systemd")
@click.option("--run-as", metavar="USER", help="Write system units, run by this user.  [default: the checkout's owner]")
@click.option("--user", "own", is_flag=True, help="Write units for your own service manager; needs no root.")
@click.option(
    "--output", type=click.Path(file_okay=False, path_type=Path), help="Write here.  [default: systemd's own folder]"
)
@click.option("--at", type=click.DateTime(["%H:%M"]), metavar="HH:MM", default="03:00", help="Local time of the run.")
@click.option("--name", default="tracegold-nightly", help="The units' name, for a second project on one machine.")
@click.option("--env-file", type=click.Path(dir_okay=False, readable=False, path_type=Path), help="Holds the keys.")
def systemd(run_as: str | None, own: bool, output: Path | None, at: datetime, name: str, env_file: Path | None) -> None:
    """Write the nightly service and timer for this checkout.

    Prints the commands that enable them, and runs none. Run it again after moving the checkout or tracegold, or
    changing [nightly] wait.

    \b
    Example:
      sudo tracegold install systemd --run-as tracegold
    """
    from tracegold.ops.systemd import Units, service_user
    from tracegold.views.setup import show_units

    if own and run_as:
        raise Problem("--user units run as you. Pass either --user or --run-as.")
    project = options.load_project()
    units = Units(project, None if own else service_user(project.root, run_as), name, f"{at:%H:%M}", env_file)
    folder = output.resolve() if output else units.home
    units.write(folder)
    show_units(units, folder)


@command.command("hook")
@options.no_judge
@click.option("--remove", is_flag=True, help="Take the checks out, and leave any other hook as it was.")
def hook(judge: bool | None, remove: bool) -> None:
    """Check each push for leaks, and run the smoke set.

    Adds to git's pre-push hook. One that is already there goes on running, after these checks.

    \b
    Example:
      tracegold install hook
    """
    from tracegold.ops.hook.check import setup_warnings
    from tracegold.ops.hook.install import HookFile
    from tracegold.util import files

    file = HookFile(options.find_project().root)
    if remove:
        say(f"removed from {files.shown(file.path)}" if file.remove() else "the hook is not installed")
        return
    project = options.load_project()
    shared = file.install(judge=judge is None)
    say(f"installed in {files.shown(file.path)}" + ("; the hook that was there runs after it" if shared else ""))
    for warning in setup_warnings(project):
        warn(warning)
