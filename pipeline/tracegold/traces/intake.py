"""Takes the observations of traces into the store: merges, reads, filters, saves and counts them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json

from tracegold.langfuse.filters import TraceFilter
from tracegold.langfuse.rows import ApiRow, deduplicate, parse_time
from tracegold.project import Project
from tracegold.traces.eval_traffic import EvalTraffic
from tracegold.traces.reader.read import read_leniently
from tracegold.traces.store import PreparedTrace, TraceStore
from tracegold.traces.triage.signals import summarise
from tracegold.util import jsontext


@dataclass
class ExportSummary:
    """What an export did."""

    source: str
    traces: int = 0
    new: int = 0
    updated: int = 0
    readable: int = 0
    unreadable_id: str | None = None  # One of the traces that could not be read.
    scores: int = 0
    left_out: int = 0  # Eval and experiment traffic.
    warnings: list[str] = field(default_factory=list)
    is_complete: bool = True


class Intake:
    """Saves the wanted traces of one export, and counts them in its summary.

    Without `renew`, a trace that has not changed keeps the date of its earlier export.
    """

    def __init__(
        self, store: TraceStore, wanted: TraceFilter, source: str, evals: EvalTraffic, *, renew: bool = True
    ) -> None:
        self.summary = ExportSummary(source)
        self._store = store
        self._wanted = wanted
        self._evals = evals
        self._renew = renew

    def leave_out(self, trace_id: str, environment: object) -> bool:
        """Count a trace as left out if it is eval or experiment traffic. Returns whether it is."""
        is_eval = trace_id in self._evals.trace_ids or not self._wanted.is_traffic(trace_id, environment)
        self.summary.left_out += is_eval
        return is_eval

    def take(self, traces: Iterable[list[ApiRow]]) -> list[str]:
        """Save those of these traces that are wanted, and return their ids."""
        prepared = (prepare(self._store, rows) for rows in traces)
        kept = list(filter(self._is_wanted, prepared))
        self._store.save([each for each in kept if each.has_changed or self._renew])
        for each in kept:
            self._count(each)
        return [each.trace.trace_id for each in kept]

    def _is_wanted(self, prepared: PreparedTrace) -> bool:
        trace = prepared.trace
        if self.leave_out(trace.trace_id, trace.environment) or not self._wanted.matches(trace):
            return False
        if self._evals.holds(trace):
            self.summary.left_out += 1
            return False
        # A trace that is stored already is brought up to date, whenever it began.
        is_update = prepared.has_changed and not prepared.is_new
        if not (is_update or self._wanted.matches_time(parse_time(trace.started_at))):
            return False
        if self._wanted.scores:
            return self._wanted.matches_scores(self._store.scores(trace.trace_id, trace.session_id))
        return True

    def _count(self, prepared: PreparedTrace) -> None:
        self.summary.traces += 1
        if prepared.is_new:
            self.summary.new += 1
        elif prepared.has_changed:
            self.summary.updated += 1
        if prepared.row.readable:
            self.summary.readable += 1
        else:
            self.summary.unreadable_id = prepared.trace.trace_id


def prepare(store: TraceStore, rows: list[ApiRow]) -> PreparedTrace:
    """Merge one trace's rows with those that are stored already, and read the result."""
    stored = store.packed(rows[0]["traceId"])
    merged = deduplicate([*from_json(stored or b"[]"), *rows])
    clean, packed = _pack(merged, store.project)
    trace = read_leniently(clean, store.project.settings.langfuse)
    return PreparedTrace(trace, summarise(trace), packed, is_new=stored is None, has_changed=stored != packed)


def _pack(rows: list[ApiRow], project: Project) -> tuple[list[ApiRow], bytes]:
    """The rows without our keys or anything that JSON cannot hold, and their JSON.

    Walking every text is slow and seldom needed, so it is done only when the JSON shows that it is.
    """
    try:
        packed = to_json(rows, inf_nan_mode="null")
        if packed.count(b"{") + packed.count(b"[") > jsontext.MAX_DEPTH:
            from_json(packed)  # Raises if it is too deep to be read back.
    except ValueError:  # That, or a lone surrogate.
        rows = list(map(_storable, rows))
        packed = to_json(rows, inf_nan_mode="null")
    text = packed.decode("latin-1")  # Keys are ASCII, and one emoji would make UTF-8 text four times the size.
    if project.scrub(text) != text:
        rows = project.scrub(list(map(_storable, rows)))
        packed = to_json(rows, inf_nan_mode="null")
    return rows, packed


def _storable(row: ApiRow) -> ApiRow:
    """The row with its lone surrogates replaced, and with None for each field that is nested too deeply."""

    def cleaned(value: Any) -> Any:
        try:
            return jsontext.map_text(value, jsontext.encodable)
        except ValueError:
            return None

    return {jsontext.encodable(key): cleaned(value) for key, value in row.items()}
