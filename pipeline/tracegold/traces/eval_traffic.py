"""Recognises the traces of our own eval requests where the agent did not take our trace id."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracegold.records import EVAL_TRACE_PREFIX, Trace
from tracegold.util import jsontext


def message_key(message: Any) -> str:
    return jsontext.digest(jsontext.as_text(message).strip())


@dataclass(frozen=True)
class Exchange:
    """A reply that the agent gave to a case, some time between two timestamps."""

    reply: str
    earliest: str
    latest: str


@dataclass(frozen=True)
class EvalTraffic:
    """What the history knows of eval requests."""

    trace_ids: Collection[str] = ()  # Those that the agent made itself, and reported.
    exchanges: Mapping[str, Sequence[Exchange]] = field(default_factory=dict)  # By `message_key`.

    def holds(self, trace: Trace) -> bool:
        """Whether the trace is in a session of ours, or is a case's message and its reply from the time of its run."""
        if (trace.session_id or "").startswith(EVAL_TRACE_PREFIX):
            return True
        exchanges = self.exchanges.get(message_key(trace.input), ()) if self.exchanges else ()
        # Some frameworks record what the agent said between its tool calls in front of the reply.
        return any(
            each.earliest <= trace.started_at <= each.latest and trace.answer.text.strip().endswith(each.reply)
            for each in exchanges
        )


NO_EVALS = EvalTraffic()
