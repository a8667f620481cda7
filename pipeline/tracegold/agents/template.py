"""The user's request template. It is filled in one pass, into parsed values, so a case's text stays text."""

import re
import uuid
from difflib import get_close_matches
from typing import Any

from tracegold.environment import Environment
from tracegold.errors import CallFailed, Problem
from tracegold.util import files, jsontext

NAMES = ["input", "messages", "ui_messages", "history", "session"]
SLOT = re.compile(r"\$\{\w+\}|\{((?:input(?:\.[\w-]+)*)|(?:ui_)?messages|history|session)\}")
LOOKALIKE = re.compile(r"\{\{ *(\w+) *\}\}|(?<!\$)\{( *\w+ *)\}")


def slots(body: dict[str, Any], env: Environment) -> set[str]:
    """The placeholders that a template uses. Raises Problem for one that would reach the agent unfilled."""
    used: set[str] = set()

    def inspect(text: str) -> str:
        env.expand(text)
        used.update(name.partition(".")[0].removeprefix("ui_") for name in SLOT.findall(text) if name)
        for found in LOOKALIKE.finditer(text):
            close = get_close_matches((found[1] or found[2]).strip().lower(), NAMES, 1, 0.8)
            if found[2] not in NAMES and (close or found[0] == text):
                known = ", ".join(f"{{{name}}}" for name in close or NAMES)
                raise Problem(f"{files.CONFIG}: agent.body: {found[0]} is not a placeholder. Use {known}.")
        return text

    try:
        jsontext.dumps(jsontext.map_text(body, inspect))
    except (TypeError, ValueError) as error:
        raise Problem(f"{files.CONFIG}: agent.body: {error}. Keep to JSON values, and quote dates.") from None
    if not used & {"input", "messages"}:
        raise Problem(f"{files.CONFIG}: agent.body has no {{input}} or {{messages}}, so no case is sent. Add one.")
    return used


def fill(template: Any, values: dict[str, Any], env: Environment) -> Any:
    """Fill in the placeholders. One that is a whole string becomes its JSON value; inside other text, text."""
    if isinstance(template, dict):
        return {key: fill(item, values, env) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, values, env) for item in template]
    if not isinstance(template, str):
        return template
    if whole := SLOT.fullmatch(template):
        return _value(whole, values, env)
    return SLOT.sub(lambda found: jsontext.as_text(_value(found, values, env)), template)


def _ui_message(message: dict[str, Any]) -> dict[str, Any]:
    """A message as the Vercel AI SDK's `useChat` sends it."""
    parts = [{"type": "text", "text": jsontext.as_text(message["content"])}]
    return {"id": str(uuid.uuid4()), "role": message["role"], "parts": parts}


def _value(slot: re.Match[str], values: dict[str, Any], env: Environment) -> Any:
    if not slot[1]:
        return env.expand(slot[0])
    if slot[1] == "ui_messages":
        return [_ui_message(message) for message in values["messages"]]
    value: Any = values
    for key in slot[1].split("."):
        if not isinstance(value, dict) or key not in value:
            raise CallFailed(f"not asked: agent.body needs {slot[0]}, which this case's input does not have")
        value = value[key]
    return value
