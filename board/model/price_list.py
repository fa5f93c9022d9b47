"""Finds a model's list price in the price tables, or else the price of an earlier model of its family."""

import functools
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from board.model.price_table import Entry, PriceTable, Rates

_WRAPPING = r"^(?:[a-z]{2,6}\.)?anthropic\.|-v\d+(?::\d+)?$|\[\w{1,4}\]$"
"""What Bedrock puts around a model's name, and a mark of the context's size such as `[1m]`."""
_SNAPSHOT_MARK = r"-(?:\d{8}|\d{4}-\d\d-\d\d|latest|(?:preview|exp)(?:-\d\d-\d{2,4})?)(?=-|$)"
# The list has dropped the fast mode that these models once had. Its last day is not known exactly.
_FORMERLY_FAST = ("claude-opus-4-6", "claude-opus-4-7")
_FORMERLY_FAST_FACTOR = 6
_FORMERLY_FAST_UNTIL = datetime(2026, 8, 1, tzinfo=UTC).timestamp()
_LONGEST_NAME = 200
_MOST_MODELS = 1000

ReadTables = Callable[[], Sequence[PriceTable]]
"""Gives the table of the downloaded list, if there is one, and behind it that of the built-in list."""


class ListedModel:
    """One entry of the list, as the price of a model that is either that entry or a later one of its family."""

    def __init__(self, entry: Entry, *, is_exact: bool, is_downloaded: bool) -> None:
        self.name = entry.name
        self.is_exact = is_exact
        self.is_downloaded = is_downloaded
        self.window = entry.window if is_exact else None
        self.tiers = entry.tiers
        self._standard = entry.standard

    def rates(self, ts: float, all_input: int = 0, tier: str = "") -> Rates:
        """A tier that the list has no price for gets the standard rates."""
        rates = self.tiers.get(tier, self._standard).price_at(ts).rates_for(all_input)
        if tier == "fast" and self.name in _FORMERLY_FAST and tier not in self.tiers and ts < _FORMERLY_FAST_UNTIL:
            return Rates._make((*(rate * _FORMERLY_FAST_FACTOR for rate in rates[:5]), rates.searches))
        return rates


class PriceList:
    """The list prices. The tables are read only once there is something to price."""

    def __init__(self, read_tables: ReadTables) -> None:
        self._tables = functools.cache(read_tables)
        self._found: dict[str, ListedModel | None] = {}

    def find(self, model: str) -> ListedModel | None:
        if model not in self._found:
            if len(self._found) >= _MOST_MODELS:
                self._found.clear()
            self._found[model] = self._look_up(model[:_LONGEST_NAME].lower())
        return self._found[model]

    def _look_up(self, model: str) -> ListedModel | None:
        bare = re.sub(_WRAPPING, "", model.rpartition("/")[2]).replace("@", "-")
        for table in self._tables():
            for name in dict.fromkeys((model, bare)):
                if entry := _entry_for(table, name):
                    return ListedModel(entry, is_exact=True, is_downloaded=table.is_downloaded)
        family, version = _family_and_version(bare)
        earlier = [
            (listed_version, table.is_downloaded, entry)
            for table in self._tables()
            if (provider := table.provider_of(bare))
            for entry in provider.entries
            for listed_family, listed_version in [_family_and_version(entry.name)]
            if listed_family == family and listed_version and listed_version <= version
        ]
        if not earlier:
            return None
        _, is_downloaded, entry = max(earlier, key=lambda found: found[:2])
        return ListedModel(entry, is_exact=False, is_downloaded=is_downloaded)


def _entry_for(table: PriceTable, name: str) -> Entry | None:
    entry = table.entry_for(name)
    if entry is None:
        return None
    # Some entries match any name that starts like theirs, which takes version 4.10 for 4.1.
    rest = name.removeprefix(entry.name)
    return None if rest != name and entry.name[-1:].isdigit() and rest[:1].isdigit() else entry


def _family_and_version(name: str) -> tuple[list[str], list[int]]:
    """A model's family is the words of its name, and its version is the numbers, wherever they stand."""
    parts = re.findall(r"[a-z]+|\d+(?:[a-z]+)?", re.sub(_SNAPSHOT_MARK, "", name.lower()))
    return [part for part in parts if not part.isdecimal()], [int(part) for part in parts if part.isdecimal()]
