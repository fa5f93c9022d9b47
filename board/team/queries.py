"""The implementation of `Queries` on PostgreSQL. Each method hands its question to the module for that topic."""

import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager
from datetime import tzinfo

from board.model.event import Event
from board.queries import search, usage
from board.queries.family import export, report, review, timelines
from board.queries.family.reader import event_at
from board.queries.forwarded import changes_of
from board.queries.interface import (
    START_CURSOR,
    ExportFormat,
    Filters,
    Grouping,
    NoSuchSession,
    NotFound,
    Queries,
    Search,
    Subscription,
    WindowRequest,
)
from board.queries.overview import today
from board.queries.results.families import Alert, Counts, Overview
from board.queries.results.files import FileActivity
from board.queries.results.headroom import BudgetUse, Crossing, Limit
from board.queries.results.report import ChartedReport, ReportGrouping
from board.queries.results.review import FileEdits, Review
from board.queries.results.rows import ListCursor, Listing, Row
from board.queries.results.search import SearchResults
from board.queries.results.timelines import EventPage, StoredLine, Window
from board.queries.results.usage import Measure, UsageBreakdown, UsageReport
from board.queries.results.verdicts import Changes
from board.queries.totals import request_totals
from board.team import overview, sessions
from board.team.database import Database
from board.team.reader import TeamReaders
from board.team.report import active_families
from board.team.search import TeamSearch
from board.team.usage import ask


class TeamQueries(Queries):
    """Any question raises DatabaseDown, which is an Unreadable, while the database does not answer."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._clock = clock
        self._readers = TeamReaders(database)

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

    async def filter_values(self, limit: int) -> dict[str, list[str]]:
        return await self._database.run(sessions.filter_values, limit)

    async def changes(self, session_ids: Iterable[str]) -> dict[str, Changes]:
        found = await self._database.run(sessions.by_id, list(session_ids))
        return {one.id: changes_of(one.summary.changed) for one in found.values()}

    async def overview(self, filters: Filters, done_limit: int, earlier_limit: int) -> Overview:
        return await overview.overview(self._database, filters, done_limit, earlier_limit, self.now())

    async def counts(self, zone: tzinfo | None) -> Counts:
        groups = await self._database.run(overview.group_sizes, self.now())
        since, until = today(self.now(), zone)
        used = await self._database.run(ask, Filters(since=since, until=until), lambda chosen: chosen.total())
        return Counts(groups["blocked"], groups["working"], groups["done"], request_totals(used.tally))

    async def alerts(self) -> list[Alert]:
        return await self._database.run(overview.alerts, self.now())

    async def review(self, session_id: str) -> Review:
        members = await self._readers.open_family(session_id)
        family = overview.describe([member.stored for member in members], self.now())
        parent_id = family.root.row["parent"]
        parent = (await self._database.run(sessions.by_id, [parent_id])).get(parent_id) if parent_id else None
        return await review.review(members, family, parent.name if parent else None, self.now())

    async def file_edits(self, session_id: str, path: str) -> FileEdits:
        return await review.file_edits(await self._readers.open_family(session_id), path)

    async def event(self, session_id: str, seq: int) -> Event | None:
        return await event_at(await self._readers.open(session_id), seq)

    async def events(
        self, session_id: str, limit: int, before: int | None = None, around: int | None = None
    ) -> EventPage:
        return await timelines.page(await self._readers.open(session_id), limit, before, around)

    async def window(self, session_id: str, request: WindowRequest) -> Window:
        return await timelines.window(await self._readers.open_family(session_id), request)

    async def end_cursor(self, session_id: str) -> str:
        session = await self._readers.find(session_id)
        return session.cursor() if session else START_CURSOR

    async def stored_after(self, session_id: str, cursor: str, limit: int) -> list[StoredLine] | None:
        session = await self._readers.find(session_id)
        return await session.stored_after(cursor, limit) if session else None

    async def report(self, by: ReportGrouping, filters: Filters) -> ChartedReport:
        return await report.report(active_families(self._database, self._readers, filters), by, filters, self.now())

    async def export(self, session_id: str, form: ExportFormat) -> AsyncIterator[bytes]:
        family = await self._readers.open_family(session_id)
        stored = {member.id: member.stored for member in family}
        return export.chunks(family, lambda member_id: stored[member_id].row, form)

    async def search(self, request: Search) -> SearchResults:
        return await search.find(TeamSearch(self._database), request)

    async def usage(self, by: Grouping, filters: Filters) -> UsageReport:
        return await self._database.run(ask, filters, lambda chosen: usage.report(chosen, by))

    async def usage_breakdown(
        self, by: Grouping, filters: Filters, measure: Measure | None, group_limit: int, top: int
    ) -> UsageBreakdown:
        return await self._database.run(
            ask, filters, lambda chosen: usage.breakdown(chosen, by, measure, group_limit, top)
        )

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
