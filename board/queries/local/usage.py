"""Totals of tokens, cost and time spent waiting on the owner, over all sessions and by group."""

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable
from datetime import date, tzinfo
from typing import NamedTuple

from board.engine.registry import Registry
from board.engine.session import Session
from board.model.dates import day_of
from board.model.identity import chip
from board.queries.interface import Filters, Grouping
from board.queries.local.rows import matches, name_of, tags_with_root, ticket_of
from board.queries.results.usage import (
    Measure,
    SessionNames,
    UsageBreakdown,
    UsageReport,
    UsageRow,
    UsageShare,
    UsageTotals,
)
from board.queries.totals import request_totals
from board.store.claims import UNKNOWN_MODEL
from board.store.ledger import SLOT_SECONDS, Tally, total

_SESSION_KEYS: dict[Grouping, Callable[[Session], str | None]] = {
    "project": lambda session: session.project,
    "agent": lambda session: session.label.partition(" · ")[0],
    "task": lambda session: session.identity.task if session.identity else None,
    "session": lambda session: session.id,
    "source": lambda session: session.state.source,
    "branch": lambda session: session.state.branch,
    "host": lambda session: session.state.host,
    "owner": lambda session: session.owner,
}

_Entry = tuple[Session, str, int, tuple[int, ...], float]
"""A session, a model, the start of a quarter of an hour, and the tally and the seconds of waiting for those three.

It is a bare tuple for speed: a month of history has tens of thousands of entries.
"""


class _Sum(NamedTuple):
    """The sum of some entries."""

    tally: Tally
    waited: float

    def totals(self) -> UsageTotals:
        return {**request_totals(self.tally), "waited": round(self.waited, 3)}

    def size(self, measure: Measure) -> float:
        tally = self.tally
        if measure == "cost":
            return tally.cost or 0
        return tally.input + tally.output + tally.cache_read + tally.cache_write


def report(registry: Registry, by: Grouping, filters: Filters) -> UsageReport:
    entries = _entries(registry, filters, by_slot=by == "day")
    sums = _sums(_group(registry, entries, by, filters.zone), by)
    rows: list[UsageRow] = []
    for key, used in sums:
        session = registry.get(key or "") if by == "session" else None
        names: SessionNames = {"label": session.label, "title": registry.title(session)} if session else {}
        rows.append({"key": key, **names, **used.totals()})
    return {"rows": rows, "total": _sum(entries).totals()}


def breakdown(
    registry: Registry, by: Grouping, filters: Filters, measure: Measure | None, group_limit: int, top: int
) -> UsageBreakdown:
    entries = _entries(registry, filters, by_slot=True)
    overall = _sum(entries)
    ranked_by: Measure = measure or ("cost" if overall.tally.cost else "tokens")

    def ranked(sums: list[tuple[str | None, _Sum]]) -> list[tuple[str | None, _Sum]]:
        return sorted(sums, key=lambda pair: pair[1].size(ranked_by), reverse=True)

    def shares(sums: list[tuple[str | None, _Sum]]) -> list[UsageShare]:
        whole = overall.size(ranked_by) or 1
        return [UsageShare(key, used.totals(), used.size(ranked_by) / whole) for key, used in sums]

    parts = _group(registry, entries, by, filters.zone)
    groups = _sums(parts, by)[::-1] if by == "day" else ranked(_sums(parts, by))
    top_keys = [] if by == "day" else [key for key, _ in groups[:top]]
    if by == "tag":
        parts = _each_entry_once(parts, [key for key, _ in groups])
    series = [parts[key] for key in top_keys] + [[entry for key in parts.keys() - top_keys for entry in parts[key]]]
    sessions = groups if by == "session" else ranked(_sums(_split(entries, "session"), "session"))
    models = []
    if overall.tally.unpriced or overall.tally.approximate:
        models = groups if by == "model" else _sums(_split(entries, "model"), "model")
    named = sessions[: max(top, group_limit) if by == "session" else top]
    return UsageBreakdown(
        measure=ranked_by,
        total=overall.totals(),
        session_count=len(sessions),
        waited_by_day={day: used.waited for day, used in _by_day(entries, filters.zone)},
        groups=shares(groups[:group_limit]),
        more_groups=len(groups[group_limit:]),
        unpriced_models=[model for model, used in models if model and used.tally.unpriced],
        approximate_models=[model for model, used in models if model and used.tally.approximate],
        top_keys=top_keys,
        series=[{day: used.size(ranked_by) for day, used in _by_day(part, filters.zone)} for part in series],
        top_sessions=shares(sessions[:top]),
        names={one.id: name_of(registry, one) for key, _ in named if (one := registry.get(key or ""))},
    )


def _entries(registry: Registry, filters: Filters, *, by_slot: bool) -> list[_Entry]:
    """`since`, `until` and `model` choose requests, not whole sessions. A wait counts under its session's model."""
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
        for slot, seconds in session.log.stats.waits
        if since - SLOT_SECONDS < slot < until
    ]
    if filters.model:
        return [entry for entry in entries if entry[1] in filters.model or chip(entry[1]) in filters.model]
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


def _sums(parts: dict[str | None, list[_Entry]], by: Grouping) -> list[tuple[str | None, _Sum]]:
    """Days come in their order, and other groups costliest first. A model with waits but no request is left out."""
    sums = [(key, _sum(parts[key])) for key in sorted(parts, key=lambda key: key or "")]
    if by != "day":
        sums.sort(key=lambda pair: (pair[1].tally.nano_cost, pair[1].tally.unpriced), reverse=True)
    return [(key, used) for key, used in sums if used.tally.requests] if by == "model" else sums


def _sum(entries: list[_Entry]) -> _Sum:
    return _Sum(total([entry[3] for entry in entries]), math.fsum([entry[4] for entry in entries]))


def _by_day(entries: list[_Entry], zone: tzinfo | None) -> list[tuple[date, _Sum]]:
    return [(date.fromisoformat(day or ""), used) for day, used in _sums(_split(entries, "day", zone), "day")]
