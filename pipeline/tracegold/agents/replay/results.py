"""Matches a live tool call to a recorded one, for the replay server and the built-in tool loop alike."""

import re
from typing import Any

from tracegold.records import ToolCall
from tracegold.util import jsontext
from tracegold.util.tools import is_free_text


class RecordedResults:
    """A case's `tool_results`, as one attempt uses them up."""

    def __init__(self, recorded: list[ToolCall]) -> None:
        self._left = list(recorded)

    def take(self, call: ToolCall, *, reworded: bool = True) -> ToolCall | None:
        """The recorded call that answers this one, if any. With `reworded`, free text may differ."""
        named = [each for each in self._left if each.name == call.name]
        fitting = [each for each in named if _fits(each.args, call.args)]
        if reworded and not fitting:
            fitting = _reworded(named, call.args)
        if not fitting:
            return None
        closest = max(fitting, key=lambda each: len(each.args or {}))
        # Results for the same arguments are given in order, and the last one stays.
        if sum(each.args == closest.args for each in fitting) > 1:
            self._left.remove(closest)
        return closest

    def mark_missed(self, call: ToolCall) -> None:
        """Mark a call that nothing answers, and give it the error that the agent gets as its result."""
        is_known = any(each.name == call.name for each in self._left)
        call.result = {"error": "no result for these arguments" if is_known else "this tool is not available now"}
        call.missed = True


def _reworded(recorded: list[ToolCall], given: dict[str, Any]) -> list[ToolCall]:
    """Find the closest recorded calls that differ only in free text, which no model words the same way twice."""

    firm_given = _without_free_text(given)

    def words(args: dict[str, Any]) -> set[str]:
        return set(re.findall(r"\w{3,}", " ".join(map(str, args.values())).casefold()))

    def shared(call: ToolCall) -> int:
        if not isinstance(call.args, dict):
            return 0
        firm = _without_free_text(call.args)
        return len(firm) + len(words(call.args) & words(given)) if _fits(firm, firm_given) else 0

    closest = max(filter(shared, recorded), key=shared, default=None)
    return [call for call in recorded if closest and call.args == closest.args]


def _without_free_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_free_text(item) for key, item in value.items() if not is_free_text(key)}
    return list(map(_without_free_text, value)) if isinstance(value, list) else value


def _fits(recorded: Any, given: dict[str, Any]) -> bool:
    def normalised(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: normalised(item) for key, item in value.items()}
        return list(map(normalised, value)) if isinstance(value, list) else jsontext.as_text(value).strip().casefold()

    if not isinstance(recorded, dict):
        return not recorded
    return all(
        given.get(key) == value or normalised(given.get(key)) == normalised(value) for key, value in recorded.items()
    )
