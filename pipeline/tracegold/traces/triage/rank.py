"""Ranks the stored traces as candidates for cases, and works out which kinds of traffic the cases cover."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tracegold.records import Trace
from tracegold.traces.schema import TraceRow
from tracegold.traces.store import TraceStore
from tracegold.traces.triage.reviews import flag_reviews, is_rating
from tracegold.traces.triage.similarity import MOST_COMPARED, SimilarityIndex, wording
from tracegold.traces.triage.traffic import UNDIRECTED, TrafficKind, classify, flag_feedback, flag_outliers
from tracegold.util.tools import only_reads

WEIGHTS = {
    "corrected output": 50,
    "bad feedback": 40,
    "comment": 14,
    "error": 12,
    "tool loop": 12,
    "empty answer": 10,
    "annotation": 9,
    "refusal": 8,
    "bad feedback on its session": 6,
    "comment on its session": 6,
    "no answer": 4,
    "slow": 4,
    "costly": 4,
    UNDIRECTED: 1,
}
SURE = 10  # A weight above this is a sure sign of failure.
MOST_LEADS = 50  # Of a group's traces, that are looked through for one of another customer.

# Traces with the same key are duplicates: their wording, then their tools and signals.
GroupKey = tuple[str, tuple[str, ...]]


class CaseLike(Protocol):
    """What triage reads of a case. `cases` is a later layer, so its model cannot be imported here."""

    id: str
    input: Any
    source: Any
    must_call: Any


@dataclass
class Candidate:
    """A trace that stands for its near-duplicates."""

    trace_id: str
    started_at: str
    input: str  # The start of the user's message.
    tools: list[str]
    reasons: list[str]
    count: int
    promoted: list[str]  # The cases that were made from it or from a near-duplicate.
    similar: list[str]  # The ids of the others.


@dataclass
class KindCoverage:
    """A kind of traffic, and the cases that cover it."""

    kind: str
    tools: list[str]
    failure: str | None
    traces: int
    covered: bool
    cases: list[str]
    example: str  # The id of its newest trace.
    input: str  # The start of that trace's message.


@dataclass
class TriagedTrace:
    """A whole trace, with what triage says of it."""

    trace: Trace
    reasons: list[str]
    promoted: list[str]  # The cases that were made from it.


class Triage:
    """The stored traces, compared with each other and with the cases."""

    def __init__(self, store: TraceStore, cases: Sequence[CaseLike]) -> None:
        store.refresh()
        self.store = store
        self.rows = {row.trace_id: row for row in store.listed()}  # Newest first.
        rows = list(self.rows.values())
        scores = store.all_scores()
        flag_feedback(self.rows, list(filter(is_rating, scores)), store.project.settings.langfuse.bad_when)
        flag_reviews(self.rows, scores)
        flag_outliers(rows)
        self._kind_of = classify(rows)
        self._by_kind: dict[TrafficKind, list[TraceRow]] = defaultdict(list)
        self._by_wording: dict[str, list[TraceRow]] = defaultdict(list)
        for row in rows:
            self._by_wording[row.wording].append(row)
            if row.question:
                self._by_kind[self._kind_of[row.trace_id]].append(row)
        self._index = SimilarityIndex(self._by_wording)
        self._cases_from: dict[str, list[str]] = defaultdict(list)  # By trace id.
        self._cases_covering: dict[TrafficKind, list[str]] = defaultdict(list)
        for case in cases:
            self._add_case(case)

    def _add_case(self, case: CaseLike) -> None:
        """Record the kind that a case covers: that of its trace, or else of the traffic that it reads like."""
        source = case.source.get("trace_id") if isinstance(case.source, dict) else None
        if isinstance(source, str) and source in self.rows:
            self._cases_from[source].append(case.id)
            self._cases_covering[self._kind_of[source]].append(case.id)
        elif kind := self._kind_like(case):
            self._cases_covering[kind].append(case.id)

    def _kind_like(self, case: CaseLike) -> TrafficKind | None:
        tools = "\n".join(sorted({call.name for call in case.must_call}))
        near = self._index.near(wording(case.input))
        alike = Counter(self._kind_of[row.trace_id] for text in near for row in self._by_wording[text])
        fitting = [kind for kind, _ in alike.most_common() if not tools or kind.tools == tools or kind.failure]
        if fitting:  # A question that mostly goes well says nothing of the times when it does not.
            return min(fitting, key=lambda kind: bool(kind.failure))
        return TrafficKind(tools, "", "") if tools else None

    def _reasons(self, row: TraceRow) -> list[str]:
        """Why a trace may deserve a case, weightiest first."""
        signals = [(key, row.signals[key]) for key in WEIGHTS if key in row.signals]
        reasons = [f"{key}: {evidence}" if evidence else key for key, evidence in signals]
        if not row.question:
            reasons.append("cannot be read")
        elif self._kind_of[row.trace_id] not in self._cases_covering:
            reasons.append("no case covers this")
        return reasons

    def matching(self, search: str | None) -> list[TraceRow]:
        """The traces that hold a text, or all of them without one. Newest first."""
        if not search:
            return list(self.rows.values())
        found = self.store.search(search)
        return [row for row in self.rows.values() if row.trace_id in found]

    def candidates(self, search: str | None = None) -> Iterator[Candidate]:
        """The candidates, best first. Near-duplicates that behaved alike are folded into one, as it is reached."""
        groups: dict[GroupKey, list[TraceRow]] = defaultdict(list)
        for row in self.matching(search):
            message = row.wording or row.question or f"\n{row.name}"  # Unreadable traces are grouped by name.
            groups[message, (row.tools, *row.signals)].append(row)
        for place, key in enumerate(self._ranked(groups)):
            members = groups.pop(key, None)
            if not members:
                continue  # Folded into a better group.
            _, behaviour = key
            most_compared = MOST_COMPARED if place < 200 else 40  # Few will look far down the list.
            for text in self._index.near(members[0].wording, most_compared):
                members += groups.pop((text, behaviour), [])
            yield self.candidate(members)

    def candidate(self, members: list[TraceRow]) -> Candidate:
        """One candidate for these traces. It is led by one that was promoted, or else by the first."""
        lead = next((row for row in members if row.trace_id in self._cases_from), members[0])
        return Candidate(
            trace_id=lead.trace_id,
            started_at=lead.started_at,
            input=lead.question,
            tools=lead.tools.splitlines(),
            reasons=self._reasons(lead),
            count=len(members),
            promoted=[case for row in members for case in self._cases_from.get(row.trace_id, [])],
            similar=[row.trace_id for row in members if row is not lead],
        )

    def _ranked(self, groups: dict[GroupKey, list[TraceRow]]) -> list[GroupKey]:
        """Sort groups by the weight of their signals, then by size. Repeats count for less, which varies the top."""
        repeats: dict[tuple[str, ...], int] = defaultdict(int)
        worth = {}
        for key in sorted(groups, key=lambda key: -len(groups[key])):
            row = groups[key][0]
            kind = self._kind_of[row.trace_id]
            weight: float = sum(map(WEIGHTS.__getitem__, row.signals))
            weight += (0.4 if kind in self._cases_covering else 1) * _activity(row)
            # A sure sign of failure stays above ordinary traffic. The twentieth refusal or slow reply does not.
            is_sure = weight > SURE
            like = tuple(row.signals) if row.signals and not is_sure else kind
            repeats[like] += 1
            weight *= (0.5 + 0.5 / repeats[like]) if is_sure else 3 / (2 + repeats[like])
            share_of_traffic = len(self._by_kind.get(kind, ())) / len(self.rows)
            weight += share_of_traffic / repeats[like] / 2
            worth[key] = weight if row.question else weight / 10  # Without its question, it cannot be promoted.
        self._spread_over_customers(groups, worth)
        return sorted(worth, key=worth.__getitem__, reverse=True)

    def _spread_over_customers(self, groups: dict[GroupKey, list[TraceRow]], worth: dict[GroupKey, float]) -> None:
        """Put first in each group the customer seen least so far, and rank the group lower if they are a repeat."""
        seen = Counter(_customer(self.rows[trace_id]) for trace_id in self._cases_from)
        for key in sorted(worth, key=worth.__getitem__, reverse=True):
            members = groups[key]
            lead = min(members[:MOST_LEADS], key=lambda row: seen[_customer(row)])
            members.insert(0, members.pop(members.index(lead)))
            seen[_customer(lead)] += 1
            if worth[key] < SURE:
                worth[key] /= seen[_customer(lead)]

    def coverage(self) -> list[KindCoverage]:
        """Every kind of traffic with its cases: those that have none first, and the largest first."""
        kinds = [
            KindCoverage(
                kind=str(kind),
                tools=kind.tools.splitlines(),
                failure=kind.failure or None,
                traces=len(rows),
                covered=kind in self._cases_covering,
                cases=self._cases_covering.get(kind, []),
                example=rows[0].trace_id,
                input=rows[0].question,
            )
            for kind, rows in self._by_kind.items()
        ]
        return sorted(kinds, key=lambda kind: (kind.covered, -kind.traces))

    def describe(self, trace: Trace) -> TriagedTrace:
        row = self.rows.get(trace.trace_id)
        return TriagedTrace(trace, self._reasons(row) if row else [], self._cases_from.get(trace.trace_id, []))


def _activity(row: TraceRow) -> float:
    """How much a turn did: most if it may have acted, and least if it only talked."""
    tools = row.tools.splitlines()
    if not tools:
        return 1
    return 2 if all(map(only_reads, tools)) else 3


def _customer(row: TraceRow) -> str:
    return row.user_id or row.session_id or row.trace_id


def queue(store: TraceStore, cases: Sequence[CaseLike]) -> list[Candidate]:
    """The readable traces that no case was made from, best first and varied: what bare `promote` walks."""
    candidates = Triage(store, cases).candidates()
    return [candidate for candidate in candidates if candidate.input and not candidate.promoted]
