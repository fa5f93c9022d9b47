"""Finds a search's newest matches in PostgreSQL, with work that does not grow with the length of the history.

A GIN index knows no order, and the planner cannot tell a rare word from a common one. So the search goes back in time
by stretches, and stops when the page is full. It reads the latest events one by one, which suffices for a common word.
For older stretches it asks the index, narrowed by the words that `search_vector` adds for an event's day and session.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from board.model.commits import SHORTEST_HASH, is_same_hash
from board.model.event import Event
from board.model.jsontext import decode
from board.queries.interface import Filters
from board.queries.results.rows import SessionName
from board.queries.search import Matches, Scope, SearchStore
from board.queries.search_syntax import SearchTerms
from board.store.search_shard import Match, millisecond_of
from board.team.connecting import Connection
from board.team.database import Database
from board.team.filters import Values, condition
from board.team.session_columns import facets
from board.team.sessions import names_of, read_sessions
from board.team.words import pattern_of, tsquery_of

_DAY = 24 * 3600
_EVENTS_READ = (500, 1500, 6000)
"""How many events each stretch holds that is read one by one."""
_INDEXED_STRETCHES = (("#d", _DAY, 2), ("#d", _DAY, 6), ("#w", 8 * _DAY, 3), ("#w", 8 * _DAY, 12))
"""The prefix of the words for a span of time, that span, and how many of them the stretch has."""
_FEW_SESSIONS = 50
"""Up to this many sessions are searched in one go."""
_MOST_SESSIONS_NAMED = 300
"""Up to this many sessions are named to the index. Each one slows it a little."""

_EVENTS = """
SELECT place, coalesce(revised, (SELECT data FROM lines WHERE session = events.session AND line = events.seq))
FROM unnest(%s::text[], %s::integer[]) WITH ORDINALITY AS hit (id, seq, place), LATERAL (
    SELECT session, seq, revised FROM events
    WHERE session = (SELECT key FROM sessions WHERE id = hit.id) AND seq = hit.seq AND words IS NOT NULL OFFSET 0
) AS events
"""
_FIRST_SEQS = """
SELECT (SELECT seq FROM events WHERE session = key AND words IS NOT NULL ORDER BY ts + 0, seq LIMIT 1)
FROM unnest(%s::bigint[]) AS key
"""


class TeamSearch(SearchStore):
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def unindexed(self) -> int:
        """A line is indexed in the transaction that stores it."""
        return 0

    async def makers(self, sha: str) -> dict[str, str]:
        values = Values()
        chosen = f"WHERE facets && {values.texts(facets('commit', [sha[:SHORTEST_HASH]]))}"
        sessions = await self._database.run(read_sessions, chosen, values)
        return {one.id: made for one in sessions for made in one.summary.commits if is_same_hash(made, sha)}

    async def matches(self, terms: SearchTerms, filters: Filters, without: Collection[str]) -> Matches:
        return _TeamMatches(self._database, terms, filters, without)


class _Stretch(NamedTuple):
    since: float
    until: float
    index_words: list[list[str]] | None
    """An event of the stretch has one word of each list. None if its events are to be read one by one."""


class _TeamMatches(Matches):
    def __init__(self, database: Database, terms: SearchTerms, filters: Filters, without: Collection[str]) -> None:
        self._database = database
        self._terms = terms
        self._filters = filters
        self._without = without

    async def newest(self, scope: Scope, wanted: int) -> list[Match]:
        return await self._database.run(self._newest, scope, wanted)

    async def titles(self) -> Iterable[tuple[Match, str]]:
        return () if self._terms.has_operator else await self._database.run(self._titles)

    async def events(self, matches: list[Match]) -> dict[Match, Event]:
        def read(connection: Connection) -> dict[Match, Event]:
            rows = connection.execute(_EVENTS, [[one.session_id for one in matches], [one.seq for one in matches]])
            return {matches[place - 1]: decode(data.encode()) for place, data in rows}

        return await self._database.run(read) if matches else {}

    async def names(self, session_ids: Collection[str]) -> dict[str, SessionName]:
        return await self._database.run(names_of, session_ids) if session_ids else {}

    def _chosen(self, values: Values) -> str:
        return f"{condition(self._filters, values)} AND sessions.id <> ALL({values.texts(self._without)})"

    def _titles(self, connection: Connection) -> list[tuple[Match, str]]:
        values = Values()
        has_words = f"title_words IS NOT NULL AND title_words::tsvector @@ {values.text(self._tsquery([]))}::tsquery"
        titled = read_sessions(connection, f"WHERE {has_words} AND {self._chosen(values)}", values)
        rows = connection.execute(_FIRST_SEQS, [[one.key for one in titled]]) if titled else ()
        found = []
        for one, (seq,) in zip(titled, rows, strict=True):
            ts = min(one.summary.started or 0, one.last_active)
            if seq and one.summary.title:
                found.append((Match(millisecond_of(ts), ts, one.id, seq), one.summary.title))
        return found

    def _newest(self, connection: Connection, scope: Scope, wanted: int) -> list[Match]:
        found: list[Match] = []
        taken: Counter[str] = Counter()
        keys = self._session_keys(connection, scope)
        with connection.transaction():
            connection.execute("SET LOCAL enable_seqscan = off")  # each statement then has only one index to use
            for stretch in _stretches(connection, scope, keys, lambda: len(found) / wanted):
                for match in self._in_stretch(connection, stretch, scope, wanted - len(found)):
                    if taken[match.session_id] != scope.most_a_session:
                        taken[match.session_id] += 1
                        if scope.shown_from is None or match[:4] < scope.shown_from[:4]:
                            found.append(match)
                if len(found) >= wanted:
                    break
        return found[:wanted]

    def _session_keys(self, connection: Connection, scope: Scope) -> list[int] | None:
        """None if the search covers too many sessions to name them."""
        values = Values()
        if scope.session_ids is not None:
            query = f"SELECT key FROM sessions WHERE id = ANY({values.texts(scope.session_ids)})"
            return [key for (key,) in connection.execute(query, values)]
        if not self._filters:
            return None
        query = f"SELECT key FROM sessions WHERE {self._chosen(values)} LIMIT {_MOST_SESSIONS_NAMED + 1}"
        keys = [key for (key,) in connection.execute(query, values)]
        return keys if len(keys) <= _MOST_SESSIONS_NAMED else None

    def _in_stretch(self, connection: Connection, stretch: _Stretch, scope: Scope, wanted: int) -> list[Match]:
        """Newest first. Where the scope limits a session's matches, it gives that many of every session."""
        values, before = Values(), scope.before
        since, until = values.time(stretch.since), values.time(stretch.until)
        if stretch.index_words is None:
            matches = f"ts >= {since} AND ts < {until} AND {self._like(values)}"
        else:
            # The sum keeps the planner from the index on `ts`. Only a phrase needs the event's words to be read.
            tsquery = values.text(self._tsquery(stretch.index_words))
            matches = f"search_vector(words, session, ts) @@ {tsquery}::tsquery"
            matches += f" AND ts + 0 >= {since} AND ts + 0 < {until}"
            if any(len(phrase.words) > 1 for term in self._terms.required for one in term for phrase in one):
                matches += f" AND {self._like(values)}"
        place = f"({values.time(before.ts)}, {values.text(before.session_id)}, {values.add(before.seq, 'numeric')})"
        query = f"""
            SELECT ts, id, seq FROM (SELECT ts, session, seq FROM events WHERE {matches} ORDER BY ts DESC) AS events,
                LATERAL (SELECT id FROM sessions WHERE key = session AND {self._chosen(values)} OFFSET 0) AS sessions
            WHERE (ts, id, seq) < {place}
        """
        if scope.most_a_session:
            query = f"""
                SELECT ts, id, seq FROM (
                    SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts DESC, seq DESC) FROM ({query}) AS found
                ) AS ranked WHERE row_number <= {values.add(scope.most_a_session, "bigint")}
            """
        limit = values.add(None if scope.most_a_session else wanted, "bigint")
        rows = connection.execute(f"{query} ORDER BY ts DESC, id DESC, seq DESC LIMIT {limit}", values)
        return [Match(millisecond_of(ts), ts, session_id, seq) for ts, session_id, seq in rows]

    def _tsquery(self, index_words: list[list[str]]) -> str:
        narrowing = (" | ".join(f"'{word}'" for word in words) for words in index_words)
        return " & ".join([self._terms.spelled(tsquery_of, " & ", " | "), *(f"({choices})" for choices in narrowing)])

    def _like(self, values: Values) -> str:
        return self._terms.spelled(lambda phrase: f"words LIKE {values.text(pattern_of(phrase))}")


def _stretches(
    connection: Connection, scope: Scope, keys: list[int] | None, share_found: Callable[[], float]
) -> Iterator[_Stretch]:
    """The scope's period, newest first. `share_found` says how full the page is so far."""
    since, until = scope.since, math.nextafter(scope.before.ts, math.inf)
    sessions = [] if keys is None else [[f"#s{key}" for key in keys]]
    if keys is not None and (scope.session_ids is not None or len(keys) <= _FEW_SESSIONS):
        yield from [_Stretch(since, until, sessions)] if keys else ()
        return
    events_read = 0
    for count in _EVENTS_READ:
        if events_read > share_found() * sum(_EVENTS_READ):
            break  # at this rate, reading on would not fill the page
        query = "SELECT ts FROM events WHERE ts >= %s AND ts < %s ORDER BY ts DESC OFFSET %s LIMIT 1"
        (start,) = connection.execute(query, [since, until, count]).fetchone() or (since,)
        yield _Stretch(start, until, None)
        if start <= since:
            return
        until, events_read = start, events_read + count
    for prefix, span, count in _INDEXED_STRETCHES:
        numbers = range(math.ceil(until / span) - count, math.ceil(until / span))
        start = max(since, numbers[0] * span)
        yield _Stretch(start, until, [*sessions, [f"{prefix}{number}" for number in numbers]])
        if start <= since:
            return
        until = start
    yield _Stretch(since, until, sessions)
