"""Brings the log level with a source that holds the whole truth, and may change, move, remove or restore an event.

A revision cannot take a field away. So an event that has lost one is removed, and stored anew as `<id>~2`, and so on.
"""

from collections.abc import Callable

from board.model.event import Event
from board.model.masking import Masker
from board.model.revision import Versions, merge, next_version

_SUCCESSOR = "~"
_SUPPLIED_BY_THE_BOARD = frozenset({"ts", "kind", "summary", "removed"})


def stated_id(stored_id: str) -> str:
    """The id by which the source knows an event. Its own ids must hold no tilde."""
    return stored_id.partition(_SUCCESSOR)[0]


def steps_to(truth: Event, find: Callable[[str], Event | None]) -> list[Event]:
    """What to tell the log so that it shows exactly `truth`. `find` gives a stored event by its id."""
    old, generation = find(truth["id"]), 1
    while old and old.get("removed") and (successor := find(f"{truth['id']}{_SUCCESSOR}{generation + 1}")):
        old, generation = successor, generation + 1
    if old is None:
        return [] if truth.get("removed") else [truth]
    removal = {"session": truth["session"], "id": old["id"], "removed": True}
    if truth.get("removed"):
        return [removal]
    if _has_lost_a_field(old, truth):
        return [removal, truth | {"id": f"{truth['id']}{_SUCCESSOR}{generation + 1}"}]
    return [truth | {"id": old["id"]} | ({"removed": False} if old.get("removed") else {})]


def restated_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """Only the present version counts: going back to an earlier one is a change like any other."""
    old = versions.current
    new = merge(old, next_version(given, old, masker))
    changed = {name: value for name, value in new.items() if old.get(name) != value}
    return next_version({"id": old["id"], "summary": new["summary"], **changed}, old, masker) if changed else None


def _has_lost_a_field(old: Event, new: Event) -> bool:
    return bool(old.keys() - new.keys() - _SUPPLIED_BY_THE_BOARD) or any(
        old[name].keys() - new[name].keys() for name in ("facts", "extra") if name in old
    )
