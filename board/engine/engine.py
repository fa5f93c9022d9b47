"""Builds the engine's parts for one home. Receivers write through them, and queries read from them."""

import contextlib
import hashlib
import math
import time
from collections.abc import Callable, Sequence

import msgspec

from board import __version__
from board.engine.approvals import Approvals
from board.engine.batches import Batches
from board.engine.feed import FeedReader
from board.engine.ingest import Ingest
from board.engine.loader import Loader
from board.engine.outages import Outages
from board.engine.registry import Registry
from board.engine.search_index import SearchIndex
from board.engine.syncing import Syncer
from board.store.cache import CACHE_VERSION, Cache
from board.store.limit_table import LimitTable
from board.store.owner_marks import OwnerMarks
from board.store.price_file import PriceFiles, prices_of
from board.system.config import Config
from board.system.home import Home
from board.system.workers import WorkerDied, Workers


class Engine:
    """Holds the parts that store and load sessions. The registry is empty until `loader.start` fills it."""

    def __init__(
        self, home: Home, config: Config, clock: Callable[[], float] = time.time, worktree_folders: Sequence[str] = ()
    ) -> None:
        """`worktree_folders` names the folders in which agents keep worktrees, which a project's name must skip."""
        self.home = home
        self.config = config
        price_files = PriceFiles.of(home)
        prices = prices_of(price_files, config)
        cache = Cache(home.cache, self._cache_key(price_files))
        self._prepared_prices: PriceFiles | None = None
        self.workers = Workers()
        self.registry = Registry(
            home, config.masking.masker(), cache, prices, OwnerMarks(home.state), clock, worktree_folders
        )
        self.ingest = Ingest(self.registry, config, price_files)
        self.syncer = Syncer(home.state, self.ingest)
        self.syncer.watch(*self.registry.marks.tables)
        self.limits = LimitTable(self.syncer.table("limits"))
        self.approvals = Approvals(self.registry, self.ingest)
        self.loader = Loader(self.registry, self.workers, self.ingest.build_settings)
        self.outages = Outages(home, self.registry, self.loader)
        self.ingest.on_write_failure = self.outages.note_failure
        self.batches = Batches(self.registry, self.ingest, self.loader, self.workers, config.masking)
        self.index = SearchIndex(home.cache / "search", self.registry, config.masking, self.workers)

    def _cache_key(self, price_files: PriceFiles) -> str:
        depends_on = (CACHE_VERSION, __version__, self.config.masking, price_files.version(), self.config.prices)
        return hashlib.sha256(msgspec.json.encode(depends_on)).hexdigest()

    async def prepare_prices(self) -> None:
        """Has a worker make the price tables if they are missing, so that this process need not load genai-prices."""
        if (files := PriceFiles.of(self.home)) != self._prepared_prices:
            self._prepared_prices = files
            if not files.has_tables():
                with contextlib.suppress(WorkerDied):  # this process then makes them, once it needs a price
                    await self.workers.run(files.prepare_tables)

    def take_new_price_list(self) -> None:
        """Has history priced again if `prepare_prices` found a new download. Call it while no worker is pricing."""
        if (files := self._prepared_prices) and files != self.ingest.price_files:
            self.ingest.price_files = files
            self.registry.ledger.prices = prices_of(files, self.config)
            self.registry.cache.outdate(self._cache_key(files))

    def feed_reader(self, name: str, max_age: float = math.inf) -> FeedReader:
        """A reader that is new to this home starts with every session that is live or active in the last `max_age`
        seconds. No log of an older session is opened."""
        return FeedReader(self.syncer.table(f"feed-{name}"), self.registry, self.loader, max_age)

    def close(self) -> None:
        self.workers.close()
        self.registry.cache.close()
