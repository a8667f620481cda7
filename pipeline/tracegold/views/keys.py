"""Read single keys from the terminal, so that a stray paste or an arrow key answers no question."""

import os
import select
import sys
import termios
import tty
from collections import deque
from collections.abc import Iterable
from typing import Self

import click

from tracegold.views.terminal import plain, say

END_OF_INPUT = "\x04"  # Ctrl-D


class Keyboard:
    """Reads the given keys without Enter, and puts the terminal back as it was on exit.

    What was typed before it is entered is thrown away. So is text that arrives at once, unless it is one of the keys
    or, with `type_ahead`, nothing but keys. The end of input reads as `end_key`.
    """

    def __init__(self, keys: Iterable[str], *, end_key: str = END_OF_INPUT, type_ahead: bool = False) -> None:
        self._keys = set(keys)
        self._end_key = end_key
        self._type_ahead = type_ahead
        self._typed = deque[str]()
        self._stdin = sys.stdin.fileno()

    def __enter__(self) -> Self:
        self._usual_mode = termios.tcgetattr(self._stdin)
        tty.setcbreak(self._stdin, termios.TCSAFLUSH)
        return self

    def __exit__(self, *_: object) -> None:
        termios.tcsetattr(self._stdin, termios.TCSANOW, self._usual_mode)

    def key(self) -> str:
        """Wait for the next key."""
        while not self._typed:
            self._listen()
        return self._typed.popleft()

    def key_within(self, seconds: float) -> str:
        """The next key. Empty if none came in time, or only Enter or a key that means nothing."""
        if not self._typed and select.select([self._stdin], [], [], seconds)[0]:
            self._listen()
        return self._typed.popleft() if self._typed else ""

    def line(self, prompt: str) -> str:
        """Read a line of text, with the terminal's own echo and editing."""
        self.__exit__()
        say(prompt, end="")
        text = self._read().strip()
        tty.setcbreak(self._stdin, termios.TCSAFLUSH)  # The further lines of a paste are no keys.
        return text

    def _read(self) -> str:
        return os.read(self._stdin, 4096).decode(errors="replace")

    def _listen(self) -> None:
        burst = self._read()
        if burst in ("", END_OF_INPUT):
            self._typed.append(self._end_key)
            return
        keys = burst.strip().lower()
        if set(keys) <= self._keys and (self._type_ahead or len(keys) == 1):
            self._typed += keys


def choose(question: str, options: dict[str, str]) -> str:
    """Show a menu and return the key that is pressed. Enter means nothing, so a habit of typing it answers nothing."""
    menu = "  ".join(f"[{click.style(key, bold=True)}] {plain(text)}" for key, text in options.items())
    try:
        with Keyboard(options) as keyboard:
            click.echo(f"\n{plain(question)}\n{menu} " if question else f"\n{menu} ", nl=False)
            key = keyboard.key()
    finally:
        click.echo()
    if key == END_OF_INPUT:
        raise KeyboardInterrupt
    return key
