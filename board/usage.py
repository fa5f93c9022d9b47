"""Tokens and cost over all sessions, grouped."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from typing import Any

from board.core.identity import chip
from board.registry import Registry
from board.rows import Filters
from board.session import Session
from board.store.ledger import Tally, total

_BY_SESSION: dict[str, Callable[[Session], str | None]] = {
    "project": lambda session: session.project,
    "agent": lambda session: session.label.partition(" · ")[0],
    "task": lambda session: session.identity and session.identity.task,
    "session": lambda session: session.id,
    "source": lambda session: session.digest.value("source"),
}
GROUPINGS = ("model", "day", *_BY_SESSION)


def usage_report(registry: Registry, by: str, filters: Filters) -> dict[str, Any]:
    """Here `since`, `until` and `model` choose requests, not whole sessions."""
    session_filters = dataclasses.replace(filters, since=None, until=None, model=frozenset())
    is_filtered = bool(session_filters)
    groups: defaultdict[str | None, list[Tally]] = defaultdict(list)
    for session_id, model, slot, tally in _tallies(registry, by, filters):
        session = registry.get(session_id)
        if session is None or (is_filtered and not session_filters.admit(registry, session)):
            continue
        if not filters.model or model in filters.model or chip(model) in filters.model:
            key = model if by == "model" else date.fromtimestamp(slot).isoformat() if by == "day" else None
            groups[key or _BY_SESSION[by](session)].append(tally)
    sums = {key: total(tallies) for key, tallies in groups.items()}
    keys = sorted(sums, key=lambda key: key or "")
    if by != "day":
        keys.sort(key=lambda key: (sums[key].nano_cost, sums[key].unpriced), reverse=True)
    return {"rows": [{"key": key, **_figures(sums[key])} for key in keys], "total": _figures(total(sums.values()))}


def _tallies(registry: Registry, by: str, filters: Filters) -> Iterator[tuple[str, str, int, Tally]]:
    ledger = registry.ledger
    if by == "day" or filters.since is not None or filters.until is not None:
        yield from ledger.by_slot(filters.since or 0, math.inf if filters.until is None else filters.until)
        return
    ledger.settle()
    for session_id in ledger.sessions():
        for model, tally in ledger.by_model(session_id).items():
            yield session_id, model, 0, tally


def _figures(tally: Tally) -> dict[str, Any]:
    return {**tally.tokens, "cost": tally.cost, "unpriced": tally.unpriced}
