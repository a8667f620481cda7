"""n8n's streaming webhook and chat trigger: JSON lines, from `begin` to `end` for each node that speaks."""

from tracegold.agents.protocols.base import Reply, Turn, require_end
from tracegold.llm.messages.streams import Event
from tracegold.records import Answer


def recognises(event: Event) -> bool:
    metadata = event.fields.get("metadata")
    return event.kind in ("begin", "item") and isinstance(metadata, dict) and "nodeId" in metadata


def read(reply: Reply) -> Answer:
    turn = Turn()
    ended = False
    for event in reply.events:
        if event.kind == "begin":
            turn.start_message()
            ended = False
        elif event.kind == "item":
            turn.add_text(event.fields.get("content") or "")
        elif event.kind == "end":
            ended = True
    require_end(ended)
    return turn.answer(shows_tools=False)
