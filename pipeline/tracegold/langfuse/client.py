"""Requests to Langfuse: one at a time, paced, retried, and every refusal put into words."""

import asyncio
import json
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import httpx

from tracegold import jsontext, net
from tracegold.config import Config
from tracegold.environment import env
from tracegold.errors import CallFailed, Problem, Unavailable
from tracegold.langfuse.links import site

MAX_PAGE_BYTES = 24 * 2**20
RATE = 100.0  # Requests a second, at most.
SLOW = 2  # Seconds. After a reply this slow, the server gets as long again to itself.
LONGEST_REST = 10
TIMEOUT = 35  # Langfuse gives up on a query after 30 seconds, and says so.
MAX_SILENCES = 3
TRIES = 4
BUSY_TRIES = 7
WHERE = "Check LANGFUSE_BASE_URL: it is the address of Langfuse's start page."


class Down(Unavailable):
    """No usable reply, after several tries."""


class Absent(Unavailable):
    """The server has no such endpoint or record."""


class Rejected(Unavailable):
    """The server does not accept this request."""


class TooMuch(Unavailable):
    """The request asks for more than the server or we can handle at once. A smaller one may work."""


class TooLarge(TooMuch):
    """Past one of our own limits, which no later try will change."""


REFUSALS: dict[int, tuple[type[Unavailable], str]] = {
    **dict.fromkeys([401, 403], (Unavailable, "Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to a project's keys.")),
    **dict.fromkeys([404, 405, 410, 501], (Absent, WHERE)),
    **dict.fromkeys([413, 414, 422, 431, 504], (TooMuch, "Try again when the server is less busy.")),
}


class Access(NamedTuple):
    url: str
    public_key: str
    secret_key: str


def access(config: Config) -> Access:
    """The server and its keys, or a Problem that names what is not set. It sends nothing."""
    if not config.langfuse.base_url:
        raise Problem("no Langfuse to ask: set LANGFUSE_BASE_URL, like http://127.0.0.1:3000. There is no default.")
    keys = {kind: env(f"LANGFUSE_{kind}_KEY", f"LF_{kind}_KEY") or "" for kind in ("PUBLIC", "SECRET")}
    if missing := [f"LANGFUSE_{kind}_KEY" for kind, key in keys.items() if not key]:
        raise Problem(f"set {' and '.join(missing)}, in the environment or .env. See your Langfuse project's settings.")
    return Access(site(net.resolve(config.langfuse.base_url, "langfuse.base_url")), keys["PUBLIC"], keys["SECRET"])


class Client:
    def __init__(self, config: Config, http: httpx.AsyncClient, url: str, rate: float) -> None:
        self.config, self.http, self.url = config, http, url
        self.gap = 1 / rate
        self.not_before = 0.0
        self.received = 0  # Bytes so far.
        self.answered = False
        self.silences = 0  # Timeouts in a row.

    async def get(self, path: str, **query: Any) -> dict[str, Any]:
        """Parameters that are None or empty are left out."""
        return await self.send("GET", path, params={key: value for key, value in query.items() if value})

    async def rows(self, path: str, **query: Any) -> tuple[list[Any], dict[str, Any]]:
        """One page of a listing, and what the server says about the rest."""
        page = await self.get(path, **query)
        if not isinstance(page.get("data"), list):
            raise Unavailable(f"{self.url} answered {path} with JSON that is not Langfuse's. {WHERE}")
        return page["data"], page["meta"] if isinstance(page.get("meta"), dict) else {}

    async def pages(self, path: str, **query: Any) -> AsyncGenerator[tuple[list[Any], dict[str, Any]]]:
        """Every page of a listing, by number if `page` is given and else by cursor."""
        cursors = set()
        while True:
            rows, meta = await self.rows(path, **query)
            yield rows, meta
            if "page" in query:
                pages = meta.get("totalPages")
                is_last = query["page"] >= pages if isinstance(pages, int) else len(rows) < query["limit"]
                if is_last or not rows:
                    return
                query["page"] += 1
            elif not (cursor := meta.get("cursor")):  # Only this ends a listing: an empty page does not.
                return
            elif str(cursor) in cursors:
                raise Unavailable(f"{self.url} sends the same page of {path} again and again. Check its proxy's cache.")
            else:
                cursors.add(str(cursor))
                query["cursor"] = cursor

    async def send(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Everything that we send is safe to send twice."""
        tries = 0
        while True:
            tries += 1
            try:
                reply, body = await self._exchange(method, path, options)
            except (httpx.HTTPError, zlib.error) as error:
                if tries == TRIES:
                    why = str(error) or type(error).__name__
                    raise Down(f"cannot reach Langfuse at {self.url}: {why}. Is it up? {WHERE}") from None
                await net.pause("Langfuse", tries - 1)
                continue
            status = reply.status_code
            passing = status in (408, 429) or (status >= 500 and status not in REFUSALS)
            if not passing:
                return self._understood(path, reply, body)
            if tries >= (BUSY_TRIES if status == 429 else TRIES):
                raise Down(f"{self._refusal(path, reply, body)} It did so {tries} times. Try again later.")
            await net.pause("Langfuse", tries - 1, reply.headers)

    async def _exchange(self, method: str, path: str, options: dict[str, Any]) -> tuple[httpx.Response, bytes]:
        await asyncio.sleep(max(self.not_before - time.monotonic(), 0))
        began, worked = time.monotonic(), time.process_time()
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                self.http.stream(method, f"{self.url}/api/public{path}", **options) as reply,
            ):
                body = await net.read(reply, MAX_PAGE_BYTES)
        except TimeoutError:
            self.silences += 1
            kind = TooMuch if self.answered and self.silences < MAX_SILENCES else Down
            raise kind(f"Langfuse at {self.url} gave no reply to {path} in {TIMEOUT} s. Try again later.") from None
        except CallFailed as error:
            raise TooLarge(f"Langfuse at {self.url} sent a {error}.") from None
        finally:
            waited = time.monotonic() - began - (time.process_time() - worked)
            rest = min(waited, LONGEST_REST) if waited > SLOW else 0
            self.not_before = max(began + self.gap, time.monotonic() + rest)
        self.received, self.answered, self.silences = self.received + len(body), True, 0
        return reply, body

    def _understood(self, path: str, reply: httpx.Response, body: bytes) -> dict[str, Any]:
        if reply.is_redirect:
            target = net.public(reply.headers.get("location", ""))
            raise Unavailable(f"{self.url} redirects {path} to {target}. {WHERE} A sign-in proxy must let /api by.")
        if not reply.is_success:
            kind, remedy = REFUSALS.get(reply.status_code, (Rejected, "Check the server's log and version."))
            raise kind(f"{self._refusal(path, reply, body)} {remedy}")
        try:
            value = json.loads(body.decode(errors="replace"), parse_constant=str)
        except RecursionError:
            raise TooLarge(f"Langfuse at {self.url} sent JSON that is nested too deeply to read.") from None
        except ValueError:
            value = None
        if not isinstance(value, dict):
            what = "an HTML page" if body.lstrip().startswith(b"<") else "something other than Langfuse's JSON"
            raise Unavailable(f"{self.url} answered {path} with {what}. {WHERE} A sign-in proxy must let /api by.")
        return value

    def _refusal(self, path: str, reply: httpx.Response, body: bytes) -> str:
        said: Any = body.decode(errors="replace")
        with suppress(ValueError):
            said = jsontext.loads(said)
        match said:  # Langfuse's `error` is only the name of a class, or a list of what did not validate.
            case {"message": message, "error": [{"message": detail}, *_]}:
                said = f"{message}: {detail}"
            case {"message": message}:
                said = message
        words = net.complaint(self.config.scrub(said)).rstrip(".") or reply.reason_phrase
        did = "refused the keys" if reply.status_code in (401, 403) else f"answered {path}"
        return f"Langfuse at {self.url} {did} with HTTP {reply.status_code} ({words})."


@asynccontextmanager
async def connect(config: Config, rate: float = RATE) -> AsyncIterator[Client]:
    server = access(config)
    login = server.public_key, server.secret_key
    async with net.client(server.url, auth=login, headers={"accept-encoding": "gzip"}) as http:
        yield Client(config, http, server.url, rate)
