"""Reads token counts and costs, however a vendor spells them. What makes no sense is unknown, and never an error."""

from collections.abc import Sequence
from typing import Any

from tracegold.records import Usage

MOST_TOKENS = 10**12
MOST_DOLLARS = 10**9
# Names are compared in lower case and without underscores. A dot leads into an object.
INPUT = ("inputtokens", "prompttokens", "prompttokencount", "promptevalcount", "requesttokens", "input")
OUTPUT = ("outputtokens", "completiontokens", "candidatestokencount", "evalcount", "responsetokens", "output")
CACHE_READ = (
    "prompttokensdetails.cachedtokens",  # OpenAI's chat completions
    "inputtokensdetails.cachedtokens",  # OpenAI's responses
    "inputtokendetails.cacheread",  # LangChain
    "inputtokendetails.cachereadtokens",  # AI SDK 6
    "cachedinputtokens",  # AI SDK 5, AG-UI
    "cachedcontenttokencount",  # Gemini
    "cachereadtokens",  # Pydantic AI
    "promptcachehittokens",  # DeepSeek
)
CACHE_WRITE = (
    "prompttokensdetails.cachewritetokens",
    "inputtokensdetails.cachewritetokens",
    "inputtokendetails.cachecreation",
    "inputtokendetails.cachewritetokens",
    "cachewritetokens",
)
FIVE_MINUTE_WRITE = ("inputtokendetails.ephemeral5minputtokens",)
HOUR_WRITE = ("cachecreation.ephemeral1hinputtokens", "inputtokendetails.ephemeral1hinputtokens")
# Anthropic and Bedrock count these apart from the input. LiteLLM gives them beside a `prompt_tokens` that holds them.
READ_APART = ("cachereadinputtokens",)
WRITTEN_APART = ("cachecreationinputtokens", "cachewriteinputtokens")


def read_usage(counts: Any, model: Any = None, *, includes_cache: bool = False) -> list[Usage]:
    """The usage in a vendor's object of counts: one item, or none if it counts nothing."""
    fields = _flattened(counts)
    if not fields:
        return []

    def first(*names: str) -> int | None:
        return next((number for name in names if (number := token_count(fields.get(name))) is not None), None)

    given = first(*INPUT)
    made = first(*OUTPUT)
    cost = amount(fields.get("cost"))
    if not (given or made):  # Servers that do not count send zeros.
        return [Usage(cost=cost)] if cost else []
    hour_write = first(*HOUR_WRITE) or 0
    cache_read = first(*CACHE_READ, *READ_APART) or 0
    cache_write = first(*CACHE_WRITE, *WRITTEN_APART) or (first(*FIVE_MINUTE_WRITE) or 0) + hour_write
    if given is not None and not includes_cache and "prompttokens" not in fields:
        given += (first(*READ_APART) or 0) + (first(*WRITTEN_APART) or 0)
    if "prompttokencount" in fields:  # Gemini counts these apart, and leaves out a zero.
        given = (given or 0) + (first("tooluseprompttokencount") or 0)
        made = (made or 0) + (first("thoughtstokencount") or 0)
    usage = Usage(
        model=model if isinstance(model, str) and model else None,
        input_tokens=given,
        output_tokens=made,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        cache_write_1h_tokens=hour_write,
        cost=cost,
    )
    return [usage]


def as_totals(usage: Sequence[Usage]) -> list[Usage]:
    """Mark each item as a sum over an unknown number of model calls."""
    return [item.model_copy(update={"is_total": True}) for item in usage]


def with_cost(usage: Sequence[Usage], cost: float | None) -> list[Usage]:
    """These calls as one item that cost this much in all. Unchanged if the cost is unknown."""
    if cost is None:
        return list(usage)
    if len(usage) == 1:
        return [usage[0].model_copy(update={"cost": cost})]
    sums = {}
    for name in Usage.model_fields:
        numbers = [getattr(item, name) for item in usage]
        if name.endswith("_tokens") and numbers and None not in numbers:
            sums[name] = sum(numbers)
    return [Usage(**sums, cost=cost, is_total=True)]


def amount(value: Any) -> float | None:
    """US dollars, from a number or from text such as "0.01" or "$0.01"."""
    return _number(
        value.strip().removeprefix("$").removesuffix("USD") if isinstance(value, str) else value, MOST_DOLLARS
    )


def token_count(value: Any) -> int | None:
    number = _number(value, MOST_TOKENS)
    return int(number) if number is not None and number.is_integer() else None


def _number(value: Any, most: int) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < most else None


def _flattened(counts: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in counts.items() if isinstance(counts, dict) else ():
        if isinstance(value, dict):
            fields |= {f"{name}.{inner}": item for inner, item in value.items()}
        elif value is not None:
            fields[name] = value
    return {name.lower().replace("_", ""): value for name, value in fields.items()}
