"""Finds the traces that a reviewer has worked on in Langfuse: corrected, annotated or commented on."""

import json

from tracegold.records import ANNOTATION, COMMENT, CORRECTION
from tracegold.traces.schema import ScoreRow, TraceRow
from tracegold.util.jsontext import as_text
from tracegold.util.text import one_line


def is_rating(score: ScoreRow) -> bool:
    """Whether a score rates the answer. The words of a correction or a comment do not."""
    return score.data_type not in (CORRECTION, COMMENT)


def flag_reviews(rows: dict[str, TraceRow], scores: list[ScoreRow]) -> None:
    """Add a signal for each kind of review that a trace has. `rows` is by trace id. Flag bad feedback first."""
    sessions = {}
    for score in scores:
        if score.session_id and score.data_type == COMMENT:
            sessions[score.session_id] = one_line(score.comment or "", 60)
        if score.trace_id not in rows:
            continue
        signals = rows[score.trace_id].signals
        if score.data_type == COMMENT:
            signals["comment"] = one_line(score.comment or "", 60)
        elif score.data_type == CORRECTION:
            if text := as_text(json.loads(score.value_json) or "").strip():
                signals["corrected output"] = one_line(text, 60)
        elif score.source == ANNOTATION and "bad feedback" not in signals:
            signals["annotation"] = one_line(f"{score.name} = {as_text(json.loads(score.value_json))}", 60)
    for row in rows.values() if sessions else ():
        if row.session_id in sessions:
            row.signals["comment on its session"] = sessions[row.session_id]
