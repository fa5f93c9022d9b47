"""Cleans and stores a request's events without holding up the event loop, however many or large they are."""

import asyncio
import contextlib
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from board.engine.ingest import Ingest, NotStored, Receipt, refusal_text
from board.engine.loader import Loader
from board.engine.post_groups import PostGroups
from board.engine.registry import Registry
from board.model.event import Event
from board.model.identity import Identity
from board.model.masking import Masker
from board.model.spellings import Warn
from board.model.text import counted
from board.system.config import Masking
from board.system.time_slice import MOST_BYTES_ON_THE_LOOP, TimeSlice, in_slices, in_thread
from board.system.workers import WorkerDied, Workers

T = TypeVar("T")
Reader = Callable[[bytes, Masker, Warn], list[T]]
"""Checks and masks what a body holds, as `events_in` does."""

_WORKER_FROM_BYTES = 2 << 20
"""A thread starts at once, but holds the interpreter for as long as it decodes a body or searches one text."""
_NOBODY = Identity()
_EVENTS_IN_A_PART = 150
_CHARS_LIKE_AN_EVENT = 2000
_EVENTS_LIKE_A_SESSION = 10
"""Storing this much text costs about as much as one more event does, and opening a session as much as this many."""


class _Mark(NamedTuple):
    """What changes when anyone else writes to a session, replaces its log, or is told that it holds an event."""

    inode: int
    size: int
    duplicates: int


@dataclass
class _Written:
    """How a session was before a batch, and how the batch has left it. None if others came between its parts."""

    size_before: int
    identity_before: Identity | None
    mark: _Mark | None


class Batches:
    """Passes a large batch to ingest in parts. Each part takes the whole write path, with no await inside it."""

    def __init__(self, registry: Registry, ingest: Ingest, loader: Loader, workers: Workers, masking: Masking) -> None:
        self._registry = registry
        self._ingest = ingest
        self._loader = loader
        self._workers = workers
        self._masking = masking
        self.single_posts = PostGroups(ingest)

    async def read(self, reader: Reader[T], body: bytes, warnings: list[str]) -> list[T]:
        """Runs `reader` on the event loop, in a thread or in a worker, as the size of the body demands."""
        if len(body) <= MOST_BYTES_ON_THE_LOOP:
            return reader(body, self._registry.masker, warnings.append)
        if len(body) >= _WORKER_FROM_BYTES:
            with contextlib.suppress(WorkerDied):
                time_slice, unpickled = TimeSlice(), []
                items, found = await self._workers.run(_read_and_pickle, reader, body, self._masking)
                warnings += found
                await time_slice.pause_if_used_up()
                for item in items:
                    unpickled.append(pickle.loads(item))
                    await time_slice.pause_if_used_up()  # after the last too: storing a huge event takes long
                return unpickled
        return await in_thread(reader, body, self._registry.masker, warnings.append)

    async def store(self, events: Sequence[Event], write: Callable[[Sequence[Event]], Receipt]) -> Receipt:
        """`write` is a method of `Ingest`. If a part fails or the board stops, the earlier parts are taken back."""
        parts = list(_parts(events))
        if len(parts) == 1:
            await self._loader.load({event["session"] for event in events})
            return write(events)
        written: dict[str, _Written] = {}
        accepted = 0
        try:
            async for part in in_slices(parts):
                await self._registry.catch_up()
                session_ids = {event["session"] for event in part}
                await self._loader.load(session_ids)
                self.single_posts.store_waiting()  # else `write` stores them, and they would pass for the batch's own
                self._note_before(session_ids, written)
                try:
                    accepted += write(part).accepted
                finally:
                    self._note_after(session_ids, written)
        except Exception as error:
            kept = [one async for one in in_slices(written) if not self._take_back(one, written[one])]
            async for session_id in in_slices(written):  # the rows must not show what was taken back
                await self._loader.load([session_id])
                self._registry.opened(session_id)
            if isinstance(error, NotStored):
                error.events = events
                if kept:
                    sessions = f"{counted(len(kept), 'session')} that others used meanwhile, such as {kept[0]}"
                    error.args = (refusal_text(error.reason, but_for=f"its first events in {sessions}"),)
            raise
        except asyncio.CancelledError:
            for session_id in written:
                self._take_back(session_id, written[session_id])
            raise
        return Receipt(accepted, len(events) - accepted)

    async def launch(self, agent_id: str, given: Identity) -> int:
        """Like `Ingest.launch`, for all of the agent's sessions."""
        sessions = await self._registry.select(lambda one: (one.identity or _NOBODY).agent_id == agent_id)
        at_once, updated = _EVENTS_IN_A_PART // _EVENTS_LIKE_A_SESSION, 0
        async for start in in_slices(range(0, len(sessions) or 1, at_once)):
            updated += self._ingest.launch(agent_id, given, sessions[start : start + at_once])
        return updated

    def _note_before(self, session_ids: Iterable[str], written: dict[str, _Written]) -> None:
        for session_id in session_ids:
            session, mark = self._registry.opened(session_id), self._mark(session_id)
            noted = written.setdefault(session_id, _Written(mark.size, session.on_disk if session else None, mark))
            if noted.mark != mark:
                noted.mark = None

    def _note_after(self, session_ids: Iterable[str], written: dict[str, _Written]) -> None:
        for session_id in session_ids:
            if written[session_id].mark:
                written[session_id].mark = self._mark(session_id)

    def _mark(self, session_id: str) -> _Mark:
        """It goes by the lines that have been folded, so a line that another program has just added is not in it."""
        if (session := self._registry.known(session_id)) is None:
            return _Mark(0, 0, 0)
        stamp = session.log.summary.position.stamp
        return _Mark(stamp.inode, stamp.size, session.duplicates)

    def _take_back(self, session_id: str, written: _Written) -> bool:
        """False if the batch's lines must stay, since another sender's lines follow them or repeat them."""
        session = self._registry.get(session_id)
        if session is None or (written.mark and written.mark.size == written.size_before):
            return True
        try:
            on_disk = os.stat(session.log.path)
            if written.mark != (on_disk.st_ino, on_disk.st_size, session.duplicates):
                return False
            if not written.size_before:
                self._registry.delete(session_id)
                return True
            os.truncate(session.log.path, written.size_before)
            self._loader.notice(session)
            if session.on_disk != written.identity_before:
                session.store_identity(written.identity_before)
        except OSError:
            return False
        return True


def _parts(events: Sequence[Event]) -> Iterator[Sequence[Event]]:
    start, cost, session_ids = 0, 0.0, set[str]()
    for position, event in enumerate(events):
        if cost >= _EVENTS_IN_A_PART:
            yield events[start:position]
            start, cost, session_ids = position, 0, set()
        chars = len(event.get("detail", "")) + len(event.get("diff", "")) + len(event.get("cmd", ""))
        # An event with an id may be a revision, for which its earlier versions are read.
        cost += 1 + ("id" in event) + chars / _CHARS_LIKE_AN_EVENT + len(event.get("extra", ())) / 10
        if event["session"] not in session_ids:
            session_ids.add(event["session"])
            cost += _EVENTS_LIKE_A_SESSION
    yield events[start:]


def _read_and_pickle(reader: Reader[Any], body: bytes, masking: Masking) -> tuple[list[bytes], list[str]]:
    """For a worker. Each item is pickled apart, so that the daemon need not build them all in one stretch."""
    warnings: list[str] = []
    return list(map(pickle.dumps, reader(body, masking.masker(), warnings.append))), warnings
