"""Works out what triage needs of one trace, such as its signs of failure. It runs when the trace is stored."""

import re
import unicodedata
from collections import Counter
from typing import Any

from tracegold.records import Trace
from tracegold.traces.schema import TraceRow
from tracegold.traces.triage.similarity import wording
from tracegold.util import jsontext
from tracegold.util.text import one_line

SAME_CALLS = 3  # This many identical calls are a loop,
MANY_CALLS = 10  # and so are this many calls of one tool.

# As in "I can't see your device, but these steps work": the answer follows.
CAVEAT = (
    r" (?:directly |physically )?(?:see|view|hear|know|be sure|be certain|say for|guarantee|promise)\b[^.!?]*\bbut\b"
)
# Searched for in lower case, near the start of an answer. English only.
REFUSAL = re.compile(
    r"\b(?:i|we)(?: a[mr]e?|'m|'re| was| were)? ?(?:cannot|can't|can not|won't|will not|unable to|not able to|"
    r"not allowed to|not permitted to|must decline|have to decline|do not know|don't know|don't have access|"
    rf"do not have access)\b(?! wait| thank|{CAVEAT})|\bunable to (?:help|assist)|\bas an ai\b"
)


def _loop(trace: Trace) -> str | None:
    """Describe the trace's tool loop, if it has one."""
    calls = trace.answer.tool_calls or []
    if len(calls) < SAME_CALLS:
        return None
    (name, _), same = Counter((call.name, jsontext.digest(call.args)) for call in calls).most_common(1)[0]
    if same >= SAME_CALLS:
        return f"{name} {same} times with the same arguments"
    name, many = Counter(call.name for call in calls).most_common(1)[0]
    return f"{name} {many} times" if many >= MANY_CALLS else None


def _reports_error(result: Any) -> bool:
    """Whether a tool's result is an error. Many tools return their exceptions, so their spans look healthy."""
    if isinstance(result, dict):
        return bool(result.get("error") or result.get("isError") or result.get("status") == "error")
    return isinstance(result, str) and bool(re.match(r"\w{0,30}(Error|Exception):|(?i:error)\b", result))


def _error(trace: Trace) -> str | None:
    """The error of the first failed span, or else of the first tool that returned one."""
    if error := next(iter(trace.errors), trace.answer.error):
        return error
    for call in trace.answer.tool_calls or []:
        if _reports_error(call.result):
            return f"{call.name} returned {jsontext.as_text(call.result)}"
    return None


def _signals(trace: Trace) -> dict[str, str]:
    """The signs of failure that a trace shows by itself, each with its evidence."""
    signals = {}
    if error := _error(trace):
        signals["error"] = one_line(error, 80)
    if loop := _loop(trace):
        signals["tool loop"] = one_line(loop)
    text = trace.answer.text.strip()
    if trace.answer.output is None:
        if trace.input is not None:
            signals["no answer"] = "empty or not recorded"
    elif text in ("", "{}", "[]"):
        signals["empty answer"] = ""
    elif REFUSAL.search(text[:240].lower().replace("’", "'")):
        signals["refusal"] = ""
    return signals


def summarise(trace: Trace) -> TraceRow:
    """The row that triage reads in place of the whole trace."""
    answer = trace.answer
    has_question = trace.input is not None
    has_outcome = answer.output is not None or bool(trace.errors or answer.error)
    return TraceRow(
        trace_id=trace.trace_id,
        started_at=trace.started_at,
        name=trace.name,
        session_id=trace.session_id,
        user_id=trace.user_id,
        question=one_line(jsontext.as_text(trace.input)) if has_question else "",
        wording=wording(trace.input) if has_question else "",
        tools="\n".join(sorted({call.name for call in answer.tool_calls or []})),
        seconds=answer.seconds,
        cost=trace.cost,
        readable=has_question and has_outcome,
        signals=_signals(trace),
    )


def searchable(text: str) -> str:
    """Text in the form that `--search` compares: normalised, in lower case and on one line."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\n", " ").replace("\0", " ")


def full_text(trace: Trace) -> str:
    """Everything that `--search` looks through, scores aside."""
    parts = [trace.trace_id, trace.name, trace.user_id, trace.session_id, *trace.tags, trace.input, trace.answer.output]
    parts += [turn.content for turn in trace.history if turn.role != "system"]
    parts += [[[call.name, call.args, call.result] for call in trace.answer.tool_calls or []], *trace.errors]
    return searchable(" | ".join(jsontext.as_text(part) for part in parts if part))
