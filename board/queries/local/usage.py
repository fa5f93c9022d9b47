"""Sums the ledger's tokens and cost, and the time spent waiting on the owner, over all sessions and by group."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import tzinfo

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.dates import day_of
from board.queries.interface import Filters, Grouping
from board.queries.local.rows import matches, names_of, tags_with_root, ticket_of
from board.queries.results.rows import SessionName
from board.queries.results.usage import Measure
from board.queries.usage import ChosenUsage, Groups, Used, is_model_called
from board.store.claims import UNKNOWN_MODEL
from board.store.ledger import SLOT_SECONDS, Tally, total

_SESSION_KEYS: dict[Grouping, Callable[[Session], str | None]] = {
    "project": lambda session: session.project,
    "agent": lambda session: session.label.partition(" · ")[0],
    "task": lambda session: session.task,
    "session": lambda session: session.id,
    "source": lambda session: session.source,
    "branch": lambda session: session.branch,
    "host": lambda session: session.host,
    "owner": lambda session: session.owner,
}

_Entry = tuple[Session, str, int, tuple[int, ...], float]
"""A session, a model, the start of a quarter of an hour, and the tally and the seconds of waiting for those three.

It is a bare tuple for speed: a month of history has tens of thousands of entries.
"""


class LocalUsage(ChosenUsage):
    """Only with `by_slot` can it tell days apart."""

    def __init__(self, registry: Registry, filters: Filters, *, by_slot: bool) -> None:
        self._registry = registry
        self._zone = filters.zone
        self._entries = entries = _entries(registry, filters, by_slot=by_slot)
        self._parts = functools.cache(lambda by: _group(registry, entries, by, filters.zone))

    def total(self) -> Used:
        return _sum(self._entries)

    def groups(self, by: Grouping) -> Groups:
        return _sums(self._parts(by))

    def days_of(self, by: Grouping, keys: list[str | None]) -> list[Groups]:
        parts = _each_entry_once(self._parts(by), keys) if by == "tag" else self._parts(by)
        return [_sums(_split(parts[key], "day", self._zone)) for key in keys]

    def largest_sessions(self, measure: Measure, limit: int) -> tuple[Groups, int]:
        sessions = self.groups("session")
        return sessions, len(sessions)

    def names(self, session_ids: Collection[str]) -> dict[str, SessionName]:
        return names_of(self._registry, session_ids)


def _entries(registry: Registry, filters: Filters, *, by_slot: bool) -> list[_Entry]:
    sessions = {one.id: one for one in registry.newest_first()}
    if session_filters := dataclasses.replace(filters, since=None, until=None, model=frozenset()):
        sessions = {one.id: one for one in sessions.values() if matches(registry, session_filters, one)}
    since, until = filters.since or 0, math.inf if filters.until is None else filters.until
    ledger = registry.ledger
    entries: list[_Entry]
    if by_slot or since or until < math.inf:
        rows = ledger.between(since, until, by_slot=by_slot)
        entries = [(sessions[row[0]], row[1], row[2], row[3:], 0.0) for row in rows if row[0] in sessions]
    else:
        used = ((session, ledger.by_model(session.id)) for session in sessions.values())
        entries = [(session, model, 0, tally, 0.0) for session, models in used for model, tally in models.items()]
    entries += [
        (session, session.model or UNKNOWN_MODEL, slot, Tally(), seconds)
        for session in sessions.values()
        for slot, seconds in (session.forwarded.summary if session.forwarded else session.log.stats).waits
        if since - SLOT_SECONDS < slot < until
    ]
    if filters.model:
        return [entry for entry in entries if is_model_called(entry[1], filters.model)]
    return entries


def _group(
    registry: Registry, entries: list[_Entry], by: Grouping, zone: tzinfo | None
) -> dict[str | None, list[_Entry]]:
    """Like `_split`, and also by what a subagent takes from its root. An entry is in the group of each of its tags."""
    if by not in ("tag", "ticket"):
        return _split(entries, by, zone)
    parts: defaultdict[str | None, list[_Entry]] = defaultdict(list)
    spellings: dict[str, str] = {}
    for own in _split(entries, "session").values():
        session = own[0][0]
        if by == "ticket":
            keys = [ticket_of(registry, session)]
        else:
            keys = [spellings.setdefault(tag.casefold(), tag) for tag in tags_with_root(registry, session)]
        for key in keys or [None]:
            parts[key] += own
    return parts


def _each_entry_once(parts: dict[str | None, list[_Entry]], keys: list[str | None]) -> dict[str | None, list[_Entry]]:
    """Keeps each session only under the first of its keys, so that stacked bars add up to the total."""
    first_keys: dict[Session, str | None] = {}
    return {key: [entry for entry in parts[key] if first_keys.setdefault(entry[0], key) == key] for key in keys}


def _split(entries: list[_Entry], by: Grouping, zone: tzinfo | None = None) -> dict[str | None, list[_Entry]]:
    parts: defaultdict[str | None, list[_Entry]] = defaultdict(list)
    # Many entries share a slot or a session, so each key is worked out only once.
    if by == "model":
        for entry in entries:
            parts[entry[1]].append(entry)
    elif by == "day":
        key_of_slot = functools.cache(lambda slot: day_of(slot, zone).isoformat())
        for entry in entries:
            parts[key_of_slot(entry[2])].append(entry)
    else:
        key_of = functools.cache(_SESSION_KEYS[by])
        for entry in entries:
            parts[key_of(entry[0])].append(entry)
    return parts


def _sums(parts: dict[str | None, list[_Entry]]) -> Groups:
    return {key: _sum(entries) for key, entries in parts.items()}


def _sum(entries: list[_Entry]) -> Used:
    return Used(total([entry[3] for entry in entries]), math.fsum([entry[4] for entry in entries]))
