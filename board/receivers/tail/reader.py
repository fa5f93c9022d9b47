"""Reads a part of one transcript into clean events. It touches nothing of the board's, so a worker can run it."""

import functools
from collections import Counter
from typing import IO, NamedTuple

import msgspec

from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.model.cleaning import clean
from board.model.event import Event
from board.model.jsontext import NotJSON, decode
from board.model.masking import Masker
from board.model.revision import best_of
from board.receivers.tail.packing import is_packed, unpacked
from board.store.lines import salvage, whole_lines
from board.store.logfile import FilePosition
from board.system.config import Masking
from board.system.files import FileStamp

_PART_BYTES = 1 << 20
_PACKED_PART_BYTES = 16 << 20  # each part unpacks all that lies before it
_MOST_REASONS = 20


class ReadOffset(msgspec.Struct, array_like=True):
    """How far a transcript's events are stored. This is the stored form in `state/transcripts.jsonl`."""

    position: FilePosition = msgspec.field(default_factory=FilePosition)
    skipped: dict[str, int] = {}
    """How many lines were passed over, by reason."""


class ParserState(NamedTuple):
    """A translator, and how far it has read. It is behind the cursor while it regains what it knew."""

    translator: LineParser
    position: FilePosition


class Part(NamedTuple):
    events: list[Event]
    cursor: ReadOffset
    bookmark: ParserState
    is_last: bool


def read_part(
    path: str, kind: type[LineParser], cursor: ReadOffset, bookmark: ParserState | None, masking: Masking
) -> Part:
    """A file that was cut or replaced is read from its start, which stable ids make harmless."""
    with unpacked(path) as (file, stamp):
        if not _fits(cursor.position, path, file, stamp):
            cursor, bookmark = ReadOffset(), None
        if (
            bookmark is None
            or bookmark.position.offset > cursor.position.offset
            or not _fits(bookmark.position, path, file, stamp)
        ):
            bookmark = ParserState(kind(path), FilePosition())
        translation = _Translation(bookmark.translator, _masker(masking), cursor)
        is_last = translation.read(file, bookmark.position, _PACKED_PART_BYTES if is_packed(path) else _PART_BYTES)
    bookmark.position.stamp = stamp if is_last else stamp._replace(size=-1)
    if bookmark.position.offset >= cursor.position.offset:
        cursor = ReadOffset(msgspec.structs.replace(bookmark.position), dict(translation.skipped))
    return Part(list(translation.events.values()), cursor, bookmark, is_last)


def _fits(position: FilePosition, path: str, file: IO[bytes], now: FileStamp) -> bool:
    if is_packed(path):
        return position.stamp in (now, now._replace(size=-1))
    return position.fits(file, now)


class _Translation:
    def __init__(self, translator: LineParser, masker: Masker, cursor: ReadOffset) -> None:
        self._translator = translator
        self._masker = masker
        self._stored_up_to = cursor.position.offset
        self.skipped = Counter(cursor.skipped)
        self.events: dict[tuple[str, str], Event] = {}

    def read(self, file: IO[bytes], position: FilePosition, most_bytes: int) -> bool:
        end = position.offset + most_bytes
        file.seek(position.offset)
        for line in whole_lines(file):
            is_new = position.offset >= self._stored_up_to
            if (reason := self._translate(line.data, is_new)) and is_new:
                self.skipped[reason if reason in self.skipped or len(self.skipped) < _MOST_REASONS else "other"] += 1
            position.advance(*line)
            if position.offset >= end:
                return False
        return True

    def _translate(self, data: bytes | None, is_new: bool) -> str | None:
        """Returns what was wrong with the line, if anything."""
        if data is None:
            return "longer than 128 MiB"
        if data.isspace():
            return None
        problem = None
        try:
            line = decode(data)
        except NotJSON:
            line, problem = salvage(data), "not JSON"
        if type(line) is not dict:
            return problem or "not a JSON object"
        try:
            for raw in list(self._translator.feed(line)):
                if is_new:
                    self._keep(clean(raw, self._masker))
        except NotUnderstood as unknown:
            return problem or self._masker.text(f"unknown {unknown}")
        except Exception as error:  # no line, however strange, may cost its neighbours
            return problem or f"of a shape that could not be read ({type(error).__name__})"
        return problem

    def _keep(self, event: Event) -> None:
        """A call and its result, read together, are stored as one line."""
        key = event["session"], event["id"]
        self.events[key] = best_of(self.events[key], event) if key in self.events else event


@functools.lru_cache(maxsize=1)
def _masker(masking: Masking) -> Masker:
    return masking.masker()
