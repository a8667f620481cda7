"""A diff for a pull request. It is read by other eyes, so it quotes the cases, which are in git, and never an answer,
a tool's arguments or a judge's reason."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from tracegold.history import compare, evidence, rot, timeline
from tracegold.history.compare import Change, Diff
from tracegold.history.db import Database
from tracegold.history.timeline import Row
from tracegold.util.text import count, one_line
from tracegold.views import words
from tracegold.views.diff import MOST_COMMITS
from tracegold.views.terminal import plain

# The checks whose details are worded from the case alone. The others may quote the answer.
QUOTABLE = {"must_call", "must_not_call", "max_tool_calls", "must_include", "must_not_include", "must_match"}
QUOTABLE |= {"must_include_any", "must_cite", "max_seconds", "rubric"}
MOST_LISTED = 25  # In each group. GitHub refuses a comment past 65,536 characters.


def code(text: str) -> str:
    """A code span that its text cannot leave, and inside which no link, mention or tag is live."""
    text = plain(one_line(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def lines(db: Database, diff: Diff) -> Iterator[str]:
    yield f"### tracegold: {words.totals(diff)}"
    yield "\n| | Run | Commit | Pass | Errors | 95% interval |\n|---|---|---|--:|--:|--:|"
    for side, run in (("Before", diff.before), ("After", diff.after)):
        tally = timeline.tally(db, run)
        names = " | ".join(code(text).replace("|", r"\|") for text in (run["run_id"], words.sha(run["git_sha"])))
        rate = f"{tally['passed']}/{tally['cases']} ({tally['pass_rate'] or 0:.1%})"
        yield f"| {side} | {names} | {rate} | {tally['errors']} | {words.interval(tally['interval'] or (0, 1))} |"
    yield f"\n{words.noise(diff.test)}"
    for group, changes in diff.filled.items():
        yield f"\n#### {words.label(group).capitalize()} ({len(changes):,})\n"
        for change in changes[:MOST_LISTED]:
            known = " (known failing)" if change.after.get("known_failing") else ""
            yield f"- {code(change.case_id)}: {words.story(db, group, change, code)}{known}"
            yield from (f"  - {line}" for line in _details(db, group, change))
        if rest := changes[MOST_LISTED:]:
            yield f"- and {len(rest):,} more: see `tracegold diff`"
    yield "\n#### What changed\n"
    for line in words.causes(diff, code):
        yield f"- {line}"
        if line.startswith("commit:"):
            yield from (f"  - {code(commit)}" for commit in compare.commits(diff)[:MOST_COMMITS])
    if flags := rot.flags(db, diff.after, diff):
        yield "\n#### Golden-set rot\n"
        yield from (f"- {flag.worded(code)}." for flag in flags[:MOST_LISTED])


def _details(db: Database, group: str, change: Change) -> Iterator[str]:
    if group == "edited":
        yield words.edit(db, change)
    if group != "broken" or not (after := evidence.telling(db, change.after)):
        return
    for fault in evidence.faults(after)[:3]:
        quotable = fault["name"] in QUOTABLE and fault["detail"]
        yield f"failed {code(fault['name'])}" + (f": {code(fault['detail'])}" if quotable else "")
    if before := evidence.telling(db, change.before):
        yield f"tools before: {_tools(before)}; after: {_tools(after)}"
        yield f"answer: {_how_changed(words.answer_text(before), words.answer_text(after))}"


def _tools(answer: Row) -> str:
    if not answer["tool_calls"]:
        return "not reported" if answer["tool_calls"] is None else "none"
    return code(", ".join(call["name"] for call in answer["tool_calls"]))


def _how_changed(before: str, after: str) -> str:
    if before == after:
        return "unchanged"
    old, new = before.split(), after.split()
    shared = SequenceMatcher(None, old, new).quick_ratio()
    return f"changed from {count(len(old), 'word')} to {len(new):,}, {shared:.0%} in common"
