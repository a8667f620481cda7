"""What tokens cost. An unknown price is None, never 0."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tracegold.config import ModelSettings
from tracegold.errors import Problem

FLAT_UP_TO = 30_000  # Some models charge more a token for long prompts.


class Tokens(NamedTuple):
    input: int  # Including the two cache counts.
    output: int
    cache_read: int = 0
    cache_write: int = 0


def cost(judge: ModelSettings, tokens: Tokens, *, batch: bool = False) -> float | None:
    if judge.input_price is not None and judge.output_price is not None:
        live = (tokens.input * judge.input_price + tokens.output * judge.output_price) / 1e6
        return live / 2 if batch else live
    # A model's price depends on who serves it, so its name alone settles nothing.
    tariff = (judge.model, judge.base_url or "https://api.anthropic.com", batch)
    if tokens.input > FLAT_UP_TO or tokens.cache_read or tokens.cache_write:
        return _look_up(*tariff, tokens)
    # A look-up takes a third as long as a whole request, so the usual case scales two remembered ones.
    rate_in, rate_out = _look_up(*tariff, Tokens(1, 0)), _look_up(*tariff, Tokens(0, 1))
    return None if rate_in is None or rate_out is None else round(tokens.input * rate_in + tokens.output * rate_out, 12)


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
def _look_up(model: str, seller: str, batch: bool, tokens: Tokens) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(**{f"{kind}_tokens": number for kind, number in tokens._asdict().items()})
    try:
        price = calc_price(
            usage, model, provider_api_url=seller, price_context={"processing": "batch"} if batch else {}
        )
    except LookupError:
        return None
    return float(price.total_price)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount < 0:
        return "-" + dollars(-amount)
    if amount >= 1 or not amount:
        return f"${abs(amount):.2f}"
    return f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"
