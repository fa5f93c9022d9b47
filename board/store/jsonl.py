"""JSON Lines files that another program may be writing: appending, reading whole lines, and noticing a replacement."""

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from zlib import crc32

import msgspec

from board.model.jsontext import NotJSON, decode
from board.system.files import OPEN_FLAGS, FileStamp, open_private

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | OPEN_FLAGS

MAX_LINE = 128 * 1024 * 1024

_MOST_SALVAGE_TRIES = 20


class LogChanged(OSError):
    """The file no longer holds the lines that were read from it."""

    def __init__(self, *_: object) -> None:  # unpickling a worker's exception passes the arguments again
        super().__init__(errno.EAGAIN, "another program is rewriting the log")


class FilePosition(msgspec.Struct, array_like=True):
    """How far a file has been read, with checksums of the first and last lines by which to recognise the file."""

    stamp: FileStamp = FileStamp()
    """The file's stamp when it was last read to its end."""
    offset: int = 0
    first_line: tuple[int, int] = (0, 0)
    last_line: tuple[int, int] = (0, 0)

    def advance(self, data: bytes | None, length: int) -> None:
        self.last_line = (length, crc32(data)) if data else (0, 0)
        if self.offset == 0:
            self.first_line = self.last_line
        self.offset += length

    def advance_over(self, lines: list[bytes | None], length: int) -> None:
        """Takes what `next_lines` gave."""
        end = self.offset + length
        for data in lines[:1] + lines[-1:] if self.offset == 0 else lines[-1:]:
            self.advance(data, len(data) if data else length)
        self.offset = end

    def fits(self, file: IO[bytes], now: FileStamp) -> bool:
        """Whether the file still starts with what was read.

        Only the stamp and the first and last lines are compared, so the cost does not grow with the file.
        """
        if self.offset == 0:
            return True
        was_rewritten = now.size == self.stamp.size and now != self.stamp
        if now.inode != self.stamp.inode or now.size < self.offset - 1 or was_rewritten:
            return False
        checks = ((0, self.first_line), (self.offset - self.last_line[0], self.last_line))
        return all(crc32(read_line(file, start, length)) == crc for start, (length, crc) in checks)


def read_line(file: IO[bytes], start: int, length: int) -> bytes:
    """Reads one line, and adds the newline that a file's last line may lack."""
    file.seek(start)
    data = file.read(length)
    return data + b"\n" if len(data) == length - 1 else data


@contextlib.contextmanager
def reading(path: str) -> Iterator[tuple[IO[bytes], FileStamp]]:
    with open(path, "rb", opener=open_private) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file")
        yield file, FileStamp.of(status)


class Appended(NamedTuple):
    """How many bytes were appended, and the file's stamp afterwards."""

    length: int
    stamp: FileStamp


def append(path: str, data: bytes) -> Appended:
    """Appends all of the data or none. One write keeps another program's lines from landing in the middle."""
    descriptor = os.open(path, _APPEND, 0o600)
    written = 0
    try:
        while written < len(data):
            # A full disk first shows as a short write. The next try names the cause.
            written += os.write(descriptor, data[written:])
        return Appended(written, FileStamp.of(os.fstat(descriptor)))
    except OSError:
        with contextlib.suppress(OSError):
            take_back(path, os.lseek(descriptor, 0, os.SEEK_CUR), written)
        raise
    finally:
        os.close(descriptor)


def take_back(path: str, end: int, length: int) -> None:
    """Undoes an append that was never acknowledged. Does nothing if another program has appended since."""
    if os.path.getsize(path) != end:
        return
    if end == length:
        os.unlink(path)
    elif length:
        os.truncate(path, end - length)


class Line(NamedTuple):
    data: bytes | None
    """The line with its newline, or None if the line is longer than MAX_LINE."""
    length: int


def whole_lines(file: IO[bytes]) -> Iterator[Line]:
    """Yields the lines from the file's current position on, split on the byte `\\n` only.

    A last line with no newline may still be being written, so it is yielded only if it is a whole JSON object.
    """
    while data := file.readline(MAX_LINE + 1):
        if data.endswith(b"\n"):
            yield Line(data, len(data))
            continue
        if line := _line_without_newline(data, file):
            yield line
        if line is None or line.data:
            return  # the file ended here, and what has been appended since would be read from the middle of a line


def next_lines(file: IO[bytes], size: int) -> tuple[list[bytes | None], int]:
    """Of the lines that `whole_lines` would yield, the data of those that start within `size` bytes, and their length.

    `size` must not exceed MAX_LINE. One call splits all the lines, which is faster than reading each.
    """
    data = file.read(size)
    length = data.rfind(b"\n") + 1
    lines: list[bytes | None] = [*io.BytesIO(data)]
    if length < len(data):
        last = (lines.pop() or b"") + file.readline(MAX_LINE + 1 - (len(data) - length))
        if line := Line(last, len(last)) if last.endswith(b"\n") else _line_without_newline(last, file):
            return [*lines, line.data], length + line.length
    return lines, length


def _line_without_newline(data: bytes, file: IO[bytes]) -> Line | None:
    """Takes the start of a line that is too long, or the end of the file. None if the line is not finished."""
    if len(data) <= MAX_LINE:
        is_whole = data.rstrip().endswith(b"}") and _object_in(data) is not None
        return Line(data + b"\n", len(data) + 1) if is_whole else None
    length = len(data)
    while data and not data.endswith(b"\n"):
        data = file.readline(1 << 20)
        length += len(data)
    return Line(None, length) if data else None


def salvage(data: bytes) -> dict[str, Any] | None:
    """The whole object at the end of a damaged line, as when a writer appends after half a line."""
    start = salvageable_from(data)
    return None if start is None else _object_in(data[start:])


def salvageable_from(data: bytes) -> int | None:
    start = 0
    for _ in range(_MOST_SALVAGE_TRIES):
        start = data.find(b'{"', start + 1)
        if start < 0:
            break
        if _object_in(data[start:]) is not None:
            return start
    return None


def _object_in(data: bytes) -> dict[str, Any] | None:
    try:
        value = decode(data)
    except NotJSON:
        return None
    return value if type(value) is dict else None
