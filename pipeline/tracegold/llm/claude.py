"""A client for Anthropic's API. The SDK's own retries are off: they would repeat a batch, or wait out a quota."""

import asyncio
import json
import re
import ssl
import zlib
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from itertools import count
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import anthropic
import httpx2
from socksio import SOCKSError

from tracegold.errors import CallFailed, Postponed, Unavailable
from tracegold.llm.claude_access import WORKSPACE, WORKSPACE_HEADER, Access
from tracegold.llm.prices import Tokens
from tracegold.llm.transport import CUT_OFF, REFUSED, RawReply, Rejected
from tracegold.util import clock, jsontext, net
from tracegold.util.proxies import proxy_for

T = TypeVar("T")
MESSAGES = "/v1/messages"
BATCHES = "/v1/messages/batches"
MAX_RESULTS_BYTES = 512 * 2**20  # Over 5 kB for each request of the largest batch.
TRIES = 3
TRIES_WHEN_THROTTLED = 6
TRIES_WHEN_OVERLOADED = 10  # The pauses between them add up to 47 s or more.
# A limit that the user set in the console comes back as a plain 400, known only by its wording.
OUT_OF_MONEY = re.compile(r"spend.limit|usage limit|credit balance|billing_error", re.IGNORECASE)
# A 400 that is about the model and our settings for it, so that every request would get it.
UNFIT_MODEL = re.compile(r"output_config|thinking\.type|data retention", re.IGNORECASE)
WRONG_WORKSPACE = re.compile(f"{WORKSPACE_HEADER}|wrkspc_")
NOT_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, SOCKSError)
STOPS = {
    "max_tokens": CUT_OFF,
    "model_context_window_exceeded": "the conversation does not fit the model's context",
}


class Batch(NamedTuple):
    id: str
    results_url: str | None  # None until the batch has ended.


class Claude:
    """A client for the Messages and Message Batches APIs."""

    def __init__(self, access: Access, timeout: float, scrub: Callable[[Any], Any]) -> None:
        self.access = access
        self.endpoint = access.endpoint
        self.timeout = timeout
        self.scrub = scrub
        is_secure = urlsplit(self.endpoint).scheme == "https"
        http = anthropic.DefaultAsyncHttpxClient(
            verify=httpx2.create_ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=proxy_for(self.endpoint, access.env),
            trust_env=False,
            follow_redirects=False,
            event_hooks={"response": [_limit_size]},
        )
        given = access.headers() | {"accept-encoding": "gzip"}
        headers: dict[str, Any] = {name: anthropic.omit if text is None else text for name, text in given.items()}
        self.client = anthropic.AsyncAnthropic(
            api_key=access.key,
            base_url=self.endpoint,
            default_headers=headers,
            http_client=http,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),
            open_telemetry=False,
        )
        # The SDK adds the process's ANTHROPIC_CUSTOM_HEADERS, which need not be this project's. No option stops it:
        # `copy(set_default_headers=...)` adds them again, and `omit` would also drop the key's header.
        self.client._custom_headers = headers
        self._busy = asyncio.Lock()  # Held while we wait out a rate limit or an overload, so that every worker waits.
        self._waits = 0  # Such waits since the last reply.

    async def message(self, body: dict[str, Any]) -> RawReply:
        """Send one request to the Messages API."""
        # Given the dict, the SDK would copy all of it in Python first.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()
        try:
            response = await self.call(lambda: self.client.post(MESSAGES, content=content, cast_to=httpx2.Response))
        except Rejected as error:
            if error.status == 404:
                raise Postponed(f"the judge knows no model {body['model']} ({error}). Check [judge].") from None
            if error.status == 400 and UNFIT_MODEL.search(str(error)):
                raise unfit_model(body["model"], str(error)) from None
            raise
        try:
            return read_message(jsontext.loads(response.content))
        except ValueError:
            return RawReply(response.text[:2000], error="the reply is not from the Messages API")

    async def try_request(self, body: dict[str, Any]) -> None:
        """Have a request validated by counting its tokens, which is free. Raises as `call` does."""
        counted = {name: value for name, value in body.items() if name != "max_tokens"}
        await self.call(lambda: self.client.post("/v1/messages/count_tokens", body=counted, cast_to=httpx2.Response))

    async def create_batch(self, items: list[dict[str, Any]]) -> str:
        """Return a new batch's id. A request that may have arrived is not repeated: it has no idempotency key."""

        async def create() -> str:
            response = await self.client.post(BATCHES, body={"requests": items}, cast_to=httpx2.Response)
            return str(jsontext.loads(response.content)["id"])

        return await self.call(create, repeatable=False)

    async def batch(self, batch_id: str) -> Batch:
        async def retrieve() -> Batch:
            return self._read_batch(jsontext.loads(await self._get(f"{BATCHES}/{batch_id}")))

        return await self.call(retrieve)

    async def batches(self, since: datetime, size: int) -> list[Batch]:
        """The account's batches of this size. A page that cannot be read is an error, never an empty one."""

        async def walk() -> list[Batch]:
            found: list[Batch] = []
            after = ""
            while True:
                page = jsontext.loads(await self._get(f"{BATCHES}?limit=100{after}"))
                recent = [batch for batch in page["data"] if clock.parse(batch["created_at"]) >= since]
                found += [self._read_batch(batch) for batch in recent if sum(batch["request_counts"].values()) == size]
                if len(recent) < len(page["data"]) or not page.get("has_more"):
                    return found
                after = f"&after_id={recent[-1]['id']}"

        return await self.call(walk)

    async def results(self, url: str) -> dict[str, RawReply]:
        """Download a batch's results, keyed by custom_id."""

        async def download() -> dict[str, RawReply]:
            lines = [jsontext.loads(line) for line in (await self._get(url)).split(b"\n") if line.strip()]
            return {str(line["custom_id"]): read_batch_item(line.get("result"), self.scrub) for line in lines}

        return await self.call(download)

    async def _get(self, url: str) -> bytes:
        return (await self.client.get(url, cast_to=httpx2.Response)).content

    def _read_batch(self, batch: dict[str, Any]) -> Batch:
        if batch["processing_status"] != "ended":
            return Batch(batch["id"], None)
        # The key goes along with the request, so an address on another server is not followed.
        url = batch.get("results_url") or ""
        ours = urlsplit(url)[:2] == urlsplit(self.endpoint)[:2]
        return Batch(batch["id"], url if ours else f"{BATCHES}/{batch['id']}/results")

    async def call(self, request: Callable[[], Awaitable[T]], *, repeatable: bool = True) -> T:
        """Make a request, and again while the API is busy. Unless `repeatable`, only a 429 is tried again.

        This is not `net.with_retries`, because a 429 or an overload makes all requests wait, not only its own.
        Raises CallFailed or TimeoutError for this request, and Unavailable for all that would follow.
        """
        for tries in count(1):
            async with self._busy:
                pass
            try:
                async with asyncio.timeout(self.timeout):
                    reply = await request()
                self._waits = 0
                return reply
            except anthropic.APIStatusError as error:
                await self._wait_or_raise(error, tries, repeatable)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise CallFailed("the reply is not in the API's shape") from None
            except (anthropic.AnthropicError, httpx2.HTTPError, zlib.error) as error:
                if not isinstance(error.__cause__, NOT_CONNECTED):
                    raise CallFailed(f"broken reply: {error.__cause__ or error}".rstrip(": ")) from None
                if tries >= TRIES:
                    where = net.public(self.endpoint)
                    raise Unavailable(f"cannot reach the judge at {where}. Check the network and the URL.") from None
                await net.pause("the judge", tries)
        raise AssertionError

    async def _wait_or_raise(self, error: anthropic.APIStatusError, tries: int, repeatable: bool) -> None:
        """Wait if another try may help; else raise."""
        status = error.status_code
        headers = error.response.headers
        said = f"HTTP {status}: {net.complaint(self.scrub(error.body or ''))}".rstrip(": ")
        if status == 402 or (status in (400, 429) and OUT_OF_MONEY.search(str(error.body))):
            remedy = f"Fix it at {self.access.platform}."
            raise Postponed(f"the judge's account hit a spend limit or billing problem ({said}). {remedy}")
        if status in (400, 403, 404) and WRONG_WORKSPACE.search(said):
            remedy = f"Set {WORKSPACE} to the id, from the Claude Console, of a workspace that the key may use."
            raise Postponed(f"the judge's key needs the right workspace ({said}). {remedy}")
        if status in (401, 403):
            raise Postponed(f"the judge refused our key (HTTP {status}). Check {self.access.key_variable}.")
        if status == 429:
            if tries >= TRIES_WHEN_THROTTLED:
                raise Postponed("the judge still limits our rate after several waits. Lower [judge] concurrency.")
            await self._wait_together(tries, headers)
        elif status in net.OVERLOADED and not repeatable:
            await self._wait_together(TRIES_WHEN_OVERLOADED, None)  # The caller may send it again straight away.
            raise Rejected(said, status)
        elif status in net.OVERLOADED:
            if tries >= TRIES_WHEN_OVERLOADED:
                raise Postponed(f"the judge is still overloaded after several waits ({said}). Try again later.")
            await self._wait_together(tries, net.if_longer(headers, tries))
        elif repeatable and tries < TRIES and (status >= 500 or status in (408, 409)):
            await net.pause("the judge", tries - 1, headers)
        else:
            raise Rejected(said, status)

    async def _wait_together(self, tries: int, headers: Mapping[str, str] | None) -> None:
        """Pause every request, unless they are paused already. The pause grows with the waits of all requests."""
        if not self._busy.locked():
            async with self._busy:
                self._waits = min(self._waits + 1, TRIES_WHEN_OVERLOADED)
                await net.pause("the judge", max(tries, self._waits), headers)


def unfit_model(model: str, why: str) -> Postponed:
    return Postponed(f"{model} does not take the judge's request ({why}). Name another model under [judge].")


class _BoundedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, encoding: str, limit: int) -> None:
        self.stream = stream
        self.encoding = encoding
        self.limit = limit

    def __aiter__(self) -> Any:
        return net.unpacked(aiter(self.stream), self.encoding, self.limit)

    async def aclose(self) -> None:
        await self.stream.aclose()


async def _limit_size(response: httpx2.Response) -> None:
    results = response.request.url.path.endswith("/results")
    encoding = response.headers.pop("content-encoding", "")  # Else httpx2 unpacks it, past any limit.
    response.stream = _BoundedStream(response.stream, encoding, MAX_RESULTS_BYTES if results else net.MAX_REPLY_BYTES)


def read_message(message: Any) -> RawReply:
    """Parse a Messages API reply, live or from a batch. Raises ValueError if it is none."""
    try:
        # A thinking block may come first.
        text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
        usage = message["usage"]
        stop = str(message["stop_reason"])
        category = (message.get("stop_details") or {}).get("category")
        read = int(usage.get("cache_read_input_tokens") or 0)
        written = int(usage.get("cache_creation_input_tokens") or 0)
        tokens = Tokens(int(usage["input_tokens"]) + read + written, int(usage["output_tokens"]), read, written)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("not a message") from error
    if min(tokens) < 0 or max(tokens) > 10**9:
        raise ValueError("not a token count")
    problem = None if stop == "end_turn" else STOPS.get(stop, f"the reply stopped on {stop}")
    if stop == "refusal":
        problem = f"{REFUSED} ({category})" if category else REFUSED
    return RawReply(text, str(message.get("model") or "") or None, tokens, problem, refused=stop == "refusal")


def read_batch_item(result: Any, scrub: Callable[[Any], Any]) -> RawReply:
    try:
        if result["type"] == "succeeded":
            return read_message(result["message"])
        why = net.complaint(scrub(result.get("error") or ""))
        return RawReply(tokens=Tokens(0, 0), error=f"batch item {result['type']}: {why}".rstrip(": "))
    except (LookupError, TypeError, ValueError):
        return RawReply(error="unreadable batch item")
