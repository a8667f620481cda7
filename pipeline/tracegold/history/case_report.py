"""Gathers what `show` prints: one case's history, where it broke, and its evidence in full."""

from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from tracegold.environment import LANGFUSE_URL
from tracegold.errors import Problem
from tracegold.history import agent_bills, case_history, evidence, timeline
from tracegold.history.db import Database
from tracegold.history.rows import ResultRow, RunRow, select
from tracegold.project import Project


class CaseReport(NamedTuple):
    case_id: str
    history: list[ResultRow]  # The main line's, or every branch's if it has none. Oldest first, as are the breaks.
    breaks: list[case_history.Break]
    flaky: bool
    aside: ResultRow | None  # The newest result, if that is off the main line and so not in the history.
    source: ResultRow | RunRow  # Where the evidence is from. An open run has answers, but no results yet.
    case: dict[str, Any]  # As that run asked it.
    attempts: list[evidence.Attempt]
    agent_bill: agent_bills.AgentBill  # Of those attempts.
    langfuse_url: str | None

    @property
    def status(self) -> str:
        return self.history[-1].status if self.history else "open"

    @property
    def outcome(self) -> str:
        return self.history[-1].outcome if self.history else "open"

    @property
    def failing(self) -> bool:
        """Whether the newest result that is not ERROR is FAIL."""
        last = next(case_history.decided(reversed(self.history)), None)
        return last is not None and last.outcome == "fail"


def gather(db: Database, case_id: str, reference: str | None = None) -> CaseReport:
    """The evidence is from the run or commit named, else from the case's latest run."""
    newest = next(case_history.results(db, case_id), None)
    history = list(case_history.on_main_line(db, case_id)) or list(case_history.results(db, case_id))
    run_id = timeline.find_run(db, reference).run_id if reference else None
    source = newest if newest and not run_id else _find_source(db, case_id, run_id)
    if not source:
        if history:
            raise Problem(f"run {run_id} did not ask {case_id}. Leave out --run to see the runs that did.")
        raise _unknown_case(db, case_id)
    return CaseReport(
        case_id,
        history=history[::-1],
        breaks=case_history.breaks(db, history)[::-1],
        flaky=case_history.has_slipped(db, case_id),
        aside=newest if history and newest != history[0] else None,
        source=source,
        case=evidence.case(db, source.run_id, case_id),
        attempts=evidence.attempts(db, source.run_id, case_id),
        agent_bill=agent_bills.of_case(db, source.run_id, case_id),
        langfuse_url=langfuse_url(db.project),
    )


def langfuse_url(project: Project) -> str | None:
    """The site for links to traces, if one is set. It never raises: a broken config must not hide the history."""
    url = ""
    with suppress(Problem, KeyError, TypeError):
        url = project.env.expand(project.read_toml()[0]["langfuse"]["base_url"])
    with suppress(Problem):
        url = project.env.first(*LANGFUSE_URL) or url
    return url if url.startswith(("http://", "https://")) else None


def _find_source(db: Database, case_id: str, run_id: str | None) -> ResultRow | RunRow | None:
    """The case's result in a run. Failing that, the run if it has answers, or with none named the newest that has."""
    results = select(db, ResultRow, "SELECT * FROM results WHERE case_id = ? AND run_id = ?", case_id, run_id)
    sql = """SELECT runs.* FROM runs CROSS JOIN answers USING (run_id)
        WHERE case_id = ? AND run_id = coalesce(?, run_id) ORDER BY runs.ordinal DESC, runs.rowid DESC"""
    return next(results, None) or next(select(db, RunRow, sql, case_id, run_id), None)


def _unknown_case(db: Database, case_id: str) -> Problem:
    close = get_close_matches(case_id, [name for (name,) in db.execute("SELECT DISTINCT case_id FROM results")], 1)
    hint = f"Did you mean {close[0]!r}?" if close else "Check its id, or run it with `tracegold run --case`."
    return Problem(f"no case {case_id!r} in the history. {hint}")
