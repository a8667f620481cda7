"""The user's own checks: functions declared under [checks], run in their own interpreter."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from tracegold import usercode
from tracegold.cases.model import Case
from tracegold.errors import CallFailed, Problem
from tracegold.project import Project
from tracegold.records import Answer, Check
from tracegold.util.text import one_line

CHECK_SECONDS = 30


class CustomChecks:
    def __init__(self, project: Project, workers: usercode.Workers) -> None:
        self.project = project
        self.workers = workers

    async def run(self, case: Case, answer: Answer) -> list[Check]:
        return [await self._one(name, case, answer) for name in case.checks]

    async def _one(self, name: str, case: Case, answer: Answer) -> Check:
        """Run one check. Its function returns True, False, or one of them with a reason; all else is an error."""
        label = f"checks.{name}"
        try:
            arguments = answer.model_dump() | {"output": answer.visible_output}, case.to_json()
            returned = await self.workers.call(self.project.settings.checks[name], *arguments, timeout=CHECK_SECONDS)
        except CallFailed as error:
            return Check(
                name=label, status="error", detail=f"check {name}: {self.project.secrets.scrub_parts(str(error))}"
            )
        match self.project.scrub(returned):
            case True | [True, _]:
                return Check(name=label, status="pass")
            case False:
                return Check(name=label, status="fail", detail=f"check failed: {name}")
            case [False, reason]:
                said = self.project.secrets.scrub_parts(one_line(str(reason)))
                return Check(name=label, status="fail", detail=f"check failed: {name}: {said}")
        return Check(name=label, status="error", detail=f"check {name}: must return True, False or (False, reason)")


@asynccontextmanager
async def open_checks(project: Project, names: Iterable[str]) -> AsyncIterator[CustomChecks]:
    """Start the workers and load the named checks. Raises Problem if one cannot be loaded."""
    async with usercode.open_workers(project) as workers:
        for name in sorted(names):
            if name not in project.settings.checks:
                raise Problem(f"the check {name!r} is not declared. Add it under [checks] in the config.")
            await workers.load(project.settings.checks[name])
        yield CustomChecks(project, workers)
