"""Chooses what to forget by age or size. A session goes with its subagents, and never while one of them is live."""

from collections.abc import Set
from typing import NamedTuple

from board.engine.registry import LIVE, Registry
from board.engine.session import Session
from board.system.config import Retention


class Prunable(NamedTuple):
    """A session with its subagents, none of them live."""

    root: Session
    label: str
    title: str | None
    sessions: int
    last: float
    size: int
    """The bytes of the family's logs."""


def choose(registry: Registry, limits: Retention, in_use: Set[str] = frozenset()) -> list[Prunable]:
    """Oldest first. The sessions `in_use` count as live, whatever their status."""
    sessions = list(registry.newest_first())
    size = sum(map(_size, sessions))
    oldest_kept = registry.clock() - limits.max_age_days * 86400 if limits.max_age_days else 0
    most_bytes = limits.max_size_mb * 1e6 if limits.max_size_mb else size
    chosen = []
    at_rest = _families_at_rest(registry, sessions, in_use)
    for family in sorted(at_rest, key=lambda family: (family.last, family.root.id)):
        if family.last >= oldest_kept and size <= most_bytes:
            break
        chosen.append(family)
        size -= family.size
    return chosen


def _families_at_rest(registry: Registry, sessions: list[Session], in_use: Set[str]) -> list[Prunable]:
    families = []
    placed: set[Session] = set()
    # Roots first. Whatever is left after them is a loop of parents, which any of its members can stand for.
    for root in sorted(sessions, key=lambda session: registry.get(session.parent or "") is not None):
        if root in placed:
            continue
        members = [root, *registry.descendants(root)]
        placed.update(members)
        # A log with no readable event has no age, and is left for the owner to look at.
        if not any(one.id in in_use or registry.status_of(one).status in LIVE for one in members) and root.state.count:
            last = max(one.last_active for one in members)
            size = sum(map(_size, members))
            families.append(Prunable(root, root.label, registry.title(root), len(members), last, size))
    return families


def _size(session: Session) -> int:
    return session.log.summary.position.offset
