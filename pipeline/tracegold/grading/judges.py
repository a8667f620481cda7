"""The kinds of judge. Each turns a prompt into a request body, and delivers one. To add a kind, see `open_judge`."""

import asyncio
import re
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from tracegold.config import ModelSettings
from tracegold.environment import Environment
from tracegold.errors import Postponed, Problem
from tracegold.grading.prompt import Prompt
from tracegold.llm import claude_access
from tracegold.llm.prices import Tokens
from tracegold.llm.transport import CUT_OFF, REFUSED, RawReply, Rejected
from tracegold.project import Project
from tracegold.util import files, tasks

if TYPE_CHECKING:
    from tracegold.llm.chat import ChatServer
    from tracegold.llm.claude import Claude

CAN_SKIP_THINKING = re.compile(r"claude-(haiku-5-5|sonnet-5|opus-5)(-\d{8})?")
THINKS_AT_LOW_EFFORT = re.compile(r"claude-((sonnet|opus)-5-[56]|(fable|mythos)-5(-[12])?)(-\d{8})?")
THINKS_ON_REQUEST = re.compile(r"claude-[a-z]+-4.*")
# The shortest prefix, in tokens, that a model caches. Where it is not known we assume the longest.
CACHE_MINIMUM = {"claude-haiku-5-5": 512, "claude-opus-5": 512, "claude-opus-5-5": 512, "claude-sonnet-5": 1024}
LONGEST_CACHE_MINIMUM = 4096
# What a cloud or a gateway puts around a name, as in eu.anthropic.claude-haiku-4-5-20251001-v1:0.
NAME_WRAPPING = re.compile(r"^.*[./:](?=claude-)|-v\d+(:\d+)?$|@\w+$")
VERDICT_TOKENS = 1024
CHAT_THINKING_TOKENS = 8192


def own_name(model: str) -> str:
    """The name that Anthropic's own API has for a model."""
    return NAME_WRAPPING.sub("", model)


def thinks(model: str) -> bool:
    """Whether we must expect a model to think before it answers."""
    name = own_name(model)
    return not (CAN_SKIP_THINKING.fullmatch(name) or THINKS_ON_REQUEST.fullmatch(name))


class Judge(ABC):
    """A model that can be asked for a verdict, with its limits."""

    batches = False

    def __init__(
        self, settings: ModelSettings, timeout: float, concurrency: int, max_tokens: int, endpoint: str
    ) -> None:
        self.settings = settings
        self.timeout = timeout
        self.concurrency = concurrency
        self.max_tokens = max_tokens
        self.endpoint = endpoint
        self.identity: dict[str, Any] = {"model": settings.model}  # Recorded with the run.

    @abstractmethod
    def body(self, prompt: Prompt) -> dict[str, Any]: ...

    async def load(self) -> None:  # noqa: B027
        """Import what `send` will need."""

    @abstractmethod
    async def send(self, body: dict[str, Any]) -> RawReply:
        """Send one request. Raises CallFailed or TimeoutError for this request, and Unavailable for all after it."""


class HostedJudge(Judge):
    """A model behind Anthropic's Messages API. The SDK takes most of a second to load, so it is loaded late."""

    def __init__(self, settings: ModelSettings, project: Project, stack: AsyncExitStack) -> None:
        limits = project.settings.judge
        # Thinking spends the same budget as the verdict.
        max_tokens = limits.max_tokens or (4096 if thinks(settings.model) else VERDICT_TOKENS)
        self.access = claude_access.find_access(project.env, key_variable(settings, project.env) or "")
        super().__init__(settings, limits.timeout or 120, limits.concurrency or 4, max_tokens, self.access.endpoint)
        self.batches = takes_batches(settings, project)
        self.access.headers()  # A bad one is refused before any work starts.
        self._stack = stack
        self._scrub = project.scrub
        self._loading = asyncio.Lock()
        self._api: Claude | None = None

    def body(self, prompt: Prompt) -> dict[str, Any]:
        name = own_name(self.settings.model)
        body: dict[str, Any] = {
            "model": self.settings.model,
            "max_tokens": self.max_tokens,
            "system": prompt.instructions,
            "messages": [{"role": "user", "content": prompt.text}],
            "output_config": {"format": {"type": "json_schema", "schema": prompt.schema}},
        }
        if len(prompt.instructions) // 4 >= CACHE_MINIMUM.get(name, LONGEST_CACHE_MINIMUM):
            body["system"] = [{"type": "text", "text": prompt.instructions, "cache_control": {"type": "ephemeral"}}]
        if CAN_SKIP_THINKING.fullmatch(name):
            body["thinking"] = {"type": "disabled"}
        elif THINKS_AT_LOW_EFFORT.fullmatch(name):
            body["output_config"]["effort"] = "low"
        return body

    async def load(self) -> None:
        await tasks.load("tracegold.llm.claude", "genai_prices.data")

    async def api(self) -> "Claude":
        async with self._loading:
            if not self._api:
                await self.load()
                from tracegold.llm.claude import Claude

                self._api = Claude(self.access, self.timeout, self._scrub)
                self._stack.push_async_callback(self._api.client.close)
        return self._api

    async def send(self, body: dict[str, Any]) -> RawReply:
        return await (await self.api()).message(body)


class ChatJudge(Judge):
    """A model behind an OpenAI-compatible server."""

    def __init__(self, settings: ModelSettings, project: Project, server: "ChatServer") -> None:
        limits = project.settings.judge
        served = server.served
        # Weights on the user's own hardware send no bill. Ollama relays a model tagged `cloud` to a paid service.
        if served.digest and not served.model.endswith("cloud"):
            prices = {"input_price": settings.input_price or 0.0, "output_price": settings.output_price or 0.0}
            settings = settings.model_copy(update=prices)
        self._stated_tokens = limits.max_tokens
        max_tokens = limits.max_tokens or VERDICT_TOKENS
        super().__init__(settings, limits.timeout or 600, limits.concurrency or 1, max_tokens, settings.base_url or "")
        self.identity = {"model": served.model, "digest": served.digest, "quantization": served.quantization}
        self._server = server

    def body(self, prompt: Prompt) -> dict[str, Any]:
        # The server enforces the schema but does not show it to the model, so the instructions name the fields.
        fields = {name: "|".join(rule.get("enum", ["..."])) for name, rule in prompt.schema["properties"].items()}
        system = f"{prompt.instructions}\nReply in JSON with: {', '.join(f'{k} ({v})' for k, v in fields.items())}"
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt.text}]
        # The room for thinking stays out of the body, which is the cache's key.
        return {"messages": messages, "max_tokens": self._stated_tokens or VERDICT_TOKENS, "schema": prompt.schema}

    async def send(self, body: dict[str, Any]) -> RawReply:
        try:
            async with asyncio.timeout(self.timeout):
                reply = await self._server.complete(body["messages"], max_tokens=self.max_tokens, schema=body["schema"])
        except Rejected as error:
            if error.is_busy:
                raise Postponed(f"the judge is still busy after several waits ({error}). Try again later.") from None
            raise
        if reply.has_thought and not self._stated_tokens:
            self._make_room_for_thinking()
        problem = {"end": None, "length": CUT_OFF, "refusal": REFUSED}.get(reply.stop, "it called a tool")
        if reply.stop == "length" and self._server.is_full(reply):
            problem = str(self._server.overflow())
        counted = reply.input_tokens is not None and reply.output_tokens is not None
        tokens = Tokens(reply.input_tokens or 0, reply.output_tokens or 0) if counted else None
        return RawReply(reply.text, reply.model, tokens, problem, refused=reply.stop == "refusal")

    def _make_room_for_thinking(self) -> None:
        """Allow more tokens from now on. A reply that was cut off is asked for once more, and so gets them.

        Thinking is not switched off: with `think: false`, some versions of Ollama do not enforce the schema.
        """
        served = self._server.served
        room = CHAT_THINKING_TOKENS
        if served.kind == "other" and served.context:
            room = min(room, served.context // 2)  # vLLM refuses a limit that does not fit beside the prompt.
        self.max_tokens = max(self.max_tokens, room)


def key_variable(settings: ModelSettings, env: Environment) -> str | None:
    """The environment variable that holds this judge's key. The Anthropic key never goes to a base_url."""
    return settings.api_key_env or (None if settings.base_url else claude_access.default_key_variable(env))


def api_key(settings: ModelSettings, env: Environment) -> str | None:
    return env.first(key_variable(settings, env) or "")


def missing_key(settings: ModelSettings, env: Environment) -> str | None:
    """The variable that must be set before this judge can be asked, if any."""
    return None if api_key(settings, env) else key_variable(settings, env)


def configured(project: Project) -> bool:
    """Whether there is a judge, and every rung has its key."""
    rungs = project.settings.judge.rungs.values()
    return bool(rungs) and not any(missing_key(rung, project.env) for rung in rungs)


def takes_batches(settings: ModelSettings, project: Project) -> bool:
    """Whether a judge is behind an API that has Message Batches, and so their discount."""
    return not settings.base_url and not claude_access.find_access(project.env, "").is_cloud


def require(project: Project, otherwise: str = "") -> None:
    """Raise Problem unless a judge is configured. `otherwise` adds another remedy to the message."""
    if not configured(project):
        missing = (missing_key(rung, project.env) for rung in project.settings.judge.rungs.values())
        key = next(filter(None, missing), claude_access.API_KEY)
        raise Problem(f"no judge is configured. Set {key}, or name a model under [judge] in {files.CONFIG}{otherwise}.")


async def open_judge(settings: ModelSettings, project: Project, stack: AsyncExitStack) -> Judge:
    """Build the right kind of judge for these settings. Its connections close with `stack`."""
    variable = missing_key(settings, project.env)
    if variable:
        raise Problem(f"the judge {settings.model} needs a key. Set {variable}.")
    key = api_key(settings, project.env)
    claude_access.header_value(key or "", key_variable(settings, project.env) or "")
    if not settings.base_url:
        return HostedJudge(settings, project, stack)
    from tracegold.llm import chat

    url = project.env.expand(settings.base_url)
    server = await stack.enter_async_context(chat.connect(url, settings.model, key, project))
    return ChatJudge(settings, project, server)
