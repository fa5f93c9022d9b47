"""The price list that `board prices update` keeps in the home."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from board.model.prices import Prices
from board.system.config import Config
from board.system.files import FileStamp, stamp_of
from board.system.home import Home


class PriceFile(NamedTuple):
    """One version of the file. Costs that were worked out with another version are out of date."""

    path: str
    stamp: FileStamp

    def read(self) -> bytes:
        return Path(self.path).read_bytes()


def price_file_at(path: Path) -> PriceFile | None:
    stamp = stamp_of(path)
    return PriceFile(str(path), stamp) if stamp else None


def prices_of(home: Home, config: Config) -> Prices:
    return Prices(msgspec.to_builtins(config.prices), price_file_at(home.price_list))
