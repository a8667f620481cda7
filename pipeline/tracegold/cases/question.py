"""What a judge or a reviewer is asked about an answer: one question for each criterion of its case."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tracegold.cases.model import Case
from tracegold.records import Answer
from tracegold.util import jsontext


def fence(**sections: Any) -> str:
    """Wrap each section that is not None in tags that its text cannot close: they end in a hash of it all."""
    texts = {name: jsontext.as_text(value) for name, value in sections.items() if value is not None}
    code = jsontext.digest(texts, 6)
    while any(code in text for text in texts.values()):
        code = jsontext.digest([code, texts], 6)
    return "\n".join(f"<{name}-{code}>\n{text}\n</{name}-{code}>" for name, text in texts.items())


@dataclass(frozen=True)
class Question:
    """What a judge is asked: whether this answer, in this conversation, meets this criterion."""

    criterion: str
    messages: list[dict[str, Any]]
    answer: Answer
    reference: Any = None

    @cached_property
    def text(self) -> str:
        return fence(
            criterion=self.criterion,
            history=self.messages[:-1] or None,
            user=self.messages[-1]["content"],
            tool_calls=self.answer.calls_as_json,
            answer=self.answer.text,
            reference=self.reference,
        )

    @property
    def subject(self) -> str:
        """A hash of all that is judged. It identifies the same answer on the same criterion across runs."""
        return jsontext.digest(self.text)

    @property
    def conduct(self) -> str:
        """A hash of the question and of what the agent said and called, without what its tools returned."""
        calls = [[call.name, call.args] for call in self.answer.tool_calls or []]
        said = [message for message in self.messages if message["role"] != "tool"]
        return jsontext.digest([self.criterion, said, calls, self.answer.text, self.reference])


class StoredQuestion(NamedTuple):
    """A question that is read from the history each time it is needed, so that many can wait in little memory."""

    criterion: str
    subject: str
    size: int  # Of its text, in bytes.
    load: Callable[[], Question]


def conversation(case: Case, answer: Answer) -> list[dict[str, Any]]:
    """The messages that led to the answer. Where each turn was sent, they hold the agent's replies, not the case's."""
    return [*earlier_messages(answer), case.messages[-1]] if answer.turns else case.messages


def earlier_messages(answer: Answer) -> list[dict[str, Any]]:
    """The turns before an answer, as messages."""
    messages: list[dict[str, Any]] = []
    for turn in answer.turns:
        reply = turn.as_answer()
        messages.append({"role": "user", "content": turn.input})
        if reply.tool_calls:
            messages.append({"role": "tool", "content": {"tool_calls": reply.calls_as_json}})
        messages.append({"role": "assistant", "content": reply.text})
    return messages


def questions(case: Case, answer: Answer) -> list[Question]:
    return [Question(criterion, conversation(case, answer), answer, case.expected) for criterion in case.criteria]
