"""Puts a page of search hits together from a store's matches: their order, the cursor, titles and commits' hashes."""

import asyncio
import dataclasses
import itertools
from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from board.model.event import Event
from board.queries.interface import Filters, Search
from board.queries.results.rows import SessionName
from board.queries.results.search import TITLE_KIND, Hit, SearchCursor, SearchResults
from board.queries.search_syntax import SearchTerms
from board.queries.snippets import Snippet, SnippetMaker
from board.store.log_lines import LATEST_TS
from board.store.search_shard import Match, millisecond_of


class Scope(NamedTuple):
    """Which matches count."""

    session_ids: Collection[str] | None
    """Some of the sessions that the filters choose, or None for all of those."""
    since: float
    before: Match
    most_a_session: int | None = None
    shown_from: Match | None = None
    """Matches from here on were on earlier pages. They are left out, but count towards `most_a_session`."""


class Matches(Protocol):
    """What one search finds in the sessions that its filters choose."""

    async def newest(self, scope: Scope, wanted: int) -> list[Match]:
        """Newest first."""

    async def titles(self) -> Iterable[tuple[Match, str]]:
        """The titles that owners gave and that may match, each at its session's first event. No log holds these."""

    async def events(self, matches: list[Match]) -> Iterable[tuple[Match, Event]]:
        """It leaves out the events that have gone since they were found. Iterate in a thread, since that may block."""

    async def names(self, session_ids: Collection[str]) -> dict[str, SessionName]: ...


class SearchStore(Protocol):
    @property
    def unindexed(self) -> int: ...

    async def makers(self, sha: str) -> dict[str, str]:
        """The ids of the sessions that made a commit with this short or whole hash, each with the hash as it has it."""

    async def matches(self, terms: SearchTerms, filters: Filters, without: Collection[str]) -> Matches:
        """The filters have no period. The sessions in `without` are left out."""


class _Candidate(NamedTuple):
    """A match whose event has not been read yet."""

    match: Match
    title: Snippet | None = None


async def find(store: SearchStore, search: Search) -> SearchResults:
    if not search.terms.required:
        return SearchResults([], None, store.unindexed)
    terms, makers = search.terms, set[str]()
    for sha, typed in search.terms.commit_hashes.items():
        if made := await store.makers(sha):
            terms = terms.with_hash(typed, min([sha, *made.values()], key=len))
            makers.update(made)
    if makers:
        return await _find_makers_first(store, search._replace(terms=terms), frozenset(makers))
    return await _find(store, search)


async def _find_makers_first(store: SearchStore, search: Search, makers: frozenset[str]) -> SearchResults:
    """The sessions that made a commit come before those that only name it. A cursor's session says which it is in."""
    chosen = makers & (search.filters.session or makers)
    if not chosen or (search.cursor and search.cursor[2] not in makers):
        return await _find(store, search, without=makers)
    first = await _find(store, search._replace(filters=dataclasses.replace(search.filters, session=chosen)))
    if first.next:
        return first
    room = search.limit - len({hit.session.id for hit in first.hits} if search.hits_per_session else first.hits)
    rest = await _find(store, search._replace(limit=max(1, room), cursor=None), without=makers)
    if room > 0:
        return rest._replace(hits=first.hits + rest.hits)
    return first._replace(next=(0, 0, min(makers), 0) if rest.hits else None)


async def _find(store: SearchStore, search: Search, without: Collection[str] = ()) -> SearchResults:
    matches = await store.matches(search.terms, dataclasses.replace(search.filters, since=None, until=None), without)
    snippets = SnippetMaker(search.terms)
    finder = _Finder(matches, search, await matches.titles(), snippets)
    page, next_cursor = await (finder.page_of_sessions() if search.hits_per_session else finder.page_of_hits())
    events = await matches.events([one.match for one in page if not one.title])
    shown = await asyncio.to_thread(lambda: {match: (event, snippets.snippet(event)) for match, event in events})
    names = await matches.names({one.match.session_id for one in page})
    hits = []
    for match, title in page:
        if (name := names.get(match.session_id)) and title:
            event: Event = {"session": name.id, "ts": match.ts, "kind": TITLE_KIND, "summary": title.text}
            hits.append(Hit(name, match.seq, event, title))
        elif name and match in shown:
            hits.append(Hit(name, match.seq, *shown[match]))
    return SearchResults(hits, next_cursor, store.unindexed)


class _Finder:
    """Chooses the matches of one page, from the events and the owners' titles."""

    def __init__(
        self, matches: Matches, search: Search, titles: Iterable[tuple[Match, str]], snippets: SnippetMaker
    ) -> None:
        self._matches = matches
        self._search = search
        since, until = search.filters.since or 0, search.filters.until
        until = LATEST_TS + 1 if until is None else until
        self._scope = Scope(None, since, Match(millisecond_of(until), until, "", 0))
        self._cursor = Match(*search.cursor) if search.cursor else self._scope.before
        self._titles = [
            _Candidate(match, shown)
            for match, title in titles
            if since <= match.ts < until and (shown := snippets.of_title(title))
        ]

    async def page_of_hits(self) -> tuple[list[_Candidate], SearchCursor | None]:
        scope = self._scope._replace(before=min(self._scope.before, self._cursor))
        return self._page(await self._newest(scope, self._search.limit + 1), self._titles)

    async def page_of_sessions(self) -> tuple[list[_Candidate], SearchCursor | None]:
        """Each session stands where its newest match does, so it is on one page only."""
        search, titled = self._search, {title.match.session_id for title in self._titles}
        newest = await self._newest(self._scope._replace(most_a_session=1, shown_from=self._cursor), search.limit + 1)
        with_events = await self._newest(self._scope._replace(session_ids=titled, most_a_session=1), len(titled))
        only_titled = titled - {one.match.session_id for one in with_events}
        heads, next_cursor = self._page(newest, [one for one in self._titles if one.match.session_id in only_titled])
        groups: dict[str, list[_Candidate]] = {head.match.session_id: [] for head in heads}
        scope = self._scope._replace(session_ids=set(groups), most_a_session=search.hits_per_session)
        for candidate in self._titles + await self._newest(scope, len(groups) * (search.hits_per_session or 0)):
            if candidate.match.session_id in groups:
                groups[candidate.match.session_id].append(candidate)
        return list(itertools.chain.from_iterable(groups.values())), next_cursor

    def _page(self, events: list[_Candidate], titles: list[_Candidate]) -> tuple[list[_Candidate], SearchCursor | None]:
        # A title stands at its session's first event. If that event matches too, they are one hit.
        by_place = {one.match[:4]: one for one in titles + events if one.match[:4] < self._cursor[:4]}
        places, limit = sorted(by_place, reverse=True), self._search.limit
        return [by_place[place] for place in places[:limit]], places[limit - 1] if len(places) > limit else None

    async def _newest(self, scope: Scope, wanted: int) -> list[_Candidate]:
        return list(map(_Candidate, await self._matches.newest(scope, wanted))) if wanted else []
