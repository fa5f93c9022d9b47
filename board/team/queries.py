"""The implementation of `Queries` on PostgreSQL. Each method hands its question to the module for that topic."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from board.queries.forwarded import changes_of
from board.queries.interface import Filters, NoSuchSession, NotFound, Queries, Subscription
from board.queries.results.families import Alert, Overview
from board.queries.results.files import FileActivity
from board.queries.results.headroom import BudgetUse, Crossing, Limit
from board.queries.results.rows import ListCursor, Listing, Row
from board.queries.results.verdicts import Changes
from board.team import overview, sessions
from board.team.database import Database


class TeamQueries(Queries):
    """Any question raises DatabaseDown, which is an Unreadable, while the database does not answer."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._clock = clock

    def now(self) -> float:
        return self._clock()

    def subscribe(self, session_id: str | None = None) -> AbstractContextManager[Subscription]:
        return self._database.subscribe(session_id)

    async def row(self, session_id: str) -> Row:
        if row := (await self.rows([session_id])).get(session_id):
            return row
        raise NoSuchSession(session_id)

    async def rows(self, session_ids: Iterable[str]) -> dict[str, Row]:
        found = await self._database.run(sessions.by_id, list(session_ids))
        return {one.id: one.row for one in found.values()}

    async def live_rows(self) -> list[Row]:
        return await self._database.run(sessions.live_rows)

    async def list_sessions(self, filters: Filters, limit: int, cursor: ListCursor | None = None) -> Listing:
        return await self._database.run(sessions.listing, filters, limit, cursor)

    async def count_sessions(self) -> int:
        return await self._database.run(sessions.count, Filters())

    async def has_owners(self) -> bool:
        return True

    async def changes(self, session_ids: Iterable[str]) -> dict[str, Changes]:
        found = await self._database.run(sessions.by_id, list(session_ids))
        return {one.id: changes_of(one.summary.changed) for one in found.values()}

    async def overview(self, filters: Filters, done_limit: int, earlier_limit: int) -> Overview:
        return await overview.overview(self._database, filters, done_limit, earlier_limit, self.now())

    async def alerts(self) -> list[Alert]:
        return await self._database.run(overview.alerts, self.now())

    # Files, processes, plans' limits and budgets belong to each member's own machine, and none is forwarded.

    async def file_activity(self, path: str, limit: int, offset: int = 0) -> FileActivity:
        raise NotFound("a team's board does not know who edits a file: ask the board of the machine that has the file")

    async def session_of_process(self, pid: int) -> str | None:
        return None

    async def limits(self) -> list[Limit]:
        return []

    async def budgets(self) -> list[BudgetUse]:
        return []

    async def crossings(self) -> list[Crossing]:
        return []
