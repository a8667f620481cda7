"""A case in the making."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tracegold import agents
from tracegold.cases import store as case_files
from tracegold.cases.admit import checks_in, given
from tracegold.cases.grade import Grade
from tracegold.cases.model import ASKED, DEFAULT_TOOL_BUDGET, Case
from tracegold.cases.text import fold
from tracegold.errors import Problem, Refused
from tracegold.grading import judges
from tracegold.project import Project
from tracegold.promote import tries
from tracegold.promote.arguments import Arguments
from tracegold.promote.candidates import Checks, Drafter, suggest_id
from tracegold.promote.comparison import Comparer, Comparison
from tracegold.promote.draft_files import save_draft
from tracegold.promote.options import PromoteOptions
from tracegold.promote.redacted import RedactedTrace, UnmappedId
from tracegold.promote.tool_results import tool_results
from tracegold.promote.values import said_in
from tracegold.records import Answer, ToolCall
from tracegold.redact.sensitive import SensitiveValues
from tracegold.util import files, jsontext
from tracegold.util.tools import is_named, only_reads

ANY_CHECK = {"max_tool_calls": DEFAULT_TOOL_BUDGET}  # Makes a case valid while it has no check.


class LiveReply(NamedTuple):
    """The agent's answer, and the part of the case that it answers."""

    question: dict[str, Any]
    raw: Answer  # For the free checks alone: a backend may have put anything in it.
    redacted: Answer
    changed_input: bool  # It showed that the input held one more personal value.
    comparison: Comparison  # With the recorded conversation.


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
    rests_on_word: bool = False
    asked: tuple[LiveReply, ...] = ()  # Every try, also at earlier forms of the question.
    # These follow from the fields, so a change of the fields clears them.
    built_case: Case | None = None
    recorded_grade: Grade | None = None
    live_grades: tuple[Grade, ...] = ()  # One for each of `replies` that has been graded.

    @property
    def project(self) -> Project:
        return self.trace.project

    @property
    def question(self) -> dict[str, Any]:
        """The fields that the agent is sent, without the checks of single turns."""
        question = {name: value for name, value in self.fields.items() if name in ASKED}
        if "history" in question:
            question["history"] = [{"role": turn["role"], "content": turn["content"]} for turn in question["history"]]
        return question

    @property
    def checks(self) -> Checks:
        return checks_in(self.fields)

    @property
    def undrafted_fields(self) -> dict[str, Any]:
        """The fields without the checks that we drafted."""
        if not self.auto_drafted:
            return self.fields
        return {name: value for name, value in self.fields.items() if name not in self.checks} | self.question

    @property
    def can_ask(self) -> bool:
        return bool(self.options.verify and agents.describe(self.project))

    @property
    def can_judge(self) -> bool:
        return judges.configured(self.project) and not self.options.dry_run

    @property
    def sends_each_turn(self) -> bool:
        return self.project.settings.agent.turns == "each" and not self.project.settings.agent.base_url

    @property
    def replays(self) -> bool:
        """Whether the agent's tool calls are answered from the case."""
        return _can_replay(self.project) and bool(self.fields.get("tool_results") or self.fields.get("replay"))

    @cached_property
    def replies(self) -> list[LiveReply]:
        """The agent's tries at the question as it is now."""
        question = self.question
        return [reply for reply in self.asked if reply.question == question]

    @property
    def passes(self) -> int:
        return sum(grade.status == "pass" for grade in self.live_grades)

    @property
    def tally(self) -> tries.TryCount:
        needed = tries.LEAD_FOR_GOOD if self.options.good else tries.LEAD_FOR_FIX
        if self.auto_drafted and self.rests_on_word:
            needed += tries.MORE_FOR_WORD
        return tries.TryCount(self.passes, len(self.replies), needed, self.options.tries)

    @property
    def _typical_index(self) -> int:
        """The index of the try that stands for all: the last pass of a proof, or else the first miss that answered."""
        passed = {place for place, grade in enumerate(self.live_grades) if grade.status == "pass"}
        if self.tally.is_proven:
            return max(passed)
        kinds = [(reply.redacted.output, reply.redacted.tool_calls) for reply in self.replies]

        def fitness(place: int) -> tuple[bool, bool, int]:
            return place not in passed, not self.replies[place].redacted.error, kinds.count(kinds[place])

        return max(range(len(self.replies)), key=fitness)

    @property
    def reply(self) -> LiveReply | None:
        """The try to show."""
        return self.replies[self._typical_index] if self.replies else None

    @property
    def live_grade(self) -> Grade | None:
        """The grade of the try to show."""
        return self.live_grades[self._typical_index] if len(self.live_grades) == len(self.replies) > 0 else None

    @property
    def missed_call(self) -> ToolCall | None:
        """The first call of that try for which the case has no result."""
        return next((call for call in self.reply.redacted.all_calls if call.missed), None) if self.reply else None

    def compare(self, live: Answer) -> Comparison:
        """Compare a redacted answer with the recorded conversation."""
        live_tools = self.project.settings.agent.live_tools
        names = {call.name for call in live.all_calls if not is_named(call.name, *live_tools)}
        made_up, fixtures = self.trace.made_up_and_fixtures(self.fields)
        replayed = names if self.replays else None
        return Comparer(self.trace.recorded, live, self.fields["input"], made_up, fixtures, replayed).compare()

    @property
    def unmapped(self) -> list[UnmappedId]:
        """The ids that a backend would have to know. Under replay none has to."""
        return [] if self.replays else self.trace.unmapped(self.fields)

    @property
    def stand_ins(self) -> list[str]:
        """Each value's stand-in or fixture, and their other spellings in the conversation and the replies."""
        texts = [[self.fields["input"], self.fields.get("history")], self.trace.recorded.output]
        texts += [reply.redacted.output for reply in self.replies]
        if correction := self.trace.correction:
            texts.append(correction.output)
        spellings = [spelling for text in texts for spelling in self.trace.stand_ins(text)]
        return [*(stand_in for _, stand_in in self.trace.replaced), *spellings]

    @cached_property
    def drafter(self) -> Drafter:
        conversation = [self.fields["input"], [turn["content"] for turn in self.fields.get("history", [])]]
        results = [entry.get("result") for entry in self.fields.get("tool_results", [])]
        recorded = self.trace.recorded
        replies = [reply.redacted for reply in self.replies]
        answers = [answer.model_dump(include={"output", "tool_calls"}) for answer in [recorded, *replies[-1:]]]
        if correction := self.trace.correction:
            answers.append({"output": correction.output})
        arguments = Arguments(
            conversation=fold(said_in(conversation)),
            results=fold(said_in(results)),
            stand_ins=self.stand_ins,
            recorded=recorded.all_calls,
            live=[call for reply in replies for call in reply.all_calls],
            sensitive=SensitiveValues(self.question, *answers),
        )
        return Drafter(arguments, replies)

    def with_fields(self, fields: dict[str, Any]) -> "Draft":
        """A draft that has these fields, redacted, and no proof."""
        redacted = self.trace.redact_new(given(fields))
        return replace(self, fields=redacted, built_case=None, recorded_grade=None, live_grades=())

    def with_fields_if_changed(self, fields: dict[str, Any]) -> "Draft":
        """Like `with_fields`, but equal fields keep their proof."""
        return self if fields == self.fields else self.with_fields(fields)

    def with_results(self, entries: Iterable[dict[str, Any]]) -> "Draft":
        """A draft that also has these tool results. Drafted checks go, as the agent can now get further."""
        kept = self.fields.get("tool_results", [])
        added = [entry for entry in self.trace.redact_new(list(entries)) if entry not in kept]
        return self.with_fields(self.undrafted_fields | {"tool_results": kept + added})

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
        used = [case.id for case in self.golden_set]
        return suggest_id(self.trial_case(self.checks or ANY_CHECK), self.trace.trace_id, used)

    def case(self) -> Case:
        """The case as it would be committed. Building it redacts every field again, so `built_case` keeps it."""
        if self.built_case:
            return self.built_case
        self.require_free_id()
        case = self.trace.case(self.fields | {"id": self.case_id()})
        forbidden = case.must_not_call + [name for turn in case.history for name in turn.must_not_call]
        if forbidden and all(map(only_reads, forbidden)) and case.critical is None:
            case = case.model_copy(update={"critical": False})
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
    agent = trace.project.settings.agent
    if options.with_tool_results or agent.replay or agent.setup:
        fields = given({"tool_results": tool_results(trace.recorded, fields["input"], agent)}) | fields
    if agent.replay and not (agent.base_url or fields.get("tool_results")):
        fields = {"replay": True} | fields  # Or a call that the trace lacks would run the agent's real tool.
    draft = Draft(trace, options, golden_set, file, fields)
    if options.added_results:
        if not (_can_replay(trace.project) or agent.setup):
            raise Problem(
                f"--tool-result: the agent would not get it. Set replay = true under [agent] in {files.CONFIG}."
            )
        draft = draft.with_results(options.added_results)
    draft.trial_case(typed if checks_in(typed) else typed | ANY_CHECK)
    draft.require_free_id()
    return draft


def _can_replay(project: Project) -> bool:
    return bool(project.settings.agent.replay or project.settings.agent.base_url)
