"""Reads sessions as their homes summed them up: by id, by family, and in listings."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from board.model.forwarding import MAX_NAME_CHARS, Summary
from board.queries.forwarded import row_of, when_silent
from board.queries.interface import FILTERS_WITH_OPTIONS, Filters, NoSuchSession
from board.queries.results.rows import ListCursor, Listing, Row, SessionName
from board.team.connecting import Connection
from board.team.filters import FACET_FILTERS, IS_LIVE, IS_SILENT, Values, condition
from board.team.session_columns import decode_summary

LATEST_FIRST = "ORDER BY sessions.last_active DESC, sessions.id DESC"

# UNION ends the search where parents form a loop.
_FAMILY = """
WITH RECURSIVE family (id) AS (
    SELECT {} COLLATE "C" UNION SELECT child.id FROM family JOIN sessions AS child ON child.parent = family.id
)
SELECT id FROM family
"""
_WITH_SHOWN_VALUES = ("project", "agent", "model", "tag")
_LATEST_VALUES = """
SELECT facet, value FROM unnest(%s::text[]) AS facet,
    LATERAL (SELECT value FROM facet_counts WHERE name = facet ORDER BY last_active DESC LIMIT %s) AS latest
"""


class Stored(NamedTuple):
    """A session. While its sender is silent, `summary` is the one to show then."""

    key: int
    id: str
    owner: str
    last_active: float
    """Its place in a listing. Unlike the summary's, it is never far in the future."""
    summary: Summary

    @property
    def row(self) -> Row:
        return row_of(self.id, self.owner, self.summary)

    @property
    def name(self) -> SessionName:
        return SessionName(self.id, self.summary.label, self.summary.title, self.summary.project)


def read_sessions(connection: Connection, clauses: str, values: Values) -> list[Stored]:
    """`clauses` is the SQL that follows `FROM sessions`."""
    query = f"SELECT key, id, owner, last_active, summary, {IS_SILENT} FROM sessions {clauses}"
    found = []
    for key, session_id, owner, last_active, text, is_silent in connection.execute(query, values):
        summary = decode_summary(text)
        found.append(Stored(key, session_id, owner, last_active, when_silent(summary) if is_silent else summary))
    return found


def by_id(connection: Connection, session_ids: Iterable[str]) -> dict[str, Stored]:
    """In the given order. Unknown ids are left out."""
    values, wanted = Values(), list(session_ids)
    found = {one.id: one for one in read_sessions(connection, f"WHERE id = ANY({values.texts(wanted)})", values)}
    return {session_id: found[session_id] for session_id in wanted if session_id in found}


def names_of(connection: Connection, session_ids: Iterable[str]) -> dict[str, SessionName]:
    return {one.id: one.name for one in by_id(connection, session_ids).values()}


def read_family(connection: Connection, session_id: str) -> list[Stored]:
    """The session, and then its subagents at every depth. Raises NoSuchSession."""
    values = Values()
    members = read_sessions(connection, f"WHERE id = ANY(ARRAY({_FAMILY.format(values.text(session_id))}))", values)
    if not any(one.id == session_id for one in members):
        raise NoSuchSession(session_id)
    return sorted(members, key=lambda one: (one.id != session_id, one.summary.started or 0, one.id))


def live_rows(connection: Connection) -> list[Row]:
    return [one.row for one in read_sessions(connection, f"WHERE {IS_LIVE} {LATEST_FIRST}", Values())]


def listing(connection: Connection, filters: Filters, limit: int, cursor: ListCursor | None) -> Listing:
    values = Values()
    chosen = condition(filters, values)
    if cursor:
        chosen += f" AND (last_active, id) < ({values.time(cursor[0])}, {values.text(cursor[1])})"
    found = read_sessions(connection, f"WHERE {chosen} {LATEST_FIRST} LIMIT {values.add(limit + 1, 'bigint')}", values)
    next_cursor = (found[limit - 1].last_active, found[limit - 1].id) if len(found) > limit else None
    total = count(connection, filters) if cursor or next_cursor else len(found)
    return Listing([one.row for one in found[:limit]], total, next_cursor)


def count(connection: Connection, filters: Filters) -> int:
    """The counts for no filter and for one value of one filter are kept, so these scan no sessions."""
    values = Values()
    chosen = [(name, value) for name in FACET_FILTERS for value in getattr(filters, name)]
    if not filters:
        query = "SELECT sum(session_count) FROM senders"
    elif len(chosen) == 1 and not dataclasses.replace(filters, **{chosen[0][0]: frozenset()}):  # type: ignore[arg-type]
        name, value = chosen[0]
        is_facet = f"name = {values.text(name)} AND value = {values.text(value[:MAX_NAME_CHARS])}"
        query = f"SELECT sum(sessions) FROM facet_counts WHERE {is_facet}"
    else:
        query = f"SELECT count(*) FROM sessions WHERE {condition(filters, values)}"
    [(total,)] = connection.execute(query, values)
    return int(total or 0)


def filter_values(connection: Connection, limit: int) -> dict[str, list[str]]:
    names = {f"shown_{name}" if name in _WITH_SHOWN_VALUES else name: name for name in FILTERS_WITH_OPTIONS}
    options: dict[str, dict[str, str]] = {name: {} for name in FILTERS_WITH_OPTIONS}
    for facet, value in connection.execute(_LATEST_VALUES, [list(names), limit]):
        options[names[facet]].setdefault(value.casefold() if names[facet] == "tag" else value, value)
    return {name: sorted(found.values(), key=str.casefold) for name, found in options.items()}
