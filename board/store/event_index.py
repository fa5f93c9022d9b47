"""A few bytes for each event, which are enough to filter and draw a timeline without reading the log."""

from array import array
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass, field
from zlib import crc32

import msgspec

from board.model.event import Event
from board.model.event_codes import TOOK_EFFECT, Result, call_name, code_for, lines_changed, result_of

_SAVED = msgspec.msgpack.Decoder(
    tuple[bytearray, memoryview, memoryview, dict[int, str], dict[str, tuple[int, int, memoryview]]]
)


@dataclass(slots=True)
class ChangedFile:
    """The lines that a session added to and removed from one file."""

    added: int = 0
    removed: int = 0
    seqs: "array[int]" = field(default_factory=lambda: array("I"))
    """The seqs of the file's edits, oldest first."""


class EventIndex:
    """Columns with one entry for each event in timeline order, and the files that the events changed."""

    def __init__(self) -> None:
        self.codes = bytearray()
        self.lengths = array("f")  # seconds from the event's time to its result; 0 where unknown
        self.calls = array("I")  # a hash that a call shares with its retries; 0 for an event with no result
        self.failed_calls: dict[int, str] = {}
        self.files: dict[str, ChangedFile] = {}

    @classmethod
    def from_bytes(cls, data: memoryview) -> "EventIndex":
        event_index = cls()
        event_index.codes, lengths, calls, event_index.failed_calls, files = _SAVED.decode(data)
        event_index.lengths.frombytes(lengths)
        event_index.calls.frombytes(calls)
        for path, (added, removed, seqs) in files.items():
            event_index.files[path] = ChangedFile(added, removed)
            event_index.files[path].seqs.frombytes(seqs)
        return event_index

    def to_bytes(self) -> bytes:
        files = {path: (file.added, file.removed, file.seqs.tobytes()) for path, file in self.files.items()}
        columns = (self.codes, self.lengths.tobytes(), self.calls.tobytes())
        return msgspec.msgpack.encode((*columns, self.failed_calls, files))

    def insert(self, position: int, seq: int, event: Event, place_of: Callable[[int], tuple[float, int]]) -> None:
        result = result_of(event)
        length = event.get("duration", 0)
        if length and "started" in event.get("facts", ()):
            length += max(0, event["facts"]["started"] - event["ts"])
        call = 0
        if "ok" in event and result is not Result.STOPPED:
            name = call_name(event)
            call = crc32(f"{name}\n{event.get('cmd') or event.get('file')}".encode()) or 1
            if result is Result.FAILED:
                self.failed_calls[call] = name
        self.codes.insert(position, code_for(event["kind"], result))
        self.lengths.insert(position, length)
        self.calls.insert(position, call)
        if _changes_file(event, result):
            file = self.files.get(event["file"]) or self.files.setdefault(event["file"], ChangedFile())
            insort(file.seqs, seq, key=place_of)
            _count_lines(file, event, 1)

    def remove(self, position: int, seq: int, event: Event) -> None:
        del self.codes[position], self.lengths[position], self.calls[position]
        if _changes_file(event, result_of(event)):
            file = self.files[event["file"]]
            file.seqs.remove(seq)
            _count_lines(file, event, -1)
            if not file.seqs:
                del self.files[event["file"]]


def _changes_file(event: Event, result: Result) -> bool:
    return "file" in event and event["kind"] == "edit" and result in TOOK_EFFECT


def _count_lines(file: ChangedFile, event: Event, sign: int) -> None:
    if "diff" in event:
        added, removed = lines_changed(event["diff"])
        file.added += sign * added
        file.removed += sign * removed
