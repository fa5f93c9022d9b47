"""Finds the families that a report covers, and what each spent in its period."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import NamedTuple

from board.model.identity import is_model_called
from board.queries.family.period import Period
from board.queries.family.report import ActiveFamily, lasting_filters
from board.queries.interface import Filters
from board.store.ledger import Tally, split_at_slots
from board.system.time_slice import TimeSlice
from board.team.connecting import Connection
from board.team.database import Database
from board.team.filters import Values, condition
from board.team.reader import TALLY_SUMS, TeamReaders
from board.team.roll_up import SUMS
from board.team.sessions import Stored, by_id
from board.team.usage import OF_A_REQUEST

MAX_LINES = 100_000
"""How many lines a report may fold, besides those of its latest family. The cache of folded logs has room for them."""

_FAMILIES_AT_ONCE = 200

# A subagent whose root has not been forwarded is a family of its own, so that its cost still counts.
_FAMILIES = """
WITH heads AS (
    SELECT DISTINCT head.* FROM sessions, LATERAL (
        SELECT id, last_active, root IS NULL AS is_root FROM sessions AS head
        WHERE head.id = sessions.root AND head.root IS NULL
        UNION ALL SELECT sessions.id, sessions.last_active, sessions.root IS NULL
        ORDER BY is_root DESC LIMIT 1
    ) AS head
    WHERE {active}
)
SELECT heads.id, array_agg(sessions.id), array_agg(sessions.key) FILTER (WHERE {lasting}), bool_or({untimed})
FROM heads, LATERAL (
    SELECT * FROM sessions WHERE id = heads.id UNION ALL SELECT * FROM sessions WHERE root = heads.id AND is_root
    OFFSET 0 -- keeps the planner to one look-up for each family, where a join might scan every session
) AS sessions
GROUP BY heads.id, heads.last_active HAVING bool_or({lasting}) ORDER BY heads.last_active DESC, heads.id DESC
"""
# The quarters of an hour that lie only partly in the period are summed from their requests.
_SPENT = f"""
SELECT session, model, {TALLY_SUMS} FROM (
    SELECT session, model, {", ".join(SUMS)} FROM session_usage WHERE slot >= %(first)s AND slot < %(last)s
    UNION ALL
    SELECT session, model, {OF_A_REQUEST} FROM requests
    WHERE ts >= %(since)s AND ts < %(until)s
        AND (%(since)s < %(first)s AND ts < %(first)s OR %(last)s < %(until)s AND ts >= %(last)s)
) AS spent
WHERE session = ANY(%(keys)s) GROUP BY session, model
"""


class _Family(NamedTuple):
    root: str
    ids: list[str]
    keys: list[int]
    """Of the members that the filters choose."""
    matches_now: bool | None


async def active_families(database: Database, readers: TeamReaders, filters: Filters) -> AsyncIterator[ActiveFamily]:
    """Which families may be loaded does not depend on what is cached, so every server gives the same report."""
    families = await database.run(_families, filters)
    lines_left, is_first, time_slice = MAX_LINES, True, TimeSlice()
    for start in range(0, len(families), _FAMILIES_AT_ONCE):
        some = families[start : start + _FAMILIES_AT_ONCE]
        found = {one.id: one for one in await readers.of(functools.partial(_members, some))}
        spent = await database.run(_spent, some, filters)
        for family in some:
            await time_slice.pause_if_used_up()
            if family.root not in found:
                continue  # it has just been deleted
            # Each reader is let go after its turn, since it keeps its folded log in memory.
            members = [found.pop(one) for one in (family.root, *sorted(family.ids)) if one in found]
            lines = 0 if is_first else sum(member.holding.lines for member in members)
            may_load = lines <= lines_left
            lines_left, is_first = lines_left - lines * may_load, False
            yield ActiveFamily(members, spent[family.root], bool(family.matches_now), may_load)


def _families(connection: Connection, filters: Filters) -> list[_Family]:
    """Latest activity first."""
    values = Values()
    # A family belongs to one owner, so that filter can narrow the search for active sessions.
    active = Filters(since=filters.since, until=filters.until, owner=filters.owner)
    query = _FAMILIES.format(
        active=condition(active, values),
        lasting=condition(lasting_filters(filters), values),
        untimed=condition(dataclasses.replace(filters, since=None, until=None), values),
    )
    return [_Family(*row) for row in connection.execute(query, values)]


def _members(families: list[_Family], connection: Connection) -> list[Stored]:
    return list(by_id(connection, (member for family in families for member in family.ids)).values())


def _spent(connection: Connection, families: list[_Family], filters: Filters) -> defaultdict[str, Tally]:
    """By the id of each root."""
    period = Period.of(filters)
    roots = {key: family.root for family in families for key in family.keys}
    first, last, _ = split_at_slots(*period)
    values = {"keys": list(roots), **period._asdict(), "first": first, "last": last}
    spent: defaultdict[str, Tally] = defaultdict(Tally)
    for key, model, *sums in connection.execute(_SPENT, values):
        if not filters.model or is_model_called(model, filters.model):
            spent[roots[key]] = spent[roots[key]].plus(map(int, sums))
    return spent
