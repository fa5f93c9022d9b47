"""A price list as plain data. It is read in a few milliseconds, where genai-prices takes 250 ms and 20 MB to load."""

import re
from bisect import bisect_right
from datetime import UTC, date, datetime, time
from typing import Literal, NamedTuple

import msgspec

STANDARD_TIERS = ("", "standard", "default", "auto")


class Rates(NamedTuple):
    """US dollars for a million tokens of each kind, and for a thousand web searches."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    searches: float = 0.0


class NameRule(msgspec.Struct, array_like=True, gc=False):
    """Says which names mean a model or a provider. The kinds are those of the list's published format."""

    kind: Literal["equals", "starts_with", "ends_with", "contains", "regex", "or_", "and_"]
    text: str = ""
    parts: "tuple[NameRule, ...]" = ()

    def matches(self, name: str) -> bool:
        """`name` must be in lower case."""
        match self.kind:
            case "equals":
                return name == self.text.lower()
            case "starts_with":
                return name.startswith(self.text.lower())
            case "ends_with":
                return name.endswith(self.text.lower())
            case "contains":
                return self.text.lower() in name
            case "regex":
                return re.search(self.text, name) is not None
        return (any if self.kind == "or_" else all)(part.matches(name) for part in self.parts)


class Price(msgspec.Struct, array_like=True, gc=False):
    """The rates of one listed price. Each but the first holds from the matching size of input in `steps`."""

    steps: tuple[int, ...]
    rates: tuple[Rates, ...]

    def rates_for(self, all_input: int) -> Rates:
        return self.rates[bisect_right(self.steps, all_input)]


class Schedule(msgspec.Struct, array_like=True, gc=False):
    """A tier's price over time. It changes on the `days`, and each day at the `times`, both in UTC."""

    days: tuple[date, ...]
    times: tuple[time, ...]
    prices: tuple[tuple[Price, ...], ...]
    """A row for each stretch of days, which holds a price for each part of a day."""

    def price_at(self, ts: float) -> Price:
        if not (self.days or self.times):
            return self.prices[0][0]
        moment = datetime.fromtimestamp(ts, UTC)
        return self.prices[bisect_right(self.days, moment.date())][bisect_right(self.times, moment.time())]


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One model of the list."""

    name: str
    rule: NameRule
    window: int | None
    standard: Schedule
    tiers: dict[str, Schedule]
    """The tiers that have prices of their own."""


class Provider(msgspec.Struct, array_like=True, gc=False):
    rule: NameRule
    entries: tuple[Entry, ...]
    resold: tuple[Entry, ...]
    """The entries of other providers, which price the models that this one has no entry for."""


class PriceTable(msgspec.Struct, array_like=True, gc=False):
    providers: tuple[Provider, ...]
    is_downloaded: bool

    def provider_of(self, name: str) -> Provider | None:
        return next((provider for provider in self.providers if provider.rule.matches(name)), None)

    def entry_for(self, name: str) -> Entry | None:
        """A name that ends in a date such as `20251211` is also tried with `2025-12-11`."""
        provider = self.provider_of(name)
        entries = (*provider.entries, *provider.resold) if provider else ()
        spellings = dict.fromkeys((name, re.sub(r"(?<=-)20[0-9]{6}(?![^-:])", _with_dashes, name)))
        return next((entry for spelling in spellings for entry in entries if entry.rule.matches(spelling)), None)


def _with_dashes(digits: re.Match[str]) -> str:
    try:
        return date.fromisoformat(digits[0]).isoformat()
    except ValueError:
        return digits[0]
