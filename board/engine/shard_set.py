"""The files of the search index: which there are, which sessions each holds, and which of them takes a new session."""

import asyncio
import contextlib
import hashlib
import sqlite3
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from board import __version__
from board.store import search_shard
from board.store.cache import CACHE_VERSION
from board.store.search_shard import Contents, IndexedOffset, Outdated
from board.system.config import Masking

INDEX_VERSION = 4
"""Raise it with any change to a shard's schema or to what counts as a word."""

_SHARD_BYTES = 32 << 20


@dataclass(eq=False)
class Shard:
    """One file of the index, and the sessions in it."""

    path: Path
    offsets: dict[str, IndexedOffset] = field(default_factory=dict)
    newest: int | None = None
    """The millisecond of its latest event. None until the file is first written."""
    size: int = 0
    """How many bytes of logs it has taken."""

    def note(self, added: Contents) -> None:
        self.offsets = self.offsets | added.offsets  # a search in a thread may be reading the old ones
        self.newest = added.newest
        self.size = sum(indexed.position.offset for indexed in self.offsets.values())


class ShardSet:
    """The shards in one folder, oldest first. A session is in at most one of them."""

    def __init__(self, folder: Path, masking: Masking, unindexed: set[str]) -> None:
        """A session's id is added to `unindexed` when its shard is loaded or discarded, so that its log is checked."""
        # The index records which lines hold nothing to mask, and a new version may know more kinds of secret.
        depends_on = (INDEX_VERSION, CACHE_VERSION, __version__, masking)
        self.made_by = hashlib.sha256(msgspec.json.encode(depends_on)).hexdigest()
        self.is_loaded = False
        self.shard_bytes = _SHARD_BYTES
        """How many bytes of logs one shard takes. It bounds what is indexed again when a session is forgotten."""
        self._folder = folder
        self._unindexed = unindexed
        self._all: list[Shard] = []
        self._by_session: dict[str, Shard] = {}

    def __iter__(self) -> Iterator[Shard]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def holding(self, session_id: str) -> Shard | None:
        return self._by_session.get(session_id)

    def indexed(self, session_id: str) -> IndexedOffset:
        return shard.offsets[session_id] if (shard := self.holding(session_id)) else IndexedOffset()

    async def load(self) -> None:
        """Only the first call reads the folder. It deletes the files that are outdated or damaged."""
        if self.is_loaded:
            return
        for path in sorted(self._folder.glob("*.db")):
            shard = Shard(path)
            with contextlib.suppress(Outdated, sqlite3.Error):
                shard.note(await asyncio.to_thread(search_shard.contents, path, self.made_by))
            if not shard.offsets or not self._by_session.keys().isdisjoint(shard.offsets):
                search_shard.delete(path)
            else:
                self.assign(shard, shard.offsets)
        self._unindexed.update(self._by_session)
        self.is_loaded = True

    def assign(self, shard: Shard, offsets: dict[str, IndexedOffset]) -> None:
        """Puts these sessions in the shard, which may be a new one."""
        if shard not in self._all:
            self._all.append(shard)
        shard.offsets = shard.offsets | offsets
        self._by_session |= dict.fromkeys(offsets, shard)

    def discard(self, shard: Shard) -> None:
        if shard in self._all:
            search_shard.delete(shard.path)
            self._all.remove(shard)
            for session_id in shard.offsets:
                del self._by_session[session_id]
            self._unindexed.update(shard.offsets)

    def with_room(self, busy: Container[Shard], batches_waiting: int) -> Shard | None:
        """Every further shard slows searches a little, so only a long backlog opens one beside those in use."""
        with_room = [shard for shard in self._all if shard.size < self.shard_bytes]
        if free := [shard for shard in with_room if shard not in busy]:
            return free[-1]
        if batches_waiting < len(with_room):
            return None
        return Shard(self._folder / f"{time.time_ns():020}.db")
