"""The steps that are the same with and without a person watching, and what each prints."""

from tracegold import agents, files, terminal
from tracegold.promote.promotion import Promotion
from tracegold.promote.screen import Screen


def can_ask(promotion: Promotion) -> bool:
    return bool(promotion.wishes.verify and agents.describe(promotion.config))


def ask(promotion: Promotion) -> None:
    terminal.note(f"Asking the agent at {agents.describe(promotion.config)} ...")
    promotion.ask()
    Screen(promotion).reply()


def show_case(promotion: Promotion) -> None:
    if promotion.recorded_grade:
        Screen(promotion).case(promotion.case())


def add(promotion: Promotion) -> None:
    case, path = promotion.add()
    terminal.say(f"added {case.id} to {files.shown(path)}", "green")
