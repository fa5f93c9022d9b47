"""Finds a model's list price in genai-prices' data, or else the price of an earlier model of its family."""

import functools
import json
import logging
import re
import sys
from collections.abc import Hashable
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

logger = logging.getLogger(__name__)

_LIBRARY_NAMES = (
    *("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"),
    "web_searches_kcount",
)
_TIER_CONDITIONS = ("speed", "service_tier", "processing")
"""What the providers call a tier, in the conditions of the library's price variants."""
STANDARD_TIERS = ("", "standard", "default", "auto")
_WRAPPING = re.compile(r"^(?:[a-z]{2,6}\.)?anthropic\.|-v\d+(?::\d+)?$|\[\w{1,4}\]$")
"""What Bedrock puts around a model's name, and a mark of the context's size such as `[1m]`."""
_SNAPSHOT_MARK = re.compile(r"-(?:\d{8}|\d{4}-\d\d-\d\d|latest|(?:preview|exp)(?:-\d\d-\d{2,4})?)(?=-|$)")
# The list has dropped the fast mode that these models once had. Its last day is not known exactly.
_FORMERLY_FAST = ("claude-opus-4-6", "claude-opus-4-7")
_FORMERLY_FAST_FACTOR = 6
_FORMERLY_FAST_UNTIL = datetime(2026, 8, 1, tzinfo=UTC)
_LONGEST_NAME = 200
_MOST_MODELS = 1000


class Rates(NamedTuple):
    """US dollars for a million tokens of each kind, and for a thousand web searches."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    searches: float = 0.0


class Download(Hashable, Protocol):
    """A list that `board prices update` fetched."""

    @property
    def stamp(self) -> tuple[int, ...]: ...

    def read(self) -> bytes: ...


class _Band(NamedTuple):
    """The rates of one listed price, and the sizes of input for which they hold."""

    inputs: range
    rates: Rates


class ListedModel:
    """One entry of the list, as the price of a model that is either that entry or a later one of its family."""

    def __init__(self, info: "ModelInfo", *, is_exact: bool, is_downloaded: bool) -> None:
        self.name = info.id
        self.is_exact = is_exact
        self.is_downloaded = is_downloaded
        self.window = info.context_window if is_exact else None
        self._info = info
        self._latest: tuple[object, _Band] | None = None
        self.tiers: dict[str, tuple[dict[str, str], date]] = {}
        """Each tier that has a price of its own, with its condition and the first day for which the list has it."""
        for variant in info.price_variants or ():
            for condition, tier in variant.when.items():
                if condition in _TIER_CONDITIONS and len(variant.when) == 1 and tier not in STANDARD_TIERS:
                    start = getattr(variant.constraint, "start_date", date.min)
                    self.tiers[tier] = (variant.when, min(start, self.tiers.get(tier, ({}, date.max))[1]))

    def rates(self, ts: float, all_input: int = 0, tier: str = "") -> Rates:
        """A tier that the list has no price for gets the standard rates."""
        moment = datetime.fromtimestamp(ts, UTC)
        if tier in self.tiers:
            # The list dates a tier from the day on which it was recorded, and the tier may have been sold before.
            condition, start = self.tiers[tier]
            price = self._info.get_prices(max(moment, datetime.combine(start, time(), UTC)), condition)
        else:
            price = self._info.get_prices(moment)
        # The library's own calculation takes 190 µs a request, which would triple an import.
        if not (self._latest and price is self._latest[0] and all_input in self._latest[1].inputs):
            self._latest = (price, _band_of(price, all_input))
        rates = self._latest[1].rates
        if tier == "fast" and self.name in _FORMERLY_FAST and tier not in self.tiers and moment < _FORMERLY_FAST_UNTIL:
            return Rates._make((*(rate * _FORMERLY_FAST_FACTOR for rate in rates[:5]), rates.searches))
        return rates


def _band_of(price: object, all_input: int) -> _Band:
    parts = [vars(price).get(name) for name in _LIBRARY_NAMES]
    edges = [step.start + 1 for part in parts for step in getattr(part, "tiers", ())]
    start = max((edge for edge in edges if edge <= all_input), default=0)
    stop = min((edge for edge in edges if edge > all_input), default=sys.maxsize)
    fresh, output, read, write, hour_write, searches = (_rate_at(part, all_input) for part in parts)
    # A missing rate falls back: one-hour cache writes to cache writes, and cache reads and writes to input.
    fresh = fresh or 0.0
    read, write = fresh if read is None else read, fresh if write is None else write
    rates = Rates(fresh, output or 0.0, read, write, write if hour_write is None else hour_write, searches or 0.0)
    return _Band(range(start, stop), rates)


def _rate_at(price: Any, all_input: int) -> float | None:
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    reached = [step.price for step in price.tiers if all_input > step.start]
    return float(reached[-1] if reached else price.base)


class PriceList:
    """The downloaded list, if there is one, and behind it the list that came with genai-prices."""

    def __init__(self, download: Download | None = None) -> None:
        self._download = download
        self._found: dict[str, ListedModel | None] = {}

    def find(self, model: str) -> ListedModel | None:
        if model not in self._found:
            if len(self._found) >= _MOST_MODELS:
                self._found.clear()
            self._found[model] = self._look_up(model[:_LONGEST_NAME].lower())
        return self._found[model]

    @functools.cached_property
    def _snapshots(self) -> "list[DataSnapshot]":
        from genai_prices.data_snapshot import get_snapshot  # takes 200 ms, so only once there is something to price

        try:
            return [parse_list(self._download.read()), get_snapshot()] if self._download else [get_snapshot()]
        except (OSError, ValueError) as error:
            logger.warning("the downloaded price list is not used: %s", error)
            return [get_snapshot()]

    def _look_up(self, model: str) -> ListedModel | None:
        bare = _WRAPPING.sub("", model.rpartition("/")[2]).replace("@", "-")
        for snapshot in self._snapshots:
            for name in dict.fromkeys((model, bare)):
                if info := _entry_for(snapshot, name):
                    return ListedModel(info, is_exact=True, is_downloaded=snapshot.from_auto_update)
        family, version = _family_and_version(bare)
        earlier = [
            (listed_version, snapshot.from_auto_update, info)
            for snapshot in self._snapshots
            for info in _entries_of_provider(snapshot, bare)
            for listed_family, listed_version in [_family_and_version(info.id)]
            if listed_family == family and listed_version and listed_version <= version
        ]
        if not earlier:
            return None
        _, is_downloaded, info = max(earlier, key=lambda found: found[:2])
        return ListedModel(info, is_exact=False, is_downloaded=is_downloaded)


def _entry_for(snapshot: "DataSnapshot", name: str) -> "ModelInfo | None":
    try:
        _, info = snapshot.find_provider_model(name, None, None, None)
    except LookupError:
        return None
    # Some entries match any name that starts like theirs, which takes version 4.10 for 4.1.
    rest = name.removeprefix(info.id)
    return None if rest != name and info.id[-1:].isdigit() and rest[:1].isdigit() else info


def _entries_of_provider(snapshot: "DataSnapshot", name: str) -> "list[ModelInfo]":
    try:
        return snapshot.find_provider(name, None, None).models
    except LookupError:
        return []


def _family_and_version(name: str) -> tuple[list[str], list[int]]:
    """A model's family is the words of its name, and its version is the numbers, wherever they stand."""
    parts = re.findall(r"[a-z]+|\d+(?:[a-z]+)?", _SNAPSHOT_MARK.sub("", name.lower()))
    return [part for part in parts if not part.isdecimal()], [int(part) for part in parts if part.isdecimal()]


def parse_list(data: bytes) -> "DataSnapshot":
    """Reads a list in the form in which genai-prices publishes it. Raises ValueError, saying what is wrong."""
    from genai_prices.data_snapshot import DataSnapshot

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
    return DataSnapshot(providers, from_auto_update=True)


def _check(info: "ModelInfo") -> None:
    info.is_match("")  # compiles its regular expressions
    info.get_prices(datetime.now(UTC))
    dated = [conditional.prices for conditional in info.prices] if isinstance(info.prices, list) else [info.prices]
    for price in (*dated, *(variant.prices for variant in info.price_variants or ())):
        band = _band_of(price, 0)
        while all(0 <= rate < float("inf") for rate in band.rates):
            if band.inputs.stop == sys.maxsize:
                break
            band = _band_of(price, band.inputs.stop)
        else:
            raise ValueError(f"{info.id} has a rate that is negative or no number")
