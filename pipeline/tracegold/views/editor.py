"""Opens a file in the person's editor until what they typed is accepted."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from tracegold.errors import Problem
from tracegold.views import terminal
from tracegold.views.keys import choose

T = TypeVar("T")


def edit_until_valid(file: Path, read: Callable[[], T], back: str) -> T:
    """Return what `read` makes of the edited file. Its Problem is shown, and the person may edit again.

    `back` says what giving up means. Then, or if nobody is at the terminal, GaveUp is raised.
    """
    while True:
        try:
            click.edit(filename=str(file))
            return read()
        except (Problem, click.ClickException) as error:
            terminal.note(str(error), "red")
            if not terminal.interactive() or choose("", {"e": "edit again", "b": back}) == "b":
                raise GaveUp from error


class GaveUp(Exception):
    """The file was left invalid. The cause of this exception says how."""
