"""Turns genai-prices' data into price tables. Only this module imports that library, and the daemon avoids both."""

import dataclasses
import functools
import json
from datetime import UTC, date, datetime, time
from typing import Any

from genai_prices import types as library
from genai_prices.data_snapshot import get_snapshot

from board.model.price_table import STANDARD_TIERS, Entry, NameRule, Price, PriceTable, Provider, Rates, Schedule

_RATE_NAMES = (
    *("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"),
    "web_searches_kcount",
)
_TIER_CONDITIONS = ("speed", "service_tier", "processing")
"""What the providers call a tier, in the conditions of the library's price variants."""


@functools.cache
def built_in_table() -> PriceTable:
    return table_of(get_snapshot().providers, is_downloaded=False)


def table_of(providers: list[library.Provider], *, is_downloaded: bool) -> PriceTable:
    """Leaves out the providers that cannot be told from a model's name."""
    first_with_id = {provider.id: provider for provider in reversed(providers)}
    converted = []
    for provider in providers:
        if provider.model_match:
            others = [first_with_id[name] for name in provider.fallback_model_providers or () if name in first_with_id]
            resold = tuple(_entry(info) for other in others for info in other.models)
            converted.append(Provider(_rule(provider.model_match), tuple(map(_entry, provider.models)), resold))
    return PriceTable(tuple(converted), is_downloaded)


def parse_list(data: bytes) -> list[library.Provider]:
    """Reads a list in the form in which genai-prices publishes it. Raises ValueError, saying what is wrong."""
    try:
        # The library's public reader only takes a URL, and does not hand over what it fetched.
        from genai_prices.types import _providers_from_raw
        from genai_prices.units import UnitRegistry

        document = json.loads(data)
        if type(document) is dict:
            providers = _providers_from_raw(document["providers"], UnitRegistry(document["units"]))
        else:
            providers = _providers_from_raw(document)
        models = [info for provider in providers for info in provider.models]
        for provider in providers:
            if provider.model_match:
                provider.model_match.is_match("")
        for info in models:
            _check(info)
    except Exception as error:  # the library raises many types, and a bad list must never stop the pricing
        reason = " ".join(str(error).split())[:200]
        raise ValueError(f"it is not a price list that genai-prices can read ({reason})") from None
    if not models:
        raise ValueError("it lists no model")
    return providers


def _check(info: library.ModelInfo) -> None:
    info.is_match("")  # compiles its regular expressions
    _entry(info)
    dated = [conditional.prices for conditional in info.prices] if isinstance(info.prices, list) else [info.prices]
    for price in (*dated, *(variant.prices for variant in info.price_variants or ())):
        if not all(0 <= rate < float("inf") for rates in _price(price).rates for rate in rates):
            raise ValueError(f"{info.id} has a rate that is negative or no number")


def _rule(clause: library.MatchLogic) -> NameRule:
    """A clause has a single field, whose name is the clause's kind."""
    kind: Any = dataclasses.fields(clause)[0].name
    value = getattr(clause, kind)
    return NameRule(kind, value) if type(value) is str else NameRule(kind, parts=tuple(map(_rule, value)))


def _entry(info: library.ModelInfo) -> Entry:
    tiers: dict[str, tuple[dict[str, str], date]] = {}
    for variant in info.price_variants or ():
        for condition, tier in variant.when.items():
            if condition in _TIER_CONDITIONS and len(variant.when) == 1 and tier not in STANDARD_TIERS:
                start = getattr(variant.constraint, "start_date", date.min)
                tiers[tier] = (variant.when, min(start, tiers.get(tier, ({}, date.max))[1]))
    schedules = {tier: _schedule(info, condition, start) for tier, (condition, start) in tiers.items()}
    return Entry(info.id, _rule(info.match), info.context_window, _schedule(info), schedules)


def _schedule(info: library.ModelInfo, condition: dict[str, str] | None = None, start: date = date.min) -> Schedule:
    """Asks the library for the price at each moment at which it can change.

    The list dates a tier from the day on which it was recorded, and the tier may have been sold before. So the price
    of the day `start` also holds for all earlier days.
    """
    dated = [*(info.prices if isinstance(info.prices, list) else ()), *(info.price_variants or () if condition else ())]
    days: set[date] = set()
    times: set[time] = set()
    for constraint in (one.constraint for one in dated):
        if isinstance(constraint, library.StartDateConstraint):
            days.add(constraint.start_date)
        elif constraint:
            times |= {_in_utc(constraint.start_time), _in_utc(constraint.end_time)}
    earliest = datetime.combine(start, time(), UTC)

    def price_from(day: date, moment: time) -> Price:
        return _price(info.get_prices(max(earliest, datetime.combine(day, moment, UTC)), condition))

    rows = (tuple(price_from(day, one) for one in (time(), *sorted(times))) for day in (date.min, *sorted(days)))
    return Schedule(tuple(sorted(days)), tuple(sorted(times)), tuple(rows))


def _in_utc(moment: time) -> time:
    return datetime.combine(date(1970, 1, 1), moment).astimezone(UTC).time() if moment.tzinfo else moment


def _price(price: library.ModelPrice) -> Price:
    parts = [vars(price).get(name) for name in _RATE_NAMES]
    steps = sorted({step.start + 1 for part in parts for step in getattr(part, "tiers", ())})
    return Price(tuple(steps), tuple(_rates(parts, all_input) for all_input in (0, *steps)))


def _rates(parts: list[Any], all_input: int) -> Rates:
    fresh, output, read, write, hour_write, searches = (_rate_at(part, all_input) for part in parts)
    # A missing rate falls back: one-hour cache writes to cache writes, and cache reads and writes to input.
    fresh = fresh or 0.0
    read, write = fresh if read is None else read, fresh if write is None else write
    return Rates(fresh, output or 0.0, read, write, write if hour_write is None else hour_write, searches or 0.0)


def _rate_at(price: Any, all_input: int) -> float | None:
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    reached = [step.price for step in price.tiers if all_input > step.start]
    return float(reached[-1] if reached else price.base)
