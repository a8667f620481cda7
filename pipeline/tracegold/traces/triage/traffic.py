"""Compares the stored traces with each other: which have bad feedback or are outliers, and what kind each is."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any, Literal, NamedTuple

from tracegold.traces.schema import ScoreRow, TraceRow
from tracegold.traces.triage.feedback import BadWhen, ScoreScales
from tracegold.traces.triage.similarity import FILLER
from tracegold.util import events, files, jsontext
from tracegold.util.jsontext import as_text
from tracegold.util.text import one_line, some

# The first of these that a trace has names its kind.
FAILURES = ["tool loop", "error", "empty answer", "no answer", "refusal", "bad feedback", "corrected output"]
UNDIRECTED = "score of unknown direction"
OTHER_END: dict[str, Literal["low", "high"]] = {"low": "high", "high": "low"}
# They tell messages apart, so a wording keeps them, but none says what a message is about.
VAGUE_WORDS = """what when where which who whom whose why how tell know much many some any all both each every other
    another same such more most less few also help sure they them their these those him her his she hers mine yours
    yes yeah yep not nope okay fine good great nice perfect right correct cool well very really actually maybe
    perhaps still again already only even ever never always now then than today here into out off over after before
    because while since until without though however instead else get got gets getting give make made let see look
    say said ask take use try think mean going ahead proceed come put keep find wanted wants needs needed wondering
    hoping looking trying able may might must shall cannot being having doing done one two thing things something
    anything nothing everything someone way lot bit sounds seems sorry dear morning afternoon evening bye goodbye
    appreciate regards kindly question questions possible understand"""
NO_TOPIC = FILLER | frozenset(VAGUE_WORDS.split())
FEWEST_PEERS = 5


class TrafficKind(NamedTuple):
    """A kind of traffic: the tools that it calls or, if there are none, what it is about; and how it went wrong."""

    tools: str
    topic: str
    failure: str

    def __str__(self) -> str:
        does = self.tools.replace("\n", " + ") or (f'no tool, about "{self.topic}"' if self.topic else "no tool")
        return f"{does}: {self.failure}" if self.failure else does


def flag_feedback(rows: dict[str, TraceRow], scores: list[ScoreRow], stated: Mapping[str, BadWhen]) -> None:
    """Add a signal to each trace that has a bad score, or whose session has. `rows` is by trace id."""
    distinct = {(score.name, score.value_json) for score in scores}
    values = {(name, text): json.loads(text) for name, text in distinct}
    scales = ScoreScales(((name, value) for (name, _), value in values.items()), stated)
    bad = {(name, text): value for (name, text), value in values.items() if scales.is_bad(name, value)}
    sessions = {}
    for score in scores:
        key = (score.name, score.value_json)
        if key not in bad:
            continue
        evidence = one_line(f"{score.name} = {as_text(bad[key])}", 60)
        if score.trace_id in rows:
            signals = rows[score.trace_id].signals
            earlier = signals.get("bad feedback")
            signals["bad feedback"] = one_line(f"{earlier}, {evidence}" if earlier else evidence)
        elif score.session_id:
            sessions[score.session_id] = evidence
    for row in rows.values():
        if row.session_id in sessions:
            row.signals["bad feedback on its session"] = sessions[row.session_id]
    _flag_undirected(rows, [score for score in scores if not scales.direction(score.name)], values, scales)


def _flag_undirected(
    rows: dict[str, TraceRow], scores: list[ScoreRow], values: dict[tuple[str, str], Any], scales: ScoreScales
) -> None:
    """Of scores that may point either way, flag the rarer end, and say how to settle it."""
    ends = [(score, scales.end(score.name, values[score.name, score.value_json])) for score in scores]
    counts = Counter((score.name, end) for score, end in ends if end)
    for score, end in ends:
        if end and score.trace_id in rows and counts[score.name, end] <= counts[score.name, OTHER_END[end]]:
            evidence = f"{score.name} = {as_text(values[score.name, score.value_json])}"
            rows[score.trace_id].signals[UNDIRECTED] = one_line(evidence, 60)
    names = [jsontext.dumps(one_line(name)) for name in dict.fromkeys(name for name, _ in counts)]
    if names:
        events.note(
            f"Cannot tell which end is bad for {some(names, 5)}, so no value counts as bad feedback. "
            f'Say so under [langfuse.bad_when] in {files.CONFIG}, like: {names[0]} = "high" (or "low", or "never")'
        )


def flag_outliers(rows: list[TraceRow]) -> None:
    """Add a signal to each trace that is unusually slow or costly."""
    _flag([(row, row.seconds) for row in rows if row.seconds], "slow", 1, lambda seconds: f"{seconds:.1f} s")
    _flag([(row, row.cost) for row in rows if row.cost], "costly", 0, _dollars)


def _flag(measured: list[tuple[TraceRow, float]], signal: str, margin: float, show: Callable[[float], str]) -> None:
    """Flag the values far above the median of the traces with the same name, or of all where those are few."""
    if len(measured) < FEWEST_PEERS:
        return
    by_name: dict[str, list[float]] = defaultdict(list)
    for row, value in measured:
        by_name[row.name or ""].append(value)
    overall = _usual_and_bound([value for _, value in measured], margin)
    limits = {name: _usual_and_bound(peers, margin) for name, peers in by_name.items() if len(peers) >= FEWEST_PEERS}
    for row, value in measured:
        usual, bound = limits.get(row.name or "", overall)
        if value > bound:
            row.signals[signal] = f"{show(value)}, usually {show(usual)}"


def _usual_and_bound(values: list[float], margin: float) -> tuple[float, float]:
    """The median, and the bound above which a value is an outlier. That is at least `margin` higher."""
    usual = median(values)
    spread = median(abs(value - usual) for value in values)
    return usual, max(4 * usual, usual + margin, usual + 10 * spread)


def _dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount >= 0.1 else f"${amount:.6f}".rstrip("0")


def classify(rows: list[TraceRow]) -> dict[str, TrafficKind]:
    """The kind of each trace, by its id. Flag the traces first."""
    topics = _topics({row.wording for row in rows if not row.tools})
    kinds = {}
    for row in rows:
        failure = next((key for key in FAILURES if key in row.signals), "") if row.signals else ""
        topic = "" if row.tools or failure else topics[row.wording]
        kinds[row.trace_id] = TrafficKind(row.tools, topic, failure)
    return kinds


def _topics(wordings: set[str]) -> dict[str, str]:
    """The topic of each wording: the word that it shares with the most others, short of one that nearly all have."""
    uses = Counter(" ".join(wordings).split())
    too_many = max(len(wordings) / 2, 20)

    def unfitness(word: str) -> tuple[bool, bool, int, int, str]:
        return len(word) < 4, uses[word] > too_many, -uses[word], -len(word), word

    order = {word: place for place, word in enumerate(sorted(filter(_may_be_topic, uses), key=unfitness))}
    return {text: min(order.keys() & text.split(), key=order.__getitem__, default="") for text in wordings}


def _may_be_topic(word: str) -> bool:
    return word not in NO_TOPIC and "'" not in word and (len(word) > 2 or not word.isascii())
