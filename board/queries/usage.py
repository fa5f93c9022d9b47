"""Tokens, cost and time spent waiting on the person, over all sessions, grouped."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date
from typing import Any, NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.identity import chip
from board.queries.rows import Filters
from board.store.ledger import SLOT_SECONDS, UNKNOWN_MODEL, Tally, total

_BY_SESSION: dict[str, Callable[[Session], str | None]] = {
    "project": lambda session: session.project,
    "agent": lambda session: session.label.partition(" · ")[0],
    "task": lambda session: session.identity and session.identity.task,
    "session": lambda session: session.id,
    "source": lambda session: session.state.source,
}
GROUPINGS = ("model", "day", *_BY_SESSION)

Entry = tuple[Session, str, int, tuple[int, ...], float]
"""A model, a quarter of an hour, and the session's tally and seconds of waiting in it."""


class Sum(NamedTuple):
    tally: Tally
    waited: float

    @property
    def figures(self) -> dict[str, Any]:
        tally = self.tally
        rest = {"cost": tally.cost, "unpriced": tally.unpriced, "requests": tally.requests}
        return tally.tokens | rest | {"waited": round(self.waited, 3)}


def usage_report(registry: Registry, by: str, filters: Filters) -> dict[str, Any]:
    entries = usage_entries(registry, filters, with_slots=by == "day")
    rows = [{"key": key} | group.figures for key, group in grouped(entries, by).items()]
    return {"rows": rows, "total": sum_of(entries).figures}


def usage_entries(registry: Registry, filters: Filters, *, with_slots: bool) -> list[Entry]:
    """Here `since`, `until` and `model` choose requests, not whole sessions. A wait goes by its session's model."""
    of_sessions = dataclasses.replace(filters, since=None, until=None, model=frozenset())
    chosen = registry.newest_first()
    sessions = (
        {one.id: one for one in chosen if of_sessions.admit(registry, one)}
        if of_sessions
        else {one.id: one for one in chosen}
    )
    since, until = filters.since or 0, math.inf if filters.until is None else filters.until
    ledger = registry.ledger
    entries: list[Entry]
    if with_slots or since or until < math.inf:
        rows = ledger.between(since, until, by_slot=with_slots)
        entries = [(sessions[row[0]], row[1], row[2], row[3:], 0.0) for row in rows if row[0] in sessions]
    else:
        used = ((session, ledger.by_model(session.id)) for session in sessions.values())
        entries = [(session, model, 0, tally, 0.0) for session, models in used for model, tally in models.items()]
    entries += [
        (session, session.model or UNKNOWN_MODEL, slot, Tally(), seconds)
        for session in sessions.values()
        for slot, seconds in session.log.stats.waits
        if since - SLOT_SECONDS < slot < until
    ]
    if filters.model:
        return [entry for entry in entries if entry[1] in filters.model or chip(entry[1]) in filters.model]
    return entries


def split(entries: Iterable[Entry], by: str) -> dict[str | None, list[Entry]]:
    # The field that decides the key, and the key for each of its values, which is worked out once.
    field = {"model": 1, "day": 2}.get(by, 0)
    name: Callable[[Any], str | None] = str if by == "model" else _local_day if by == "day" else _BY_SESSION[by]
    key_of = functools.cache(name)
    groups: defaultdict[str | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[key_of(entry[field])].append(entry)
    return groups


def grouped(entries: Iterable[Entry], by: str) -> dict[str | None, Sum]:
    """Days in their order, and all else dearest first."""
    sums = {key: sum_of(group) for key, group in split(entries, by).items()}
    keys = sorted((key for key in sums if by != "model" or sums[key].tally.requests), key=lambda key: key or "")
    if by != "day":
        keys.sort(key=lambda key: (sums[key].tally.nano_cost, sums[key].tally.unpriced), reverse=True)
    return {key: sums[key] for key in keys}


def sum_of(entries: list[Entry]) -> Sum:
    return Sum(total([entry[3] for entry in entries]), math.fsum([entry[4] for entry in entries]))


def _local_day(slot: int) -> str:
    return date.fromtimestamp(slot).isoformat()
