"""What `export` and `traces` print: a summary, one trace as a conversation, many as a list, or the coverage."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tracegold.langfuse.links import trace_link
from tracegold.records import COMMENT, CORRECTION, Trace
from tracegold.traces.triage.rank import Candidate, KindCoverage, TriagedTrace
from tracegold.util.jsontext import as_text
from tracegold.util.text import count, one_line, tool_call
from tracegold.views.terminal import block, note, say, say_json, table, warn

if TYPE_CHECKING:
    from tracegold.traces.intake import ExportSummary

LONGEST_TEXT = 4000
LONGEST_RESULT = 600
COLOURS = {"user": "cyan", "assistant": "green", "call": "magenta", "error": "red", "doubt": "yellow"}


def export_line(summary: "ExportSummary") -> str:
    """An export's counts, on one line."""
    traces = count(summary.traces, "trace")
    if summary.traces:
        changes = {"new": summary.new, "updated": summary.updated}
        changed = ", ".join(f"{number:,} {kind}" for kind, number in changes.items() if number)
        traces += f" ({changed or 'none new'})"
    parts = [f"exported {traces} and {count(summary.scores, 'score')} from {summary.source}"]
    if summary.left_out:
        parts.append(f"left out {count(summary.left_out, 'eval or experiment trace')}")
    if summary.traces:
        parts.append(f"{summary.readable:,} of {summary.traces:,} could be read")
    return "; ".join(parts)


def show_export(summary: "ExportSummary") -> None:
    for warning in summary.warnings:
        warn(warning)
    if summary.unreadable_id:
        command = f"tracegold traces {summary.unreadable_id}"
        note(f"To see why a trace could not be read, and the setting that fixes it: {command}")
    say(export_line(summary))


def show_trace_json(triaged: TriagedTrace) -> None:
    """Print all that is known of a trace as one object, with the fields of its answer at the top level."""
    data = triaged.trace.model_dump()
    answer = data.pop("answer")
    data |= {key: answer[key] for key in ("output", "tool_calls", "error", "model", "versions", "seconds")}
    say_json(data | {"reasons": triaged.reasons, "promoted": triaged.promoted})


def show_trace(triaged: TriagedTrace, base_url: str | None) -> None:
    """Print a trace as a conversation, with a link to it if Langfuse's address is known."""
    _heading(triaged.trace, base_url)
    say()
    _conversation(triaged.trace)
    _findings(triaged)


def _labelled(label: str, value: Any, longest: int = LONGEST_TEXT) -> None:
    text = as_text(value)
    if len(text) > longest:
        text = f"{text[:longest]} [{len(text) - longest:,} more characters; --json has them]"
    block(label, text or "(empty)", COLOURS.get(label))


def _heading(trace: Trace, base_url: str | None) -> None:
    say(f"trace {trace.trace_id}", bold=True)
    facts = [trace.started_at, trace.name, trace.environment, trace.answer.model]
    if trace.answer.seconds:
        facts.append(f"{trace.answer.seconds:.2f} s")
    if trace.cost:
        facts.append(f"${trace.cost:.5f}")
    _facts(facts)
    labels = {"user": trace.user_id, "session": trace.session_id, "tags": ",".join(trace.tags), **trace.answer.versions}
    _facts([f"{key} {value}" for key, value in labels.items() if value])
    if base_url and "${" not in base_url:
        _facts([trace_link(base_url, trace.trace_id)])


def _facts(facts: Sequence[str | None]) -> None:
    if any(facts):
        say("  ".join(one_line(fact, 300) for fact in facts if fact))


def _conversation(trace: Trace) -> None:
    for turn in trace.history:
        _labelled(turn.role, turn.content, LONGEST_RESULT)
    if trace.history:
        say("---------- this turn")
    _labelled("user", "(could not be read)" if trace.input is None else trace.input)
    for call in trace.answer.tool_calls or []:
        _labelled("call", tool_call(call.name, call.args), LONGEST_RESULT)
        _labelled("  result", "(not recorded)" if call.result is None else call.result, LONGEST_RESULT)
    _labelled("assistant", "(no answer found)" if trace.answer.output is None else trace.answer.output)


def _findings(triaged: TriagedTrace) -> None:
    trace = triaged.trace
    notes = [("error", error) for error in trace.errors]
    for score in trace.scores:
        comment = f": {score.comment}" if score.comment else ""
        if score.data_type == COMMENT:
            notes.append(("comment", score.comment or ""))
        elif score.data_type == CORRECTION:
            notes.append(("corrected", f"{as_text(score.value)}{comment}"))
        else:
            notes.append(("score", f"{score.name} = {as_text(score.value)}{comment}"))
    notes += [("why", reason) for reason in triaged.reasons]
    notes += [("promoted", case) for case in triaged.promoted]
    if notes or trace.doubts:
        say()
    for label, text in notes:
        _labelled(label, text, LONGEST_RESULT)
    for doubt in trace.doubts:  # Unwrapped, so that the setting can be copied.
        say(f"{'doubt':9} | {one_line(doubt, 2000)}", COLOURS["doubt"])


def show_candidates(candidates: Sequence[Candidate], short_ids: Mapping[str, str]) -> None:
    """Print a table with a row for each candidate."""
    lines: list[list[object]] = [["trace", "when", "count", "user's message", "why"]]
    for row in candidates:
        why = [f"promoted as {', '.join(row.promoted)}"] if row.promoted else []
        why += [one_line(reason, 64) for reason in row.reasons]
        when = row.started_at[5:16].replace("T", " ")
        message = one_line(row.input, 48) or "?"
        lines.append([short_ids[row.trace_id], when, row.count, message, "; ".join(why)])
    table(lines)


def show_coverage(kinds: Sequence[KindCoverage], short_ids: Mapping[str, str], limit: int | None) -> None:
    """Print how much of the traffic has a case, then up to `limit` kinds without one and as many with."""
    _share_covered([kind for kind in kinds if not kind.failure], "traffic")
    _share_covered([kind for kind in kinds if kind.failure], "failure")
    _kinds("Largest without a case", "user's message", [kind for kind in kinds if not kind.covered], short_ids, limit)
    _kinds("With a case", "cases", [kind for kind in kinds if kind.covered], short_ids, limit)


def _share_covered(kinds: list[KindCoverage], noun: str) -> None:
    if not kinds:
        return
    covered = [kind for kind in kinds if kind.covered]
    share = sum(kind.traces for kind in covered)
    total = sum(kind.traces for kind in kinds)
    say(
        f"{len(covered):,} of {count(len(kinds), 'kind')} of {noun} covered by a case: "
        f"{share:,} of {count(total, 'trace')} ({100 * share // total}%)"
    )


def _kinds(
    title: str, last_column: str, kinds: list[KindCoverage], short_ids: Mapping[str, str], limit: int | None
) -> None:
    if not kinds:
        return
    say(f"\n{title}", bold=True)
    lines: list[list[object]] = [["traces", "kind", "example", last_column]]
    for kind in kinds[:limit]:
        last = one_line(", ".join(kind.cases) or kind.input, 56)
        lines.append([kind.traces, one_line(kind.kind, 70), short_ids[kind.example], last])
    table(lines)
    if limit and len(kinds) > limit:
        say(f"and {count(len(kinds) - limit, 'smaller kind')}; --limit 0 lists them")
