from pathlib import Path

import click


@click.command("init")
def command() -> None:
    """Set up this repository; never overwrite a file.

    Writes tracegold.toml, evals/ and the rules that keep history, reports and keys out of git.

    \b
    Example:
      tracegold init
    """
    from tracegold.ops import init
    from tracegold.views.setup import show_init

    show_init(init.init(init.home(Path.cwd())))
