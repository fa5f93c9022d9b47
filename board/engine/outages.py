"""Notices when the home cannot be written, and works out afterwards which events that cost.

A refused event is not lost yet, since its sender, the spool or a transcript may bring it again. So each is noted, and
struck off once its log holds it.
"""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import Iterable

import msgspec

from board.engine.copies import has_transcript_copy
from board.engine.loader import Loader
from board.engine.registry import Registry
from board.model.event import Event
from board.model.finding import Finding
from board.store import losses as record
from board.store.log import SessionLog
from board.store.losses import Losses, Missing, SessionLosses
from board.system.home import Home
from board.system.writable import looks_unwritable, write_fault

logger = logging.getLogger(__name__)

_CLEAR_AFTER_SECONDS = 2.5
"""A write can fail where the probe's does not. Whoever retries such a write does so sooner than this."""
_ENTRY_BYTES = 80
"""The most that an entry takes in the file, beside its key."""
_LINES_AT_ONCE = 200
_CONTENT_KEY = "\n"
"""Starts the key of an event that has no id."""


class Outages:
    """Whether the home takes writes now, and the record of what was refused."""

    def __init__(self, home: Home, registry: Registry, loader: Loader) -> None:
        self._home = home
        self._registry = registry
        self._loader = loader
        self._losses = record.read_losses(home)
        self._size = len(msgspec.json.encode(self._losses))
        self._is_unsaved = False
        self._failing_since: float | None = None
        self._failed_at = 0.0
        self.is_refusing = False
        """Whether something that should be stored has been refused in the outage that is going on."""

    @property
    def is_failing(self) -> bool:
        return self._failing_since is not None

    def note_failure(self, reason: str) -> None:
        self.is_refusing, self._failed_at = True, time.monotonic()
        self._note_outage(reason)

    def note_refused(self, events: Iterable[Event]) -> None:
        """For events of which the board cannot get another copy by itself."""
        now = round(self._registry.clock(), 3)
        for event in events:
            self._note_missing(event, now)
        self._save()

    def strike_off(self, events: Iterable[Event]) -> None:
        """For refused events that are known to be stored, perhaps under other ids."""
        for event in events:
            if session := self._losses.sessions.get(event["session"]):
                session.events.pop(_key_of(event), None)
                self._is_unsaved = True

    def acknowledge(self) -> None:
        """Forgets the losses so far. Raises OSError."""
        losses = self._losses
        since = self._failing_since
        cleared = Losses(reason=losses.reason, since=since, until=losses.until) if since else Losses()
        record.write_losses(self._home, cleared)
        self._losses, self._size = cleared, 0
        self._home.unspooled.unlink(missing_ok=True)

    def findings(self, *, is_settled: bool) -> list[Finding]:
        """`is_settled` is whether the spool and the transcripts have been read."""
        if self.is_failing:
            return [record.cannot_write(self._home, self._losses.reason, self._failing_since, self._losses)]
        return record.loss_findings(self._home, self._losses, is_settled=is_settled)

    async def check(self) -> None:
        """The daemon's background job."""
        if self.is_failing or looks_unwritable(self._home):
            if reason := await asyncio.to_thread(write_fault, self._home):
                self._note_outage(reason)
            elif self.is_failing and time.monotonic() - self._failed_at > _CLEAR_AFTER_SECONDS:
                logger.info("The board can store events again.")
                self._failing_since, self.is_refusing = None, False
        for session_id in list(self._losses.sessions):
            with contextlib.suppress(OSError):
                await self._strike_off_stored(session_id)
        if self._is_unsaved or not record.is_reserved(self._home):
            self._save()

    def _note_outage(self, reason: str) -> None:
        losses, now = self._losses, self._registry.clock()
        if self._failing_since is None:
            logger.warning("The board cannot store events in %s: %s.", self._home.root, reason)
            self._failing_since = now
        losses.reason, losses.since, losses.until = reason, losses.since or now, now
        self._is_unsaved = True

    def _note_missing(self, event: Event, now: float) -> None:
        session_id, key, losses = event["session"], _key_of(event), self._losses
        session, at = losses.sessions.get(session_id), min(event.get("ts", now), now)
        if session and (missing := session.events.get(key)):
            missing.count += "id" not in event
            missing.last = max(missing.last, at)
            return
        size = len(msgspec.json.encode((key, "" if session else session_id))) + _ENTRY_BYTES * (1 if session else 2)
        if self._size + size > record.FILE_BYTES * 0.9:
            unlisted = losses.unlisted = losses.unlisted or Missing(now, now, count=0)
            unlisted.count, unlisted.last = unlisted.count + 1, now
            return
        self._size += size
        stored = self._registry.get(session_id)
        session = losses.sessions.setdefault(session_id, SessionLosses(stored.log.lines if stored else 0))
        session.events[key] = Missing(at, at, versions=_versions_in(stored.log, key) if stored else 0)

    async def _strike_off_stored(self, session_id: str) -> None:
        while losses := self._losses.sessions.get(session_id):
            if not losses.events:
                del self._losses.sessions[session_id]
                self._size, self._is_unsaved = len(msgspec.json.encode(self._losses)), True
                return
            session = self._registry.get(session_id)
            if session is None or session.log.lines == losses.lines_checked:
                return
            await self._loader.load([session_id])
            if session := self._registry.opened(session_id):
                _check_new_lines(session.log, losses)
                self._is_unsaved = True
            await asyncio.sleep(0)

    def _save(self) -> None:
        try:
            record.write_losses(self._home, self._losses)
            self._is_unsaved = False
        except OSError:
            self._is_unsaved = True  # the record stays in memory, and `check` tries again


def _check_new_lines(log: SessionLog, losses: SessionLosses) -> None:
    """Strikes off the events that the log now holds. It reads only some of the new lines at each call."""
    timeline, after = log.timeline(), losses.lines_checked
    last = timeline.lines
    if any(key.startswith(_CONTENT_KEY) for key in losses.events):
        last = min(last, after + _LINES_AT_ONCE)
        for event in log.read([seq for seq in range(after + 1, last + 1) if timeline.has(seq)]):
            losses.events.pop(_key_of(event), None)
    if last == timeline.lines:
        losses.events = {
            key: one
            for key, one in losses.events.items()
            if _versions_in(log, key) <= one.versions and not has_transcript_copy(timeline, key, one.first)
        }
    losses.lines_checked = last


def _versions_in(log: SessionLog, event_id: str) -> int:
    timeline = log.timeline()
    seq = timeline.seq_of(event_id)
    return len(timeline.versions(seq)) if seq else 0


def _key_of(event: Event) -> str:
    if "id" in event:
        return event["id"]
    said = msgspec.json.encode([event.get(name) for name in ("kind", "summary", "detail", "usage")])
    return _CONTENT_KEY + hashlib.blake2b(said, digest_size=8).hexdigest()
