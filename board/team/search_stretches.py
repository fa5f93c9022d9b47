"""Divides a search into stretches of time, newest first, so that it can stop as soon as its page is full.

A GIN index knows no order, and the planner cannot tell a rare word from a common one. So the latest events are read one
by one, which suffices for a common word. For older stretches the index is asked, narrowed by the words that
`search_vector` adds for an event's day and session.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from board.team.connecting import Connection

MOST_SESSIONS_NAMED = 300
"""A search in up to this many sessions names them to the index. Each name slows the index a little."""

_DAY = 24 * 3600
_SESSIONS_SO_FAR = (25, 100)
"""How many of the named sessions have begun to count by the end of each stretch."""
_EVENTS_READ = (500, 1500, 6000)
"""How many events each stretch holds that is read one by one."""
_INDEXED = (("#d", _DAY, 2), ("#d", _DAY, 6), ("#w", 8 * _DAY, 3), ("#w", 8 * _DAY, 12))
"""For each stretch that the index answers: the prefix of the words for a span of time, that span, and their number."""


class Stretch(NamedTuple):
    since: float
    until: float
    index_words: list[str] | None
    """Every event that counts has one of these, if there are any. None if the events are to be read one by one."""


def of_sessions(last_events: dict[int, float], since: float, until: float) -> Iterator[Stretch]:
    """`last_events` has, by key, a time that no event of the session is past."""
    times = sorted((ts for ts in last_events.values() if since < ts < until), reverse=True)
    for start in (*(times[count] for count in _SESSIONS_SO_FAR if count < len(times)), since):
        if words := [f"#s{key}" for key, last in last_events.items() if last >= start]:
            yield Stretch(start, until, words)
        until = start


def of_all(connection: Connection, since: float, until: float, share_found: Callable[[], float]) -> Iterator[Stretch]:
    """`share_found` says how full the page is so far."""
    events_read = 0
    for count in _EVENTS_READ:
        if events_read > share_found() * sum(_EVENTS_READ):
            break  # at this rate, reading on would not fill the page
        query = "SELECT ts FROM events WHERE ts >= %s AND ts < %s ORDER BY ts DESC OFFSET %s LIMIT 1"
        (start,) = connection.execute(query, [float(since), until, count]).fetchone() or (since,)
        yield Stretch(start, until, None)
        if start <= since:
            return
        until, events_read = start, events_read + count
    for prefix, span, count in _INDEXED:
        numbers = range(math.ceil(until / span) - count, math.ceil(until / span))
        start = max(since, numbers[0] * span)
        yield Stretch(start, until, [f"{prefix}{number}" for number in numbers])
        if start <= since:
            return
        until = start
    yield Stretch(since, until, [])
