"""Finds a search's matches on this machine: the newest of all shards, each read back from its log."""

import asyncio
import itertools
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from board.engine.registry import Registry
from board.engine.search_index import SearchIndex
from board.engine.shard_set import Shard
from board.model.event import Event
from board.model.masking import Masker
from board.queries import search
from board.queries.interface import Filters, Search, Unreadable
from board.queries.local.commits import Commits
from board.queries.local.rows import matches, names_of
from board.queries.results.rows import SessionName
from board.queries.results.search import SearchResults
from board.queries.search import Matches, Scope, SearchStore
from board.queries.search_syntax import SearchTerms
from board.store import search_shard as shards
from board.store.jsonl import FilePosition, reading
from board.store.search_shard import Match, millisecond_of


class LocalSearch(SearchStore):
    def __init__(self, index: SearchIndex, registry: Registry, commits: Commits) -> None:
        self._index = index
        self._registry = registry
        self._commits = commits

    async def find(self, request: Search) -> SearchResults:
        try:
            left_out = await self._index.refresh()  # they may be indexed by the end, but too late for this search
            results = await search.find(self, request)
            return results._replace(unindexed=max(left_out, results.unindexed))
        except OSError as error:
            raise Unreadable(f"the search index cannot be used just now: {error.strerror}") from None

    @property
    def unindexed(self) -> int:
        return self._index.sessions_behind

    async def makers(self, sha: str) -> dict[str, str]:
        return self._commits.makers(sha)

    async def matches(self, terms: SearchTerms, filters: Filters, without: Collection[str]) -> Matches:
        registry, chosen = self._registry, None
        if filters or without:
            chosen = {one.id async for one in registry.newest_first_in_slices() if matches(registry, filters, one)}
            chosen.difference_update(without)
        return _LocalMatches(self._index, registry, terms.expression, chosen)


class _LocalMatches(Matches):
    def __init__(self, index: SearchIndex, registry: Registry, expression: str, chosen: set[str] | None) -> None:
        self._index = index
        self._registry = registry
        self._expression = expression
        self._chosen = chosen
        self._logs: dict[Match, tuple[str, FilePosition]] = {}
        """For each match, its log as it was when it was indexed."""

    async def newest(self, scope: Scope, wanted: int) -> list[Match]:
        index, registry = self._index, self._registry
        if scope.session_ids is None:
            scope = scope._replace(session_ids=self._chosen)
        else:
            starts = (one.state.started_at or 0 for one in filter(None, map(registry.get, scope.session_ids)))
            scope = scope._replace(since=max(scope.since, min(starts, default=0)))
        for is_last_try in (False, True):
            newest_first = sorted(index.shards, key=lambda shard: shard.newest or 0, reverse=True)
            found, failures = await asyncio.to_thread(_match, newest_first, self._expression, scope, wanted)
            for shard, error in failures:
                if not index.discard_if_damaged(shard, error):
                    raise OSError(0, str(error))
            if not failures or is_last_try:
                break
            await index.refresh()  # a damaged shard was discarded, and its sessions are indexed again
        logs = {
            match: (session.log.path, shard.offsets[session.id].position)
            for match, shard in found
            if (session := registry.get(match.session_id)) and session.id in shard.offsets
        }
        self._logs |= logs
        return list(logs)

    async def titles(self) -> Iterable[tuple[Match, str]]:
        """They are few, and already in memory."""
        titles = []
        forwarded = filter(None, map(self._registry.get, self._registry.forwarded.shown))
        from_homes = {session.id: title for session in forwarded if (title := session.title_from_home)}
        for session_id, title in {**from_homes, **self._registry.marks.titles}.items():
            session = self._registry.get(session_id)
            first = session.state.entries.get("first") if session else None
            if first and isinstance(title, str) and (self._chosen is None or session_id in self._chosen):
                titles.append((Match(millisecond_of(first.ts), first.ts, session_id, first.seq), title))
        return titles

    async def events(self, matches: list[Match]) -> Iterable[tuple[Match, Event]]:
        return _read(matches, self._logs, self._registry.masker)

    async def names(self, session_ids: Collection[str]) -> dict[str, SessionName]:
        return names_of(self._registry, session_ids)


def _match(
    newest_first: list[Shard], expression: str, scope: Scope, wanted: int
) -> tuple[list[tuple[Match, Shard]], list[tuple[Shard, sqlite3.Error]]]:
    session_ids, since, before, most_a_session, shown_from = scope
    found: list[tuple[Match, Shard]] = []
    failures = []
    for shard in newest_first:
        if shard.newest is None or shard.newest < millisecond_of(since):
            continue
        sessions = None if session_ids is None else shard.offsets.keys() & session_ids
        if sessions is None or sessions:
            try:
                in_shard = shards.matches(
                    shard.path, expression, sessions, (since, before), wanted, most_a_session, shown_from
                )
                found += zip(in_shard, itertools.repeat(shard))
            except sqlite3.Error as error:
                failures.append((shard, error))
        found = sorted(found, key=lambda pair: pair[0], reverse=True)[:wanted]
        if len(found) == wanted:
            since = found[-1][0].ts  # an older match cannot get onto the page, so most shards are skipped
    return found, failures


def _read(
    found: list[Match], logs: dict[Match, tuple[str, FilePosition]], masker: Masker
) -> Iterator[tuple[Match, Event]]:
    """A log that was replaced after it was indexed gives no events."""
    by_session = attrgetter("session_id")
    for _, group in itertools.groupby(sorted(found, key=by_session), key=by_session):
        in_log = list(group)
        path, position = logs[in_log[0]]
        try:
            with reading(path) as (file, stamp):
                for match in in_log if position.fits(file, stamp) else ():
                    yield match, shards.read_event(file, match, masker)
        except (OSError, ValueError):
            continue
