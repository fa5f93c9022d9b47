"""Answers a search: the newest matches of all shards, each read back from its log for a snippet."""

import asyncio
import dataclasses
import itertools
import sqlite3
from collections.abc import Collection
from typing import Annotated, NamedTuple

import msgspec

from board.engine.registry import Registry
from board.engine.search_index import SearchIndex, Shard
from board.engine.session import Session
from board.model.event import Event
from board.model.masking import Masker
from board.queries.rows import Filters
from board.queries.search_syntax import Query
from board.queries.snippets import Snipper, Snippet
from board.store import search_shard as shards
from board.store.log_lines import LATEST_TS, Span, read_versions
from board.store.logfile import FilePosition, reading
from board.store.search_shard import Match, millisecond_of

Cursor = tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << 45)], float, str, int]

_SPANS = msgspec.msgpack.Decoder(list[Span])


class Hit(NamedTuple):
    session: Session
    seq: int
    event: Event
    snippet: Snippet


class Results(NamedTuple):
    hits: list[Hit]
    next: Cursor | None


class Search(NamedTuple):
    query: Query
    filters: Filters
    """Here `since` and `until` choose events, not whole sessions."""
    limit: int
    cursor: Cursor | None = None
    most_a_session: int | None = None


class _Lead(NamedTuple):
    match: Match
    session: Session
    indexed: FilePosition


async def find(index: SearchIndex, registry: Registry, search: Search) -> Results:
    await index.refresh()
    if not search.query.expression:
        return Results([], None)
    leads, is_whole = await _leads(index, registry, search)
    if not is_whole:
        await index.refresh()
        leads, _ = await _leads(index, registry, search)
    page = leads[: search.limit]
    hits = await asyncio.to_thread(_read_hits, page, Snipper(search.query.marked), registry.masker)
    following = page[-1].match[:4] if len(leads) > search.limit else None
    return Results([hit for hit in hits if registry.get(hit.session.id)], following)


async def _leads(index: SearchIndex, registry: Registry, search: Search) -> tuple[list[_Lead], bool]:
    """Also whether every shard could be read."""
    filters = dataclasses.replace(search.filters, since=None, until=None)
    admitted = {one.id for one in registry.newest_first() if filters.admit(registry, one)} if filters else None
    newest_first = sorted(index.shards, key=lambda shard: shard.newest, reverse=True)
    found, failures = await asyncio.to_thread(_match, newest_first, admitted, search)
    for shard, error in failures:
        if not index.discard_if_damaged(shard, error):
            raise OSError(0, str(error))
    leads = [
        _Lead(match, session, shard.offsets[session.id].position)
        for match, shard in found
        if (session := registry.get(match.session_id)) and session.id in shard.offsets
    ]
    return leads, not failures


def _match(
    newest_first: list[Shard], admitted: Collection[str] | None, search: Search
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
        sessions = None if admitted is None else shard.offsets.keys() & admitted
        if sessions is None or sessions:
            try:
                matches = shards.matches(
                    shard.path, search.query.expression, sessions, (since, before), wanted, search.most_a_session
                )
                found += zip(matches, itertools.repeat(shard))
            except sqlite3.Error as error:
                failures.append((shard, error))
        found = sorted(found, key=lambda pair: pair[0], reverse=True)[:wanted]
        if len(found) == wanted:
            since = found[-1][0].ts  # nothing older can still make the page, which spares most shards
    return found, failures


def _read_hits(leads: list[_Lead], snipper: Snipper, masker: Masker) -> list[Hit]:
    """A log that was replaced since it was indexed gives none."""
    hits = []
    for session, run in itertools.groupby(leads, key=lambda lead: lead.session):
        group = list(run)
        try:
            with reading(session.log.path) as (file, stamp):
                for match, _, _ in group if group[0].indexed.fits(file, stamp) else ():
                    event = read_versions(file, _SPANS.decode(match.spans), session.id, masker).current
                    hits.append(Hit(session, match.seq, event, snipper.snippet(event)))
        except (OSError, ValueError):
            continue
    return hits
