"""Prints the result of `lint`."""

from tracegold.cases.lint import LintSummary
from tracegold.util.text import count, one_line
from tracegold.views.terminal import say, say_json, warn


def show_lint(summary: LintSummary, *, as_json: bool) -> None:
    if as_json:
        say_json(summary._asdict())
        return
    for line in summary.warnings:
        warn(line)
    tags = ", ".join(f"{one_line(tag)} ({number})" for tag, number in summary.tags.most_common())
    say(f"{count(summary.cases, 'case')} valid, {summary.judged} with a rubric" + (f"; tags: {tags}" if tags else ""))
