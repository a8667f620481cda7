"""What `show` prints: one case's history, where it broke, and its evidence in full."""

from contextlib import suppress
from difflib import get_close_matches
from itertools import groupby

from tracegold.environment import LANGFUSE_URL
from tracegold.errors import Problem
from tracegold.history import case_history, evidence, timeline
from tracegold.history.db import EIGHT, Database
from tracegold.history.timeline import Row
from tracegold.langfuse.links import trace_link
from tracegold.project import Project
from tracegold.util import jsontext
from tracegold.util.text import count, one_line, tool_call
from tracegold.views import words
from tracegold.views.terminal import COLOURS, block, say, table

MARKS = {"pass": ".", "fail": "F", "error": "E"}
STRIP_RUNS, LISTED_RUNS = 60, 10
SHOWN = [*EIGHT, "status", "passes", "attempts", "score", "known_failing", "case_hash"]


def gather(db: Database, case_id: str, reference: str | None = None) -> Row:
    """Everything about a case, as JSON. The evidence is from the run named, else from its latest."""
    history = list(case_history.results(db, case_id))
    result = _chosen(db, case_id, reference, history)
    breaks = [
        {name: broke.first_fail[name] for name in ("run_id", "ran_at", "git_sha", "agent_model")}
        | {"last_good_run": broke.last_pass["run_id"], "last_good_sha": broke.last_pass["git_sha"]}
        | {"edited": case_history.is_edited(*broke)}
        for broke in case_history.breaks(history)
    ]
    return {
        "case_id": case_id,
        "status": history[0]["status"] if history else "open",
        "failing": next(case_history.decided(history), {}).get("status") == "fail",
        "flaky": bool(history) and case_history.is_flaky(history, history[0]["case_hash"]),
        "first_broke": breaks[-1] if breaks else None,
        "breaks": breaks[::-1],
        "result": {name: result.get(name) for name in SHOWN},
        **linked_evidence(db, result, langfuse_url(db.project)),
        "history": [{name: row[name] for name in SHOWN} for row in reversed(history)],
    }


def langfuse_url(project: Project) -> str | None:
    """A link is a convenience: the history can be read whatever state the config is in."""
    url = ""
    with suppress(Problem, KeyError, TypeError):
        url = project.env.expand(project.read_toml()[0]["langfuse"]["base_url"])
    with suppress(Problem):
        url = project.env.first(*LANGFUSE_URL) or url
    return url if url.startswith(("http://", "https://")) else None


def linked_evidence(db: Database, result: Row, site: str | None) -> Row:
    """The `case`, its `source` and the `attempts`. Those two have their trace's id, and its page at `site`."""

    def link(holder: Row) -> Row:
        trace_id = holder.get("trace_id")
        return {"trace_id": trace_id, "trace_url": trace_link(site, str(trace_id)) if site and trace_id else None}

    case = evidence.case(db, result)
    attempts = [answer | link(answer) for answer in evidence.attempts(db, result)]
    return {"case": case, "source": link(case.get("source", {})), "attempts": attempts}


def _chosen(db: Database, case_id: str, reference: str | None, history: list[Row]) -> Row:
    """The result whose evidence to show. An open run has answers, but no results yet."""
    if history and not reference:
        return history[0]
    run_id = reference and timeline.find_run(db, reference)["run_id"]
    for sql in (
        "SELECT * FROM results WHERE case_id = ?1 AND run_id = ?2",
        f"""SELECT run_id, ran_at, runs.git_sha, agent_model, case_id FROM runs CROSS JOIN answers USING (run_id)
        WHERE case_id = ?1 AND run_id = coalesce(?2, run_id) {timeline.NEWEST_FIRST}""",
    ):
        if found := next(timeline.rows(db, sql, case_id, run_id), None):
            return found
    if history:
        raise Problem(f"run {run_id} did not ask {case_id}. Leave out --run to see the runs that did.")
    close = get_close_matches(case_id, [name for (name,) in db.execute("SELECT DISTINCT case_id FROM results")], 1)
    hint = f"Did you mean {close[0]!r}?" if close else "Check its id, or run it with `tracegold run --case`."
    raise Problem(f"no case {case_id!r} in the history. {hint}")


def show(found: Row) -> None:
    history = found["history"]
    say(one_line(found["case_id"]), bold=True, end="  ")
    say(found["status"].upper() + (", flaky" if found["flaky"] else ""), COLOURS.get(found["status"]), bold=True)
    for line in _breaks(found):
        say(line)
    if history:
        passes, strip = sum(row["status"] == "pass" for row in history), history[-STRIP_RUNS:]
        marks = "".join("~" if case_history.is_mixed(row) else MARKS[row["status"]] for row in strip)
        say(f"\nhistory  {marks}  passed in {passes:,} of {count(len(history), 'run')}", bold=True)
        table([["run", "commit", "model", "status", "why"], *map(_cells, history[-LISTED_RUNS:])])
    _show_case(found["case"], found["source"])
    result = found["result"]
    say(f"\nevidence from run {one_line(result['run_id'])}  sha {words.sha(result['git_sha'])}", bold=True)
    if result["status"]:
        block(result["status"].upper(), words.explain(result), COLOURS[result["status"]])
    for answer in found["attempts"]:
        if len(found["attempts"]) > 1:
            say(f"\nattempt {answer['attempt']}", bold=True)
        _show_answer(answer)
    if not found["attempts"]:
        say("  No answer is stored for this run.")


def _breaks(found: Row) -> list[str]:
    def place(broke: Row) -> str:
        edit = ", when the case itself was edited" if broke["edited"] else ""
        return f"commit {words.sha(broke['git_sha'])} (run {one_line(broke['run_id'])}){edit}"

    if not (breaks := found["breaks"]):
        return ["It has never passed."] if found["failing"] else []
    lines = [f"First broke at {place(breaks[0])}. It had passed at {words.sha(breaks[0]['last_good_sha'])}."]
    if len(breaks) > 1:
        lines.append(f"It has broken {len(breaks):,} times, the last at {place(breaks[-1])}.")
    return [*lines, "It has been failing since." if found["failing"] else "It has recovered since."]


def _cells(row: Row) -> list[str]:
    status = row["status"] + (f" {row['passes']}/{row['attempts']}" if row["attempts"] > 1 else "")
    why = "" if row["status"] == "pass" else one_line(row["reason"] or "", 60)
    return [row["run_id"], words.sha(row["git_sha"]), row["agent_model"] or "unknown", status, why]


def _show_trace(title: str, trace: Row) -> None:
    if trace["trace_id"]:
        link = trace["trace_url"] or f"{trace['trace_id']} (set LANGFUSE_BASE_URL for a link)"
        say(f"{title:9} | {one_line(link, 2000)}")  # Wrapped as a block, it could not be clicked.


def _show_case(case: Row, source: Row) -> None:
    if not case:
        return
    say("\ncase", bold=True)
    for turn in case.get("history", []):
        block(turn["role"], jsontext.as_text(turn["content"]))
    for name in ("input", "expected", "note"):
        if name in case:
            block(name, jsontext.as_text(case[name]))
    if tags := case.get("tags"):
        block("tags", ", ".join(tags))
    _show_trace("source", source)


def show_reply(answer: Row, *, short_results: bool = False) -> None:
    """What the agent did and said."""
    for call in answer["tool_calls"] or []:
        block("tool", tool_call(call["name"], call["args"]), "cyan")
        if call.get("result") is not None:
            result = jsontext.as_text(call["result"])
            block("  result", one_line(result) if short_results else result)
    if answer["error"]:
        block("error", answer["error"], COLOURS["error"])
    else:
        if not answer["tool_calls"]:
            block("tools", "not reported" if answer["tool_calls"] is None else "none called")
        block("answer", words.answer_text(answer))


def _show_answer(answer: Row) -> None:
    show_reply(answer)
    for check in answer["checks"]:
        detail = f": {check['detail']}" if check.get("detail") else ""
        block("check", f"{check['status']:<5} {check['name']}{detail}", COLOURS[check["status"]])
    for criterion, verdicts in groupby(answer["verdicts"], lambda said: said["criterion"]):
        block("rubric", criterion)
        for said in verdicts:
            who = f"{said['model']}, {said['confidence']} confidence" if said["confidence"] else said["model"]
            block(f"  {said['rung']}", f"{said['verdict']:<5} ({who}) {said['reason']}", COLOURS[said["verdict"]])
    if answer["seconds"] is not None:
        block("took", f"{answer['seconds']:.2f} s")
    _show_trace("trace", answer)
