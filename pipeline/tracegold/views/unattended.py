"""The prompters that ask nobody: for `promote --yes`, and for a preview."""

from typing import NoReturn

from tracegold.cases.approvals import Unapproved
from tracegold.errors import MISUSED, OK, Problem
from tracegold.grading import judges
from tracegold.promote.draft import Draft
from tracegold.promote.objections import NoChecks, NotJudged
from tracegold.promote.prompter import ACCEPT, Decision, Dropped
from tracegold.util import jsontext
from tracegold.views import terminal
from tracegold.views.promote import DraftScreen, PrintingPrompter, how_to_resume


class UnattendedPrompter(PrintingPrompter):
    """Sends the input and accepts a proven case. An objection ends the trace, and its draft is saved."""

    def begin(self, draft: Draft) -> Draft:
        screen = DraftScreen(draft)
        screen.trace()
        screen.ids()
        return draft

    def map_ids(self, draft: Draft) -> Draft:
        return draft

    def may_send(self, draft: Draft) -> bool:
        return True

    def review(self, draft: Draft, objection: Problem | None) -> Decision:
        DraftScreen(draft).case()
        if objection:
            _give_up(draft, objection)
        return ACCEPT

    def approve(self, waiting: list[Unapproved]) -> list[Unapproved]:
        return []

    def append_failed(self, draft: Draft, problem: Problem) -> Decision:
        _give_up(draft, problem)

    def abandon(self, draft: Draft) -> None:
        pass


def _give_up(draft: Draft, problem: Problem) -> NoReturn:
    """Raise the problem, after saving a draft that work has gone into."""
    if not (draft.recorded_grade or draft.reply):
        raise problem
    draft.save()
    raise type(problem)(f"{problem}\nNo case was added. {how_to_resume(draft)}") from None


class PreviewPrompter(UnattendedPrompter):
    """Shows the case as far as it gets with nothing sent, and adds none. Use it with the `dry_run` option."""

    def __init__(self, *, requested: bool) -> None:
        self._requested = requested  # By --dry-run. Otherwise the preview is for want of a terminal.

    def may_send(self, draft: Draft) -> bool:
        return False

    def review(self, draft: Draft, objection: Problem | None) -> Decision:
        DraftScreen(draft).case()
        if isinstance(objection, NoChecks):
            terminal.note("Checks are drafted from the fixed agent's answer, or given as flags.")
            objection = None
        elif not objection or (isinstance(objection, NotJudged) and judges.configured(draft.project)):
            terminal.say(jsontext.dumps(draft.case().to_json()))
            objection = None
        if self._requested:
            terminal.note("Dry run: nothing was sent to the agent or a judge, and no case was written.")
        else:
            terminal.note("There is no terminal to ask at, so nothing was sent or written. Add --yes.", "red")
        raise objection or Dropped(OK if self._requested else MISUSED)
