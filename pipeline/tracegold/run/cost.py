"""What a run would cost, and what it did."""

from collections.abc import Sequence
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.cases.question import questions
from tracegold.config import ModelSettings
from tracegold.grading import prompt
from tracegold.grading.judges import thinks
from tracegold.history import judge_calls
from tracegold.history.runs import Options, Run
from tracegold.llm import prices
from tracegold.project import Project
from tracegold.records import Answer
from tracegold.util import jsontext

# What an estimate assumes, in tokens, of the parts that do not exist yet.
ANSWER_TOKENS, VERDICT_TOKENS, THINKING_TOKENS = 400, 80, 400


class Estimate(NamedTuple):
    agent_calls: int
    judge_calls: int  # To the first rung; as many again at most to the second.
    least: float | None  # If the first rung settles everything.
    most: float | None  # If everything escalates.


def estimate(project: Project, cases: Sequence[Case], options: Options) -> Estimate:
    """Without a call to anyone. It takes every answer to pass its free checks and to miss the cache."""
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
    return Estimate(turns * options.repeat, len(sizes) * options.repeat, costs[0], prices.total(costs))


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
    paid = judge_calls.paid(run.db, run.job)
    calls, at_list, wasted = run.db.execute(
        """SELECT count(*), total(list_cost), total(list_cost) FILTER (WHERE status = 'error')
        FROM judge_calls WHERE job = ? AND status != 'sent'""",
        [run.id],
    ).fetchone()
    cached, used, strict_each, unpriced_used = run.db.execute(
        """SELECT count(*) - count(DISTINCT iif(job = run_id, call_id, NULL)), total(list_cost), avg(strict_cost),
            count(*) - min(count(list_cost), count(strict_cost))
        FROM verdicts JOIN judge_calls USING (call_id) WHERE run_id = ? AND status = 'ok'""",
        [run.id],
    ).fetchone()
    if paid is None or unpriced_used or strict_each is None:
        return Bill(calls, cached, paid, None, None, None, None)
    criteria = {case.id: len(case.criteria) for case in run.cases}
    answers = run.db.execute("SELECT case_id FROM answers WHERE run_id = ? AND error IS NULL", [run.id])
    baseline, needed = strict_each * sum(criteria[case_id] for (case_id,) in answers), max(used + wasted, at_list)
    amounts = (paid, baseline, baseline - needed, needed - at_list, at_list - paid)
    return Bill(calls, cached, *(round(amount, 9) + 0.0 for amount in amounts))  # Adding 0.0 makes -0.0 plain 0.
