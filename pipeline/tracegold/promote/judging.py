"""The judge's two jobs in a promotion: to word a rubric, and to grade by it. It reads redacted text only."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tracegold import db, terminal
from tracegold.cases.lint import rubric_advice
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import Unavailable
from tracegold.grading import ladder, prompt
from tracegold.grading.desk import Desk, Terms, open_desk
from tracegold.grading.ledger import Request, job_name
from tracegold.records import Answer

INSTRUCTIONS = (
    "Write one grading criterion for an AI agent's answer: a single sentence, starting 'The reply', that names one "
    "fact or act which the right answer has and any wrong answer shown lacks. Every good answer must meet it, however "
    "it is worded. Use no praise such as 'helpful', and no names, ids, dates or times. "
    f"If the two answers mean the same, leave the rubric empty. {prompt.FENCED}"
)


@asynccontextmanager
async def _desk(config: Config) -> AsyncIterator[Desk]:
    with db.connect(create=True) as history, terminal.progress("asking the judge", None):
        async with open_desk(config, history, job_name(history, "promote"), Terms()) as desk:
            yield desk


async def verdicts(config: Config, case: Case, answer: Answer) -> dict[str, ladder.Verdict | None]:
    async with _desk(config) as desk:
        climbed = await ladder.climb(desk, prompt.questions(case, answer))
    return {criterion: found[-1] for criterion, found in zip(case.criteria, climbed, strict=True)}


async def draft_rubric(config: Config, fields: dict[str, Any], right: Answer, wrong: Answer | None) -> str | None:
    """A criterion that `lint` has nothing against, from the strongest judge. None if it has none."""
    sections = {"history": fields.get("history") or None, "user": fields["input"], "right_answer": right.text}
    sections["wrong_answer"] = wrong and wrong.text
    instructions = INSTRUCTIONS
    async with _desk(config) as desk:
        for _ in range(2):
            asked = prompt.Prompt(instructions, prompt.fence(**sections), prompt.shape(rubric=None))
            (reply,) = await desk.ask([Request([*desk.judges.values()][-1], asked)])
            if reply.error:
                raise Unavailable(f"{reply.model} drafted no rubric: {reply.error}. Try again, or give --rubric.")
            rubric = " ".join(reply.fields["rubric"].split())
            if not rubric or not (advice := rubric_advice(rubric)):
                return rubric or None
            instructions = f"{INSTRUCTIONS} Your last try {advice.partition('.')[0]}."
    return None
