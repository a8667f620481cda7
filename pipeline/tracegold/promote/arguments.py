"""Decides which arguments of a call a check holds the agent to: all but free text, times and ids made afresh."""

import re
from dataclasses import dataclass
from typing import Any

from tracegold.promote.values import held_in, leaves, mentions
from tracegold.records import ToolCall
from tracegold.redact.detect.field_names import snake
from tracegold.redact.sensitive import SensitiveValues

# A key only settles what its value leaves open: whether a few words are free text, or a number is made afresh.
PROSE_KEY = re.compile(
    r"(?:^|_)(?:q|query|question|summary|message|text|notes?|memo|comment|description|thought|content|body|subject"
    r"|title|prompt|expression|sql|input|keywords?)$"
)
FRESH_KEY = re.compile(r"(?:^|_)(?:at|ts|time|timestamp|now|nonce|seed|token|key|cursor|uuid|id|ref|reference)$")
CONSTANT = re.compile(r"\w+_\w+")
CHOICE = re.compile(r"(?:[^\W\d]|[ /'-]){1,40}(?:\d{1,2})?|\d{1,3}[^\W\d]{1,10}|-?\d{1,6}(?:\.\d+)?")
MOMENT = re.compile(r"(?:\d{4}-\d\d-(?P<day>\d\d))?[T ]?(?:(?P<hour>\d\d?):\d\d(?P<seconds>:[\d.]+)?\S*)?")
MOST_WORDS = 6
LONGEST = 80


@dataclass
class Arguments:
    conversation: str  # Folded.
    results: str  # The results that the case keeps, folded.
    stand_ins: list[str]
    recorded: list[ToolCall]
    live: list[ToolCall]  # Of every try.
    sensitive: SensitiveValues

    def stable(self, call: ToolCall) -> dict[str, Any]:
        """The arguments that a right agent passes again."""
        args = call.args if isinstance(call.args, dict) else {}
        return self._stable_part(call.name, "", args) or {}

    def is_given(self, value: Any) -> bool:
        """Whether the agent can copy the value from the case."""
        return mentions(self.conversation, value) or mentions(self.results, value)

    def _stable_part(self, tool: str, key: str, value: Any) -> Any:
        """A value without what is not stable in it. None if nothing is left."""
        if isinstance(value, dict):
            parts = {name: self._stable_part(tool, name, item) for name, item in value.items()}
            return {name: part for name, part in parts.items() if part is not None} or None
        if isinstance(value, list):
            items = [self._stable_part(tool, key, item) for item in value]
            return None if None in items else items
        return value if value is not None and self._is_stable(tool, key, value) else None

    def _is_stable(self, tool: str, key: str, value: Any) -> bool:
        text = str(value)
        if isinstance(value, bool):
            return True
        if not text or self.sensitive.quoted_in(text) or (isinstance(value, str) and self._is_prose(tool, key, text)):
            return False
        if self.is_given(value):
            return True
        if held_in(value, self.stand_ins):
            return False  # It stands for a value of the test backend, which a run sees as it is.
        if moment := MOMENT.fullmatch(text):
            return self._is_asked_for(moment)
        if value in _passed(self.recorded, tool, key) and value in _passed(self.live, tool, key):
            return True
        if FRESH_KEY.search(snake(key)):
            return False
        return bool(CHOICE.fullmatch(text)) if isinstance(value, str) else bool(abs(value) < 1e8)

    def _is_prose(self, tool: str, key: str, text: str) -> bool:
        if len(text) > LONGEST or len(text.split()) > MOST_WORDS:
            return True
        if PROSE_KEY.search(snake(key)) and not CONSTANT.fullmatch(text):
            return True
        if " " not in text or self.is_given(text):
            return False
        # A few words may be one of a list of choices, unless they are worded anew each time.
        return text[-1] in ".!?" or len(set(_passed(self.recorded + self.live, tool, key))) > 2

    def _is_asked_for(self, moment: re.Match[str]) -> bool:
        """Whether the conversation names a date's day or a time's hour. If not, it may count from now."""
        numbers = {int(number) for number in re.findall(r"(?<!\d)\d\d?(?!\d)", self.conversation)}
        if (moment["seconds"] or "").strip(":.0"):
            return False
        if moment["day"]:
            return int(moment["day"]) in numbers
        return bool(moment["hour"]) and not numbers.isdisjoint([int(moment["hour"]), int(moment["hour"]) % 12 or 12])


def _passed(calls: list[ToolCall], tool: str, key: str) -> list[Any]:
    return [value for call in calls if call.name == tool for name, value in leaves(call.args) if name == key]
