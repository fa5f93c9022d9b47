"""The price list that `board prices update` keeps in the home, and the cached tables that spare loading any list."""

import contextlib
import functools
import logging
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec

from board import __version__
from board.model.price_table import PriceTable
from board.model.prices import Prices
from board.store.cache import CACHE_VERSION
from board.system.config import Config
from board.system.files import FileStamp, locked, open_private, stamp_of, write_whole
from board.system.home import Home

logger = logging.getLogger(__name__)


class PriceFiles(NamedTuple):
    """Where list prices come from. Costs that were worked out with another version of the download are out of date."""

    download: Path
    download_stamp: FileStamp | None
    tables: Path

    @classmethod
    def of(cls, home: Home) -> "PriceFiles":
        return cls(home.price_list, stamp_of(home.price_list), home.cache / "prices.msgpack")

    def version(self) -> str:
        return f"{CACHE_VERSION} {__version__} {_library_checksum()} {self.download_stamp}"

    def read_tables(self) -> list[PriceTable]:
        """If the cached tables are missing or out of date, this process loads genai-prices and makes them."""
        saved = self._saved()
        return self._make_tables() if saved is None else msgspec.msgpack.decode(saved, type=list[PriceTable])

    def has_tables(self) -> bool:
        return self._saved() is not None

    def prepare_tables(self) -> None:
        """For a worker. It makes the tables if they are missing, or waits for the worker that is making them."""
        with contextlib.suppress(OSError), locked(self.tables.with_suffix(".lock")):
            if not self.has_tables():
                self._make_tables()

    def _first_line(self, data: bytes) -> bytes:
        return f"{self.version()} {crc32(data)}".encode()

    def _saved(self) -> bytes | None:
        with contextlib.suppress(OSError), open(self.tables, "rb", opener=open_private) as file:
            first_line, _, data = file.read().partition(b"\n")
            if first_line == self._first_line(data):
                return data
        return None

    def _make_tables(self) -> list[PriceTable]:
        from board.model.price_library import built_in_table, parse_list, table_of

        tables = [built_in_table()]
        if self.download_stamp:
            try:
                tables.insert(0, table_of(parse_list(self.download.read_bytes()), is_downloaded=True))
            except (OSError, ValueError) as error:
                logger.warning("the downloaded price list is not used: %s", error)
                if isinstance(error, OSError):
                    return tables  # they are not saved, since the download may become readable with the same stamp
        data = msgspec.msgpack.encode(tables)
        with contextlib.suppress(OSError):
            write_whole(self.tables, self._first_line(data) + b"\n" + data)
        return tables


@functools.cache
def _library_checksum() -> int:
    """Changes when genai-prices does. Asking `importlib.metadata` for its version would add 20 ms to every start."""
    package = find_spec("genai_prices")
    assert package and package.origin
    checksum = 0
    for path in sorted(Path(package.origin).parent.glob("*.py")):
        checksum = crc32(path.read_bytes(), checksum)
    return checksum


def prices_of(files: PriceFiles, config: Config) -> Prices:
    return Prices(msgspec.to_builtins(config.prices), files.read_tables)
