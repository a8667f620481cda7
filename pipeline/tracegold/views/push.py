"""What `push` prints."""

from tracegold.ops.push import Pushed
from tracegold.ops.push.cases import PushedCases
from tracegold.ops.push.experiment import PushedExperiment
from tracegold.util.text import count, some
from tracegold.views.terminal import say, warn


def show(pushed: Pushed, prefix: str = "") -> None:
    if isinstance(pushed, PushedCases):
        _show_cases(pushed, prefix)
    elif isinstance(pushed, PushedExperiment):
        red = [
            f"{pushed.outcomes[name]:,} {name.upper()}" for name in ("fail", "flaky", "error") if pushed.outcomes[name]
        ]
        counts = ", ".join([f"{count(pushed.confirmed, 'item')} confirmed ({pushed.sent:,} sent)", *red])
        say(f"{prefix}experiment {pushed.name}: {counts}")
        say(f"{prefix}{pushed.link}")
    elif pushed.confirmed:
        say(f"{prefix}run {pushed.run_id}: {count(pushed.confirmed, 'score')} confirmed ({pushed.sent:,} sent)")
    else:
        say(f"{prefix}run {pushed.run_id}: no scores, because none of its graded answers has a trace id")


def _show_cases(pushed: PushedCases, prefix: str) -> None:
    name = pushed.dataset.name
    archived = f", {pushed.archived:,} archived" if pushed.archived else ""
    edited = f", {len(pushed.edited):,} edited in Langfuse" if pushed.edited else ""
    say(f"{prefix}dataset {name}: {count(pushed.confirmed, 'case')} confirmed ({pushed.sent:,} sent{archived}){edited}")
    if pushed.edited:
        warn(
            f"edited in Langfuse, and left so: {some(pushed.edited, 5)}. Take the edits with `tracegold import "
            f"langfuse:{name}`, or undo them with `tracegold push --overwrite`."
        )
