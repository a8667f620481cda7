"""A client for OpenAI-compatible model servers, which knows where Ollama and llama-server would mislead us."""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from tracegold.errors import CallFailed, Problem
from tracegold.llm.chat import identity, wire
from tracegold.llm.chat.identity import Served
from tracegold.llm.chat.wire import Completion, Message, ToolRequest
from tracegold.llm.transport import Rejected
from tracegold.project import Project
from tracegold.util import jsontext, net
from tracegold.util.endpoint import Endpoint, HttpResult

__all__ = ["ChatServer", "Completion", "Message", "Served", "ToolRequest", "connect"]

REMEDY = "Check that it is running, and check its base_url and api_key_env."
OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum context|prompt (is )?too long", re.IGNORECASE)
NO_MODEL = re.compile("model .* not found")
MORE_CONTEXT = {
    "ollama": "Restart Ollama with a larger OLLAMA_CONTEXT_LENGTH",
    "llama-server": "Restart llama-server with a larger -c",
    "other": "Give the server a larger context",
}
SURELY_UNCUT_BYTES = 4096  # Ollama's default context is at least this many tokens.


def _may_be_cut(body: dict[str, Any]) -> bool:
    return len(jsontext.dumps([body["messages"], body.get("tools")]).encode()) > SURELY_UNCUT_BYTES


@asynccontextmanager
async def connect(base_url: str, model: str, api_key: str | None, project: Project) -> AsyncIterator["ChatServer"]:
    """Find out what really answers at `base_url`. Raises Unavailable if nothing does, Problem for an unknown model."""
    server = ChatServer(base_url, model, api_key, project.env)
    try:
        server.served = await identity.identify(server.look, base_url, model, project.root)
        yield server
    finally:
        await server.endpoint.aclose()


class ChatServer:
    served: Served

    def __init__(self, base_url: str, model: str, api_key: str | None, env: Mapping[str, str]) -> None:
        self._base_url = base_url
        self._model = model
        self._headers = {"content-type": "application/json", "connection": "close"}
        self._limit_key = "max_tokens"
        self._sampling = {"temperature": 0}
        who = f"the model server at {net.public(base_url)}"
        if api_key:
            if not re.fullmatch(r"[ -~]+", api_key):
                raise Problem(f"the key for {who} holds a line break or a character outside ASCII. Copy it again.")
            self._headers["authorization"] = f"Bearer {api_key}"

        def scrub(value: Any) -> Any:
            return jsontext.map_text(value, lambda text: text.replace(api_key, "[scrubbed]")) if api_key else value

        self.endpoint = Endpoint(base_url, who, REMEDY, scrub, env)

    async def look(self, url: str) -> dict[str, Any]:
        """The object at one of the server's information routes; empty if it has no such route."""
        reply = await self.endpoint.inquire("GET", url, self._headers)
        if reply.status == 401 and urlsplit(url).path.endswith("/models"):
            raise self.endpoint.locked_out(reply)
        if reply.status == 503 and "loading model" in self.endpoint.quote(reply.value).lower():
            raise self.endpoint.down("it is still loading its model")
        return reply.value if reply.status == 200 and isinstance(reply.value, dict) else {}

    async def complete(
        self,
        messages: list[Message],
        *,
        max_tokens: int,
        schema: dict[str, Any] | None = None,
        tools: list[dict[str, Any]] | None = None,
    ) -> Completion:
        """One reply to messages and tools in OpenAI's shape, at temperature 0 if the model takes one.

        The caller applies the timeout.
        """
        if tools and not self.served.takes_tools:
            raise CallFailed(
                f"the chat template of {self.served.model} has no place for tools, so the model would never see them. "
                "Start llama-server with --jinja and a --chat-template-file that has"
            )
        completion = None
        if self.served.kind == "ollama":
            body = wire.ollama_request(self._model, messages, max_tokens, schema, tools)
            completion = await self._complete_ollama(body)
        if not completion:
            body = wire.openai_request(self._model, messages, schema, tools)
            completion = await self._complete_openai(body, max_tokens)
        if completion.model in ("", self._model, self.served.alias):
            completion.model = self.served.model
        if self.is_full(completion) and completion.stop != "length":
            # It went on past the end of its context, so it had forgotten the start of the prompt.
            raise self.overflow()
        return completion

    async def _complete_ollama(self, body: dict[str, Any]) -> Completion | None:
        """Ask through Ollama's own chat route. None if a proxy hides that route."""
        if self.served.cuts_prompts and _may_be_cut(body):
            raise CallFailed("this version of Ollama cuts long prompts silently. Upgrade it")
        reply = await self._post("/api/chat", body)
        if reply.status == 404 and not NO_MODEL.search(self.endpoint.quote(reply.value)):
            return None
        completion = self._read(reply, wire.from_ollama)
        if not self.served.context:
            self.served.context = await identity.ollama_context(self.look, self._base_url, self.served.model)
        return completion

    async def _complete_openai(self, body: dict[str, Any], max_tokens: int) -> Completion:
        path = "/chat/completions" if self.served.kind == "other" else "/v1/chat/completions"
        sent = body | self._sampling | {self._limit_key: max_tokens}
        reply = await self._post(path, sent)
        # Reasoning models refuse these two, and nothing but the refusal tells which models do.
        said = str(reply.value) if reply.status == 400 else ""
        if "max_tokens" in sent and "'max_completion_tokens' instead" in said:
            self._limit_key = "max_completion_tokens"
            return await self._complete_openai(body, max_tokens)
        if "temperature" in sent and "temperature" in said:
            self._sampling = {}
            return await self._complete_openai(body, max_tokens)
        completion = self._read(reply, wire.from_openai)
        is_ollama = self.served.kind == "ollama" or reply.value.get("system_fingerprint") == "fp_ollama"
        if is_ollama and _may_be_cut(body):
            raise CallFailed("this is Ollama, whose /v1 cuts long prompts silently. Let your proxy pass /api/* too")
        return completion

    async def _post(self, path: str, body: dict[str, Any]) -> HttpResult:
        url = identity.route(self._base_url, path, from_root=self.served.kind != "other")
        content = jsontext.dumps(body).encode()
        async with self.endpoint.session() as client:
            request = client.build_request("POST", url, content=content, headers=self._headers)
            return await self.endpoint.send(client, request, harmless=True)

    def _read(self, reply: HttpResult, parse: wire.Parser) -> Completion:
        if reply.status == 404:
            if NO_MODEL.search(self.endpoint.quote(reply.value)):
                raise identity.never_pulled(self._base_url, self._model)
            remedy = f"Check the model's name, {self._model}, and base_url, which usually ends in /v1."
            raise Problem(f"{self.endpoint.who} answers {self.endpoint.failure(reply)}. {remedy}")
        if reply.status >= 300 or (isinstance(reply.value, dict) and reply.value.get("error")):
            said = self.endpoint.quote(reply.value)
            if OVERFLOW.search(said):
                raise self.overflow(said)
            failure = self.endpoint.failure(reply)
            raise Rejected(failure, reply.status) if reply.status >= 300 else CallFailed(failure)
        try:
            return parse(reply.value)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise CallFailed(f"the reply is no finished chat completion: {self.endpoint.quote(reply.value)}") from None

    def is_full(self, completion: Completion) -> bool:
        """Whether the prompt and the reply together took up the whole context."""
        used = (completion.input_tokens or 0) + (completion.output_tokens or 0)
        return self.served.context is not None and used >= self.served.context

    def overflow(self, said: str = "") -> CallFailed:
        """The error for a full context. `said` is the server's refusal; without it, the reply filled the context."""
        size = f" of {self.served.context:,} tokens" if self.served.context else ""
        what = "the prompt does not fit" if said else "the prompt and the reply do not fit"
        detail = f" ({said})" if said else ""
        return CallFailed(f"{what} the model's context{size}{detail}. {MORE_CONTEXT[self.served.kind]}")
