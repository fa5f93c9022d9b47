"""Sums a team's usage in SQL.

Whole quarters of an hour come from the roll-up, or from each session's own sums where sessions must be told apart. A
quarter of an hour that lies only partly in the period is summed from its requests.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import date, timedelta
from typing import Any, TypeVar

from board.model.dates import day_of, day_start
from board.model.identity import is_model_called
from board.queries.interface import Filters, Grouping
from board.queries.results.rows import SessionName
from board.queries.results.usage import Measure
from board.queries.usage import ChosenUsage, Groups, Used
from board.store.ledger import SLOT_SECONDS, Tally, slot_of, split_at_slots
from board.store.log_lines import LATEST_TS
from board.team.connecting import Connection
from board.team.filters import Values, condition
from board.team.roll_up import SPANS, SUMS, covering
from board.team.session_columns import facets
from board.team.sessions import names_of

T = TypeVar("T")

_DAY = 24 * 3600
_FEW_SESSIONS = 500
_END_OF_TIME = LATEST_TS + SLOT_SECONDS
_TOKENS = "(input + output + cache_read + cache_write)"
OF_A_REQUEST = f"""
1, input, output, cache_read, cache_write, coalesce(nano_cost, 0), (nano_cost IS NOT NULL)::int,
{_TOKENS} * (nano_cost IS NULL)::int, {_TOKENS} * is_approximate::int, 0
"""
_OF_A_WAIT = "0, " * len(Tally._fields) + "waited_micros"
_COLUMNS = ", ".join(SUMS)
_SUMMED = ", ".join(f"sum({name})" for name in SUMS)
_KEYS = {
    "all": "''",
    "model": "model",
    "session": "sessions.id",
    "tag": "unnest(coalesce(nullif(sessions.tags, '{}'), ARRAY['']))",
}


def ask(connection: Connection, filters: Filters, question: Callable[[ChosenUsage], T]) -> T:
    """All of a question's statements see one snapshot, so that its groups add up to its total."""
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        return question(_TeamUsage(connection, filters))


class _TeamUsage(ChosenUsage):
    def __init__(self, connection: Connection, filters: Filters) -> None:
        self._connection = connection
        self._zone = filters.zone
        self._session_filters = dataclasses.replace(filters, since=None, until=None, model=frozenset())
        self._models = self._models_called(filters.model) if filters.model else None
        self._since = min(max(filters.since or 0, 0), _END_OF_TIME)
        self._until = _END_OF_TIME if filters.until is None else min(max(filters.until, 0), _END_OF_TIME)
        first, end, self._edges = split_at_slots(self._since, self._until)
        self._first, self._end = int(first), int(end)

    def total(self) -> Used:
        values = Values()
        [sums] = self._connection.execute(f"SELECT {_SUMMED} FROM {self._entries('all', values)}", values)
        return _used([sums])

    def groups(self, by: Grouping) -> Groups:
        values = Values()
        if by == "day":
            return self._by_key_and_day(self._entries("all", values, days_of=[""]), values)[""]
        query = f"SELECT key, {_SUMMED} FROM {self._entries(by, values)} GROUP BY key"
        rows: defaultdict[str | None, list[list[Any]]] = defaultdict(list)
        spellings: dict[str, str] = {}
        for key, *sums in sorted(self._connection.execute(query, values)):
            rows[(spellings.setdefault(key.casefold(), key) if by == "tag" else key) or None].append(sums)
        return {key: _used(sums) for key, sums in rows.items()}

    def days_of(self, by: Grouping, keys: list[str | None]) -> list[Groups]:
        values, stored_keys = Values(), [key or "" for key in keys]
        first_tag = _first_tag(stored_keys, values) if by == "tag" else None
        days = self._by_key_and_day(self._entries(by, values, days_of=stored_keys, key=first_tag), values)
        return [days[key] for key in stored_keys]

    def largest_sessions(self, measure: Measure, limit: int) -> tuple[Groups, int]:
        values = Values()
        # Floats sum several times faster than numerics, and are exact up to nine million dollars for a session.
        size, unpriced = (
            f"sum(least({figure}, 9e18)::bigint::float8)"
            for figure in ("nano_cost" if measure == "cost" else _TOKENS, "unpriced")
        )
        ranking = f"""
            SELECT key, count(*) OVER () FROM {self._entries("session", values, key="session")} GROUP BY key
            ORDER BY {size} DESC, {unpriced} DESC, key LIMIT {values.add(max(limit, 1), "bigint")}
        """
        largest = self._connection.execute(ranking, values).fetchall()
        values = Values()
        entries = self._entries("session", values, sessions=[key for key, _ in largest])
        query = f"SELECT key, {_SUMMED} FROM {entries} GROUP BY key"
        groups = {key: _used([sums]) for key, *sums in self._connection.execute(query, values)}
        return groups, largest[0][1] if largest else 0

    def names(self, session_ids: Collection[str]) -> dict[str, SessionName]:
        return names_of(self._connection, session_ids)

    def _models_called(self, names: frozenset[str]) -> list[str]:
        query = "SELECT DISTINCT key FROM usage_totals WHERE dimension = 'model' AND span = %s"
        return [model for (model,) in self._connection.execute(query, [SPANS[-1]]) if is_model_called(model, names)]

    @functools.cached_property
    def _days(self) -> dict[date, tuple[int, int]]:
        """The days that may have usage, in order, each with its first slot and that of the next day.

        They come from the roll-up, since a wrong clock can put centuries between the first and the last.
        """
        query = "SELECT start FROM usage_totals WHERE dimension = 'all' AND span = %s AND start > %s AND start < %s"
        starts = self._connection.execute(query, [_DAY, int(self._since) - _DAY, int(self._until) + 1])
        days = {day_of(start + later, self._zone) for (start,) in starts for later in (0, _DAY // 2, _DAY - 1)}
        return {day: (self._first_slot(day), self._first_slot(day + timedelta(1))) for day in sorted(days)}

    def _first_slot(self, day: date) -> int:
        return -slot_of(-day_start(day, self._zone))

    def _by_key_and_day(self, entries: str, values: Values) -> dict[str, dict[str | None, Used]]:
        days, starts = list(self._days), values.add([start for start, _ in self._days.values()], "bigint[]")
        query = f"SELECT key, width_bucket(slot, {starts}), {_SUMMED} FROM {entries} GROUP BY 1, 2"
        groups: defaultdict[str, dict[str | None, Used]] = defaultdict(dict)
        for key, number, *sums in self._connection.execute(query, values):
            groups[key][days[number - 1].isoformat()] = _used([sums])
        return groups

    @functools.cached_property
    def _few_sessions(self) -> list[int] | None:
        """The keys of the chosen sessions, if they are few. Without them, the planner reads the period of everyone."""
        if not self._session_filters:
            return None
        values = Values()
        query = f"SELECT key FROM sessions WHERE {condition(self._session_filters, values)} LIMIT {_FEW_SESSIONS + 1}"
        keys = [key for (key,) in self._connection.execute(query, values)]
        return keys if len(keys) <= _FEW_SESSIONS else None

    def _entries(
        self,
        dimension: str,
        values: Values,
        *,
        days_of: list[str] | None = None,
        key: str | None = None,
        sessions: list[int] | None = None,
    ) -> str:
        """A table of `key`, `slot` and the sums.

        With `days_of` it has only these keys, and no entry that reaches into two days. `key` is SQL to use in place of
        the dimension's own key. `sessions` are the keys of some of the chosen sessions.
        """
        filters, models = self._session_filters, self._models
        is_rolled_up = not (key or filters or dimension == "session") and (models is None or dimension == "model")
        key = key or _KEYS.get(dimension, f"coalesce(sessions.{dimension}, '')")
        sessions = self._few_sessions if sessions is None else sessions
        chosen = (
            condition(filters, values) if sessions is None else f"session = ANY({values.add(sessions, 'bigint[]')})"
        )
        if models is not None:
            chosen += f" AND model = ANY({values.texts(models)})"
        joined = "JOIN sessions ON sessions.key = session" if "sessions." in key + chosen else ""

        def part(table: str, slot: str, sums: str, when: str) -> str:
            return f"SELECT {key}, {slot}, {sums} FROM {table} {joined} WHERE {when} AND {chosen}"

        if is_rolled_up:
            parts = [self._rolled_up(dimension, values, days_of or models, by_day=bool(days_of))]
        else:
            slot = "slot" if sessions is None else "slot + 0"  # the sum makes the planner use the index by session
            parts = [part("session_usage", "slot", _COLUMNS, f"{slot} >= {self._first} AND {slot} < {self._end}")]
        for start, end in self._edges:
            slot, within = str(slot_of(start)), f"ts >= {values.time(start)} AND ts < {values.time(end)}"
            parts.append(part("requests", slot, OF_A_REQUEST, within))
            parts.append(part("session_usage", "slot", _OF_A_WAIT, f"slot = {slot} AND waited_micros > 0"))
        entries = f"({' UNION ALL '.join(parts)}) AS entries (key, slot, {_COLUMNS})"
        return f"{entries} WHERE key = ANY({values.texts(days_of)})" if days_of else entries

    def _rolled_up(self, dimension: str, values: Values, keys: list[str] | None, *, by_day: bool) -> str:
        has_key = "true" if keys is None else f"key = ANY({values.texts(keys)})"
        periods = self._days.values() if by_day else [(self._first, self._end)]
        ranges = [one for start, end in periods for one in covering(max(start, self._first), min(end, self._end))]
        arrays = ", ".join(values.add([one[index] for one in ranges], "bigint[]") for index in range(3))
        # OFFSET keeps the planner from reading the whole dimension: it looks each range up in the index.
        return f"""
            SELECT key COLLATE "default", start, {_COLUMNS}
            FROM unnest({arrays}) AS range (length, first, past), LATERAL (
                SELECT * FROM usage_totals WHERE dimension = {values.text(dimension)}
                AND span = length AND start >= first AND start < past AND {has_key} OFFSET 0
            ) AS totals
        """


def _first_tag(tags: list[str], values: Values) -> str:
    """SQL for the first of these tags that a session has. The empty one stands for having none."""
    cases = ""
    for tag in tags:
        has_it = (
            f"sessions.facets && {values.texts(facets('tag', [tag.casefold()]))}" if tag else "sessions.tags = '{}'"
        )
        cases += f" WHEN {has_it} THEN {values.text(tag)}"
    return f"CASE{cases} END"


def _used(rows: Iterable[Iterable[Any]]) -> Used:
    """The sum of rows of `SUMS`."""
    *tally, waited_micros = (sum(int(value or 0) for value in column) for column in zip(*rows, strict=True))
    return Used(Tally(*tally), waited_micros / 1e6)
