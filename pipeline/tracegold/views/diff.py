"""A diff in the terminal, in short or in full, and as JSON."""

import re
from collections.abc import Iterator, Sequence
from difflib import unified_diff
from itertools import zip_longest

from tracegold.history import compare, evidence, rot, timeline
from tracegold.history.compare import Change, Diff
from tracegold.history.db import Database
from tracegold.history.timeline import Row
from tracegold.util.text import count, one_line, some, tool_call
from tracegold.views import words
from tracegold.views.terminal import say

COLOURS = {"broken": "red", "still_failing": "red", "flaky": "magenta", "errored": "yellow", "fixed": "green"}
MOST_NAMED = 8  # In the short form.
MOST_COMMITS = 10
MOST_CALLS = 20
MOST_LINES = 16  # Of one answer's change.
LONG_LINE = 300
SENTENCE = re.compile(rf".{{1,{LONG_LINE}}}?(?:[.!?] |$)|.{{{LONG_LINE}}}")
MOST_COMPARED = 1000  # Lines. difflib is quadratic at worst.


def show_short(diff: Diff) -> None:
    say(f"since run {one_line(diff.before['run_id'])}: {words.totals(diff)}", bold=True)
    for group in diff.filled:
        say(f"  {words.label(group)}: {some(diff.ids(group), MOST_NAMED)}", COLOURS.get(group))
    if diff.moves or diff.filled.keys() - {"still_failing"}:
        say(f"  what changed: {'; '.join(words.causes(diff))}")
    if diff.test.worse or diff.test.better:
        say(f"  {words.noise(diff.test)}")
    if diff.groups["broken"]:
        say(f"  For the evidence: tracegold diff {diff.before['run_id']} {diff.after['run_id']}")


def show_rot(flags: Sequence[rot.Flag]) -> None:
    for flag in flags:
        say(f"rot: {flag.worded()}.", "yellow")


def show(db: Database, diff: Diff) -> None:
    for side, run in (("from", diff.before), ("to  ", diff.after)):
        tally = timeline.tally(db, run)
        line = f"{side} {run['run_id']}  sha {words.sha(run['git_sha'])}  {tally['passed']}/{tally['cases']} pass"
        if tally["cases"]:
            line += f" ({tally['pass_rate']:.1%}, 95% interval {words.interval(tally['interval'])})"
        say(line if run["scope"] == "all" else f"{line}  [{run['scope']}]", bold=True)
    say(words.totals(diff) + (f"; {count(diff.left_out, 'case')} in only one selection" if diff.left_out else ""))
    for group, changes in diff.filled.items():
        say(f"\n{words.label(group)} ({len(changes):,})", COLOURS.get(group), bold=True)
        for change in changes:
            _show_change(db, group, change)
    say("\nwhat changed", bold=True)
    for line in words.causes(diff):
        say(f"  {line}")
        if line.startswith("commit:"):
            for commit in _first(compare.commits(diff), MOST_COMMITS, "commit"):
                say(f"    {one_line(commit, 110)}")
    say(f"\n{words.noise(diff.test)}")
    if (parent := diff.after["regrade_of"]) and parent != diff.before["run_id"]:
        say(f"The later run is a regrade. For its own effect: tracegold diff {parent} {diff.after['run_id']}")
    show_rot(rot.flags(db, diff.after, diff))


def _first(lines: list[str], most: int, noun: str) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"... and {count(len(lines) - most, 'more ' + noun)}"]


def _show_change(db: Database, group: str, change: Change) -> None:
    say(f"  {one_line(change.case_id)}", bold=True, end="  ")
    say(words.story(db, group, change))
    if change.after and change.after["status"] != "pass":
        say(f"    {one_line(words.explain(change.after), 2400)}")
    if group == "edited":
        say(f"    {words.edit(db, change)}")
    if group == "broken":
        before, after = evidence.telling(db, change.before), evidence.telling(db, change.after)
        if before and after:
            _show_answers(before, after)


def _show_answers(before: Row, after: Row) -> None:
    if calls(before) != calls(after):
        say(f"    tool calls before: {calls(before)}", "cyan")
        say(f"    tool calls after:  {calls(after)}", "cyan")
    else:
        say(f"    tool calls, before and after: {calls(after)}", "cyan")
        if before["tool_calls"] != after["tool_calls"]:
            say("    The tools got or returned something else: `tracegold show` has it in full.")
    lines = list(_changed_lines(words.answer_text(before), words.answer_text(after)))
    say("    answer:" if lines else "    answer: unchanged")
    for line in _first(lines, MOST_LINES, "line"):
        say(f"      {line}", {"-": "red", "+": "green"}.get(line[0]))


def calls(answer: Row) -> str:
    if answer["tool_calls"] is None:
        return "not reported"
    return (
        some([one_line(tool_call(call["name"], call["args"])) for call in answer["tool_calls"]], MOST_CALLS) or "none"
    )


def _lines(text: str) -> list[str]:
    """A long paragraph counts as one line a sentence."""
    return [part for line in text.splitlines() for part in (SENTENCE.findall(line) if line[LONG_LINE:] else [line])]


def _changed_lines(before: str, after: str) -> Iterator[str]:
    old, new = _lines(before), _lines(after)
    same = next((n for n, (one, other) in enumerate(zip_longest(old, new)) if one != other), 0)
    window = slice(max(same - 1, 0), same + MOST_COMPARED)
    for line in list(unified_diff(old[window], new[window], n=1))[3:]:  # After the two titles and the first @@.
        yield "..." if line.startswith("@@") else f"{line[0]} {line[1:]}"


def summary(diff: Diff) -> Row:
    """The case ids in each group, and the causes. It quotes no answer."""
    return {
        **{group: diff.ids(group) for group in compare.GROUPS},
        "changed": diff.changed,
        "changes": {name: move._asdict() for name, move in diff.moves.items()},
        "significant": diff.test.significant,
        "p_value": diff.test.p_value,
        "paired": diff.test._asdict() | {"in_words": words.noise(diff.test)},
    }


def as_json(db: Database, diff: Diff) -> Row:
    return summary(diff) | {
        "before": timeline.tally(db, diff.before),
        "after": timeline.tally(db, diff.after),
        "commits": compare.commits(diff),
        "rot": [flag._asdict() for flag in rot.flags(db, diff.after, diff)],
        "evidence": {
            change.case_id: {"before": _side(db, change.before), "after": _side(db, change.after)}
            for change in diff.groups["broken"]
        },
    }


def _side(db: Database, result: Row) -> Row:
    answer = evidence.telling(db, result) or {}
    own = {name: result[name] for name in ("run_id", "graded_by", "reason", "passes", "attempts")}
    return own | {name: answer.get(name) for name in ("output", "tool_calls")}
