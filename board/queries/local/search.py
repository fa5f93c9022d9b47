"""Answers a search: the newest matches of all shards, each read back from its log for a snippet."""

import asyncio
import dataclasses
import itertools
import sqlite3
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from board.engine.registry import Registry
from board.engine.search_index import SearchIndex, Shard
from board.engine.session import Session
from board.model.masking import Masker
from board.queries.interface import Search, Unreadable
from board.queries.local.rows import matches, name_of
from board.queries.results.rows import SessionName
from board.queries.results.search import Hit, SearchResults
from board.queries.snippets import SnippetMaker
from board.store import search_shard as shards
from board.store.jsonl import FilePosition, reading
from board.store.log_lines import LATEST_TS, Span, read_versions
from board.store.search_shard import Match, millisecond_of

_SPANS = msgspec.msgpack.Decoder(list[Span])


class _Candidate(NamedTuple):
    """A match in the index, whose event has not been read from the log yet."""

    match: Match
    session: Session
    indexed: FilePosition


async def find(index: SearchIndex, registry: Registry, search: Search) -> SearchResults:
    try:
        return await _find(index, registry, search)
    except OSError as error:
        raise Unreadable(f"the search index cannot be used just now: {error.strerror}") from None


async def _find(index: SearchIndex, registry: Registry, search: Search) -> SearchResults:
    await index.refresh()
    if not search.terms.expression:
        return SearchResults([], None, index.sessions_behind)
    candidates, is_whole = await _candidates(index, registry, search)
    if not is_whole:  # a damaged shard was discarded, and its sessions are indexed again
        await index.refresh()
        candidates, _ = await _candidates(index, registry, search)
    page = candidates[: search.limit]
    names = {session: name_of(registry, session) for session in {candidate.session for candidate in page}}
    hits = await asyncio.to_thread(_read_hits, page, names, SnippetMaker(search.terms.marked), registry.masker)
    next_cursor = page[-1].match[:4] if len(candidates) > search.limit else None
    return SearchResults([hit for hit in hits if registry.get(hit.session.id)], next_cursor, index.sessions_behind)


async def _candidates(index: SearchIndex, registry: Registry, search: Search) -> tuple[list[_Candidate], bool]:
    """The newest matches, one more than the limit, and whether every shard could be read."""
    filters = dataclasses.replace(search.filters, since=None, until=None)
    session_ids = {one.id for one in registry.newest_first() if matches(registry, filters, one)} if filters else None
    newest_first = sorted(index.shards, key=lambda shard: shard.newest, reverse=True)
    found, failures = await asyncio.to_thread(_match, newest_first, session_ids, search)
    for shard, error in failures:
        if not index.discard_if_damaged(shard, error):
            raise OSError(0, str(error))
    candidates = [
        _Candidate(match, session, shard.offsets[session.id].position)
        for match, shard in found
        if (session := registry.get(match.session_id)) and session.id in shard.offsets
    ]
    return candidates, not failures


def _match(
    newest_first: list[Shard], session_ids: Collection[str] | None, search: Search
) -> tuple[list[tuple[Match, Shard]], list[tuple[Shard, sqlite3.Error]]]:
    since, wanted = search.filters.since or 0, search.limit + 1
    until = LATEST_TS + 1 if search.filters.until is None else search.filters.until
    before = Match(millisecond_of(until), until, "", 0)
    before = min(before, Match(*search.cursor)) if search.cursor else before
    found: list[tuple[Match, Shard]] = []
    failures = []
    for shard in newest_first:
        if shard.newest < millisecond_of(since):
            break
        sessions = None if session_ids is None else shard.offsets.keys() & session_ids
        if sessions is None or sessions:
            try:
                in_shard = shards.matches(
                    shard.path, search.terms.expression, sessions, (since, before), wanted, search.hits_per_session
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
        group = list(run)
        try:
            with reading(session.log.path) as (file, stamp):
                for match, _, _ in group if group[0].indexed.fits(file, stamp) else ():
                    event = read_versions(file, _SPANS.decode(match.spans), session.id, masker).current
                    hits.append(Hit(names[session], match.seq, event, snippets.snippet(event)))
        except (OSError, ValueError):
            continue
    return hits
