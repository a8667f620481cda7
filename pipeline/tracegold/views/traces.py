"""What `traces` prints: one trace as a conversation, many as a list, or the coverage."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from tracegold.jsontext import as_text
from tracegold.langfuse.links import trace_link
from tracegold.records import Trace
from tracegold.terminal import block, count, note, one_line, say, say_json, table, tool_call
from tracegold.traces.triage.rank import Candidate, Triage

ROWS, JSON_ROWS, KINDS = 30, 1000, 15
LONGEST_TEXT = 4000
LONGEST_RESULT = 600
COLOURS = {"user": "cyan", "assistant": "green", "call": "magenta", "error": "red", "doubt": "yellow"}


def one(triage: Triage, trace: Trace, as_json: bool) -> None:
    record, url = triage.record(trace), triage.store.config.langfuse.base_url
    if as_json:
        say_json(record)
    else:
        _conversation(record, trace_link(url, trace.trace_id) if url and "${" not in url else None)
        _findings(record)


def ranked(triage: Triage, search: str | None, limit: int | None, as_json: bool) -> None:
    limit = (JSON_ROWS if as_json else ROWS) if limit is None else limit
    found = triage.candidates(search)
    rows = list(islice(found, limit or None))
    if as_json:
        for row in rows:
            say_json(vars(row))
    elif rows:
        _table(triage, rows)
    if next(found, None):
        note(f"Showing the best {count(len(rows), 'row')}. --limit 0 lists them all.")
    if not rows:
        note(f"None of {count(len(triage.entries), 'stored trace')} holds {search!r}.")
    elif not as_json:
        note("Read one with `tracegold traces TRACE`, or work through them with `tracegold promote`.")


def every(triage: Triage, search: str | None, limit: int | None, as_json: bool) -> None:
    entries = triage.matching(search)[: limit or None]
    if as_json:
        for entry in entries:
            say_json(triage.record(triage.store.trace(entry.trace_id)))
    elif entries:
        _table(triage, [triage.candidate([entry]) for entry in entries])
    if not entries:
        note(f"None of {count(len(triage.entries), 'stored trace')} holds {search!r}.")


def coverage(triage: Triage, limit: int | None, as_json: bool) -> None:
    kinds = triage.coverage()
    if as_json:
        for kind in kinds[: limit or None]:
            say_json(kind)
    else:
        _kinds(triage, kinds, KINDS if limit is None else limit or None)
    if unread := sum(not entry.question for entry in triage.entries.values()):
        note(f"Not counted: {count(unread, 'trace')} whose message could not be read.")


def _speech(who: str, value: Any, longest: int = LONGEST_TEXT) -> None:
    text = as_text(value)
    if len(text) > longest:
        text = f"{text[:longest]} [{len(text) - longest:,} more characters; --json has them]"
    block(who, text or "(empty)", COLOURS.get(who))


def _conversation(trace: dict[str, Any], link: str | None) -> None:
    """Draw one of `Triage.record`."""
    say(f"trace {trace['trace_id']}", bold=True)
    facts = [trace["started_at"], trace["name"], trace["environment"], trace["model"]]
    facts += [trace["seconds"] and f"{trace['seconds']:.2f} s", trace["cost"] and f"${trace['cost']:.5f}"]
    labels = {"user": trace["user_id"], "session": trace["session_id"], "tags": ",".join(trace["tags"])}
    labelled = [f"{key} {value}" for key, value in (labels | trace["versions"]).items() if value]
    for line in filter(any, [facts, labelled, [link]]):
        say("  ".join(one_line(fact, 300) for fact in line if fact))
    say()
    for turn in trace["history"]:
        _speech(turn["role"], turn["content"], LONGEST_RESULT)
    if trace["history"]:
        say("---------- this turn")
    _speech("user", "(could not be read)" if trace["input"] is None else trace["input"])
    for call in trace["tool_calls"] or []:
        _speech("call", tool_call(call["name"], call["args"]), LONGEST_RESULT)
        _speech("  result", "(not recorded)" if call["result"] is None else call["result"], LONGEST_RESULT)
    _speech("assistant", "(no answer found)" if trace["output"] is None else trace["output"])


def _findings(trace: dict[str, Any]) -> None:
    notes = [("error", error) for error in trace["errors"]]
    for score in trace["scores"]:
        comment = f": {score['comment']}" if score["comment"] else ""
        notes.append(("score", f"{score['name']} = {as_text(score['value'])}{comment}"))
    notes += [("why", reason) for reason in trace["reasons"]] + [("promoted", case) for case in trace["promoted"]]
    if notes or trace["doubts"]:
        say()
    for label, text in notes:
        _speech(label, text, LONGEST_RESULT)
    for doubt in trace["doubts"]:  # Unwrapped, so that the setting can be copied.
        say(f"{'doubt':9} | {one_line(doubt, 2000)}", COLOURS["doubt"])


def _short(triage: Triage, trace_id: str) -> str:
    """As little of an id as names the trace."""
    for length in (8, 12, 16):
        if len(triage.store.starting_with(trace_id[:length], 2)) == 1:
            return trace_id[:length]
    return trace_id


def _table(triage: Triage, rows: Sequence[Candidate]) -> None:
    lines: list[list[object]] = [["trace", "when", "count", "user's message", "why"]]
    for row in rows:
        why = [f"promoted as {', '.join(row.promoted)}"] if row.promoted else []
        why += [one_line(reason, 64) for reason in row.reasons]
        when = row.started_at[5:16].replace("T", " ")
        message = one_line(row.input, 48) or "?"
        lines.append([_short(triage, row.trace_id), when, row.count, message, "; ".join(why)])
    table(lines)


def _kinds(triage: Triage, kinds: list[dict[str, Any]], limit: int | None) -> None:
    for failing, noun in ((False, "traffic"), (True, "failure")):
        if part := [kind for kind in kinds if bool(kind["failure"]) == failing]:
            covered = [kind for kind in part if kind["covered"]]
            share, total = (sum(kind["traces"] for kind in some) for some in (covered, part))
            say(
                f"{len(covered):,} of {count(len(part), 'kind')} of {noun} covered by a case: "
                f"{share:,} of {count(total, 'trace')} ({100 * share // total}%)"
            )
    for has_case, title in ((False, "Largest without a case"), (True, "With a case")):
        if part := [kind for kind in kinds if kind["covered"] == has_case]:
            say(f"\n{title}", bold=True)
            lines: list[list[object]] = [["traces", "kind", "example", "cases" if has_case else "user's message"]]
            for kind in part[:limit]:
                last = one_line(", ".join(kind["cases"]) or kind["input"], 56)
                lines.append([kind["traces"], one_line(kind["kind"], 70), _short(triage, kind["example"]), last])
            table(lines)
            if limit and len(part) > limit:
                say(f"and {count(len(part) - limit, 'smaller kind')}; --limit 0 lists them")
