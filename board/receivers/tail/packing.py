"""Opens a transcript as JSON Lines, also where it is compressed or is one JSON document."""

import contextlib
import errno
import io
from collections.abc import Iterator
from typing import IO, cast

from board.model.event import JSONObject
from board.model.jsontext import NotJSON, decode, encode
from board.store.jsonl import MAX_LINE, reading
from board.system.files import FileStamp


def is_packed(path: str) -> bool:
    """Whether the file is compressed or one document. It is then written whole, and read from its start each time."""
    return path.endswith((".zst", ".json"))


@contextlib.contextmanager
def unpacked(path: str) -> Iterator[tuple[IO[bytes], FileStamp]]:
    with reading(path) as (file, stamp):
        if path.endswith(".zst"):
            with _decompressed(file) as lines:
                yield lines, stamp
        elif path.endswith(".json") and stamp.size <= MAX_LINE and (document := _document_in(file)):
            yield io.BytesIO(b"".join(encode(line) + b"\n" for line in _lines_of(document))), stamp
        else:
            file.seek(0)
            yield file, stamp


@contextlib.contextmanager
def _decompressed(file: IO[bytes]) -> Iterator[IO[bytes]]:
    from board.system.compression import zstd

    try:
        with zstd.open(file) as lines:
            yield cast("IO[bytes]", lines)
    except (zstd.ZstdError, EOFError):
        raise OSError(errno.EINVAL, "its Zstandard data is damaged or cut short") from None


def _document_in(file: IO[bytes]) -> JSONObject | None:
    data = file.read()
    try:
        document = decode(data)
    except NotJSON:
        return None
    return document if type(document) is dict else None


def _lines_of(document: JSONObject) -> list[object]:
    """A header, then each message, so that one bad message costs no other."""
    messages = document.pop("messages", None)
    return [document, *(messages if type(messages) is list else ())]
