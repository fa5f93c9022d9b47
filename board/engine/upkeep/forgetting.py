"""Takes sessions out of every file of the home, by id or by age and size. The agents' own files are never touched."""

import asyncio
import contextlib
import math
import shutil
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence, Set
from typing import NamedTuple, Protocol

from board.engine.ingest import NotStored
from board.engine.registry import LIVE, Registry
from board.engine.search_index import SearchIndex
from board.engine.session import Session
from board.store.forgotten import entry
from board.system.config import Retention
from board.system.files import sync_to_disk
from board.system.home import Home
from board.system.time_slice import in_slices

SCRUB_DRAFT = ".scrub-draft"

_DELETED_AT_ONCE = 25
_RECORDS_AT_ONCE = 1000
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


async def choose_to_prune(registry: Registry, limits: Retention, in_use: Set[str] = frozenset()) -> list[Prunable]:
    """The families to forget in order to meet the limits, oldest first. A family with a live member is spared.

    The sessions in `in_use` count as live, whatever their status.
    """
    inactive, size = [], 0
    async for session in registry.newest_first_in_slices():
        size += _size(session)
        if registry.root_of(session) is session and (family := _if_inactive(registry, session, in_use)):
            inactive.append(family)
    oldest_kept = registry.clock() - limits.max_age_days * 86400 if limits.max_age_days else 0
    most_bytes = limits.max_size_mb * 1e6 if limits.max_size_mb else size
    chosen = []
    for family in sorted(inactive, key=lambda family: (family.last, family.root.id)):
        if family.last >= oldest_kept and size <= most_bytes:
            break
        chosen.append(family)
        size -= family.size
    return chosen


def _if_inactive(registry: Registry, root: Session, in_use: Set[str]) -> Prunable | None:
    members = [root, *registry.descendants(root)]
    # A log with no readable event has no age, and is left for the owner to look at.
    if not root.count or any(one.id in in_use or registry.status_of(one).status in LIVE for one in members):
        return None
    last, size = max(one.last_active for one in members), sum(map(_size, members))
    return Prunable(root, root.label, registry.title(root), len(members), last, size)


def _in_groups(families: list[Prunable]) -> Iterator[list[Prunable]]:
    """Each group is a single family, or has so few sessions that they are deleted in one step."""
    group: list[Prunable] = []
    for family in families:
        if group and sum(one.sessions for one in group) + family.sessions > _DELETED_AT_ONCE:
            yield group
            group = []
        group.append(family)
    yield group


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
                deleted = await self._delete_families(asked, math.inf)
            await self._wipe_traces(self._registry.marks.forgotten.unfinished())
            return deleted

    async def restore(self, session_ids: Iterable[str]) -> list[str]:
        """Lets an import bring the sessions back, and returns those that were forgotten. Raises OSError."""
        await self.finish()
        async with self.lock:
            restored = self._registry.marks.forgotten.restore(session_ids)
            self._registry.forwarded.tell_senders(restored)
            await self._registry.marks.flush()
            return restored

    async def prunable(self, limits: Retention) -> list[Prunable]:
        return await choose_to_prune(self._registry, limits, self._driven.open_ids())

    async def prune(self, limits: Retention) -> list[Prunable]:
        """Returns the families that were forgotten. Raises OSError, like `forget`."""
        registry, pruned = self._registry, []
        async with self.lock:
            await self.empty_spool()
            if not (chosen := await self.prunable(limits)):
                return []
            async with self._index.paused():
                async for group in in_slices(_in_groups(chosen)):
                    # A family that has been resumed since it was chosen is spared.
                    in_use = self._driven.open_ids()
                    unchanged = [one for one in group if _if_inactive(registry, one.root, in_use) == one]
                    await self._delete_families([one.root.id for one in unchanged], _PRUNED_SECONDS, group[-1].last)
                    pruned += [one for one in unchanged if registry.get(one.root.id) is not one.root]
            await self._wipe_traces(registry.marks.forgotten.unfinished())
            return pruned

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

    async def _delete_families(self, root_ids: list[str], seconds_past_end: float, last: float = math.inf) -> list[str]:
        """Deletes a few members at a time, and returns their ids. It stops if a member becomes active after `last`.

        A root goes last, so that its family can be named again after a failure.
        """
        deleted: list[str] = []
        while True:
            members = list(self._families(root_ids).items())
            if any(session.last_active > last for _, session in members):
                return deleted
            step = dict(members[-_DELETED_AT_ONCE:])
            self._record_and_delete(step, seconds_past_end)
            deleted[:0] = step
            await self._registry.ledger.settle_in_slices()
            if len(step) == len(members):
                return deleted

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
        await self._registry.marks.flush()
        await self._driven.delete_folders(session_ids)
        self._spool.drop_refused(session_ids)
        folders = self._home.sessions, self._home.forwarded
        drafts = await asyncio.to_thread(lambda: [draft for folder in folders for draft in folder.glob(".draft-*")])
        for draft in (*drafts, self._home.sessions / SCRUB_DRAFT):
            draft.unlink(missing_ok=True)
        await self.wipe_caches(session_ids)
        await asyncio.to_thread(sync_to_disk, {str(self._home.sessions)})
        forgotten = self._registry.marks.forgotten
        async for start in in_slices(range(0, len(session_ids), _RECORDS_AT_ONCE)):
            some = session_ids[start : start + _RECORDS_AT_ONCE]
            forgotten.update({session_id: forgotten[session_id] | {"unfinished": None} for session_id in some})
        self._registry.forwarded.tell_senders(session_ids)
        await forgotten.flush()
