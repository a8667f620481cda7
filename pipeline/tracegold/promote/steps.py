"""The steps of a promotion and what each prints, and taking them with nobody watching."""

from collections.abc import Callable

from tracegold import agents
from tracegold.errors import Problem
from tracegold.promote.promotion import NoChecks, NotJudged, Promotion
from tracegold.util import files, jsontext
from tracegold.views import terminal
from tracegold.views.promote import Screen


def settle(promotion: Promotion, may_send: Callable[[], bool]) -> None:
    """Do whatever the case still lacks: an answer, checks, a proof. Raises if it may not be added."""
    try:
        if promotion.checks:
            promotion.prove_recorded()  # Before the agent, which may act on what it is asked.
        else:
            promotion.require_draftable()
        if promotion.can_ask and not promotion.reply and may_send():
            terminal.note(f"Asking the agent at {agents.describe(promotion.project)} ...")
            promotion.ask()
            Screen(promotion).reply()
        if not promotion.checks:
            promotion.draft()
        promotion.prove_recorded()
        promotion.prove_live()
    finally:
        if promotion.recorded_grade:
            Screen(promotion).case(promotion.case())


def add(promotion: Promotion) -> None:
    case, path = promotion.add()
    terminal.say(f"added {case.id} to {files.shown(path)}", "green")


def unattended(promotion: Promotion) -> None:
    try:
        settle(promotion, lambda: True)
        add(promotion)
    except Problem as problem:
        if promotion.recorded_grade or promotion.reply:
            raise type(problem)(f"{problem}\nNo case was added. {promotion.keep_draft()}") from None
        raise


def preview(promotion: Promotion) -> None:
    """As much as can be done without sending anything."""
    has_judge, promotion.may_judge = promotion.may_judge, False
    try:
        settle(promotion, lambda: False)
    except NoChecks:
        terminal.note("Checks are drafted from the fixed agent's answer, or given as flags.")
        return
    except NotJudged:
        if not has_judge:
            raise
    terminal.say(jsontext.dumps(promotion.case().to_json()))
