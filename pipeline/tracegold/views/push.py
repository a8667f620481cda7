"""What `push` prints."""

from tracegold.ops.push import PushedCases, PushedScores
from tracegold.util.text import count
from tracegold.views.terminal import say


def show(pushed: PushedCases | PushedScores) -> None:
    if isinstance(pushed, PushedCases):
        archived = f", {pushed.archived:,} archived" if pushed.archived else ""
        say(f"dataset {pushed.dataset}: {count(pushed.confirmed, 'case')} confirmed ({pushed.sent:,} sent{archived})")
    elif pushed.confirmed:
        say(f"run {pushed.run_id}: {count(pushed.confirmed, 'score')} confirmed ({pushed.sent:,} sent)")
    else:
        say(f"run {pushed.run_id}: no scores, because none of its graded answers has a trace id")
