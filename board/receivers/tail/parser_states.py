"""Keeps parsers between reads, so that a few bytes appended to a long transcript cost a few bytes' work."""

import contextlib
import hashlib
import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import msgspec

from board import __version__
from board.agents.shared.transcripts import LineParser
from board.engine.engine import Engine
from board.receivers.tail.reader import ParserState, masked_state
from board.store.jsonl import FilePosition
from board.system.files import FileStamp, stamp_of, write_whole
from board.system.workers import WorkerDied

_MOST_IN_MEMORY = 64
_RECENT_SECONDS = 24 * 3600
_SAVED_EVERY_BYTES = 2 << 20


class _Saved(NamedTuple):
    """A state in `cache/`: how far its parser had read, and how many bytes it takes."""

    offset: int = 0
    size: int = 0


class ParserStates:
    """One agent's parsers: the latest in memory, and those of long transcripts in `cache/`. Losing one costs time."""

    def __init__(self, engine: Engine, parser: type[LineParser], parser_version: int) -> None:
        self._engine = engine
        self._parser = parser
        self._parser_version = parser_version
        self._in_memory: dict[str, ParserState] = {}
        self._saved: dict[str, _Saved] = {}
        self._to_save: dict[str, tuple[bytes, Collection[str]]] = {}

    def offset(self, path: str) -> int:
        return self._in_memory[path].position.offset if path in self._in_memory else 0

    def is_worth_keeping(self, path: str) -> bool:
        """The states of an import's many short, old transcripts would only push out those of the running sessions."""
        stamp = stamp_of(path) or FileStamp()
        is_recent = time.time() - stamp.mtime_ns / 1e9 < _RECENT_SECONDS
        return is_recent or stamp.size >= _SAVED_EVERY_BYTES or path in self._in_memory

    def take(self, path: str) -> ParserState | None:
        """Reading changes the state, so the caller puts it back only once the events are stored."""
        if path in self._in_memory:
            return self._in_memory.pop(path)
        try:
            checksum, _, saved = self._file(path).read_bytes().partition(b"\n")
            if int(checksum) != crc32(saved):
                return None
            parser, position = msgspec.json.decode(saved, type=tuple[msgspec.Raw, FilePosition])
            self._saved.setdefault(path, _Saved(position.offset, len(saved)))
            return ParserState(msgspec.json.decode(parser, type=self._parser), position)
        except (OSError, ValueError, TypeError):
            return None

    def put(self, path: str, state: ParserState, session_ids: Collection[str]) -> None:
        """`session_ids` are those that the last read gave events for. With none, the state is not saved.

        A state grows with its transcript. It is saved again only once the transcript has grown by more than the state's
        size, so that the writes follow what is new.
        """
        self._in_memory[path] = state
        if len(self._in_memory) > _MOST_IN_MEMORY:
            del self._in_memory[next(iter(self._in_memory))]
        offset, saved = state.position.offset, self._saved.get(path, _Saved())
        if session_ids and abs(offset - saved.offset) >= max(_SAVED_EVERY_BYTES, saved.size):
            encoded = b""
            with contextlib.suppress(ValueError, OverflowError, RecursionError):
                encoded = msgspec.json.encode(state)
                self._to_save[path] = encoded, session_ids
            self._saved[path] = _Saved(offset, len(encoded))

    async def save(self) -> None:
        """A parser remembers titles and the input of open calls. Masking those takes long, so a worker does it."""
        engine = self._engine
        while self._to_save:
            path, (encoded, session_ids) = self._to_save.popitem()
            with contextlib.suppress(OSError, WorkerDied, ValueError, OverflowError, RecursionError):
                masked = await engine.workers.run(masked_state, encoded, engine.config.masking)
                # The parser of a session that was forgotten and resumed still knows some of its past.
                if not any(session_id in engine.registry.marks.forgotten for session_id in session_ids):
                    engine.home.parser_states.mkdir(mode=0o700, parents=True, exist_ok=True)
                    write_whole(self._file(path), b"%d\n%s" % (crc32(masked), masked))

    def _file(self, path: str) -> Path:
        name = hashlib.sha256(os.fsencode(f"{__version__} {self._parser_version} {path}")).hexdigest()[:32]
        return self._engine.home.parser_states / name
