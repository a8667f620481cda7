"""A case in the making."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tracegold import agents
from tracegold.cases import store as case_files
from tracegold.cases.admit import checks_in, given
from tracegold.cases.grade import Grade
from tracegold.cases.model import ASKED, DEFAULT_TOOL_BUDGET, Case
from tracegold.errors import Problem, Refused
from tracegold.grading import judges
from tracegold.project import Project
from tracegold.promote.candidates import Checks, Drafter, suggest_id
from tracegold.promote.draft_files import save_draft
from tracegold.promote.options import PromoteOptions
from tracegold.promote.redacted import RedactedTrace, UnmappedId
from tracegold.records import Answer
from tracegold.redact.sensitive import SensitiveValues
from tracegold.util import jsontext

ANY_CHECK = {"max_tool_calls": DEFAULT_TOOL_BUDGET}  # Makes a case valid while it has no check.


class LiveReply(NamedTuple):
    """The agent's answer, and the part of the case that it answers."""

    question: dict[str, Any]
    raw: Answer  # For the free checks alone: a backend may have put anything in it.
    redacted: Answer
    changed_input: bool  # It showed that the input held one more personal value.


@dataclass(frozen=True)
class Draft:
    """The fields of a case, and what is known about them so far. Each step of the pipeline returns a new draft.

    All drafts of a trace share its `RedactedTrace`, so a value that was once found to be personal stays replaced.
    """

    trace: RedactedTrace
    options: PromoteOptions
    golden_set: tuple[Case, ...]
    file: Path  # Where it is saved for --resume.
    fields: dict[str, Any]  # Always redacted.
    auto_drafted: bool = False  # The checks are ours, and the user has not changed them.
    notes: tuple[str, ...] = ()  # About the checks that we drafted.
    last_reply: LiveReply | None = None
    # These follow from the fields, so a change of the fields clears them.
    built_case: Case | None = None
    recorded_grade: Grade | None = None
    live_grade: Grade | None = None

    @property
    def project(self) -> Project:
        return self.trace.project

    @property
    def question(self) -> dict[str, Any]:
        """The fields that the agent is sent."""
        return {name: value for name, value in self.fields.items() if name in ASKED}

    @property
    def checks(self) -> Checks:
        return checks_in(self.fields)

    @property
    def can_ask(self) -> bool:
        return bool(self.options.verify and agents.describe(self.project))

    @property
    def can_judge(self) -> bool:
        return judges.configured(self.project) and not self.options.dry_run

    @property
    def reply(self) -> LiveReply | None:
        """The agent's last reply, unless the question has changed since."""
        if self.last_reply and self.last_reply.question == self.question:
            return self.last_reply
        return None

    @property
    def unmapped(self) -> list[UnmappedId]:
        return self.trace.unmapped(self.fields)

    @property
    def stand_ins(self) -> list[str]:
        """Each value's stand-in or fixture, and their other spellings in the conversation and the replies."""
        texts = [[self.fields["input"], self.fields.get("history")], self.trace.recorded.output]
        if self.reply:
            texts.append(self.reply.redacted.output)
        spellings = [spelling for text in texts for spelling in self.trace.stand_ins(text)]
        return [*(stand_in for _, stand_in in self.trace.replaced), *spellings]

    @property
    def drafter(self) -> Drafter:
        conversation = [self.fields["input"], [turn["content"] for turn in self.fields.get("history", [])]]
        answers = [self.trace.recorded, *([self.reply.redacted] if self.reply else [])]
        sensitive = SensitiveValues(self.question, *(answer.model_dump() for answer in answers))
        return Drafter(conversation, self.stand_ins, [found.stand_in for found in self.unmapped], sensitive)

    def with_fields(self, fields: dict[str, Any]) -> "Draft":
        """A draft that has these fields, redacted, and no proof."""
        redacted = self.trace.redact_new(given(fields))
        return replace(self, fields=redacted, built_case=None, recorded_grade=None, live_grade=None)

    def restarted(self, options: PromoteOptions) -> "Draft":
        """A new draft of the same trace, redacted under other options."""
        return new_draft(self.trace.redone(options), options, self.golden_set, self.file)

    def trial_case(self, checks: Checks) -> Case:
        """The question with these checks, as a case to try out. It is not checked for leaks."""
        return Case.read({"id": "draft", **self.question, **checks}, "the case")

    def case_id(self) -> str:
        """The id that the user gave, or else a suggestion."""
        if "id" in self.fields:
            return str(self.fields["id"])
        return suggest_id(
            self.trial_case(self.checks or ANY_CHECK), self.trace.trace_id, (c.id for c in self.golden_set)
        )

    def case(self) -> Case:
        """The case as it would be committed. Building it redacts every field again, so `built_case` keeps it."""
        if self.built_case:
            return self.built_case
        self.require_free_id()
        case = self.trace.case(self.fields | {"id": self.case_id()})
        case_files.require_declared(self.project, case, "the case")
        return case

    def require_free_id(self) -> None:
        wanted = self.fields.get("id")
        if any(case.id == wanted for case in self.golden_set):
            place = next(place for place, case in case_files.placed(self.project) if case.id == wanted)
            raise Problem(f"the id {wanted!r} is already used at {place}. Choose another.")

    def save(self) -> None:
        """Write the draft to its file, for --resume."""
        save_draft(self.file, self.fields, self.options)


def new_draft(trace: RedactedTrace, options: PromoteOptions, golden_set: tuple[Case, ...], file: Path) -> Draft:
    """Start a draft from the trace's question and the user's fields. Bad ones are refused before anything is sent."""
    typed = trace.typed_fields
    fields = given(trace.question) | typed
    if fields.get("input") in (None, {}) or not jsontext.as_text(fields["input"]).strip():
        why = trace.doubts[0] if trace.doubts else "set [langfuse] input to the path of the user's message"
        raise Refused(f"trace {trace.trace_id} holds no input, so there is nothing to ask an agent: {why}")
    if options.with_tool_results and trace.recorded.tool_calls:
        fields.setdefault("tool_results", [call.model_dump() for call in trace.recorded.tool_calls])
    draft = Draft(trace, options, golden_set, file, fields)
    draft.trial_case(typed if checks_in(typed) else typed | ANY_CHECK)
    draft.require_free_id()
    return draft
