"""A diff in the terminal, in short or in full, and as JSON."""

import re
from collections.abc import Iterator
from difflib import unified_diff
from itertools import zip_longest
from typing import Any

from tracegold.history import compare
from tracegold.history.compare import Diff
from tracegold.history.diff_report import ChangedCase, DiffReport
from tracegold.history.evidence import Attempt
from tracegold.history.rows import AnswerRow, ResultRow
from tracegold.history.timeline import Tally
from tracegold.util.text import count, one_line, some
from tracegold.views import answer, reasons, words
from tracegold.views.terminal import say
from tracegold.views.trend import show_rot, tally_as_json

COLOURS = {"broken": "red", "still_failing": "red", "flaky": "magenta", "errored": "yellow", "fixed": "green"}
MOST_NAMED = 8  # In the short form.
MOST_COMMITS = 10
MOST_LINES = 16  # Of one answer's change.
LONG_LINE = 300
SENTENCE = re.compile(rf".{{1,{LONG_LINE}}}?(?:[.!?] |$)|.{{{LONG_LINE}}}")
MOST_COMPARED = 1000  # Lines. difflib is quadratic at worst.


def show_short(diff: Diff) -> None:
    say(f"since run {one_line(diff.before.run_id)}: {words.totals(diff)}", bold=True)
    for group in diff.filled:
        say(f"  {words.label(group)}: {some(diff.ids(group), MOST_NAMED)}", COLOURS.get(group))
    if diff.moves or diff.filled.keys() - {"still_failing"}:
        say(f"  what changed: {'; '.join(cause.text for cause in words.causes(diff))}")
    if diff.test.significant:  # Otherwise it adds nothing to the gate's word, which rests on more than two runs.
        say(f"  {words.noise(diff.test)}")
    if diff.groups["broken"]:
        say(f"  For the evidence: tracegold diff {diff.before.run_id} {diff.after.run_id}")


def show(report: DiffReport) -> None:
    diff = report.diff
    _show_run("from", report.before)
    _show_run("to  ", report.after)
    say(words.totals(diff) + (f"; {count(diff.left_out, 'case')} in only one selection" if diff.left_out else ""))
    show_groups(report)
    say("\nwhat changed", bold=True)
    for cause in words.causes(diff):
        say(f"  {cause.text}")
        if cause.is_commit:
            for commit in _first(report.commits, MOST_COMMITS, "commit"):
                say(f"    {one_line(commit, 110)}")
    say(f"\n{words.difference(diff)}")
    parent = diff.after.regrade_of
    if parent and parent != diff.before.run_id:
        say(f"The later run is a regrade. For its own effect: tracegold diff {parent} {diff.after.run_id}")
    show_rot(report.rot)


def show_groups(report: DiffReport) -> None:
    for group, cases in report.groups.items():
        say(f"\n{words.label(group)} ({len(cases):,})", COLOURS.get(group), bold=True)
        for case in cases:
            _show_case(case)


def _show_run(side: str, tally: Tally) -> None:
    run = tally.run
    line = f"{side} {run.run_id}  sha {words.sha(run.git_sha)}  {tally.passed}/{tally.cases} pass"
    if tally.cases:
        line += f" ({words.percent(tally.pass_rate)}, 95% interval {words.interval(tally.interval)})"
    if tally.agent_bill.cost is not None:
        line += f"  agent {words.agent_cost(tally.agent_bill)}"
    say(line if run.scope == "all" else f"{line}  [{run.scope}]", bold=True)


def _first(lines: list[str], most: int, noun: str) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"... and {count(len(lines) - most, 'more ' + noun)}"]


def _show_case(case: ChangedCase) -> None:
    say(f"  {one_line(case.case_id)}", bold=True, end="  ")
    say(words.story(case))
    if case.after and case.after.outcome != "pass":
        say(f"    {one_line(words.explain(reasons.printable(case.after, case.after.run_id)), 2400)}")
    if case.group == "edited":
        say(f"    {words.edit(case)}")
    if case.attempt_before and case.attempt_after:
        _show_answers(case.attempt_before.answer, case.attempt_after.answer)


def _show_answers(before: AnswerRow, after: AnswerRow) -> None:
    if changed := answer.first_changed_turn(before, after):
        number, old, new = changed
        say(f"    turn {number} calls before: {answer.call_line(old)}", "cyan")
        say(f"    turn {number} calls after:  {answer.call_line(new)}", "cyan")
    old_calls = answer.call_line(before)
    new_calls = answer.call_line(after)
    if old_calls != new_calls:
        say(f"    tool calls before: {old_calls}", "cyan")
        say(f"    tool calls after:  {new_calls}", "cyan")
    else:
        say(f"    tool calls, before and after: {new_calls}", "cyan")
        if before.tool_calls != after.tool_calls:
            say("    The tools got or returned something else: `tracegold show` has it in full.")
    lines = list(_changed_lines(answer.text(before), answer.text(after)))
    say("    answer:" if lines else "    answer: unchanged")
    for line in _first(lines, MOST_LINES, "line"):
        say(f"      {line}", {"-": "red", "+": "green"}.get(line[0]))


def _lines(text: str) -> list[str]:
    """Split a text into lines, and a long paragraph into sentences."""
    return [part for line in text.splitlines() for part in (SENTENCE.findall(line) if line[LONG_LINE:] else [line])]


def _changed_lines(before: str, after: str) -> Iterator[str]:
    old = _lines(before)
    new = _lines(after)
    same = next((n for n, (one, other) in enumerate(zip_longest(old, new)) if one != other), 0)
    window = slice(max(same - 1, 0), same + MOST_COMPARED)
    for line in list(unified_diff(old[window], new[window], n=1))[3:]:  # After the two titles and the first @@.
        yield "..." if line.startswith("@@") else f"{line[0]} {line[1:]}"


def summary(diff: Diff) -> dict[str, Any]:
    """The case ids in each group, and the causes. It quotes no answer."""
    return {
        **{group: diff.ids(group) for group in compare.GROUPS},
        "set_worse": bool(diff.after.set_worse),
        "changed": diff.changed,
        "changes": {name: move._asdict() for name, move in diff.moves.items()},
        "significant": diff.test.significant,
        "p_value": diff.test.p_value,
        "paired": diff.test._asdict() | {"in_words": words.difference(diff)},
    }


def as_json(report: DiffReport) -> dict[str, Any]:
    return summary(report.diff) | {
        "before": tally_as_json(report.before),
        "after": tally_as_json(report.after),
        "commits": report.commits,
        "rot": [flag._asdict() for flag in report.rot],
        "evidence": {
            case.case_id: {
                "before": _side(case.before, case.attempt_before),
                "after": _side(case.after, case.attempt_after),
            }
            for case in report.groups.get("broken", []) + [c for c in report.groups.get("fixed", []) if c.attempt_after]
            if case.before and case.after
        },
    }


def _side(result: ResultRow, attempt: Attempt | None) -> dict[str, Any]:
    own = {name: getattr(result, name) for name in ("run_id", "graded_by", "reason", "outcome", "passes", "attempts")}
    stored = attempt.answer.as_json() if attempt else {}
    return own | {name: stored.get(name) for name in ("output", "tool_calls")}
