"""Builds the board's parts for one home, and runs the work that goes on behind the requests."""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from importlib import metadata

import msgspec

from board import __version__
from board.access.callers import Access
from board.approvals import Approvals
from board.beat import next_beat
from board.config import Config, Retention
from board.core.prices import Prices
from board.core.text import counted
from board.driven.sessions import DrivenSessions
from board.home import Home
from board.ingest import Ingest, NotStored
from board.loader import Loader
from board.registry import Registry
from board.search.index import Index
from board.sources.catalog import SOURCES
from board.sources.follower import Follower, Progress
from board.sources.hermes.follower import HermesFollower
from board.sources.hooks import Hooks
from board.sources.processes import Processes
from board.sources.spool import Spool
from board.store.cache import CACHE_VERSION, Cache
from board.store.files import sync_to_disk
from board.store.marks import OwnerMarks
from board.upkeep.forgetting import Forgetter

logger = logging.getLogger(__name__)

_LOAD_BEFORE_SERVING_SECONDS = 2.0
_HEAD_START_SECONDS = 0.02
"""For the requests that came during the start, over the first sweeps."""
_SAVE_AT_EXIT_SECONDS = 0.5
_CHECKPOINT_SECONDS = 5.0
_RETENTION_SECONDS = 3600.0


@dataclass(frozen=True)
class Options:
    follow: bool = True
    fsync_always: bool = False
    max_age_days: float | None = None
    require_token: bool = False


def open_registry(home: Home, config: Config, clock: Callable[[], float] = time.time) -> Registry:
    """An empty registry on the home's cache. A Loader fills it."""
    depends_on = (CACHE_VERSION, __version__, metadata.version("genai-prices"), config.masking, config.prices)
    cache = Cache(home.cache, hashlib.sha256(msgspec.json.encode(depends_on)).hexdigest())
    prices = Prices(msgspec.to_builtins(config.prices))
    return Registry(home.sessions, config.masking.masker(), cache, prices, OwnerMarks(home.state), clock)


class Daemon:
    def __init__(self, home: Home, config: Config, options: Options) -> None:
        self.home = home
        self.config = config
        self.options = options
        self.access = Access(home)
        self.registry = open_registry(home, config)
        self.ingest = Ingest(self.registry)
        self.approvals = Approvals(self.registry, self.ingest)
        self.loader = Loader(self.registry)
        self.index = Index(home.cache / "search", self.registry, config.masking)
        self.hooks = Hooks(SOURCES, self.registry, self.ingest)
        self.spool = Spool(home.spool, self.hooks, self.ingest)
        followed = SOURCES if options.follow else ()
        max_age_days = options.max_age_days or config.follow.max_age_days
        self.follower = Follower(followed, home, config, self.ingest, max_age_days)
        self.hermes = HermesFollower(home, config, self.registry, self.ingest, max_age_days, options.follow)
        self.processes = Processes(followed, self.registry, self.ingest, lambda: self.has_read_all)
        self.driven = DrivenSessions(home, config, self.registry, self.ingest, self.approvals, self.access.tokens)
        self.forgetter = Forgetter(home, self.registry, self.index, self.spool, self.driven)
        self._syncing = asyncio.Lock()

    @property
    def caught_up(self) -> bool:
        return self.has_read_all and self.index.caught_up

    @property
    def has_all_history(self) -> bool:
        """Also true for a command, which has no spool or transcripts to wait for."""
        return self.loader.caught_up and self.follower.caught_up and self.hermes.caught_up

    @property
    def is_all_searchable(self) -> bool:
        return self.has_all_history and self.index.caught_up

    @property
    def has_read_all(self) -> bool:
        return self.has_all_history and self.spool.caught_up

    @property
    def progress(self) -> Progress | None:
        """Of the import, while one runs."""
        return self.follower.progress or self.hermes.progress

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.loader.start(_LOAD_BEFORE_SERVING_SECONDS)
        self.forgetter.delete_unfinished()
        self.driven.take_up()
        jobs: list[tuple[Callable[[], Awaitable[None]], float]] = [
            (self.loader.run, 1.0),
            (self.loader.checkpoint, _CHECKPOINT_SECONDS),
            (self.registry.cache.write_back, 1.0),
            (self.sync, 1.0),
            (self._tick, 1.0),
            (self.spool.drain, 0.5),
            (self.processes.look, 0.5),
            (self.driven.tidy, 1.0),
            (self.index.keep_up, 0.5),
            *((job, 1.0) for job in (*self.follower.jobs(), *self.hermes.jobs())),
            (self._retain, _RETENTION_SECONDS),
        ]
        tasks = [asyncio.create_task(_repeat(job, pause)) for job, pause in jobs]
        try:
            yield
        finally:
            self.loader.watch.stop()
            self.follower.stop()
            self.hermes.stop()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.driven.stop()
            await self.index.close()
            await self.loader.checkpoint(time.monotonic() + _SAVE_AT_EXIT_SECONDS)
            with contextlib.suppress(NotStored):
                await self.sync()
            self.registry.cache.close()

    async def sync(self) -> None:
        """Returns once all that was written before the call is on the disk itself."""
        async with self._syncing:
            paths, self.ingest.unsynced = self.ingest.unsynced, set()
            cursors, hermes_cursors = self.follower.moved_cursors(), self.hermes.moved_cursors()
            try:
                if paths:
                    await asyncio.to_thread(sync_to_disk, paths)
            except BaseException as error:
                self.ingest.unsynced |= paths
                if isinstance(error, OSError):
                    raise NotStored(f"was written, but could not be synced to disk ({error.strerror})") from None
                raise
            self.follower.save_cursors(cursors)
            self.hermes.save_cursors(hermes_cursors)

    async def _retain(self) -> None:
        await self.forgetter.finish()
        if self.config.retention == Retention():
            return
        while not self.has_read_all:
            await asyncio.sleep(0.2)
        if chosen := await self.forgetter.prune(self.config.retention):
            forgotten = sum(family.sessions for family in chosen)
            logger.info("Forgot %s, as [retention] in config.toml asks.", counted(forgotten, "session"))

    async def _tick(self) -> None:
        self.registry.ledger.settle()
        self.ingest.stand_ins.expire()
        self.registry.tick()


async def _repeat(job: Callable[[], Awaitable[None]], pause: float) -> None:
    """A job that fails is reported once for each kind of failure, and tried again. The others go on."""
    await asyncio.sleep(_HEAD_START_SECONDS)
    last_failure = None
    while True:
        try:
            await job()
            last_failure = None
        except Exception as error:
            if repr(error) != last_failure:
                logger.error(
                    "%s: %s",
                    getattr(job, "__qualname__", "a background job"),
                    error,
                    exc_info=not isinstance(error, NotStored),
                )
            last_failure = repr(error)
        await next_beat(pause)
