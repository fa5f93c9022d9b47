"""A few bytes for each event, which are enough to filter and draw a timeline without reading the log."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from zlib import crc32

import msgspec

from board.model.commands.effects import Effects, effects_of
from board.model.commands.git_results import git_results
from board.model.commits import GitResult
from board.model.event import Event, FileChange
from board.model.event_codes import (
    FAILED,
    STOPPED,
    TOOK_EFFECT,
    Result,
    call_name,
    code_for,
    file_changes,
    lines_changed,
    result_of,
)
from board.model.suites import Moment, Run

Key = TypeVar("Key")

_SAVED = msgspec.msgpack.Decoder(
    tuple[
        bytearray,
        memoryview,
        memoryview,
        memoryview,
        dict[int, str],
        dict[str, tuple[int, int, memoryview]],
        list[tuple[Run, list[Moment]]],
        dict[str, list[Moment]],
        list[tuple[GitResult, list[Moment]]],
    ]
)


@dataclass(slots=True)
class ChangedFile:
    """The lines that a session added to and removed from one file."""

    added: int = 0
    removed: int = 0
    seqs: "array[int]" = field(default_factory=lambda: array("I"))
    """The seqs of the file's edits, oldest first."""


class EventIndex:
    """Columns with one entry for each event in timeline order, and the events' edits, runs of tests and commits."""

    def __init__(self) -> None:
        self.codes = bytearray()
        self.lengths = array("f")  # seconds from the event's time to its result; 0 where unknown
        self.calls = array("I")  # a hash that a call shares with its retries; 0 for an event with no result
        self.branch_seqs = array("I")  # the events that name a branch, oldest first
        self.failed_calls: dict[int, str] = {}
        self.files: dict[str, ChangedFile] = {}
        self.runs: dict[Run, list[Moment]] = {}  # when each distinct run of tests happened, oldest first
        self.shell_writes: dict[str, list[Moment]] = {}  # when shell commands wrote each path, oldest first
        self.git: dict[GitResult, list[Moment]] = {}  # when each commit and pull request was made, oldest first

    @classmethod
    def from_bytes(cls, data: memoryview) -> "EventIndex":
        event_index = cls()
        codes, lengths, calls, branches, event_index.failed_calls, files, runs, writes, git = _SAVED.decode(data)
        event_index.codes = codes
        event_index.runs, event_index.shell_writes, event_index.git = dict(runs), writes, dict(git)
        event_index.lengths.frombytes(lengths)
        event_index.calls.frombytes(calls)
        event_index.branch_seqs.frombytes(branches)
        for path, (added, removed, seqs) in files.items():
            event_index.files[path] = ChangedFile(added, removed)
            event_index.files[path].seqs.frombytes(seqs)
        return event_index

    def to_bytes(self) -> bytes:
        files = {path: (file.added, file.removed, file.seqs.tobytes()) for path, file in self.files.items()}
        columns = (self.codes, self.lengths.tobytes(), self.calls.tobytes(), self.branch_seqs.tobytes())
        effects = ([*self.runs.items()], self.shell_writes, [*self.git.items()])
        return msgspec.msgpack.encode((*columns, self.failed_calls, files, *effects))

    def insert(self, placed: list[tuple[int, int, Event]], place_of: Callable[[int], tuple[float, int]]) -> None:
        """Takes each event after its position and seq. One step at a time for all suits the processor's caches best."""
        effects = {seq: effects_of(event) for _, seq, event in placed}
        for position, seq, event in placed:
            self._insert(position, seq, event, effects[seq], place_of)
        for _, seq, event in placed:
            for moment, made in git_results(event, seq):
                insort(self.git.setdefault(made, []), moment)

    def _insert(
        self, position: int, seq: int, event: Event, effects: Effects, place_of: Callable[[int], tuple[float, int]]
    ) -> None:
        runs, writes = effects
        result = result_of(event, effects)
        length = event.get("duration", 0)
        if length and "started" in event.get("facts", ()):
            length += max(0, event["facts"]["started"] - event["ts"])
        call = 0
        if "ok" in event and result is not STOPPED:
            name = call_name(event)
            call = crc32(f"{name}\n{event.get('cmd') or event.get('file')}".encode()) or 1
            if result is FAILED:
                self.failed_calls[call] = name
        self.codes.insert(position, code_for(event["kind"], result))
        self.lengths.insert(position, length)
        self.calls.insert(position, call)
        if "branch" in event:
            insort(self.branch_seqs, seq, key=place_of)
        for change in _applied_changes(event, result):
            file = self.files.get(change["path"]) or self.files.setdefault(change["path"], ChangedFile())
            insort(file.seqs, seq, key=place_of)
            _count_lines(file, change, 1)
        for step, run in runs:
            insort(self.runs.setdefault(run, []), Moment(event["ts"], seq, step))
        for step, path in writes:
            insort(self.shell_writes.setdefault(path, []), Moment(event["ts"], seq, step))

    def remove(self, position: int, seq: int, event: Event, place_of: Callable[[int], tuple[float, int]]) -> None:
        del self.codes[position], self.lengths[position], self.calls[position]
        if "branch" in event:
            del self.branch_seqs[bisect_left(self.branch_seqs, place_of(seq), key=place_of)]
        for change in _applied_changes(event, result_of(event)):
            file = self.files[change["path"]]
            file.seqs.remove(seq)
            _count_lines(file, change, -1)
            if not file.seqs:
                del self.files[change["path"]]
        runs, writes = effects_of(event)
        for step, run in runs:
            _discard(self.runs, run, Moment(event["ts"], seq, step))
        for step, path in writes:
            _discard(self.shell_writes, path, Moment(event["ts"], seq, step))
        for moment, made in git_results(event, seq):
            _discard(self.git, made, moment)


def _applied_changes(event: Event, result: Result) -> list[FileChange]:
    if event["kind"] == "edit":
        return file_changes(event) if result in TOOK_EFFECT else []
    if "cmd" not in event or event["kind"] == "wait" or "files" not in event.get("facts", ()):
        return []
    # A command that patches files may fail later, in its tests, with the patch applied.
    is_applied = result in TOOK_EFFECT or "Success. Updated the following files" in event.get("detail", "")
    return event["facts"]["files"] if is_applied else []


def _count_lines(file: ChangedFile, change: FileChange, sign: int) -> None:
    if "diff" in change:
        added, removed = lines_changed(change["diff"])
        file.added += sign * added
        file.removed += sign * removed


def _discard(table: dict[Key, list[Moment]], key: Key, moment: Moment) -> None:
    moments = table.get(key, [])
    at = bisect_left(moments, moment)
    if moments[at : at + 1] == [moment]:
        del moments[at]
        if not moments:
            del table[key]
