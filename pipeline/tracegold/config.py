"""The settings that `tracegold.toml` can hold, a class for each section."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tracegold.environment import LANGFUSE_URL, VARIABLE, Environment
from tracegold.errors import Problem
from tracegold.records import Authored
from tracegold.util import clock, files

NOT_A_URL = "not a URL. Write it like http://127.0.0.1:8000/path"


def listed(value: Any) -> Any:
    """A lone value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def _url(text: str) -> str:
    if not VARIABLE.search(text):
        parts = urlsplit(text)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(NOT_A_URL)
    return text


def url_from(env: Environment, *names: str) -> str | None:
    """The URL in the first of these variables that is set."""
    for name in filter(env.first, names):
        try:
            return _url(env.first(name) or "")
        except ValueError:
            raise Problem(f"{name}: {NOT_A_URL}") from None
    return None


def _jmespath(text: str) -> str:
    import jmespath

    try:
        jmespath.compile(text)
    except ValueError:
        raise ValueError("not a JMESPath expression. Write it like data.answer or messages[-1].content") from None
    return text


def _target(text: str) -> str:
    if not re.fullmatch(r"[\w./-]+:[\w.]+", text):
        raise ValueError("write it as module:function, like agent:build_agent")
    return text


def _replay(value: Any) -> Any:
    found = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", str(value))
    if not isinstance(value, bool) and not (found and 0 < int(found[1]) < 2**16):
        raise ValueError('write true, or a host and a port like "127.0.0.1:8765"')
    return value


Url = Annotated[str, AfterValidator(_url)]
JmesPath = Annotated[str, AfterValidator(_jmespath)]
Target = Annotated[str, AfterValidator(_target)]
Seconds = Annotated[float, BeforeValidator(clock.duration), Field(gt=0)]
Texts = Annotated[list[str], BeforeValidator(listed)]


class AgentSettings(Authored):
    """The agent under test. Give one of `url`, `python` and `base_url`, and point it at a test backend."""

    url: Url | None = Field(None, description="Where to POST each case. `AGENT_URL` overrides it.")
    python: Target | None = Field(None, description="A function, or a LangChain agent or its factory.")
    base_url: Url | None = Field(None, description="A bare OpenAI-compatible model, driven by the built-in tool loop.")
    model: str | None = Field(None, description="The model to record, unless the reply names one. `AGENT_MODEL`.")
    input_price: float | None = Field(None, ge=0, description="USD per million tokens, in place of the list price.")
    output_price: float | None = Field(None, ge=0, description="USD per million tokens. Give both prices.")
    timeout: Seconds = Field(120, description="Seconds for the whole reply.")
    concurrency: int = Field(4, ge=1, le=512, description="Cases in flight at once. With `setup`, 1.")
    start: str | None = Field(None, description="Shell command that launches this checkout's agent for the run.")
    start_timeout: Seconds = Field(60, description="Seconds for `start` to begin listening, and for other commands.")
    reset: str | None = Field(None, description="Shell command run before each round of attempts.")
    setup: str | None = Field(None, description="Shell command run before each attempt, with the case on stdin.")
    replay: Annotated[bool | str, BeforeValidator(_replay)] = Field(
        False, description="Answer the agent's tool calls from the case: `true`, or a `host:port` to listen on."
    )
    live_tools: Texts = Field([], description="Tools that the agent runs itself under `replay`. `get_*` is a glob.")
    headers: dict[str, str] = Field({}, description="Request headers. `${NAME}` reads the environment.")
    token: str | None = Field(None, description="Shell command that prints a short-lived `{token}` for the headers.")
    token_lifetime: Seconds = Field(240, description="Seconds after which `token` is run again.")
    body: dict[str, Any] | None = Field(
        None, description="The request, as [a template](agents.md#an-agent-with-its-own-api)."
    )
    output: JmesPath | None = Field(None, description="JMESPath to the answer in the reply.")
    tool_calls: JmesPath | None = Field(
        None, description="JMESPath to the tool calls, or `langfuse` to read the trace."
    )
    absent_tool_calls: Literal["unknown", "none"] = Field(
        "unknown", description="What a reply without tool calls means: `unknown`, or `none` were made."
    )
    trace_timeout: Seconds = Field(30, description='Seconds to wait for the trace, with `tool_calls = "langfuse"`.')
    turns: Literal["whole", "each"] = Field(
        "whole", description="Send a conversation `whole`, or `each` user turn in order to an agent that keeps state."
    )
    interpreter: str | None = Field(None, description="The Python for your code. Default: your venv, else `python3`.")
    shared: Texts = Field([], description="Untracked files that [other revisions](compare.md) need, such as `index/`.")
    system: str | None = Field(None, description="System prompt of the built-in tool loop.")
    tools: dict[str, Target] = Field({}, description="Your functions that answer the built-in loop's tools, by name.")
    max_tokens: int = Field(1024, ge=1, description="Limit on each step of the built-in tool loop.")
    api_key_env: str | None = Field(None, description="The variable that holds the key for `base_url`.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.url, self.python, self.base_url))) > 1:
            raise ValueError("keep only one of url, python and base_url")
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price, or neither")
        return self

    @model_validator(mode="after")
    def _one_attempt_per_backend(self) -> Self:
        if self.setup and "concurrency" not in self.model_fields_set:
            self.concurrency = 1
        return self


class ModelSettings(Authored):
    """A judge. A plain string is the name of an Anthropic model."""

    model: str = Field(min_length=1, description="The model's name.")
    base_url: Url | None = Field(None, description="An OpenAI-compatible server, such as Ollama or llama-server.")
    api_key_env: str | None = Field(None, description="The variable that holds the key for `base_url`.")
    input_price: float | None = Field(None, ge=0, description="USD per million tokens, where we know no price.")
    output_price: float | None = Field(None, ge=0, description="USD per million tokens, where we know no price.")


def _rung(value: Any) -> Any:
    if value is False:
        return None
    return {"model": value} if isinstance(value, str) else value


Rung = Annotated[ModelSettings | None, BeforeValidator(_rung)]


class JudgeSettings(Authored):
    """The paid rungs of the ladder. Giving one rung a `base_url` turns off the hosted default of the other."""

    cheap: Rung = Field(None, description="Asked first. Default: `claude-haiku-5-5`.")
    strict: Rung = Field(None, description="Asked on a fail or doubt; `false` for none. Default: `claude-opus-5-6`.")
    second_opinion: Rung = Field(None, description="A judge of another family, for `judge audit`.")
    timeout: Seconds | None = Field(None, description="Seconds a call. Default: 120, or 600 with `base_url`.")
    concurrency: int | None = Field(None, ge=1, le=512, description="Calls at once. Default: 4, or 1 with `base_url`.")
    max_tokens: int | None = Field(
        None, ge=1, le=20_000, description="Default: 1,024; for a model that thinks 4,096, or 8,192 with `base_url`."
    )
    max_bytes: int = Field(400_000, ge=1000, description="The longest prompt. Past it, tool results are cut.")
    max_cost: float | None = Field(None, ge=0, description="Default for `--max-cost`, in USD.")
    instructions: str = Field("", description="Your own standing guidance, added to the judge's instructions.")

    @model_validator(mode="after")
    def _hosted_defaults(self) -> Self:
        if not any(rung and rung.base_url for rung in (self.cheap, self.strict)):
            for name, model in {"cheap": "claude-haiku-5-5", "strict": "claude-opus-5-6"}.items():
                if name not in self.model_fields_set:
                    setattr(self, name, ModelSettings(model=model))
        return self

    @property
    def rungs(self) -> dict[str, ModelSettings]:
        """The ladder's judges by rung name, in the order that they are asked."""
        return {name: rung for name, rung in {"cheap": self.cheap, "strict": self.strict}.items() if rung}


class RunSettings(Authored):
    """Defaults for `run`."""

    confirm: bool = Field(True, description="Try a case again after a miss, and hold it to its record.")
    branch: str | None = Field(
        None, description="The main line. Default: the remote's default branch, else `main` or `master`."
    )


class LangfuseSettings(Authored):
    """Your Langfuse. Its keys come from `LANGFUSE_PUBLIC_KEY` and `LANGFUSE_SECRET_KEY`."""

    base_url: Url | None = Field(None, description="`LANGFUSE_BASE_URL` overrides it. There is no default.")
    environment: Texts = Field([], description="Export only these environments.")
    name: Texts = Field([], description="Export only traces with these names.")
    input: JmesPath | None = Field(None, description="JMESPath to the user's message in the root's input.")
    output: JmesPath | None = Field(None, description="JMESPath to the final answer in the root's output.")
    tool_calls: JmesPath | None = Field(None, description="JMESPath to the tool calls in the root's output.")
    bad_when: dict[str, Literal["low", "high", "never"]] = Field(
        {}, description="By a score's name: [which end of it is bad](reading-traces.md#scores)."
    )
    dataset: str = Field("tracegold", description="The dataset that `push` writes.")


class RedactSettings(Authored):
    """Additions to the redactor. It is always on."""

    keep: Texts = Field([], description="Values that are never replaced.")
    patterns: dict[str, str] = Field({}, description="More to replace: a regex for each kind.")
    fixtures: dict[str, dict[str, str | int]] = Field({}, description="Named records in the test backend, by id kind.")
    sensitive: Literal["ask", "keep"] = Field(
        "ask", description="Whether someone's [health or finances](privacy.md) need a person's yes to reach git."
    )


class NightlySettings(Authored):
    """What `nightly` does around the run."""

    update: str | None = Field(None, description="Shell command run first, such as `git pull --ff-only`.")
    export: bool = Field(False, description="Export new traces before the run.")
    push: bool = Field(False, description="[Push](langfuse.md#push) the cases and each finished run to Langfuse.")
    wait: Seconds = Field(7200, description="How long to wait for batches, like `2h`.")


class NotifySettings(Authored):
    """Where `nightly` reports. Write each as `${NAME}` to keep the address out of git."""

    webhook: Url | None = Field(None, description="Gets a Slack-compatible message when the state changes.")
    heartbeat: Url | None = Field(None, description="Pinged after every finished night.")


class HookSettings(Authored):
    """The pre-push hook."""

    paths: Texts = Field([], description="Run the smoke set only for pushes that touch these globs. Default: any.")
    set: str = Field("smoke", description="The tag of the smoke set.")


class Settings(Authored):
    cases: Texts = Field([files.CASES], min_length=1, description="Globs of JSON Lines or YAML case files.")
    checks: dict[str, Target] = Field({}, description="Your own check functions, by the name that cases use.")
    agent: AgentSettings = Field(default_factory=AgentSettings)
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    run: RunSettings = Field(default_factory=RunSettings)
    langfuse: LangfuseSettings = Field(default_factory=LangfuseSettings)
    redact: RedactSettings = Field(default_factory=RedactSettings)
    nightly: NightlySettings = Field(default_factory=NightlySettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)
    hook: HookSettings = Field(default_factory=HookSettings)


def build_settings(data: dict[str, Any], env: Environment, name: str, toml: str = "") -> Settings:
    """Validate the data of the config file called `name`, and apply the variables that override it."""
    settings = Settings.read(data, name, toml)
    if url := url_from(env, "AGENT_URL"):
        settings.agent = settings.agent.model_copy(update={"url": url, "python": None, "base_url": None})
    settings.langfuse.base_url = url_from(env, *LANGFUSE_URL) or settings.langfuse.base_url
    settings.agent.model = env.first("AGENT_MODEL") or settings.agent.model
    return settings
