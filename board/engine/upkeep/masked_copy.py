"""Copies a log with its secrets masked, line for line, so that every event keeps its seq."""

import os
from typing import IO, Any

from board.model.cleaning import IDENTIFIERS, masked_json
from board.model.fields import READERS, USAGE_READERS
from board.model.jsontext import NotJSON, decode, encode
from board.model.masking import Masker
from board.store.lines import MAX_LINE, salvageable_from
from board.store.logfile import FilePosition, reading
from board.system.config import Masking
from board.system.files import open_private

# Masking these could only make the line unreadable.
_NEVER_SECRET = IDENTIFIERS | {"ts", "origin", "outcome", "state", "started", "seen"}


def write_masked_draft(path: str, draft: str, masking: Masking) -> tuple[FilePosition, int]:
    """Returns how far it read and how many lines changed. It writes the draft only if any did. Blocks."""
    masker, position = masking.masker(), FilePosition()
    with reading(path) as (file, stamp):
        if all(masked_line(line, masker) == line for line in iter(lambda: file.readline(MAX_LINE), b"")):
            return position, 0
        file.seek(0)
        changed = 0
        with open(draft, "wb", opener=open_private) as copy:
            while line := file.readline(MAX_LINE):
                masked = masked_line(line, masker)
                changed += masked != line
                if not line.endswith(b"\n") and len(line) < MAX_LINE:
                    break  # it may still grow, so it is left for `masked_rest`
                copy.write(masked)
                position.advance(line, len(line))
            copy.flush()
            os.fsync(copy.fileno())
    position.stamp = stamp._replace(size=-1)
    return position, changed


def masked_rest(file: IO[bytes], masker: Masker) -> bytes:
    return b"".join(masked_line(line, masker) for line in file)


def masked_line(line: bytes, masker: Masker) -> bytes:
    """The very same bytes if it holds no secret."""
    body = line.rstrip(b"\r\n")
    try:
        value = decode(body)
    except NotJSON:
        value = None
    if type(value) is dict:
        masked = _masked_event(value, masker)
        return line if masked == value else encode(masked) + line[len(body) :]
    # A damaged line may end in a whole event, which the board shows and which must stay whole.
    if (start := salvageable_from(body)) is None:
        return _as_text(body, masker) + line[len(body) :]
    return _as_text(body[:start], masker) + masked_line(line[start:], masker)


def _as_text(data: bytes, masker: Masker) -> bytes:
    return masker.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _masked_event(event: dict[str, Any], masker: Masker) -> dict[str, Any]:
    masked = {name: _masked_own(name, value, masker) for name, value in event.items() if name in READERS}
    if type(usage := event.get("usage")) is dict:
        masked["usage"] |= masker.value({name: value for name, value in usage.items() if name not in USAGE_READERS})
    masked |= masker.value({name: value for name, value in event.items() if name not in READERS})
    return masked


def _masked_own(name: str, value: Any, masker: Masker) -> Any:
    if type(value) is dict:
        return {key: _masked_own(key, item, masker) for key, item in value.items()}
    if type(value) is list:
        return [_masked_own(name, item, masker) for item in value]
    if name == "input" and type(value) is str:
        value = masked_json(value, masker)
    return masker.text(value) if type(value) is str and name not in _NEVER_SECRET else value
