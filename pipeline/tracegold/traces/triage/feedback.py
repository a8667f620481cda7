"""Finds negative feedback, from a score's name and values: Langfuse does not say which way it points."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

# Scores where more is worse, and scores that measure something other than quality.
HARM = re.compile(
    r"toxic|halluc|harm(?!less)|unsafe|jailbreak|inject|violat|error|fail|frustrat|complain|escalat|flag|bias|leak|"
    r"refus|dislike|negative|unhelpful|incorrect|inaccura|irrelevan|dissatisf|thumbs?.?down|downvote|pii"
)
ABSENCE = re.compile(r"(?<![a-z])(?:no|non|not|without|free)(?![a-z])")
MEASURE = re.compile(r"latency|duration|seconds|tokens|cost|length|(?<![a-z])(?:count|ms|turns|steps)(?![a-z])")
STARS = re.compile(r"csat|star|rating")
NO = {"no", "false", "0", "-1"}
YES = {"yes", "true", "1"}
BAD = re.compile(
    r"👎|(?<![a-z])(?:(?:thumbs?)?down(?:vote)?|bad|poor|negative|disliked?|wrong|incorrect|inaccurate|irrelevant|"
    r"unhelpful|unhappy|(?:dis|un)satisfied|unresolved|fail(?:ed|ure)?|rejected|terrible|awful|angry|frustrated|"
    r"toxic|unsafe|hallucinat\w+|not.?(?:helpful|useful|good|correct|relevant|resolved|satisfied))(?![a-z])"
)


class ScoreScales:
    """The range of each numeric score, guessed from the values that it has taken."""

    def __init__(self, scores: Iterable[tuple[str, Any]]) -> None:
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

    def is_bad(self, name: str, value: Any) -> bool:
        """Whether this value of a score is negative feedback."""
        lower = name.lower()
        harm = bool(HARM.search(lower)) and not ABSENCE.search(lower) and not re.search("up.*down", lower)
        if isinstance(value, bool):
            return value is harm
        if isinstance(value, int | float):
            low, high = self.ranges[name]
            middle = (low + high) / 2
            return not MEASURE.search(lower) and (value > middle if harm else value < middle)
        text = str(value).strip().lower()
        labelled = len(text) < 40 and bool(BAD.search(text)) and not re.match(r"no[nt]?.?(bad|toxic|halluc)", text)
        bad_answers = YES | {"high"} if harm else NO
        return labelled or text in bad_answers
