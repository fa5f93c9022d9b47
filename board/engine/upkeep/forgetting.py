"""Takes sessions out of every file of the home, by id or by age and size. The agents' own files are never touched."""

import asyncio
import contextlib
import math
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence, Set
from typing import NamedTuple, Protocol

from board.engine.ingest import NotStored
from board.engine.registry import LIVE, Registry
from board.engine.search_index import SearchIndex
from board.engine.session import Session
from board.store.forgotten import entry
from board.system.config import Retention
from board.system.files import sync_to_disk
from board.system.home import Home

SCRUB_DRAFT = ".scrub-draft"

_PRUNED_SECONDS = 3600
"""Pruning blocks a session's events up to this long after its last one. Later events are new work, and are imported."""


class Prunable(NamedTuple):
    """A session with its subagents, none of them live."""

    root: Session
    label: str
    title: str | None
    sessions: int
    last: float
    size: int
    """The bytes of the family's logs."""


def choose_to_prune(registry: Registry, limits: Retention, in_use: Set[str] = frozenset()) -> list[Prunable]:
    """The families to forget in order to meet the limits, oldest first. A family with a live member is spared.

    The sessions in `in_use` count as live, whatever their status.
    """
    sessions = list(registry.newest_first())
    size = sum(map(_size, sessions))
    oldest_kept = registry.clock() - limits.max_age_days * 86400 if limits.max_age_days else 0
    most_bytes = limits.max_size_mb * 1e6 if limits.max_size_mb else size
    chosen = []
    inactive = _inactive_families(registry, sessions, in_use)
    for family in sorted(inactive, key=lambda family: (family.last, family.root.id)):
        if family.last >= oldest_kept and size <= most_bytes:
            break
        chosen.append(family)
        size -= family.size
    return chosen


def _inactive_families(registry: Registry, sessions: list[Session], in_use: Set[str]) -> list[Prunable]:
    families = []
    placed: set[Session] = set()
    # Sessions with no parent come first. Any that remain form a loop of parents, where any member serves as the root.
    for root in sorted(sessions, key=lambda session: registry.get(session.parent or "") is not None):
        if root in placed:
            continue
        members = [root, *registry.descendants(root)]
        placed.update(members)
        # A log with no readable event has no age, and is left for the owner to look at.
        if not any(one.id in in_use or registry.status_of(one).status in LIVE for one in members) and root.count:
            last = max(one.last_active for one in members)
            size = sum(map(_size, members))
            families.append(Prunable(root, root.label, registry.title(root), len(members), last, size))
    return families


def _size(session: Session) -> int:
    return session.log.summary.position.offset


class Spool(Protocol):
    """What forgetting needs of `receivers/spool.py`."""

    async def drain(self) -> None: ...

    def drop_refused(self, session_ids: Collection[str]) -> None: ...


class DrivenSessions(Protocol):
    """What forgetting needs of `receivers/driven`."""

    def open_ids(self) -> Set[str]: ...

    async def close_among(self, session_ids: Collection[str]) -> None: ...

    def drop(self, session_ids: Collection[str]) -> None: ...

    async def delete_folders(self, session_ids: Collection[str]) -> None: ...


WipeSpans = Callable[[Collection[str], Callable[[str], str] | None], Awaitable[None]]
"""What forgetting needs of `receivers/otlp`: it takes the sessions to delete, and how to mask the names of the rest."""


class Forgetter:
    """Forgets and prunes sessions, in steps that can be finished after a crash."""

    def __init__(
        self,
        home: Home,
        registry: Registry,
        index: SearchIndex,
        spool: Spool,
        driven: DrivenSessions,
        wipe_spans: WipeSpans,
    ) -> None:
        self.lock = asyncio.Lock()
        """Held by whatever deletes or rewrites logs."""
        self._home = home
        self._registry = registry
        self._index = index
        self._spool = spool
        self._driven = driven
        self._wipe_spans = wipe_spans

    async def forget(self, session_ids: Iterable[str]) -> list[str]:
        """Forgets the sessions and their subagents, and returns all their ids.

        Raises OSError, after which a second call finishes the work.
        """
        async with self.lock:
            asked = list(session_ids)
            await self._driven.close_among(self._families(asked))
            await self.empty_spool()
            async with self._index.paused():
                sessions = self._families(asked)
                self._record_and_delete(sessions, math.inf)
            await self._wipe_traces(self._registry.marks.forgotten.unfinished())
            return list(sessions)

    async def restore(self, session_ids: Iterable[str]) -> list[str]:
        """Lets an import bring the sessions back, and returns those that were forgotten. Raises OSError."""
        await self.finish()
        async with self.lock:
            restored = self._registry.marks.forgotten.restore(session_ids)
            self._registry.forwarded.tell_senders(restored)
            return restored

    def prunable(self, limits: Retention) -> list[Prunable]:
        return choose_to_prune(self._registry, limits, self._driven.open_ids())

    async def prune(self, limits: Retention) -> list[Prunable]:
        """Returns the families that were forgotten. Raises OSError, like `forget`."""
        if not self.prunable(limits):
            return []
        async with self.lock:
            await self.empty_spool()
            async with self._index.paused():
                chosen = self.prunable(limits)  # chosen again, since a session may have resumed during the awaits
                self._record_and_delete(self._families(family.root.id for family in chosen), _PRUNED_SECONDS)
            await self._wipe_traces(self._registry.marks.forgotten.unfinished())
            return chosen

    def delete_unfinished(self) -> None:
        """Deletes what a crash left of sessions that were being forgotten. Call it before anything is served."""
        with contextlib.suppress(OSError):
            self._delete(self._registry.marks.forgotten.unfinished())

    async def finish(self) -> None:
        if self._registry.marks.forgotten.unfinished():
            await self.forget([])

    async def empty_spool(self) -> None:
        with contextlib.suppress(NotStored):
            await self._spool.drain()

    async def wipe_caches(self, forgotten: Collection[str] = (), mask: Callable[[str], str] | None = None) -> None:
        """Wipes from the caches whatever is no longer in the logs, since it was forgotten or masked."""
        await self._wipe_spans(forgotten, mask)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            shutil.rmtree(self._home.parser_states)  # a parser remembers titles and the input of open calls
        self._registry.ledger.settle()
        await self._registry.cache.wipe_free_space()

    def _families(self, session_ids: Iterable[str]) -> dict[str, Session]:
        roots = filter(None, map(self._registry.get, session_ids))
        return {session.id: session for root in roots for session in (root, *self._registry.descendants(root))}

    def _record_and_delete(self, sessions: dict[str, Session], seconds_past_end: float) -> None:
        """Records the sessions as forgotten, and then deletes them.

        The record blocks a session's events up to now, but no further than `seconds_past_end` after its last event.
        """
        self._index.discard_words_of(sessions)  # first, since on a full disk it makes room for the record
        now, entries = self._registry.clock(), {}
        for session in sessions.values():
            until = max(session.last_active, min(now, session.last_active + seconds_past_end))
            entries[session.id] = entry(until, session.identity, session.parent) | {"unfinished": True}
            if session.forwarded and seconds_past_end < math.inf:
                entries[session.id]["prunedLast"] = session.last_active
        self._registry.marks.forgotten.update(entries)
        self._delete(list(sessions))

    def _delete(self, session_ids: Sequence[str]) -> None:
        """Deletes the sessions' logs.

        This never awaits, so no event can be stored between the record and the deletion.
        """
        forgotten = self._registry.marks.forgotten
        undeleted = [session_id for session_id in session_ids if forgotten[session_id]["unfinished"] is True]
        self._registry.marks.forget_joined(undeleted)
        self._driven.drop(undeleted)
        for session_id in undeleted:
            self._registry.delete(session_id)
            self._registry.forwarded.forget(session_id)
            self._registry.show_forwarded(session_id, None)
        # From now on, a log with one of these ids holds only new events, so a later start must not delete it.
        forgotten.update({session_id: forgotten[session_id] | {"unfinished": "traces"} for session_id in undeleted})

    async def _wipe_traces(self, session_ids: Sequence[str]) -> None:
        if not session_ids:
            return
        self._delete(session_ids)
        self._registry.marks.erase(session_ids)
        await self._driven.delete_folders(session_ids)
        self._spool.drop_refused(session_ids)
        drafts = [draft for folder in (self._home.sessions, self._home.forwarded) for draft in folder.glob(".draft-*")]
        for draft in (*drafts, self._home.sessions / SCRUB_DRAFT):
            draft.unlink(missing_ok=True)
        await self.wipe_caches(session_ids)
        await asyncio.to_thread(sync_to_disk, {str(self._home.sessions)})
        forgotten = self._registry.marks.forgotten
        forgotten.update({session_id: forgotten[session_id] | {"unfinished": None} for session_id in session_ids})
        self._registry.forwarded.tell_senders(session_ids)
