"""An agent behind a URL."""

import asyncio
import re
import time
from contextlib import AsyncExitStack
from typing import Any

import httpx

from tracegold import files, jsontext, net
from tracegold.agents import reply
from tracegold.agents.base import Agent, new_session, new_trace_id, traceparent
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.endpoint import Endpoint, Reply, read_whole
from tracegold.environment import expand
from tracegold.errors import CallFailed, Problem
from tracegold.records import Answer

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
HEADER_VALUE = re.compile(r"[\t -~]*")
STREAMS = ("text/event-stream", "application/x-ndjson", "application/jsonl")
REMEDY = "Check that it is running, and check agent.url (or AGENT_URL) and agent.headers."


def shown(url: str) -> str:
    """A URL as the config spells it, so that nothing from a `${NAME}` is printed."""
    return net.public(url) if url.startswith("http") else url.partition("?")[0]


def resolve(url: str, key: str) -> str:
    try:
        parsed = httpx.URL(expand(url))
        if parsed.scheme in ("http", "https") and parsed.host and 0 < (parsed.port or 1) < 2**16:
            return expand(url)
    except (httpx.InvalidURL, ValueError):
        pass
    raise Problem(f"{files.CONFIG}: {key}: {shown(url)} is not a URL. Write it like http://127.0.0.1:8000/path")


def _headers(stated: dict[str, str]) -> dict[str, str]:
    headers = {}
    for name, template in stated.items():
        place = f"{files.CONFIG}: agent.headers: {name!r}"
        if not HEADER_NAME.fullmatch(name) or name.lower() in ("content-length", "transfer-encoding"):
            raise Problem(f"{place} is not a header that can be set. Use a name like Authorization.")
        headers[name.lower()] = value = expand(template).strip()
        if not HEADER_VALUE.fullmatch(value):
            raise Problem(f"{place} holds a line break or a character outside ASCII. Copy its value again.")
    return headers


class HttpAgent(Agent):
    url: str

    def __init__(self, config: Config, run_id: str) -> None:
        super().__init__(config, run_id)
        stated = self.settings.url or ""
        self.url = resolve(stated, "agent.url")
        self.headers = {"content-type": "application/json", "x-tracegold-run": run_id} | _headers(self.settings.headers)
        if self.settings.turns == "each":
            self.headers["connection"] = "close"  # The turns share a client, but must not race a hang-up.
        self.endpoint = Endpoint(self.url, f"the agent at {shown(stated)}", REMEDY, config.scrub)
        self._fixed_url = None if "{session}" in self.url else httpx.URL(self.url)
        self._token, self._token_expires, self._renewing = "", 0.0, asyncio.Lock()
        if bool(self.settings.token) != any("{token}" in value for value in self.headers.values()):
            raise Problem(f'{files.CONFIG}: agent.token and a header like "Bearer {{token}}" go together.')
        self._sends_history = True
        if self.settings.body is not None:
            from tracegold.agents import template

            self._sends_history = bool(template.slots(self.settings.body) & {"messages", "history"})

    async def open(self, stack: AsyncExitStack) -> None:
        stack.push_async_callback(self.endpoint.aclose)
        await self._renew_token()

    async def _renew_token(self) -> None:
        """Ahead of time, since a request that was refused is not sent again."""
        async with self._renewing:
            if self.settings.token and time.monotonic() >= self._token_expires:
                from tracegold.agents import commands

                self._token = await commands.token(self.config, self.settings.token)
                self._token_expires = time.monotonic() + self.settings.token_lifetime

    async def probe(self) -> None:
        async with self.endpoint.session() as client:
            try:
                found = await self.endpoint.once(
                    client, self._request(client, "HEAD", new_session(), new_trace_id()), 10
                )
            except ConnectionRefusedError:
                raise self.endpoint.down("connection refused") from None
            except CallFailed as error:
                raise self.endpoint.down(str(error)) from None
        # Any other status may only mean that it takes nothing but POST.
        if found.status in (401, 502, 503, 504):
            raise self.endpoint.down(self.endpoint.failure(found))

    async def answer(self, case: Case, trace_id: str) -> Answer:
        turns, session = self.turns(case), new_session()
        if len(turns[-1]) > 1 and not self._sends_history:
            raise CallFailed('not asked: agent.body would drop the history. Add {messages}, or set turns = "each"')
        async with self.endpoint.session() as client:
            for number, messages in enumerate(turns, 1):
                trace = trace_id if number == len(turns) else new_trace_id()
                await self._renew_token()
                try:
                    request = self._request(client, "POST", session, trace, self._body(messages, session))
                    answer = await self._exchange(client, request)
                except CallFailed as error:
                    raise self.in_turn(error, number, len(turns)) from None
        return answer

    def _body(self, messages: list[dict[str, Any]], session: str) -> bytes:
        body = {"input": messages[-1]["content"]}
        if self.settings.body is not None:
            from tracegold.agents import template

            values = body | {"messages": messages, "history": messages[:-1], "session": session}
            body = template.fill(self.settings.body, values)
        elif self.settings.turns == "each":
            body["session"] = session
        elif len(messages) > 1:
            body["messages"] = messages
        return jsontext.encodable(jsontext.dumps(body)).encode()

    def _request(
        self, client: httpx.AsyncClient, method: str, session: str, trace_id: str, body: bytes | None = None
    ) -> httpx.Request:
        headers = {
            name: value.replace("{session}", session).replace("{token}", self._token)
            for name, value in self.headers.items()
        }
        headers |= {"traceparent": traceparent(trace_id), "x-tracegold-session": session}
        url = self._fixed_url or self.url.replace("{session}", session)
        return client.build_request(method, url, content=body, headers=headers)

    async def _exchange(self, client: httpx.AsyncClient, request: httpx.Request) -> Answer:
        got = await self.endpoint.send(client, request, timeout=self.settings.timeout, read=self._read)
        if got.status >= 300:
            raise CallFailed(self.endpoint.failure(got))
        if isinstance(got.value, Answer):
            answer = got.value
        elif got.is_json or (self.settings.output == "@" and got.value and _media_type(got.headers) == "text/plain"):
            answer = reply.read(got.value, self.config)
        else:
            seen = self.endpoint.quote(got.value)
            raise CallFailed(f"the reply is not JSON: {seen}" if seen else f"the reply is empty (HTTP {got.status})")
        answer.seconds = got.seconds
        return answer

    async def _read(self, response: httpx.Response) -> Reply:
        if _media_type(response.headers) not in STREAMS:
            return await read_whole(response)
        from tracegold.agents import streams

        return Reply(response.status_code, await streams.read(response, self.config))


def _media_type(headers: httpx.Headers) -> str:
    return str(headers.get("content-type", "")).partition(";")[0].strip().lower()
