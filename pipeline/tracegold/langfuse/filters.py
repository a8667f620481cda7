"""Which traces an export keeps. Servers ignore parameters that they do not know, so we check every trace too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple

from tracegold import clock
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.records import EVAL_TRACE_PREFIX, Score, Trace

COMPARISONS = {"<=": le, ">=": ge, "!=": ne, "<": lt, ">": gt, "=": eq}
EPOCH = datetime(2020, 1, 1, tzinfo=UTC)  # No Langfuse holds anything older.


def when(text: str, flag: str) -> datetime:
    """`7d` (that long ago), a date or a timestamp."""
    try:
        if re.fullmatch(r"[\d.]+ ?[smhdw]", text.strip().lower()):
            return datetime.now(UTC) - timedelta(seconds=clock.duration(text))
        return clock.parse(text.strip().upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Problem(f"{flag} {text!r} is not a time. Write it like 7d, 2027-01-02 or 2027-01-02T09:00Z.") from None


def _comparable(value: Any) -> float | str:
    text = str(value).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


class ScoreTest(NamedTuple):
    name: str
    sign: str = ""
    value: float | str = ""

    @classmethod
    def parse(cls, text: str) -> "ScoreTest":
        found = re.fullmatch(r"([^<>!=]+)(?:(<=|>=|!=|<|>|=)=?(.+))?", text.strip())
        test = cls(found[1].strip(), found[2] or "", _comparable(found[3] or "")) if found else None
        if test is None or (test.sign[:1] in ("<", ">") and isinstance(test.value, str)):
            raise Problem(f"--score {text!r} is not a test. Write it like thumbs, thumbs=down or 'helpfulness<0.5'.")
        return test

    def met_by(self, score: Score) -> bool:
        if score.name != self.name or not self.sign:
            return score.name == self.name
        value: Any = _comparable(score.value)
        if type(value) is not type(self.value):
            return self.sign == "!="
        return bool(COMPARISONS[self.sign](value, self.value))


@dataclass(frozen=True)
class Selection:
    """A trace needs one of the environments and names, and all of the tags and scores."""

    since: datetime | None = None
    until: datetime | None = None
    environments: Sequence[str] = ()
    names: Sequence[str] = ()
    tags: Sequence[str] = ()
    user: str | None = None
    scores: Sequence[ScoreTest] = ()

    def __post_init__(self) -> None:
        if self.since and self.since >= (self.until or datetime.now(UTC)):
            raise Problem(f"--since is not before {'--until' if self.until else 'now'}. Give an earlier time.")

    def under(self, config: Config) -> "Selection":
        """With the config's filters wherever this has none."""
        settings = config.langfuse
        return replace(self, environments=self.environments or settings.environment, names=self.names or settings.name)

    def is_traffic(self, trace_id: str, environment: Any) -> bool:
        """False for our own eval requests, and for the experiments and judges that Langfuse runs."""
        if trace_id.startswith(EVAL_TRACE_PREFIX):
            return False
        return environment in self.environments or not str(environment).startswith(("sdk-experiment", "langfuse-"))

    def scored(self, scores: Sequence[Score]) -> bool:
        return all(any(map(test.met_by, scores)) for test in self.scores)

    def keeps(self, trace: Trace) -> bool:
        """Whether the trace passes every filter but those on time and scores."""
        return (
            (not self.environments or (trace.environment or "default") in self.environments)
            and (not self.names or trace.name in self.names)
            and (not self.user or trace.user_id == self.user)
            and set(self.tags) <= set(trace.tags)
        )

    def spans(self, started: datetime | None) -> bool:
        if started is None:
            return True
        return not (self.since and started < self.since) and not (self.until and started >= self.until)


EVERYTHING = Selection()
