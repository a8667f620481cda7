"""What `doctor` prints."""

from collections.abc import AsyncIterator

from tracegold.ops.doctor import Finding
from tracegold.util.text import count
from tracegold.views.terminal import say, say_json

COLOURS = {"ok": "green", "skip": None, "warn": "yellow", "fail": "red"}
WIDTH = 13


async def show(findings: AsyncIterator[Finding], *, as_json: bool) -> list[Finding]:
    """Print each finding as it comes, or with `as_json` all of them at the end. Returns them."""
    seen = []
    async for finding in findings:
        seen.append(finding)
        if not as_json:
            say(f"{finding.status:5}", COLOURS[finding.status], end=" ")
            say(f"{finding.check:{WIDTH}} " + finding.detail.replace("\n", "\n" + " " * (WIDTH + 7)))
    if as_json:
        say_json([finding._asdict() for finding in seen])
    else:
        statuses = [finding.status for finding in seen]
        say(f"\n{count(statuses.count('fail'), 'fault')}, {count(statuses.count('warn'), 'warning')}", bold=True)
    return seen
