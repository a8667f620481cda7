"""Decide which configured values are credentials, and scrub them from what is stored, shown or sent.

A value is a credential if its name says so, such as `Authorization` or `${AGENT_TOKEN}`. It is a setting if its name
says that, such as `X-Env` or `${AGENT_MODEL}`. Under any other name it is a credential if it looks generated.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from tracegold.environment import VARIABLE, Environment, custom_headers
from tracegold.util import jsontext

MARK = "[scrubbed]"
KEY_VARIABLES = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "LANGFUSE_SECRET_KEY", "LF_SECRET_KEY"]
SHORTEST = 6  # Anything shorter would match ordinary words.
SHORTEST_PART = 8  # Of a credential that was cut.
WRAPPING = 10  # Our records wrap a value in up to this many levels.

# These two are searched in a name's words, in lower case and joined by single spaces.
CREDENTIAL_NAME = re.compile(
    r"(?:key|token|secret|pass(?:word|wd|phrase|code)?|credential|cookie|signature|auth|authori[sz]ation)s?\d*\b"
    r"|\b(?:authentication|bearer|jwt|pat|pin|pwd?|sig|sas|otp|hmac|creds?|dsn|webhook|heartbeat|session)\b"
    r"|(?:^|access |auth )code$"
)
SETTING_NAME = re.compile(
    r"\b(?:model|deployment|env|environment|stage|region|tenant|org|project|version|sha|commit|branch|id|name|user"
    r"|agent|mode|type|accept|language|locale|url|host|port|path|dir|file|max tokens)$"
)
ALWAYS_CREDENTIAL = re.compile(r"session id$|webhook|heartbeat|secret (?:url|path)$")
# A long run of letters and digits that is no word with a number after it, or a UUID.
GENERATED = re.compile(r"(?=[a-z0-9]{8})[a-z]*\d+[a-z]|[a-z0-9]{20}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}", re.IGNORECASE)
SCHEME = re.compile(r"^(?:bearer|basic|token|api-?key|key) +", re.IGNORECASE)
URL = re.compile(r"\w+://[^\s\"']+")
SLOT = re.compile(r"\$?\{\w+\}")

# A weak password, or a placeholder key such as `ollama`, can also be the name of a field, a model or an environment.
WORDLIKE = re.compile(r"[A-Za-z_-]{1,16}")
NOT_IN_A_JSON_KEY = r'(?!\w{0,40}\\{0,7}": ?)'
# The fields of an answer, a judge or a Langfuse observation that name something, and that grades and filters go by.
NAME_FIELDS = frozenset(
    {"id", "name", "type", "level", "model", "environment", "release", "version", "tags", "git_sha", "trace_id"}
    | {"traceId", "traceName", "parentObservationId", "sessionId", "providedModelName", "verdict", "case"}
)


class Secrets:
    """The credentials of one project."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._patterns: dict[str, re.Pattern[str] | None] = {}  # Longest first. Only word-like secrets have one.
        for value in values:
            self.add(value)

    def add(self, secret: str) -> None:
        """Scrub this too from now on, also as JSON text spells it."""
        if len(secret) < SHORTEST:
            return
        pattern = re.compile(re.escape(secret) + NOT_IN_A_JSON_KEY) if WORDLIKE.fullmatch(secret) else None
        patterns = self._patterns | {secret: pattern, json.dumps(secret)[1:-1]: pattern}
        self._patterns = dict(sorted(patterns.items(), key=lambda item: -len(item[0])))

    def scrub(self, value: Any) -> Any:
        """A copy of a text, a record or a list of records, with `[scrubbed]` in place of each credential."""
        if isinstance(value, list):
            return [self._scrub_record(item) for item in value]
        return self._scrub_record(value)

    def scrub_parts(self, text: str) -> str:
        """Scrub a text that may have cut a credential short, such as the reason that a user's check gives."""
        text = self._scrub_text(text)
        for secret in (secret for secret, wordlike in self._patterns.items() if not wordlike):
            parts = {secret[start : start + SHORTEST_PART] for start in range(len(secret) - SHORTEST_PART + 1)}
            starts = [start for start in range(len(text)) if text[start : start + SHORTEST_PART] in parts]
            hidden = {start + offset for start in starts for offset in range(SHORTEST_PART)}
            runs = groupby(range(len(text)), hidden.__contains__)
            text = "".join(MARK if is_hidden else "".join(text[at] for at in run) for is_hidden, run in runs)
        return text

    def scrub_name(self, name: str) -> str:
        """Scrub a JSON key or a model's name: only of credentials that no name could hold by chance."""
        for secret, pattern in self._patterns.items():
            if not pattern:
                name = name.replace(secret, MARK)
        return name

    def _scrub_text(self, text: str) -> str:
        for secret, pattern in self._patterns.items():
            if secret in text:
                text = pattern.sub(MARK, text) if pattern else text.replace(secret, MARK)
        return text

    def _scrub_record(self, record: Any) -> Any:
        if not isinstance(record, dict):
            return self._walk(record, self._scrub_text)
        return {
            self.scrub_name(str(key)): self._walk(item, self.scrub_name if key in NAME_FIELDS else self._scrub_text)
            for key, item in record.items()
        }

    def _walk(self, value: Any, scrub: Callable[[str], str], depth: int = -WRAPPING) -> Any:
        if isinstance(value, str):
            return scrub(value)
        if depth > jsontext.MAX_DEPTH:
            raise ValueError(jsontext.TOO_DEEP)
        if isinstance(value, list):
            return [self._walk(item, scrub, depth + 1) for item in value]
        if isinstance(value, dict):
            return {
                self.scrub_name(str(key)): self._walk(item, self._scrub_text, depth + 1) for key, item in value.items()
            }
        return value


def find_secrets(settings: dict[str, Any], env: Environment) -> Secrets:
    """The credentials in these sections of the config, in the variables that they use, and in our own variables."""
    keys = [env.first(name) or "" for name in KEY_VARIABLES]
    in_headers = [found for name, value in custom_headers(env).items() for found in _in_value(value, [name])]
    return Secrets([*keys, *in_headers, *in_settings(settings, env)])


def in_settings(settings: dict[str, Any], env: Environment) -> list[str]:
    """The credentials in these sections of the config, and in the variables that they use."""
    texts = [(path, value) for path, value in jsontext.scalars(settings) if isinstance(value, str)]
    return [found for path, text in texts for found in _in_setting(path, text, env)]


def in_variable(name: str, value: str) -> list[str]:
    """The credentials in a variable that no setting names."""
    return [*_in_value(value, [name]), *(found for url in URL.findall(value) for found in _in_url(url))]


def _in_setting(path: tuple[str, ...], text: str, env: Environment) -> Iterator[str]:
    if path[-1] == "api_key_env":
        yield env.first(text) or ""
        return
    filled = VARIABLE.sub(lambda variable: env.first(variable[1]) or variable[0], text)
    for url in URL.findall(filled):
        yield from _in_url(url)
    # The name of a header or of a field of the body says what it holds. The name of a command, or `url`, does not.
    names_its_value = path[0] == "notify" or path[1] in ("headers", "body", "model")
    place = [path[-1]] if names_its_value else []
    for variable in VARIABLE.findall(text):
        yield from _in_value(env.first(variable) or "", [*place, variable])
    is_literal_setting = path[1] == "body" and not _names_credential(path[-1])
    if names_its_value and not is_literal_setting and not SLOT.search(text):
        yield from _in_value(text, place)


def _in_value(value: str, names: list[str]) -> Iterator[str]:
    """The credentials in a value that goes by these names."""
    if any(map(_names_credential, names)) or SCHEME.match(value):
        yield SCHEME.sub("", value.strip())
        yield from filter(GENERATED.search, re.findall(r"=([^;\s=]+)", value))  # Each cookie of several.
    elif URL.fullmatch(value):
        yield from filter(GENERATED.search, re.split(r"[/?&=#]", value)[3:])  # Past the scheme and the host.
    elif GENERATED.search(value) and not any(SETTING_NAME.search(_words(name)) for name in names):
        yield value


def _in_url(url: str) -> Iterator[str]:
    """A URL's login, also as it is sent in a header, and the parameters that are named like credentials."""
    try:
        parts = urlsplit(url)
    except ValueError:  # It is refused where it is used.
        return
    yield from (text for name, text in parse_qsl(parts.query) if _names_credential(name))
    password = parts.password
    if not password and GENERATED.search(parts.username or ""):  # As in https://TOKEN@host.
        password = parts.username
    if password:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        yield from (password, unquote(password), base64.b64encode(login.encode()).decode())


def _names_credential(name: str) -> bool:
    """The last word decides: `AUTH_TOKEN` is a credential, and `AUTH_MODE` and `TOKEN_URL` are not."""
    words = _words(name)
    if ALWAYS_CREDENTIAL.search(words):
        return True
    return bool(CREDENTIAL_NAME.search(words)) and not SETTING_NAME.search(words)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+(?![a-z])", name)).lower()
