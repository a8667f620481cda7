"""A diff for a pull request. It is read by other eyes, so it quotes the cases, which are in git, and never an answer,
a tool's arguments or a judge's reason."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from tracegold.history.diff_report import ChangedCase, DiffReport
from tracegold.history.rows import AnswerRow, StoredTurn
from tracegold.util.text import count, one_line
from tracegold.views import answer, words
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


def lines(report: DiffReport) -> Iterator[str]:
    diff = report.diff
    yield f"### tracegold: {words.totals(diff)}"
    yield "\n| | Run | Commit | Pass | Errors | 95% interval |\n|---|---|---|--:|--:|--:|"
    for side, tally in (("Before", report.before), ("After", report.after)):
        names = " | ".join(code(text).replace("|", r"\|") for text in (tally.run.run_id, words.sha(tally.run.git_sha)))
        rate = f"{tally.passed}/{tally.cases} ({words.percent(tally.pass_rate)})"
        yield f"| {side} | {names} | {rate} | {tally.errors} | {words.interval(tally.interval)} |"
    bills = report.before.agent_bill, report.after.agent_bill
    if any(bill.cost is not None for bill in bills):
        yield f"\nThe agent's cost before: {words.agent_cost(bills[0])}. After: {words.agent_cost(bills[1])}."
    yield f"\n{words.difference(diff)}"
    yield from groups(report, "diff")
    yield "\n#### What changed\n"
    for cause in words.causes(diff, code):
        yield f"- {cause.text}"
        if cause.is_commit:
            yield from (f"  - {code(commit)}" for commit in report.commits[:MOST_COMMITS])
    if report.rot:
        yield "\n#### Golden-set rot\n"
        yield from (f"- {flag.worded(code)}." for flag in report.rot[:MOST_LISTED])


def groups(report: DiffReport, command: str) -> Iterator[str]:
    for group, cases in report.groups.items():
        yield f"\n#### {words.label(group).capitalize()} ({len(cases):,})\n"
        for case in cases[:MOST_LISTED]:
            known = " (known failing)" if case.after and case.after.known_failing else ""
            yield f"- {code(case.case_id)}: {words.story(case, code)}{known}"
            yield from (f"  - {line}" for line in _details(case))
        if rest := cases[MOST_LISTED:]:
            yield f"- and {len(rest):,} more: see `tracegold {command}`"


def _details(case: ChangedCase) -> Iterator[str]:
    if case.group == "edited":
        yield words.edit(case)
    if not case.attempt_after:
        return
    for check in case.attempt_after.failures[:3]:
        quotable = check.name in QUOTABLE and check.detail
        yield f"failed {code(check.name)}" + (f": {code(check.detail)}" if quotable else "")
    if case.attempt_before:
        before = case.attempt_before.answer
        after = case.attempt_after.answer
        if changed := answer.first_changed_turn(before, after):
            number, old, new = changed
            yield f"turn {number} tools before: {_tools(old)}; after: {_tools(new)}"
        yield f"tools before: {_tools(before)}; after: {_tools(after)}"
        yield f"answer: {_how_changed(answer.text(before), answer.text(after))}"


def _tools(stored: AnswerRow | StoredTurn) -> str:
    if not stored.tool_calls:
        return "not reported" if stored.tool_calls is None else "none"
    return code(", ".join(call.name for call in stored.tool_calls))


def _how_changed(before: str, after: str) -> str:
    if before == after:
        return "unchanged"
    old = before.split()
    new = after.split()
    shared = SequenceMatcher(None, old, new).quick_ratio()
    return f"changed from {count(len(old), 'word')} to {len(new):,}, {shared:.0%} in common"
