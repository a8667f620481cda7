"""An agent behind a URL."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial
from urllib.parse import urlencode

import httpx

from tracegold.agents import parse, template, usage
from tracegold.agents.base import Agent, Messages, new_session, new_trace_id, traceparent
from tracegold.cases.model import Case
from tracegold.environment import Environment
from tracegold.errors import CallFailed, Problem
from tracegold.project import Project
from tracegold.records import EVAL_ENVIRONMENT, Answer, Usage
from tracegold.util import files, jsontext, net
from tracegold.util.endpoint import Endpoint, HttpResult, read_whole

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
HEADER_VALUE = re.compile(r"[\t -~]*")
STREAMS = ("text/event-stream", "application/x-ndjson", "application/jsonl")
FORM = "application/x-www-form-urlencoded"
REMEDY = "Check that it is running, and check agent.url (or AGENT_URL) and agent.headers."


def _expand_headers(stated: dict[str, str], env: Environment) -> dict[str, str]:
    headers = {}
    for name, text in stated.items():
        place = f"{files.CONFIG}: agent.headers: {name!r}"
        if not HEADER_NAME.fullmatch(name) or name.lower() in ("content-length", "transfer-encoding"):
            raise Problem(f"{place} is not a header that can be set. Use a name like Authorization.")
        value = env.expand(text).strip()
        if not HEADER_VALUE.fullmatch(value):
            raise Problem(f"{place} holds a line break or a character outside ASCII. Copy its value again.")
        headers[name.lower()] = value
    return headers


class HttpAgent(Agent):
    url: str

    def __init__(self, project: Project, run_id: str) -> None:
        super().__init__(project, run_id)
        stated = self.settings.url or ""
        self.url = net.resolve(stated, "agent.url", project.env.expand)
        self.headers = {"content-type": "application/json", "x-tracegold-run": run_id} | _expand_headers(
            self.settings.headers, project.env
        )
        if self.settings.turns == "each":
            self.headers["connection"] = "close"  # The turns share a client, but must not race a hang-up.
        self.endpoint = Endpoint(self.url, f"the agent at {net.public(stated)}", REMEDY, project.scrub, project.env)
        self._fixed_url = None if "{session}" in self.url else httpx.URL(self.url)
        self._token = ""
        self._token_expires = 0.0
        self._renewing = asyncio.Lock()
        if bool(self.settings.token) != any("{token}" in value for value in self.headers.values()):
            raise Problem(f'{files.CONFIG}: agent.token and a header like "Bearer {{token}}" go together.')
        body = self.settings.body
        self._drops_history = body is not None and not template.slots(body, project.env) & {"messages", "history"}

    async def open(self, stack: AsyncExitStack) -> None:
        stack.push_async_callback(self.endpoint.aclose)
        await self._renew_token()

    async def _renew_token(self) -> None:
        """Fetch a new token before the old one expires, since a request that was refused is not sent again."""
        async with self._renewing:
            if self.settings.token and time.monotonic() >= self._token_expires:
                from tracegold.agents import launch

                self._token = await launch.token(self.project, self.settings.token)
                self._token_expires = time.monotonic() + self.settings.token_lifetime

    async def probe(self) -> None:
        session = new_session()
        headers = self._headers(session, traceparent(new_trace_id()))
        found = await self.endpoint.inquire("HEAD", self.url.replace("{session}", session), headers)
        # Any other status may only mean that it takes nothing but POST.
        if found.status in (401, 502, 503, 504):
            raise self.endpoint.down(self.endpoint.failure(found))

    async def answer(self, case: Case, trace_id: str) -> Answer:
        if case.history and self.settings.turns == "whole" and self._drops_history:
            raise CallFailed('not asked: agent.body would drop the history. Add {messages}, or set turns = "each"')
        async with self.endpoint.session() as client:
            return await self.converse(case, trace_id, partial(self._say, client))

    def _body(self, messages: Messages, session: str) -> bytes:
        body = {"input": messages[-1]["content"]}
        if self.settings.body is not None:
            values = body | {"messages": messages, "history": messages[:-1], "session": session}
            body = template.fill(self.settings.body, values, self.project.env)
        elif self.settings.turns == "each":
            body["session"] = session
        elif len(messages) > 1:
            body["messages"] = messages
        if _media_type(self.headers) == FORM:
            form = {name: jsontext.as_text(value) for name, value in body.items()}
            return urlencode(form).encode()
        return jsontext.dumps(body).encode()

    def _headers(self, session: str, parent: str) -> dict[str, str]:
        filled = {
            name: value.replace("{session}", session).replace("{token}", self._token)
            for name, value in self.headers.items()
        }
        baggage = filled.get("baggage", "")
        if "langfuse_environment=" not in baggage:
            baggage = ",".join(filter(None, [baggage, f"langfuse_environment={EVAL_ENVIRONMENT}"]))
        return filled | {"traceparent": parent, "baggage": baggage, "x-tracegold-session": session}

    async def _say(
        self, client: httpx.AsyncClient, messages: Messages, session: str, parent: str, used: list[Usage]
    ) -> Answer:
        await self._renew_token()
        url = self._fixed_url or self.url.replace("{session}", session)
        body = self._body(messages, session)
        request = client.build_request("POST", url, content=body, headers=self._headers(session, parent))
        got = await self.endpoint.send(client, request, timeout=self.settings.timeout, read=partial(self._read, used))
        if got.is_json and not isinstance(got.value, Answer):
            used += usage.in_reply(got.value, self.project)
        if got.status >= 300:
            raise CallFailed(self.endpoint.failure(got))
        answer = self._to_answer(got, used)
        answer.seconds = got.seconds
        return answer

    def _to_answer(self, got: HttpResult, used: list[Usage]) -> Answer:
        if isinstance(got.value, Answer):  # A stream, read as it arrived.
            return got.value
        if got.is_json:
            return parse.read(got.value, self.project)
        from tracegold.agents import streams

        if answer := streams.read_undeclared(got.value, got.headers, self.project, used):
            return answer
        if self.settings.output == "@" and got.value and _media_type(got.headers) == "text/plain":
            return parse.read(got.value, self.project)
        seen = self.endpoint.quote(got.value)
        raise CallFailed(f"the reply is not JSON: {seen}" if seen else f"the reply is empty (HTTP {got.status})")

    async def _read(self, used: list[Usage], response: httpx.Response) -> HttpResult:
        if _media_type(response.headers) not in STREAMS:
            return await read_whole(response)
        from tracegold.agents import streams

        return HttpResult(response.status_code, await streams.read(response, self.project, used))


def _media_type(headers: Mapping[str, str]) -> str:
    return str(headers.get("content-type", "")).partition(";")[0].strip().lower()
