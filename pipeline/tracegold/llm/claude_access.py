"""Where requests for Claude go, and what identifies us there: Anthropic, a gateway, Bedrock or Foundry."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from tracegold.config import url_from
from tracegold.environment import CUSTOM_HEADERS, Environment, custom_headers
from tracegold.errors import Problem

ANTHROPIC = "https://api.anthropic.com"
API_KEY = "ANTHROPIC_API_KEY"
AUTH_TOKEN = "ANTHROPIC_AUTH_TOKEN"
WORKSPACE = "ANTHROPIC_WORKSPACE_ID"
WORKSPACE_HEADER = "anthropic-workspace-id"
HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
BEDROCK_HOST = re.compile(r"bedrock-(?:mantle|runtime)\..+\.(?:api\.aws|amazonaws\.com)")
Platform = Literal["Anthropic", "Bedrock", "Foundry", "the gateway"]


@dataclass(frozen=True)
class Access:
    endpoint: str
    key_variable: str
    env: Environment = field(repr=False)

    @property
    def key(self) -> str | None:
        return self.env.first(self.key_variable)

    @property
    def platform(self) -> Platform:
        host = urlsplit(self.endpoint).hostname or ""
        if host == urlsplit(ANTHROPIC).hostname:
            return "Anthropic"
        if BEDROCK_HOST.fullmatch(host):
            return "Bedrock"
        return "Foundry" if host.endswith(".services.ai.azure.com") else "the gateway"

    @property
    def is_cloud(self) -> bool:
        """Whether this is a cloud that has neither the Models API nor Message Batches."""
        return self.platform in ("Bedrock", "Foundry")

    def headers(self) -> dict[str, str | None]:
        """Headers for every request. None takes out one that the SDK would send."""
        headers: dict[str, str | None] = {}
        if self.platform == "Foundry" and self.key_variable != AUTH_TOKEN:
            headers = {"authorization": None, "x-api-key": self.key}  # There, a bearer token is one of Entra's.
        if workspace := self.env.first(WORKSPACE):
            headers[WORKSPACE_HEADER] = header_value(workspace, WORKSPACE)
        for name, value in custom_headers(self.env).items():
            if not HEADER_NAME.fullmatch(name):
                raise Problem(f"{CUSTOM_HEADERS} holds a bad header name. Write one `Name: value` a line.")
            headers[name] = header_value(value, CUSTOM_HEADERS)
        return headers


def find_access(env: Environment, key_variable: str) -> Access:
    return Access(url_from(env, "ANTHROPIC_BASE_URL") or ANTHROPIC, key_variable, env)


def default_key_variable(env: Environment) -> str:
    """The variable that holds the key, in the SDK's order of preference."""
    return next(filter(env.first, [API_KEY, AUTH_TOKEN]), API_KEY)


def header_value(value: str, variable: str) -> str:
    """Refuse what no header can hold. The HTTP library would quote it, in a spelling that the scrubber misses."""
    if not re.fullmatch(r"[ -~]*", value):
        raise Problem(f"{variable} holds a line break or a character outside ASCII. Copy it again.")
    return value
