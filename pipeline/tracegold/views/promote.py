"""Prints a draft: the redacted trace, the agent's answer, the case and its proof."""

import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from tracegold import agents
from tracegold.cases.admit import MAY_BE_SUBJECT, checks_in
from tracegold.cases.grade import Grade
from tracegold.cases.lint import HOLLOW, is_hollow, rubric_advice
from tracegold.cases.model import ASKED, Case
from tracegold.errors import Problem
from tracegold.promote.comparison import shown
from tracegold.promote.draft import Draft
from tracegold.promote.values import said_in
from tracegold.records import Answer
from tracegold.traces.triage.similarity import SimilarityIndex, wording
from tracegold.util import files, jsontext
from tracegold.util.text import count, some, tool_call
from tracegold.views import terminal
from tracegold.views.answer import call_texts

MARGIN = 11
MARKED = re.compile("«[^«»]*»|«[^«»]*$|^[^«»]*»")
TURNS_SHOWN = 1
CALLS_SHOWN = 3
REMARKS_SHOWN = 3
IDS_SHOWN = 20


class PrintingPrompter:
    """The part of a prompter that only prints."""

    def show_reply(self, draft: Draft) -> None:
        DraftScreen(draft).reply()

    def show_added(self, case: Case, path: Path) -> None:
        terminal.say(f"added {case.id} to {files.shown(path)}", "green")

    def show_error(self, problem: Problem) -> None:
        terminal.note(f"tracegold: {problem}", "red")


def how_to_resume(draft: Draft) -> str:
    command = f"tracegold promote {draft.trace.trace_id} --resume"
    return f"The draft is kept in {files.shown(draft.file)}. Go on with: {command}"


class DraftScreen:
    """Prints the parts of a draft. On a terminal long texts are cut to fit, unless `whole`."""

    def __init__(self, draft: Draft, *, whole: bool = False) -> None:
        self.draft = draft
        self.whole = whole or not terminal.interactive()
        self.most = None if whole else 60  # Lines of one text.
        self.width = max(shutil.get_terminal_size((120, 24)).columns - MARGIN - 1, 30)
        self._stand_ins = set(draft.stand_ins)

    def _marked(self, text: str) -> str:
        """Mark the stand-ins in a text, in any letter case and in each spelling that the redactor gave them."""
        known = sorted(self._stand_ins.union(self.draft.trace.stand_ins(text)), key=len, reverse=True)
        lower = text.lower()
        present = "|".join(re.escape(stand_in) for stand_in in known if stand_in.lower() in lower)
        return re.sub(rf"(?i)(?<![^\W_])(?:{present})(?![^\W_])", r"«\g<0>»", text) if present else text

    def row(self, label: str, value: Any, lines: int = 3, colour: str | None = None, *, mark: bool = True) -> None:
        most = self.most if self.whole else lines
        text = jsontext.as_text(value)[: most and most * self.width * 2]
        # A customer's own guillemets would pass a real value off as replaced.
        text = terminal.plain(re.sub("[«»]", '"', " ".join(text.split())))
        wrapped = textwrap.wrap(self._marked(text) if mark else text, self.width, break_on_hyphens=False)
        if most and len(wrapped) > most:
            wrapped[most - 1 :] = [wrapped[most - 1][: self.width - 3] + "..."]
        for line in wrapped or [""]:
            marked = MARKED.sub(lambda found: click.style(found[0], "cyan"), line)
            click.echo(click.style(f"{label:>{MARGIN - 2}}  ", dim=True), nl=False)
            click.echo(click.style(line, colour) if colour else marked)
            label = ""

    def warn(self, label: str, text: str) -> None:
        self.row(label, text, colour="yellow", mark=False)

    def trace(self, heading: str = "") -> None:
        trace = self.draft.trace
        fields = self.draft.fields
        terminal.say(f"\n{heading}trace {trace.trace_id}  {trace.date}", bold=True)
        history = fields.get("history", [])
        if not self.whole and len(history) > TURNS_SHOWN:
            called = some(
                list(dict.fromkeys(call.name for turn in trace.recorded.turns for call in turn.tool_calls or ())), 4
            )
            self.row(
                "earlier", f"{count(len(history) - TURNS_SHOWN, 'more message')}; called: {called or 'nothing'}", 1
            )
            history = history[-TURNS_SHOWN:]
        for turn in history:
            self.row(turn["role"], turn["content"], 2)
        self.row("input", fields["input"], 4)
        self.answer("recorded", trace.recorded)
        if correction := trace.correction:
            self.row("corrected", correction.text, 4)
        for remark in trace.remarks[: None if self.whole else REMARKS_SHOWN]:
            self.row("review", remark, 2)
        for doubt in trace.doubts:
            self.warn("doubt", doubt)
        if unused := ", ".join(trace.unused_fixtures):
            self.warn("note", f"--replace found nothing to point at {unused}. Check the value before its =.")
        kinds = Counter(kind for kind, _ in trace.replaced)
        counts = ", ".join(f"{kind} x{number}" if number > 1 else kind for kind, number in kinds.items())
        self.row("replaced", counts or "nothing", 2)
        if subjects := ", ".join(trace.possible_subjects):
            self.warn("note", f"{subjects}: {MAY_BE_SUBJECT}")

    def answer(self, label: str, answer: Answer) -> None:
        calls = call_texts(answer)
        if not self.whole and len(calls) > CALLS_SHOWN:
            self.row(label, f"... {count(len(calls) - CALLS_SHOWN, 'earlier call')}")
            label = ""
            calls = calls[-CALLS_SHOWN:]
        for call, result in calls:
            self.row(label, call if result is None else f"{call} -> {result}", 1)
            label = ""
        if not calls:
            self.row(label, "(tool calls unknown)" if answer.tool_calls is None else "(no tool called)")
        if answer.error:
            self.row("", f"error: {answer.error}", colour="yellow")
        else:
            self.row("", "(reply unknown)" if answer.output is None else answer.text, 4)

    def everything(self) -> None:
        self.trace()
        for entry in self.draft.fields.get("tool_results", []):
            self.row(
                "result", f"{tool_call(entry['name'], entry.get('args'))} -> {jsontext.as_text(entry.get('result'))}"
            )
        self.reply()
        self.case()

    def ids(self) -> None:
        """The ids that no backend knows, and how to map them."""
        for found in self.draft.unmapped[:IDS_SHOWN]:
            offers = ", ".join(f"--replace {found.stand_in}={value} ({name})" for name, value in found.fixtures.items())
            self.row("unmapped", f"{found}. Fixtures: {offers}" if offers else str(found), mark=False)

    def reply(self) -> None:
        if reply := self.draft.reply:
            if self.whole or not _is_as_recorded(reply.redacted, self.draft.trace.recorded):
                self.answer("now", reply.redacted)
            else:
                self.row("now", "(the same calls and reply)")
            if call := self.draft.missed_call:
                how = f"--tool-result '{call.name}=JSON' adds one"
                self.row("missed", f"no result for {shown(call)}, so nothing is drafted from what follows. {how}.")
            if any(each.changed_input for each in self.draft.replies):
                self.row("note", "The reply gave away one more personal value in the input, now replaced too.")
                self.row("input", self.draft.fields["input"], 4)

    def case(self) -> None:
        """The case and its proof, once the recorded answer is graded."""
        if not self.draft.recorded_grade:
            return
        case = self.draft.case()
        terminal.say()
        self.row("case", case.id, mark=False)
        for name, value in case.to_json().items():
            if name not in {"id", "source", *ASKED}:
                self.row("", f"{name}: {jsontext.dumps(value)}", 6)
        for checks, turns in groupby(case.turn_cases.items(), lambda turn: checks_in(turn[1].to_json())):
            first, *others = (number for number, _ in turns)
            place = f"turns {first} to {others[-1]}" if others else f"turn {first}"
            for name, value in checks.items():
                self.row("", f"{place}, {name}: {jsontext.dumps(value)}")
        if case.tool_results:
            self.row("", f"with {count(len(case.tool_results), 'tool result')} for replay")
        self._proof(case)
        for warning in self._warnings(case):
            self.warn("note", warning)

    def _proof(self, case: Case) -> None:
        draft = self.draft
        if draft.recorded_grade:
            self._half("proof", "the recorded answer", draft.recorded_grade, "pass" if draft.options.good else "fail")
        if draft.live_grade:
            self._live_half(draft.live_grade)
        elif draft.recorded_grade and not draft.reply:
            why = "was not asked" if agents.describe(draft.project) else "is not configured"
            self.warn("", f"not verified: the agent {why}, so only the recorded answer was graded")
        if case.criteria and not draft.can_judge:
            why = "no judge is asked in a preview" if draft.options.dry_run else "no judge is configured"
            self.warn("", f"the rubric was not judged: {why}")

    def _live_half(self, grade: Grade) -> None:
        tally = self.draft.tally
        reply = self.draft.reply
        if grade.stage == "agent" and reply and not reply.redacted.error:
            self.warn("", "unproven: the agent now is not shown to get to where the trace was")
        elif tally.tries == 1 or not self.draft.passes:
            self._half("", "the agent now", grade, "pass")
        else:
            judge = "" if grade.graded_by in ("deterministic", "error") else f" (judged by {grade.graded_by})"
            self.row("", f"the agent now passes {tally} tries{judge}", colour="green" if tally.is_proven else "red")

    def _half(self, label: str, who: str, grade: Grade, wanted: str) -> None:
        if grade.status == "error":
            self.warn(label, f"unproven: {who} cannot be graded: {grade.reason}")
            return
        judge = "" if grade.graded_by == "deterministic" else f" (judged by {grade.graded_by})"
        said = f"fails: {grade.reason}" if grade.status == "fail" else "passes"
        self.row(label, f"{who} {said}{judge}", colour="green" if grade.status == wanted else "red", mark=False)

    def _warnings(self, case: Case) -> list[str]:
        draft = self.draft
        found = [f"the rubric {advice}." for rubric in case.rubric if (advice := rubric_advice(rubric))]
        if other := _duplicate_of(case, draft.golden_set):
            found.append(f"a {'' if other.hash == case.hash else 'near-'}duplicate of the case {other.id}.")
        if case.must_call and draft.trace.recorded.tool_calls is None and not draft.options.good:
            found.append("the trace shows no tool activity, which counts as no call. Make sure that none was made.")
        if case.known_failing and draft.live_grade and draft.live_grade.status == "pass":
            found.append("the agent passes, and known_failing would hide a regression. Leave it out.")
        if is_hollow(case):
            found.append(HOLLOW)
        if draft.trace.id_changed:
            found.append("the id held a personal value, which was replaced. --keep spares it.")
        if draft.options.with_tool_results and not case.tool_results:
            found.append("the trace holds no tool results to keep.")
        return [*found, *draft.notes] if draft.auto_drafted else found


def _is_as_recorded(live: Answer, recorded: Answer) -> bool:
    return not live.error and (live.output, live.tool_calls) == (recorded.output, recorded.tool_calls)


def _duplicate_of(case: Case, others: Sequence[Case]) -> Case | None:
    """The case that is made from the same trace, or else one that is worded much like it and wants the same tools."""

    def asked(case: Case) -> str:
        return wording(said_in([case.input, *(turn.content for turn in case.history if turn.role == "user")]))

    for other in others:
        if isinstance(other.source, dict) and other.source.get("trace_id") == case.source["trace_id"]:
            return other
    called = {call.name for call in case.must_call}
    worded = {asked(other): other for other in others if {call.name for call in other.must_call} == called}
    return next((worded[text] for text in SimilarityIndex(worded).near(asked(case))), None)
