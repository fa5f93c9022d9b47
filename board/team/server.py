"""Builds the parts of one server of a team's board, and runs the work that goes on behind its requests."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator

from board.engine.access import Caller
from board.model.finding import Finding
from board.queries.interface import Queries
from board.team import sign_ins, upkeep
from board.team.connecting import DatabaseDown
from board.team.database import Database
from board.team.intake import Intake
from board.team.queries import TeamQueries

logger = logging.getLogger(__name__)

_RECHECK_SECONDS = 5
"""A revocation is announced, but nothing announces that a sign-in has expired."""


class TeamServer:
    """The `Backend` of a team's board. It holds nothing that another server could not read from the database."""

    is_team = True
    # A batch is stored, counted and indexed in one transaction, so a server is never behind the database.
    caught_up = has_all_history = True
    progress = None

    def __init__(self, database_url: str) -> None:
        """Raises SetupError for a bad address."""
        self.database = Database(database_url)
        self.queries: Queries = TeamQueries(self.database)
        self.intake = Intake(self.database)
        self._in_use: Counter[str] = Counter()
        """How many open requests came with each token or sign-in, by its hash."""
        self._ended: set[str] = set()

    def problems(self) -> list[Finding]:
        return []

    def storage_problems(self) -> list[Finding]:
        return []  # a member's board keeps whatever the database refuses, and sends it again

    def driver_of(self, session_id: str) -> None:
        return None

    def is_revoked(self, caller: Caller) -> bool:
        return caller.token_hash in self._ended

    @contextlib.contextmanager
    def watching(self, credential_hash: str) -> Iterator[None]:
        """While this is entered, `is_revoked` notices the end of that token or sign-in."""
        self._in_use[credential_hash] += 1
        try:
            yield
        finally:
            self._in_use[credential_hash] -= 1
            if not self._in_use[credential_hash]:
                del self._in_use[credential_hash]
                self._ended.discard(credential_hash)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises SetupError. A database that does not answer is no reason not to start."""
        async with self.database.opened():
            if self.database.failure:
                logger.warning("Requests get 503 until the database answers: %s", self.database.failure)
            jobs = [asyncio.create_task(job) for job in (upkeep.keep_up(self.database), self._notice_revocations())]
            try:
                yield
            finally:
                for job in jobs:
                    job.cancel()
                await asyncio.wait(jobs)
                self.intake.close()

    async def _notice_revocations(self) -> None:
        with self.database.subscribe_to_revocations() as revocations:
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(revocations.changes(), _RECHECK_SECONDS)
                try:
                    if self._in_use:
                        ended = await self.database.run(sign_ins.ended_among, list(self._in_use))
                        self._ended = ended & self._in_use.keys()
                except DatabaseDown:
                    pass  # the subscription wakes when the database is back
                except Exception:
                    logger.exception("The tokens of the open streams could not be checked.")
