"""Run the steps of `nightly`. A step that fails is logged and counted, and the rest go on."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tracegold import agents
from tracegold.cases.model import Case
from tracegold.errors import FAILED, INCOMPLETE, OK, Postponed, explain, worst
from tracegold.grading.dispatch import JudgeOptions
from tracegold.history import db, runs, timeline
from tracegold.history.judge_calls import has_pending_batch
from tracegold.history.runs import Run
from tracegold.ops import last_good, notify
from tracegold.ops.news import Alert, News, list_ids
from tracegold.project import Project
from tracegold.run import select
from tracegold.run.summary import Interrupted, RunSummary
from tracegold.usercode.process import shell
from tracegold.util import events, files, git
from tracegold.util.text import count

if TYPE_CHECKING:
    from tracegold.ops.push import Pushed
    from tracegold.traces.intake import ExportSummary

UPDATE_SECONDS = 600
PUSH_WAIT = 120  # Seconds. Nobody is waiting, so a busy Langfuse gets longer than it does from `push`.


class NightLog(Protocol):
    """Receives what happens during a night, as it happens."""

    def step_said(self, step: str, text: str) -> None: ...
    def step_failed(self, step: str, message: str) -> None: ...
    def alerted(self, alert: Alert) -> None: ...
    def exported(self, summary: "ExportSummary") -> None: ...
    def pushed(self, part: "Pushed") -> None: ...
    def ran(self, outcome: RunSummary) -> None: ...
    def closed_earlier_run(self, outcome: RunSummary, *, unseen_failures: bool) -> None: ...


class NightOptions(NamedTuple):
    wait: float | None  # None, here and below: as the settings say.
    max_cost: float | None
    write_report: Callable[[Project, Path, list[str]], None]  # With the steps that have failed.
    on_load: Callable[[Project], None]  # Called each time the project's files have been read.
    has_lost_log: Callable[[], bool]  # Whether something that the log printed could not be written.


class NightSummary(NamedTuple):
    code: int
    problems: list[str]
    seconds: float


class Night:
    def __init__(self, project: Project, options: NightOptions, log: NightLog) -> None:
        self.root = project.root
        self.db_path = project.db_path
        self.options = options
        self.log = log
        self.project, self.config_error = last_good.load(project)  # Not reported yet: the update may bring its fix.
        options.on_load(self.project)
        self.code = OK
        self.problems: dict[str, str] = {}  # By kind, and in our own words only: they go to the webhook.
        self.failed_steps: list[str] = []
        self.last_run: RunSummary | None = None  # Tonight's.
        self.closed_runs: list[str] = []  # Tonight's, and earlier ones whose batches were collected.
        self.news = News()

    @property
    def judge_options(self) -> JudgeOptions:
        settings = self.project.settings
        wait = settings.nightly.wait if self.options.wait is None else self.options.wait
        max_cost = settings.judge.max_cost if self.options.max_cost is None else self.options.max_cost
        return JudgeOptions(batch=True, wait=wait, max_cost=max_cost)

    @property
    def run_id(self) -> str | None:
        return self.last_run.row.run_id if self.last_run else None

    @property
    def has_history(self) -> bool:
        return os.access(self.db_path, os.F_OK)  # Path.exists raises in a folder that we cannot enter.

    async def run(self) -> NightSummary:
        """Run every step. If cancelled it sends nothing: the missed heartbeat is the alarm."""
        started = time.monotonic()
        with ExitStack() as stack:
            try:
                stack.enter_context(files.locked(files.private_dir(self.root) / "nightly.lock", wait=False))
            except BlockingIOError:
                raise Postponed("another nightly is already running here, so this one leaves.") from None
            except OSError as error:
                self.step_failed("start", error)
            else:
                self.news = News.load(self.root)
                await self.run_steps()
            if self.options.has_lost_log():
                self.add_problem("the log could not be written, so the disk may be full")
            if self.project.settings.notify.webhook:
                await self.step("webhook", self.post_news)
            if self.project.settings.notify.heartbeat and self.run_id:
                await self.step("heartbeat", self.ping)
        return NightSummary(self.code, list(dict.fromkeys(self.problems.values())), time.monotonic() - started)

    async def run_steps(self) -> None:
        # Earlier runs are collected before the update moves the checkout, unless only the update can fix the config.
        collect_first = not self.config_error
        if collect_first:
            await self.step("config", self.reload_config)
            await self.collect_open_runs()
        if self.project.settings.nightly.update:
            await self.step("update", self.update)
        await self.step("config", self.reload_config)
        if not self.config_error:
            if not collect_first:
                await self.collect_open_runs()
            if self.project.settings.nightly.export:
                await self.step("export", self.export)
            await self.step("run", self.run_cases)
            for run_id in self.closed_runs if self.project.settings.nightly.push else ():
                await self.step("push", partial(self.push, run_id))
        await self.step("expiry", self.drop_old_traces)
        if self.has_history:
            if self.run_id and self.project.settings.judge.strict:
                await self.step("strict comparison", self.compare_with_strict)
            await self.step("report", self.write_report)
            await self.step("review", self.remind_of_review)

    async def step(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        await asyncio.sleep(0.001)  # A signal that came while the last step held the loop is heard here.
        try:
            await work()
        except Interrupted:
            raise
        except Exception as error:
            self.step_failed(name, error)

    def step_failed(self, step: str, error: Exception) -> None:
        message, code = explain(error)
        self.log.step_failed(step, self.project.scrub(message))
        self.failed_steps.append(step)
        self.add_problem(f"the {step} step failed", code)

    def add_problem(self, what: str, code: int = INCOMPLETE, kind: str | None = None) -> None:
        """Count a problem. The webhook hears of it unless the last night had one of its `kind`, by default `what`."""
        self.problems[kind or what] = what
        self.code = worst(self.code, code)

    def alert(self, headline: str, detail: str) -> None:
        """Report something once: to the webhook, or with none through the exit code."""
        alert = Alert(headline=headline, detail=detail)
        self.log.alerted(alert)
        if self.project.settings.notify.webhook:
            self.news.unsent_alerts.append(alert)
            self.keep_news()
        else:
            self.code = worst(self.code, FAILED)

    async def reload_config(self) -> None:
        self.project, self.config_error = last_good.load(self.project, earlier=self.project.env)
        self.options.on_load(self.project)
        if self.config_error:
            raise self.config_error
        last_good.save(self.project)

    async def collect_open_runs(self) -> None:
        waiting: list[str] = []

        async def find() -> None:
            with db.connect(self.project) as history:
                waiting.extend(run.id for run in reversed(runs.open_runs(history)))

        if self.has_history:
            await self.step("collect", find)
        deadline = time.monotonic() + (self.judge_options.wait or 0)
        for run_id in waiting:
            await self.step("collect", partial(self.collect_run, run_id, deadline))

    async def collect_run(self, run_id: str, deadline: float) -> None:
        """Collect an open run's batch, or else close the run if a night began it. A person's run stays open."""
        with db.connect(self.project) as history:
            run = Run(history, run_id)
            if run.row.closed_at:
                return
            try:
                if has_pending_batch(history, run.job):
                    self.log.step_said("collect", f"the pending batch of run {run_id}")
                    outcome = await select.grade(self.project, run, {"wait": max(deadline - time.monotonic(), 0)})
                    stuck = not (outcome.closed or has_pending_batch(history, run.job))
                    if stuck and run.options.nightly and not isinstance(outcome.stop, Interrupted):
                        outcome = select.give_up(self.project, run, str(outcome.stop))
                    self.record(outcome)
                elif run.options.nightly:
                    self.close_earlier_run(run)
                else:
                    self.log.step_said(
                        "collect", f"run {run_id} is not a night's, and stays open for `run --resume` or `grade`"
                    )
            except runs.Taken:
                self.log.step_said("collect", f"run {run_id} is another process's, and is left alone")

    def close_earlier_run(self, run: Run) -> None:
        """Close a run that an earlier night left open, with an error in each gap."""
        killed = not run.row.problem  # So nobody has seen its failures.
        was_untold = killed or "a run stopped early" not in self.news.problems
        outcome = select.give_up(self.project, run, run.row.problem or "the night was cut short.")
        self.add_news(outcome)
        unseen_failures = killed and outcome.code == FAILED
        if unseen_failures:
            self.code = FAILED
        self.log.closed_earlier_run(outcome, unseen_failures=unseen_failures)
        if was_untold and self.project.settings.notify.webhook:
            self.alert("an earlier night was cut short", f"The earlier run {run.id} was cut short.")

    def record(self, outcome: RunSummary) -> None:
        """Log a run, and count it in the exit code and the webhook's message."""
        self.log.ran(outcome)
        if isinstance(outcome.stop, Interrupted):
            raise Interrupted("the rest of this night is left out. The next one settles its run.")
        run = outcome.row
        if outcome.closed:
            self.closed_runs.append(run.run_id)
        self.code = worst(self.code, outcome.code)
        self.add_news(outcome)
        errors = [result.case_id for result in outcome.results if result.is_incomplete]
        if not outcome.closed:
            why = "has a batch pending" if outcome.has_pending_batch else "stopped early"
            self.add_problem(f"run {run.run_id} {why}", kind=f"a run {why}")
        elif errors:
            for case_id in errors:
                self.add_problem(f"{count(len(errors), 'error')} in run {run.run_id}", kind=f"error in {case_id}")
        elif outcome.stop:
            self.add_problem(f"run {run.run_id} stopped early", kind="a run stopped early")

    def add_news(self, outcome: RunSummary) -> None:
        if self.project.settings.notify.webhook and outcome.row.scope == "all" and outcome.row.line == "main":
            self.news.add_run(outcome)
            self.keep_news()

    def keep_news(self) -> None:
        """Save the news, so that it outlives a night that is killed. A full disk must not stop it from being sent."""
        with suppress(OSError):
            self.news.save(self.root)

    async def update(self) -> None:
        before = git.head(self.root)
        command = self.project.settings.nightly.update or ""
        for line in await shell(self.project, command, "the command", UPDATE_SECONDS):
            self.log.step_said("update", line)
        after = git.head(self.root)
        moved = before and after and before != after
        self.log.step_said("update", f"done, moved from {before:.7} to {after:.7}" if moved else "done")

    async def export(self) -> None:
        from tracegold.history.eval_traces import eval_traffic
        from tracegold.traces.export import export

        summary = await export(self.project, evals=eval_traffic(self.project.root / files.RESULTS))
        self.log.exported(summary)
        if not summary.is_complete:
            self.add_problem("the export missed traces", INCOMPLETE)

    async def push(self, run_id: str) -> None:
        from tracegold.ops.push import PushOptions, push

        await push(self.project, PushOptions(run_id, PUSH_WAIT), self.log.pushed)

    async def run_cases(self) -> None:
        selection = select.select(self.project)
        await self.step("removed cases", partial(self.report_removed, selection.cases))
        options = select.options_for(self.project, **self.judge_options._asdict(), nightly=True)
        select.require_ready(self.project, selection, options)
        agent = self.project.scrub(agents.describe(self.project))
        self.log.step_said("run", f"asking {agent} {count(len(selection.cases), 'case')}")
        with db.connect(self.project, create=True) as history:
            self.last_run = await select.new(self.project, history, selection, options)
            self.record(self.last_run)

    async def report_removed(self, cases: list[Case]) -> None:
        """Raise an alert for the last night's cases that are gone. A renamed case is still there."""
        before = self.cases_of_last_run() if self.news.cases is None else self.news.cases
        now = {case.id: case.hash for case in cases}
        added = {case_hash for name, case_hash in now.items() if name not in before}
        removed = [name for name, case_hash in before.items() if name not in now and case_hash not in added]
        self.news.cases = now
        if removed:
            detail = f"No longer in the set ({len(before):,} before, {len(now):,} now): {list_ids(removed)}"
            self.alert(f"{count(len(removed), 'case')} removed", detail)
        self.news.save(self.root)

    def cases_of_last_run(self) -> dict[str, str]:
        """Each case's hash by id, from the newest run of the whole set."""
        if not self.has_history:
            return {}
        with db.connect(self.project) as history:
            runs_of_all = timeline.trend(history, "all", 1)
            results = timeline.results(history, runs_of_all[0].run_id) if runs_of_all else {}
        return {name: result.case_hash for name, result in results.items() if result.case_hash}

    async def drop_old_traces(self) -> None:
        """Erase expired traces, which otherwise happens only when somebody opens the store."""
        from tracegold.traces.store import drop_expired

        drop_expired(self.project)

    async def compare_with_strict(self) -> None:
        from tracegold.judge_checks import status, strict

        with db.connect(self.project) as history:
            due = self.run_id and status.strict_due(history, self.run_id)
            if not due:
                return
            try:
                report = await strict.compare(self.project, Run(history, due), self.judge_options)
            except Postponed as error:
                events.note(f"strict comparison: {self.project.scrub(str(error))} The next night goes on with it.")
                self.add_problem("the strict comparison is unfinished")
                return
        self.log.step_said(f"strict comparison of run {due}", report.summary)
        if report.status != "pass":
            headline = "the strict judge disagrees" if report.status == "fail" else "the strict comparison had errors"
            ids = list_ids({verdict.case_id for verdict in report.disagreements})
            self.alert(headline, f"Strict comparison, {report.summary}: {ids}. See: tracegold grade {due} --strict")

    async def write_report(self) -> None:
        path = self.db_path.with_name(Path(files.REPORT).name)
        self.options.write_report(self.project, path, self.failed_steps)
        self.log.step_said("report", f"wrote {files.shown(path)}")

    async def remind_of_review(self) -> None:
        from tracegold.judge_checks import status

        with db.connect(self.project) as history:
            overdue = status.review_overdue(history)
        if overdue:
            self.log.step_said("review", overdue)

    async def post_news(self) -> None:
        """Send the news, oldest first. What cannot be delivered waits for the next night."""
        self.news.add_problems(self.problems, self.last_run)
        self.keep_news()
        has_news = bool(self.news.unsent_alerts)
        while self.news.unsent_alerts:
            text, pieces = self.news.next_message(self.root.name)
            await notify.post(self.project, text)
            del self.news.unsent_alerts[:pieces]
            self.keep_news()
        self.log.step_said("webhook", "posted" if has_news else "nothing new to tell")
        self.news.save(self.root)

    async def ping(self) -> None:
        await notify.ping(self.project)
        self.log.step_said("heartbeat", "pinged")
