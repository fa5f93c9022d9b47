"""Decides what, if anything, to append for an event, given the versions of it that the log already holds."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

from board.core.event import Event, default_summary
from board.core.fields import TOKEN_FIELDS
from board.core.masking import Masker

_MERGED_BY_KEY = ("extra", "facts")
_ON_EVERY_LINE = ("ts", "session", "kind", "summary")


def merge(old: Event, new: Event) -> Event:
    """The fields that a revision gives replace the old ones; the rest stay."""
    merged = old | new
    for name in _MERGED_BY_KEY:
        if name in old and name in new:
            merged[name] = old[name] | new[name]
    return merged


def current(versions: Sequence[Event]) -> Event:
    return reduce(merge, versions)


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


def posted_revision(given: Event, versions: Sequence[Event], masker: Masker) -> Event | None:
    """None for a duplicate: it was sent like this before, or it would change nothing."""
    if any(next_version(given, version, masker) == version for version in versions):
        return None
    old = current(versions)
    line = next_version(given, old, masker)
    return None if merge(old, line) == old else line


def translated_revision(given: Event, versions: Sequence[Event], masker: Masker) -> Event | None:
    """For sources, where copies of one event arrive in any order. A copy of lower rank only fills gaps."""
    states = list(accumulate(versions, merge))
    if any(merge(state, given) == state for state in states):
        return None
    old = states[-1]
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


def token_count(usage: dict[str, int]) -> int:
    return sum(usage.get(name, 0) for name in TOKEN_FIELDS)


def _rank(event: Event) -> int:
    rank: int = event.get("facts", {}).get("rank", 0)
    return rank
