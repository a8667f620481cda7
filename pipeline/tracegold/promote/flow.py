"""`promote` from start to end, for each trace that is named."""

from dataclasses import replace

from tracegold import jsontext, tasks, terminal
from tracegold.cases import files as case_files
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import MISUSED, OK, Problem, worst
from tracegold.promote import drafts, steps
from tracegold.promote.dialogue import Dialogue
from tracegold.promote.promotion import Promotion, Unproven
from tracegold.promote.screen import Screen
from tracegold.promote.wishes import Wishes, checks_in
from tracegold.traces.find import find_trace


def promote(config: Config, references: list[str], wishes: Wishes) -> int:
    """Returns the exit code. One trace's refusal does not stop the others."""
    if "id" in wishes.fields and len(references) != 1:
        raise Problem("--id names one case. Give it with exactly one trace.")
    case_files.target(config)
    cases, codes = case_files.existing(config), []
    for reference in dict.fromkeys(references):
        try:
            codes.append(_promote(config, reference, wishes, cases))
        except Problem as problem:
            terminal.note(f"tracegold: {problem}", "red")
            codes.append(problem.code)
    return worst(*codes)


def _promote(config: Config, reference: str, wishes: Wishes, cases: list[Case]) -> int:
    trace = tasks.run(find_trace(config, reference))
    if wishes.resume:
        wishes = drafts.resumed(drafts.path(config, trace.trace_id), wishes)
    if terminal.interactive() and not (wishes.yes or wishes.dry_run):
        return Dialogue(config, trace, wishes, cases).one()
    promotion = Promotion(config, trace, wishes if wishes.yes else replace(wishes, dry_run=True), cases)
    screen = Screen(promotion)
    screen.trace()
    screen.ids()
    if wishes.yes and not wishes.dry_run:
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
    stated = bool(checks_in(promotion.fields))
    if promotion.fields.get("known_failing") and not (stated or promotion.wishes.good):
        promotion.draft()  # It refuses, and the agent is spared the question.
    try:
        try:
            if stated:
                promotion.prove_recorded()  # Before the agent, which may act on what it is asked.
            if steps.can_ask(promotion):
                steps.ask(promotion)
            if not stated:
                promotion.draft()
            promotion.prove_recorded()
            promotion.prove_live()
        finally:
            steps.show_case(promotion)
        steps.add(promotion)
    except Problem as problem:
        if promotion.recorded_grade or promotion.reply:
            raise type(problem)(f"{problem}\nNo case was added. {promotion.keep_draft()}") from None
        raise


def _preview(promotion: Promotion) -> None:
    """As much as can be done without sending anything."""
    has_judge, promotion.may_judge = promotion.may_judge, False
    if not checks_in(promotion.fields):
        if not promotion.wishes.good:
            terminal.note("Checks are drafted from the fixed agent's answer, or given as flags.")
            return
        promotion.draft()
    try:
        promotion.prove_recorded()
    except Unproven:
        if not (has_judge and promotion.case().criteria and promotion.clean.recorded.output is not None):
            raise
    finally:
        steps.show_case(promotion)
    terminal.say(jsontext.dumps(promotion.case().to_json()))
