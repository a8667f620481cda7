"""Post to the webhook and ping the heartbeat. Their URLs are secrets; a message has only ids, counts and step names."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from tracegold.config import NotifySettings
from tracegold.errors import Postponed, Unavailable
from tracegold.history.results import Result
from tracegold.project import Project
from tracegold.records import Record
from tracegold.util import files, jsontext, net
from tracegold.util.text import count, one_line, some

SECONDS = 10
TRIES = 3
MOST_IDS = 10


class RunTally(NamedTuple):
    """The results of a run of the whole set. Even an open run may have failures."""

    run_id: str
    git_sha: str
    results: list[Result]
    closed: bool

    def __str__(self) -> str:
        # The agent reports the commit, and could put anything there.
        commit = f" at {self.git_sha:.7}" if re.fullmatch(r"[0-9a-f]{7,64}", self.git_sha) else ""
        passed = sum(result.passed for result in self.results)
        return f"Run {self.run_id}{commit}: {passed}/{len(self.results)} pass" + ("" if self.closed else " so far")


class Alert(Record):
    """News that is no case's failure, such as a removed case. It is reported once."""

    headline: str
    detail: str


class NotifyState(Record):
    """What earlier nights have reported, and what they still have to."""

    failing: set[str] = set()
    incomplete: bool = False
    cases: dict[str, str] | None = None  # The last night's set: each case's hash, by id.
    unsent_alerts: list[Alert] = []
    unsent_failures: set[str] = set()

    @classmethod
    def load(cls, root: Path) -> "NotifyState":
        with suppress(OSError, ValueError):
            return cls.model_validate_json((files.private_dir(root) / "notified.json").read_bytes())
        return cls()

    def save(self, root: Path) -> None:
        files.write_atomically(files.private_dir(root) / "notified.json", self.model_dump_json().encode())


def compose(
    project: str, state: NotifyState, tallies: Sequence[RunTally], problems: Sequence[str]
) -> tuple[str | None, NotifyState]:
    """Word the message for these runs (oldest first), if there is news. Also return the state once it is delivered."""
    # An error says nothing about a case, so it neither starts a failure nor ends one.
    latest = {r.case_id: r for tally in tallies for r in tally.results if r.status != "error"}
    passing = {name for name, result in latest.items() if result.passed}
    present = {result.case_id for result in tallies[-1].results} if tallies else state.failing
    failing = {name for name, result in latest.items() if result.trips_gate}
    failing |= (state.failing & present) - latest.keys()
    new = failing - state.failing
    recovered = state.failing & passing
    # Failures that were never reported and are over: the webhook was down, or their batch came in late.
    missed = (state.unsent_failures | failures(tallies)) - failing - state.failing

    headlines = []
    if new:
        headlines.append(count(len(new), "new failure"))
    if recovered:
        headlines.append(f"{len(recovered)} recovered")
    if missed:
        headlines.append(count(len(missed), "earlier failure"))
    headlines += [alert.headline for alert in state.unsent_alerts]
    if problems:
        headlines.append("incomplete night")
    elif state.incomplete:
        headlines.append("recovered from an incomplete night")

    lines = [f"tracegold, {escape_for_chat(project)}: {', '.join(headlines)}", *map(str, tallies[-1:])]
    groups = {
        "Newly failing": new,
        "Passing again": recovered,
        "Failed on an earlier night": missed,
        "Still failing": failing - new,
    }
    lines += [f"{label}: {list_ids(ids)}" for label, ids in groups.items() if ids]
    lines += [alert.detail for alert in state.unsent_alerts]
    if problems:
        lines.append(f"Incomplete: {'; '.join(dict.fromkeys(problems))}. The journal says why.")
    delivered = NotifyState(failing=failing, incomplete=bool(problems), cases=state.cases)
    return "\n".join(lines) if headlines else None, delivered


def failures(tallies: Sequence[RunTally]) -> set[str]:
    return {result.case_id for tally in tallies for result in tally.results if result.trips_gate}


def list_ids(ids: Iterable[str]) -> str:
    return some([escape_for_chat(name) for name in sorted(ids)], MOST_IDS)


def escape_for_chat(text: str) -> str:
    """Escape text so that in Slack or Mattermost it cannot mention anyone, link anywhere or change the style."""
    # A zero-width space breaks up what has no escape.
    text = re.sub(r"(@|:(?=//)|\](?=\())", "\\1\u200b", escape(one_line(text, 80), quote=False))
    return text if re.fullmatch(r"[^\W_]+([-_. ][^\W_]+)*", text) else "`" + text.replace("`", "'") + "`"


def address(project: Project, name: str) -> str:
    """The `webhook` or `heartbeat` URL. Raises a Problem that does not repeat it."""
    url = project.env.expand(getattr(project.settings.notify, name))
    NotifySettings.read({name: url}, "[notify]")
    return url


async def post(project: Project, text: str) -> None:
    await _send("webhook", "POST", address(project, "webhook"), json={"text": jsontext.encodable(text)})


async def ping(project: Project) -> None:
    await _send("heartbeat", "GET", address(project, "heartbeat"), follow_redirects=True)


async def _send(name: str, method: str, url: str, **options: Any) -> None:
    """Send one request, with retries. An error quotes neither the reply nor httpx: either may repeat the URL."""
    error = ""

    async def attempt(tries: int) -> None:
        nonlocal error
        headers = {}
        retryable = True
        try:
            async with asyncio.timeout(SECONDS), net.client(url) as http, http.stream(method, url, **options) as reply:
                error = "" if reply.is_success else f"HTTP {reply.status_code}"
                headers = dict(reply.headers)
                retryable = reply.status_code == 429 or reply.is_server_error
        except TimeoutError:
            error = f"no reply within {SECONDS} s"
            retryable = False  # It may have arrived all the same.
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as cause:
            error = type(cause).__name__
        if retryable and tries < TRIES:
            raise net.TryAgain(headers)

    with suppress(Postponed):
        await net.with_retries(name, attempt)
    if error:
        raise Unavailable(f"not delivered ({error}). Check [notify] {name}.")
