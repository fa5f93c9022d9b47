"""Prices one model request offline: at the owner's own rates if set, else at genai-prices' list prices."""

import re
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

RATE_NAMES = ("input", "output", "cacheRead", "cacheWrite", "cacheWrite1h")

_LIBRARY_NAMES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_BEDROCK_WRAPPING = re.compile(r"^(?:[a-z]{2,6}\.)?anthropic\.|-v\d+(?::\d+)?$")
_MOST_MODELS = 1000


class Tokens(NamedTuple):
    """The token counts of one model request."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    """Part of cache_write."""


class _Tier(NamedTuple):
    """The rates of one listed price, and the sizes of input for which they hold."""

    price: object
    inputs: range
    rates: list[float | None]


class Prices:
    """The owner's rates, and the list prices that have been looked up so far."""

    def __init__(self, own_rates: Mapping[str, Mapping[str, float]]) -> None:
        self.own_rates = own_rates
        self._listed: dict[str, ModelInfo | None] = {}
        self._latest = _Tier(None, range(0), [])

    def cost(self, model: str, tokens: Tokens, ts: float, requests: int = 1) -> float | None:
        """The cost in US dollars, or None for a model with no known price.

        Where `tokens` sums several requests, their average size chooses the price tier, so that many short requests are
        not priced as one long one.
        """
        rates = self._rates(model, (tokens.input + tokens.cache_read + tokens.cache_write) // requests, ts)
        if rates is None:
            return None
        fresh, output, read, write, hour_write = rates
        # A missing rate falls back: one-hour cache writes to cache writes, and cache reads and writes to input.
        fresh = fresh or 0.0
        write = fresh if write is None else write
        hour_tokens = min(tokens.cache_write_1h, tokens.cache_write)
        return (
            tokens.input * fresh
            + tokens.output * (output or 0.0)
            + tokens.cache_read * (fresh if read is None else read)
            + (tokens.cache_write - hour_tokens) * write
            + hour_tokens * (write if hour_write is None else hour_write)
        ) / 1e6

    def _rates(self, model: str, all_input: int, ts: float) -> list[float | None] | None:
        own = self.own_rates.get(model) or self.own_rates.get(model.rpartition("/")[2])
        if own:
            return [own.get(name) for name in RATE_NAMES]
        if model not in self._listed:
            if len(self._listed) >= _MOST_MODELS:
                self._listed.clear()
            self._listed[model] = _look_up(model)
        listed = self._listed[model]
        if listed is None:
            return None
        # The library's own calculation takes 190 µs a request, which would triple an import.
        price = listed.get_prices(datetime.fromtimestamp(ts, UTC))
        if price is not self._latest.price or all_input not in self._latest.inputs:
            self._latest = _tier_of(price, all_input)
        return self._latest.rates


def _tier_of(price: object, all_input: int) -> _Tier:
    parts = [vars(price).get(name) for name in _LIBRARY_NAMES]
    edges = [tier.start + 1 for part in parts for tier in getattr(part, "tiers", ())]
    start = max((edge for edge in edges if edge <= all_input), default=0)
    stop = min((edge for edge in edges if edge > all_input), default=sys.maxsize)
    return _Tier(price, range(start, stop), [_rate_at(part, all_input) for part in parts])


def _rate_at(price: Any, all_input: int) -> float | None:
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    reached = [tier.price for tier in price.tiers if all_input > tier.start]
    return float(reached[-1] if reached else price.base)


def load_price_list() -> None:
    """Loads the price list, which takes 200 ms. Call it early in a thread, so that no request has to wait for it."""
    _look_up("claude-opus-4-8")


def _look_up(model: str) -> "ModelInfo | None":
    import genai_prices  # takes 200 ms, so only once there is something to price

    bare = _BEDROCK_WRAPPING.sub("", model.rpartition("/")[2]).replace("@", "-")
    for name in dict.fromkeys((model, bare)):
        try:
            return genai_prices.calc_price(genai_prices.Usage(input_tokens=1), name[:200]).model
        except LookupError:
            continue
    return None
