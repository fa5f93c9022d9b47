"""The local implementation of `Queries`. Each method hands its question to the module for that topic.

The modules that a listing does not need are imported at their first question, which keeps a start short.
"""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AbstractContextManager
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from board.engine.engine import Engine
from board.model.event import Event
from board.queries.interface import (
    START_CURSOR,
    ExportFormat,
    Filters,
    Grouping,
    Queries,
    Search,
    Subscription,
    Unreadable,
    WindowRequest,
)
from board.queries.local.budgets import Budgets
from board.queries.local.commits import Commits
from board.queries.local.limits import Limits
from board.queries.local.rows import Rows, name_of
from board.queries.local.warnings import Warnings
from board.queries.results.verdicts import Changes

if TYPE_CHECKING:
    from board.queries.local.attention import Attention
    from board.queries.local.families import Families
    from board.queries.local.reader import LocalReaders
    from board.queries.local.report import ActiveFamilies
    from board.queries.local.search import LocalSearch
    from board.queries.local.summaries import Summaries
    from board.queries.results.families import Alert, Counts, Overview
    from board.queries.results.files import FileActivity
    from board.queries.results.headroom import BudgetUse, Crossing, Limit
    from board.queries.results.report import ChartedReport, ReportGrouping
    from board.queries.results.review import FileEdits, Review
    from board.queries.results.rows import ListCursor, Listing, Row
    from board.queries.results.search import SearchResults
    from board.queries.results.timelines import EventPage, StoredLine, Window
    from board.queries.results.usage import Measure, UsageBreakdown, UsageReport

P = ParamSpec("P")
T = TypeVar("T")
_Method = Callable[Concatenate["LocalQueries", P], Coroutine[Any, Any, T]]

_LISTING_WAITS_SECONDS = 2.0


def _from_whole_ledger(*, is_listing: bool, with_live: bool = True) -> Callable[[_Method[P, T]], _Method[P, T]]:
    """For an answer that holds tokens or cost. If it meets a damaged cache, it is worked out again after the rebuild.

    A listing waits only briefly, since it shows who needs the owner. After that it has the sums from before the damage.
    """

    def decorate(method: _Method[P, T]) -> _Method[P, T]:
        @functools.wraps(method)
        async def answer(self: LocalQueries, /, *arguments: P.args, **named: P.kwargs) -> T:
            for _ in range(3):
                await self._loader.repair(_LISTING_WAITS_SECONDS if is_listing else None)
                await self._registry.catch_up(with_live=with_live)
                was_whole, rebuilds = self._registry.ledger.is_whole, self._loader.rebuilds
                result = await method(self, *arguments, **named)
                is_right = was_whole and self._registry.ledger.is_whole and rebuilds == self._loader.rebuilds
                if is_right or (is_listing and not was_whole):
                    return result
            raise Unreadable("the board's cache is damaged again each time that it is rebuilt")

        return answer

    return decorate


class LocalQueries(Queries):
    """Answers from one engine. Only a question about one session's timeline waits for that log to be loaded."""

    def __init__(self, engine: Engine) -> None:
        self._registry = registry = engine.registry
        self._loader = engine.loader
        self._budgets = Budgets(registry, engine.config.budget)
        self._limits = Limits(registry, engine.limits)
        warnings = Warnings(registry, self._budgets)
        # Another session can change a row's warnings and the name of its project, and `tick` must announce both.
        registry.warnings_of = lambda session, status, now: [session.project, *warnings.of(session, status, now)]
        self._rows = Rows(registry, warnings)
        self._commits = Commits(registry)
        self._index = engine.index
        self._workers = engine.workers
        registry.marks.first_start(registry.clock())  # `Attention` may be built long after the start

    @functools.cached_property
    def _attention(self) -> Attention:
        from board.queries.local.attention import Attention

        return Attention(self._registry)

    @functools.cached_property
    def _families(self) -> Families:
        from board.queries.local.families import Families

        return Families(self._registry, self._loader, self._rows, self._attention)

    @functools.cached_property
    def _search(self) -> LocalSearch:
        from board.queries.local.search import LocalSearch

        return LocalSearch(self._index, self._registry, self._commits)

    @functools.cached_property
    def _readers(self) -> LocalReaders:
        from board.queries.local.reader import LocalReaders

        return LocalReaders(self._registry, self._loader, self._commits, self._workers)

    @functools.cached_property
    def _active_families(self) -> ActiveFamilies:
        from board.queries.local.report import ActiveFamilies

        return ActiveFamilies(self._registry, self._readers)

    def summaries(self) -> Summaries:
        """For forwarding, which most homes never import."""
        from board.queries.local.summaries import Summaries

        return Summaries(self._registry, self._families, self._attention, self._commits)

    def now(self) -> float:
        return self._registry.clock()

    def subscribe(self, session_id: str | None = None) -> AbstractContextManager[Subscription]:
        return self._registry.subscribe(session_id)

    @_from_whole_ledger(is_listing=True, with_live=False)
    async def row(self, session_id: str) -> Row:
        # Just after a start, a session may have a log of which nothing has been read yet.
        return self._rows.row(self._registry.get(session_id) or (await self._readers.open(session_id)).session)

    @_from_whole_ledger(is_listing=True, with_live=False)
    async def rows(self, session_ids: Iterable[str]) -> dict[str, Row]:
        return {row["id"]: row for row in await self._rows.rows([*filter(None, map(self._registry.get, session_ids))])}

    @_from_whole_ledger(is_listing=True)
    async def live_rows(self) -> list[Row]:
        return await self._rows.rows(self._registry.live())

    @_from_whole_ledger(is_listing=True, with_live=False)
    async def list_sessions(self, filters: Filters, limit: int, cursor: ListCursor | None = None) -> Listing:
        return await self._rows.listing(filters, limit, cursor)

    async def count_sessions(self) -> int:
        return self._registry.total()

    async def has_owners(self) -> bool:
        return bool(self._registry.forwarded.shown)

    async def filter_values(self, limit: int) -> dict[str, list[str]]:
        await self._registry.catch_up()
        return await self._rows.filter_values(limit)

    async def changes(self, session_ids: Iterable[str]) -> dict[str, Changes]:
        sessions = filter(None, map(self._registry.get, session_ids))
        changed = {one.id: one.forwarded.summary.changed if one.forwarded else one.log.stats for one in sessions}
        return {session_id: Changes(one.files, one.added, one.removed) for session_id, one in changed.items()}

    @_from_whole_ledger(is_listing=True)
    async def overview(self, filters: Filters, done_limit: int, earlier_limit: int) -> Overview:
        return await self._families.overview(filters, done_limit, earlier_limit)

    @_from_whole_ledger(is_listing=True)
    async def counts(self, zone: tzinfo | None) -> Counts:
        return self._families.counts(zone)

    async def alerts(self) -> list[Alert]:
        await self._registry.catch_up()
        return self._attention.alerts()

    @_from_whole_ledger(is_listing=True)
    async def review(self, session_id: str) -> Review:
        from board.queries.family import review

        members = await self._readers.open_family(session_id)
        root = members[0].session
        family = self._families.describe(self._attention.status_of_family(root))
        parent = self._registry.get(root.parent) if root.parent else None
        return await review.review(members, family, name_of(self._registry, parent) if parent else None, self.now())

    async def file_edits(self, session_id: str, path: str) -> FileEdits:
        from board.queries.family import review

        return await review.file_edits(await self._readers.open_family(session_id), path)

    async def file_activity(self, path: str, limit: int, offset: int = 0) -> FileActivity:
        from board.queries.local.file_activity import FileEditors

        return await FileEditors(self._registry, self._loader, self._rows).activity(path, limit, offset)

    async def session_of_process(self, pid: int) -> str | None:
        from board.queries.local.file_activity import session_of_process

        return session_of_process(self._registry, pid)

    async def event(self, session_id: str, seq: int) -> Event | None:
        from board.queries.family.reader import event_at

        return await event_at(await self._readers.open(session_id), seq)

    async def events(
        self, session_id: str, limit: int, before: int | None = None, around: int | None = None
    ) -> EventPage:
        from board.queries.family import timelines

        return await timelines.page(await self._readers.open(session_id), limit, before, around)

    async def window(self, session_id: str, request: WindowRequest) -> Window:
        from board.queries.family import timelines

        return await timelines.window(await self._readers.open_family(session_id), request)

    async def end_cursor(self, session_id: str) -> str:
        session = await self._readers.find(session_id)
        return session.cursor() if session else START_CURSOR

    async def stored_after(self, session_id: str, cursor: str, limit: int) -> list[StoredLine] | None:
        session = await self._readers.find(session_id)
        return await session.stored_after(cursor, limit) if session else None

    async def search(self, request: Search) -> SearchResults:
        await self._registry.catch_up()
        return await self._search.find(request)

    @_from_whole_ledger(is_listing=False)
    async def usage(self, by: Grouping, filters: Filters) -> UsageReport:
        from board.queries import usage
        from board.queries.local.usage import chosen_usage

        chosen = await chosen_usage(self._registry, filters, by, by_slot=by == "day", with_names=by == "session")
        return await chosen.answer(lambda: usage.report(chosen, by))

    @_from_whole_ledger(is_listing=False)
    async def usage_breakdown(
        self, by: Grouping, filters: Filters, measure: Measure | None, group_limit: int, top: int
    ) -> UsageBreakdown:
        from board.queries import usage
        from board.queries.local.usage import chosen_usage

        chosen = await chosen_usage(self._registry, filters, by, by_slot=True, with_names=True)
        return await chosen.answer(lambda: usage.breakdown(chosen, by, measure, group_limit, top))

    async def limits(self) -> list[Limit]:
        await self._registry.catch_up()
        return self._limits.current()

    @_from_whole_ledger(is_listing=False)
    async def budgets(self) -> list[BudgetUse]:
        return self._budgets.uses()

    async def crossings(self) -> list[Crossing]:
        await self._registry.catch_up()
        return [*self._budgets.crossings(), *self._limits.crossings()]

    @_from_whole_ledger(is_listing=False)
    async def report(self, by: ReportGrouping, filters: Filters) -> ChartedReport:
        from board.queries.family import report

        return await report.report(self._active_families.matching(filters), by, filters, self.now())

    async def export(self, session_id: str, form: ExportFormat) -> AsyncIterator[bytes]:
        from board.queries.family import export

        family = await self._readers.open_family(session_id)
        if unreadable := next((one.session for one in family if one.session.log.read_error), None):
            raise Unreadable(f"the log of {unreadable.id} cannot be read: {unreadable.log.read_error}")
        sessions = {one.id: one.session for one in family}
        return export.chunks(family, lambda member_id: self._rows.row(sessions[member_id]), form)
