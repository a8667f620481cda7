"""Which cases to run or which run to pick up, and all that can be found wrong before the first call."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from tracegold import agents
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.grading import judges
from tracegold.history import case_history, main_line, results, runs, track_records
from tracegold.history.db import Database
from tracegold.history.rows import Scope
from tracegold.history.runs import Options, Run
from tracegold.history.timeline import find_run
from tracegold.project import Project
from tracegold.run import regrade
from tracegold.run.execute import conclude, finish
from tracegold.run.summary import RunSummary, summarize
from tracegold.util import files, git
from tracegold.util.text import count

CHANGEABLE = {"concurrency", "batch", "wait", "max_cost", "min_pass_rate"}  # They do not change what a run measures.


class Selection(NamedTuple):
    cases: list[Case]
    scope: str = "all"


def select(project: Project, tags: Sequence[str] = (), ids: Sequence[str] = ()) -> Selection:
    """The cases that have any of these tags or ids; with neither, all of them."""
    cases = case_files.load(project)
    require_known(cases, tags, ids)
    if not (tags or ids):
        return Selection(cases)
    scope = [f"{flag} {' '.join(sorted(set(names)))}" for flag, names in (("set", tags), ("case", ids)) if names]
    return Selection([case for case in cases if case.id in ids or set(case.tags) & set(tags)], ", ".join(scope))


def require_known(cases: Sequence[Case], tags: Sequence[str], ids: Sequence[str]) -> None:
    """Raise Problem for a tag or an id that no case has."""
    _require_known("tag", tags, {tag for case in cases for tag in case.tags})
    _require_known("id", ids, {case.id for case in cases})


def _require_known(kind: str, names: Sequence[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            close = get_close_matches(name, known, 1)
            hint = f"Did you mean {close[0]!r}?" if close else "`tracegold lint` shows what there is."
            raise Problem(f"no case has the {kind} {name!r}. {hint}")


def only_failed(db: Database, selection: Selection) -> Selection:
    failed = [case for case in selection.cases if case_history.last_status(db, case.id) in ("fail", "error")]
    if not failed:
        raise Problem("no case selected: none failed or errored last time. Leave out --failed.")
    return Selection(failed, "failed")


def options_for(project: Project, **given: Any) -> Options:
    """A run's options: those given, over the config's defaults."""
    return Options(**{"confirm": project.settings.run.confirm, "max_cost": project.settings.judge.max_cost} | given)


def require_ready(project: Project, selection: Selection, options: Options) -> None:
    """Raise Problem if the run cannot start. Call it before opening the history, so that it leaves no trace."""
    agents.require(project)
    _require_judge(project, selection.cases, options)


def _require_judge(project: Project, cases: Sequence[Case], options: Options) -> None:
    judged = sum(bool(case.criteria) for case in cases)
    if judged and options.grade and options.judge:
        judges.require(project, f"; or pass --no-judge to run only the free checks of {count(judged, 'rubric case')}")


def _scope(scope: str, cases: Sequence[Case], options: Options) -> str:
    """The scope to record. Without its rubric cases a run is no longer like the others of its set."""
    judged = options.judge or not any(case.criteria for case in cases)
    return str(Scope.parse(scope)._replace(judged=judged))


def _kind(scope: str) -> str:
    return "full" if scope == "all" else "selection"


async def new(project: Project, db: Database, selection: Selection, options: Options, trial: str = "") -> RunSummary:
    """Start a run. Call `require_ready` first. A `trial`, named after its command, is in no record and no trend."""
    place = main_line.locate(project, nightly=options.nightly, trial=trial)
    if not trial:
        track_records.check_baseline(project.root, selection.cases)
    scope = _scope(str(Scope(selection.scope, place=place.label)), selection.cases, options)
    head = git.head(project.root)
    columns: dict[str, Any] = {
        "kind": _kind(scope),
        "scope": scope,
        "agent_model": project.settings.agent.model or "unknown",
        "agent_hash": main_line.agent_hash(project),
        "line": place.line,
        "branch": place.branch,
        "uncommitted": place.uncommitted,
    }
    columns |= {"git_sha": head or "unknown", "sha_source": "head" if head else "unknown", "cases_sha": head}
    with runs.start(db, selection.cases, options, dirty=git.is_dirty(project.root, files.BASELINE), **columns) as run:
        return await finish(project, run, ask=True)


async def resume(project: Project, db: Database, reference: str | None, changes: dict[str, Any]) -> RunSummary:
    """Go on with an open run: the one named, else the newest that no other process has."""
    waiting = [Run(db, find_run(db, reference).run_id)] if reference else runs.open_runs(db)
    if not waiting or waiting[0].row.closed_at:
        raise Problem("nothing to resume: no run is open. Start one with `tracegold run`.")
    while True:
        try:
            with runs.take(db, waiting.pop(0).id) as run:
                fixed = [name for name in changes.keys() - CHANGEABLE if changes[name] != getattr(run.options, name)]
                if fixed:
                    raise Problem(f"a resumed run keeps its `{fixed[0]}` option. Leave that flag out.")
                ask = _may_ask(project, run)
                run.update_options(**changes)
                return await finish(project, run, ask=ask)
        except runs.Taken:
            if not waiting:
                raise


def _may_ask(project: Project, run: Run) -> bool:
    """Whether a resumed run calls the agent. Raises Problem if that would mix answers from two agents.

    An agent that reports its own commit is checked answer by answer.
    """
    row = run.row
    if row.line == "trial":  # Its agent may be another revision's.
        raise Problem(f"run {run.id} cannot be resumed. Close it with `tracegold grade {run.id} --give-up`.")
    same_commit = row.sha_source == "agent" or git.head(project.root) == row.cases_sha
    is_deployed = row.sha_source == "agent" and not (project.settings.agent.start or project.settings.agent.python)
    same_agent = is_deployed or row.agent_hash in (None, main_line.agent_hash(project))
    if row.regrade_of or not (run.unasked() or (run.options.confirm and same_commit and same_agent)):
        return False
    if not same_commit:
        raise Problem(
            f"run {run.id} is of commit {row.git_sha:.7}, and the checkout has moved on. Check that commit out "
            f"to resume, or close the run with `tracegold grade {run.id} --give-up`."
        )
    if not same_agent:
        raise Problem(
            f"the agent's files, model or prompt have changed since run {run.id} began, and a run never mixes two "
            f"agents. Undo the change to resume, or close the run with `tracegold grade {run.id} --give-up`."
        )
    agents.require(project)
    return True


def to_grade(db: Database, reference: str | None) -> Run:
    """Find the run for `grade`: the one named, else the newest that only awaits grading, else the newest.

    A closed run gives way to the one that stands in its place, and that to an unfinished regrade of it.
    """
    if reference:
        found: Run | None = Run(db, find_run(db, reference).run_id)
    else:
        answered = [run for run in runs.open_runs(db) if not run.unasked()]
        found = answered[0] if answered else runs.newest(db)
    if not found:
        raise Problem("no run to grade yet. Make one with `tracegold run`.")
    run = found.standing()
    for waiting_run in runs.open_runs(db):
        parent = waiting_run.row.regrade_of
        if parent and Run(db, parent).standing().id == run.id:
            return waiting_run
    return run


async def grade(project: Project, run: Run, changes: dict[str, Any]) -> RunSummary:
    """Finish grading an open run, or grade a closed one again."""
    row = run.row
    if row.closed_at:
        return await _regrade(project, run, changes)
    with runs.take(run.db, run.id) as run:
        # How long an earlier command waited says nothing of how long this one should.
        options = run.options.model_copy(update={"grade": True, "wait": None} | changes)
        if not options.judge and run.has_verdicts():
            raise Problem(
                f"run {run.id} already has verdicts, which --no-judge would drop. "
                f"To keep them and ask no more, use `tracegold grade {run.id} --give-up`."
            )
        _require_judge(project, run.cases, options)
        run.update_options(**dict(options))
        scope = _scope(row.scope, run.cases, options)
        run.update(scope=scope, kind="regrade" if row.regrade_of else _kind(scope))
        return await finish(project, run, ask=False)


async def _regrade(project: Project, run: Run, changes: dict[str, Any]) -> RunSummary:
    """Grade a closed run's answers against today's cases, as a new run."""
    original = run.original()
    planned = {case.id for case in original.cases}
    if original.is_stopped:
        planned -= set(results.undecided(original, results.work_out(original).results))
    cases = [case for case in case_files.load(project) if case.id in planned] if run.answered() else []
    if not cases:
        raise Problem(f"run {run.id} has no stored answer to any of today's cases. Use `tracegold run`.")
    options = Options(repeat=run.options.repeat, confirm=run.options.confirm, **changes)
    _require_judge(project, cases, options)
    scope = _scope(run.row.scope, cases, options)
    with regrade.start(run, cases, options, scope, git.head(project.root)) as new_run:
        return await finish(project, new_run, ask=False)


def to_give_up(db: Database, reference: str | None) -> Run:
    """Find the open run for `grade --give-up`: the one named, else the newest."""
    waiting = [] if reference else runs.open_runs(db)
    run = waiting[0] if waiting else to_grade(db, reference)
    if run.row.closed_at:
        raise Problem(f"run {run.id} is already closed. `tracegold history` shows the open ones.")
    return run


def give_up(project: Project, run: Run, why: str) -> RunSummary:
    """Close an open run with errors in its gaps, and send nothing."""
    with runs.take(run.db, run.id) as run:
        stop = Unavailable(why)
        return summarize(run, conclude(project, run, stop, close=True), stop)
