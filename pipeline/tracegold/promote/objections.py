"""Reasons why a draft may not be added. A prompter offers a different way on for each type."""

from tracegold.errors import Problem, Refused, Unavailable
from tracegold.promote.draft import Draft
from tracegold.util.text import one_line


class NoChecks(Problem):
    """Nothing can be drafted, so the user has to say what is right."""


class Unproven(Refused):
    """The recorded answer can neither fail nor pass the case."""


class NotJudged(Unproven):
    """Only the rubric could decide the recorded answer, and no judge was asked."""


class StillFails(Refused):
    """The case is sound, but the agent is not fixed."""


def agent_error(draft: Draft, error: str) -> Unavailable:
    return Unavailable(f"the agent gave no answer, which proves nothing: {error}. Mend it.{unmapped_hint(draft)}")


def unmapped_hint(draft: Draft) -> str:
    """A line to end a message with, on the ids that no backend knows. Empty if there are none."""
    ids = draft.unmapped
    if not ids:
        return ""
    return (
        f"\nNo backend knows these stand-ins: {one_line(', '.join(map(str, ids)), 400)}. "
        f"Point each at a test record with --replace {ids[0].stand_in}=FIXTURE."
    )
