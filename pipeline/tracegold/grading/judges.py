"""The kinds of judge. Each turns a prompt into a request body, and delivers one. To add a kind, see `open_judge`."""

import asyncio
import re
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from tracegold.config import ModelSettings, url_from
from tracegold.environment import Environment
from tracegold.errors import Problem
from tracegold.grading.prompt import Prompt
from tracegold.llm.prices import Tokens
from tracegold.llm.transport import CUT_OFF, RawReply
from tracegold.project import Project
from tracegold.util import files, tasks

if TYPE_CHECKING:
    from tracegold.llm.chat import ChatServer
    from tracegold.llm.claude import Claude

CAN_SKIP_THINKING = re.compile(r"claude-(haiku-5-5|sonnet-5|opus-5)(-\d{8})?")
ALWAYS_THINKS = re.compile(r"claude-(sonnet-5-[56]|opus-5-[56])(-\d{8})?")
THINKS_ON_REQUEST = re.compile(r"claude-[a-z]+-4.*")
# The shortest prefix, in tokens, that a model caches. Where it is not known we assume the longest.
CACHE_MINIMUM = {"claude-haiku-5-5": 512, "claude-opus-5": 512, "claude-opus-5-5": 512, "claude-sonnet-5": 1024}
LONGEST_CACHE_MINIMUM = 4096


def thinks(model: str) -> bool:
    """Whether we must expect a model to think before it answers."""
    return not (CAN_SKIP_THINKING.fullmatch(model) or THINKS_ON_REQUEST.fullmatch(model))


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

    @abstractmethod
    async def send(self, body: dict[str, Any]) -> RawReply:
        """Send one request. Raises CallFailed or TimeoutError for this request, and Unavailable for all after it."""


class HostedJudge(Judge):
    """A model on Anthropic's API. The SDK loads only when a verdict is not in the cache."""

    batches = True

    def __init__(self, settings: ModelSettings, project: Project, stack: AsyncExitStack) -> None:
        limits = project.settings.judge
        max_tokens = limits.max_tokens or (4096 if thinks(settings.model) else 1024)  # Thinking spends the same budget.
        endpoint = url_from(project.env, "ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        super().__init__(settings, limits.timeout or 120, limits.concurrency or 4, max_tokens, endpoint)
        self._stack = stack
        self._scrub = project.scrub
        self._key = api_key(settings, project.env)
        self._loading = asyncio.Lock()
        self._api: Claude | None = None

    def body(self, prompt: Prompt) -> dict[str, Any]:
        name = self.settings.model
        body: dict[str, Any] = {
            "model": name,
            "max_tokens": self.max_tokens,
            "system": prompt.instructions,
            "messages": [{"role": "user", "content": prompt.text}],
            "output_config": {"format": {"type": "json_schema", "schema": prompt.schema}},
        }
        if len(prompt.instructions) // 4 >= CACHE_MINIMUM.get(name, LONGEST_CACHE_MINIMUM):
            body["system"] = [{"type": "text", "text": prompt.instructions, "cache_control": {"type": "ephemeral"}}]
        if CAN_SKIP_THINKING.fullmatch(name):
            body["thinking"] = {"type": "disabled"}
        elif ALWAYS_THINKS.fullmatch(name):
            body["output_config"]["effort"] = "low"
        return body

    async def api(self) -> "Claude":
        async with self._loading:
            if not self._api:
                await tasks.load("tracegold.llm.claude", "genai_prices.data")
                from tracegold.llm.claude import Claude

                self._api = Claude(self.endpoint, self._key, key_variable(self.settings), self.timeout, self._scrub)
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
        super().__init__(
            settings, limits.timeout or 600, limits.concurrency or 1, limits.max_tokens or 1024, settings.base_url or ""
        )
        self.identity = {"model": served.model, "digest": served.digest, "quantization": served.quantization}
        self._server = server

    def body(self, prompt: Prompt) -> dict[str, Any]:
        # The server enforces the schema but does not show it to the model, so the instructions name the fields.
        fields = {name: "|".join(rule.get("enum", ["..."])) for name, rule in prompt.schema["properties"].items()}
        system = f"{prompt.instructions}\nReply in JSON with: {', '.join(f'{k} ({v})' for k, v in fields.items())}"
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt.text}]
        return {"messages": messages, "max_tokens": self.max_tokens, "schema": prompt.schema}

    async def send(self, body: dict[str, Any]) -> RawReply:
        async with asyncio.timeout(self.timeout):
            reply = await self._server.complete(**body)
        error = {"end": None, "length": CUT_OFF, "refusal": "the model refused"}.get(reply.stop, "it called a tool")
        counted = reply.input_tokens is not None and reply.output_tokens is not None
        tokens = Tokens(reply.input_tokens or 0, reply.output_tokens or 0) if counted else None
        return RawReply(reply.text, reply.model, tokens, error)


def key_variable(settings: ModelSettings) -> str | None:
    """The environment variable that holds this judge's key. The Anthropic key never goes to a base_url."""
    return settings.api_key_env or (None if settings.base_url else "ANTHROPIC_API_KEY")


def api_key(settings: ModelSettings, env: Environment) -> str | None:
    return env.first(key_variable(settings) or "")


def missing_key(settings: ModelSettings, env: Environment) -> str | None:
    """The variable that must be set before this judge can be asked, if any."""
    return None if api_key(settings, env) else key_variable(settings)


def configured(project: Project) -> bool:
    """Whether there is a judge, and every rung has its key."""
    rungs = project.settings.judge.rungs.values()
    return bool(rungs) and not any(missing_key(rung, project.env) for rung in rungs)


def require(project: Project, otherwise: str = "") -> None:
    """Raise Problem unless a judge is configured. `otherwise` adds another remedy to the message."""
    if not configured(project):
        missing = (missing_key(rung, project.env) for rung in project.settings.judge.rungs.values())
        key = next(filter(None, missing), "ANTHROPIC_API_KEY")
        raise Problem(f"no judge is configured. Set {key}, or name a model under [judge] in {files.CONFIG}{otherwise}.")


async def open_judge(settings: ModelSettings, project: Project, stack: AsyncExitStack) -> Judge:
    """Build the right kind of judge for these settings. Its connections close with `stack`."""
    variable = missing_key(settings, project.env)
    if variable:
        raise Problem(f"the judge {settings.model} needs a key. Set {variable}.")
    key = api_key(settings, project.env)
    # The HTTP library would quote such a key in its error, in a spelling that the scrubber does not know.
    if not re.fullmatch(r"[ -~]*", key or ""):
        raise Problem(f"{key_variable(settings)} holds a line break or a character outside ASCII. Copy it again.")
    if not settings.base_url:
        return HostedJudge(settings, project, stack)
    from tracegold.llm import chat

    url = project.env.expand(settings.base_url)
    server = await stack.enter_async_context(chat.connect(url, settings.model, key, project.root))
    return ChatJudge(settings, project, server)
