"""The doctor's checks, in the order that it makes them."""

import asyncio
import os
import re
import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

from tracegold import agents
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.config import ModelSettings
from tracegold.errors import Problem, Refused, Unavailable, explain
from tracegold.grading import judges
from tracegold.history import db, operations
from tracegold.llm import prices
from tracegold.ops import last_good, notify
from tracegold.ops.doctor import SECONDS, Finding, StatusAndDetail, unit
from tracegold.ops.doctor.judge import check_hosted, check_served
from tracegold.project import Project
from tracegold.records import Answer
from tracegold.run import select
from tracegold.usercode.process import shell
from tracegold.util import files, git
from tracegold.util.text import count, one_line
from tracegold.util.tools import is_named

LEAST_FREE_BYTES = 200 * 2**20
NEED_NO_CONFIG = {"config", "unit", "git", "history"}


class Doctor:
    def __init__(self, project: Project, ask: str | None, send: bool) -> None:
        """`ask` is the id of a case to send the agent, or "" for the first. With `send`, notices really go out."""
        self.root = project.root
        self.db_path = project.db_path
        self.ask = ask
        self.send = send
        self.unit = unit.find(project)
        if self.unit and self.unit.can_be_imitated:
            project = self.unit.project_at_night(project)
        self.project, self.config_error = last_good.load(project)
        self.cases: list[Case] | None = None
        self.asked: tuple[Case, Answer] | None = None

    async def examine(self) -> AsyncIterator[Finding]:
        """Yield each check's finding as soon as it is known."""
        judge = self.project.settings.judge
        models = judge.rungs | {"second_opinion": judge.second_opinion}
        checks: dict[str, Callable[[], Awaitable[StatusAndDetail]]] = {
            "config": self.read_config,
            "unit": self.service,
            "cases": self.read_cases,
            "leaks": self.leaks,
            "checks": self.custom_checks,
            "git": self.repository,
            "update": self.update,
            "history": self.history,
            "langfuse": self.langfuse,
            "agent": self.agent,
            "replay": self.replay,
            **{f"judge {name}": partial(self.judge, name, model) for name, model in models.items() if model},
            **({} if judge.rungs else {"judge": self.no_judge}),
            **{name: partial(self.notice, name) for name in ("webhook", "heartbeat")},
        }
        for name, check in checks.items():
            if self.config_error and name not in NEED_NO_CONFIG:
                yield Finding(name, "skip", "needs a valid config")
            else:
                yield await self._try(name, check)

    async def _try(self, name: str, check: Callable[[], Awaitable[StatusAndDetail]]) -> Finding:
        try:
            status, detail = await check()
            return Finding(name, status, self.project.scrub(detail))
        except Exception as error:
            detail, code = explain(error)
            return Finding(name, "fail", self.project.scrub(detail), code)

    async def read_config(self) -> StatusAndDetail:
        if self.config_error:
            raise self.config_error
        path = self.root / files.CONFIG
        if not path.exists():
            return "ok", f"no {files.CONFIG}, so the environment alone counts. `tracegold init` writes one."
        return "ok", str(path)

    async def service(self) -> StatusAndDetail:
        return unit.check(self.unit, self.project)

    async def read_cases(self) -> StatusAndDetail:
        self.cases = case_files.load(self.project)
        judged = sum(bool(case.criteria) for case in self.cases)
        smoke = sum(self.project.settings.hook.set in case.tags for case in self.cases)
        return "ok", f"{len(self.cases):,} valid, {judged:,} with a rubric, {smoke:,} in the smoke set"

    async def leaks(self) -> StatusAndDetail:
        from tracegold.cases.leaks import golden_records, scan

        if self.cases is None:
            return "skip", "needs valid cases"
        result = scan(golden_records(self.project), self.project)
        places = list(dict.fromkeys(place for place, _ in result.found))
        if places:
            raise Refused(
                f"personal data or secrets in {count(len(places), 'record')}, first at {places[0]}. "
                "`tracegold redact --check` lists them."
            )
        if result.unapproved:
            where = f"{count(len(result.unapproved), 'record')}, first at {result.unapproved[0].place}"
            return "warn", f"health or finances with no yes in {where}. Decide with `tracegold redact --approve`."
        return "ok", f"none found in {count(result.records, 'record')}"

    async def custom_checks(self) -> StatusAndDetail:
        from tracegold.cases.custom import open_checks

        checks = self.project.settings.checks
        if not checks:
            return "skip", "none under [checks]"
        async with open_checks(self.project, checks):
            return "ok", f"{count(len(checks), 'function')} loaded"

    async def repository(self) -> StatusAndDetail:
        root = self.root
        unknown = "so a run's commit is unknown unless the agent reports git_sha"
        if not shutil.which("git"):
            return "warn", f"git is not installed, {unknown}. Install it."
        head = git.head(root)
        if not head:
            top = git.git(root, "-c", "safe.directory=*", "rev-parse", "--show-toplevel")
            if top and not git.git(root, "rev-parse", "--git-dir"):
                remedy = (
                    f"The systemd unit allows it; here: git config --global --add safe.directory {shlex.quote(top)}"
                )
                return "warn", f"another user owns the repository, {unknown}. {remedy}"
            return "warn", f"no {'commit' if top else 'repository'} here, {unknown}. Make one with git."
        if tracked := git.git(root, "ls-files", "--", ".env", *files.PRIVATE):
            name = tracked.split("\n")[0]
            raise Refused(f"git tracks {name}, which holds keys or customers' text. Run: git rm --cached {name}")
        if git.is_dirty(root):
            return "warn", f"at {head:.7} with uncommitted changes, so runs are marked dirty. Commit or ignore them."
        return "ok", f"at {head:.7}, clean"

    async def update(self) -> StatusAndDetail:
        """Check that a plain `git pull` would work. Running it would change the checkout, so only ask the remote."""
        command = self.project.settings.nightly.update
        if not command:
            return "skip", "no [nightly] update, so new cases do not arrive by themselves"
        if not re.match(r"\s*git pull( +--?[\w-]+)* *($|&&|;)", command):
            return "skip", "not run, since it would change the checkout"
        if not git.head(self.root):
            raise Problem("git cannot pull here. Fix what the git check says first.")
        if not git.git(self.root, "rev-parse", "--abbrev-ref", "@{upstream}"):
            raise Problem("git has no upstream branch to pull from here. Set one with `git branch -u origin/BRANCH`.")
        try:
            await shell(self.project, "git ls-remote --quiet >/dev/null", "`git ls-remote`", SECONDS)
        except Unavailable as error:
            raise Unavailable(f"git cannot read the remote without a prompt: {error}") from None
        return "ok", "git can read the remote without a prompt"

    async def history(self) -> StatusAndDetail:
        for path in (self.db_path, self.db_path.parent, self.root / ".tracegold"):
            nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
            if not os.access(nearest, os.R_OK | os.W_OK):
                raise Problem(f"this user cannot write to {nearest}. Make it theirs with chown.")
        detail = "none yet"
        if self.db_path.exists():
            with db.connect(self.project) as history:
                if damage := operations.damage(history):
                    raise Problem(f"{files.shown(self.db_path)} is damaged ({one_line(damage)}). Restore a backup.")
                runs = operations.count_runs(history)
            detail = f"{count(runs.total, 'run')}, {runs.open} open"
            if runs.last_ran_at:
                detail += f", the last on {runs.last_ran_at:.10}"
        free = shutil.disk_usage(self.root).free
        if free < LEAST_FREE_BYTES:
            return "warn", f"{detail}; only {free >> 20} MiB of disk are free. Free some space."
        return "ok", f"{files.shown(self.db_path)}: {detail}"

    async def langfuse(self) -> StatusAndDetail:
        from tracegold.langfuse import api

        settings = self.project.settings
        needed = settings.nightly.export or settings.agent.tool_calls == "langfuse"
        if not (needed or settings.langfuse.base_url or self.project.env.first("LANGFUSE_SECRET_KEY", "LF_SECRET_KEY")):
            return "skip", "not set up. `export` needs LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY."
        async with asyncio.timeout(SECONDS):
            return "ok", await api.check(self.project)

    async def agent(self) -> StatusAndDetail:
        name = agents.describe(self.project)
        if self.ask is None:
            await agents.probe(self.project)
            return "ok", f"{name} is there; no case was sent (--ask sends one)"
        if not self.cases:
            raise Problem("no case was sent: --ask needs valid cases. Fix those first.")
        chosen = select.select(self.project, ids=[self.ask] if self.ask else []).cases
        replayed = [case for case in chosen if case.tool_results and self.project.settings.agent.replay]
        case = (replayed or chosen)[0]
        async with agents.open_agent(self.project, "doctor") as agent:
            await agent.reset()
            answer = await agent.ask(case)
        self.asked = case, answer
        if answer.error:
            raise Unavailable(f"{name} on {case.id}: {answer.error}. Check [agent], and the agent's own log.")
        detail = f"{name} answered {case.id} in {answer.seconds:.1f} s, as model {one_line(answer.model or 'unknown')}"
        if answer.tool_calls is None:
            remedy = "Report them, or set [agent] tool_calls."
            return "warn", f"{detail}, without tool_calls, so `must_call` fails. {remedy}"
        return "ok", f"{detail}, with {count(len(answer.all_calls), 'tool call')}"

    async def replay(self) -> StatusAndDetail:
        """Whether the cases' `tool_results` are used. A call that skips replay has already failed the agent's check."""
        settings = self.project.settings.agent
        if settings.base_url:
            return "skip", "the built-in tool loop answers from tool_results by itself"
        cases = self.cases or []
        carried = sum(bool(case.tool_results) for case in cases)
        if not settings.replay:
            if carried and not settings.setup:
                return "warn", f"off, so the tool_results of {count(carried, 'case')} go unused. See docs/replay.md."
            return "skip", "off. If your agent signs customers in or acts on a backend, see docs/replay.md"
        replayed = sum(case.answers_tools for case in cases)
        detail = f"on for {count(replayed, 'case')}"
        if replayed < len(cases):
            detail += f"; real tools for {len(cases) - replayed:,} without tool_results"
        if not self.asked or not self.asked[0].tool_results:
            return "ok", f"{detail}; not tried (--ask sends a case that has them)"
        case, answer = self.asked
        calls = [call for call in answer.all_calls if not is_named(call.name, *settings.live_tools)]
        missed = [call.name for call in calls if call.missed]
        if not calls:
            return "warn", f"{case.id} posted no call. Have the agent post each to $TRACEGOLD_TOOLS (docs/replay.md)."
        if missed:
            return "warn", f"{case.id} has no result for {one_line(', '.join(missed))}. Add it to its tool_results."
        return "ok", f"{detail}; it answered {count(len(calls), 'call')} of {case.id}"

    async def no_judge(self) -> StatusAndDetail:
        if any(case.criteria for case in self.cases or []):
            judges.require(self.project)
        return "skip", "none, and no case needs one"

    async def judge(self, rung: str, model: ModelSettings) -> StatusAndDetail:
        if variable := judges.missing_key(model, self.project.env):
            if rung == "second_opinion":
                return "warn", f"{model.model} needs {variable} before `judge audit` can ask it."
            if not any(case.criteria for case in self.cases or []):
                return "skip", f"{variable} is not set, and no valid case has a rubric"
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(SECONDS):
                judge = await judges.open_judge(model, self.project, stack)
            if isinstance(judge, judges.HostedJudge):
                found = await check_hosted(judge, rung)
            else:
                found = await check_served(judge, may_ask=self.ask is not None)
        if self.project.settings.judge.max_cost is not None:
            prices.require(judge.settings)
        return found

    async def notice(self, name: str) -> StatusAndDetail:
        settings = self.project.settings.notify
        if not getattr(settings, name):
            return "skip", f"no [notify] {name}"
        notify.address(self.project, name)
        if not self.send:
            return "ok", "set; nothing was sent (--notify tries it)"
        if name == "webhook":
            await notify.post(
                self.project, f"tracegold, {notify.escape_for_chat(self.root.name)}: a test from `tracegold doctor`"
            )
        else:
            await notify.ping(self.project)
        return "ok", "delivered"
