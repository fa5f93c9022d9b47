"""Sums the ledger's tokens and cost, and the time spent waiting on the owner, over all sessions and by group."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import tzinfo
from typing import NamedTuple, TypeVar

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.dates import day_of
from board.model.identity import is_model_called
from board.queries.interface import Filters, Grouping
from board.queries.local.rows import matches, name_of, tags_with_root, ticket_of
from board.queries.results.rows import SessionName
from board.queries.results.usage import Measure
from board.queries.usage import ChosenUsage, Groups, Used
from board.store.claims import UNKNOWN_MODEL
from board.store.ledger import SLOT_SECONDS, Tally, total
from board.system.time_slice import in_slices, in_thread

T = TypeVar("T")

_SESSION_KEYS: dict[Grouping, Callable[[Session], str | None]] = {
    "project": lambda session: session.project,
    "agent": lambda session: session.label.partition(" · ")[0],
    "task": lambda session: session.task,
    "source": lambda session: session.source,
    "branch": lambda session: session.branch,
    "host": lambda session: session.host,
    "owner": lambda session: session.owner,
}

_SESSIONS_AT_ONCE = 200
_MOST_ENTRIES_ON_THE_LOOP = 500
_MOST_PASSES = 3
_SUMMED_AT_ONCE = 2000

_Entry = tuple[str, str, int, tuple[int, ...], float]
"""A session's id, a model, the start of a quarter of an hour, and the tally and the seconds of waiting for those three.

It is a bare tuple for speed: a month of history has tens of thousands of entries.
"""


class _SessionUsage(NamedTuple):
    """A copy of what is needed of one session. `keys` are its groups, of which only tags can be several."""

    entries: list[_Entry]
    keys: Sequence[str | None]
    name: SessionName | None


class LocalUsage(ChosenUsage):
    """A copy of the chosen usage, which a thread may sum. It groups by day, model and session, and by one more key."""

    def __init__(self, sessions: dict[str, _SessionUsage], zone: tzinfo | None) -> None:
        self._sessions = sessions
        self._zone = zone
        self._entries = [entry for session in sessions.values() for entry in session.entries]
        self._grouped: dict[Grouping, dict[str | None, list[_Entry]]] = {}

    async def answer(self, question: Callable[[], T]) -> T:
        return await in_thread(question) if len(self._entries) > _MOST_ENTRIES_ON_THE_LOOP else question()

    def total(self) -> Used:
        return _sum(self._entries)

    def groups(self, by: Grouping) -> Groups:
        return _sums(self._parts(by))

    def days_of(self, by: Grouping, keys: list[str | None]) -> list[Groups]:
        parts = _each_entry_once(self._parts(by), keys) if by == "tag" else self._parts(by)
        return [_sums(_by_day(parts[key], self._zone)) for key in keys]

    def largest_sessions(self, measure: Measure, limit: int) -> tuple[Groups, int]:
        sessions = self.groups("session")
        return sessions, len(sessions)

    def names(self, session_ids: Collection[str]) -> dict[str, SessionName]:
        return {session_id: name for session_id in session_ids if (name := self._sessions[session_id].name)}

    def _parts(self, by: Grouping) -> dict[str | None, list[_Entry]]:
        if by not in self._grouped:
            self._grouped[by] = _by_day(self._entries, self._zone) if by == "day" else self._split(by)
        return self._grouped[by]

    def _split(self, by: Grouping) -> dict[str | None, list[_Entry]]:
        if by == "session":
            return {session_id: session.entries for session_id, session in self._sessions.items()}
        parts: defaultdict[str | None, list[_Entry]] = defaultdict(list)
        if by == "model":
            for entry in self._entries:
                parts[entry[1]].append(entry)
            return parts
        spellings: dict[str, str] = {}
        for session in self._sessions.values():
            for key in session.keys or [None]:
                parts[spellings.setdefault(key.casefold(), key) if key and by == "tag" else key] += session.entries
        return parts


async def chosen_usage(
    registry: Registry, filters: Filters, by: Grouping, *, by_slot: bool, with_names: bool
) -> LocalUsage:
    """Only with `by_slot` can the result tell days apart.

    The sessions that change meanwhile are copied again, since a request can move from one session to another.
    """
    copies: dict[str, _SessionUsage] = {}
    session_filters = dataclasses.replace(filters, since=None, until=None, model=frozenset())
    is_filtered = bool(session_filters)

    def copy(session_ids: Sequence[str]) -> None:
        known = filter(None, map(registry.get, session_ids))
        sessions = {one.id: one for one in known if not is_filtered or matches(registry, session_filters, one)}
        entries = _entries(registry, sessions, filters, by_slot=by_slot)
        for session_id in session_ids:
            if own := entries.get(session_id):
                name = name_of(registry, sessions[session_id]) if with_names else None
                copies[session_id] = _SessionUsage(own, _keys(registry, sessions[session_id], by), name)
            else:
                copies.pop(session_id, None)

    registry.ledger.settle()
    with registry.subscribe() as subscription:
        pending = registry.ids_newest_first()
        for _ in range(_MOST_PASSES):
            async for start in in_slices(range(0, len(pending), _SESSIONS_AT_ONCE)):
                copy(pending[start : start + _SESSIONS_AT_ONCE])
            registry.ledger.settle()
            pending = list(subscription.take())
            if len(pending) <= _SESSIONS_AT_ONCE:  # only an import changes more, and the answer then says so
                copy(pending)
                break
    return LocalUsage(copies, filters.zone)


def _entries(
    registry: Registry, sessions: dict[str, Session], filters: Filters, *, by_slot: bool
) -> dict[str, list[_Entry]]:
    since, until = filters.since or 0, math.inf if filters.until is None else filters.until
    ledger = registry.ledger
    entries: list[_Entry]
    if by_slot or since or until < math.inf:
        rows = ledger.between(since, until, by_slot=by_slot, sessions=sessions)
        entries = [(row[0], row[1], row[2], row[3:], 0.0) for row in rows]
    else:
        entries = [(one, model, 0, tally, 0.0) for one in sessions for model, tally in ledger.by_model(one).items()]
    entries += [
        (session.id, session.model or UNKNOWN_MODEL, slot, Tally(), seconds)
        for session in sessions.values()
        for slot, seconds in (session.forwarded.summary if session.forwarded else session.log.stats).waits
        if since - SLOT_SECONDS < slot < until
    ]
    by_session: defaultdict[str, list[_Entry]] = defaultdict(list)
    for entry in entries:
        if not filters.model or is_model_called(entry[1], filters.model):
            by_session[entry[0]].append(entry)
    return by_session


def _keys(registry: Registry, session: Session, by: Grouping) -> Sequence[str | None]:
    """A subagent takes its tags and its ticket from its root."""
    if by == "tag":
        return tags_with_root(registry, session)
    if by == "ticket":
        return (ticket_of(registry, session),)
    return (_SESSION_KEYS[by](session),) if by in _SESSION_KEYS else ()


def _each_entry_once(parts: dict[str | None, list[_Entry]], keys: list[str | None]) -> dict[str | None, list[_Entry]]:
    """Keeps each session only under the first of its keys, so that stacked bars add up to the total."""
    first_keys: dict[str, str | None] = {}
    return {key: [entry for entry in parts[key] if first_keys.setdefault(entry[0], key) == key] for key in keys}


def _by_day(entries: list[_Entry], zone: tzinfo | None) -> dict[str | None, list[_Entry]]:
    parts: defaultdict[str | None, list[_Entry]] = defaultdict(list)
    key_of_slot = functools.cache(lambda slot: day_of(slot, zone).isoformat())  # many entries share a slot
    for entry in entries:
        parts[key_of_slot(entry[2])].append(entry)
    return parts


def _sums(parts: dict[str | None, list[_Entry]]) -> Groups:
    return {key: _sum(entries) for key, entries in parts.items()}


def _sum(entries: list[_Entry]) -> Used:
    """A long list is summed in parts, since the interpreter cannot leave a thread in the middle of one `sum`."""
    tallies = [entry[3] for entry in entries]
    if len(tallies) > _SUMMED_AT_ONCE:
        tallies = [total(tallies[at : at + _SUMMED_AT_ONCE]) for at in range(0, len(tallies), _SUMMED_AT_ONCE)]
    return Used(total(tallies), math.fsum([entry[4] for entry in entries]))
