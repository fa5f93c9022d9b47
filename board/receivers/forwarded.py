"""Takes the batches that other boards forward. `model/receiving.py` has the rules, and this module stores the result.

The lines do not go through ingest, which would revise and pair them: a copy must keep them one for one.
"""

import asyncio
import contextlib
import math
import os
import time
from collections.abc import AsyncIterator
from itertools import takewhile

from msgspec import Raw
from msgspec.structs import replace

from board.engine.engine import Engine
from board.engine.forwarded import Sender
from board.engine.ingest import NotStored
from board.engine.session import Session
from board.model import receiving
from board.model.event import Event
from board.model.forwarding import (
    HOLDINGS_A_PAGE,
    VERSION,
    Batch,
    Held,
    Holdings,
    Receipt,
    Reply,
    Summary,
    Update,
    is_forwarded,
)
from board.model.jsontext import encode
from board.model.receiving import Accepted, BadUpdate, Origin
from board.store.forgotten import entry
from board.store.forwarded_files import Record
from board.store.jsonl import append
from board.system.files import sync_to_disk
from board.system.time_slice import in_thread

_SLICE_SECONDS = 0.002
_LARGE_LINE_BYTES = 128 << 10
_NEWS_SECONDS = 120
"""A session that arrives for the first time may have finished this long ago, and still be news."""
_UNWIPED = ".unwiped"
"""While this file exists, the caches may hold words of deleted sessions."""


class ForwardedReceiver:
    """Works in short slices, one at a time for all senders, so that a backlog holds up no local agent."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._registry, self._loader = engine.registry, engine.loader
        self._forwarded = engine.registry.forwarded
        self._turn = asyncio.Lock()
        self._needs_wiping = (self._forwarded.folder / _UNWIPED).exists()
        self._deleted: set[str] = set()
        """The sessions whose words may still be in the search index. After a restart, the index finds them itself."""

    async def holdings(self, owner: str, home: str, after: str) -> Holdings:
        sender = self._forwarded.sender(owner, home)
        holdings = Holdings(VERSION, owner, sender.counter)
        if days := self._engine.config.retention.max_age_days:
            holdings.keeps_since = max(0, self._registry.clock() - days * 86400)
            self._release_pruned(sender, holdings.keeps_since)
        ids = sorted(session_id for session_id in sender.ids if session_id > after)
        holdings.next = ids[HOLDINGS_A_PAGE - 1] if len(ids) > HOLDINGS_A_PAGE else None
        for session_id in ids[:HOLDINGS_A_PAGE]:
            await self._catch_up(session_id)
            async with self._slice():
                holdings.sessions += filter(None, [self._held(session_id)])
        return holdings

    async def receive(self, owner: str, batch: Batch) -> Reply:
        """Raises NotStored. A part of the batch may then be stored, which the holdings show."""
        origin, sender = Origin(owner, batch.home, batch.host), self._forwarded.sender(owner, batch.home)
        self._hear(sender)
        try:
            receipts = [await self._take(raw, origin) for raw in batch.updates]
        except OSError as error:
            advice = "free some space on this board's machine, or make its home writable"
            raise NotStored(f"could not be stored ({error.strerror}): {advice}") from None
        finally:
            sender.counter += bool(batch.updates)
        self._hear(sender)
        return Reply(sender.counter, receipts)

    async def wipe(self) -> None:
        """A background job. It takes what was deleted out of the marks and the caches. Raises OSError."""
        if not self._needs_wiping:
            return
        registry, folder = self._registry, self._forwarded.folder
        self._needs_wiping = False
        try:
            async with self._engine.index.paused():
                self._engine.index.discard_words_of(self._deleted)
                self._deleted.clear()
            registry.marks.erase(set(filter(is_forwarded, registry.marks.marked_ids())) - self._forwarded.shown.keys())
            await registry.marks.flush()
            for draft in folder.glob(".draft-*"):
                draft.unlink()
            registry.ledger.settle()
            await registry.cache.wipe_free_space()
            await asyncio.to_thread(sync_to_disk, {str(folder), str(registry.folder)})
        except OSError:
            self._needs_wiping = True
            raise
        if not self._needs_wiping:
            (folder / _UNWIPED).unlink(missing_ok=True)

    def _hear(self, sender: Sender) -> None:
        now = self._registry.clock()
        was_silent, sender.last_heard = sender.is_silent(now), now
        for session in filter(None, map(self._registry.get, sender.ids if was_silent else ())):
            if self._registry.status_of(session).status not in ("quiet", "ended"):
                self._registry.changed(session)

    async def _take(self, raw: Raw, origin: Origin) -> Receipt:
        async with self._slice():
            try:
                update = receiving.checked_update(raw, origin, self._registry.masker)
            except BadUpdate as error:
                return Receipt(error.session, self._held(origin.id_of(error.session)), str(error))
        session_id = origin.id_of(update.session)
        if update.is_gone:
            if self._forwarded.get(session_id):
                self._remove(session_id)
            return Receipt(update.session)
        await self._catch_up(session_id)
        if self._is_unwanted(session_id, update.summary):
            self._forwarded.store(session_id, self._record(session_id, origin, update), self._engine.ingest.unsynced)
        elif accepted := receiving.accept(self._held(session_id), update):
            await self._store(session_id, origin, update, accepted)
        return Receipt(update.session, self._held(session_id))

    async def _store(self, session_id: str, origin: Origin, update: Update, accepted: Accepted) -> None:
        """Another request, or the owner, may change the session at any await. This update then stops where it is."""
        record = self._record(session_id, origin, update)
        record.generation, record.summary = update.generation, accepted.summary
        record.summary_checksum = update.summary_checksum
        if accepted.starts_over:
            self._start_over(session_id, record)
        first_line, lines = accepted.first_line, accepted.lines
        while lines:
            large = []
            if len(lines[0]) > _LARGE_LINE_BYTES:
                large = [await in_thread(receiving.checked_line, lines[0], session_id, origin, self._registry.masker)]
            await self._loader.load([session_id])
            async with self._slice():
                held = self._held(session_id)
                if not held or held.is_unwanted or (held.generation, held.lines + 1) != (record.generation, first_line):
                    return
                events = large or self._check_some(session_id, lines, origin)
                self._append(self._registry.open(session_id), events)
            first_line, lines = first_line + len(events), lines[len(events) :]
        forwarded, unsynced = self._forwarded.shown.get(session_id), self._engine.ingest.unsynced
        if forwarded is None or forwarded.record.generation != record.generation:
            return
        if accepted.requests:
            forwarded.files.write_requests(accepted.requests, unsynced)
            self._forwarded.unread_requests.add(session_id)
        if accepted.summary and not accepted.starts_over:
            self._registry.show_forwarded(session_id, self._forwarded.store(session_id, record, unsynced))
        await self._catch_up(session_id)

    def _record(self, session_id: str, origin: Origin, update: Update) -> Record:
        """With no summary."""
        first_heard = self._forwarded.sender(origin.owner, origin.home).first_heard
        known = self._forwarded.shown.get(session_id)
        history_until = (
            known.record.history_until if known else max(first_heard, self._registry.clock() - _NEWS_SECONDS)
        )
        return Record(origin.owner, origin.home, update.session, first_heard, history_until)

    def _start_over(self, session_id: str, record: Record) -> None:
        """The row stays in view. The old lines go first, so that none is ever held under the new generation."""
        has_stray_log = self._loader.ignored.pop(self._registry.stem_for(session_id), None)
        if self._registry.known(session_id) or has_stray_log:
            self._delete_log(session_id)
        self._forwarded.delete_requests(session_id)
        forwarded = self._forwarded.store(session_id, record, self._engine.ingest.unsynced)
        forwarded.was_sent_whole = True
        self._registry.show_forwarded(session_id, forwarded)

    def _remove(self, session_id: str) -> None:
        self._delete_log(session_id)
        self._forwarded.drop(session_id)
        self._registry.show_forwarded(session_id, None)

    def _release_pruned(self, sender: Sender, keeps_since: float) -> None:
        """The sender keeps back what is this old, so a pruned session need not be refused. If resumed, it returns."""
        forgotten = self._registry.marks.forgotten
        records = {one: forgotten.record(one) for one in sender.ids & self._forwarded.forgotten.keys()}
        finished = {one: record for one, record in records.items() if not record.get("unfinished")}
        released = [one for one, record in finished.items() if record.get("prunedLast", math.inf) < keeps_since]
        with contextlib.suppress(OSError):  # they then stay refused
            forgotten.update(dict.fromkeys(released))
            for session_id in released:
                self._forwarded.drop(session_id)

    def _delete_log(self, session_id: str) -> None:
        """The rest is left to `wipe`, since a sender must not wait for the search index."""
        self._needs_wiping = True
        self._deleted.add(session_id)
        with contextlib.suppress(OSError):  # a full disk must not prevent a deletion
            (self._forwarded.folder / _UNWIPED).touch(mode=0o600)
        self._registry.delete(session_id)

    def _check_some(self, session_id: str, lines: list[Raw], origin: Origin) -> list[Event | None]:
        """The events of the first few lines. Folding them takes about as long as checking them did."""
        events, deadline = [], time.monotonic() + _SLICE_SECONDS / 2
        for raw in takewhile(lambda raw: len(raw) <= _LARGE_LINE_BYTES, lines):
            events.append(receiving.checked_line(raw, session_id, origin, self._registry.masker))
            if time.monotonic() > deadline:
                break
        return events

    def _append(self, session: Session, events: list[Event | None]) -> None:
        log = session.log
        if log.read_error:
            raise OSError(0, f"a log cannot be read: {log.read_error}")
        if log.summary.position.stamp.size > log.summary.position.offset:
            os.truncate(log.path, log.summary.position.offset)  # half a line would count as a line of its own
            log.catch_up()
        encoded = [encode(event) + b"\n" if event else b"\n" for event in events]
        appended = append(log.path, b"\n" * log.is_torn + b"".join(encoded))
        self._engine.ingest.unsynced.update((log.path, str(session.folder)))
        log.fold_written(events, encoded, appended)
        self._registry.changed(session)

    def _is_unwanted(self, session_id: str, summary: Summary | None) -> bool:
        """A subagent that arrives after its parent was forgotten here is forgotten too."""
        forgotten = self._registry.marks.forgotten
        if summary and session_id not in forgotten and session_id not in self._forwarded.shown:
            ancestor = next((one for one in (summary.parent, summary.root) if one and forgotten.blocks(one)), None)
            if ancestor:
                late = forgotten.record(ancestor) | entry(self._registry.clock(), None, summary.parent)
                forgotten.update({session_id: late | {"unfinished": None}})
        return forgotten.blocks(session_id) and session_id not in self._forwarded.shown

    async def _catch_up(self, session_id: str) -> None:
        """Reads what the session's files hold beyond what is in memory. Where nothing is new, that is two `stat`s."""
        session = self._registry.known(session_id)
        if session and not session.log.is_current():
            await self._loader.load([session_id])
            self._registry.opened(session_id)
        while self._forwarded.read_some_requests(session_id):
            async with self._slice():
                self._registry.ledger.settle_if_many()

    def _held(self, session_id: str) -> Held | None:
        forwarded, session = self._forwarded.get(session_id), self._registry.known(session_id)
        if forwarded is None:
            return None
        record = forwarded.record
        if self._registry.marks.forgotten.blocks(session_id):
            return Held(record.session, is_unwanted=True)
        if session is None or record.summary is None:
            return Held(record.session)
        requests = self._registry.ledger.requests_read(session_id).checksum
        held = Held(record.session, record.generation, session.log.lines, record.summary_checksum, requests)
        # Damage may have joined or split lines. With no generation, the sender starts over.
        is_damaged = session.log.summary.damaged_lines and not forwarded.was_sent_whole
        return replace(held, generation="") if is_damaged else held

    @contextlib.asynccontextmanager
    async def _slice(self) -> AsyncIterator[None]:
        """Other requests run before the slice, and none after it until the caller awaits."""
        async with self._turn:
            await asyncio.sleep(0)
            yield
