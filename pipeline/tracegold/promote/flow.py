"""`promote` from start to end, for each trace that is named."""

from contextlib import closing
from dataclasses import replace

from tracegold import jsontext, tasks, terminal
from tracegold.config import Config
from tracegold.errors import MISUSED, OK, Problem, worst
from tracegold.promote import drafts, steps
from tracegold.promote.dialogue import Dialogue
from tracegold.promote.promotion import NoChecks, NotJudged, Promotion
from tracegold.promote.screen import Screen
from tracegold.promote.sitting import Sitting
from tracegold.promote.wishes import Wishes
from tracegold.traces.find import find_trace


def promote(config: Config, references: list[str], wishes: Wishes) -> int:
    """Returns the exit code. One trace's refusal does not stop the others."""
    if "id" in wishes.fields and len(references) != 1:
        raise Problem("--id names one case. Give it with exactly one trace.")
    codes = []
    with closing(Sitting(config)) as sitting:
        for reference in dict.fromkeys(references):
            try:
                codes.append(_promote(sitting, reference, wishes))
            except Problem as problem:
                terminal.note(f"tracegold: {problem}", "red")
                codes.append(problem.code)
    return worst(*codes)


def _promote(sitting: Sitting, reference: str, wishes: Wishes) -> int:
    trace = tasks.run(find_trace(sitting.config, reference))
    if wishes.resume:
        wishes = drafts.resumed(drafts.path(sitting.config, trace.trace_id), wishes)
    if terminal.interactive() and not (wishes.yes or wishes.dry_run):
        return Dialogue(sitting, trace, wishes).one()
    promotion = Promotion(sitting, trace, replace(wishes, dry_run=wishes.dry_run or not wishes.yes))
    screen = Screen(promotion)
    screen.trace()
    screen.ids()
    if not promotion.wishes.dry_run:
        _unattended(promotion)
        return OK
    try:
        _preview(promotion)
    finally:
        if wishes.dry_run:
            terminal.note("Dry run: nothing was sent to the agent or a judge, and no case was written.")
        else:
            terminal.note("There is no terminal to ask at, so nothing was sent or written. Add --yes.", "red")
    return OK if wishes.dry_run else MISUSED


def _unattended(promotion: Promotion) -> None:
    try:
        steps.settle(promotion, lambda: True)
        steps.add(promotion)
    except Problem as problem:
        if promotion.recorded_grade or promotion.reply:
            raise type(problem)(f"{problem}\nNo case was added. {promotion.keep_draft()}") from None
        raise


def _preview(promotion: Promotion) -> None:
    """As much as can be done without sending anything."""
    has_judge, promotion.may_judge = promotion.may_judge, False
    try:
        steps.settle(promotion, lambda: False)
    except NoChecks:
        terminal.note("Checks are drafted from the fixed agent's answer, or given as flags.")
        return
    except NotJudged:
        if not has_judge:
            raise
    terminal.say(jsontext.dumps(promotion.case().to_json()))
