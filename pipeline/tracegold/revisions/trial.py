"""A stored run of one version's agent, graded by today's checks and judges. It is in no record and no trend."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from tracegold.cases.custom import CustomChecks, open_checks
from tracegold.cases.grade import Grade
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.grading import judges
from tracegold.history import results, runs
from tracegold.history.db import Database
from tracegold.history.rows import Scope
from tracegold.history.runs import Options, Run
from tracegold.project import Project
from tracegold.revisions import versions, worktrees
from tracegold.revisions.pairs import Mark
from tracegold.revisions.versions import AgentVersion, DoesNotStart
from tracegold.run import execute, select
from tracegold.run.ask import Asker
from tracegold.run.judge import Grader, open_grader
from tracegold.run.schedule import CaseAttempt
from tracegold.run.summary import Interrupted
from tracegold.util import git


class VersionRun:
    """Asks one version's agent, which runs from the first `ask` until `stop_agent`."""

    def __init__(self, version: AgentVersion, run: Run, grader: Grader, checks: CustomChecks | None) -> None:
        self.version = version
        self.run = run
        self._grader = grader
        self._checks = checks
        self._agent_stack = AsyncExitStack()
        self._asker: Asker | None = None

    @property
    def is_running(self) -> bool:
        return self._asker is not None

    async def ask(self, rounds: list[list[CaseAttempt]], label: str, stored: Sequence[CaseAttempt] = ()) -> None:
        """Ask for these rounds and judge them, with the attempts that are `stored` already."""
        if any(rounds) and not self._asker:
            await self._start_agent()
        try:
            await execute.ask_and_judge(self._asker, self._grader, list(stored), rounds, label)
        except Unavailable as stop:
            if stop is self._grader.stop:
                raise
            project = self.version.project
            has_died = project.settings.agent.url and not await versions.is_served(project)
            raise (DoesNotStart if has_died else Unavailable)(f"at {self.version.name}: {stop}") from None
        if self._grader.stop:
            raise self._grader.stop

    async def _start_agent(self) -> None:
        asker = Asker(self.version.project, self.run, self._agent_stack, self._checks)
        async with versions.starting(self.version):
            await asker.open_agent()
        self._asker = asker

    async def stop_agent(self) -> None:
        self._asker = None
        await self._agent_stack.aclose()

    def grades(self) -> dict[str, list[Grade]]:
        """Each case's grades, in the order of its attempts."""
        by_case = defaultdict(list)
        for (case_id, _), grade in results.grades(self.run).items():
            by_case[case_id].append(grade)
        return by_case


def mark(grade: Grade) -> Mark:
    return "ungraded" if grade.status == "error" and grade.stage != "agent" else grade.status


def require_ready(today: Project, cases: Sequence[Case], command: str, without_judge: str = "") -> None:
    """Raise Problem if no version could be run. Call it before opening the history, so that it leaves no trace."""
    versions.require_own_agent(today, command)
    if any(case.criteria for case in cases):
        judges.require(today, without_judge)


def clean_up(today: Project, db: Database) -> None:
    """Remove the worktrees, and close the runs, that a killed command left."""
    worktrees.remove_abandoned(today)
    for waiting in runs.open_runs(db, trials=True):
        with suppress(runs.Taken), runs.take(db, waiting.id) as run:
            _close(today, run, Interrupted("its command was killed."))


@asynccontextmanager
async def opened(
    db: Database, version: AgentVersion, selection: select.Selection, options: Options, command: str
) -> AsyncIterator[VersionRun]:
    """Start a run of a version. However the block ends, the agent stops and the run is closed."""
    today = db.project
    columns: dict[str, Any] = {
        "kind": "selection",
        "scope": str(Scope(selection.scope, place=command)),
        "line": "trial",
        "git_sha": version.commit,
        "sha_source": "head",
        "cases_sha": git.head(today.root),
        "dirty": version.is_dirty,
        "uncommitted": version.is_dirty,
        "agent_model": version.project.settings.agent.model or "unknown",
        "agent_hash": version.agent_hash,
    }
    names = {name for case in selection.cases for name in case.checks}
    with runs.start(db, selection.cases, options, **columns) as run:
        stop = None
        try:
            async with AsyncExitStack() as stack:
                checks = await stack.enter_async_context(open_checks(today, names)) if names else None
                asked = VersionRun(version, run, await open_grader(today, run, stack), checks)
                stack.push_async_callback(asked.stop_agent)
                yield asked
        except Problem as problem:
            stop = Unavailable(str(problem))
            raise
        except asyncio.CancelledError:
            stop = Interrupted("interrupted.")
            raise
        finally:
            run.update(git_sha=version.commit, sha_source="head")  # We know it better than the agent does.
            _close(version.project, run, stop)


def _close(project: Project, run: Run, stop: Unavailable | None) -> None:
    if run.answered():
        execute.conclude(project, run, stop, close=True)
    else:
        run.discard()
