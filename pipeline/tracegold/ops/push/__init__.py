"""Sends the golden set to Langfuse as a dataset, and a run as scores and an experiment.

Only what differs is sent, and then read back, because Langfuse can answer 200 and store nothing.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from tracegold.cases import store as case_files
from tracegold.cases.approvals import OR_KEEP
from tracegold.errors import Problem, Refused
from tracegold.history import db, operations, timeline
from tracegold.history.runs import Run
from tracegold.langfuse.client import access, connect
from tracegold.ops.push.cases import PushedCases, push_cases
from tracegold.ops.push.experiment import PushedExperiment, push_experiment
from tracegold.ops.push.scores import PushedScores, push_scores, scores_of
from tracegold.project import Project
from tracegold.util import events

Pushed = PushedCases | PushedScores | PushedExperiment


class PushOptions(NamedTuple):
    run: str | None  # A reference to the run to send. None: the newest that has closed.
    wait: float
    dataset: str | None = None  # None: as the settings say.
    only: str | None = None  # "cases" or "scores".
    overwrite: bool = False
    require_history: bool = False  # Whether a missing history is an error, and not just a lack of scores.


async def push(project: Project, options: PushOptions, on_done: Callable[[Pushed], None]) -> None:
    """Push the cases, the scores and the experiment. Each is handed over when it is done, since the next may fail."""
    access(project)
    cases = [] if options.only == "scores" else case_files.load(project)
    needs_history = options.only == "scores" or options.run or options.require_history
    pushed = None
    with ExitStack() as stack:
        history = stack.enter_context(db.connect(project)) if needs_history or project.db_path.exists() else None
        run = None if options.only == "cases" else _run_to_push(history, options)
        async with connect(project) as client:
            if cases:
                dataset = options.dataset or project.settings.langfuse.dataset
                asked_before = operations.case_ids(history) if history else set()
                pushed = await push_cases(client, cases, dataset, asked_before, overwrite=options.overwrite)
                on_done(pushed)
            if run:
                scores = scores_of(run)
                on_done(await push_scores(client, run.id, scores, options.wait))
                experiment = await push_experiment(client, run, pushed, scores, options.wait) if pushed else None
                if experiment:
                    on_done(experiment)
    if pushed and pushed.withheld:
        lines = [f"  {each}" for each in pushed.withheld]
        remedy = f"Say yes to them with `tracegold redact --approve`, or edit them out. {OR_KEEP}"
        raise Refused("\n".join(["these cases were not sent, for facts that nobody has approved:", *lines, remedy]))


def _run_to_push(history: db.Database | None, options: PushOptions) -> Run | None:
    """The named run, else the newest that has closed, if there is one."""
    run_id = None
    if history and options.run:
        run_id = timeline.find_run(history, options.run).run_id
    elif history:
        run_id = operations.newest_closed_run_id(history)
    if not (history and run_id):
        if options.only:
            raise Problem("no finished run, so no scores to send. Make one with `tracegold run`.")
        events.note("No finished run yet, so there are no scores to send.")
        return None
    run = Run(history, run_id)
    if run.row.closed_at is None:
        raise Problem(f"run {run.id} is still open. Finish it with `tracegold run --resume` or `tracegold grade`.")
    return run
