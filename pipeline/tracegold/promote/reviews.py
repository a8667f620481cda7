"""What people said of a trace in Langfuse: a corrected output, annotations and comments."""

from contextlib import suppress
from typing import Any

from tracegold.records import ANNOTATION, COMMENT, CORRECTION, Score, Trace
from tracegold.util import jsontext


def correction_of(trace: Trace) -> Any:
    """The right answer as a person wrote it, or None. A reviewer's goes before one that was posted by a program."""
    found = [score for score in trace.scores if score.data_type == CORRECTION and str(score.value or "").strip()]
    if not found:
        return None
    value = max(found, key=lambda score: score.source == ANNOTATION).value
    with suppress(ValueError):  # Langfuse keeps JSON as text, and starts the editor with the recorded output.
        value = jsontext.loads(value) if str(value).lstrip().startswith(("{", "[", '"')) else value
    match value:
        case {"role": "assistant", "content": str(text)}:
            return text
    return value


def remarks_on(trace: Trace) -> list[str]:
    """Each comment and annotation, and each other score that has a comment."""
    scores = [score for score in trace.scores if score.comment or score.source == ANNOTATION]
    return list(filter(None, map(_remark, scores)))


def _remark(score: Score) -> str | None:
    if score.data_type in (COMMENT, CORRECTION):
        return score.comment
    rating = f"{score.name} = {jsontext.as_text(score.value)}"
    return f"{rating}: {score.comment}" if score.comment else rating
