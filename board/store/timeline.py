"""Where each event of one log lies in the file, and in what order the events stand. It holds no event.

Flat arrays with one entry a line load from the cache as fast as memory copies, so a page of a long session
costs what a page of a short one does.
"""

import functools
import hashlib
import itertools
from array import array
from bisect import bisect_left
from collections.abc import Mapping
from zlib import crc32

import msgspec

from board.model.event import Event
from board.model.event_ids import is_from_hook_only, millisecond_of, stem_of
from board.store.event_index import EventIndex

_SAVED = msgspec.msgpack.Decoder(list[memoryview])
_USUALLY_WITHIN = 256
# The two lowest bits of an entry in `Timeline.stems`.
_FROM_HOOK_ONLY, _REMOVED = 1, 2


class Timeline:
    """Lines count from 1, and an event's seq is the line of its first version. Entry 0 is a placeholder."""

    def __init__(self) -> None:
        self.ends = array("Q", [0])
        self.seqs = array("I", [0])  # the event that the line is a version of; 0 for a blank or damaged line
        self.next_versions = array("I", [0])
        self.times = array("d", [0])
        self.id_hashes = array("Q", [0])  # of the id on an event's first line, and of a `facts.sourceId` on a later one
        self.stems = array("I", [0])  # a hash of the id's stem and two flags; 0 for an id with no stem
        self.order = array("I")  # the seqs that are not removed, by time and then seq
        self.event_index = EventIndex()
        self._seq_by_id: dict[int, int] | None = None
        self._seqs_by_stem: dict[int, list[int]] | None = None

    @classmethod
    def from_bytes(cls, data: bytes) -> "Timeline":
        timeline = cls()
        *columns, event_index = _SAVED.decode(data)
        timeline.event_index = EventIndex.from_bytes(event_index)
        for column, saved in zip(timeline._columns(), columns, strict=True):
            del column[:]
            column.frombytes(saved)
        return timeline

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode([*(column.tobytes() for column in self._columns()), self.event_index.to_bytes()])

    def _columns(self) -> "list[array[int] | array[float]]":
        return [self.ends, self.seqs, self.next_versions, self.times, self.id_hashes, self.stems, self.order]

    @property
    def lines(self) -> int:
        return len(self.ends) - 1

    def span(self, line: int) -> tuple[int, int]:
        return self.ends[line - 1], self.ends[line]

    def seq_of(self, event_id: str) -> int | None:
        if self._seq_by_id is None:
            self._seq_by_id = dict(zip(self.id_hashes, self.seqs, strict=True))
        return self._seq_by_id.get(_hash(event_id))

    def versions(self, line: int) -> list[int]:
        """That line, and those that revise it."""
        lines = [line]
        while later := self.next_versions[lines[-1]]:
            lines.append(later)
        return lines

    def add_skipped(self, length: int) -> None:
        self._add_line(length, 0, 0)

    def add_event(self, length: int, event: Event) -> int:
        """Adds an event's first line. The caller then shows the event, unless it is removed."""
        seq = len(self.ends)
        id_hash = _hash(event["id"]) if "id" in event else 0
        self._add_line(length, seq, id_hash, 0 if event.get("removed") else event["ts"])
        if id_hash:
            if self._seq_by_id is not None:
                self._seq_by_id[id_hash] = seq
            self.note_stem(seq, event)
        return seq

    def add_revision(self, length: int, last_version: int, source_id: str | None) -> None:
        """From here on, `seq_of` also finds the event by `source_id`, unless that names another event."""
        seq = self.seqs[last_version]
        id_hash = _hash(source_id) if source_id and self.seq_of(source_id) is None else 0
        self.next_versions[last_version] = len(self.ends)
        self._add_line(length, seq, id_hash)
        if id_hash and self._seq_by_id is not None:
            self._seq_by_id[id_hash] = seq

    def _add_line(self, length: int, seq: int, id_hash: int, ts: float = 0) -> None:
        self.ends.append(self.ends[-1] + length)
        self.seqs.append(seq)
        self.next_versions.append(0)
        self.times.append(ts)
        self.id_hashes.append(id_hash)
        self.stems.append(0)

    def note_stem(self, seq: int, event: Event) -> None:
        """Call it with the whole event after each revision."""
        if (stem := stem_of(event["id"])) is None:
            return
        code = _stem_code(stem) | (_REMOVED if event.get("removed") else _FROM_HOOK_ONLY * is_from_hook_only(event))
        former, self.stems[seq], self.times[seq] = self.stems[seq], code, event["ts"]
        if self._seqs_by_stem is not None and code != former:
            if former:
                self._seqs_by_stem[former].remove(seq)
            self._seqs_by_stem.setdefault(code, []).append(seq)

    def with_stem(self, stem: str) -> list[int]:
        """The seqs of the events with this stem that are not removed, lowest first."""
        return sorted(self._with_stem_code(_stem_code(stem)) + self.from_hook_only(stem))

    def from_hook_only(self, stem: str) -> list[int]:
        return self._with_stem_code(_stem_code(stem) | _FROM_HOOK_ONLY)

    def with_stem_at(self, stem: str, millisecond: int) -> list[int]:
        """The seqs of the events with this stem in this millisecond, removed or not, lowest first."""
        code = _stem_code(stem)
        nearby = self.order[self.position_at((millisecond - 1) / 1000) : self.position_at((millisecond + 1) / 1000)]
        seqs = [seq for seq in nearby if self.stems[seq] & ~_FROM_HOOK_ONLY == code]
        seqs += self._with_stem_code(code | _REMOVED)
        return sorted(seq for seq in seqs if millisecond_of(self.times[seq]) == millisecond)

    def _with_stem_code(self, code: int) -> list[int]:
        if self._seqs_by_stem is None:
            self._seqs_by_stem = {}
            for seq in itertools.compress(itertools.count(), self.stems):
                self._seqs_by_stem.setdefault(self.stems[seq], []).append(seq)
        return self._seqs_by_stem.get(code, [])

    def show(self, events: Mapping[int, Event]) -> None:
        """Takes events by their seqs."""
        order, times = self.order, self.times
        placed = []
        for seq, event in events.items():
            ts = times[seq] = event["ts"]
            is_latest = not order or (times[order[-1]], order[-1]) < (ts, seq)
            position = len(order) if is_latest else self.position(seq)
            order.insert(position, seq)
            placed.append((position, seq, event))
        self.event_index.insert(placed, self._key)

    def hide(self, seq: int, event: Event) -> None:
        position = self.position(seq)
        del self.order[position]
        self.event_index.remove(position, seq, event, self._key)

    def has(self, seq: int) -> bool:
        """Whether an event has this seq, removed or not."""
        return 0 < seq <= self.lines and self.seqs[seq] == seq

    def last(self, chosen: bytes, before: int | None = None) -> int | None:
        """The position of the last event that passes the filter."""
        end = len(self.order) if before is None else before
        for start in (max(0, end - _USUALLY_WITHIN), 0):
            if (found := self.event_index.codes[start:end].translate(chosen).rfind(1)) >= 0:
                return start + found
        return None

    def page(self, limit: int, before: int | None, around: int | None) -> slice:
        """The last `limit` positions before `before`, or those around the seq `around`. KeyError for an unknown seq."""
        if around is not None:
            if not self.has(around):
                raise KeyError(around)
            before = max(0, self.position(around) - limit // 2) + limit
        end = len(self.order) if before is None else min(before, len(self.order))
        return slice(max(0, end - limit), end)

    def position_at(self, ts: float) -> int:
        """How many events are earlier."""
        return bisect_left(self.order, ts, key=self.times.__getitem__)

    def position(self, seq: int) -> int:
        """Where the event stands, or for a removed one, where it stood."""
        return bisect_left(self.order, self._key(seq), key=self._key)

    def _key(self, seq: int) -> tuple[float, int]:
        return self.times[seq], seq


def _stem_code(stem: str) -> int:
    return crc32(stem.encode()) & ~(_FROM_HOOK_ONLY | _REMOVED) or 4


@functools.lru_cache(maxsize=128)  # storing an event looks its id up three times
def _hash(event_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(event_id.encode(), digest_size=8).digest()) or 1
