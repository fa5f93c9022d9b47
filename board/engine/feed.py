"""The durable feed: every session that changed since a reader last looked, with the part of its log that is new.

The logs themselves are the queue. A reader keeps one position for each session in `state/feed-<name>.jsonl`, so it
goes on after a restart, and however far behind it is, ingest does no more for it than add a session to a set.
"""

import asyncio
import contextlib
import itertools
import math
import secrets
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

import msgspec

from board.engine.loader import Loader
from board.engine.registry import LIVE, Registry
from board.engine.session import Session
from board.model.event import Event
from board.model.jsontext import encode
from board.store.jsonl import FilePosition, LogChanged, read_line, reading
from board.store.state_table import StateTable

_CHECKED_AT_ONCE = 200


class FeedPosition(msgspec.Struct, array_like=True):
    """How much of one session a reader has dealt with. This is the stored form."""

    lines: int = 0
    log: FilePosition = msgspec.field(default_factory=FilePosition)
    """Where those lines end, with checksums that show whether the log has been replaced."""
    labels: int = 0
    """A checksum of the identity and the owner's title, which can change with no new line."""
    status: int = 0
    """A checksum of the status and the warnings, which the clock, a process or another session can change."""
    generation: int = 0
    """Set by `end_of`: a random number that stays the same until the log is replaced."""


class FeedEntry(NamedTuple):
    """What has changed in one session. If `lines` is empty, its labels or status changed, or it was deleted."""

    session_id: str
    lines: range
    """The numbers of the log's new lines."""
    is_replaced: bool
    """True if the log was rewritten, as by `board scrub`. The reader must start over, and `lines` starts at 1."""
    position: FeedPosition | None
    """None for a session that is gone."""


class FeedReader:
    """One named reader's view of the feed. An entry comes again until it is acknowledged."""

    def __init__(self, positions: StateTable, registry: Registry, loader: Loader, max_age: float) -> None:
        self._registry = registry
        self._loader = loader
        self._positions = positions
        self._max_age = max_age
        self._changed = registry.subscribe_forever()
        recent = registry.newest_first()
        if max_age < math.inf:
            recent = itertools.takewhile(self._is_recent, recent)
        self._to_check = dict.fromkeys([*(session.id for session in (*recent, *registry.live())), *self._positions])
        """A queue of session ids. An acknowledged session goes to the back, so that a busy one starves no other."""

    async def entries(self, most: int = 100, most_lines: int = 1000) -> list[FeedEntry]:
        """Empty if the reader is up to date. An entry has at most `most_lines` lines, and the rest come later."""
        self._to_check |= dict.fromkeys(sorted(self._changed.take(), key=self._last_active, reverse=True))
        entries: list[FeedEntry] = []
        for session_id, count in zip(list(self._to_check), itertools.count(1), strict=False):
            if len(entries) == most:
                break
            if self._may_have_changed(session_id):
                await self._loader.load([session_id])
                with contextlib.suppress(OSError):  # the registry announces the log again once it can be read
                    if entry := self._entry(session_id, most_lines):
                        entries.append(entry)
                        continue
            self._to_check.pop(session_id, None)
            if count % _CHECKED_AT_ONCE == 0:
                await asyncio.sleep(0)
        return entries

    async def events(self, entry: FeedEntry) -> list[Event]:
        """The events that the new lines add or revise, each whole as it is now, with its `seq`. Removed ones too.

        Raises OSError if the log has since been replaced or deleted. The next entry for the session then says so.
        """
        if entry.position is None or not entry.lines:
            return []
        await self._loader.load([entry.session_id])
        session = self._registry.opened(entry.session_id)
        if session is None or not _still_fits(entry.position.log, session):
            raise LogChanged
        seqs = session.log.timeline().seqs[entry.lines.start : entry.lines.stop]
        return session.log.read(list(dict.fromkeys(filter(None, seqs))))

    def acknowledge(self, entries: Iterable[FeedEntry]) -> None:
        """Records that the entries are handled.

        The record is not synced, so after a power cut the last few entries may come again. Raises OSError.
        """
        positions = {entry.session_id: msgspec.to_builtins(entry.position) for entry in entries}
        self._positions.update(positions, sync=False)
        for session_id in positions:
            self._to_check[session_id] = self._to_check.pop(session_id, None)

    async def changed_ids(self) -> set[str]:
        """For a reader that chooses its own order, with `end_of` in place of `entries`. Waits for at least one."""
        return await self._changed.changes()

    def end_of(self, session: Session, since: FeedPosition) -> FeedPosition:
        """The position after the last line of a loaded log. No file is opened if that is `since`. Raises OSError."""
        if not session.is_stored:
            return FeedPosition()
        if since.generation and since.log == session.log.summary.position:
            return since
        is_same_log = since.generation and _still_fits(since.log, session)
        lines, log = session.log.timeline().lines, msgspec.structs.replace(session.log.summary.position)
        return FeedPosition(lines, log, generation=since.generation if is_same_log else secrets.randbits(52) + 1)

    def drop_old_positions(self) -> None:
        """Keeps the table small. A session that is dropped and later resumes comes from its first line again.

        Raises OSError.
        """
        sessions = filter(None, map(self._registry.get, self._positions))
        self._positions.update({session.id: None for session in sessions if not self._is_followed(session)}, sync=False)

    def _last_active(self, session_id: str) -> float:
        session = self._registry.get(session_id)
        return session.last_active if session else -math.inf

    def _is_recent(self, session: Session) -> bool:
        return session.last_active >= self._registry.clock() - self._max_age

    def _is_followed(self, session: Session) -> bool:
        return self._is_recent(session) or self._registry.status_of(session).status in LIVE

    def position(self, session_id: str) -> FeedPosition:
        """The position that was last acknowledged."""
        with contextlib.suppress(ValueError):
            return msgspec.convert(self._positions.get(session_id), FeedPosition)
        return FeedPosition()

    def _may_have_changed(self, session_id: str) -> bool:
        """Compares positions in memory and reads no file, so that a restart with a long history stays cheap."""
        session = self._registry.get(session_id)
        if session is None or not self._is_followed(session):
            return session is None
        acknowledged = self.position(session_id)
        current = session.log.summary.position, self._labels(session), self._status(session)
        return current != (acknowledged.log, acknowledged.labels, acknowledged.status)

    def _entry(self, session_id: str, most_lines: int) -> FeedEntry | None:
        session, acknowledged = self._registry.opened(session_id), self.position(session_id)
        if session is None or not session.is_stored:
            return FeedEntry(session_id, range(0), False, None) if session_id in self._positions else None
        is_replaced = not _still_fits(acknowledged.log, session)
        timeline, after = session.log.timeline(), 0 if is_replaced else acknowledged.lines
        last = min(timeline.lines, after + most_lines)
        log = msgspec.structs.replace(session.log.summary.position)
        if last < timeline.lines:
            start, log.offset = timeline.span(last)
            with reading(session.log.path) as (file, _):
                log.last_line = log.offset - start, crc32(read_line(file, start, log.offset - start))
        position = FeedPosition(last, log, self._labels(session), self._status(session))
        is_shown_as_before = (position.labels, position.status) == (acknowledged.labels, acknowledged.status)
        has_changed = last > after or is_replaced or not is_shown_as_before
        return FeedEntry(session_id, range(after + 1, last + 1), is_replaced, position) if has_changed else None

    def _labels(self, session: Session) -> int:
        marks = self._registry.marks
        return crc32(encode((session.identity, marks.titles.get(session.id), *marks.tags_of(session.id))))

    def _status(self, session: Session) -> int:
        """One wait may follow another with no line between them, so the start of a wait counts too."""
        registry = self._registry
        status = registry.status_of(session)
        warnings = registry.warnings_of(session, status, registry.clock()) if status.status in LIVE else ()
        return crc32(encode((status.status, status.status == "waiting" and status.since, warnings)))


def _still_fits(position: FilePosition, session: Session) -> bool:
    with reading(session.log.path) as (file, stamp):
        return position.fits(file, stamp)
