"""Telling people about a night. The addresses are secrets, and a message holds only case ids, counts and step names."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from tracegold import files, jsontext, net, terminal
from tracegold.config import Notify
from tracegold.environment import expand
from tracegold.errors import Postponed, Unavailable
from tracegold.history.results import Result
from tracegold.records import Record

SECONDS = 10
TRIES = 3
MOST_IDS = 10


class Tally(NamedTuple):
    """A run of the whole set. Even an open one may have failures, from the free checks."""

    run_id: str
    git_sha: str
    results: list[Result]
    closed: bool

    def __str__(self) -> str:
        # The agent reports the commit, and could put anything there.
        commit = f" at {self.git_sha:.7}" if re.fullmatch(r"[0-9a-f]{7,64}", self.git_sha) else ""
        passed = sum(result.passed for result in self.results)
        return f"Run {self.run_id}{commit}: {passed}/{len(self.results)} pass" + ("" if self.closed else " so far")


class Told(Record):
    """What people know so far. It moves on only once a message is delivered, so the next night repeats a lost one."""

    failing: set[str] = set()
    incomplete: bool = False

    @classmethod
    def load(cls, root: Path) -> "Told":
        with suppress(OSError, ValueError):
            return cls.model_validate_json((files.private_dir(root) / "notified.json").read_bytes())
        return cls()

    def save(self, root: Path) -> None:
        files.write_atomically(files.private_dir(root) / "notified.json", self.model_dump_json().encode())


def news(project: str, told: Told, tallies: Sequence[Tally], troubles: Sequence[str]) -> tuple[str | None, Told]:
    """The message that these runs (oldest first) and troubles call for, if any, and what people know after it."""
    # An error says nothing about a case, so it neither starts a failure nor ends one.
    latest = {r.case_id: r for tally in tallies for r in tally.results if r.status != "error"}
    present = {result.case_id for result in tallies[-1].results} if tallies else told.failing
    failing = {name for name, result in latest.items() if result.status == "fail" and not result.known_failing}
    failing |= (told.failing & present) - latest.keys()
    new, mended = failing - told.failing, {name for name in told.failing & latest.keys() if latest[name].passed}
    headlines = _headlines(len(new), len(mended), bool(troubles), told.incomplete)
    lines = [f"tracegold, {inert(project)}: {', '.join(headlines)}", *map(str, tallies[-1:])]
    for label, ids in [("Newly failing", new), ("Passing again", mended), ("Still failing", failing - new)]:
        if ids:
            lines.append(f"{label}: {terminal.some([inert(name) for name in sorted(ids)], MOST_IDS)}")
    if troubles:
        lines.append(f"Incomplete: {'; '.join(dict.fromkeys(troubles))}. The journal says why.")
    return "\n".join(lines) if headlines else None, Told(failing=failing, incomplete=bool(troubles))


def _headlines(new: int, mended: int, incomplete: bool, was_incomplete: bool) -> list[str]:
    headlines = []
    if new:
        headlines.append(terminal.count(new, "new failure"))
    if mended:
        headlines.append(f"{mended} recovered")
    if incomplete or was_incomplete:
        headlines.append("incomplete night" if incomplete else "recovered from an incomplete night")
    return headlines


def inert(text: str) -> str:
    """Text that cannot mention anyone, link anywhere or change the message's style, in Slack and its look-alikes."""
    # A zero-width space breaks up what has no escape.
    text = re.sub(r"(@|:(?=//)|\](?=\())", "\\1\u200b", escape(terminal.one_line(text, 80), quote=False))
    return text if re.fullmatch(r"[^\W_]+([-_. ][^\W_]+)*", text) else "`" + text.replace("`", "'") + "`"


def address(settings: Notify, name: str) -> str:
    """The `webhook` or `heartbeat` URL. Raises a Problem that does not repeat it."""
    url = expand(getattr(settings, name))
    Notify.read({name: url}, "[notify]")
    return url


async def post(settings: Notify, text: str) -> None:
    await _send("webhook", "POST", address(settings, "webhook"), json={"text": jsontext.encodable(text)})


async def ping(settings: Notify) -> None:
    await _send("heartbeat", "GET", address(settings, "heartbeat"), follow_redirects=True)


async def _send(name: str, method: str, url: str, **options: Any) -> None:
    """Neither the reply nor the library's error is quoted: either may repeat the address."""
    for tries in count(1):
        headers, passing = {}, True
        try:
            async with asyncio.timeout(SECONDS), net.client(url) as http, http.stream(method, url, **options) as reply:
                if reply.is_success:
                    return
                fault, headers = f"HTTP {reply.status_code}", dict(reply.headers)
                passing = reply.status_code == 429 or reply.is_server_error
        except TimeoutError:
            fault, passing = f"no reply within {SECONDS} s", False  # It may have arrived all the same.
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            fault = type(error).__name__
        if passing and tries < TRIES:
            with suppress(Postponed):
                await net.pause(name, tries - 1, headers)
                continue
        raise Unavailable(f"not delivered ({fault}). Check [notify] {name}.")
