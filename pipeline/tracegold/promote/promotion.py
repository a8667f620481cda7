"""One trace on its way to being a case. It prints nothing and asks nobody."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tracegold import agents
from tracegold.cases import phrases
from tracegold.cases import store as case_files
from tracegold.cases.checks import run_checks
from tracegold.cases.grade import Grade, needs_judge
from tracegold.cases.model import ASKED, DEFAULT_TOOL_BUDGET, Case
from tracegold.cases.text import fold
from tracegold.errors import Problem, Refused, Unavailable
from tracegold.grading import judges
from tracegold.project import Project
from tracegold.promote import draft, proof
from tracegold.promote.draft import Checks, Drafter
from tracegold.promote.options import Wishes, checks_in, draft_file, given, keep_draft
from tracegold.promote.redacted import Cleaned, Unmapped
from tracegold.records import Answer, Trace
from tracegold.util import files, jsontext, tasks
from tracegold.util.text import one_line

MOST_CANDIDATES = 200
ANY_CHECK = {"max_tool_calls": DEFAULT_TOOL_BUDGET}  # For a case that has none yet.
GIVE_CHECKS = "Say what a right answer does, with --must-call, --must-include, --rubric or the like"
ONLY_WORDING = "this check rests on one word. Make sure that it tells right from wrong, or give a --rubric."
ADD_ANYWAY = "or add the case without that proof, with --unproven"


class Unproven(Refused):
    """The recorded answer can neither fail nor pass the case."""


class NotJudged(Unproven):
    """Only its rubric could, and no judge was asked."""


class NoChecks(Problem):
    """Nothing can be drafted, so the user has to say what is right."""


class StillFails(Refused):
    """The case is sound, but the agent is not fixed."""


@dataclass
class Reply:
    """The agent's answer, and the part of the case that it answers."""

    to: dict[str, Any]
    as_it_came: Answer  # For the free checks alone: a backend may have put anything in it.
    redacted: Answer
    learnt_from: bool  # It showed that the input held one more personal value.


class Sitting:
    """What the traces of one `promote` share: the golden set, and an agent that is started once."""

    def __init__(self, project: Project) -> None:
        case_files.target(project)  # If there is nowhere to write, say so before the work.
        self.project, self.cases = project, case_files.existing(project)
        self._runner, self._stack = asyncio.Runner(), AsyncExitStack()  # One loop, which the open agent is tied to.
        self._agent: agents.Agent | None = None

    def ask(self, case: Case) -> Answer:
        return self._runner.run(self._ask(case))

    async def _ask(self, case: Case) -> Answer:
        self._agent = self._agent or await self._stack.enter_async_context(agents.open_agent(self.project, "promote"))
        await self._agent.reset()
        return await self._agent.ask(case)

    def close(self) -> None:
        with self._runner:
            self._runner.run(self._stack.aclose())


class Promotion:
    def __init__(self, sitting: Sitting, trace: Trace, wishes: Wishes) -> None:
        project = sitting.project
        self.sitting, self.project, self.cases, self.wishes = sitting, project, sitting.cases, wishes
        self.clean = clean = Cleaned(project, trace, wishes)
        self.fields: dict[str, Any] = given(clean.asked) | clean.typed  # Always redacted.
        if self.fields.get("input") in (None, {}) or not jsontext.as_text(self.fields["input"]).strip():
            why = next(iter(clean.doubts), None) or "set [langfuse] input to the path of the user's message"
            raise Refused(f"trace {clean.trace_id} holds no input, so there is nothing to ask an agent: {why}")
        if wishes.with_tool_results and clean.recorded.tool_calls:
            self.fields.setdefault("tool_results", [call.model_dump() for call in clean.recorded.tool_calls])
        self._trial(clean.typed if checks_in(clean.typed) else clean.typed | ANY_CHECK)  # Before anything is sent.
        self.draft_file = draft_file(project, trace.trace_id)
        self.may_judge = judges.configured(project)
        self.notes: list[str] = []  # About the draft.
        self.drafted = False  # The checks are ours, and the user has not changed them.
        self.recorded_grade: Grade | None = None
        self.live_grade: Grade | None = None
        self.in_hand: Reply | None = None
        self._sealed: tuple[dict[str, Any], Case] | None = None
        self._require_free_id()

    @property
    def question(self) -> dict[str, Any]:
        return {name: value for name, value in self.fields.items() if name in ASKED}

    @property
    def checks(self) -> Checks:
        return checks_in(self.fields)

    @property
    def can_ask(self) -> bool:
        return bool(self.wishes.verify and agents.describe(self.project))

    @property
    def reply(self) -> Reply | None:
        """The answer in hand, for as long as the case asks what the agent was asked."""
        return self.in_hand if self.in_hand and self.in_hand.to == self.question else None

    @property
    def unmapped(self) -> list[Unmapped]:
        return self.clean.unmapped(self.fields)

    @property
    def stand_ins(self) -> list[str]:
        """Each value's stand-in or fixture, and their other spellings in the conversation and the replies."""
        asked, replies = [self.fields["input"], self.fields.get("history")], [self.clean.recorded.output]
        replies += [self.reply.redacted.output] if self.reply else []
        spellings = [text for value in [asked, *replies] for text in self.clean.stand_ins(value)]
        return [*(stand_in for _, stand_in in self.clean.replaced), *spellings]

    @property
    def drafter(self) -> Drafter:
        said = [self.fields["input"], [turn["content"] for turn in self.fields.get("history", [])]]
        return Drafter(said, self.stand_ins, [found.stand_in for found in self.unmapped])

    def _require_free_id(self) -> None:
        if any(case.id == self.fields.get("id") for case in self.cases):
            place = next(place for place, case in case_files.placed(self.project) if case.id == self.fields["id"])
            raise Problem(f"the id {self.fields['id']!r} is already used at {place}. Choose another.")

    def change(self, fields: dict[str, Any]) -> None:
        """Take fields that a person, a judge or a live reply has had a hand in."""
        self.fields = self.clean.absorb(given(fields))
        self.recorded_grade = self.live_grade = None

    def _use(self, checks: Checks) -> None:
        self.drafted = True
        self.change(self.fields | checks)

    def _trial(self, checks: Checks) -> Case:
        return Case.read({"id": "draft", **self.question, **checks}, "the case")

    def name(self) -> str:
        if "id" in self.fields:
            return str(self.fields["id"])
        case = self._trial(self.checks or ANY_CHECK)
        return draft.suggest_id(case, self.stand_ins, (other.id for other in self.cases))

    def case(self) -> Case:
        """Sealed once for each state of the fields, since that reads them all again."""
        if not self._sealed or self._sealed[0] != self.fields:
            self._require_free_id()
            case = self.clean.case(self.fields | {"id": self.name()})
            case_files.require_declared(self.project, case, "the case")
            self._sealed = dict(self.fields), case
        return self._sealed[1]

    def ask(self) -> None:
        """Send the agent the redacted input, once."""
        sent = self.question
        try:
            answer = self.sitting.ask(self._trial(ANY_CHECK))
        except Unavailable as down:
            raise Unavailable(f"{down}\nTo prove the case on the recorded answer alone, add --no-verify.") from None
        redacted = self.clean.reply(answer)
        self.fields = self.clean.redact(self.fields)
        learnt = self.question != sent  # Then only the redacted copy names things as the case does.
        self.in_hand = Reply(self.question, redacted if learnt else answer, redacted, learnt)

    def require_draftable(self) -> None:
        if self.fields.get("known_failing") and not self.wishes.good:
            raise NoChecks(f"checks cannot be drafted from an agent that is known to fail. {GIVE_CHECKS}.")

    def draft(self) -> None:
        """Fill in the checks. Raises when there is nothing sound to draft."""
        self.notes = []
        recorded, live = self.clean.recorded, self.reply.redacted if self.reply else None
        drafter = self.drafter
        if self.wishes.good:
            self._draft_like(drafter, recorded, live)
        elif not live:
            raise NoChecks(f"with no answer from the fixed agent there is nothing to draft checks from. {GIVE_CHECKS}.")
        elif live.error:
            raise self._agent_error(live.error)
        elif phrases.OUTAGE.search(fold(live.text)):
            raise Refused(f"the agent's answer reports a fault of its own, so it shows no fix. Mend that.{self._ids()}")
        elif recorded.error and not drafter.lost(recorded, live):
            self._draft_like(drafter, live, live)
        else:
            self._draft_contrast(drafter, recorded, live)

    def _draft_like(self, drafter: Drafter, good: Answer, live: Answer | None) -> None:
        if good.error:
            raise Refused("the trace ended in an error, so it shows no right behaviour. Leave out --good.")
        checks = drafter.likeness(good, live)
        # That no tool is called would be true of an empty reply as well.
        if self.may_judge and good.text and not {"must_call", "must_include"} & checks.keys():
            try:
                checks |= self._rubric_for(good)
            except Unavailable as error:
                if not checks:
                    raise
                self.notes.append(str(error))
        if not checks:
            checks = drafter.keyword(good, live)
            self.notes.append(ONLY_WORDING)
        if not checks:
            raise Refused(f"the answer holds no tool call or fact to draft a check from. {GIVE_CHECKS}.")
        self._use(checks)

    def _rubric_for(self, good: Answer) -> Checks:
        """With no bug to show that the rubric can fail, an answer that says nothing has to."""
        if rubric := tasks.run(proof.draft_rubric(self.project, self.fields, good, None)):
            checks = self.clean.absorb({"rubric": rubric})
            if proof.grade(self.project, self._trial(checks), Answer(output="OK."), [], judge=True).status == "fail":
                return dict(checks)
            self.notes.append("the judge drafted a rubric that an empty answer did not fail, so it is left out.")
        return {}

    def _draft_contrast(self, drafter: Drafter, bug: Answer, fixed: Answer) -> None:
        found = self._sound(drafter.contrasts(bug, fixed), fixed)
        if not found and drafter.lost(bug, fixed):
            raise Refused(f"the agent did not find what it was asked about, so its answer shows no fix.{self._ids()}")
        if not found and fold(bug.text).strip() == fold(fixed.text).strip():
            raise Refused(
                "the agent answers as it did in the trace, so no check can tell them apart. If that answer is right, "
                f"add --good. If the bug is still there, give its checks and --known-failing REASON.{self._ids()}"
            )
        if not found and not self.may_judge:
            found = self._sound(drafter.last_resorts(bug, fixed), fixed)
            self.notes.append(ONLY_WORDING)
        elif not found and bug.output is not None:
            rubric = tasks.run(proof.draft_rubric(self.project, self.fields, fixed, bug))
            found = draft.with_room({"rubric": rubric}, fixed) if rubric else {}
        if not found:
            judge = "" if self.may_judge else ", or configure a judge to draft a rubric"
            raise Refused(f"no tool, argument or fact tells the two answers apart. {GIVE_CHECKS}{judge}.{self._ids()}")
        self._use(found)

    def _sound(self, candidates: Iterable[Checks], fixed: Answer) -> Checks:
        """The first that the bug fails and the agent's very reply passes, and that redaction leaves as it is."""
        assert self.reply
        for candidate in islice(candidates, MOST_CANDIDATES):
            checks = draft.with_room(candidate, fixed)
            case = Case.read({"id": "draft", "input": "", **checks}, "the draft")
            on_the_bug = proof.recorded_checks(case, self.clean.recorded)
            failed = {check.name.partition(".")[0] for check in on_the_bug if check.status == "fail"}
            fix_passes = needs_judge(run_checks(case, self.reply.as_it_came))
            if candidate.keys() <= failed and fix_passes and self.clean.redact(checks) == checks:
                return checks
        return {}

    def prove_recorded(self) -> None:
        """The first half: the bug must fail the case, and a good answer must pass it."""
        case, recorded = self.case(), self.clean.recorded
        checks = proof.recorded_checks(case, recorded, good=self.wishes.good)
        grade = proof.grade(self.project, case, recorded, checks, judge=self.may_judge)
        if grade.status == "pass" and case.criteria and not (self.may_judge or self.wishes.good):
            grade = proof.UNJUDGED
        self.recorded_grade = grade
        if grade.status == "error":
            if not self.wishes.unproven:
                raise self._unproven(grade)
        elif grade.status == "pass" and not self.wishes.good:
            raise Refused(
                "the recorded answer passes this case, so it would not have caught the bug. "
                "Give a check that it fails, or add --good if the trace shows right behaviour."
            )
        elif grade.status == "fail" and self.wishes.good:
            raise Refused(f"the trace is meant to be good, but fails this case: {grade.reason}. Change the checks.")

    def _unproven(self, grade: Grade) -> Problem:
        if self.clean.recorded.error:
            return Unproven(f"the trace ended in an error, which proves nothing. Use another trace, {ADD_ANYWAY}.")
        nothing = f"the recorded answer proves nothing: {grade.reason}"
        if grade is proof.UNJUDGED:
            return NotJudged(f"{nothing}. Configure a judge, give a free check that decides it, {ADD_ANYWAY}.")
        if grade.stage == "judge":
            return Unavailable(f"{nothing}. Try again.")
        return Unproven(f"{nothing}. Check what the trace does hold, {ADD_ANYWAY}.")

    def prove_live(self) -> None:
        """The second half, if there is an answer in hand: the agent must pass the case."""
        if not (reply := self.reply):
            return
        case = self.case()
        checks = proof.live_checks(case, reply.as_it_came, reply.redacted)
        self.live_grade = grade = proof.grade(self.project, case, reply.redacted, checks, judge=self.may_judge)
        if reply.redacted.error:
            raise self._agent_error(reply.redacted.error)
        if grade.status == "error" and grade is not proof.UNJUDGED:
            raise Unavailable(f"the agent's answer could not be graded, which proves nothing: {grade.reason}.")
        if grade.status == "fail" and not case.known_failing:
            raise StillFails(
                f"the agent still fails this case: {grade.reason}. "
                f"Fix the agent, or add the case as it is with --known-failing REASON.{self._ids()}"
            )

    def _agent_error(self, error: str) -> Unavailable:
        return Unavailable(f"the agent gave no answer, which proves nothing: {error}. Mend it.{self._ids()}")

    def _ids(self) -> str:
        if not (ids := self.unmapped):
            return ""
        return (
            f"\nNo backend knows these stand-ins: {one_line(', '.join(map(str, ids)), 400)}. "
            f"Point each at a test record with --replace {ids[0].stand_in}=FIXTURE."
        )

    def _with_excused_checks(self, case: Case) -> Case:
        """Limit `known_failing` to the checks that fail now. With a rubric unjudged, the first run decides instead."""
        grade = self.live_grade or self.recorded_grade
        unjudged = case.criteria and not self.may_judge
        if not (case.known_failing and grade) or case.known_failing_checks or unjudged:
            return case
        return case.model_copy(update={"known_failing_checks": sorted(grade.failed)})

    def add(self) -> tuple[Case, Path]:
        case = self._with_excused_checks(self.case())
        try:
            path = case_files.append(self.project, [case])
        except Problem:
            now = case_files.existing(self.project)
            if "id" in self.fields or all(other.id != case.id for other in now):
                raise
            self.cases[:], self._sealed = now, None  # Another promote has taken the id that we suggested.
            return self.add()
        self.cases.append(case)
        self.draft_file.unlink(missing_ok=True)
        return case, path

    def keep_draft(self) -> str:
        """Returns where it is, and how to go on."""
        keep_draft(self.draft_file, self.fields, self.wishes)
        return (
            f"The draft is kept in {files.shown(self.draft_file)}. "
            f"Go on with: tracegold promote {self.clean.trace_id} --resume"
        )
