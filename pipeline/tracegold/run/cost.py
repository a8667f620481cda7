"""What a run would cost, and what it did."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.cases.question import Question, questions
from tracegold.config import ModelSettings
from tracegold.grading import prompt
from tracegold.grading.judges import takes_batches, thinks
from tracegold.history import agent_bills, db, evidence, judge_calls
from tracegold.history.agent_bills import AgentBill, UsualAttempts
from tracegold.history.runs import Options, Run, as_answer
from tracegold.llm import prices
from tracegold.project import Project
from tracegold.records import Answer, Usage
from tracegold.util import jsontext

# What an estimate assumes, in tokens, where the history does not show it.
ANSWER_TOKENS = 400
VERDICT_TOKENS = 80
THINKING_TOKENS = 400


class Estimate(NamedTuple):
    agent_calls: int
    judge_calls: int  # To the first rung, with further tries; as many again at most to the second.
    least: float | None  # If the first rung settles everything.
    most: float | None  # If everything escalates.
    further_tries: float | None  # As many as recent runs took. None if they do not show it.
    agent_cost: float | None  # With those tries. None if recent runs show no cost.


class _Usual(NamedTuple):
    """What the history shows of a case. Each is None or empty where it shows nothing."""

    attempts: UsualAttempts
    answer: Answer | None  # The newest.
    tokens: dict[tuple[str, str], prices.Tokens]  # What judging that answer took, by criterion and rung.


def estimate(project: Project, cases: Sequence[Case], options: Options) -> Estimate:
    """Estimate a run's calls and cost. It takes every answer to pass its free checks and to miss the cache."""
    attempts = []
    judge_costs: dict[str, list[float | None]] = {name: [] for name in project.settings.judge.rungs}
    calls = 0.0
    tries = []
    for case, usual in zip(cases, _usual(project, cases), strict=True):
        more = (usual.attempts.further_tries or 0) if options.confirm and options.grade else 0
        attempts.append(usual.attempts)
        tries.append(more)
        for question in questions(case, usual.answer or Answer()) if options.grade and options.judge else []:
            calls += options.repeat + more
            for name, rung in project.settings.judge.rungs.items():
                tokens = usual.tokens.get((question.criterion, name)) or _guess_tokens(project, rung, question)
                first = prices.cost(rung, tokens, batch=options.batch and takes_batches(rung, project))
                further = prices.cost(rung, tokens)  # Further tries are judged live.
                judge_costs[name] += [first and first * options.repeat, further and further * more]
    costs = [prices.total(each) for each in judge_costs.values()] or [0.0]
    turns = len(cases)
    if project.settings.agent.turns == "each":
        turns += sum(turn.role == "user" for case in cases for turn in case.history)
    return Estimate(
        agent_calls=turns * options.repeat,
        judge_calls=round(calls),
        least=costs[0],
        most=prices.total(costs),
        further_tries=round(sum(tries), 1) if any(each.further_tries is not None for each in attempts) else None,
        agent_cost=_agent_cost([each.cost for each in attempts], [options.repeat + more for more in tries]),
    )


def _usual(project: Project, cases: Sequence[Case]) -> Iterator[_Usual]:
    """Read one case at a time, since answers may be large."""
    if not project.db_path.exists():
        yield from (_Usual(UsualAttempts(None, None), None, {}) for _ in cases)
        return
    with db.connect(project) as history:
        for case in cases:
            row = evidence.newest_answer(history, case.id) if case.criteria else None
            billed = judge_calls.tokens_for(history, row) if row else {}
            tokens = {key: prices.Tokens(*counts) for key, counts in billed.items()}
            yield _Usual(agent_bills.usual_attempts(history, case.id), as_answer(row) if row else None, tokens)


def _guess_tokens(project: Project, rung: ModelSettings, question: Question) -> prices.Tokens:
    """A call's tokens, going by the prompt's length."""
    settings = project.settings.judge
    asked = prompt.verdict_prompt(question, settings.instructions, settings.max_bytes)
    size = len(jsontext.dumps([asked.instructions, asked.text, asked.schema]).encode()) // 3
    answer = ANSWER_TOKENS if question.answer.output is None else 0
    return prices.Tokens(size + answer, VERDICT_TOKENS + (THINKING_TOKENS if thinks(rung.model) else 0))


def _agent_cost(costs: list[float | None], attempts: list[float]) -> float | None:
    """What these attempts at each case cost. A case with no known cost counts as the others' mean."""
    known = [cost for cost in costs if cost is not None]
    if not known:
        return None
    mean = fmean(known)
    return _rounded(sum((mean if cost is None else cost) * n for cost, n in zip(costs, attempts, strict=True)))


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
