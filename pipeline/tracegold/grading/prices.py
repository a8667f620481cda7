"""What tokens cost. An unknown price is None, never 0."""

from typing import NamedTuple

from tracegold.config import Model


class Tokens(NamedTuple):
    input: int  # Including the two cache counts.
    output: int
    cache_read: int = 0
    cache_write: int = 0


def cost(judge: Model, tokens: Tokens, *, batch: bool = False) -> float | None:
    if judge.input_price is not None and judge.output_price is not None:
        return (tokens.input * judge.input_price + tokens.output * judge.output_price) / 1e6 / (1 + batch)
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    # A model's price depends on who serves it, so its name alone settles nothing.
    seller, context = judge.base_url or "https://api.anthropic.com", {"processing": "batch"} if batch else None
    try:
        price = calc_price(usage, judge.model, provider_api_url=seller, price_context=context)
    except LookupError:
        return None
    return float(price.total_price)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    digits = 2 if abs(amount) >= 1 or not amount else 4 if abs(amount) >= 0.001 else 6
    return f"{'-' * (amount < 0)}${abs(amount):.{digits}f}"
