"""Sorts the spans of a turn by role: the generations that talk to the user, and the spans that enclose them."""

import re
from typing import NamedTuple

from tracegold.llm.messages.shapes import Chat, read_chat
from tracegold.llm.messages.values import slug
from tracegold.traces.reader.react import mark_observations
from tracegold.traces.reader.spans import WRAPPER, Span

SIDE_JOB = re.compile(
    r"(?:^|_)(?:title|guard|moderat|classif|judge|evaluat|grade|sentiment|follow_?up|suggest|rewrite_qu|query_rewr|condens"
    r"|contextuali|memor[yi]|safety)"
)
MOST_COMPARED = 20  # Of the generations or ancestors that are compared with a payload. It keeps a huge trace linear.


class SpanRoles(NamedTuple):
    spans: list[Span]
    generations: list[Span]  # The agent's own, also those inside its tools.
    speakers: list[Span]  # Those of them that may be talking to the user.
    enclosing: list[Span]  # The spans that stand for the whole turn, outermost first.


def assign_roles(spans: list[Span]) -> SpanRoles:
    """Find a turn's generations, leaving out guardrails and side jobs, and the spans around them."""
    generations = [span for span in spans if span.type == "GENERATION" and not span.in_guardrail]
    if not generations:
        generations = list(filter(None, map(_generation_from_output, spans)))
        if generations:
            spans = sorted(spans + generations, key=lambda span: span.start)
    if len(generations) > 1:
        generations = list(filter(_is_model_call, generations)) or generations
        shared = set(_enclosing(generations))
        generations = [span for span in generations if not _is_side_job(span, shared)] or generations
    speakers = [span for span in generations if not span.in_helper]
    anchors = speakers or [span for span in spans if span.is_tool and not span.tool and not span.in_guardrail]
    enclosing = _enclosing(anchors) if anchors else []
    if not (enclosing or speakers):
        enclosing = _only_top_span(spans)
    return SpanRoles(spans, generations, speakers, enclosing[:MOST_COMPARED])


def _generation_from_output(agent: Span) -> Span | None:
    """A generation for model calls that went untraced, made from the conversation that their agent returned."""
    if agent.type != "AGENT" or agent.in_guardrail:
        return None
    messages = read_chat(agent.output).messages
    mark_observations(messages)
    # What follows a tool's result under the user's role is the framework urging the model on.
    asking = [i for i, message in enumerate(messages) if message.asks and not (i and messages[i - 1].results)]
    if not asking or len(messages) < 2:
        return None
    reply_start = asking[-1] + 1
    generation = Span(agent.row | {"id": f"{agent.id}/model", "type": "GENERATION", "input": agent.row["output"]})
    generation.prompt = Chat(messages[:reply_start])
    generation.reply = Chat(messages[reply_start:])
    generation.parent = agent
    generation.in_helper = agent.in_helper
    generation.failed = False
    return generation


def _enclosing(anchors: list[Span]) -> list[Span]:
    """The ancestors that the first and last of these spans share, outermost first."""
    around_last = set(anchors[-1].lineage())
    return [
        span for span in anchors[0].lineage()[:-1] if span in around_last and span.type not in ("GENERATION", WRAPPER)
    ]


def _is_model_call(span: Span) -> bool:
    """Whether a generation called a model. Some tracers give that type to any method of a model, such as a save."""
    return bool(span.row.get("model") or span.row.get("output") or not span.row.get("input") or span.prompt.messages)


def _is_side_job(generation: Span, shared: set[Span]) -> bool:
    """Whether it, or a step just above it, is named for a job such as a title or a guardrail."""
    step: Span | None = generation
    for _ in range(4):
        if step is None or step in shared:
            break
        if SIDE_JOB.search(slug(step.name)):
            return len(generation.offered_tools) < 2  # A single tool is how structured output is asked for.
        step = step.parent
    return False


def _only_top_span(spans: list[Span]) -> list[Span]:
    """The outermost span that holds a payload, if there is just one. For a trace with no generation or tool."""
    tops = []
    covered: set[Span | None] = set()
    for span in spans:
        if span.parent in covered:
            covered.add(span)
            continue
        is_inner = span.in_guardrail or span.in_helper or span.is_tool or span.type == "EVENT"
        has_payload = span.row.get("input") is not None or span.row.get("output") is not None
        if has_payload and not is_inner:
            tops.append(span)
            covered.add(span)
    tops = [span for span in tops if span.type == "AGENT"] or tops
    return tops if len(tops) == 1 else []
