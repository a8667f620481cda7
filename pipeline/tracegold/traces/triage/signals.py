"""What triage needs to know of one trace. It is worked out once, when the trace is stored."""

import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

from tracegold import jsontext
from tracegold.records import Trace
from tracegold.terminal import one_line

SAME_CALLS = 3  # This many identical calls are a loop,
MANY_CALLS = 10  # and so are this many calls of one tool.

# Searched for in lower case, near the start of an answer. English only.
REFUSAL = re.compile(
    r"\b(?:i|we)(?: a[mr]e?|'m|'re| was| were)? ?(?:cannot|can't|can not|won't|will not|unable to|not able to|"
    r"not allowed to|not permitted to|must decline|have to decline|do not know|don't know|don't have access|"
    r"do not have access)\b(?! wait| thank)|\bunable to (?:help|assist)|\bas an ai\b"
)
# Ids, amounts, addresses and masks differ between customers, and between a trace and its redacted case.
PARTICULAR = re.compile(r"(?<![!-~])[!-/:-?A-~]*+(?:[0-9@]|(?<=/)\w)[!-~]*")
WORD = re.compile(r"[^\W\d_]+(?:'[a-z]+)?")
UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")
NAMED = re.compile(r"(?<=[\w,;] )[A-ZÀ-ÞА-Я][^\W\d_A-Z]+")
FILLER_WORDS = (
    "a an the i i'm i'd i've me my we our us you your it it's its this that is are am was were be been do does did "
    "have has had can could would will should to of for in on at with from by about and or but so if as hi hello hey "
    "please pls thanks thank there just like want need"
)
FILLER = frozenset(FILLER_WORDS.split())


class Signs(NamedTuple):
    question: str  # The start of the user's message; empty if it could not be read.
    wording: str
    tools: str  # The names of the tools that were called, sorted, one a line.
    faults: str  # `kind: detail`, one a line.
    seconds: float | None
    cost: float | None
    readable: bool


def wording(value: Any) -> str:
    """The words that say what a message is about, sorted. Redaction leaves them as they are."""
    text = unicodedata.normalize("NFKC", jsontext.as_text(value)[:1000]).replace("’", "'")
    text = PARTICULAR.sub(" ", text)
    nameless, names = NAMED.subn(" ", text)
    text = (nameless if names * 2 <= text.count(" ") else text).casefold()
    pairs = set()
    if not text.isascii():
        pairs = {run[start : start + 2] for run in UNSPACED.findall(text) for start in range(max(len(run) - 1, 1))}
        text = UNSPACED.sub(" ", text)
    words = set(WORD.findall(text))
    return " ".join(sorted({word.removesuffix("'s") for word in words - FILLER} | pairs or words))


def _loop(trace: Trace) -> str | None:
    calls = trace.answer.tool_calls or []
    if len(calls) < SAME_CALLS:
        return None
    (name, _), same = Counter((call.name, jsontext.digest(call.args)) for call in calls).most_common(1)[0]
    if same >= SAME_CALLS:
        return f"{name} {same} times with the same arguments"
    name, many = Counter(call.name for call in calls).most_common(1)[0]
    return f"{name} {many} times" if many >= MANY_CALLS else None


def _reports_error(result: Any) -> bool:
    """Many tools catch their exceptions and return them, which leaves the span looking healthy."""
    if isinstance(result, dict):
        return bool(result.get("error") or result.get("isError") or result.get("status") == "error")
    return isinstance(result, str) and bool(re.match(r"\w{0,30}(Error|Exception):|(?i:error)\b", result))


def signs(trace: Trace) -> Signs:
    answer, faults = trace.answer, []
    if error := next(iter(trace.errors), answer.error):
        faults.append(f"error: {one_line(error, 80)}")
    elif failed := next((call for call in answer.tool_calls or [] if _reports_error(call.result)), None):
        faults.append(f"error: {one_line(f'{failed.name} returned {jsontext.as_text(failed.result)}', 80)}")
    if loop := _loop(trace):
        faults.append(f"tool loop: {one_line(loop)}")
    text = answer.text.strip()
    if answer.output is None:
        faults += ["no answer: empty or not recorded"] if trace.input is not None else []
    elif text in ("", "{}", "[]"):
        faults.append("empty answer")
    elif REFUSAL.search(text[:240].lower().replace("’", "'")):
        faults.append("refusal")
    asked = trace.input is not None
    return Signs(
        question=one_line(jsontext.as_text(trace.input)) if asked else "",
        wording=wording(trace.input) if asked else "",
        tools="\n".join(sorted({call.name for call in answer.tool_calls or []})),
        faults="\n".join(faults),
        seconds=answer.seconds,
        cost=trace.cost,
        readable=asked and (answer.output is not None or bool(error)),
    )


def searchable(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\n", " ").replace("\0", " ")


def full_text(trace: Trace) -> str:
    """Everything that `--search` looks through, scores aside."""
    parts = [trace.trace_id, trace.name, trace.user_id, trace.session_id, *trace.tags, trace.input, trace.answer.output]
    parts += [turn.content for turn in trace.history if turn.role != "system"]
    parts += [[[call.name, call.args, call.result] for call in trace.answer.tool_calls or []], *trace.errors]
    return searchable(" | ".join(jsontext.as_text(part) for part in parts if part))
