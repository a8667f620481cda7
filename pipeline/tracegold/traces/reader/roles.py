"""The part that each span plays in a turn: which generations talk to the user, and which spans enclose them."""

import re
from typing import NamedTuple

from tracegold.messages.shapes import Chat, read_chat
from tracegold.messages.values import slug
from tracegold.traces.reader.react import mark_observations
from tracegold.traces.reader.spans import WRAPPER, Span

SIDE_JOB = re.compile(
    r"(?:^|_)(?:title|guard|moderat|classif|judge|evaluat|grade|sentiment|follow_?up|suggest|rewrite_qu|query_rewr|condens"
    r"|contextuali|memor[yi]|safety)"
)
MOST_COMPARED = 20  # Of the generations or ancestors that are compared with a payload. It keeps a huge trace linear.


class Cast(NamedTuple):
    spans: list[Span]
    generations: list[Span]  # The agent's own, also those inside its tools.
    speakers: list[Span]  # Those of them that may be talking to the user.
    around: list[Span]  # The spans that stand for the whole turn, outermost first.


def read_cast(spans: list[Span]) -> Cast:
    generations = [span for span in spans if span.type == "GENERATION" and not span.checking]
    if not generations and (generations := [*filter(None, map(_transcribed, spans))]):
        spans = sorted(spans + generations, key=lambda span: span.start)
    if len(generations) > 1:
        generations = list(filter(_is_model_call, generations)) or generations
        shared = set(_around(generations))
        generations = [span for span in generations if not _on_the_side(span, shared)] or generations
    speakers = [span for span in generations if not span.helping]
    anchors = speakers or [span for span in spans if span.is_tool and not span.tool and not span.checking]
    around = (_around(anchors) if anchors else []) or ([] if speakers else _lone_top(spans))
    return Cast(spans, generations, speakers, around[:MOST_COMPARED])


def _transcribed(agent: Span) -> Span | None:
    """A stand-in for model calls that went untraced, made from the conversation that their agent returned."""
    messages = read_chat(agent.output).messages if agent.type == "AGENT" and not agent.checking else []
    mark_observations(messages)
    # What follows a tool's result under the user's role is the framework urging the model on.
    asking = [i for i, message in enumerate(messages) if message.asks and not (i and messages[i - 1].results)]
    if not asking or len(messages) < 2:
        return None
    stand_in = Span(agent.row | {"id": f"{agent.id}/model", "type": "GENERATION", "input": agent.row["output"]})
    stand_in.prompt, stand_in.reply = Chat(messages[: asking[-1] + 1]), Chat(messages[asking[-1] + 1 :])
    stand_in.parent, stand_in.helping, stand_in.failed = agent, agent.helping, False
    return stand_in


def _around(anchors: list[Span]) -> list[Span]:
    around_last = set(anchors[-1].lineage())
    return [
        span for span in anchors[0].lineage()[:-1] if span in around_last and span.type not in ("GENERATION", WRAPPER)
    ]


def _is_model_call(span: Span) -> bool:
    """Some instrumentation gives this type to whatever method belongs to a model, such as one that saves its reply."""
    return bool(span.row.get("model") or span.row.get("output") or not span.row.get("input") or span.prompt.messages)


def _on_the_side(generation: Span, shared: set[Span]) -> bool:
    """Whether it, or a step just above it, is named for a job such as a title or a guardrail."""
    step: Span | None = generation
    for _ in range(4):
        if step is None or step in shared:
            break
        if SIDE_JOB.search(slug(step.name)):
            return len(generation.offered) < 2  # A single tool is how structured output is asked for.
        step = step.parent
    return False


def _lone_top(spans: list[Span]) -> list[Span]:
    """With no generation or tool to go by: the outermost span that holds a payload, if there is just one."""
    tops = []
    covered: set[Span | None] = set()
    for span in spans:
        if span.parent in covered:
            covered.add(span)
        elif not (span.checking or span.helping or span.is_tool or span.type == "EVENT") and (
            span.row.get("input") is not None or span.row.get("output") is not None
        ):
            tops.append(span)
            covered.add(span)
    tops = [span for span in tops if span.type == "AGENT"] or tops
    return tops if len(tops) == 1 else []
