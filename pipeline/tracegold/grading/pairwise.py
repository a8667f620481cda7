"""Which of two answers is better? Judges favour a position, so each pair is asked in both orders."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from tracegold.cases.question import earlier_messages, fence
from tracegold.grading.dispatch import Dispatcher
from tracegold.grading.ledger import JudgeReply, Request
from tracegold.grading.prompt import FENCED, Prompt, shape
from tracegold.records import Answer

INSTRUCTIONS = (
    f"Say which of two answers by an AI agent meets the criterion better. {FENCED} "
    "Order, length and assurance earn nothing. Give a one-sentence reason, then the winner, or tie."
)
PREFERENCE = shape(reason=None, winner=["a", "b", "tie"])
SWAPPED = {"a": "b", "b": "a", "tie": "tie"}


class Pair(NamedTuple):
    criterion: str
    messages: list[dict[str, Any]]
    a: Answer
    b: Answer
    reference: Any = None

    def prompt(self, guidance: str) -> Prompt:
        went_apart = bool(self.a.turns and self.b.turns)  # Then each answer has earlier turns of its own.
        text = fence(
            criterion=self.criterion,
            history=None if went_apart else self.messages[:-1] or None,
            history_a=earlier_messages(self.a) if went_apart else None,
            history_b=earlier_messages(self.b) if went_apart else None,
            user=self.messages[-1]["content"],
            tool_calls_a=self.a.calls_as_json,
            answer_a=self.a.text,
            tool_calls_b=self.b.calls_as_json,
            answer_b=self.b.text,
            reference=self.reference,
        )
        return Prompt(f"{INSTRUCTIONS}\n\n{guidance}".strip(), text, PREFERENCE)


class Preference(NamedTuple):
    winner: Literal["a", "b", "tie", "error"]
    reason: str
    model: str
    flipped: bool = False  # The order changed the judge's mind, which makes it a tie.


async def compare(dispatcher: Dispatcher, rung: str, pairs: Sequence[Pair]) -> list[Preference]:
    """Find each pair's winner according to `dispatcher.judges[rung]`."""
    orders = [order for pair in pairs for order in (pair, pair._replace(a=pair.b, b=pair.a))]
    guidance = dispatcher.guidance
    replies = await dispatcher.ask([Request(dispatcher.judges[rung], order.prompt(guidance)) for order in orders])
    return list(map(_combine, replies[::2], replies[1::2]))


def _combine(straight: JudgeReply, swapped: JudgeReply) -> Preference:
    error = straight.error or swapped.error
    if error:
        return Preference("error", error, straight.model)
    winner: Any = straight.fields["winner"]
    if winner != SWAPPED[swapped.fields["winner"]]:
        return Preference("tie", "the judge's choice changed with the order", straight.model, flipped=True)
    return Preference(winner, straight.fields["reason"], straight.model)
