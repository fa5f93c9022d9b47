"""Keeps translators between reads, so that a few bytes appended to a long transcript cost a few bytes' work."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

import msgspec

from board import __version__
from board.agents.shared.transcripts import LineParser
from board.model.masking import Masker
from board.receivers.tail.reader import ParserState
from board.store.logfile import FilePosition
from board.system.files import write_whole
from board.system.home import Home

_FOLDER = "translators"
_MOST_IN_MEMORY = 64
_SAVED_EVERY_BYTES = 2 << 20


def drop_saved_bookmarks(home: Home) -> None:
    """A translator remembers titles and the input of open calls."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        shutil.rmtree(home.cache / _FOLDER)


class ParserStates:
    """A lost one costs only time: the translator reads the stored part of its file again, and gives nothing."""

    def __init__(self, home: Home, masker: Masker) -> None:
        self._folder = home.cache / _FOLDER
        self._masker = masker
        self._held: dict[str, ParserState] = {}
        self._saved_at: dict[str, int] = {}

    def offset(self, path: str) -> int:
        return self._held[path].position.offset if path in self._held else 0

    def take(self, path: str, kind: type[LineParser]) -> ParserState | None:
        """It is handed over, since reading moves it on: put it back only once its events are stored."""
        if path in self._held:
            return self._held.pop(path)
        try:
            translator, position = msgspec.msgpack.decode(self._file(path).read_bytes())
            return ParserState(msgspec.convert(translator, kind), msgspec.convert(position, FilePosition))
        except (OSError, ValueError, TypeError):
            return None

    def put(self, path: str, bookmark: ParserState, *, may_save: bool) -> None:
        self._held[path] = bookmark
        if len(self._held) > _MOST_IN_MEMORY:
            del self._held[next(iter(self._held))]
        offset = bookmark.position.offset
        if may_save and abs(offset - self._saved_at.get(path, 0)) >= _SAVED_EVERY_BYTES:
            self._saved_at[path] = offset
            with contextlib.suppress(OSError, ValueError, OverflowError, RecursionError):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                masked = self._masker.value(msgspec.json.decode(msgspec.json.encode(bookmark.translator)))
                write_whole(self._file(path), msgspec.msgpack.encode((masked, bookmark.position)))

    def _file(self, path: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(f"{__version__} {path}")).hexdigest()[:32]
