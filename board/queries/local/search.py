"""Answers a search: the newest matches of all shards, each read back from its log for a snippet."""

import asyncio
import dataclasses
import itertools
import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from board.engine.registry import Registry
from board.engine.search_index import SearchIndex, Shard
from board.engine.session import Session
from board.model.event import Event
from board.model.masking import Masker
from board.queries.interface import Search, Unreadable
from board.queries.local.commits import Commits
from board.queries.local.rows import matches, name_of
from board.queries.results.rows import SessionName
from board.queries.results.search import TITLE_KIND, Hit, SearchCursor, SearchResults
from board.queries.search_syntax import hash_terms
from board.queries.snippets import Snippet, SnippetMaker
from board.store import search_shard as shards
from board.store.jsonl import FilePosition, reading
from board.store.log_lines import LATEST_TS, Span, read_versions
from board.store.search_shard import Match, millisecond_of

_SPANS = msgspec.msgpack.Decoder(list[Span])


class _Candidate(NamedTuple):
    """A match whose event has not been read from the log yet."""

    match: Match
    session: Session
    source: FilePosition | Snippet
    """The log as it was when it was indexed, or else the owner's title that matched."""


class _Scope(NamedTuple):
    """Which matches count. `search_shard.matches` explains the last two."""

    session_ids: Collection[str] | None
    since: float
    before: Match
    most_a_session: int | None = None
    shown_from: Match | None = None


async def find(index: SearchIndex, registry: Registry, commits: Commits, search: Search) -> SearchResults:
    try:
        if (sha := search.terms.commit_hash) and (makers := commits.makers(sha)):
            terms = hash_terms(min([sha, *makers.values()], key=len))
            return await _find_makers_first(index, registry, search._replace(terms=terms), frozenset(makers))
        return await _find(index, registry, search)
    except OSError as error:
        raise Unreadable(f"the search index cannot be used just now: {error.strerror}") from None


async def _find_makers_first(
    index: SearchIndex, registry: Registry, search: Search, makers: frozenset[str]
) -> SearchResults:
    """The sessions that made a commit come before those that only name it. A cursor's session says which it is in."""

    async def find_in(session_ids: frozenset[str], limit: int, cursor: SearchCursor | None) -> SearchResults:
        if not (chosen := session_ids & (search.filters.session or session_ids)):
            return SearchResults([], None, index.sessions_behind)
        filters = dataclasses.replace(search.filters, session=chosen)
        return await _find(index, registry, search._replace(filters=filters, limit=limit, cursor=cursor))

    others = frozenset(session.id for session in registry.newest_first()) - makers
    if search.cursor and search.cursor[2] not in makers:
        return await find_in(others, search.limit, search.cursor)
    first = await find_in(makers, search.limit, search.cursor)
    if first.next:
        return first
    room = search.limit - len({hit.session.id for hit in first.hits} if search.hits_per_session else first.hits)
    rest = await find_in(others, max(1, room), None)
    if room:
        return rest._replace(hits=first.hits + rest.hits)
    return first._replace(next=(0, 0, min(makers), 0) if rest.hits else None)


async def _find(index: SearchIndex, registry: Registry, search: Search) -> SearchResults:
    await index.refresh()
    if not search.terms.expression:
        return SearchResults([], None, index.sessions_behind)
    snippets = SnippetMaker(search.terms)
    finder = _Finder(index, registry, search, snippets)
    page, next_cursor = await (finder.page_of_sessions() if search.hits_per_session else finder.page_of_hits())
    names = {session: name_of(registry, session) for session in {candidate.session for candidate in page}}
    hits = await asyncio.to_thread(_read_hits, page, names, snippets, registry.masker)
    return SearchResults([hit for hit in hits if registry.get(hit.session.id)], next_cursor, index.sessions_behind)


class _Finder:
    """Chooses the matches of one page, from the index and the owner's titles."""

    def __init__(self, index: SearchIndex, registry: Registry, search: Search, snippets: SnippetMaker) -> None:
        self._index = index
        self._registry = registry
        self._search = search
        filters = dataclasses.replace(search.filters, since=None, until=None)
        chosen = {one.id for one in registry.newest_first() if matches(registry, filters, one)} if filters else None
        until = LATEST_TS + 1 if search.filters.until is None else search.filters.until
        self._scope = _Scope(chosen, search.filters.since or 0, Match(millisecond_of(until), until, "", 0))
        self._cursor = Match(*search.cursor) if search.cursor else self._scope.before
        self._titles = list(self._matching_titles(snippets))

    async def page_of_hits(self) -> tuple[list[_Candidate], SearchCursor | None]:
        scope = self._scope._replace(before=min(self._scope.before, self._cursor))
        return self._page(await self._in_index(scope, self._search.limit + 1), self._titles)

    async def page_of_sessions(self) -> tuple[list[_Candidate], SearchCursor | None]:
        """Each session stands where its newest match does, so it is on one page only."""
        search, titled = self._search, {title.session.id for title in self._titles}
        newest = await self._in_index(self._scope._replace(most_a_session=1, shown_from=self._cursor), search.limit + 1)
        with_events = await self._in_index(self._scope._replace(session_ids=titled, most_a_session=1), len(titled))
        only_titled = titled - {candidate.session.id for candidate in with_events}
        heads, next_cursor = self._page(newest, [title for title in self._titles if title.session.id in only_titled])
        groups: dict[str, list[_Candidate]] = {head.session.id: [] for head in heads}
        began = min((head.session.state.started_at or 0 for head in heads), default=0)
        scope = _Scope(set(groups), max(self._scope.since, began), self._scope.before, search.hits_per_session)
        for candidate in self._titles + await self._in_index(scope, len(groups) * (search.hits_per_session or 0)):
            if candidate.session.id in groups:
                groups[candidate.session.id].append(candidate)
        return list(itertools.chain.from_iterable(groups.values())), next_cursor

    def _page(self, events: list[_Candidate], titles: list[_Candidate]) -> tuple[list[_Candidate], SearchCursor | None]:
        # A title stands at its session's first event. If that event matches too, they are one hit.
        by_place = {one.match[:4]: one for one in titles + events if one.match[:4] < self._cursor[:4]}
        places, limit = sorted(by_place, reverse=True), self._search.limit
        return [by_place[place] for place in places[:limit]], places[limit - 1] if len(places) > limit else None

    def _matching_titles(self, snippets: SnippetMaker) -> Iterator[_Candidate]:
        """The owner's titles are in no log, and so not in the index. They are few, and already in memory."""
        scope = self._scope
        for session_id, title in self._registry.marks.titles.items():
            session = self._registry.get(session_id)
            first = session.state.entries.get("first") if session else None
            if not (session and first and isinstance(title, str) and scope.since <= first.ts < scope.before.ts):
                continue
            if (scope.session_ids is None or session_id in scope.session_ids) and (shown := snippets.of_title(title)):
                yield _Candidate(Match(millisecond_of(first.ts), first.ts, session_id, first.seq), session, shown)

    async def _in_index(self, scope: _Scope, wanted: int) -> list[_Candidate]:
        """The newest matches of all shards."""
        if not wanted:
            return []
        index, expression = self._index, self._search.terms.expression
        for is_last_try in (False, True):
            newest_first = sorted(index.shards, key=lambda shard: shard.newest, reverse=True)
            found, failures = await asyncio.to_thread(_match, newest_first, expression, scope, wanted)
            for shard, error in failures:
                if not index.discard_if_damaged(shard, error):
                    raise OSError(0, str(error))
            if not failures or is_last_try:
                break
            await index.refresh()  # a damaged shard was discarded, and its sessions are indexed again
        return [
            _Candidate(match, session, shard.offsets[session.id].position)
            for match, shard in found
            if (session := self._registry.get(match.session_id)) and session.id in shard.offsets
        ]


def _match(
    newest_first: list[Shard], expression: str, scope: _Scope, wanted: int
) -> tuple[list[tuple[Match, Shard]], list[tuple[Shard, sqlite3.Error]]]:
    session_ids, since, before, most_a_session, shown_from = scope
    found: list[tuple[Match, Shard]] = []
    failures = []
    for shard in newest_first:
        if shard.newest < millisecond_of(since):
            break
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


def _read_hits(
    candidates: list[_Candidate], names: dict[Session, SessionName], snippets: SnippetMaker, masker: Masker
) -> list[Hit]:
    """Runs in a thread. A log that was replaced after it was indexed gives no hits."""
    hits = []
    for session, run in itertools.groupby(candidates, key=lambda candidate: candidate.session):
        try:
            with reading(session.log.path) as (file, stamp):
                for match, _, source in run:
                    if isinstance(source, Snippet):
                        title: Event = {
                            "session": session.id,
                            "ts": match.ts,
                            "kind": TITLE_KIND,
                            "summary": source.text,
                        }
                        hits.append(Hit(names[session], match.seq, title, source))
                    elif source.fits(file, stamp):
                        event = read_versions(file, _SPANS.decode(match.spans), session.id, masker).current
                        hits.append(Hit(names[session], match.seq, event, snippets.snippet(event)))
        except (OSError, ValueError):
            continue
    return hits
