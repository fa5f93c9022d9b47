"""Decides what, if anything, to append for an event, given the versions of it that the log already holds."""

import enum
from collections import deque
from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, TypeVar, cast

import msgspec

from board.model.cleaning import default_summary
from board.model.event import Event, RawEvent, only, without
from board.model.fields import TOKEN_FIELDS
from board.model.masking import MASK, Masker

T = TypeVar("T")
AnyEvent = TypeVar("AnyEvent", Event, RawEvent)

_RECENT = 16
_ON_EVERY_LINE = ("ts", "session", "kind", "summary")
_SUCCESSOR = "~"


class Rank(enum.IntEnum):
    """How much a copy of an event knows. The numbers are stored, as `facts.rank`."""

    HOOK = 0
    TRANSCRIPT = 1
    GUESSED_RESULT = 2
    HOOK_RESULT = 3
    TRANSCRIPT_RESULT = 4


def rank_of(event: Event) -> int:
    return event["facts"].get("rank", 0) if "facts" in event else 0


def token_count(usage: Mapping[str, Any]) -> int:
    return sum(usage.get(name, 0) for name in TOKEN_FIELDS)


def merge(old: AnyEvent, new: AnyEvent) -> AnyEvent:
    """The fields that `new` gives replace the old ones, and the rest stay. `facts` and `extra` merge key by key."""
    before: Mapping[str, Any] = old
    after: Mapping[str, Any] = new
    merged = {**before, **after}
    if "facts" in after and "facts" in before:
        merged["facts"] = before["facts"] | after["facts"]
    if "extra" in after and "extra" in before:
        merged["extra"] = before["extra"] | after["extra"]
    return merged  # type: ignore[return-value]  # `cast` would cost a call for each event


def revised(old: Event, line: Event) -> Event:
    """The whole event once a line has revised it."""
    return _with_unset_applied(merge(old, line))


def _with_unset_applied(event: Event) -> Event:
    if "facts" not in event or "unset" not in event["facts"]:
        return event
    names = event["facts"]["unset"]
    facts = without(event["facts"], ["unset", *(name[6:] for name in names if name.startswith("facts."))])
    return without(event, names) | {"facts": facts} if facts else without(event, [*names, "facts"])


def best_of(old: Event, new: Event) -> Event:
    """Two copies of one event as one. The copy of lower rank only fills gaps."""
    merged = merge(new, old) if rank_of(new) < rank_of(old) else merge(old, new)
    for copy in (new, old):
        if "facts" in copy and "clockTime" in copy["facts"] and "ts" in copy:
            # After the clock was set back, a hook's event is placed by its arrival. No copy may move it back again.
            merged["ts"] = copy["ts"]
    if "duration" in old:
        # A hook measures the duration. A transcript only has two timestamps, which may span a permission dialog.
        merged["duration"] = old["duration"]
    if "usage" in old and "usage" in new:
        merged["usage"] = max(old["usage"], new["usage"], key=token_count)
    if "facts" in old and "facts" in new and ("window" in new["facts"] or "limits" in new["facts"]):
        # These describe the session, and only ride on the event. So the later word holds, whatever its rank.
        merged["facts"] = merged["facts"] | only(new["facts"], ("window", "limits"))
    return merged


class Versions:
    """The versions of one event. Asking about the ten-thousandth costs the same as asking about the second."""

    __slots__ = ("_earlier", "_fingerprints", "_not_fingerprinted", "recent_states")

    def __init__(self, earlier: "Versions | None" = None) -> None:
        """Versions that are added here do not change `earlier`."""
        self.recent_states: deque[Event] = deque(earlier.recent_states if earlier else (), _RECENT)
        """The whole event after each of the latest versions."""
        self._earlier = earlier
        self._not_fingerprinted: list[Event] = []
        self._fingerprints: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self.recent_states)

    @property
    def current(self) -> Event:
        return self.recent_states[-1]

    def add(self, line: Event) -> None:
        states = self.recent_states
        states.append(revised(states[-1], line) if states else line)
        self._not_fingerprinted.append(line)
        if len(self._not_fingerprinted) > _RECENT:
            self._take_fingerprints()

    def holds(self, given: Event) -> bool:
        """Whether a version was sent like this, leaving aside what the board supplies where a sender does not."""
        self._take_fingerprints()
        return hash(_parts(given)) in self._fingerprints or bool(self._earlier and self._earlier.holds(given))

    def _take_fingerprints(self) -> None:
        for line in self._not_fingerprinted:
            rest, *supplied = _parts(line)
            self._fingerprints.update(map(hash, product([rest], *({part, None} for part in supplied))))
        self._not_fingerprinted.clear()


def _parts(event: Event) -> tuple[object, ...]:
    rest = without(event, _ON_EVERY_LINE)
    if "usage" in rest:
        rest["usage"] = without(rest["usage"], ["model"])
    supplied = (event.get("ts"), event.get("kind"), event.get("summary"), event.get("usage", {}).get("model"))
    return msgspec.json.encode(rest, order="sorted"), *supplied


def first_version(given: Event, arrival: float, masker: Masker) -> Event:
    """The given fields, after the four that every line starts with."""
    line: Event = {"ts": arrival, "session": "", "kind": "other", "summary": "", **given}
    if "summary" not in given:
        line["summary"] = default_summary(line, masker)
    return _with_unset_applied(line) if "facts" in line else line


def next_version(given: Event, old: Event, masker: Masker) -> Event:
    """The given fields, and the old event's values for those that every line carries."""
    line: Event = {"ts": old["ts"], "session": old["session"], "kind": old["kind"], "summary": old["summary"], **given}
    gives_new_default = "summary" not in given and ("detail" in given or "kind" in given)
    if gives_new_default and old["summary"] == default_summary(old, masker):
        line["summary"] = default_summary(old | given, masker)
    usage = given.get("usage")
    if usage is not None and "model" not in usage and "model" not in given and "model" in old.get("usage", ()):
        line["usage"] = usage | {"model": old["usage"]["model"]}
    return line


# Each of the next four functions gives the line to append, or None where the event would not change.


def posted_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """A posted event revises the stored event, unless it repeats an earlier version."""
    if versions.holds(given):
        return None
    old = versions.current
    line = next_version(given, old, masker)
    return None if revised(old, line) == old else line


def merged_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """For hooks and transcripts, whose copies of one event arrive in any order and any number of times."""
    if any(merge(state, given) == state for state in versions.recent_states):
        return None
    return _line_for(best_of(versions.current, given), versions.current, masker, "summary" in given)


def reread_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """For a whole event from a newer parser, which may lower a count or go back to an earlier value.

    A field that `given` lacks stays, because a hook or a line that the file has lost may have given it.
    """
    old = versions.current
    if given.get("removed") and "kind" not in given:
        # The lowest rank tells this removal from the owner's, so that a later parser can undo it.
        removed: Event = {"removed": True, "facts": {"rank": int(Rank.HOOK)}}
        return None if old.get("removed") else _line_for(merge(old, removed), old, masker, has_summary=True)
    given = _with_masks_kept(old, given)
    new = best_of(old, given) | only(given, ["usage"])
    first_timed = next((state for state in versions.recent_states if "duration" in state), None)
    if first_timed and rank_of(first_timed) == Rank.TRANSCRIPT_RESULT:
        new |= only(given, ["duration"])
    if old.get("removed") and rank_of(old) == Rank.HOOK and "removed" not in given:
        new["removed"] = False
    return _line_for(new, old, masker, "summary" in given)


def restated_revision(given: Event, versions: Versions, masker: Masker) -> Event | None:
    """For a store that holds the whole truth: the event becomes exactly `given`."""
    old = versions.current
    if given.get("removed"):
        return _line_for(old | {"removed": True}, old, masker, has_summary=True)
    new = next_version(given, old, masker)
    if "removed" in old:
        new["removed"] = False
    return _line_for(new, old, masker, has_summary=True)


def _line_for(new: Event, old: Event, masker: Masker, has_summary: bool) -> Event | None:
    """The revision that turns `old` into `new`. A summary that no copy has given is a default, and follows `detail`."""
    new = _with_unset_applied(new)
    changed = only(new, [name for name, value in new.items() if old.get(name) != value])
    lost = [name for name in old if name not in new and name != "facts"]
    lost += [f"facts.{name}" for name in old.get("facts", ()) if name not in new.get("facts", ())]
    if lost:
        changed["facts"] = {**changed.get("facts", {}), "unset": lost}
    if not changed:
        return None
    return next_version(only(new, ["id", "summary"] if has_summary else ["id"]) | changed, old, masker)


def _with_masks_kept(old: Any, new: T) -> T:
    """Reading a file again must not bring back a secret that `board scrub` masked with a pattern since deleted."""
    if type(old) is dict and isinstance(new, dict):
        return cast(T, {name: _with_masks_kept(old.get(name), value) for name, value in new.items()})
    if type(old) is list and isinstance(new, list):
        return cast(T, [*map(_with_masks_kept, old, new), *new[len(old) :]])
    if type(old) is str and isinstance(new, str) and old.count(MASK) > new.count(MASK):
        pieces = old.split(MASK)
        if new.startswith(pieces[0]) and new.endswith(pieces[-1]):
            return cast(T, old)
    return new


def stated_id(stored_id: str) -> str:
    """The id by which its store knows an event. Release 0.1.0 stored one that lost a field anew, as `<id>~2`."""
    return stored_id.partition(_SUCCESSOR)[0]


def latest_stored_id(event_id: str, find: Callable[[str], Event | None]) -> str:
    """The inverse of `stated_id`."""
    stored_id, generation = event_id, 2
    while (find(stored_id) or {}).get("removed") and find(successor := f"{event_id}{_SUCCESSOR}{generation}"):
        stored_id, generation = successor, generation + 1
    return stored_id
