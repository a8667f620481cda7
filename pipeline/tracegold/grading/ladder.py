"""The ladder: ask the cheap judge first, and the strict one unless the answer is a sure pass."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from tracegold.cases.grade import Verdict
from tracegold.cases.question import Question, StoredQuestion
from tracegold.grading.dispatch import Dispatcher
from tracegold.grading.ledger import JudgeReply, Request
from tracegold.grading.prompt import verdict_prompt
from tracegold.records import Status


def next_rung(verdicts: Sequence[Verdict], rungs: Sequence[str], *, refused: bool = False) -> str | None:
    """The rung to ask next, or None when the last verdict is final. What one model `refused`, another may grade."""
    if verdicts and not refused:
        last = verdicts[-1]
        if last.status == "error" or (last.status == "pass" and last.confidence == "high"):
            return None
    return rungs[len(verdicts)] if len(verdicts) < len(rungs) else None


async def climb(
    dispatcher: Dispatcher,
    questions: Sequence[Question | StoredQuestion],
    rungs: Sequence[str] | None = None,
    *,
    salt: str = "",
    on_verdict: Callable[[int, Verdict, bool], None] | None = None,
    heed_known_fails: bool = False,
) -> list[list[Verdict]]:
    """Judge each question, escalating as needed. Returns each one's verdicts, of which the last is final.

    `rungs` are names in `dispatcher.judges`. The questions take a rung together, so that a rung is one batch.
    `on_verdict(index, verdict, final)` is called as each verdict arrives, so none is lost if the work then stops.
    With `heed_known_fails`, a sure pass still escalates if the next rung's cached verdict on it is a fail.
    """
    names = rungs or [name for name in ("cheap", "strict") if name in dispatcher.judges]
    guidance = dispatcher.guidance
    max_bytes = dispatcher.project.settings.judge.max_bytes
    ladders: list[list[Verdict]] = [[] for _ in questions]
    due: dict[int, Request] = {}  # The next request of each question that is still open.

    def request(index: int, rung: str) -> Request:
        return Request(dispatcher.judges[rung], verdict_prompt(questions[index], guidance, max_bytes), salt)

    def known_fail(index: int) -> str | None:
        """The next rung, if it has already failed this answer, as in a strict comparison."""
        higher = names[len(ladders[index]) :]
        if not (heed_known_fails and higher):
            return None
        reply = dispatcher.ledger.known(request(index, higher[0]))
        return higher[0] if reply and reply.fields.get("verdict") == "fail" else None

    def escalate(index: int, *, refused: bool = False) -> None:
        rung = next_rung(ladders[index], names, refused=refused) or known_fail(index)
        if rung:
            due[index] = request(index, rung)
        else:
            due.pop(index, None)

    def receive(indexes: list[int], position: int, reply: JudgeReply | None) -> None:
        index = indexes[position]
        while reply:
            verdict = _verdict(names[len(ladders[index])], reply, due[index].prompt.unseen)
            ladders[index].append(verdict)
            escalate(index, refused=reply.refused)
            if on_verdict:
                on_verdict(index, verdict, index not in due)
            # A cached verdict of the next rung counts now: the rest of this rung may never finish.
            reply = dispatcher.ledger.known(due[index]) if index in due else None

    for index in range(len(questions)):
        escalate(index)
    while due:
        await dispatcher.ask(list(due.values()), partial(receive, list(due)))
    return ladders


def _verdict(rung: str, reply: JudgeReply, unseen: int) -> Verdict:
    status = cast(Status, reply.fields.get("verdict", "error"))
    reason = reply.error or reply.fields["reason"]
    if unseen and not reply.error:
        reason = f"(without {unseen:,} characters of tool results, cut to fit [judge] max_bytes) {reason}"
    return Verdict(rung, reply.model, status, reason, reply.fields.get("confidence"), reply.call_id, unseen)
