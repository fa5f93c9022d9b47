"""Finds a search's newest matches in PostgreSQL, one stretch of time after another."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable

from board.model.commits import SHORTEST_HASH, is_same_hash
from board.model.event import Event
from board.model.jsontext import decode
from board.queries.interface import Filters
from board.queries.results.rows import SessionName
from board.queries.search import Matches, Scope, SearchStore
from board.queries.search_syntax import Phrase, Reading, SearchTerms
from board.store.search_shard import Match, millisecond_of
from board.team.connecting import Connection
from board.team.database import Database
from board.team.filters import Values, condition
from board.team.search_stretches import MOST_SESSIONS_NAMED, Stretch, of_all, of_sessions
from board.team.session_columns import facets
from board.team.sessions import names_of, read_sessions
from board.team.words import pattern_of, tsquery_of

_MOST_INDEXED_TERMS = 6
_SHORTEST_INDEXED_PREFIX = 3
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


class _TeamMatches(Matches):
    def __init__(self, database: Database, terms: SearchTerms, filters: Filters, without: Collection[str]) -> None:
        self._database = database
        self._terms = terms
        self._indexed = _for_the_index(terms)
        self._filters = filters
        self._without = without

    async def newest(self, scope: Scope, wanted: int) -> list[Match]:
        return await self._database.run(self._newest, scope, wanted)

    async def titles(self) -> Iterable[tuple[Match, str]]:
        return () if self._terms.has_operator else await self._database.run(self._titles)

    async def events(self, matches: list[Match]) -> list[tuple[Match, Event]]:
        def read(connection: Connection) -> list[tuple[Match, Event]]:
            rows = connection.execute(_EVENTS, [[one.session_id for one in matches], [one.seq for one in matches]])
            return [(matches[place - 1], decode(data.encode())) for place, data in rows]

        return await self._database.run(read) if matches else []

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
        period = scope.since, math.nextafter(scope.before.ts, math.inf)
        if (last_events := self._last_events(connection, scope)) is None:
            stretches = of_all(connection, *period, lambda: len(found) / wanted)
        else:
            stretches = of_sessions(last_events, *period)
        with connection.transaction():
            connection.execute("SET LOCAL enable_seqscan = off")  # each statement then has only one index to use
            for stretch in stretches:
                for match in self._in_stretch(connection, stretch, scope, wanted - len(found)):
                    if taken[match.session_id] != scope.most_a_session:
                        taken[match.session_id] += 1
                        if scope.shown_from is None or match[:4] < scope.shown_from[:4]:
                            found.append(match)
                if len(found) >= wanted:
                    break
        return found[:wanted]

    def _last_events(self, connection: Connection, scope: Scope) -> dict[int, float] | None:
        """For `of_sessions`. None if the search covers too many sessions to name them."""
        values = Values()
        if scope.session_ids is not None:
            query = f"SELECT key FROM sessions WHERE id = ANY({values.texts(scope.session_ids)})"
            return {key: math.inf for (key,) in connection.execute(query, values)}
        if not self._filters:
            return None
        # A summary arrives no later than the lines that it sums up, so `active` covers every stored event.
        query = f"SELECT key, coalesce(upper(active), 'Infinity') FROM sessions WHERE {self._chosen(values)}"
        found: dict[int, float] = dict(connection.execute(f"{query} LIMIT {MOST_SESSIONS_NAMED + 1}", values))
        return found if len(found) <= MOST_SESSIONS_NAMED else None

    def _in_stretch(self, connection: Connection, stretch: Stretch, scope: Scope, wanted: int) -> list[Match]:
        """Newest first. Where the scope limits a session's matches, it gives that many of every session."""
        values, before = Values(), scope.before
        since, until = values.time(stretch.since), values.time(stretch.until)
        if stretch.index_words is None:
            matches = f"ts >= {since} AND ts < {until} AND {self._like(values)}"
        else:
            # The sum keeps the planner from the index on `ts`.
            tsquery = values.text(self._tsquery(stretch.index_words))
            matches = f"search_vector(words, session, ts) @@ {tsquery}::tsquery"
            matches += f" AND ts + 0 >= {since} AND ts + 0 < {until}"
            has_phrase = any(len(one.words) > 1 for term in self._terms.required for one in itertools.chain(*term))
            if has_phrase or self._indexed != self._terms:  # otherwise no event's words need be read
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

    def _tsquery(self, index_words: list[str]) -> str:
        narrowing = " | ".join(f"'{word}'" for word in index_words)
        return self._indexed.spelled(tsquery_of, " & ", " | ") + (narrowing and f" & ({narrowing})")

    def _like(self, values: Values) -> str:
        """COALESCE spares the planner an estimate for each pattern, which takes seconds for a long pasted text."""
        likes = self._terms.spelled(lambda phrase: f"words LIKE {values.text(pattern_of(phrase))}")
        return f"coalesce({likes}, false)"


def _for_the_index(terms: SearchTerms) -> SearchTerms:
    """The longest terms, which narrow a search the most. The index is slow for hundreds of terms, and for a short
    prefix, since it then gathers the events of thousands of words."""

    def is_short_prefix(phrase: Phrase) -> bool:
        return phrase.is_prefix and len(phrase.words[-1]) < _SHORTEST_INDEXED_PREFIX

    def shortened(phrase: Phrase) -> Phrase:
        return Phrase(phrase.words[:-1], False) if is_short_prefix(phrase) and phrase.words[:-1] else phrase

    def length(term: tuple[Reading, ...]) -> int:
        return min(len("".join(phrase.words)) for phrase in itertools.chain(*term))

    required = [tuple(tuple(map(shortened, reading)) for reading in term) for term in terms.required]
    quick = [term for term in required if not any(map(is_short_prefix, itertools.chain(*term)))] or required
    longest = sorted(quick, key=length, reverse=True)[:_MOST_INDEXED_TERMS]
    return terms._replace(required=[term for term in required if term in longest])
