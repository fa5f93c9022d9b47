"""Prices one model request, offline. docs/cost.md gives the order in which the sources of a price count."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from board.model.price_list import PriceList, ReadTables
from board.model.price_table import STANDARD_TIERS, Rates

_MOST_NAMED = 8
_USUAL_PROPORTIONS = Rates(1, 5, 0.1, 1.25, 2, 0)
"""Stands in for the rates of a model of no known family, where only their proportions matter."""


class Tokens(NamedTuple):
    """The tokens and web searches that one model request, or a sum of them, is billed for."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_1h: int = 0
    """Part of cache_write."""
    searches: int = 0

    def cost_at(self, rates: Rates) -> float:
        hour_tokens = min(self.cache_write_1h, self.cache_write)
        return (
            self.input * rates.input
            + self.output * rates.output
            + self.cache_read * rates.cache_read
            + (self.cache_write - hour_tokens) * rates.cache_write
            + hour_tokens * rates.cache_write_1h
        ) / 1e6 + self.searches * rates.searches / 1e3


class Prices:
    """The owner's rates, and the list prices."""

    def __init__(self, own_rates: Mapping[str, Mapping[str, float]], read_tables: ReadTables) -> None:
        self._own_rates = own_rates
        self.price_list = PriceList(read_tables)

    def cost(self, model: str, tokens: Tokens, ts: float, requests: int = 1, tier: str = "") -> float | None:
        """The cost in US dollars, or None for a model with no price, not even its family's.

        Where `tokens` sums several requests, their average size chooses the rates, so that many short requests are not
        priced as one long one.
        """
        if self._own_rates and (own := self.own_rates(model, ts)):
            return tokens.cost_at(own)
        listed = self.price_list.find(model)
        if listed is None:
            return None
        rates = listed.rates(ts, (tokens.input + tokens.cache_read + tokens.cache_write) // requests, tier)
        return tokens.cost_at(rates)

    def is_exact(self, model: str, tier: str = "") -> bool:
        """Whether the owner or the list has a price for this very model, and the list for its tier too."""
        if self._own_rates and self._owner_entry(model):
            return True
        listed = self.price_list.find(model)
        return listed is not None and listed.is_exact and (tier in STANDARD_TIERS or tier in listed.tiers)

    def _owner_entry(self, model: str) -> Mapping[str, float] | None:
        return self._own_rates.get(model) or self._own_rates.get(model.rpartition("/")[2])

    def own_rates(self, model: str, ts: float) -> Rates | None:
        """A cache rate that the owner left out is to `input` as it is in the list price of the model or its family."""
        own = self._owner_entry(model)
        if not own:
            return None
        fresh = read = write = hour_write = own["input"]
        if not ("cacheRead" in own and "cacheWrite" in own) and (listed := self.price_list.find(model)):
            rates = listed.rates(ts)
            if rates.input:
                read, write, hour_write = (fresh * rate / rates.input for rate in rates[2:5])
        hour_write = own.get("cacheWrite1h", own.get("cacheWrite", hour_write))
        return Rates(fresh, own["output"], own.get("cacheRead", read), own.get("cacheWrite", write), hour_write)

    def share_of(self, model: str, part: Tokens, whole: Tokens, ts: float) -> float | None:
        """The fraction of the cost of `whole` that falls to `part`. None where `whole` costs nothing."""
        listed = self.price_list.find(model)
        rates = listed.rates(ts) if listed else _USUAL_PROPORTIONS
        return part.cost_at(rates) / size if (size := whole.cost_at(rates)) else None


def price_gaps(unpriced: Sequence[str], approximate: Sequence[str]) -> list[str]:
    """Sentences that name the models with no price, and those with an approximate one."""
    gaps = [("No price is known for {}.", unpriced), ("The cost of {} is approximate (≈).", approximate)]
    return [sentence.format(_first_names(models)) for sentence, models in gaps if models]


def _first_names(models: Sequence[str]) -> str:
    more = len(models) - _MOST_NAMED
    return ", ".join(model[:80] for model in models[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def how_to_set_a_price(model: str) -> str:
    table = f"[prices.{json.dumps(model[:200], ensure_ascii=False)}]"
    return f"Run `board prices update`, or set input and output under {table} in config.toml and restart the board."
