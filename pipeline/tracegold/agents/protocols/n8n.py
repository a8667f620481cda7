"""n8n's streaming webhook and chat trigger: JSON lines, from `begin` to `end` for each node that speaks."""

from tracegold.agents.protocols.base import Reply, require_end
from tracegold.llm.messages.streams import Event
from tracegold.records import Answer, Usage


def recognises(event: Event) -> bool:
    metadata = event.fields.get("metadata")
    return event.kind in ("begin", "item") and isinstance(metadata, dict) and "nodeId" in metadata


def read(reply: Reply) -> Answer:
    """The last speaker's text. Nodes and items may stream at once, and an agent begins anew after each tool."""
    texts: dict[tuple[str, int], list[str]] = {}
    speaking = set()
    for event in reply.events:
        metadata = event.fields.get("metadata") or {}
        speaker = (metadata.get("nodeId", ""), metadata.get("itemIndex", 0))
        if event.kind == "begin":
            texts.pop(speaker, None)
            texts[speaker] = []
            speaking.add(speaker)
        elif event.kind == "item":
            texts.setdefault(speaker, []).append(event.fields.get("content") or "")
            speaking.add(speaker)
        elif event.kind == "end":
            speaking.discard(speaker)
    require_end(not speaking)
    said = [text for text in map("".join, texts.values()) if text.strip()]
    return Answer(output=said[-1] if said else "")


def usage(reply: Reply) -> list[Usage]:
    """Nothing: n8n does not stream it."""
    return []
