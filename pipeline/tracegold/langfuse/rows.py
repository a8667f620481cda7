"""Langfuse's rows, of either API, brought to one shape: observations grouped by trace, and scores."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from tracegold.records import Score
from tracegold.util import clock, jsontext

ApiRow = dict[str, Any]  # As Langfuse sent it. Servers differ, so no field can be relied on.
TRACE_FIELDS = ["environment", "userId", "sessionId", "tags", "release", "version"]


class LangfuseScore(NamedTuple):
    """A score, and the trace or session that it is about."""

    id: str
    trace_id: str | None
    session_id: str | None
    score: Score
    at: datetime | None


def is_id(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(value)


def is_observation(row: Any) -> bool:
    return isinstance(row, dict) and is_id(row.get("id")) and is_id(row.get("traceId"))


def is_legacy_trace(row: Any) -> bool:
    return isinstance(row, dict) and is_id(row.get("id")) and "timestamp" in row and "traceId" not in row


def parse_time(value: Any) -> datetime | None:
    """The time in a row's field, or None if it holds none."""
    try:
        return clock.parse(value)
    except (ValueError, TypeError):
        return None


def deduplicate(rows: Iterable[ApiRow]) -> list[ApiRow]:
    """One row for each observation, in a fixed order. Of a span that was sent twice, the later version stays."""

    def version(row: ApiRow) -> tuple[str, bool, bool]:
        return str(row.get("updatedAt") or ""), bool(row.get("endTime")), row.get("output") is not None

    kept: dict[str, ApiRow] = {}
    for row in rows:
        old = kept.get(row["id"])
        if old is None:
            kept[row["id"]] = row
        else:  # A page saved without some field groups must not wipe them.
            kept[row["id"]] = old | row if version(row) >= version(old) else row | old
    return sorted(kept.values(), key=lambda row: (str(row.get("startTime")), row["id"]))


def legacy_root(trace: ApiRow) -> ApiRow:
    """A legacy trace's own fields as an observation: the root that Langfuse itself makes when it moves to v4."""
    copied = ["name", "input", "output", "metadata", "updatedAt", *TRACE_FIELDS]
    return {key: trace.get(key) for key in copied} | {
        "id": legacy_root_id(trace["id"]),
        "traceId": trace["id"],
        "traceName": trace.get("name"),
        "type": "SPAN",
        "startTime": trace.get("timestamp"),
        "parentObservationId": None,
        "isRootObservation": True,
    }


def legacy_root_id(trace_id: Any) -> str:
    return f"t-{trace_id}"


def is_legacy_root(row: ApiRow) -> bool:
    return bool(row.get("id") == legacy_root_id(row.get("traceId")))


def link_legacy_root(rows: list[ApiRow]) -> list[ApiRow]:
    """Make a legacy trace's root the parent of its top-level observations, and end it when the last of them ends."""
    root = next(filter(is_legacy_root, rows), None)
    if root is None:
        return rows
    ends = [row["endTime"] for row in rows if isinstance(row.get("endTime"), str)]
    under = {"parentObservationId": root["id"]}
    children = [row if row.get("parentObservationId") else row | under for row in rows if row is not root]
    return [root | {"endTime": max(ends, default=None)}, *children]


def parse_score(row: Any) -> LangfuseScore | None:
    """A score of any API version. None if it is unreadable or about something else, such as an experiment."""
    if not isinstance(row, dict) or not isinstance(row.get("name"), str):
        return None
    subject = row["subject"] if isinstance(row.get("subject"), dict) else {}
    kind = str(subject.get("kind")).lower()
    trace_id = subject.get("id") if kind == "trace" else subject.get("traceId") or row.get("traceId")
    session_id = subject.get("id") if kind == "session" else row.get("sessionId")
    value = row.get("value")
    data_type = row.get("dataType")
    if data_type == "BOOLEAN" and value in (0, 1):
        value = bool(value)
    elif data_type != "NUMERIC" and row.get("stringValue"):
        value = row["stringValue"]
    if not (is_id(trace_id) or is_id(session_id)) or isinstance(value, dict | list):
        return None
    texts = {"name": row["name"], "data_type": data_type, "source": row.get("source"), "comment": row.get("comment")}
    fields = {key: text for key, text in texts.items() if isinstance(text, str)} | {"value": value}
    score = Score.model_validate(jsontext.map_text(fields, jsontext.encodable))
    score_id = row["id"] if is_id(row.get("id")) else jsontext.digest([trace_id, session_id, fields])
    at = parse_time(row.get("timestamp"))
    if is_id(trace_id):
        return LangfuseScore(score_id, trace_id, None, score, at)
    return LangfuseScore(score_id, None, session_id, score, at)
