"""What tokens cost. An unknown price is None, never 0."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tracegold.config import AgentSettings, ModelSettings
from tracegold.errors import Problem
from tracegold.llm.claude_access import ANTHROPIC
from tracegold.records import Usage

FLAT_UP_TO = 30_000  # Some models charge more a token for long prompts.
MAKER_PREFIX = re.compile(r"^(?:[\w-]+/)+|^(?:anthropic|openai|google[\w-]*):")  # As routers and frameworks add.
OLLAMA_TAG = re.compile(r":(?!\d+$)")  # As in deepseek-r1:8b, which its maker does not serve.
BEDROCK_NAME = re.compile(r"(?:[a-z]+\.)?(?:anthropic|amazon|meta|mistral)\.")
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"  # Only a key into the price tables.


class Tokens(NamedTuple):
    input: int  # Including the two cache counts.
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # Those of `cache_write` that are kept for an hour.


class Tariff(NamedTuple):
    model: str
    seller: str | None  # The URL of its API. None for the model's maker.
    batch: bool = False


def cost(judge: ModelSettings, tokens: Tokens, *, batch: bool = False) -> float | None:
    if judge.input_price is not None and judge.output_price is not None:
        live = (tokens.input * judge.input_price + tokens.output * judge.output_price) / 1e6
        return live / 2 if batch else live
    # A model's price depends on who serves it, so its name alone settles nothing.
    if judge.base_url:
        return _listed(Tariff(judge.model, judge.base_url, batch), tokens)
    name = MAKER_PREFIX.sub("", judge.model)
    return _listed(Tariff(name, BEDROCK if BEDROCK_NAME.match(name) else ANTHROPIC, batch), tokens)


def agent_cost(agent: AgentSettings, model: str | None, usage: Usage) -> float | None:
    """What one of the agent's model calls cost. Where we cannot see who serves the model, its maker is taken to."""
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = usage.cache_read_tokens, usage.cache_write_tokens, usage.cache_write_1h_tokens
    tokens = Tokens(usage.input_tokens, usage.output_tokens, *cached)
    if agent.input_price is not None and agent.output_price is not None:
        return (tokens.input * agent.input_price + tokens.output * agent.output_price) / 1e6
    if not model or tokens.cache_read + tokens.cache_write > tokens.input or tokens.cache_write_1h > tokens.cache_write:
        return None
    if agent.base_url:
        return _listed(Tariff(model, agent.base_url), tokens)
    name = MAKER_PREFIX.sub("", model)
    if OLLAMA_TAG.search(name):
        return None
    tariff = Tariff(name, BEDROCK if BEDROCK_NAME.match(name) else None)
    return _at_flat_rates(tariff, tokens) if usage.is_total else _listed(tariff, tokens)


def _listed(tariff: Tariff, tokens: Tokens) -> float | None:
    return _look_up(tariff, tokens) if tokens.input > FLAT_UP_TO else _at_flat_rates(tariff, tokens)


def _at_flat_rates(tariff: Tariff, tokens: Tokens) -> float | None:
    """Scale the remembered price of one token of each kind, since a look-up takes a third as long as a request."""
    kinds = {
        Tokens(1, 0): tokens.input - tokens.cache_read - tokens.cache_write,
        Tokens(0, 1): tokens.output,
        Tokens(1, 0, cache_read=1): tokens.cache_read,
        Tokens(1, 0, cache_write=1): tokens.cache_write - tokens.cache_write_1h,
        Tokens(1, 0, cache_write=1, cache_write_1h=1): tokens.cache_write_1h,
    }
    if _look_up(tariff, Tokens(1, 0)) is None:
        return None
    return round(sum(number * (_look_up(tariff, one) or 0) for one, number in kinds.items() if number), 12)


def total(amounts: Sequence[float | None]) -> float | None:
    """Add up amounts. One unknown amount makes the sum unknown."""
    return None if None in amounts else round(sum(filter(None, amounts), 0.0), 9)


def require(judge: ModelSettings) -> None:
    """Raise Problem if the judge's price is unknown, since a spend cap needs it."""
    if cost(judge, Tokens(1, 1)) is None:
        raise Problem(
            f"the price of {judge.model} is unknown, so a spend cap cannot hold. "
            "Give that judge an input_price and an output_price in the config, or drop the cap."
        )


@lru_cache
def _look_up(tariff: Tariff, tokens: Tokens) -> float | None:
    import genai_prices

    usage = genai_prices.Usage(**{f"{kind}_tokens": number for kind, number in tokens._asdict().items()})
    try:
        price = genai_prices.calc_price(
            usage,
            tariff.model,
            provider_api_url=tariff.seller,
            price_context={"processing": "batch"} if tariff.batch else {},
        )
    except LookupError:
        return None
    return float(price.total_price)
