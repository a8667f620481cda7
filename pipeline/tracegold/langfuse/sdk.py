"""The `langfuse` SDK's typed client, sending through ours. It is slow to load, so import this module only to use it.

Only the generated API client is built. `Langfuse()` would start threads and install a global tracer.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from langfuse.api import AsyncLangfuseAPI
from pydantic import ValidationError

from tracegold.errors import Unavailable
from tracegold.langfuse.client import CHECK_URL, Client

PAGE = 100  # The most rows that a numbered page holds.


class _Transport(httpx.AsyncBaseTransport):
    """Gives the SDK's requests our client's keys, rate limit, retries, size limit and errors."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        path = request.url.raw_path.decode().removeprefix("/api/public").partition("?")[0]
        headers = {"content-type": "application/json"} if request.content else {}
        reply = await self._client.send(
            request.method, path, params=request.url.params, content=request.content, headers=headers
        )
        if path == "/dataset-items":  # The SDK demands a field that came with Langfuse 4.
            for item in reply.get("data", [reply]):
                item.setdefault("mediaReferences", [])
        return httpx.Response(200, content=json.dumps(reply))


@asynccontextmanager
async def typed(client: Client) -> AsyncIterator[AsyncLangfuseAPI]:
    """The SDK's client for our server. It raises our errors, and none of its own."""
    async with httpx.AsyncClient(transport=_Transport(client), trust_env=False) as http:
        try:
            yield AsyncLangfuseAPI(base_url="http://langfuse.invalid", httpx_client=http)  # Only its paths are used.
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise Unavailable(f"{client.url} sent a reply whose {field} is not Langfuse's. {CHECK_URL}") from None
