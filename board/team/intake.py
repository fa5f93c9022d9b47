"""Takes members' batches: a small one in a thread, and a large one in a worker, so a first copy delays no live line."""

import asyncio
import time
from collections.abc import Callable

from board.model.forwarding import MAX_BATCH_BYTES, Holdings, Reply
from board.system.workers import WorkerDied, Workers
from board.team import rate_limit, senders
from board.team.connecting import DatabaseDown, connected
from board.team.database import POOL_SIZE, Database
from board.team.storing import store_batch
from board.team.tokens import Token

_MOST_BYTES_IN_A_THREAD = 96 << 10


class Intake:
    """Both of its questions raise DatabaseDown and TooFast."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._clock = clock
        self._workers = Workers(is_low_priority=False)
        self._threads = asyncio.Semaphore(POOL_SIZE // 2)  # the other connections stay free for readers

    async def store(self, token: Token, body: bytes) -> Reply:
        """Raises what `store_batch` does, too."""
        size = _unpacked_size(body)
        await self._database.run(rate_limit.charge, token.name, size)
        if size <= _MOST_BYTES_IN_A_THREAD:
            async with self._threads:
                return await self._database.run(store_batch, token, body, self._clock())
        try:
            job = self._workers.run(_store_in_worker, self._database.address, token, body, self._clock())
            return await self._database.while_up(job)
        except WorkerDied as error:
            raise DatabaseDown(f"the batch could not be stored just now: {error}") from None

    async def holdings(self, token: Token, home: str, after: str) -> Holdings:
        await self._database.run(rate_limit.charge, token.name, 0)
        return await self._database.run(senders.holdings, token.name, home, after, self._clock())

    def close(self) -> None:
        self._workers.close()


def _unpacked_size(body: bytes) -> int:
    """Gzip ends with that size."""
    stated = int.from_bytes(body[-4:], "little") if body.startswith(b"\x1f\x8b") else 0
    return min(max(stated, len(body)), MAX_BATCH_BYTES)


def _store_in_worker(address: str, token: Token, body: bytes, now: float) -> Reply:
    with connected(address) as connection:
        return store_batch(connection, token, body, now)
