"""Decides what, if anything, to append for an event, given the versions of it that the log already holds."""

import enum
from collections import deque
from collections.abc import Mapping
from itertools import product
from typing import Any, TypeVar, cast

import msgspec

from board.model.cleaning import default_summary
from board.model.event import Event, RawEvent
from board.model.fields import TOKEN_FIELDS
from board.model.masking import Masker

AnyEvent = TypeVar("AnyEvent", Event, RawEvent)

_RECENT = 16
_ON_EVERY_LINE = ("ts", "session", "kind", "summary")


class Rank(enum.IntEnum):
    """How much a copy of an event knows. The numbers are stored, as `facts.rank`."""

    HOOK = 0
    TRANSCRIPT = 1
    GUESSED_RESULT = 2
    HOOK_RESULT = 3
    TRANSCRIPT_RESULT = 4


def merge(old: AnyEvent, new: AnyEvent) -> AnyEvent:
    """The fields that a revision gives replace the old ones; the rest stay."""
    merged: Any = {**old, **new}
    if "facts" in old and "facts" in new:
        merged["facts"] = {**old["facts"], **new["facts"]}
    if "extra" in old and "extra" in new:
        merged["extra"] = cast(Event, old)["extra"] | cast(Event, new)["extra"]
    return cast(AnyEvent, merged)


class Versions:
    """One event's versions, in a form that costs the same to ask of after the ten-thousandth as after the second."""

    def __init__(self, earlier: "Versions | None" = None) -> None:
        """Going on from `earlier` leaves that as it is."""
        self.recent_states: deque[Event] = deque(earlier.recent_states if earlier else (), _RECENT)
        """The whole event after each of the latest versions."""
        self._earlier = earlier
        self._unprinted: list[Event] = []
        self._fingerprints: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self.recent_states)

    @property
    def current(self) -> Event:
        return self.recent_states[-1]

    def add(self, line: Event) -> None:
        self.recent_states.append(merge(self.current, line) if self else line)
        self._unprinted.append(line)
        if len(self._unprinted) > _RECENT:
            self._take_fingerprints()

    def holds(self, given: Event) -> bool:
        """Whether a version was sent like this, leaving aside what the board supplies where a sender does not."""
        self._take_fingerprints()
        return hash(_parts(given)) in self._fingerprints or bool(self._earlier and self._earlier.holds(given))

    def _take_fingerprints(self) -> None:
        for line in self._unprinted:
            rest, *supplied = _parts(line)
            self._fingerprints.update(map(hash, product([rest], *({part, None} for part in supplied))))
        self._unprinted.clear()


def _parts(event: Event) -> tuple[object, ...]:
    rest = {name: value for name, value in event.items() if name not in _ON_EVERY_LINE}
    if "usage" in rest:
        rest["usage"] = rest["usage"] | {"model": None}
    supplied = (event.get("ts"), event.get("kind"), event.get("summary"), event.get("usage", {}).get("model"))
    return msgspec.json.encode(rest, order="sorted"), *supplied


def first_version(given: Event, arrival: float, masker: Masker) -> Event:
    line = {"ts": arrival, "session": None, "kind": "other", "summary": None, **given}
    if line["summary"] is None:
        line["summary"] = default_summary(line, masker)
    return line


def next_version(given: Event, old: Event, masker: Masker) -> Event:
    """The given fields, and the old event's values for those that every line carries."""
    line = {name: old[name] for name in _ON_EVERY_LINE} | given
    gives_new_default = "summary" not in given and ("detail" in given or "kind" in given)
    if gives_new_default and old["summary"] == default_summary(old, masker):
        line["summary"] = default_summary(old | given, masker)
    usage = given.get("usage")
    if usage is not None and "model" not in usage and "model" not in given and "model" in old.get("usage", ()):
        line["usage"] = usage | {"model": old["usage"]["model"]}
    return line


def posted_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """None for a duplicate: it was sent like this before, or it would change nothing."""
    if versions.holds(given):
        return None
    old = versions.current
    line = next_version(given, old, masker)
    return None if merge(old, line) == old else line


def translated_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """For sources, where copies of one event arrive in any order. A copy of lower rank only fills gaps."""
    if any(merge(state, given) == state for state in versions.recent_states):
        return None
    old = versions.current
    merged = best_of(old, given)
    changed = {name: value for name, value in merged.items() if old.get(name) != value}
    if not changed:
        return None
    # A summary that no copy has given is a default, and follows the detail.
    kept = {"summary": merged["summary"]} if "summary" in given else {}
    return next_version({"id": old["id"], **kept, **changed}, old, masker)


def best_of(old: Event, new: Event) -> Event:
    """Two copies of one event from sources, as one."""
    merged = merge(new, old) if _rank(new) < _rank(old) else merge(old, new)
    if "duration" in old:
        # A hook measures it. A transcript only has two timestamps, which may span a permission dialog.
        merged["duration"] = old["duration"]
    if "usage" in old and "usage" in new:
        merged["usage"] = max(old["usage"], new["usage"], key=token_count)
    return merged


def token_count(usage: Mapping[str, Any]) -> int:
    return sum(usage.get(name, 0) for name in TOKEN_FIELDS)


def _rank(event: Event) -> int:
    rank: int = event.get("facts", {}).get("rank", 0)
    return rank
