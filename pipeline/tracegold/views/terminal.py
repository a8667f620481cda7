"""Printing. Results go to stdout, all else to stderr, and nobody's text can steer the terminal."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from tracegold.util import events
from tracegold.util.text import one_line

# Control characters other than tab and newline, and those that reorder or break a line.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
COLOURS = {"pass": "green", "flaky": "magenta", "fail": "red", "error": "yellow"}
WIDEST = 110


def plain(text: str) -> str:
    """Text with its control characters spelt out."""
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def say(text: str = "", colour: str | None = None, *, bold: bool = False, end: str = "\n") -> None:
    """Print a result."""
    click.secho(plain(text) + end, fg=colour, bold=bold or None, nl=False)


def note(text: str, colour: str | None = None) -> None:
    """Print progress or a fault."""
    click.secho(plain(text), fg=colour, file=sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {text}", "yellow")


def screen_width() -> int:
    import shutil

    return max(20, min(shutil.get_terminal_size().columns, WIDEST))


def block(label: str, text: str, colour: str | None = None) -> None:
    """Print somebody's text, wrapped on a terminal. Every line is behind a bar, so none can pose as one of ours."""
    lines = plain(text).split("\n")
    if sys.stdout.isatty():
        from textwrap import wrap

        room = screen_width() - 12
        lines = [part for line in lines for part in wrap(line, room, break_on_hyphens=False) or [""]]
    for number, line in enumerate(lines):
        say(f"{'' if number else label:9} | {line}", colour)


def say_json(value: Any) -> None:
    click.echo(json.dumps(value))


def table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns; the first row is the heading."""
    cells = [[plain(one_line(str(cell))) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        say("  ".join(map(str.ljust, row, widths)).rstrip(), bold=number == 0)


def interactive() -> bool:
    """Whether a person is there to answer a prompt."""
    return sys.stdin.isatty() and sys.stdout.isatty()


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """A progress bar on a terminal, and nothing elsewhere. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _steps: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)


class TerminalListener(events.Listener):
    """Prints progress and warnings to stderr."""

    note = staticmethod(note)
    warn = staticmethod(warn)
    progress = staticmethod(progress)
