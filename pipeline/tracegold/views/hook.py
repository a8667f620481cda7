"""What the pre-push hook prints."""

from tracegold.errors import OK
from tracegold.ops.hook.check import LeakCheck, SmokeRun
from tracegold.util.text import count
from tracegold.views import run as run_view
from tracegold.views.terminal import say, warn


def show(result: LeakCheck | SmokeRun | None) -> None:
    match result:
        case LeakCheck():
            commits = count(result.commits, "outgoing commit")
            changing = f"they change in {result.changing_cases:,} of {commits}"
            say(f"redact --check: nothing found in cases or labels; {changing}. Other text is not read.")
        case SmokeRun():
            _show_smoke_run(result)
        case None:
            say("smoke set skipped: the push touches nothing in [hook] paths")


def _show_smoke_run(smoke: SmokeRun) -> None:
    run_view.show(smoke.outcome)
    run_view.advise(smoke.outcome)
    for mismatch in smoke.mismatches:
        warn(mismatch)
    if smoke.outcome.code != OK:
        return
    pushed = ", ".join(dict.fromkeys(f"{commit:.7}" for commit in smoke.commits))
    if smoke.mismatches:
        say(f"the smoke set passed, but that does not vouch for {pushed}")
    else:
        say(f"the smoke set passed on {pushed}")
