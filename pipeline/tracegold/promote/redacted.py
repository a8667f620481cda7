"""The one module that holds a raw trace. Everything else in this package gets only what has been through it."""

import re
from contextlib import suppress
from string import ascii_lowercase
from typing import Any, NamedTuple

from tracegold.cases.admit import label, own_labels, redacted_case, require_no_fragment
from tracegold.cases.model import Case
from tracegold.project import Project
from tracegold.promote.options import PromoteOptions
from tracegold.promote.reviews import correction_of, remarks_on
from tracegold.promote.values import held_in
from tracegold.records import Answer, AnswerTurn, Trace
from tracegold.redact import Redactor, Replacement, fixtures
from tracegold.redact.spelling import flat
from tracegold.traces.conversation import Conversation
from tracegold.traces.store import TraceStore
from tracegold.util import clock, jsontext

OPAQUE_ID = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
ANSWER_FIELDS = {"output", "tool_calls", "error", "turns"}
FIELDS = {"userId": "user_id", "sessionId": "session_id", "metadata": "metadata", "input": "input", "output": "output"}
LONG = 80  # Characters. A shorter text may be a value that only its key gives away, so it is read under each key.


class UnmappedId(NamedTuple):
    """An id in what the agent is sent, which no backend knows."""

    label: str
    stand_in: str
    fixtures: dict[str, str]  # Those of the config that it could be mapped to, by name.

    def __str__(self) -> str:
        return f"{self.label} {self.stand_in}"


class RedactedTrace:
    """A trace and the user's flags, redacted together, so that each value has one stand-in in both.

    It learns from every later text that it redacts, so `question` and `recorded` can lose more values over time.
    """

    question: dict[str, Any]  # The input and the history.
    recorded: Answer  # Its `turns` are the earlier ones, however the agent is asked.
    typed_fields: dict[str, Any]  # The case's fields that the options give.

    def __init__(
        self, project: Project, trace: Trace, around: Conversation, observations: list[Any], options: PromoteOptions
    ) -> None:
        self.project = project
        self._raw = _with_turns(trace, around)
        self._around = around
        self._observations = observations
        self._replies: dict[tuple[str, int], dict[str, Any]] = {}
        self._present: dict[str, list[str]] = {}
        self._context = [observations, trace.model_dump(include={"user_id"}), trace.errors]

        labels = own_labels(project, options.fields, [self._context, _exchange(trace)])
        self._redact_all(options.fields, {}, labels)
        replace = dict(options.replace)
        keep: list[str] = []
        if replace or options.keep:
            # Screens and messages name a value by its stand-in alone, so the flags take that in place of the real one.
            real = {found.stand_in: found.original for found in self._redactor.replacements}
            replace |= {real[typed]: fixture for typed, fixture in replace.items() if typed in real}
            keep = [real.get(typed, typed) for typed in options.keep]
            # A draft that is picked up again still has the stand-in of what is now to be kept.
            undo = {stand_in: original for stand_in, original in real.items() if original in keep}
            self._redact_all(options.fields, undo | replace, [*labels, *keep])

        used = {stand_in.lstrip("#+") for _, stand_in in self.replaced}
        mapped = {self._redactor.mapped.get(real.lstrip("#"), fixture) for real, fixture in replace.items()}
        self._fixtures = sorted({*mapped, *(each.value for each in fixtures.configured(project))} - set(keep))
        self.unused_fixtures = sorted(fixture for fixture in mapped if fixture.lstrip("#+") not in used)
        self.id_changed = self.typed_fields.get("id") != options.fields.get("id")
        self.trace_id = trace.trace_id if OPAQUE_ID.fullmatch(trace.trace_id) else self.redact(trace.trace_id)
        self.date = (trace.started_at or clock.stamp())[:10]
        self.doubts: list[str] = self.redact(trace.doubts) + around.omissions
        self.next_tools = around.next_tools

    def _redact_all(self, typed: dict[str, Any], replace: dict[str, str], keep: list[str]) -> None:
        """Redact the trace and the typed fields with a new redactor."""
        exchange = _exchange(self._raw)
        within = [self._context, [*exchange, typed]]
        self._redactor = Redactor(self.project, keep=keep, replace=replace, within=within)
        self._redactor.learn(self._context)
        # The trace goes first, or a stand-in in a flag or a kept draft would be taken for one more real value.
        self._redact_exchange(exchange)
        if self._raw.scores:
            self.redact_new([correction_of(self._raw), remarks_on(self._raw)])
        self.typed_fields = self.redact_new(typed)

    def _redact_exchange(self, exchange: list[dict[str, Any]]) -> None:
        self.question, answer = self.redact(exchange)
        self.recorded = Answer(**answer)

    def redone(self, options: PromoteOptions) -> "RedactedTrace":
        """The same trace, redacted afresh under other options."""
        return RedactedTrace(self.project, self._raw, self._around, self._observations, options)

    def redact(self, value: Any) -> Any:
        return self._redactor.apply(self.project.scrub(value))

    def redact_new(self, value: Any) -> Any:
        """Redact a text from outside the trace. If it holds a new personal value, redact the trace again too."""
        known = len(self.replaced)
        value = self.redact(value)
        if len(self.replaced) > known:
            self._redact_exchange([self.question, self.recorded.model_dump(include=ANSWER_FIELDS)])
        return value

    def redact_reply(self, live: Answer) -> Answer:
        said = live.model_dump(include=ANSWER_FIELDS, exclude={"turns": {"__all__": {"seconds"}}})
        key = (jsontext.digest(said), len(self.replaced))  # Tries often answer alike.
        if key not in self._replies:
            self._replies[key] = self.redact_new(said)
        answer = Answer(**self._replies[key], seconds=live.seconds)
        for turn, timed in zip(answer.turns, live.turns, strict=True):
            turn.seconds = timed.seconds
        return answer

    def case(self, fields: dict[str, Any]) -> Case:
        """Build the case to commit, with this trace as its source."""
        source = {"trace_id": self.trace_id, "date": self.date}
        case = redacted_case(self.project, self._redactor, fields, source, "the case")
        answers = [self.recorded.model_dump(include=ANSWER_FIELDS), *self._replies.values()]
        corrected = self.correction.output if self.correction else None
        require_no_fragment(case, self._redactor.replacements, redacted=[answers, corrected])
        return case

    @property
    def correction(self) -> Answer | None:
        """The right answer, if a person wrote one in Langfuse."""
        written = correction_of(self._raw)
        return None if written is None else Answer(output=self.redact(written))

    @property
    def remarks(self) -> list[str]:
        """What people said of the trace in Langfuse."""
        return [self.redact(remark) for remark in remarks_on(self._raw)]

    @property
    def replaced(self) -> list[tuple[str, str]]:
        """The kind and the stand-in of each value."""
        return [(label(found), found.stand_in) for found in self._redactor.replacements]

    @property
    def possible_subjects(self) -> list[str]:
        """The stand-ins of the names in the question that nothing shows to be the customer's."""
        asked = set(map(flat, self.stand_ins(self.question)))
        doubtful = (found.stand_in for found in self._redactor.replacements if found.may_be_subject)
        return [stand_in for stand_in in doubtful if flat(stand_in) in asked]

    def stand_ins(self, value: Any) -> list[str]:
        """The stand-ins in a redacted value, as it spells them."""
        key = jsontext.digest(value)
        if key not in self._present:
            self._present[key] = self._redactor.provenance(value).get("stand_ins", [])
        return self._present[key]

    def made_up_and_fixtures(self, question: dict[str, Any]) -> tuple[list[str], list[str]]:
        """The values in a question that are stand-ins, and those that name test records."""
        said = [question["input"], [turn["content"] for turn in question.get("history", [])]]
        words = {flat(word) for fixture in self._fixtures for word in [fixture, *fixture.split()]}
        made_up = [value for value in self.stand_ins(said) if flat(value) not in words]
        return made_up, held_in(said, self._fixtures)

    def unmapped(self, question: dict[str, Any]) -> list[UnmappedId]:
        """The ids in a question that are stand-ins, and not fixtures."""
        sent = set(map(flat, self.stand_ins([question["input"], question.get("history")])))
        return [
            UnmappedId(label(found), found.stand_in, self._fixtures_for(found))
            for found in self._redactor.replacements
            if found.is_id and sent & {flat(found.stand_in), flat(found.stand_in).lstrip(ascii_lowercase)}
        ]

    def _fixtures_for(self, found: Replacement) -> dict[str, str]:
        """The fixtures to offer for an id, by name: those of its kind, or all if there are none."""
        listed = fixtures.configured(self.project)
        suitable = fixtures.of_kind(listed, found.kind, found.field) or listed
        names = [fixture.name for fixture in suitable]
        return {each.name if names.count(each.name) == 1 else each.full_name: each.value for each in suitable}


def _with_turns(trace: Trace, around: Conversation) -> Trace:
    """The trace, with each earlier turn's message, calls and reply in its answer's `turns`."""
    turns: list[AnswerTurn] = []
    for turn in trace.history:
        if turn.role == "user":
            turns.append(AnswerTurn(input=turn.content, tool_calls=around.earlier[len(turns)]))
        elif turn.role == "assistant" and turns:
            turns[-1].output = turn.content
    return trace.model_copy(update={"answer": trace.answer.model_copy(update={"turns": turns})})


def _exchange(trace: Trace) -> list[dict[str, Any]]:
    """The trace's question and its answer."""
    return [trace.model_dump(include={"input", "history"}), trace.answer.model_dump(include=ANSWER_FIELDS)]


def observations_around(store: TraceStore, trace: Trace) -> list[Any]:
    """The observations of the trace and of its earlier turns: a name that prose hides is plain in a tool's result."""
    rows = [row for trace_id in [trace.trace_id, *store.earlier(trace)] for row in store.observations(trace_id)]
    seen: set[str] = set()
    _without_repeats(_exchange(trace), seen)
    return [_without_repeats({name: _parsed(row.get(key)) for key, name in FIELDS.items()}, seen) for row in rows]


def _parsed(value: Any) -> Any:
    with suppress(ValueError):
        return jsontext.loads(value) if isinstance(value, str) and value.startswith(("{", "[", '"')) else value
    return value


def _without_repeats(value: Any, seen: set[str]) -> Any:
    """Drop what is in `seen`. Each call to a model repeats the conversation, which would make the work quadratic."""
    if isinstance(value, dict):
        return {key: _without_repeats(item, seen) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_repeats(item, seen) for item in value if not isinstance(item, dict) or _is_new(item, seen)]
    return None if isinstance(value, str) and len(value) > LONG and not _is_new(value, seen) else value


def _is_new(value: Any, seen: set[str]) -> bool:
    before = len(seen)
    seen.add(jsontext.digest(value))
    return len(seen) > before
