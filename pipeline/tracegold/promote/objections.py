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
    call = reply.comparison.stopped_at
    if call and call.missed:
        why = f"the agent called {shown(call)}, for which the case has no result, so what follows shows no fix"
    elif call:
        why = f"nothing shows that {shown(call)} found anything, so what follows shows no fix"
    elif reply.comparison.state_difference:
        why = f"the test record is not in the trace's state: {reply.comparison.state_difference}"
    else:
        why = "the answers differ only in ways that they would if the agent had not followed the conversation"
    return Diverged(f"no proof: {why}.{how_to_fix(draft, reply)}")


def how_to_fix(draft: Draft, reply: LiveReply | None = None) -> str:
    """Lines to end a message with, on how to get the agent to where the trace was. Empty if nothing is amiss."""
    reply = reply or draft.reply
    if not reply:
        return ""
    comparison = reply.comparison
    if comparison.stopped_at and comparison.stopped_at.missed:
        return f"\nIf that call is right, give its result: --tool-result '{comparison.stopped_at.name}={{...}}'."
    lines = []
    is_on_track = comparison.followed and not comparison.divergence
    suspects = [] if is_on_track or draft.replays else comparison.suspect_stand_ins
    suspects = [value for value in suspects if not held_in([other for other in suspects if other != value], [value])]
    if suspects:
        kinds = {stand_in: kind for kind, stand_in in draft.trace.replaced}
        named = some([f"{kinds.get(value, 'value')} {value}" for value in suspects], 4)
        lines.append(
            f"The agent was sent made-up values: {named}. Point each at a test record with "
            f"--replace {shlex.quote(f'{suspects[0]}=FIXTURE')}, or spare one that is not personal with --keep."
        )
    elif comparison.divergence and draft.replays:
        lines.append("If that turn is what you fixed, promote its trace instead.")
    is_lost = bool(comparison.state_difference) or not is_on_track
    if is_lost and draft.trace.recorded.all_calls and not draft.replays:
        lines.append("With replay = true under [agent], the case answers the agent's tools itself: see docs/replay.md.")
    if is_lost and draft.trace.recorded.turns and not (draft.sends_each_turn or reply.redacted.all_calls):
        lines.append('If the agent keeps the conversation itself, set turns = "each" under [agent].')
    return "".join(f"\n{line}" for line in lines)
