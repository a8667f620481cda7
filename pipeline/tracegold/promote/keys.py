"""Questions that take one key, or one line."""

import os
import sys
import termios
import tty
from contextlib import suppress

import click

from tracegold import jsontext, terminal

END_OF_INPUT = (b"", b"\x04")


def choose(question: str, options: dict[str, str]) -> str:
    """One of the keys. Enter means nothing, so that a habit of typing it cannot answer the next question."""
    menu = "  ".join(f"[{click.style(key, bold=True)}] {terminal.plain(text)}" for key, text in options.items())
    stdin = sys.stdin.fileno()
    before = termios.tcgetattr(stdin)
    try:
        tty.setcbreak(stdin, termios.TCSANOW)
        click.echo("\n".join(["", *filter(None, [terminal.plain(question)]), f"{menu} "]), nl=False)
        while (key := os.read(stdin, 1)).decode("latin-1") not in options:
            if key in END_OF_INPUT:
                raise KeyboardInterrupt
    finally:
        termios.tcsetattr(stdin, termios.TCSANOW, before)
        click.echo()
    return key.decode()


def line(question: str) -> str:
    """Empty to go back."""
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` its editing keys)
    try:
        return jsontext.encodable(input(terminal.plain(f"{question}: "))).strip()
    except EOFError:
        return ""
