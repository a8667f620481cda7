"""Sends requests that may have side effects: only one that the server turned away is tried again."""

import asyncio
import socket
import ssl
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from tracegold.errors import CallFailed, Unavailable
from tracegold.util import jsontext, net

REFUSED_PAUSES = (0.1, 0.2, 0.5, 1.0)
BUSY_TRIES = 5
OVERLOAD_TRIES = 7  # The pauses between them add up to 16 s.
SERVER_ERROR_TRIES = 3
# A request sent just as the server hangs up is lost, and may not be sent again. So connections are reused only once
# the server has been seen to keep one open this long, and only that long after their last reply.
# `Connection: close` would be as safe, but costs a large run a quarter more CPU time, and each case a TLS handshake.
KEEP_ALIVE = 0.1
LIMITS = httpx.Limits(keepalive_expiry=KEEP_ALIVE)
HEADERS = {"accept-encoding": "identity", "user-agent": "tracegold"}


@dataclass
class HttpResult:
    """A response whose body has been read."""

    status: int
    value: Any  # JSON, or the text of a body that is none.
    is_json: bool = True
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    seconds: float = 0


Reader = Callable[[httpx.Response], Awaitable[HttpResult]]


async def read_whole(response: httpx.Response) -> HttpResult:
    body = await net.read(response)
    try:
        return HttpResult(response.status_code, jsontext.loads(body))
    except ValueError as error:
        if str(error) == jsontext.TOO_DEEP:
            raise CallFailed(f"the reply is {error}") from None
        return HttpResult(response.status_code, body.decode(errors="replace"), is_json=False)


class Endpoint:
    """One server. `who` names it in messages, and `remedy` says where its address and key are set."""

    def __init__(self, url: str, who: str, remedy: str, scrub: Callable[[Any], Any], env: Mapping[str, str]) -> None:
        self.url = url
        self.env = env
        self.who = who
        self.remedy = remedy
        self.scrub = scrub
        self._idle: list[httpx.AsyncClient] = []
        self._authorised = False
        self._last_connection: Any = None
        self._watched: httpx.AsyncClient | None = None  # The first client, left idle to see if the server hangs up.
        self._keeps_alive = False

    async def aclose(self) -> None:
        if self._watched:
            await self._watched.aclose()
        while self._idle:
            await self._idle.pop().aclose()

    @asynccontextmanager
    async def session(self) -> AsyncIterator[httpx.AsyncClient]:
        """Lend a client with no cookies that nobody else is using: httpx's shared pool is slow under load."""
        client = self._idle.pop() if self._idle else net.client(self.url, self.env, limits=LIMITS, headers=HEADERS)
        try:
            yield client
        except BaseException:
            # Servers such as uvicorn hang up just after a 500, which would cost the next case its request.
            await client.aclose()
            raise
        if self._keeps_alive:
            client.cookies.clear()
            self._idle.append(client)
        elif self._watched or not self._last_connection:
            await client.aclose()
        else:
            self._watched = client
            asyncio.get_running_loop().call_later(KEEP_ALIVE, self._check_keep_alive, self._last_connection)

    def _check_keep_alive(self, connection: Any) -> None:
        # An idle connection has something to read only once it is closed.
        self._keeps_alive = not connection.get_extra_info("is_readable")

    def quote(self, value: Any) -> str:
        """What the server said, as one short line without secrets."""
        return net.complaint(self.scrub(value))

    def failure(self, reply: HttpResult) -> str:
        """Describe a reply that is no success."""
        if 300 <= reply.status < 400:
            target = self.quote(reply.headers.get("location", "").partition("?")[0])
            return f"HTTP {reply.status}: redirects to {target}. Redirects are not followed: use the final URL"
        return ": ".join(filter(None, [f"HTTP {reply.status}", self.quote(reply.value)]))

    async def send(
        self,
        client: httpx.AsyncClient,
        request: httpx.Request,
        *,
        timeout: float | None = None,
        read: Reader = read_whole,
        harmless: bool = False,
    ) -> HttpResult:
        """Send a request and return the reply, whatever its status.

        Pauses count towards neither `timeout` nor `seconds`.
        A `harmless` request changes nothing on the server, so it is also sent again after any 5xx, and it
        waits out an overload.
        """

        async def attempt(tries: int) -> HttpResult:
            reply = await self._send_when_up(client, request, timeout, read)
            if harmless and reply.status in (429, *net.OVERLOADED) and tries < OVERLOAD_TRIES:
                raise net.TryAgain(net.if_longer(reply.headers, tries - 1))
            turned_away = reply.status == 429 or (reply.status == 503 and "retry-after" in reply.headers)
            if turned_away and tries < BUSY_TRIES:
                raise net.TryAgain(reply.headers)
            if harmless and reply.status >= 500 and tries < SERVER_ERROR_TRIES:
                raise net.TryAgain(reply.headers)
            return reply

        reply = await net.with_retries(self.who, attempt)
        # After a good reply, a 403 is about that one request.
        if reply.status == 401 or (reply.status == 403 and not self._authorised):
            raise self.locked_out(reply)
        self._authorised |= reply.status < 300
        return reply

    async def inquire(self, method: str, url: str, headers: dict[str, str]) -> HttpResult:
        """Ask the server about itself. Raises Unavailable if it gives no reply."""
        try:
            async with self.session() as client:
                request = client.build_request(method, url, headers=headers)
                return await self._send_when_up(client, request, 10, read_whole)
        except CallFailed as error:
            raise self.down(str(error)) from None

    async def _send_when_up(
        self, client: httpx.AsyncClient, request: httpx.Request, timeout: float | None, read: Reader
    ) -> HttpResult:
        """Send one request, waiting briefly for the server to accept connections."""
        for pause in (*REFUSED_PAUSES, 0):
            with suppress(ConnectionRefusedError):
                return await self._send_once(client, request, timeout, read)
            await asyncio.sleep(pause)
        raise self.down("connection refused")

    def locked_out(self, reply: HttpResult) -> Unavailable:
        return Unavailable(f"{self.who} refused our credentials ({self.failure(reply)}). {self.remedy}")

    def down(self, why: str) -> Unavailable:
        return Unavailable(f"cannot reach {self.who}: {why}. {self.remedy}")

    async def _send_once(
        self, client: httpx.AsyncClient, request: httpx.Request, timeout: float | None, read: Reader
    ) -> HttpResult:
        """Try the request once. Raises ConnectionRefusedError if nothing was sent and another try may get through."""
        started = time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                response = await client.send(request, stream=True)
                try:
                    reply = await (read if response.is_success else read_whole)(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise CallFailed(f"no reply within {timeout:g} s") from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            if why := _permanent_failure(error):
                raise self.down(self.quote(why)) from None
            raise ConnectionRefusedError from None
        except (httpx.HTTPError, ssl.SSLError, zlib.error) as error:
            detail = self.quote(str(error)) or "connection reset"
            raise CallFailed(f"the reply broke off ({detail})") from None
        self._last_connection = response.extensions["network_stream"]
        reply.headers = response.headers
        reply.seconds = time.perf_counter() - started
        return reply


def _permanent_failure(error: httpx.HTTPError) -> str | None:
    """Describe a connection error that a retry would not fix. None for any other."""
    if isinstance(error, httpx.ConnectTimeout):
        return "the connection timed out"
    if isinstance(error, httpx.ProxyError):
        return f"the proxy says {error}"
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, socket.gaierror):
            return "unknown host"
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({cause})"
        cause = cause.__cause__ or cause.__context__
    return None
