"""The review in a terminal. It only prints lines and reads keys, so it works over SSH and keeps the scrollback."""

from collections.abc import Callable, Sequence
from typing import Any

from tracegold.cases.question import Question
from tracegold.judge_checks.review import Queue
from tracegold.judge_checks.stored import Judged
from tracegold.util import jsontext
from tracegold.util.text import one_line, tool_call
from tracegold.views.keys import Keyboard
from tracegold.views.terminal import COLOURS, block, say, screen_width

VERDICTS = {"p": "pass", "f": "fail"}
KEYS = "pfsnumq"
PROMPT = "[p]ass  [f]ail  [s]kip  [n]ote  [u]ndo  [m]ore  [q]uit > "
SHORTENED = 500  # Characters of a tool's result or a system prompt, until the person asks for more.
LAST_CALL_SECONDS = 5  # To undo the last verdict. Then the review ends by itself.


def work_through(queue: Queue, scrub: Callable[[str], str]) -> int:
    """Returns how many verdicts were given. Each is saved before the next answer is shown."""
    given: list[str | None] = []  # For each answer so far; None is a skip.
    with Keyboard(KEYS, end_key="q", type_ahead=True) as keyboard:
        while True:
            at = len(given)
            if at < len(queue.waiting):
                _show(queue.waiting[at], f"{at + 1} of {len(queue.waiting)}")
                key, note = _ask(keyboard, queue.waiting[at][0].question)
            else:
                say(f"\nThat was the last. [u]ndo it within {LAST_CALL_SECONDS} s, or [q]uit > ", bold=True, end="")
                key = "u" if keyboard.key_within(LAST_CALL_SECONDS) == "u" else "q"
                say(key)
            if key == "q":
                return sum(map(bool, given))
            if key != "u":
                verdict = VERDICTS.get(key)
                given.append(verdict)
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
        key = keyboard.key()
        say(key)
        if key == "n":
            note = keyboard.line("note, saved with your verdict: ")
        elif key == "m":
            _evidence(question, None)
        else:
            return key, note


def reveal(item: Judged, verdict: str) -> None:
    agrees = item.verdict == verdict
    colour = COLOURS["pass" if agrees else "error"]
    stance = f"{'agrees' if agrees else 'disagrees'}: {item.verdict}"
    said = "gave no verdict" if item.verdict == "error" else stance
    say(f"Saved: {verdict}. The judge ({item.row['model']}) {said}.", colour)
    block("reason", one_line(item.row["reason"], 400), colour)


def _show(same: Sequence[Judged], position: str) -> None:
    repeats = f", given {len(same)} times" if len(same) > 1 else ""
    title = f"-- {position}: {one_line(same[0].case_id)}, run {same[0].run_id}{repeats} "
    say("\n" + title.ljust(screen_width(), "-"), bold=True)
    _evidence(same[0].question, SHORTENED)


def _evidence(question: Question, limit: int | None) -> None:
    """The criterion comes last, next to the prompt, where a long conversation cannot push it off the screen."""
    for turn in question.messages:
        block(turn["role"], _text(turn["content"], limit if turn["role"] in ("system", "tool") else None))
    for call in question.answer.tool_calls or []:
        block("tool call", tool_call(call.name, call.args), "cyan")
        if call.result is not None:
            block("  result", _text(call.result, limit), "cyan")
    block("answer", question.answer.text, "bright_white")
    if question.reference is not None:
        block("reference", jsontext.as_text(question.reference))
    block("criterion", question.criterion, "yellow")


def _text(content: Any, limit: int | None) -> str:
    text = jsontext.as_text(content)
    if limit and len(text) > limit:
        return f"{text[:limit]} [{len(text) - limit:,} more characters: press m]"
    return text
