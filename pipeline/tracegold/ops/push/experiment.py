"""Makes a run an experiment on the dataset: one answer for each case, on the trace that the agent made of it."""

import re
from collections import Counter
from typing import NamedTuple

from tracegold.agents.base import parent_span_id
from tracegold.cases import approvals
from tracegold.cases.model import Case
from tracegold.gate import Fraction, against_record
from tracegold.history import timeline
from tracegold.history.rows import ResultRow, RunRow
from tracegold.history.runs import Run
from tracegold.langfuse.client import Client
from tracegold.langfuse.experiments import Experiment, ExperimentItem
from tracegold.langfuse.links import trace_link
from tracegold.langfuse.rows import ApiRow
from tracegold.langfuse.writes import put_scores, read_back
from tracegold.ops.push.cases import PushedCases, item_of
from tracegold.ops.push.masking import masked_answer
from tracegold.ops.push.scores import score_id
from tracegold.records import EVAL_ENVIRONMENT, EVAL_TRACE_PREFIX
from tracegold.util import clock, events, jsontext
from tracegold.util.text import count, one_line

OTLP_ID = re.compile("[0-9a-f]{32}")


class PushedExperiment(NamedTuple):
    name: str
    link: str
    confirmed: int
    sent: int
    outcomes: Counter[str]  # How many of its cases the gate gave each.


class _Row(NamedTuple):
    """A case in the experiment."""

    case: Case
    item_id: str
    result: ResultRow
    score: ApiRow  # That of the attempt that is shown.

    @property
    def trace_id(self) -> str:
        """The agent's trace, or one of our own if a span cannot join it."""
        theirs: str = self.score["traceId"]
        return theirs if OTLP_ID.fullmatch(theirs) else EVAL_TRACE_PREFIX + jsontext.digest(theirs, 24)


async def push_experiment(
    client: Client, run: Run, pushed: PushedCases, scores: list[ApiRow], wait: float
) -> PushedExperiment | None:
    """Send the items that the experiment lacks and the gate's outcomes, and read both back. None if it has no case."""
    rows = _rows(client, run, pushed, scores)
    if not rows:
        return None
    asked = run.original().row  # A regrade has the same answers, so it is the same experiment.
    about: dict[str, str] = client.project.scrub(_about(asked))
    experiment = Experiment(client, pushed.dataset, _name(about), clock.parse(asked.ran_at), about)
    held = await experiment.look_up()
    new = [row for row in rows if row.item_id not in held]
    items = []
    with events.progress("Redacting answers", len(new)) as advance:
        for row in new:
            items.append(_item(client, run, row, pushed.dataset.name))
            advance(1)
    await experiment.add(items)
    outcomes = [_outcome_score(row, held.get(row.item_id, row.trace_id)) for row in rows]
    moved = [row for row in rows if row.trace_id != row.score["traceId"]]
    copies = [row.score | {"id": score_id(row.score["id"]), "traceId": row.trace_id} for row in moved]
    await put_scores(client, outcomes + copies, wait)

    async def missing() -> int:
        return len({item.item_id for item in items} - (await experiment.held()).keys())

    if items:
        await read_back(client, missing, count(len(items), "experiment item"), wait)
    tally = Counter[str](row.result.outcome for row in rows)
    return PushedExperiment(experiment.name, experiment.link, len(rows), len(items), tally)


def _rows(client: Client, run: Run, pushed: PushedCases, scores: list[ApiRow]) -> list[_Row]:
    """The run's cases that the dataset has, each with the worst of its first attempts.

    So the mean of the experiment's scores is the run's pass rate, which further tries do not enter.
    """
    first = [score for score in scores if score["metadata"]["attempt"] <= run.options.repeat]
    first.sort(key=lambda score: (["fail", "error", "pass"].index(score["metadata"]["status"]), score["id"]))
    worst = {score["metadata"]["case_id"]: score for score in reversed(first)}
    results = timeline.results(run.db, run.id)
    cases = [case for case in run.cases if case.id in pushed.items and case.id in results and case.id in worst]
    # The run may have asked an earlier version of a case, with facts that were edited out because nobody approved them.
    withheld = {each.place for each in approvals.unapproved(client.project, [(c.id, c.to_json()) for c in cases])}
    return [
        _Row(case, pushed.items[case.id]["id"], results[case.id], worst[case.id])
        for case in cases
        if case.id not in withheld
    ]


def _about(run: RunRow) -> dict[str, str]:
    about = {"run_id": run.run_id, "git_sha": run.git_sha, "model": run.agent_model, "scope": run.scope}
    return {key: one_line(value) for key, value in about.items() if value}


def _name(about: dict[str, str]) -> str:
    """Such as `9be2d07 claude-sonnet-5 2027-01-04T03:00:11Z`."""
    return " ".join(filter(None, [about.get("git_sha", "")[:7], about.get("model"), about["run_id"]]))


def _item(client: Client, run: Run, row: _Row, dataset: str) -> ExperimentItem:
    project = client.project
    answer, _ = run.answer(row.case.id, row.score["metadata"]["attempt"])
    asked, _ = item_of(row.case, dataset, project)
    metadata = {"case_id": asked["metadata"]["case_id"]}
    if row.trace_id != row.score["traceId"]:
        metadata["agent_trace"] = trace_link(client.url, row.score["traceId"])
    # The span that `traceparent` named can be in one experiment only.
    is_parent = row.trace_id.startswith(EVAL_TRACE_PREFIX) and dataset == project.settings.langfuse.dataset
    return ExperimentItem(
        item_id=row.item_id,
        trace_id=row.trace_id,
        span_id=parent_span_id(row.trace_id) if is_parent else jsontext.digest([row.trace_id, row.item_id], 16),
        seconds=answer.seconds or 0,
        input=asked["input"],
        expected_output=asked["expectedOutput"],
        # An error quotes the agent's reply, or a stack trace.
        output="(error)" if answer.error else masked_answer(row.case, answer, project),
        is_error=bool(answer.error),
        metadata=metadata,
    )


def _outcome_score(row: _Row, trace_id: str) -> ApiRow:
    """What the gate called the case, with its fractions."""
    result = row.result
    notes = [against_record(Fraction(result.passes, result.attempts), result.record)]
    if result.unconfirmed:
        notes.append("unconfirmed")
    if result.known_failing:
        notes.append("known failing")
    return {
        "id": score_id(trace_id, row.case.id, "gate"),
        "traceId": trace_id,
        "name": "tracegold-gate",
        "dataType": "CATEGORICAL",
        "value": result.outcome.upper(),
        "comment": f"{row.case.id}: {'; '.join(notes)}",
        "environment": EVAL_ENVIRONMENT,
    }
