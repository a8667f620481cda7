"""What `nightly` prints: a line or more for each step, named so that it can be found in the journal."""

from typing import TYPE_CHECKING

from tracegold.ops.news import Alert
from tracegold.ops.nightly import NightSummary
from tracegold.run.summary import RunSummary
from tracegold.views import run as run_view
from tracegold.views.terminal import note, say

if TYPE_CHECKING:
    from tracegold.ops.push import Pushed
    from tracegold.traces.intake import ExportSummary


class TerminalNightLog:
    def step_said(self, step: str, text: str) -> None:
        say(f"{step}: {text}")

    def step_failed(self, step: str, message: str) -> None:
        note(f"{step}: failed: {message}", "red")

    def alerted(self, alert: Alert) -> None:
        note(f"nightly: {alert.headline}. {alert.detail}", "yellow")

    def exported(self, summary: "ExportSummary") -> None:
        from tracegold.views.traces import export_line

        for warning in summary.warnings:
            note(f"export: warning: {warning}", "yellow")
        say(f"export: {export_line(summary)}")

    def pushed(self, part: "Pushed") -> None:
        from tracegold.views import push

        push.show(part, "push: ")

    def ran(self, outcome: RunSummary) -> None:
        run_view.show(outcome)
        run_view.advise(outcome)

    def closed_earlier_run(self, outcome: RunSummary, *, unseen_failures: bool) -> None:
        if unseen_failures:
            run_view.show(outcome)
        say(f"collect: closed what an earlier night left open: {run_view.header(outcome)}")


def show_summary(night: NightSummary) -> None:
    state = f"incomplete ({'; '.join(night.problems)})" if night.problems else "complete"
    say(f"nightly: {state} after {night.seconds:,.0f} s, exit code {night.code}")
