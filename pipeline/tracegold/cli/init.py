import click

from tracegold.terminal import say


@click.command("init")
def command() -> None:
    """Set up this repository; never overwrite a file.

    Writes tracegold.toml, evals/ and the rules that keep history, reports and keys out of git.

    \b
    Example:
      tracegold init
    """
    from tracegold import files, scaffold

    for name, what in scaffold.init(scaffold.home()).items():
        say(f"{what:8}{files.shown(name)}")
    say(scaffold.NEXT)
