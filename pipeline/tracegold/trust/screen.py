"""The review in a terminal. It only prints lines and reads keys, so it works over SSH and keeps the scrollback."""

import os
import select
import shutil
import sys
import termios
import textwrap
import tty
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from tracegold import jsontext
from tracegold.grading.prompt import Question
from tracegold.terminal import COLOURS, one_line, plain, say
from tracegold.trust.review import Queue
from tracegold.trust.stored import Judged

VERDICTS = {"p": "pass", "f": "fail"}
KEYS = "pfsnumq"
PROMPT = "[p]ass  [f]ail  [s]kip  [n]ote  [u]ndo  [m]ore  [q]uit > "
SHORTENED = 500  # Characters of a tool's result or a system prompt, until the person asks for more.
WIDEST = 110
LAST_CALL_SECONDS = 5  # To undo the last verdict. Then the review ends by itself.


class Keyboard:
    """Single keys, without Enter. The terminal is put back as it was, however the review ends."""

    def __enter__(self) -> "Keyboard":
        self.handle, self.typed = sys.stdin.fileno(), deque[str]()
        self.usual = termios.tcgetattr(self.handle)
        tty.setcbreak(self.handle)
        return self

    def __exit__(self, *_: object) -> None:
        termios.tcsetattr(self.handle, termios.TCSANOW, self.usual)

    def key(self) -> str:
        while not self.typed:
            self._listen()
        return self.typed.popleft()

    def key_within(self, seconds: float) -> str:
        """Empty if none came, or only Enter or a key that means nothing."""
        if not self.typed and select.select([self.handle], [], [], seconds)[0]:
            self._listen()
        return self.typed.popleft() if self.typed else ""

    def _listen(self) -> None:
        burst = os.read(self.handle, 4096).decode(errors="replace")
        keys = "q" if burst in ("", "\x04") else burst.strip().lower()
        if set(keys) <= set(KEYS):  # An arrow key or a stray paste must not cast verdicts.
            self.typed += keys

    def line(self, prompt: str) -> str:
        self.__exit__()
        say(prompt, end="")
        text = os.read(self.handle, 4096).decode(errors="replace").strip()
        tty.setcbreak(self.handle, termios.TCSANOW)
        return text


def work_through(queue: Queue, scrub: Callable[[str], str]) -> int:
    """Returns how many verdicts were given. Each is saved before the next answer is shown."""
    given: list[str | None] = []  # For each answer so far; None is a skip.
    with Keyboard() as keyboard:
        while True:
            at = len(given)
            if at < len(queue.waiting):
                _show(queue.waiting[at], f"{at + 1} of {len(queue.waiting)}")
                key, note = _ask(keyboard, queue.waiting[at][0].question)
            else:
                say(f"\nThat was the last. [u]ndo it within {LAST_CALL_SECONDS} s, or [q]uit > ", bold=True, end="")
                say(key := "u" if keyboard.key_within(LAST_CALL_SECONDS) == "u" else "q")
            if key == "q":
                return sum(map(bool, given))
            if key != "u":
                given.append(verdict := VERDICTS.get(key))
                if verdict:
                    queue.save(queue.waiting[at], verdict, scrub(note))
                    reveal(queue.waiting[at][0], verdict)
            elif not given:
                say("Nothing to undo.")
            elif given.pop():
                queue.undo(queue.waiting[at - 1])


def _ask(keyboard: Keyboard, question: Question) -> tuple[str, str]:
    """The key that ends this answer's turn, and any note that was typed before it."""
    note = ""
    while True:
        say(PROMPT, bold=True, end="")
        say(key := keyboard.key())
        if key == "n":
            note = keyboard.line("note, saved with your verdict: ")
        elif key == "m":
            _evidence(question, None)
        else:
            return key, note


def reveal(item: Judged, verdict: str) -> None:
    stance = "error" if item.verdict == "error" else "agrees" if item.verdict == verdict else "disagrees"
    colour = COLOURS["pass" if stance == "agrees" else "error"]
    said = "gave no verdict" if stance == "error" else f"{stance}: {item.verdict}"
    say(f"Saved: {verdict}. The judge ({item.row['model']}) {said}.", colour)
    _block("reason", one_line(item.row["reason"], 400), colour)


def _width() -> int:
    return max(20, min(shutil.get_terminal_size().columns, WIDEST))


def _show(same: Sequence[Judged], position: str) -> None:
    repeats = f", given {len(same)} times" if len(same) > 1 else ""
    say()
    say(f"-- {position}: {one_line(same[0].case_id)}, run {same[0].run_id}{repeats} ".ljust(_width(), "-"), bold=True)
    _evidence(same[0].question, SHORTENED)


def _evidence(question: Question, limit: int | None) -> None:
    """The criterion comes last, next to the prompt, where a long conversation cannot push it off the screen."""
    for turn in question.messages:
        _block(turn["role"], turn["content"], limit=limit if turn["role"] in ("system", "tool") else None)
    for call in question.answer.tool_calls or []:
        _block("tool call", f"{call.name}({jsontext.dumps(call.args)})", "cyan")
        if call.result is not None:
            _block("  result", call.result, "cyan", limit)
    _block("answer", question.answer.text, "bright_white")
    if question.reference is not None:
        _block("reference", question.reference)
    _block("criterion", question.criterion, "yellow")


def _block(label: str, content: Any, colour: str | None = None, limit: int | None = None) -> None:
    """Every line is behind a bar, so that no text can pass for a part of the screen."""
    text = jsontext.as_text(content)
    if limit and len(text) > limit:
        text = f"{text[:limit]} [{len(text) - limit:,} more characters: press m]"
    lines = [part for line in plain(text).split("\n") for part in textwrap.wrap(line, _width() - 12) or [""]]
    for number, line in enumerate(lines):
        say(f"{'' if number else label:9} | {line}", colour)
