"""Reads and writes the cache's table of tallies, which has a row for each session, model and slot."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

from board.model.jsontext import encode
from board.store.cache import Cache

_SUMMED = ("requests", "input", "output", "cache_read", "cache_write", "cost", "priced", "unpriced", "approximate")
_SUMS = ", ".join(f"sum({column})" for column in _SUMMED)
_ADD = f"""
INSERT INTO tallies VALUES (?, ?, ?{", ?" * len(_SUMMED)})
ON CONFLICT (session, model, slot) DO UPDATE SET {", ".join(f"{name} = {name} + excluded.{name}" for name in _SUMMED)}
"""
_DELETE_IF_EMPTY = "DELETE FROM tallies WHERE session = ? AND model = ? AND slot = ? AND requests = 0"
_OF_SESSIONS = "session IN (SELECT value FROM json_each(?))"
_SIZE = "(input + output + cache_read + cache_write)"
_PART_OF_A_SLOT = f"""
SELECT session, model, ?, count(*), sum(input), sum(output), sum(cache_read), sum(cache_write), coalesce(sum(cost), 0),
    count(cost), sum({_SIZE} * (cost IS NULL)), sum({_SIZE} * approximate)
FROM claims
WHERE counted AND ts >= ? AND ts < ? AND session IN (SELECT session FROM tallies WHERE slot = ? AND {_OF_SESSIONS})
GROUP BY 1, 2
"""

Rows = list[tuple[Any, ...]]
"""Each holds a session, a model, a slot (0 unless `by_slot`), and a tally's figures."""


def add_to_tallies(db: sqlite3.Connection, changes: Mapping[tuple[str, str, int], Sequence[int]]) -> None:
    db.executemany(_ADD, [(*key, *change) for key, change in changes.items()])
    db.executemany(_DELETE_IF_EMPTY, [key for key, (requests, *_) in changes.items() if requests <= 0])


def sums_of_all_time(cache: Cache) -> list[tuple[Any, ...]]:
    """Rows of session, model, the first and the last slot, and a tally's figures."""
    return cache.select(f"SELECT session, model, min(slot), max(slot), {_SUMS} FROM tallies GROUP BY 1, 2")


def sums_of_slots(cache: Cache, start: float, end: float, sessions: list[str], *, by_slot: bool) -> Rows:
    chosen = f"FROM tallies WHERE slot >= ? AND slot < ? AND {_OF_SESSIONS}"
    query = f"SELECT * {chosen}" if by_slot else f"SELECT session, model, 0, {_SUMS} {chosen} GROUP BY 1, 2"
    return cache.select(query, start, end, encode(sessions).decode())


def sums_within_slot(cache: Cache, slot: int, start: float, end: float, sessions: list[str], *, by_slot: bool) -> Rows:
    """A tally covers its whole slot, so these sums come from the claims."""
    return cache.select(_PART_OF_A_SLOT, slot * by_slot, start, end, slot, encode(sessions).decode())
