"""Finds the families that a report covers."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Iterator

from board.engine.registry import Registry, place_of
from board.engine.session import Session
from board.model.identity import is_model_called
from board.queries.family.period import Period
from board.queries.family.report import ActiveFamily, lasting_filters
from board.queries.interface import Filters
from board.queries.local.active_days import ActiveDays
from board.queries.local.reader import LocalReaders
from board.queries.local.rows import matches
from board.store.ledger import total
from board.system.time_slice import TimeSlice


class ActiveFamilies:
    """Goes through the families one at a time, and lets other requests run in between."""

    def __init__(self, registry: Registry, readers: LocalReaders) -> None:
        self._registry = registry
        self._readers = readers
        self._active_days = ActiveDays(registry)

    async def matching(self, filters: Filters) -> AsyncIterator[ActiveFamily]:
        registry, period, time_slice = self._registry, Period.of(filters), TimeSlice()
        untimed, lasting = dataclasses.replace(filters, since=None, until=None), lasting_filters(filters)
        is_all_lasting = untimed == lasting
        for root in await self._active_roots(period):
            await time_slice.pause_if_used_up()
            members = [root, *registry.descendants(root)]
            if chosen := [one.id for one in members if matches(registry, lasting, one)]:
                matches_now = is_all_lasting or any(matches(registry, untimed, one) for one in members)
                rows = registry.ledger.between(*period, by_slot=False, sessions=chosen)
                spent = total(row[3:] for row in rows if not filters.model or is_model_called(row[1], filters.model))
                with _freed_afterwards(members):
                    yield ActiveFamily([*map(self._readers.of, members)], spent, matches_now)

    async def _active_roots(self, period: Period) -> list[Session]:
        """Latest activity first."""
        roots, time_slice = {}, TimeSlice()
        for session in await self._active_days.between(*period):
            await time_slice.pause_if_used_up()
            root = self._registry.root_of(session)
            roots[root] = place_of(root)
        return sorted(roots, key=roots.__getitem__, reverse=True)


@contextlib.contextmanager
def _freed_afterwards(sessions: list[Session]) -> Iterator[None]:
    """Frees the timelines that only the report loads, so that a long period does not fill the memory with them."""
    logs = [session.log for session in sessions if not session.log.is_loaded]
    yield
    for log in logs:
        if not log.unsaved:
            log.unload()
