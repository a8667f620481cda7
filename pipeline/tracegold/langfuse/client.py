"""The HTTP client for Langfuse: one request at a time, rate-limited and retried, with an error for each refusal."""

import asyncio
import json
import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import httpx

from tracegold.errors import CallFailed, Problem, Unavailable
from tracegold.langfuse.links import site
from tracegold.project import Project
from tracegold.util import jsontext, net

MAX_PAGE_BYTES = 24 * 2**20
RATE = 100.0  # Requests a second, at most.
SLOW = 2  # Seconds. After a reply this slow, the server gets as long again to itself.
LONGEST_REST = 10
TIMEOUT = 35  # Langfuse gives up on a query after 30 seconds, and says so.
MAX_TIMEOUTS = 3  # In a row. Fewer may mean a heavy query; this many, a server that is down.
TRIES = 4
BUSY_TRIES = 7
CHECK_URL = "Check LANGFUSE_BASE_URL: it is the address of Langfuse's start page."


class Unreachable(Unavailable):
    """No usable reply, after several tries."""


class NotFound(Unavailable):
    """The server has no such endpoint or record."""


class BadRequest(Unavailable):
    """The server does not accept this request."""


class Overloaded(Unavailable):
    """The request asks for more than the server or we can handle at once. A smaller one may work."""


class TooLarge(Overloaded):
    """Past one of our own limits, which no later try will change."""


class TraceTooLarge(TooLarge):
    """One trace is past our limit, however small the pages that it comes in."""


REFUSALS: dict[int, tuple[type[Unavailable], str]] = {
    **dict.fromkeys([401, 403], (Unavailable, "Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to a project's keys.")),
    **dict.fromkeys([404, 405, 410, 501], (NotFound, CHECK_URL)),
    **dict.fromkeys([413, 414, 422, 431, 504], (Overloaded, "Try again when the server is less busy.")),
}


class Credentials(NamedTuple):
    url: str
    public_key: str
    secret_key: str


def access(project: Project) -> Credentials:
    """The server's address and keys. Raises a Problem that names what is not set, and sends nothing."""
    if not project.settings.langfuse.base_url:
        raise Problem("no Langfuse to ask: set LANGFUSE_BASE_URL, like http://127.0.0.1:3000. There is no default.")
    keys = {kind: project.env.first(f"LANGFUSE_{kind}_KEY", f"LF_{kind}_KEY") or "" for kind in ("PUBLIC", "SECRET")}
    missing = [f"LANGFUSE_{kind}_KEY" for kind, key in keys.items() if not key]
    if missing:
        raise Problem(f"set {' and '.join(missing)}, in the environment or .env. See your Langfuse project's settings.")
    url = site(net.resolve(project.settings.langfuse.base_url, "langfuse.base_url", project.env.expand))
    return Credentials(url, keys["PUBLIC"], keys["SECRET"])


class Client:
    """A connection to one Langfuse project. Paths are under `/api/public`."""

    def __init__(self, project: Project, http: httpx.AsyncClient, url: str, rate: float) -> None:
        self.project = project
        self.url = url
        self.bytes_received = 0
        self._http = http
        self._interval = 1 / rate
        self._not_before = 0.0
        self._has_answered = False
        self._timeouts = 0

    @cached_property
    def fingerprint(self) -> str:
        """Tells this server and project from others."""
        return jsontext.digest([self.url, access(self.project).public_key])

    async def get(self, path: str, **query: Any) -> dict[str, Any]:
        """GET a JSON object. Parameters that are None or empty are left out."""
        return await self.send("GET", path, params={key: value for key, value in query.items() if value})

    async def rows(self, path: str, **query: Any) -> tuple[list[Any], dict[str, Any]]:
        """One page of a listing, and what the server says about the rest."""
        page = await self.get(path, **query)
        if not isinstance(page.get("data"), list):
            raise Unavailable(f"{self.url} answered {path} with JSON that is not Langfuse's. {CHECK_URL}")
        meta = page["meta"] if isinstance(page.get("meta"), dict) else {}
        return page["data"], meta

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
                continue
            cursor = meta.get("cursor")
            if not cursor:  # Only this ends a listing: an empty page does not.
                return
            if str(cursor) in cursors:
                raise Unavailable(f"{self.url} sends the same page of {path} again and again. Check its proxy's cache.")
            cursors.add(str(cursor))
            query["cursor"] = cursor

    async def send(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Send a request and return its JSON. Temporary failures are retried, so it must be safe to send twice."""

        async def attempt(tries: int) -> dict[str, Any]:
            try:
                reply, body = await self._exchange(method, path, options)
            except (httpx.HTTPError, zlib.error) as error:
                if tries < TRIES:
                    raise net.TryAgain from None
                why = str(error) or type(error).__name__
                raise Unreachable(f"cannot reach Langfuse at {self.url}: {why}. Is it up? {CHECK_URL}") from None
            status = reply.status_code
            is_temporary = status in (408, 429) or (status >= 500 and status not in REFUSALS)
            if not is_temporary:
                return self._parse(path, reply, body)
            if tries < (BUSY_TRIES if status == 429 else TRIES):
                raise net.TryAgain(reply.headers)
            raise Unreachable(f"{self._describe_refusal(path, reply, body)} It did so {tries} times. Try again later.")

        return await net.with_retries("Langfuse", attempt)

    async def _exchange(self, method: str, path: str, options: dict[str, Any]) -> tuple[httpx.Response, bytes]:
        """Make one attempt, no sooner than the rate limit allows."""
        await asyncio.sleep(max(self._not_before - time.monotonic(), 0))
        began = time.monotonic()
        cpu_before = time.process_time()
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                self._http.stream(method, f"{self.url}/api/public{path}", **options) as reply,
            ):
                body = await net.read(reply, MAX_PAGE_BYTES)
        except TimeoutError:
            self._timeouts += 1
            kind = Overloaded if self._has_answered and self._timeouts < MAX_TIMEOUTS else Unreachable
            raise kind(f"Langfuse at {self.url} gave no reply to {path} in {TIMEOUT} s. Try again later.") from None
        except CallFailed as error:
            raise TooLarge(f"Langfuse at {self.url} sent a {error}.") from None
        finally:
            waited = time.monotonic() - began - (time.process_time() - cpu_before)
            rest = min(waited, LONGEST_REST) if waited > SLOW else 0
            self._not_before = max(began + self._interval, time.monotonic() + rest)
        self.bytes_received += len(body)
        self._has_answered = True
        self._timeouts = 0
        return reply, body

    def _parse(self, path: str, reply: httpx.Response, body: bytes) -> dict[str, Any]:
        """The JSON object in a successful reply. Raises the error that fits any other reply."""
        if reply.is_redirect:
            target = net.public(reply.headers.get("location", ""))
            raise Unavailable(f"{self.url} redirects {path} to {target}. {CHECK_URL} A sign-in proxy must let /api by.")
        if not reply.is_success:
            kind, remedy = REFUSALS.get(reply.status_code, (BadRequest, "Check the server's log and version."))
            raise kind(f"{self._describe_refusal(path, reply, body)} {remedy}")
        try:
            value = json.loads(body.decode(errors="replace"), parse_constant=str)
        except RecursionError:
            raise TooLarge(f"Langfuse at {self.url} sent JSON that is nested too deeply to read.") from None
        except ValueError:
            value = None
        if not isinstance(value, dict):
            what = "an HTML page" if body.lstrip().startswith(b"<") else "something other than Langfuse's JSON"
            raise Unavailable(f"{self.url} answered {path} with {what}. {CHECK_URL} A sign-in proxy must let /api by.")
        return value

    def _describe_refusal(self, path: str, reply: httpx.Response, body: bytes) -> str:
        said: Any = body.decode(errors="replace")
        with suppress(ValueError):
            said = jsontext.loads(said)
        match said:  # Langfuse's `error` is only the name of a class, or a list of what did not validate.
            case {"message": message, "error": [{"message": detail}, *_]}:
                said = f"{message}: {detail}"
            case {"message": message}:
                said = message
        words = net.complaint(self.project.scrub(said)).rstrip(".") or reply.reason_phrase
        did = "refused the keys" if reply.status_code in (401, 403) else f"answered {path}"
        return f"Langfuse at {self.url} {did} with HTTP {reply.status_code} ({words})."


@asynccontextmanager
async def connect(project: Project, rate: float = RATE) -> AsyncIterator[Client]:
    """A client for the configured server, which sends at most `rate` requests a second."""
    server = access(project)
    login = server.public_key, server.secret_key
    async with net.client(server.url, project.env, auth=login, headers={"accept-encoding": "gzip"}) as http:
        yield Client(project, http, server.url, rate)
