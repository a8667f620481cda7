"""Triage: which stored traces deserve to become cases, and why."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from statistics import median
from typing import Any, NamedTuple

from tracegold.config import Config
from tracegold.jsontext import as_text
from tracegold.records import Trace
from tracegold.terminal import one_line
from tracegold.traces.store import Store, opened
from tracegold.traces.triage.feedback import Scales
from tracegold.traces.triage.signals import searchable, wording

WEIGHTS = {
    "bad feedback": 40,
    "error": 12,
    "tool loop": 12,
    "empty answer": 10,
    "refusal": 8,
    "bad feedback on its session": 6,
    "no answer": 4,
    "slow": 4,
    "costly": 4,
}
FAILURES = ["tool loop", "error", "empty answer", "no answer", "refusal", "bad feedback"]  # The first names the kind.
ASKING = {"what", "when", "where", "which", "tell", "know", "much", "many", "some", "also", "help", "sure", "they"}
SURE = 10
ALIKE = 0.7  # The share of their words that two near-duplicates have in common.
MOST_COMPARED = 1000  # Bounds the search for near-duplicates where every message uses the same few words.
FEWEST_PEERS = 5
Case = Any  # A `cases.model.Case`, which belongs to a later stage than this one.


class Kind(NamedTuple):
    """A kind of traffic: the tools that it calls or, if there are none, what it is about; and how it went wrong."""

    tools: str
    topic: str
    failure: str

    def __str__(self) -> str:
        does = self.tools.replace("\n", " + ") or (f'no tool, about "{self.topic}"' if self.topic else "no tool")
        return f"{does}: {self.failure}" if self.failure else does


@dataclass(slots=True)
class Entry:
    trace_id: str
    started_at: str
    name: str | None
    session_id: str | None
    question: str
    wording: str
    tools: str
    seconds: float | None
    cost: float | None
    signals: dict[str, str]  # A key of WEIGHTS, and the evidence.
    kind: Kind = field(init=False)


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


class Likeness:
    """Finds the wordings that are near a given one, without comparing it with them all."""

    def __init__(self, wordings: Iterable[str]) -> None:
        self.having: dict[str, list[str]] = defaultdict(list)
        for text in wordings:
            for word in text.split():
                self.having[word].append(text)

    def near(self, text: str, most: int = MOST_COMPARED) -> list[str]:
        """Nearest first."""
        words = set(text.split())
        # Whatever lacks all of these rarest words lacks too many to be near.
        rarest = sorted((self.having.get(word, []) for word in sorted(words)), key=len)
        lists = rarest[: int(len(words) * (1 - ALIKE) + 1e-9) + 1]
        found = []
        for other in dict.fromkeys(islice((other for texts in lists for other in texts), most)):
            theirs = other.split()
            shared = len(words.intersection(theirs))
            if (share := shared / (len(words) + len(theirs) - shared)) >= ALIKE:
                found.append((-share, other))
        return [other for _, other in sorted(found)]


def _flag_outliers(entries: list[Entry], signal: str, measure: str, least: float, show: Callable[[float], str]) -> None:
    """Far above the median of the traces with the same name, or of all where those are few."""
    measured = [(entry, value) for entry in entries if (value := getattr(entry, measure))]
    values: dict[str | None, list[float]] = defaultdict(list)
    for entry, value in measured:
        values[entry.name or ""].append(value)
    values[None] = [value for _, value in measured]
    bounds = {}
    for name, peers in values.items():
        if len(peers) >= FEWEST_PEERS:
            usual = median(peers)
            bounds[name] = usual, max(4 * usual, usual + least, usual + 10 * median(abs(v - usual) for v in peers))
    if not bounds:
        return
    for entry, value in measured:
        usual, bound = bounds.get(entry.name or "") or bounds[None]
        if value > bound:
            entry.signals[signal] = f"{show(value)}, usually {show(usual)}"


def _dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${amount:.6f}".rstrip("0")


class Triage:
    def __init__(self, store: Store, cases: Sequence[Case]) -> None:
        store.refresh()
        self.store = store
        rows = store.db.execute(
            "SELECT trace_id, started_at, name, session_id, question, wording, tools, seconds, cost, faults "
            "FROM traces WHERE listed ORDER BY started_at DESC, trace_id"
        )
        self.entries: dict[str, Entry] = {}
        for *columns, faults in rows:
            columns.append(dict(line.partition(": ")[::2] for line in faults.split("\n")) if faults else {})
            self.entries[columns[0]] = Entry(*columns)
        entries = list(self.entries.values())
        self._flag_feedback()
        _flag_outliers(entries, "slow", "seconds", 1, lambda value: f"{value:.1f} s")
        _flag_outliers(entries, "costly", "cost", 0, _dollars)
        self.kinds = _sort_into_kinds(entries)
        self.worded: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            self.worded[entry.wording].append(entry)
        self.likeness = Likeness(self.worded)
        self.promoted: dict[str, list[str]] = defaultdict(list)
        self.covering: dict[Kind, list[str]] = defaultdict(list)
        for case in cases:
            if kind := self._place(case):
                self.covering[kind].append(case.id)

    def _flag_feedback(self) -> None:
        query = "SELECT name, value FROM scores GROUP BY 1, 2"
        values = {(name, text): json.loads(text) for name, text in self.store.db.execute(query)}
        scales = Scales((name, value) for (name, _), value in values.items())
        bad = {key for key, value in values.items() if scales.is_bad(key[0], value)}
        sessions = {}
        query = "SELECT trace_id, session_id, name, value FROM scores ORDER BY name"
        for trace_id, session_id, name, text in self.store.db.execute(query):
            if (name, text) in bad:
                evidence = one_line(f"{name} = {as_text(values[name, text])}", 60)
                if entry := self.entries.get(trace_id):
                    earlier = entry.signals.get("bad feedback")
                    entry.signals["bad feedback"] = one_line(f"{earlier}, {evidence}" if earlier else evidence)
                elif session_id:
                    sessions[session_id] = evidence
        for entry in self.entries.values():
            if entry.session_id in sessions:
                entry.signals["bad feedback on its session"] = sessions[entry.session_id]

    def _place(self, case: Case) -> Kind | None:
        """The kind that a case covers: that of its trace, else of the traffic that it reads like."""
        source = case.source.get("trace_id") if isinstance(case.source, dict) else None
        if isinstance(source, str) and source in self.entries:
            self.promoted[source].append(case.id)
            return self.entries[source].kind
        tools = "\n".join(sorted({call.name for call in case.must_call}))
        alike = Counter(entry.kind for text in self.likeness.near(wording(case.input)) for entry in self.worded[text])
        # A question that mostly goes well says nothing of the times when it does not.
        if fitting := [kind for kind, _ in alike.most_common() if not tools or kind.tools == tools or kind.failure]:
            return min(fitting, key=lambda kind: bool(kind.failure))
        return Kind(tools, "", "") if tools else None

    def reasons(self, entry: Entry) -> list[str]:
        signals = [(key, entry.signals[key]) for key in WEIGHTS if key in entry.signals]
        reasons = [f"{key}: {evidence}" if evidence else key for key, evidence in signals]
        if not entry.question:
            return [*reasons, "cannot be read"]
        return reasons if entry.kind in self.covering else [*reasons, "no case covers this"]

    def matching(self, search: str | None) -> list[Entry]:
        """Newest first."""
        if not search:
            return list(self.entries.values())
        text, db = searchable(search), self.store.db
        found = {key for (key,) in db.execute("SELECT trace_id FROM texts WHERE instr(text, ?)", [text])}
        comments = db.execute("SELECT trace_id, comment FROM scores WHERE comment != ''")
        found.update(key for key, comment in comments if text in searchable(comment))
        return [entry for entry in self.entries.values() if entry.trace_id in found]

    def candidates(self, search: str | None = None) -> Iterator[Candidate]:
        """Best first. Near-duplicates that behaved alike come as one, which is worked out only when it is reached."""
        groups: dict[tuple[str, tuple[str, ...]], list[Entry]] = defaultdict(list)
        for entry in self.matching(search):
            groups[entry.wording or entry.question or f"\n{entry.name}", (entry.tools, *entry.signals)].append(entry)
        for place, key in enumerate(self._ranked(groups)):
            if members := groups.pop(key, None):
                # Far down the list, where few will look, the search is shorter.
                for text in self.likeness.near(members[0].wording, MOST_COMPARED if place < 200 else 40):
                    members += groups.pop((text, key[1]), [])
                yield self.candidate(members)

    def candidate(self, members: list[Entry]) -> Candidate:
        lead = next((entry for entry in members if entry.trace_id in self.promoted), members[0])
        return Candidate(
            trace_id=lead.trace_id,
            started_at=lead.started_at,
            input=lead.question,
            tools=lead.tools.splitlines(),
            reasons=self.reasons(lead),
            count=len(members),
            promoted=[case for entry in members for case in self.promoted.get(entry.trace_id, [])],
            similar=[entry.trace_id for entry in members if entry is not lead],
        )

    def _ranked(self, groups: dict[Any, list[Entry]]) -> list[Any]:
        """By the weight of the reasons, then by size. Each repeat of a kind counts for less, which varies the top."""
        repeats: dict[tuple[str, ...], int] = defaultdict(int)
        worth = {}
        for key in sorted(groups, key=lambda key: -len(groups[key])):
            entry = groups[key][0]
            weight = sum(map(WEIGHTS.__getitem__, entry.signals)) + (0.4 if entry.kind in self.covering else 1)
            # A sure sign of failure stays above ordinary traffic. The twentieth refusal or slow reply does not.
            sure = weight > SURE
            like = (*entry.signals,) if entry.signals and not sure else entry.kind
            repeats[like] += 1
            weight *= (0.5 + 0.5 / repeats[like]) if sure else 3 / (2 + repeats[like])
            share_of_traffic = len(self.kinds.get(entry.kind, ())) / len(self.entries)
            weight += share_of_traffic / repeats[like] / 2
            worth[key] = weight if entry.question else weight / 10  # Without its question, it cannot be promoted.
        return sorted(worth, key=worth.__getitem__, reverse=True)

    def coverage(self) -> list[dict[str, Any]]:
        """Every kind of traffic with its cases: those that have none first, and the largest first."""
        kinds = sorted(self.kinds.items(), key=lambda item: (item[0] in self.covering, -len(item[1])))
        return [
            {
                "kind": str(kind),
                "tools": kind.tools.splitlines(),
                "failure": kind.failure or None,
                "traces": len(entries),
                "covered": kind in self.covering,
                "cases": self.covering.get(kind, []),
                "example": entries[0].trace_id,
                "input": entries[0].question,
            }
            for kind, entries in kinds
        ]

    def record(self, trace: Trace) -> dict[str, Any]:
        """All that is known of a trace, as JSON."""
        data, trace_id = trace.model_dump(), trace.trace_id
        answer, entry = data.pop("answer"), self.entries.get(trace_id)
        data |= {key: answer[key] for key in ("output", "tool_calls", "error", "model", "versions", "seconds")}
        return data | {"reasons": self.reasons(entry) if entry else [], "promoted": self.promoted.get(trace_id, [])}


def _sort_into_kinds(entries: list[Entry]) -> dict[Kind, list[Entry]]:
    """A message's topic is the word that it shares with the most others, short of one that nearly all have."""
    talk = Counter(entry.wording for entry in entries if not entry.tools)
    use = Counter(" ".join(talk).split())
    rank = {
        word: (len(word) < 4 or "'" in word or word in ASKING, n > max(len(talk) / 2, 20), -n, -len(word), word)
        for word, n in use.items()
    }
    order = {word: place for place, word in enumerate(sorted(rank, key=rank.__getitem__))}
    topics = {text: min(text.split(), key=order.__getitem__, default="") for text in talk}
    kinds: dict[Kind, list[Entry]] = defaultdict(list)
    for entry in entries:
        failure = next((key for key in FAILURES if key in entry.signals), "") if entry.signals else ""
        entry.kind = Kind(entry.tools, "" if entry.tools or failure else topics[entry.wording], failure)
        if entry.question:
            kinds[entry.kind].append(entry)
    return kinds


def queue(config: Config, cases: Sequence[Case]) -> list[Candidate]:
    """The readable traces that no case was made from, best first and varied: what bare `promote` walks."""
    with opened(config) as store:
        return [row for row in Triage(store, cases).candidates() if row.input and not row.promoted]
