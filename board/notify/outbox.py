"""Remembers each recent happening and which targets have had it."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from board.notify.happenings import CROSSINGS, FINISHES, Happening
from board.store.state_table import StateTable
from board.system.notify_settings import HappeningType

KEPT_SECONDS = 24 * 60 * 60
"""Nothing older is news. So whatever has been over for this long can be forgotten, and is never sent again."""
MOST_KEPT = 2000
"""Of the happenings that are over, and again of the crossings."""
_LATE_SECONDS = 120
"""How long an event may take to arrive, and still be news."""
_IMPORT_SLACK_SECONDS = 0.01
"""The end of a session whose process is gone is dated just after its last event."""


class Delivery(msgspec.Struct, array_like=True):
    """How many messages about one happening a target has had, reminders included, and when it had the last."""

    count: int = 0
    at: float = 0


class Record(msgspec.Struct, eq=False):
    """A happening, and what each target that wants it has had."""

    id: str
    happening: Happening
    noticed: float
    deliveries: dict[str, Delivery]
    """By the target's key. Empty for history, which is recorded so that it stays history."""
    ended: float | None = None
    """When the happening stopped being true."""


class _History(msgspec.Struct):
    """The times that tell history from news."""

    looked: float = 0
    """When the daemon last had seen everything."""
    wanted_since: dict[str, dict[HappeningType, float]] = {}
    """Since when each target has wanted each type."""


class Outbox:
    """The records are in memory, and `save` stores them. So a full disk neither stops a message nor repeats one."""

    def __init__(self, path: Path) -> None:
        self._table = StateTable(path.parent, path.stem)
        self._history = _History()
        self._imported: dict[str, float] = {}
        """The time of each recently imported session's last imported event."""
        self._followed: dict[str, float] = {}
        """The time of each session's latest activity that this daemon heard of promptly."""
        self._records: defaultdict[str | None, list[Record]] = defaultdict(list)
        """By session, oldest first. Crossings are under None, since they are all looked up together."""
        self._unsaved: dict[str, object] = {}
        self._has_looked = False
        for key, value in self._table.items():
            with contextlib.suppress(ValueError):
                self._load(key, value)

    def _load(self, key: str, value: Any) -> None:
        if key == "history":
            self._history = msgspec.convert(value, _History)
        elif key.startswith("imported/"):
            self._imported[key.removeprefix("imported/")] = msgspec.convert(value, float)
        else:
            record = msgspec.convert(value, Record)
            self._records[subject_of(record.happening)].append(record)

    def __iter__(self) -> Iterator[Record]:
        return (record for records in self._records.values() for record in records)

    def __contains__(self, record: Record) -> bool:
        return record in self._records.get(subject_of(record.happening), ())

    def set_targets(self, wanted: Mapping[str, Collection[HappeningType]], now: float) -> None:
        """A target hears only of what begins after it first wanted that type."""
        before = self._history.wanted_since
        self._history.wanted_since = {
            target: {kind: before.get(target, {}).get(kind, now) for kind in kinds} for target, kinds in wanted.items()
        }
        self._unsaved["history"] = self._history
        for record in self:
            if unwanted := [key for key in record.deliveries if record.happening.type not in wanted.get(key, ())]:
                record.deliveries = {key: had for key, had in record.deliveries.items() if key not in unwanted}
                self._unsaved[record.id] = record

    def note_import(self, session_id: str, last_active: float) -> None:
        self._imported[session_id] = self._unsaved[f"imported/{session_id}"] = last_active

    def note_activity(self, session_id: str, last_active: float, now: float) -> None:
        if last_active >= now - _LATE_SECONDS:
            self._followed[session_id] = last_active

    def note_all_seen(self, now: float) -> None:
        self._has_looked = True
        if abs(now - self._history.looked) > _LATE_SECONDS:
            self._history.looked = now
            self._unsaved["history"] = self._history

    def update(self, subject: str | None, current: Iterable[Happening], now: float) -> bool:
        """Takes all that is now true of a session, or with None, all crossings. Returns whether that was a change."""
        records = self._records[subject]
        was_open = {record for record in records if record.ended is None}
        is_open = set()
        for happening in current:
            copies = (record for record in reversed(records) if happening.repeats(record.happening, record in was_open))
            if record := next(copies, None) or self._add(happening, now):
                is_open.add(record)
        for record in was_open ^ is_open:
            record.ended = None if record in is_open else now
            self._unsaved[record.id] = record
        if not records:
            del self._records[subject]
        return was_open != is_open

    def note_delivery(self, record: Record, target: str, now: float) -> None:
        if record in self:
            record.deliveries[target] = Delivery(record.deliveries[target].count + 1, now)
            self._unsaved[record.id] = record

    def forget(self, session_id: str) -> None:
        crossings = (record for record in self._records.get(None, ()) if record.happening.session == session_id)
        self._drop([*self._records.get(session_id, ()), *crossings])

    def drop_old(self, now: float) -> None:
        """A crossing does not expire, since a session that is over its budget may be resumed at any time."""
        ended = sorted((one for one in self if one.ended is not None), key=lambda one: one.ended or 0, reverse=True)
        crossings = [one for one in ended if one.happening.type in CROSSINGS]
        recent = [one for one in ended if one.happening.type not in CROSSINGS and (one.ended or 0) > now - KEPT_SECONDS]
        self._drop(set(ended) - {*crossings[:MOST_KEPT], *recent[:MOST_KEPT]})
        self._followed = {session_id: at for session_id, at in self._followed.items() if at >= now - KEPT_SECONDS}
        for session_id in [session_id for session_id, at in self._imported.items() if at < now - KEPT_SECONDS]:
            del self._imported[session_id]
            self._unsaved[f"imported/{session_id}"] = None

    def save(self) -> None:
        """The table is not synced, so after a power cut the last messages may come again. Raises OSError."""
        self._table.update(msgspec.to_builtins(self._unsaved), sync=False)
        self._unsaved.clear()

    def _add(self, happening: Happening, now: float) -> Record | None:
        is_old = happening.at < now - KEPT_SECONDS
        if is_old and happening.type not in CROSSINGS:  # a crossing's time moves on with each request
            return None
        records = self._records[subject_of(happening)]
        targets = [] if is_old else self._targets_for(happening)
        record = Record(happening.id, happening, now, {target: Delivery() for target in targets})
        records.append(record)
        if happening.type in FINISHES:
            # Later lines can show that the turn ended otherwise, and then its first outcome must not be sent.
            finishes = (other for other in records[:-1] if other.happening.type in FINISHES)
            self._drop(other for other in finishes if other.happening.key == happening.key and not _was_sent(other))
        return record

    def _targets_for(self, happening: Happening) -> list[str]:
        """The targets to which the happening is news."""
        at, kind = happening.at, happening.type
        imports = self._imported.values() if kind in CROSSINGS else [self._imported.get(happening.session or "", 0)]
        if at <= max(imports, default=0) + _IMPORT_SLACK_SECONDS:
            return []
        # An old turn that shows up only now was found in a newly followed folder, or by a mended parser. But where the
        # board was following the session, its sender was only cut off for a while. A death is dated at the agent's last
        # event, so it may well be old.
        was_awaited = at >= self._followed.get(happening.session or "", math.inf)
        if kind in ("failed", "done") and at < self._history.looked - _LATE_SECONDS and not was_awaited:
            return []
        # The first look has recorded all that the logs held. So an event that is new since then is no history, even
        # if its sender's clock puts it just before a target was added.
        if self._has_looked and happening.seq and not happening.is_from_process:
            at += _LATE_SECONDS
        return [target for target, since in self._history.wanted_since.items() if at >= since.get(kind, math.inf)]

    def _drop(self, records: Iterable[Record]) -> None:
        for record in list(records):
            subject = subject_of(record.happening)
            self._records[subject].remove(record)
            if not self._records[subject]:
                del self._records[subject]
            self._unsaved[record.id] = None


def subject_of(happening: Happening) -> str | None:
    return None if happening.type in CROSSINGS else happening.session


def _was_sent(record: Record) -> bool:
    return any(delivery.count for delivery in record.deliveries.values())
