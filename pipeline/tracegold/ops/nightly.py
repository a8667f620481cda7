"""One night, step by step. A step that fails is logged and counted, and the rest go on."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tracegold import agents, db, files, git
from tracegold.errors import INCOMPLETE, OK, Postponed, explain, worst
from tracegold.grading.desk import JudgeOptions
from tracegold.grading.ledger import has_pending_batch
from tracegold.history import runs
from tracegold.history.runs import Run
from tracegold.ops import notify, salvage
from tracegold.report import outcome as report
from tracegold.running import plan
from tracegold.running.outcome import Interrupted, Outcome
from tracegold.terminal import count, note, say
from tracegold.usercode.job import shell

UPDATE_SECONDS = 600


class Night:
    def __init__(self, root: Path, db_path: Path | None, wait: float | None, max_cost: float | None) -> None:
        self.root, self.db_path = root, db_path or root / files.RESULTS
        self._wait, self._max_cost = wait, max_cost
        self.config, self.config_fault = salvage.load(root)  # Not reported yet: the update may bring its fix.
        self.code = OK
        self.troubles: list[str] = []  # In our own words only: they go to the webhook.
        self.cut_short: list[str] = []  # News of earlier nights, which is no fault of this one.
        self.tallies: list[notify.Tally] = []
        self.run_id: str | None = None

    @property
    def judge_options(self) -> JudgeOptions:
        wait = self.config.nightly.wait if self._wait is None else self._wait
        return JudgeOptions(True, wait, self.config.judge.max_cost if self._max_cost is None else self._max_cost)

    @property
    def has_history(self) -> bool:
        return os.access(self.db_path, os.F_OK)  # Path.exists raises in a folder that we cannot enter.

    async def go(self) -> int:
        """Returns the exit code. Cancelled, it starts no further step and tells nobody: the silence is the alarm."""
        started = time.monotonic()
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(files.private_dir(self.root) / "nightly.lock", wait=False))
            except BlockingIOError:
                raise Postponed("another nightly is already running here, so this one leaves.") from None
            except OSError as error:
                self.failed("start", error)
            else:
                await self.work()
            if self.config.notify.webhook:
                await self.step("webhook", self.tell)
            if self.config.notify.heartbeat and self.run_id:
                await self.step("heartbeat", self.ping)
        state = f"incomplete ({'; '.join(dict.fromkeys(self.troubles))})" if self.troubles else "complete"
        say(f"nightly: {state} after {time.monotonic() - started:,.0f} s, exit code {self.code}")
        return self.code

    async def work(self) -> None:
        collected = not self.config_fault
        if collected:
            await self.earlier_runs()
        if self.config.nightly.update:
            await self.step("update", self.update)
        await self.step("config", self.reload)
        if not self.config_fault:
            if not collected:
                await self.earlier_runs()
            if self.config.nightly.export:
                await self.step("export", self.export)
            await self.step("run", self.run)
        await self.step("expiry", self.drop_old_traces)
        if self.has_history:
            if self.run_id and self.config.judge.strict:
                await self.step("strict comparison", self.compare_with_strict)
            await self.step("report", self.write_report)
            await self.step("review", self.remind)

    async def step(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        await asyncio.sleep(0.001)  # A signal that came while the last step held the loop is heard here.
        try:
            await work()
        except Interrupted:
            raise
        except Exception as error:
            self.failed(name, error)

    def failed(self, step: str, error: Exception) -> None:
        said, code = explain(error)
        note(f"{step}: failed: {self.config.scrub(said)}", "red")
        self.trouble(f"the {step} step failed", code)

    def trouble(self, what: str, code: int = INCOMPLETE) -> None:
        self.troubles.append(what)
        self.code = worst(self.code, code)

    async def reload(self) -> None:
        webhook = self.config.notify.webhook
        self.config, self.config_fault = salvage.load(self.root)
        if self.config_fault:
            # The update may have broken the very line that says whom to tell.
            self.config.notify.webhook = self.config.notify.webhook or webhook
            raise self.config_fault

    async def earlier_runs(self) -> None:
        waiting: list[str] = []

        async def find() -> None:
            with db.connect(self.db_path) as history:
                waiting.extend(run.id for run in reversed(runs.open_runs(history)))

        if self.has_history:
            await self.step("collect", find)
        deadline = time.monotonic() + (self.judge_options.wait or 0)
        for run_id in waiting:
            await self.step("collect", partial(self.settle, run_id, deadline))

    async def settle(self, run_id: str, deadline: float) -> None:
        """Collect an open run's batch; else close it if it is a night's. A person's own run is theirs to resume."""
        with db.connect(self.db_path) as history:
            run = Run(history, run_id)
            if run.row["closed_at"]:
                return
            try:
                if has_pending_batch(history, run_id):
                    say(f"collect: the pending batch of run {run_id}")
                    outcome = await plan.grade(self.config, run, {"wait": max(deadline - time.monotonic(), 0)})
                    stuck = not (outcome.closed or has_pending_batch(history, run_id))
                    if stuck and run.options.nightly and not isinstance(outcome.stop, Interrupted):
                        outcome = plan.give_up(self.config, run, str(outcome.stop))
                    self.record(outcome)
                elif run.options.nightly:
                    outcome = plan.give_up(self.config, run, run.row["problem"] or "the night was cut short.")
                    say(f"collect: closed what an earlier night left open: {report.header(outcome)}")
                    self.cut_short.append(f"the earlier run {run_id} was cut short")
                else:
                    say(f"collect: run {run_id} is not a night's, and stays open for `run --resume` or `grade`")
            except runs.Taken:
                say(f"collect: run {run_id} is another process's, and is left alone")

    def record(self, outcome: Outcome) -> None:
        report.show(outcome)
        report.advise(outcome)
        if isinstance(outcome.stop, Interrupted):
            raise Interrupted("the rest of this night is left out. The next one settles its run.")
        run = outcome.run
        self.code = worst(self.code, outcome.code)
        if run.row["scope"] == "all":
            self.tallies.append(notify.Tally(run.id, run.row["git_sha"], outcome.recorded, outcome.closed))
        if not outcome.closed:
            why = "has a batch pending" if has_pending_batch(run.db, run.id) else "stopped early"
            self.trouble(f"run {run.id} {why}")
        elif errors := sum(bool(result.errors) for result in outcome.results):
            self.trouble(f"{count(errors, 'error')} in run {run.id}")
        elif outcome.stop:
            self.trouble(f"run {run.id} stopped early")

    async def update(self) -> None:
        before = git.head(self.root)
        for line in await shell(self.config, self.config.nightly.update or "", "the command", UPDATE_SECONDS):
            say(f"update: {line}")
        after = git.head(self.root)
        moved = before and after and before != after
        say(f"update: done, moved from {before:.7} to {after:.7}" if moved else "update: done")

    async def export(self) -> None:
        from tracegold.traces.export import export

        summary = await export(self.config)
        for warning in summary.warnings:
            note(f"export: warning: {warning}", "yellow")
        say(f"export: {summary}")
        if summary.code:
            self.trouble("the export missed traces", summary.code)

    async def run(self) -> None:
        selection = plan.select(self.config)
        options = plan.options_for(self.config, **self.judge_options._asdict(), nightly=True)
        plan.require_ready(self.config, selection, options)
        say(f"run: asking {self.config.scrub(agents.describe(self.config))} {count(len(selection.cases), 'case')}")
        with db.connect(self.db_path, create=True) as history:
            outcome = await plan.new(self.config, history, selection, options)
            self.run_id = outcome.run.id
            self.record(outcome)

    async def drop_old_traces(self) -> None:
        """The store is otherwise swept only when somebody opens it."""
        from tracegold.traces.store import drop_expired

        drop_expired(self.config)

    async def compare_with_strict(self) -> None:
        from tracegold.trust import status, strict

        with db.connect(self.db_path) as history:
            if not (due := self.run_id and status.strict_due(history, self.run_id)):
                return
            try:
                detail = await strict.compare(self.config, Run(history, due), self.judge_options)
            except Postponed as error:
                note(f"strict comparison: {self.config.scrub(str(error))} The next night goes on with it.")
                self.trouble("the strict comparison is unfinished")
                return
        more = f". To see where: tracegold grade {due} --strict" if detail["status"] != "pass" else ""
        say(f"strict comparison of run {due}: {detail['summary']}{more}")

    async def write_report(self) -> None:
        from tracegold.report import page

        path = self.db_path.with_name(Path(files.REPORT).name)
        with db.connect(self.db_path) as history:
            page.write(history, path)
        say(f"report: wrote {files.shown(path)}")

    async def remind(self) -> None:
        from tracegold.trust import status

        with db.connect(self.db_path) as history:
            if overdue := status.review_overdue(history):
                say(f"review: {overdue}")

    async def tell(self) -> None:
        troubles = [*self.cut_short, *self.troubles]
        text, told = notify.news(self.root.name, notify.Told.load(self.root), self.tallies, troubles)
        if text:
            await notify.post(self.config.notify, text)
        say("webhook: posted" if text else "webhook: nothing new to tell")
        told.save(self.root)

    async def ping(self) -> None:
        await notify.ping(self.config.notify)
        say("heartbeat: pinged")
