"""Keeps `session_usage` and its roll-up, `usage_totals`, in step with the requests and waits, in their transaction.

`usage_totals` has a dimension for each grouping but `day` and `session`, and the dimension `all`. A session with no
value in a dimension has the key ''. A session counts under each of its tags, as it spells them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import add, neg
from typing import Any

from board.model.forwarding import PricedRequest, Summary
from board.model.jsontext import encode
from board.store.claims import UNKNOWN_MODEL
from board.store.ledger import SLOT_SECONDS, slot_of
from board.team.connecting import Connection

SPANS = (SLOT_SECONDS, 2 * 3600, 24 * 3600, 8 * 24 * 3600)
"""Each divides the next, and a row starts at a multiple of its span. So a few rows of a group cover any period."""
SUMS = (
    *("requests", "input", "output", "cache_read", "cache_write"),
    *("nano_cost", "priced_requests", "unpriced", "approximate", "waited_micros"),
)
"""The fields of a `Tally`, and then the time waited."""
SESSION_DIMENSIONS = ("owner", "project", "agent", "task", "source", "branch", "host", "ticket")

Groups = list[tuple[str, str]]
"""A session's dimensions, each with its key."""
Sums = tuple[int, ...]
Usage = dict[tuple[int, str], Sums]
"""By slot and model."""

_NOTHING = (0,) * len(SUMS)
_COLUMNS = ", ".join(SUMS)
_NUMBERS = ", ".join(f"(sums->>{index})::numeric" for index in range(len(SUMS)))
_REPLACE_USAGE = f"""
INSERT INTO session_usage
SELECT session, slot, model, {_NUMBERS}
FROM jsonb_to_recordset(%s::jsonb) AS given (session bigint, slot bigint, model text, sums jsonb)
ON CONFLICT (session, slot, model) DO UPDATE SET ({_COLUMNS}) = ({", ".join(f"excluded.{name}" for name in SUMS)})
"""
_DELETE_USAGE = """
DELETE FROM session_usage
USING jsonb_to_recordset(%s::jsonb) AS given (session bigint, slot bigint, model text)
WHERE (session_usage.session, session_usage.slot, session_usage.model) = (given.session, given.slot, given.model)
"""
# Every writer locks rows in the same order, so none deadlocks. The rows of the present, which all want, come last.
_ADD_TO_TOTALS = f"""
WITH change (groups, slot, model, entries, {_COLUMNS}) AS MATERIALIZED (
    SELECT groups, slot, model, entries, {_NUMBERS}
    FROM jsonb_to_recordset(%s::jsonb) AS given (groups jsonb, slot bigint, model text, entries bigint, sums jsonb)
), sums AS (
    SELECT one->>0 AS dimension, span, slot / span * span AS start, one->>1 AS key, sum(entries) AS entries,
        {", ".join(f"sum({name})" for name in SUMS)}
    FROM change, jsonb_array_elements(groups || jsonb_build_array(jsonb_build_array('model', model))) AS one,
        unnest(ARRAY{list(SPANS)}) AS span
    GROUP BY 1, 2, 3, 4
), stored AS (
    INSERT INTO usage_totals AS total SELECT * FROM sums ORDER BY start + span, span, dimension, key
    ON CONFLICT (dimension, span, start, key)
    DO UPDATE SET {", ".join(f"{name} = total.{name} + excluded.{name}" for name in ("entries", *SUMS))}
    RETURNING ctid, entries
)
SELECT array_agg(ctid)::text FROM stored WHERE entries = 0
"""


def covering(since: int, until: int, spans: tuple[int, ...] = SPANS) -> list[tuple[int, int, int]]:
    """The fewest rows that cover a period between two slots' starts: each span, with the range of its rows' starts."""
    if since >= until or not spans:
        return []
    *shorter, span = spans
    first, end = -(-since // span) * span, until // span * span
    if first >= end:
        return covering(since, until, tuple(shorter))
    return [*covering(since, first, tuple(shorter)), (span, first, end), *covering(end, until, tuple(shorter))]


def groups_of(columns: Mapping[str, Any]) -> Groups:
    """From a row of `sessions`."""
    own = [(name, columns[name] or "") for name in SESSION_DIMENSIONS]
    return [("all", ""), *own, *(("tag", tag) for tag in columns["tags"] or [""])]


def with_requests(usage: Usage, removed: Iterable[PricedRequest], added: Iterable[PricedRequest]) -> Usage:
    changed = dict(usage)
    for sign, requests in ((-1, removed), (1, added)):
        for one in requests:
            tokens = (one.input, one.output, one.cache_read, one.cache_write)
            size, is_priced = sum(tokens), one.nano_cost is not None
            sums = (1, *tokens, one.nano_cost or 0, is_priced, size * (not is_priced), size * one.is_approximate, 0)
            place = (slot_of(one.ts), one.model)
            changed[place] = tuple(map(add, changed.get(place, _NOTHING), sums if sign > 0 else map(neg, sums)))
    return changed


def with_waits(usage: Usage, summary: Summary) -> Usage:
    """A wait counts under its session's model."""
    waited: defaultdict[tuple[int, str], int] = defaultdict(int)
    for slot, seconds in summary.waits:
        waited[slot_of(slot), summary.agent_model or UNKNOWN_MODEL] += round(seconds * 1e6)
    return {place: (*usage.get(place, _NOTHING)[:-1], waited[place]) for place in {*usage, *waited}}


def read_usage(connection: Connection, keys: list[int]) -> defaultdict[int, Usage]:
    usage: defaultdict[int, Usage] = defaultdict(dict)
    query = f"SELECT session, slot, model, {_COLUMNS} FROM session_usage WHERE session = ANY(%s)"
    for key, slot, model, *sums in connection.execute(query, [keys]) if keys else ():
        usage[key][slot, model] = tuple(map(int, sums))
    return usage


class UsageChanges:
    """Gathers what one transaction changes, so that it holds the rows which all members share only briefly."""

    def __init__(self) -> None:
        self._replaced: list[dict[str, object]] = []
        self._deleted: list[dict[str, object]] = []
        self._differences: list[dict[str, object]] = []

    def add(self, key: int, old_groups: Groups, old: Usage, groups: Groups, new: Usage) -> None:
        new = {place: sums for place, sums in new.items() if any(sums)}
        for place in {*old, *new}:
            before, after = old.get(place, _NOTHING), new.get(place, _NOTHING)
            if before != after:
                row = {"session": key, "slot": place[0], "model": place[1], "sums": after}
                (self._replaced if place in new else self._deleted).append(row)
            if groups != old_groups:
                self._add_difference(old_groups, place, before, _NOTHING)
                self._add_difference(groups, place, _NOTHING, after)
            else:
                self._add_difference(groups, place, before, after)

    def _add_difference(self, groups: Groups, place: tuple[int, str], before: Sums, after: Sums) -> None:
        if before != after:
            sums, entries = list(map(add, after, map(neg, before))), any(after) - any(before)
            self._differences.append(
                {"groups": groups, "slot": place[0], "model": place[1], "entries": entries, "sums": sums}
            )

    def write(self, connection: Connection) -> None:
        for statement, rows in ((_REPLACE_USAGE, self._replaced), (_DELETE_USAGE, self._deleted)):
            if rows:
                connection.execute(statement, [encode(rows).decode()])
        if self._differences:
            [(emptied,)] = connection.execute(_ADD_TO_TOTALS, [encode(self._differences).decode()])
            if emptied:
                connection.execute("DELETE FROM usage_totals WHERE ctid = ANY(%s::tid[])", [emptied])
