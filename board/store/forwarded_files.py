"""The files in `forwarded/`: what another board says of a session, beside the lines that are in its log."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import replace

from board.model.forwarding import Requests, Summary, is_forwarded
from board.store.jsonl import FilePosition, append, reading, whole_lines
from board.system.files import stamp_of, write_whole

RECORD_SUFFIX = ".json"
_PAST_SUFFIX = ".past.json"
_REQUESTS_SUFFIX = ".requests.jsonl"

_GROWING_LISTS = ("waits", "active_periods", "commits", "copied_git")
_PAST_STEP = 32
_REQUESTS_A_LINE = 200


class Record(msgspec.Struct, rename="camel"):
    """Whose a forwarded session is, and its latest summary."""

    owner: str
    home: str
    session: str
    """Its id at home."""
    first_heard: float
    """When this board first heard from that home."""
    history_until: float
    """What finished before this time was copied as history, and is no news."""
    generation: str = ""
    summary_checksum: str = ""
    summary: Summary | None = None
    """None once the session is forgotten here."""
    past_checksum: int = 0
    """Of the file that holds the start of the summary's long lists. 0 if there is none."""


_RECORD, _REQUESTS = msgspec.json.Decoder(Record), msgspec.json.Decoder(Requests)


def ids_in(folder: Path) -> list[str]:
    names = (path.name.removesuffix(RECORD_SUFFIX) for path in folder.glob(f"*{RECORD_SUFFIX}"))
    return list(filter(is_forwarded, names))


class ForwardedFiles:
    """One session's files. Each is valid alone, so a kill between two writes leaves a state that can be resumed."""

    def __init__(self, folder: Path, session_id: str) -> None:
        self._folder = folder
        self._id = session_id
        self._past_checksum = 0

    def read_record(self) -> Record | None:
        """None if the file cannot be used."""
        try:
            record = _RECORD.decode(self._path(RECORD_SUFFIX).read_bytes())
        except (OSError, ValueError):
            return None
        if record.summary and record.past_checksum:
            try:
                record.summary = self._with_past(record.summary, record.past_checksum)
            except (OSError, ValueError):
                record.summary_checksum = ""  # the sender then sends the summary again
        return record

    def write_record(self, record: Record, unsynced: set[str]) -> None:
        """The file is replaced, so that no outdated word stays in it. The lists that grow with the session are cut, and
        their start goes to a second file that is seldom written."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        summary, past_checksum = record.summary, 0
        if summary and (past := _past_of(summary)):
            data = msgspec.json.encode(past)
            past_checksum = crc32(data) or 1
            if past_checksum != self._past_checksum:
                write_whole(self._path(_PAST_SUFFIX), data)
                self._past_checksum = past_checksum
                unsynced.add(str(self._path(_PAST_SUFFIX)))
            summary = replace(summary, **{name: getattr(summary, name)[len(start) :] for name, start in past.items()})
        path = self._path(RECORD_SUFFIX)
        write_whole(path, msgspec.json.encode(replace(record, summary=summary, past_checksum=past_checksum)) + b"\n")
        unsynced.update((str(path), str(self._folder)))

    def write_requests(self, requests: Requests, unsynced: set[str]) -> None:
        """Appends a change, in lines that are each quick to apply. A change of all requests replaces the file."""
        path = self._path(_REQUESTS_SUFFIX)
        # The leading newline parts these lines from half a line that a power cut may have left.
        data = b"\n" + b"".join(msgspec.json.encode(part) + b"\n" for part in _parts_of(requests))
        if requests.after:
            append(str(path), data)
        else:
            write_whole(path, data)
        unsynced.update((str(path), str(self._folder)))

    def has_requests_past(self, position: FilePosition) -> bool:
        """Whether the file of requests has changed since it was read up to this position."""
        return (stamp_of(self._path(_REQUESTS_SUFFIX)) or FilePosition().stamp) != position.stamp

    def next_requests(self, position: FilePosition) -> tuple[Requests | None, FilePosition]:
        """The change on the next line, if any, and the position after it. The position starts anew, at offset 0, if
        the file has been replaced or cannot be read."""
        path = self._path(_REQUESTS_SUFFIX)
        try:
            with reading(str(path)) as (file, stamp):
                if not position.fits(file, stamp):
                    return None, FilePosition()
                position, requests = replace(position, stamp=stamp._replace(size=-1)), None
                file.seek(position.offset)
                for line in whole_lines(file):
                    position.advance(*line)
                    with contextlib.suppress(ValueError):
                        requests = _REQUESTS.decode(line.data or b"")
                        break
                if requests is None or position.offset >= stamp.size:
                    position.stamp = stamp
                return requests, position
        except OSError:
            return None, FilePosition(stamp_of(path) or FilePosition().stamp)

    def delete_content(self) -> None:
        """Deletes all but the record."""
        for suffix in (_REQUESTS_SUFFIX, _PAST_SUFFIX):
            self._path(suffix).unlink(missing_ok=True)
        self._past_checksum = 0

    def delete_record(self) -> None:
        self._path(RECORD_SUFFIX).unlink(missing_ok=True)

    def _path(self, suffix: str) -> Path:
        return self._folder / (self._id + suffix)

    def _with_past(self, summary: Summary, checksum: int) -> Summary:
        data = self._path(_PAST_SUFFIX).read_bytes()
        if (crc32(data) or 1) != checksum:
            raise ValueError("the file belongs to another summary")
        self._past_checksum, past = checksum, msgspec.json.decode(data)
        starts = {name: [tuple(one) if type(one) is list else one for one in past[name]] for name in past}
        return replace(summary, **{name: start + getattr(summary, name) for name, start in starts.items()})


def _past_of(summary: Summary) -> dict[str, list[Any]]:
    """The last item of each list may still change, so it is never part of the past."""
    lists = {name: getattr(summary, name) for name in _GROWING_LISTS}
    return {
        name: items[: (len(items) - 1) // _PAST_STEP * _PAST_STEP]
        for name, items in lists.items()
        if len(items) > _PAST_STEP
    }


def _parts_of(requests: Requests) -> Iterator[Requests]:
    """Each part follows the one before it, and only the last has the sender's checksum."""
    after, follows, items = requests.after, requests.follows, requests.items
    for start, end in itertools.pairwise(range(0, len(items), _REQUESTS_A_LINE)):
        yield (part := Requests(f"part-{items[end - 1].seq}", items[start:end], after, follows))
        after, follows = items[end - 1].seq, part.checksum
    yield Requests(requests.checksum, [item for item in items if item.seq > after], after, follows)
