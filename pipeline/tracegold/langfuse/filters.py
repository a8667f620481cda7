"""Which traces an export keeps. Servers ignore parameters that they do not know, so we check every trace too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple

from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.records import EVAL_ENVIRONMENT, EVAL_TRACE_PREFIX, Score, Trace
from tracegold.util import clock

COMPARISONS = {"<=": le, ">=": ge, "!=": ne, "<": lt, ">": gt, "=": eq}
EPOCH = datetime(2020, 1, 1, tzinfo=UTC)  # No Langfuse holds anything older.


def parse_when(text: str, flag: str) -> datetime:
    """Parse the value of a time option: `7d` (that long ago), a date or a timestamp."""
    try:
        if re.fullmatch(r"[\d.]+ ?[smhdw]", text.strip().lower()):
            return datetime.now(UTC) - timedelta(seconds=clock.duration(text))
        return clock.parse(text.strip().upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Problem(f"{flag} {text!r} is not a time. Write it like 7d, 2027-01-02 or 2027-01-02T09:00Z.") from None


def _comparable(value: Any) -> float | str:
    """A score's value as a number if it is one, true and false included, and else as lower-case text."""
    text = str(value).strip().casefold()
    try:
        return float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return text


class ScoreTest(NamedTuple):
    """A condition such as `helpfulness<0.5`. Without a sign, any score of that name meets it."""

    name: str
    sign: str = ""
    value: float | str = ""

    @classmethod
    def parse(cls, text: str) -> "ScoreTest":
        found = re.fullmatch(r"([^<>!=]+)(?:(<=|>=|!=|<|>|=)=?(.+))?", text.strip())
        if found:
            test = cls(found[1].strip(), found[2] or "", _comparable(found[3] or ""))
            orders_text = test.sign[:1] in ("<", ">") and isinstance(test.value, str)
            if not orders_text:
                return test
        raise Problem(f"--score {text!r} is not a test. Write it like thumbs, thumbs=down or 'helpfulness<0.5'.")

    def met_by(self, score: Score) -> bool:
        if score.name != self.name:
            return False
        if not self.sign:
            return True
        value: Any = _comparable(score.value)
        if type(value) is not type(self.value):
            return self.sign == "!="
        return bool(COMPARISONS[self.sign](value, self.value))


@dataclass(frozen=True)
class TraceFilter:
    """Which traces to export. A trace needs one of the environments and names, and all of the tags and scores."""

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

    def with_defaults(self, project: Project) -> "TraceFilter":
        """This filter, with the config's environments and names where it has none."""
        settings = project.settings.langfuse
        return replace(self, environments=self.environments or settings.environment, names=self.names or settings.name)

    def is_traffic(self, trace_id: str, environment: Any) -> bool:
        """False for our own eval requests, and for the experiments and judges that Langfuse runs."""
        if trace_id.startswith(EVAL_TRACE_PREFIX):
            return False
        is_eval = environment == EVAL_ENVIRONMENT or str(environment).startswith(("sdk-experiment", "langfuse-"))
        return environment in self.environments or not is_eval

    def matches_scores(self, scores: Sequence[Score]) -> bool:
        return all(any(map(test.met_by, scores)) for test in self.scores)

    def matches(self, trace: Trace) -> bool:
        """Whether the trace passes every filter but those on time and scores."""
        return (
            (not self.environments or (trace.environment or "default") in self.environments)
            and (not self.names or trace.name in self.names)
            and (not self.user or trace.user_id == self.user)
            and set(self.tags) <= set(trace.tags)
        )

    def matches_time(self, started: datetime | None) -> bool:
        if started is None:
            return True
        too_early = self.since and started < self.since
        too_late = self.until and started >= self.until
        return not (too_early or too_late)


EVERYTHING = TraceFilter()
