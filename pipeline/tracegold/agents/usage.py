"""What one request to the agent used. It is read apart from the answer, since a reply that fails is paid for too."""

from typing import TYPE_CHECKING, Any

from tracegold.agents.parse import OWN_FIELDS
from tracegold.llm.usage import amount, as_totals, read_usage, with_cost
from tracegold.project import Project
from tracegold.records import Usage

if TYPE_CHECKING:
    from tracegold.agents.protocols import Reply

MODEL_REPLY_FIELDS = ("choices", "stop_reason", "stopReason", "object")  # Its `usage` is that of one call.


def in_reply(value: Any, project: Project, observed: list[Usage] | None = None) -> list[Usage]:
    """An unstreamed reply's usage: what it states, else the model calls `observed`, else what its protocol shows."""
    fields = value if isinstance(value, dict) else {}
    stated = read_usage(fields.get("usage"), fields.get("model"))
    if fields.keys().isdisjoint(MODEL_REPLY_FIELDS):
        stated = as_totals(stated)
    is_own_shape = "output" in fields and fields.keys() <= OWN_FIELDS  # The usual reply, which needs no protocol.
    found = stated or observed or _by_protocol(None if is_own_shape else value) or _by_protocol(fields.get("output"))
    # Where the whole reply is the answer, its `cost` may well be a parcel's.
    cost = None if project.settings.agent.output == "@" else amount(fields.get("cost"))
    return with_cost(found, cost)


def in_stream(stream: "Reply") -> list[Usage]:
    """The usage that a stream's protocol shows, else that of its last event with a `usage`."""
    from tracegold.agents import protocols

    stated: list[Usage] = []
    cost = None
    for event in stream.events:
        counts = event.fields.get("usage") or (event.fields if "usage" in (event.name, event.kind) else None)
        if counts:
            stated = read_usage(counts, event.fields.get("model")) or stated
        if "cost" in event.fields:
            cost = amount(event.fields["cost"])
    return with_cost(protocols.usage(stream) or as_totals(stated), cost)


def _by_protocol(value: Any) -> list[Usage]:
    if not isinstance(value, dict | list):
        return []
    from tracegold.agents import protocols

    return protocols.usage(protocols.Reply.whole(value))
