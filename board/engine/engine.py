"""Builds the engine's parts for one home. Receivers write through them, and queries read from them."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from zlib import crc32

import msgspec

from board import __version__
from board.engine.approvals import Approvals
from board.engine.feed import FeedReader
from board.engine.ingest import Ingest
from board.engine.loader import Loader
from board.engine.registry import Registry
from board.engine.search_index import SearchIndex
from board.engine.syncing import Syncer
from board.model.prices import Prices
from board.store.cache import CACHE_VERSION, Cache
from board.store.limit_table import LimitTable
from board.store.owner_marks import OwnerMarks
from board.store.price_file import price_file_at, prices_of
from board.system.config import Config
from board.system.home import Home
from board.system.workers import Workers


class Engine:
    """Holds the parts that store and load sessions. The registry is empty until `loader.start` fills it."""

    def __init__(
        self, home: Home, config: Config, clock: Callable[[], float] = time.time, worktree_folders: Sequence[str] = ()
    ) -> None:
        """`worktree_folders` names the folders in which agents keep worktrees, which a project's name must skip."""
        self.home = home
        self.config = config
        prices = prices_of(home, config)
        cache = Cache(home.cache, self._cache_key(prices))
        self.workers = Workers()
        self.registry = Registry(
            home, config.masking.masker(), cache, prices, OwnerMarks(home.state), clock, worktree_folders
        )
        self.limits = LimitTable(home.state)
        self.ingest = Ingest(self.registry, config)
        self.syncer = Syncer(home.state, self.ingest)
        self.approvals = Approvals(self.registry, self.ingest)
        self.loader = Loader(self.registry, self.workers, self.ingest.build_settings)
        self.index = SearchIndex(home.cache / "search", self.registry, config.masking, self.workers)

    def _cache_key(self, prices: Prices) -> str:
        downloaded = prices.download and prices.download.stamp
        price_sources = (_price_list_checksum(), downloaded, self.config.prices)
        depends_on = (CACHE_VERSION, __version__, self.config.masking, price_sources)
        return hashlib.sha256(msgspec.json.encode(depends_on)).hexdigest()

    def take_new_price_list(self) -> None:
        """Has history priced again if the downloaded list has changed. Call it while no worker is pricing."""
        ledger = self.registry.ledger
        if price_file_at(self.home.price_list) != ledger.prices.download:
            ledger.prices = prices_of(self.home, self.config)
            self.registry.cache.outdate(self._cache_key(ledger.prices))

    def feed_reader(self, name: str, max_age: float = math.inf) -> FeedReader:
        """A reader that is new to this home starts with every session that is live or active in the last `max_age`
        seconds. No log of an older session is opened."""
        return FeedReader(name, self.home.state, self.registry, self.loader, max_age)

    def close(self) -> None:
        self.workers.close()
        self.registry.cache.close()


def _price_list_checksum() -> int:
    """Changes when genai-prices does. Asking `importlib.metadata` for its version would add 20 ms to every start."""
    package = find_spec("genai_prices")
    assert package and package.origin
    return crc32(b"".join(path.read_bytes() for path in sorted(Path(package.origin).parent.glob("*.py"))))
