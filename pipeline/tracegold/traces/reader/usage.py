"""What a trace's model calls used, as Langfuse counted and priced them."""

from typing import Any

from tracegold.llm.messages.values import first
from tracegold.llm.usage import amount, token_count
from tracegold.records import Usage
from tracegold.traces.reader.spans import Span


def read_usage(spans: list[Span]) -> list[Usage]:
    """An item for each model call. A span that only adds up the calls inside it is left out."""
    found = {span: _usage(span) for span in spans}
    counted = [span for span, usage in found.items() if usage.is_known]
    enclosing = set()
    for span in counted:
        parent = span.parent
        while parent and not parent.is_tool and parent not in enclosing:
            enclosing.add(parent)
            parent = parent.parent
    calls = [span for span in spans if found[span].is_known or (span.type == "GENERATION" and not span.failed)]
    return [found[span] for span in calls if span not in enclosing] if counted else []


def _usage(span: Span) -> Usage:
    """Langfuse counts each token under one name only, and gives 0 for what it does not know."""
    details = span.row.get("usageDetails") or span.row.get("usage")
    stated: dict[str, Any] = details if isinstance(details, dict) else {}
    counts = {name: token_count(number) or 0 for name, number in stated.items()}
    cached = {name: number for name, number in counts.items() if "cache" in name}
    written = {name: number for name, number in cached.items() if "creation" in name or "write" in name}
    given = sum(number for name, number in counts.items() if "input" in name or name in cached)
    made = sum(number for name, number in counts.items() if "output" in name)
    cost = amount(first(span.row, ("totalCost", "calculatedTotalCost"))) or None
    if not (given or made):
        return Usage(cost=cost)
    model = first(span.row, ("model", "providedModelName"))
    return Usage(
        model=model if isinstance(model, str) and model else None,
        input_tokens=given,
        output_tokens=made,
        cache_read_tokens=sum(cached.values()) - sum(written.values()),
        cache_write_tokens=sum(written.values()),
        cache_write_1h_tokens=sum(number for name, number in written.items() if "1h" in name),
        cost=cost,
    )
