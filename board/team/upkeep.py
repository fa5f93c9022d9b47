"""The background job of a team's server. Every server runs it, and the database's locks keep them apart."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from board.team import removing, senders
from board.team.connecting import DatabaseDown
from board.team.database import Database

logger = logging.getLogger(__name__)

_SILENCE_EVERY_SECONDS = 2
_RETENTION_EVERY_SECONDS = 30


async def keep_up(database: Database, clock: Callable[[], float] = time.time) -> None:
    """Runs until it is cancelled."""

    async def expire() -> None:
        await database.fetch("DELETE FROM sign_ins WHERE expires < now() RETURNING hash")
        while await database.run(removing.expire_some, clock()):
            pass

    await asyncio.gather(
        _repeat(lambda: database.run(senders.mark_silent), _SILENCE_EVERY_SECONDS),
        _repeat(expire, _RETENTION_EVERY_SECONDS),
    )


async def _repeat(job: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        try:
            with contextlib.suppress(DatabaseDown):
                await job()
        except Exception:
            logger.exception("the upkeep of the team's database failed, and will be tried again")
        await asyncio.sleep(seconds)
