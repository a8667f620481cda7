"""What `show` prints: one case's history, where it broke, and its evidence in full."""

from itertools import groupby
from typing import Any

from tracegold.history.case_history import Break
from tracegold.history.case_report import CaseReport
from tracegold.history.evidence import Attempt
from tracegold.history.rows import ResultRow, RunRow
from tracegold.langfuse.links import trace_link
from tracegold.util import jsontext
from tracegold.util.text import count, one_line
from tracegold.views import answer, words
from tracegold.views.terminal import COLOURS, block, say, table

MARKS = {"pass": ".", "flaky": "~", "fail": "F", "error": "E"}
STRIP_RUNS = 60
LISTED_RUNS = 10
RUN_KEYS = ("run_id", "ran_at", "git_sha", "agent_model")
RESULT_KEYS = ("passed", "graded_by", "reason", "status", "passes", "attempts", "score", "known_failing", "case_hash")
GATE_KEYS = ("outcome", "unconfirmed", "record_passes", "record_attempts")
VERDICT_KEYS = ("attempt", "criterion", "rung", "model", "verdict", "confidence", "reason", "decides")


def trace_url(site: str | None, trace_id: str | None) -> str | None:
    return trace_link(site, str(trace_id)) if site and trace_id else None


def source_trace_id(case: dict[str, Any]) -> str | None:
    """The trace that a case was promoted from."""
    trace_id: str | None = case.get("source", {}).get("trace_id")
    return trace_id


def show(report: CaseReport) -> None:
    say(one_line(report.case_id), bold=True, end="  ")
    lately = ", lately flaky" if report.flaky and report.outcome != "flaky" else ""
    say(report.outcome.upper() + lately, COLOURS.get(report.outcome), bold=True)
    for line in _breaks(report):
        say(line)
    if aside := report.aside:
        say(f"Off the main line it was last {aside.outcome.upper()}, in run {one_line(aside.run_id)}.")
    if report.history:
        _show_history(report.history)
    if report.case:
        _show_case(report.case, report.langfuse_url)
    source = report.source
    say(f"\nevidence from run {one_line(source.run_id)}  sha {words.sha(source.git_sha)}", bold=True)
    if isinstance(source, ResultRow):
        block(source.outcome.upper(), words.explain(source), COLOURS[source.outcome])
    if report.agent_bill.cost is not None:
        block("cost", f"agent {words.agent_cost(report.agent_bill)}")
    for attempt in report.attempts:
        first = next(other for other in report.attempts if _evidence(other) == _evidence(attempt))
        if first is not attempt:
            say(f"\nattempt {attempt.answer.attempt}: the same as attempt {first.answer.attempt}", bold=True)
            _show_trace("trace", report.langfuse_url, attempt.answer.trace_id)
            continue
        if len(report.attempts) > 1:
            say(f"\nattempt {attempt.answer.attempt}", bold=True)
        _show_attempt(attempt, report.langfuse_url)
    if not report.attempts:
        say("  No answer is stored for this run.")


def _evidence(attempt: Attempt) -> list[Any]:
    """What was said and done in an attempt, and how it was graded."""
    stored = attempt.answer
    turns = [(turn.output, turn.tool_calls) for turn in stored.turns]
    verdicts = [(said.criterion, said.rung, said.verdict, said.reason) for said in attempt.verdicts]
    return [turns, stored.tool_calls, stored.output, stored.error, stored.checks, verdicts]


def _breaks(report: CaseReport) -> list[str]:
    breaks = report.breaks
    if not breaks:
        return ["It has never passed."] if report.failing else []
    passed = "" if breaks[0].has_no_new_commit else f" It had passed at {words.sha(breaks[0].last_pass.git_sha)}."
    lines = [f"First broke {_place(breaks[0])}.{passed}"]
    if len(breaks) > 1:
        lines.append(f"It has broken {len(breaks):,} times, the last {_place(breaks[-1])}.")
    return [*lines, "It has been failing since." if report.failing else "It has recovered since."]


def _place(broke: Break) -> str:
    sha = words.sha(broke.first_fail.git_sha)
    run_id = one_line(broke.first_fail.run_id)
    if broke.edited:
        return f"at commit {sha} (run {run_id}), when the case itself was edited"
    if broke.has_no_new_commit:
        return f"in run {run_id}, with no new commit: it had passed at {sha} too"
    return f"at commit {sha} (run {run_id})"


def _show_history(history: list[ResultRow]) -> None:
    passes = sum(row.outcome == "pass" for row in history)
    marks = "".join(MARKS[row.outcome] for row in history[-STRIP_RUNS:])
    say(f"\nhistory  {marks}  passed in {passes:,} of {count(len(history), 'run')}", bold=True)
    table([["run", "commit", "model", "status", "why"], *map(_cells, history[-LISTED_RUNS:])])


def _cells(row: ResultRow) -> list[str]:
    status = row.outcome + (f" {row.passes}/{row.attempts}" if row.attempts > 1 else "")
    why = "" if row.outcome == "pass" else one_line(row.reason or "", 60)
    return [row.run_id, words.sha(row.git_sha), row.agent_model or "unknown", status, why]


def _show_trace(title: str, site: str | None, trace_id: str | None) -> None:
    if trace_id:
        link = trace_url(site, trace_id) or f"{trace_id} (set LANGFUSE_BASE_URL for a link)"
        say(f"{title:9} | {one_line(link, 2000)}")  # Wrapped as a block, it could not be clicked.


def _show_case(case: dict[str, Any], site: str | None) -> None:
    say("\ncase", bold=True)
    for turn in case.get("history", []):
        block(turn["role"], jsontext.as_text(turn["content"]))
        checks = {name: value for name, value in turn.items() if name not in ("role", "content")}
        if checks:
            block("  checks", jsontext.dumps(checks))
    for name in ("input", "expected", "note"):
        if name in case:
            block(name, jsontext.as_text(case[name]))
    if tags := case.get("tags"):
        block("tags", ", ".join(tags))
    _show_trace("source", site, source_trace_id(case))


def _show_attempt(attempt: Attempt, site: str | None) -> None:
    stored = attempt.answer
    answer.show(stored)
    for check in stored.checks:
        detail = f": {check.detail}" if check.detail else ""
        block("check", f"{check.status:<5} {check.name}{detail}", COLOURS[check.status])
    for criterion, verdicts in groupby(attempt.verdicts, lambda said: said.criterion):
        block("rubric", criterion)
        for said in verdicts:
            who = f"{said.model}, {said.confidence} confidence" if said.confidence else said.model
            block(f"  {said.rung}", f"{said.verdict:<5} ({who}) {said.reason}", COLOURS[said.verdict])
    if stored.seconds is not None:
        block("took", f"{stored.seconds:.2f} s")
    _show_trace("trace", site, stored.trace_id)


def as_json(report: CaseReport) -> dict[str, Any]:
    site = report.langfuse_url
    breaks = [_break_as_json(broke) for broke in report.breaks]
    source_trace = source_trace_id(report.case)
    return {
        "case_id": report.case_id,
        "status": report.status,
        "outcome": report.outcome,
        "failing": report.failing,
        "flaky": report.flaky,
        "first_broke": breaks[0] if breaks else None,
        "breaks": breaks,
        "result": _result_as_json(report.case_id, report.source),
        "case": report.case,
        "source": {"trace_id": source_trace, "trace_url": trace_url(site, source_trace)},
        "attempts": [_attempt_as_json(attempt, site) for attempt in report.attempts],
        "agent": report.agent_bill._asdict(),
        "history": [_result_as_json(report.case_id, row) for row in report.history],
    }


def _pick(row: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def _result_as_json(case_id: str, row: ResultRow | RunRow) -> dict[str, Any]:
    keys = RESULT_KEYS + GATE_KEYS
    own = _pick(row, keys) if isinstance(row, ResultRow) else dict.fromkeys(keys)
    return _pick(row, RUN_KEYS) | {"case_id": case_id} | own


def _break_as_json(broke: Break) -> dict[str, Any]:
    return _pick(broke.first_fail, RUN_KEYS) | {
        "last_good_run": broke.last_pass.run_id,
        "last_good_sha": broke.last_pass.git_sha,
        "edited": broke.edited,
        "no_new_commit": broke.has_no_new_commit,
    }


def _attempt_as_json(attempt: Attempt, site: str | None) -> dict[str, Any]:
    return attempt.answer.as_json() | {
        "verdicts": [_pick(verdict, VERDICT_KEYS) for verdict in attempt.verdicts],
        "faulted": attempt.went_wrong,
        "trace_url": trace_url(site, attempt.answer.trace_id),
    }
