"""What a run would cost, and what it did."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.cases.question import questions
from tracegold.config import ModelSettings
from tracegold.grading import prompt
from tracegold.grading.judges import thinks
from tracegold.history import agent_bills, db, judge_calls
from tracegold.history.agent_bills import AgentBill
from tracegold.history.runs import Options, Run
from tracegold.llm import prices
from tracegold.project import Project
from tracegold.records import Answer, Usage
from tracegold.util import jsontext

# What an estimate assumes, in tokens, of the parts that do not exist yet.
ANSWER_TOKENS = 400
VERDICT_TOKENS = 80
THINKING_TOKENS = 400


class Estimate(NamedTuple):
    agent_calls: int
    judge_calls: int  # To the first rung; as many again at most to the second.
    least: float | None  # If the first rung settles everything.
    most: float | None  # If everything escalates.
    further_tries: float | None  # As many as recent runs took. None if they do not show it.
    agent_cost: float | None  # With those tries. None if recent runs show no cost.


def estimate(project: Project, cases: Sequence[Case], options: Options) -> Estimate:
    """Estimate a run's calls and cost. It takes every answer to pass its free checks and to miss the cache."""
    judged = cases if options.grade and options.judge else []
    prompts = [
        prompt.verdict_prompt(q, project.settings.judge.instructions)
        for case in judged
        for q in questions(case, Answer())
    ]
    sizes = [len(jsontext.dumps([p.instructions, p.text, p.schema])) // 3 + ANSWER_TOKENS for p in prompts]

    def cost(rung: ModelSettings) -> float | None:
        reply = VERDICT_TOKENS + (THINKING_TOKENS if thinks(rung.model) else 0)
        batch = options.batch and not rung.base_url
        once = prices.total([prices.cost(rung, prices.Tokens(size, reply), batch=batch) for size in sizes])
        return once and once * options.repeat

    costs = [cost(rung) for rung in project.settings.judge.rungs.values()] or [0.0]
    turns = len(cases)
    if project.settings.agent.turns == "each":
        turns += sum(turn.role == "user" for case in cases for turn in case.history)
    further_tries, agent_cost = _from_history(project, cases, options)
    return Estimate(
        turns * options.repeat, len(sizes) * options.repeat, costs[0], prices.total(costs), further_tries, agent_cost
    )


def _from_history(project: Project, cases: Sequence[Case], options: Options) -> tuple[float | None, float | None]:
    """The further tries and the agent's cost to expect. A case with no known cost counts as the others' mean."""
    if not project.db_path.exists():
        return None, None
    with db.connect(project) as history:
        usual = [agent_bills.usual_attempts(history, case.id) for case in cases]
    tries_again = options.confirm and options.grade
    tries = [(each.further_tries or 0) if tries_again else 0 for each in usual]
    further_tries = round(sum(tries), 1) if any(each.further_tries is not None for each in usual) else None
    known = [each.cost for each in usual if each.cost is not None]
    if not known:
        return further_tries, None
    mean = fmean(known)
    costs = [mean if each.cost is None else each.cost for each in usual]
    return further_tries, _rounded(sum(cost * (options.repeat + more) for cost, more in zip(costs, tries, strict=True)))


def price_answers(project: Project, run: Run) -> None:
    """Give a cost to each of the agent's model calls for which the run has only tokens."""
    agent = project.settings.agent
    priced = []
    for answer in agent_bills.unpriced(run.db, run.id):
        calls = [Usage(**item) for item in answer.usage]
        for call in calls:
            if call.needs_price:
                # A failed attempt may name no model, and is taken to have used that of the others.
                call.cost = prices.agent_cost(agent, call.model or answer.model or run.row.agent_model, call)
        priced.append((answer, [call.model_dump() for call in calls]))
    if priced:
        with db.transaction(run.db):
            for answer, usage in priced:
                agent_bills.save(run.db, run.id, answer, usage)


def agent_bill(run: Run) -> AgentBill:
    """What this run paid the agent: nothing, for a regrade."""
    return agent_bills.NO_BILL if run.row.regrade_of else agent_bills.of_run(run.db, run.id)


class Bill(NamedTuple):
    """`paid` and the three savings add up to `baseline`: the strict judge, live, on every criterion of every answer."""

    calls: int
    cached: int
    paid: float | None
    baseline: float | None
    saved_by_ladder: float | None
    saved_by_cache: float | None
    saved_by_batch: float | None


def bill(run: Run) -> Bill:
    """What the run's judge calls cost, and what the ladder, the cache and the batch saved."""
    paid = judge_calls.paid(run.db, run.job)
    usage = judge_calls.run_usage(run.db, run.id)
    if paid is None or usage.unpriced_verdicts or usage.mean_strict_cost is None:
        return Bill(usage.calls, usage.cached, paid, None, None, None, None)
    answers = run.usable_answers()
    baseline = usage.mean_strict_cost * sum(answers[case.id] * len(case.criteria) for case in run.cases)
    without_cache = max(usage.list_cost_of_verdicts + usage.list_cost_of_errors, usage.list_cost)
    return Bill(
        calls=usage.calls,
        cached=usage.cached,
        paid=_rounded(paid),
        baseline=_rounded(baseline),
        saved_by_ladder=_rounded(baseline - without_cache),
        saved_by_cache=_rounded(without_cache - usage.list_cost),
        saved_by_batch=_rounded(usage.list_cost - paid),
    )


def _rounded(amount: float) -> float:
    return round(amount, 9) + 0.0  # Adding 0.0 makes -0.0 plain 0.
