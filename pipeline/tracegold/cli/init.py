from pathlib import Path

import click

from tracegold.views.terminal import say


@click.command("init")
def command() -> None:
    """Set up this repository; never overwrite a file.

    Writes tracegold.toml, evals/ and the rules that keep history, reports and keys out of git.

    \b
    Example:
      tracegold init
    """
    from tracegold.ops import init
    from tracegold.util import files

    for name, what in init.init(init.home(Path.cwd())).items():
        say(f"{what:8}{files.shown(name)}")
    say(init.NEXT)
