"""Keep a run from waiting: start the slowest cases first, try a miss again early, and stop at a break if asked to."""

import asyncio
import time
from collections.abc import Coroutine
from math import inf
from typing import Any

from tracegold.cases.model import Case
from tracegold.history import results
from tracegold.history.runs import Run
from tracegold.run.ask import Asker
from tracegold.run.judge import Grader

CaseAttempt = tuple[Case, int]  # A case, and the number of an attempt at it.

LOOK_EVERY = 0.1  # Seconds
IDLE_RATIO = 10  # Between two looks at the gate, wait this many times as long as one took.


def slowest_first(run: Run, attempts: list[CaseAttempt], at_once: int) -> list[CaseAttempt]:
    """Order a round by how long its cases have lately taken. One that has never answered may be the slowest.

    One at a time, order saves nothing, and cases may depend on it.
    """
    if not 1 < at_once < len(attempts):
        return attempts
    usual = run.usual_seconds
    seconds = {case.id: round(usual.get(case.id, inf), 1) for case, _ in attempts}
    ordered = sorted(attempts, key=lambda attempt: -seconds[attempt[0].id])
    if len(set(seconds.values())) > 1:
        # The quickest goes with the first, so that a run is not given up because its slowest cases all time out.
        ordered.insert(at_once - 1, ordered.pop())
    return ordered


def stops_at_break(run: Run, standing: results.Standing) -> bool:
    """Whether the run is to end here. If that leaves cases undecided, its scope records it."""
    if not (run.options.stop_at_break and any(result.is_break for result in standing.results)):
        return False
    if any(result.is_undecided for result in standing.results):
        run.mark_stopped()
    return True


class Watcher:
    """Consults the gate while a run's first attempts are under way."""

    def __init__(self, run: Run, asker: Asker, grader: Grader) -> None:
        self.run = run
        self.asker = asker
        self.grader = grader
        # A further try must follow `reset`, which must follow the whole round. A batch gives no verdict until its end.
        has_rounds = asker.project.settings.agent.reset or run.options.repeat > 1 or grader.is_batch
        self._tries_early = run.options.confirm and not has_rounds
        self._jobs: list[asyncio.Task[None]] = []
        self._tried: set[tuple[str, int]] = set()

    async def watch(self, first_attempts: Coroutine[Any, Any, None]) -> None:
        """Run the first attempts and any early tries to their end, or cancel them at a break that stops the run."""
        if not (self._tries_early or self.run.options.stop_at_break):
            await first_attempts
            return
        self._jobs.append(asyncio.create_task(first_attempts))
        try:
            await self._look_until_done()
        finally:
            for job in self._jobs:
                job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)

    async def _look_until_done(self) -> None:
        pause = LOOK_EVERY
        seen_changes = self.run.db.total_changes
        while running := [job for job in self._jobs if not job.done()]:
            _, running_still = await asyncio.wait(running, timeout=pause)
            if error := next(filter(None, (job.exception() for job in self._jobs if job.done())), None):
                await asyncio.wait(self._jobs)  # What the others were paid for is still saved.
                raise error
            if not (running_still or self._tried):
                return
            # A run that stops at a break wants to know soon. Any other gives early tries only its idle slots.
            has_use = self.run.options.stop_at_break or (self.asker.has_idle_slot and self._has_records)
            if has_use and self.run.db.total_changes != seen_changes:
                began = time.process_time()
                standing = results.settle(self.run, close=False)
                pause = max(LOOK_EVERY, IDLE_RATIO * (time.process_time() - began))
                seen_changes = self.run.db.total_changes
                if stops_at_break(self.run, standing):
                    return
                self._start_tries(standing.sure_tries)

    @property
    def _has_records(self) -> bool:
        """Whether any case has passed before. The gate tries no other again."""
        return any(record.total.passes for record in self.run.track_records.values())

    def _start_tries(self, tries: list[CaseAttempt]) -> None:
        if not self._tries_early or self.grader.halts_the_agent:
            return
        for case, number in tries:
            if (case.id, number) not in self._tried:
                self._tried.add((case.id, number))
                self._jobs.append(asyncio.create_task(self._try(case, number)))

    async def _try(self, case: Case, number: int) -> None:
        await self.asker.ask(case, number)
        await self.grader.judge([(case, number)])
