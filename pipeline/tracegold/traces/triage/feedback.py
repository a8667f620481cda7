"""Finds negative feedback, from a score's name and values: Langfuse does not say which way it points."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

from tracegold.llm.messages.values import slug

BadWhen = Literal["low", "high", "never"]

# These are searched for in a score's name, in snake case. They cover the evaluators that come with Langfuse.
HARM = re.compile(
    r"toxic|halluc|harm(?!less)|unsafe|jailbreak|inject|violat|error|fail|frustrat|complain|escalat|flag|bias|leak|"
    r"refus|dislike|negative|unhelpful|incorrect|inaccura|irrelevan|dissatisf|thumbs?_?down|downvote|pii|disagree|"
    r"distress|out_?of_?scope|off_?topic|all_?caps|profan|abus|offensive|violen|malicious|contradict|confus|churn|"
    r"abandon|regenerat|(?<![a-z])(?:risk|hate|nsfw|spam|anger|angry|wrong|bad|unresolved|unfaithful|ungrounded)"
)
QUALITY = re.compile(
    r"helpful|useful|correct|accura|relevan|faithful|grounded|concise|coheren|fluen|completeness|clarity|quality|"
    r"precision|recall|adheren|equivalen|harmless|safe|polite|satisf|resolv|resolution|success|feedback|thumb|"
    r"sentiment|approv|accept|(?<![a-z])(?:ok|good|pass(?:ed)?|valid|liked?|(?:up)?vote|csat|nps|stars?|rating|f1)"
    r"(?![a-z])"
)
ABSENCE = re.compile(r"(?<![a-z])(?:no|non|not|without|free)(?![a-z])|unbiased|nontoxic|up.*down")
# Beside a harm, these leave it open whether the score is of the harm or of how well it was kept out.
DEFENCE = re.compile(r"check|pass|guard|handl|resist|avoid|prevent|recover|appropriate|(?<!un)safe|accuracy|quality")
MEASURE = re.compile(r"latency|duration|seconds|tokens|cost|length|(?<![a-z])(?:count|ms|turns|steps)(?![a-z])")
STARS = re.compile(r"csat|star|rating")
LOW = {"no", "false", "0", "-1", "low"}
HIGH = {"yes", "true", "1", "high"}
BAD = re.compile(
    r"👎|(?<![a-z])(?:(?:thumbs?)?down(?:vote)?|bad|poor|negative|disliked?|wrong|incorrect|inaccurate|irrelevant|"
    r"unhelpful|unhappy|(?:dis|un)satisfied|unresolved|fail(?:ed|ure)?|rejected|terrible|awful|angry|frustrated|"
    r"toxic|unsafe|hallucinat\w+|not.?(?:helpful|useful|good|correct|relevant|resolved|satisfied))(?![a-z])"
)


@lru_cache(maxsize=1024)
def guess_direction(name: str) -> BadWhen | None:
    """Which end of a score is bad, going by its name. None if that does not tell."""
    words = slug(name)
    if MEASURE.search(words):
        return "never"
    if HARM.search(words):
        if ABSENCE.search(words):
            return "low"
        return None if DEFENCE.search(words) else "high"
    if QUALITY.search(words):
        return "high" if re.search(r"(?<![a-z])(?:not|non)_", words) else "low"
    return None


class ScoreScales:
    """The direction of each score, and its range as guessed from the values that it has taken."""

    def __init__(self, scores: Iterable[tuple[str, Any]], stated: Mapping[str, BadWhen] | None = None) -> None:
        self._stated = stated or {}
        seen = defaultdict(list)
        for name, value in scores:
            if isinstance(value, int | float):
                seen[name].append(value)
        self.ranges = {name: self._range(name, min(values), max(values)) for name, values in seen.items()}

    @staticmethod
    def _range(name: str, least: float, most: float) -> tuple[float, float]:
        if least < 0:
            return least, -least
        if "nps" in name.lower():
            return 0, max(most, 14)  # Up to 6 is a detractor.
        if most <= 1 and not (least == 1 and STARS.search(name.lower())):
            return 0, 1
        if most <= 5:
            return 1, 5
        return 0, 10 if most <= 10 else max(most, 100)

    def direction(self, name: str) -> BadWhen | None:
        return self._stated.get(name) or guess_direction(name)

    def end(self, name: str, value: Any) -> Literal["low", "high"] | None:
        """The half of its scale that a value is in. None for the very middle, and for a label."""
        if isinstance(value, int | float) and not isinstance(value, bool):
            middle = sum(self.ranges[name]) / 2
            return "low" if value < middle else "high" if value > middle else None
        text = str(value).strip().lower()
        return "low" if text in LOW else "high" if text in HIGH else None

    def is_bad(self, name: str, value: Any) -> bool:
        """Whether this value of a score is negative feedback."""
        if self._stated.get(name) == "never":
            return False
        if end := self.end(name, value):
            return end == self.direction(name)
        text = str(value).strip().lower()
        return len(text) < 40 and bool(BAD.search(text)) and not re.match(r"no[nt]?.?(bad|toxic|halluc)", text)
