"""Post to the webhook and ping the heartbeat. Their URLs are secrets."""

import asyncio
import re
from contextlib import suppress
from html import escape
from typing import Any

import httpx

from tracegold.config import NotifySettings
from tracegold.errors import Postponed, Unavailable
from tracegold.project import Project
from tracegold.util import jsontext, net
from tracegold.util.text import one_line

SECONDS = 10
TRIES = 3
DISCORD = re.compile(r"^(https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/\d+/[\w-]+)/?(?=\?|$)")


def address(project: Project, name: str) -> str:
    """The `webhook` or `heartbeat` URL. Raises a Problem that does not repeat it."""
    url = project.env.expand(getattr(project.settings.notify, name))
    NotifySettings.read({name: url}, "[notify]")
    return DISCORD.sub(r"\1/slack", url)  # Discord takes Slack's format only there.


async def post(project: Project, text: str) -> None:
    await _send(project, "webhook", "POST", address(project, "webhook"), json={"text": jsontext.encodable(text)})


async def ping(project: Project) -> None:
    await _send(project, "heartbeat", "GET", address(project, "heartbeat"), follow_redirects=True)


async def _send(project: Project, name: str, method: str, url: str, **options: Any) -> None:
    """Send one request, with retries. An error quotes neither the reply nor httpx: either may repeat the URL."""
    error = ""

    async def attempt(tries: int) -> None:
        nonlocal error
        headers = {}
        retryable = True
        try:
            async with (
                asyncio.timeout(SECONDS),
                net.client(url, project.env) as http,
                http.stream(method, url, **options) as reply,
            ):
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


def escape_for_chat(text: str) -> str:
    """Escape text so that in a chat it cannot mention anyone, link anywhere, change the style or reorder the line."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in one_line(text, 80))
    # A zero-width space breaks up what has no escape.
    text = re.sub(r"(@|:(?=//)|\](?=\())", "\\1\u200b", escape(text, quote=False))
    return text if re.fullmatch(r"[^\W_]+([-_. ][^\W_]+)*", text) else "`" + text.replace("`", "'") + "`"
