"""Reasons why a draft may not be added. A prompter offers a different way on for each type."""

import shlex

from tracegold.errors import Problem, Refused, Unavailable
from tracegold.promote.comparison import shown
from tracegold.promote.draft import Draft, LiveReply
from tracegold.promote.values import held_in
from tracegold.util.text import some


class NoChecks(Problem):
    """Nothing can be drafted, so the user has to say what is right."""


class Unproven(Refused):
    """The recorded answer can neither fail nor pass the case."""


class NotJudged(Unproven):
    """Only the rubric could decide the recorded answer, and no judge was asked."""


class StillFails(Refused):
    """The case is sound, but the agent is not fixed."""


class Diverged(Refused):
    """The agent did not get to where the trace was, or is not shown to have."""


class AgentFailed(Unavailable):
    """A try ended in an error."""


def agent_error(draft: Draft, error: str) -> AgentFailed:
    return AgentFailed(f"the agent gave no answer, which proves nothing: {error}. Fix it.{how_to_fix(draft)}")


def diverged(draft: Draft, reply: LiveReply) -> Diverged:
    why = reply.comparison.divergence
    return Diverged(f"no proof: the agent did not get to where the trace was: {why}.{how_to_fix(draft, reply)}")


def not_followed(draft: Draft, reply: LiveReply) -> Diverged:
    """Why nothing follows from what the agent left out."""
    found = reply.comparison
    if found.stop and found.stop.missed:
        why = f"the agent called {shown(found.stop)}, for which the case has no result, so what follows shows no fix"
    elif found.stop:
        why = f"nothing shows that {shown(found.stop)} found anything, so what follows shows no fix"
    elif found.other_state:
        why = f"the test record is not in the trace's state: {found.other_state}"
    else:
        why = "the answers differ only in ways that they would if the agent had not followed the conversation"
    return Diverged(f"no proof: {why}.{how_to_fix(draft, reply)}")


def how_to_fix(draft: Draft, reply: LiveReply | None = None) -> str:
    """Lines to end a message with, on how to get the agent to where the trace was. Empty if nothing is amiss."""
    reply = reply or draft.reply
    if not reply:
        return ""
    found = reply.comparison
    if found.stop and found.stop.missed:
        return f"\nIf that call is right, give its result: --tool-result '{found.stop.name}={{...}}'."
    lines = []
    blamed = [] if (found.followed and not found.divergence) or draft.replays else found.blamed
    blamed = [value for value in blamed if not held_in([other for other in blamed if other != value], [value])]
    if blamed:
        kinds = {stand_in: kind for kind, stand_in in draft.trace.replaced}
        named = some([f"{kinds.get(value, 'value')} {value}" for value in blamed], 4)
        lines.append(
            f"The agent was sent made-up values: {named}. Point each at a test record with "
            f"--replace {shlex.quote(f'{blamed[0]}=FIXTURE')}, or spare one that is not personal with --keep."
        )
    elif found.divergence and draft.replays:
        lines.append("If that turn is what you fixed, promote its trace instead.")
    is_lost = bool(found.divergence or found.other_state or not found.followed)
    if is_lost and draft.trace.recorded.all_calls and not draft.replays:
        lines.append("With replay = true under [agent], the case answers the agent's tools itself: see docs/replay.md.")
    if is_lost and draft.trace.recorded.turns and not (draft.sends_each_turn or reply.redacted.all_calls):
        lines.append('If the agent keeps the conversation itself, set turns = "each" under [agent].')
    return "".join(f"\n{line}" for line in lines)
