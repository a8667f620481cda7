"""The Python API, as docs/python.md describes it. All else in the package may change."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tracegold import project as projects
from tracegold.cases import store
from tracegold.cases.model import Case
from tracegold.errors import OK, Problem
from tracegold.history import db
from tracegold.history.results import Result
from tracegold.run import select
from tracegold.run.conclusion import conclusion
from tracegold.run.summary import RunSummary
from tracegold.util import tasks
from tracegold.views import reasons, words
from tracegold.views import run as report

__all__ = ["Case", "CaseResult", "Problem", "Project", "Summary"]
MOST_REPEATS = 1000


@dataclass(frozen=True)
class CaseResult:
    """What the gate made of one case."""

    case_id: str
    outcome: Literal["pass", "flaky", "fail", "error"]
    ok: bool  # It passed, slipped within its record, or failed as `known_failing` allows.
    reason: str  # Who decided and why, as `tracegold run` prints it to a log.
    passes: int
    attempts: int  # Further tries included.
    known_failing: str | None  # The case's mark, unless it does not cover this failure.
    seconds: float | None

    def __str__(self) -> str:
        return f"{self.outcome.upper()} {self.case_id}  {self.reason}".rstrip()


@dataclass(frozen=True)
class Summary:
    """One run. It is true only if it is `ok`, and prints as a short report."""

    run_id: str
    ok: bool  # The run is complete, and the agent is no worse.
    conclusion: str  # Such as "worse: 1 case broke".
    problem: str | None  # What stopped the run early.
    pass_rate: float = field(repr=False)  # Of first attempts, so a slip counts against it.
    results: list[CaseResult] = field(repr=False)
    remarks: list[str] = field(repr=False)  # Advice, such as on a mark to remove or a weakened case.

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        missed = [str(result) for result in self.results if result.outcome != "pass"]
        stop = [self.problem] if self.problem else []
        return "\n".join([f"run {self.run_id}", *missed, *self.remarks, *stop, self.conclusion])


class Project:
    """The project that `path` is in. Its files and the process's variables are read afresh on each use.

    `env` adds variables for this project alone. They win over those of the process and of `.env`.
    """

    def __init__(self, path: str | os.PathLike[str] = ".", *, env: Mapping[str, str] | None = None) -> None:
        start = Path(path).resolve()
        if not start.exists():
            raise Problem(f"{start}: no such folder. Give the one that holds tracegold.toml or evals/.")
        self.root = projects.find_root(start if start.is_dir() else start.parent)
        self._env = dict(env or {})

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @property
    def cases(self) -> list[Case]:
        """The golden set, in the order of its files. Raises Problem if a case is invalid, or if there is none."""
        return store.load(self._read())

    def run(
        self, *, set: str | Iterable[str] | None = None, case: str | Iterable[str] | None = None, repeat: int = 1
    ) -> Summary:
        """Run and record the cases that have a tag in `set` or an id in `case`; with neither, all of them.

        It is `tracegold run`, and prints nothing. Raises Problem where that exits 2.
        """
        tags = _names(set)
        ids = _names(case)
        if not (tags or ids) and (set is not None or case is not None):
            raise Problem("no case selected. To run them all, leave out `set` and `case`.")
        if not (isinstance(repeat, int) and 1 <= repeat <= MOST_REPEATS):
            raise Problem(f"repeat: {repeat!r} is not a whole number from 1 to {MOST_REPEATS:,}.")
        return tasks.run_apart(_run(self._read(), tags, ids, repeat))

    def _read(self) -> projects.Project:
        return projects.Project(self.root, os.environ | self._env).validated()


def _names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or [])


async def _run(project: projects.Project, tags: list[str], ids: list[str], repeat: int) -> Summary:
    options = select.options_for(project, repeat=repeat)
    selection = select.select(project, tags, ids)
    select.require_ready(project, selection, options)
    with db.connect(project, create=True) as history:
        run = await select.new(project, history, selection, options)
    return Summary(
        run_id=run.row.run_id,
        ok=run.closed and run.code == OK,
        conclusion=conclusion(run),
        problem=run.row.problem,
        pass_rate=run.pass_rate,
        results=[_case_result(project, run, result) for result in run.results],
        remarks=report.remarks(run) + [flag.worded() for flag in run.rot],
    )


def _case_result(project: projects.Project, run: RunSummary, result: Result) -> CaseResult:
    return CaseResult(
        case_id=result.case_id,
        outcome=result.outcome,
        ok=not (result.trips_gate or result.is_incomplete),
        reason=words.explain(reasons.for_log(project, result, run.row.run_id)),
        passes=result.passes,
        attempts=result.attempts,
        known_failing=result.known_failing,
        seconds=result.seconds,
    )
