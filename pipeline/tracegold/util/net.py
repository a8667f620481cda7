"""HTTP helpers for every service: clients, URLs, replies of bounded size, and the retry loop."""

import asyncio
import re
import ssl
import time
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit, urlunsplit

import httpx
from socksio import SOCKSError

from tracegold.errors import CallFailed, Postponed, Problem
from tracegold.util import files, jsontext
from tracegold.util.proxies import proxy_for
from tracegold.util.text import one_line

T = TypeVar("T")
MAX_REPLY_BYTES = 8 * 2**20
LONGEST_PAUSE = 60  # A service that asks for more is out of quota, not busy.
HTML = re.compile(r"\s*<(!doctype|html|head|body|h1|title)\b", re.IGNORECASE)
OVERLOADED = (503, 529)


@cache
def _ssl_context(secure: bool) -> ssl.SSLContext:
    # Loading the certificate bundle is slow, so clients share it, and plain HTTP does without.
    return httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Client(httpx.AsyncClient):
    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        try:
            return await super().send(request, **options)
        except SOCKSError:  # httpx lets it through, as when `ssh -D` hangs up on a host that it cannot reach.
            raise httpx.ProxyError("nothing valid in SOCKS5") from None


def client(url: str, env: Mapping[str, str], **options: Any) -> httpx.AsyncClient:
    """A client for the server at `url`, through the proxy that `env` names for it.

    Wrap each call in `asyncio.timeout`: httpx's own applies to each chunk.
    """
    return _Client(
        verify=_ssl_context(urlsplit(url).scheme == "https"),
        timeout=httpx.Timeout(None, connect=10),
        proxy=proxy_for(url, env),
        trust_env=False,
        **options,
    )


def public(url: str) -> str:
    """A URL without the password or query that may hold a key. It may be a path, or start with a `${NAME}`."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def resolve(url: str, key: str, expand: Callable[[str], str]) -> str:
    """The URL under a key of the config, with each `${NAME}` filled in. Raises Problem unless httpx can use it."""
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(expand(url))
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16:
            return expand(url)
    raise Problem(f"{files.CONFIG}: {key}: {public(url)} is not a URL. Write it like http://127.0.0.1:8000/path")


async def bounded(stream: AsyncIterator[bytes], limit: int = MAX_REPLY_BYTES) -> AsyncIterator[bytes]:
    """Pass on a reply's chunks, and refuse it as soon as it outgrows the limit."""
    size = 0
    async for chunk in stream:
        size += len(chunk)
        if size > limit:
            raise CallFailed(f"reply larger than the limit of {limit >> 20} MiB")
        yield chunk


def unpacked(stream: AsyncIterator[bytes], encoding: str, limit: int) -> AsyncIterator[bytes]:
    """Undo a body's `Content-Encoding`, within the limit. httpx would unpack all of it, however large."""
    raw = bounded(stream, limit)
    if encoding.lower() not in ("gzip", "deflate"):
        return raw
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    return bounded((unpacker.decompress(chunk, limit + 1) async for chunk in raw), limit)


def chunks(response: httpx.Response, limit: int = MAX_REPLY_BYTES) -> AsyncIterator[bytes]:
    """Iterate over the unpacked body, within the limit."""
    return unpacked(response.aiter_raw(), response.headers.get("content-encoding", ""), limit)


async def read(response: httpx.Response, limit: int = MAX_REPLY_BYTES) -> bytes:
    return b"".join([chunk async for chunk in chunks(response, limit)])


def complaint(value: Any) -> str:
    """Extract the message from an error body, as one short line.

    Scrub the value first: a key that was cut short would no longer be found.
    """
    while isinstance(value, dict):
        said = [value[key] for key in ("error", "message", "detail") if isinstance(value.get(key), str | dict | list)]
        if not any(said):
            break
        value = next(filter(None, said))
    text = jsontext.as_text(value)
    return "an HTML page" if HTML.match(text) else one_line(text)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` asks for, given as a number or a date."""
    value = headers.get("retry-after", "")
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return None
    return max(seconds, 0)


def _backoff(tries: int) -> float:
    return float(min(0.25 * 2**tries, 8))


def if_longer(headers: Mapping[str, str], tries: int) -> Mapping[str, str] | None:
    """The headers, if they ask for a longer pause than ours. An overload outlasts the second that it may ask for."""
    return headers if (retry_after(headers) or 0) > _backoff(tries) else None


async def pause(who: str, tries: int, headers: Mapping[str, str] | None = None) -> None:
    """Wait before another try: as long as the service asks, else twice as long as last time."""
    asked = retry_after(headers or {})
    if asked is not None and asked > LONGEST_PAUSE:
        raise Postponed(f"{who} asks us to wait {asked:.0f} s before the next request. Try again after that.")
    await asyncio.sleep(_backoff(tries) if asked is None else asked)


class TryAgain(Exception):
    """Raised by an attempt that failed and is safe to repeat. `headers` are the reply's, for its `Retry-After`."""

    def __init__(self, headers: Mapping[str, str] | None = None) -> None:
        self.headers = headers


async def with_retries(who: str, attempt: Callable[[int], Awaitable[T]]) -> T:
    """Call `attempt(1)`, `attempt(2)` and so on, with a pause between, for as long as it raises TryAgain.

    The attempt decides what may be sent twice, and how often.
    """
    tries = 1
    while True:
        try:
            return await attempt(tries)
        except TryAgain as again:
            await pause(who, tries - 1, again.headers)
        tries += 1
