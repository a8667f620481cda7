"""Chooses the recorded calls and results that a case keeps."""

from collections import defaultdict
from typing import Any

from tracegold.cases.text import fold
from tracegold.config import AgentSettings
from tracegold.promote.arguments import FRESH_KEY, MOST_WORDS
from tracegold.promote.comparison import is_failure
from tracegold.promote.values import mentions, said_in
from tracegold.records import Answer, ToolCall
from tracegold.redact.detect.field_names import snake
from tracegold.util import jsontext
from tracegold.util.tools import is_free_text, is_named


def tool_results(recorded: Answer, message: Any, agent: AgentSettings) -> list[dict[str, Any]]:
    """The whole conversation's calls, in order. `message` is the user's last."""
    kept: list[ToolCall] = []
    known = fold(said_in([message, *(turn.input for turn in recorded.turns)]))
    for calls in [*(turn.tool_calls or [] for turn in recorded.turns), recorded.tool_calls or []]:
        if agent.turns == "whole" or agent.base_url:  # The agent starts at the last turn, so the latest result wins.
            kept = [old for old in kept if not any((old.name, old.args) == (new.name, new.args) for new in calls)]
        for call in calls:
            if not is_named(call.name, *agent.live_tools):
                kept.append(_repeatable(call, known) if agent.replay and not agent.base_url else call)
            known += f" | {fold(said_in(call.result))}"
    return _without_repeats([call.model_dump() for call in kept])


def _without_repeats(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Keep once a call that always gave the same result: replay gives the last result again and again."""
    results = defaultdict(set)
    keys = [jsontext.digest([entry["name"], entry["args"]]) for entry in entries]
    for key, entry in zip(keys, entries, strict=True):
        results[key].add(jsontext.digest(entry["result"]))
    first = {key: place for place, key in reversed(list(enumerate(keys)))}
    return [entries[place] for place, key in enumerate(keys) if first[key] == place or len(results[key]) > 1]


def _repeatable(call: ToolCall, known: str) -> ToolCall:
    """The call without arguments that the agent makes up anew each time, since replay would never match them."""
    if not isinstance(call.args, dict) or is_failure(call.result):
        return call

    def is_made_up(key: str, value: Any) -> bool:
        if not isinstance(value, str | int | float) or is_free_text(key) or mentions(known, value):
            return False
        is_fresh = FRESH_KEY.search(snake(key)) and len(str(value)) > 7
        return bool(is_fresh) or len(str(value).split()) > MOST_WORDS

    args = {key: value for key, value in call.args.items() if not is_made_up(key, value)}
    return call.model_copy(update={"args": args})
