import os
from pathlib import Path

import click


@click.command("demo")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@click.option("--judge", is_flag=True, help="Also grade rubrics with the real ladder. This bills ANTHROPIC_API_KEY.")
def command(folder: Path | None, judge: bool) -> None:
    """See the whole loop, with no key, server or network.

    Makes a scratch git repository in DIR (by default a temporary folder) and leaves it for you to explore.

    \b
    Example:
      tracegold demo /tmp/shop
    """
    from tracegold.ops import demo
    from tracegold.views import demo as view

    repository = demo.create(folder, os.environ, judge=judge)
    view.show_steps(demo.play(repository), judge=judge)
    view.show_ending(demo.pass_rates(repository), repository.root)
