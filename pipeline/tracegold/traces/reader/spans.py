"""The rows of one trace as a tree. Payloads are parsed when first needed, and once."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from tracegold.langfuse.rows import legacy_root_id
from tracegold.llm.messages.shapes import Call, Chat, Message, read_call, read_chat
from tracegold.llm.messages.streams import Event, fold
from tracegold.llm.messages.turn import final_text, last_turn
from tracegold.llm.messages.values import decoded, nested, revived, slug, word
from tracegold.traces.reader import react
from tracegold.traces.reader.fields import is_opaque, is_placeholder, recorded

CHECKS = frozenset(["GUARDRAIL", "EVALUATOR"])
LOOKUPS = frozenset(["RETRIEVER", "EMBEDDING"])
OWN_TYPE = ("attributes.openinference.span.kind", "attributes.gen_ai.operation.name")
OWN_TYPES = {kind: kind for kind in ("TOOL", "AGENT", *CHECKS, *LOOKUPS)} | {"execute_tool": "TOOL"}
WRAPPER = "WRAPPER"  # Our own type for an outer record of one model call.
TOOL_NAME = ("attributes.tool.name", "attributes.gen_ai.tool.name", "attributes.ai.toolCall.name")
OFFERED = "attributes.gen_ai.tool.definitions"
SETTINGS = "attributes.llm.invocation_parameters"
CALL_ID = ("attributes.gen_ai.tool.call.id", "tool_call_id", "attributes.ai.toolCall.id", "attributes.tool.id")
BODY_KEY = re.compile(r"attributes\.llm\.\w+\.(messages|tools|choices|model)")
PRINTED_CALL = re.compile(r"\w+\(.{0,200}?\bmessages=")
STARTS = ("message_start", "response.created")  # Events that hold the reply while it is still empty.
RESPONSE_KEYS = ("usage", "choices", "candidates", "object")
TOOL_LABEL = re.compile(r"(?i)^(?:execute_tool |tools/call |running tool: |tool(?:[ _-]call)?(?:[:./] ?| - ))|\.tool$")
# LangGraph raises these to pause for a person, or to hand over to another graph.
CONTROL_FLOW = re.compile(r"(?:[\w.]+\.)?(?:GraphInterrupt|NodeInterrupt|ParentCommand)\b|[(\[]Interrupt\(value=")
TOOL_EVENT = re.compile(r"tool\.(?:[\w-]+\.)*([\w-]+)\.(start|retry|success|error|finish)-\d+")
METHOD = re.compile(r"\.(?:__call__|a?call|_?a?run|a?invoke|forward)$")


class Span:
    """One observation."""

    def __init__(self, row: dict[str, Any]) -> None:
        self.row = row
        self.id = str(row.get("id"))
        self.name = word(row, ("name",))
        self.type = word(row, ("type",)).upper()
        if self.type == "SPAN":  # Langfuse had no finer types before 3.98, but it kept the instrumentation's own.
            self.type = OWN_TYPES.get(word(self.metadata, OWN_TYPE), self.type)
        self.start = word(row, ("startTime",))
        self.end = word(row, ("endTime",))
        self.failed = row.get("level") == "ERROR" and not CONTROL_FLOW.match(word(row, ("statusMessage",)))
        self.parent: Span | None = None
        self.tool: Span | None = None  # The nearest tool that this runs inside.
        self.model_call: Span | None = None  # The nearest generation that this runs inside, with no tool between.
        self.in_guardrail = self.type in CHECKS  # Part of a guardrail or an evaluator, not of the agent.
        self.in_helper = self.type in LOOKUPS  # Runs inside a tool or a retriever, so it does not talk to the user.
        self.is_tool = self.type == "TOOL" or (self.type == "SPAN" and _unlabelled(self.name) != self.name)

    @cached_property
    def input(self) -> Any:
        return recorded(nested(decoded(self.row.get("input"))))

    @cached_property
    def output(self) -> Any:
        return recorded(nested(decoded(self.row.get("output"))))

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The metadata, with the dotted keys of the v2 API even where the legacy API nests them."""
        fields = decoded(self.row.get("metadata"))
        if not isinstance(fields, dict):
            return {}
        attributes = fields.get("attributes")
        if isinstance(attributes, dict):
            return fields | {f"attributes.{key}": value for key, value in attributes.items()}
        return fields

    @property
    def has_payload(self) -> bool:
        return bool(self.row.get("input") or self.row.get("output"))

    @property
    def is_step(self) -> bool:
        """Whether this is one round of an agent's loop: a model call, and the tools that it asked for."""
        return word(self.metadata, OWN_TYPE) == "agent_step"

    @property
    def tool_name(self) -> str:
        return word(self.metadata, TOOL_NAME) or METHOD.sub("", _unlabelled(self.name))

    @cached_property
    def prompt(self) -> Chat:
        """What a generation was given."""
        value = self.input
        for candidate in arguments(value):
            chat = read_chat(candidate)
            if chat.messages:
                react.mark_observations(chat.messages)
                return chat
        if isinstance(value, dict):
            chat = read_chat(value)
            given = arguments(value)
            value = word(given[-1], ("prompt", "input", "contents")) or given[0]
        if isinstance(value, list) and len(value) == 1:  # Spring AI lists a prompt's texts without their roles.
            value = value[0]
        if value and isinstance(value, str):
            chat.messages = read_chat(value).messages if PRINTED_CALL.match(value) else react.read_transcript(value)
        return chat

    @cached_property
    def reply(self) -> Chat:
        """What a generation gave back. It has no messages if that was not recorded."""
        value = self.output
        is_stream = isinstance(value, list) and value and isinstance(value[0], dict) and value[0].get("type") in STARTS
        chat = Chat() if is_stream else read_chat(value)
        if chat.messages:
            chat.messages = [message for message in last_turn(chat.messages) if message.role != "system"]
            if isinstance(value, dict) and "messages" in value and "tool_choice" in value:
                chat.messages = []  # A step that only prepares the request.
        elif value:
            chat.messages = _bare_reply(value, self.row["output"])
        if not chat.messages:
            chat.messages = self._call_in_attributes()
        chat.messages = [message for message in chat.messages if message.calls or not is_placeholder(message.text)]
        for message in chat.messages:
            react.read_actions(message)
        return chat

    def _call_in_attributes(self) -> list[Message]:
        """A model's request for one tool, where only the span's attributes record it."""
        name = word(self.metadata, TOOL_NAME)
        if not name or "," in name:
            return []
        args = decoded(self.metadata.get("attributes.gen_ai.tool.args"))
        if not isinstance(args, dict):
            return []
        return [Message("assistant", calls=[Call(name, word(self.metadata, CALL_ID), args)])]

    @cached_property
    def reply_text(self) -> str | None:
        """A generation's text. None if it was not recorded, or if the model went on to call a tool."""
        messages = self.reply.messages
        if not messages or (any(m.calls for m in messages) and not any(m.results for m in messages)):
            return None
        return final_text(messages)

    @cached_property
    def offered_tools(self) -> list[Any]:
        """The definitions of the tools that a generation could call."""
        listed = self.prompt.tools or decoded(self.metadata.get(OFFERED))
        if not listed:
            listed = [value for key, value in self.metadata.items() if str(key).endswith(".tool.json_schema")]
        if not listed:
            settings = decoded(self.metadata.get(SETTINGS))
            listed = settings.get("tools") if isinstance(settings, dict) else None
        return [revived(tool) for tool in listed] if isinstance(listed, list) else []

    def lineage(self) -> list["Span"]:
        """The spans from the top of the tree down to this one."""
        line = [self]
        while parent := line[-1].parent:
            line.append(parent)
        return line[::-1]


def arguments(value: Any) -> list[Any]:
    """The arguments of a decorated function, recorded as `{args, kwargs}`. Any other value stands for itself."""
    if isinstance(value, dict) and isinstance(value.get("args"), list):
        kwargs = value.get("kwargs")
        return [*value["args"], kwargs if isinstance(kwargs, dict) else value]
    return [value]


def read_spans(rows: Iterable[Any]) -> list[Span]:
    """Each observation once, linked to its parent, in the order of their starts and with parents first."""
    by_id: dict[str, Span] = {}
    for span in (Span(row) for row in rows if isinstance(row, dict)):
        duplicate = by_id.get(span.id)
        if duplicate is None or _version(span) > _version(duplicate):
            by_id[span.id] = span
    if sum(span.type == "GENERATION" for span in by_id.values()) < 2:
        by_id |= _untyped_generations(by_id)
    by_id |= _tools_from_events(by_id) | _replies_from_steps(by_id)
    # Start times are in milliseconds and often tie. A conversation only grows, so the longer input is the later one.
    spans = sorted(by_id.values(), key=lambda span: (span.start, span.end, _size(span.row.get("input")), span.id))
    children: dict[str, list[Span]] = {}
    tops: list[Span] = []
    for span in spans:
        parent_id = str(span.row.get("parentObservationId"))
        if parent_id in by_id:
            children.setdefault(parent_id, []).append(span)
        else:
            tops.append(span)
    ordered = _walk(tops + spans, children)  # What no top leads to is in a cycle of parents.
    _demote_wrappers(ordered)
    whole = next((span for span in tops if span.id == legacy_root_id(span.row.get("traceId"))), None)
    if whole and len(tops) > 1:  # The trace's own input and output enclose everything, linked or not.
        for span in tops:
            span.parent = None if span is whole else whole
    return sorted(ordered, key=lambda span: (span is not whole, span.start))


def _untyped_generations(by_id: dict[str, Span]) -> dict[str, Span]:
    """The model calls that are kept only as a provider's request and response, in the attributes of a plain span."""
    found = {}
    for span in by_id.values():
        if span.type == "SPAN" and not span.row.get("input"):
            body = {key[1]: value for name, value in span.metadata.items() if (key := BODY_KEY.fullmatch(str(name)))}
            if body.get("messages") and body.get("choices"):
                given = {key: decoded(body.get(key)) for key in ("messages", "tools")}
                call = {"input": given, "output": {"choices": decoded(body["choices"])}, "model": body.get("model")}
                found[span.id] = Span(span.row | call | {"type": "GENERATION"})
    return found if len(found) > sum(span.type == "GENERATION" for span in by_id.values()) else {}


def _tools_from_events(by_id: dict[str, Span]) -> dict[str, Span]:
    """One tool span for each call, where a call is recorded as a span for each of its events, as BeeAI does."""
    events = [(span, found) for span in by_id.values() if span.is_tool and (found := TOOL_EVENT.fullmatch(span.name))]
    names = (word(span.metadata, TOOL_NAME) for span in by_id.values()) if events else ()
    spellings = {slug(name): name for name in names}
    spans = {}
    for span, event in events:
        row = span.row | {"type": "EVENT"}
        if event[2] in ("success", "error"):
            args = span.row.get("input") or span.metadata.get("attributes.tool.parameters")
            row |= {"type": "TOOL", "name": spellings.get(slug(event[1]), event[1]), "input": args}
        spans[span.id] = Span(row)
    return spans


def _replies_from_steps(by_id: dict[str, Span]) -> dict[str, Span]:
    """The generations whose reply is recorded on the step around them, as Mastra does, each with that reply."""
    spans = {}
    for span in by_id.values():
        if span.type == "GENERATION" and not span.row.get("output") and not span.failed:
            step = by_id.get(str(span.row.get("parentObservationId")))
            if step and step.row.get("output") and step.is_step:
                spans[span.id] = Span(span.row | {"output": step.row["output"]})
    return spans


def _walk(tops: list[Span], children: dict[str, list[Span]]) -> list[Span]:
    """List the spans depth first, and give each its parent and what it inherits from that."""
    seen: dict[str, Span] = {}
    stack: list[tuple[Span, Span | None]] = [(span, None) for span in reversed(tops)]
    while stack:
        span, parent = stack.pop()
        if span.id in seen:
            continue
        seen[span.id] = span
        if parent:
            span.parent = parent
            if parent.type == "GENERATION":
                span.model_call = parent
            elif not parent.is_tool:
                span.model_call = parent.model_call
            span.tool = parent if parent.is_tool else parent.tool
            span.in_guardrail |= parent.in_guardrail
            span.in_helper |= parent.in_helper or parent.is_tool
        if below := children.get(span.id):
            stack += [(child, span) for child in reversed(below)]
    return list(seen.values())


def _demote_wrappers(spans: list[Span]) -> None:
    """Retype each generation that holds others: it is an agent with a model's name, or one call recorded twice."""
    inner = [
        span.model_call
        for span in spans
        if span.model_call and span.type == "GENERATION" and span.row.get("input") and span.row.get("output")
    ]
    for wrapper in inner:
        wrapper.type = WRAPPER if wrapper.type == "GENERATION" and wrapper.parent else "AGENT"


def _version(span: Span) -> tuple[str, str, int]:
    """A sort key for two records of one span: the later is the greater."""
    return word(span.row, ("updatedAt",)), span.end, _size(span.row.get("output"))


def _size(payload: Any) -> int:
    return len(payload) if isinstance(payload, str | list | dict) else 0


@lru_cache(maxsize=1024)
def _unlabelled(name: str) -> str:
    return TOOL_LABEL.sub("", name)


def _bare_reply(value: Any, raw: Any) -> list[Message]:
    """A generation's output that names no role: text, content parts, tool calls, a stream or structured output."""
    if isinstance(value, str):
        text = value.removeprefix("assistant: ")
        return [Message("assistant", text)] if text.strip() and text != "None" and not is_opaque(text) else []
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        streamed = _streamed(value)
        if streamed is not None:
            return streamed
        if all(("toolName" in item or "function" in item or "arguments" in item) for item in value):
            return [Message("assistant", calls=[read_call(item) for item in value])]
    fields = value if isinstance(value, dict) else {"content": value}
    fields = fields["message"] if isinstance(fields.get("message"), dict) else fields
    messages = read_chat({"content": fields.get("completion"), **fields, "role": "assistant"}).messages
    if messages and (messages[0].calls or messages[0].text):
        return messages
    if not isinstance(value, dict) or not value.keys().isdisjoint(RESPONSE_KEYS) or [*value.values()] == [""]:
        return []
    return [Message("assistant", react.payload_text(raw))]


def _streamed(chunks: list[dict[str, Any]]) -> list[Message] | None:
    """What the events of a stream add up to. None if they are not a stream."""
    try:
        folded = fold([Event("", "", chunk) for chunk in chunks])
    except (LookupError, TypeError, AttributeError, ValueError):
        return []
    return [m for m in read_chat(folded).messages if m.text or m.calls or m.results] if folded else None
