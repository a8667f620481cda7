"""The steps that are the same with and without a person watching, and what each prints."""

from collections.abc import Callable

from tracegold import agents, files, terminal
from tracegold.promote.promotion import Promotion
from tracegold.promote.screen import Screen


def settle(promotion: Promotion, may_send: Callable[[], bool]) -> None:
    """Do whatever the case still lacks: an answer, checks, a proof. Raises if it may not be added."""
    try:
        if promotion.checks:
            promotion.prove_recorded()  # Before the agent, which may act on what it is asked.
        else:
            promotion.require_draftable()
        if promotion.can_ask and not promotion.reply and may_send():
            terminal.note(f"Asking the agent at {agents.describe(promotion.config)} ...")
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
