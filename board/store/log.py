"""One session's log file, folded. Lines just written and lines read from disk go through the same `_fold`."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import msgspec

from board.model.event import Event
from board.model.forwarding import is_forwarded
from board.model.masking import Masker
from board.model.revision import Versions
from board.model.state import scans_for
from board.store.claim_collector import ClaimCollector
from board.store.fold import LineReader, LogFold, LogSummary
from board.store.jsonl import Appended, Line, LogChanged, read_line, reading, whole_lines
from board.store.ledger import Ledger
from board.store.saved_logs import LogSnapshot, SavedLogs
from board.store.timeline import Timeline
from board.system.files import FileStamp, stamp_of

logger = logging.getLogger(__name__)


class LogContext(NamedTuple):
    """What every log shares. In a worker there is no cache, and the claims are only collected."""

    masker: Masker
    saved_logs: SavedLogs | None
    ledger: Ledger | ClaimCollector


decode_summary = msgspec.msgpack.Decoder(LogSummary).decode


class SessionLog(LogFold):
    """A log file with its summary, and its timeline while it is in use."""

    def __init__(self, path: str, summary: LogSummary, context: LogContext) -> None:
        super().__init__(summary, context.masker)
        self.path = path
        self.unsaved = False
        self.has_only_grown = True
        """Since the last save. If not, the cache's copy may hold text that was scrubbed, and must be replaced."""
        self.last_used = 0.0
        self.read_error: str | None = None
        self._context = context
        self._ledger = None if is_forwarded(summary.session_id) else context.ledger
        """A forwarded session's requests are priced at its home, and never from its lines."""
        self._timeline: Timeline | None = None

    @property
    def lines(self) -> int:
        return self.summary.lines if self._timeline is None else self._timeline.lines

    @property
    def is_torn(self) -> bool:
        """Whether the file ends with no newline, so that the next line would be glued on."""
        return self.summary.position.offset != self.summary.position.stamp.size

    @property
    def is_loaded(self) -> bool:
        return self._timeline is not None

    def is_current(self) -> bool:
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return self.summary.position.stamp == (0, 0, 0) and self.read_error is None
        except OSError:
            return False
        return self.summary.position.stamp == (status.st_ino, status.st_size, status.st_mtime_ns)

    def unread_bytes(self) -> int:
        """About how much `catch_up` would have to read."""
        # Loading an empty timeline would withdraw all of the session's claims at once, which is slow for a long log.
        if self._timeline is None and self.summary.position.offset and not self._load_timeline():
            self.mark_outdated()
        now, position = stamp_of(self.path), self.summary.position
        if now is None or now == position.stamp:
            return 0
        has_grown = now.inode == position.stamp.inode and now.size > max(position.stamp.size, position.offset - 1)
        return now.size - position.offset if has_grown else now.size

    def catch_up(self, deadline: float | None = None) -> bool:
        """Folds what is new on disk. False if the monotonic deadline came first."""
        self.unsaved = True
        self.read_error = None
        try:
            with self._open() as (file, stamp):
                return self._fold_file(file, stamp, deadline)
        except OSError as error:
            self.reset()
            self.read_error = None if isinstance(error, FileNotFoundError) else error.strerror
            return True

    def reset(self) -> None:
        if self._ledger:
            self._ledger.forget(self.summary.session_id)
        self.summary = LogSummary(self.summary.session_id)
        self._timeline = Timeline()
        self._long_chains = {}
        self.unsaved, self.has_only_grown = True, False

    def mark_outdated(self) -> None:
        """Makes the next `catch_up` read the log from its start. Until then the row stays as it is."""
        self.summary.position.stamp = FileStamp(-1, -1)

    def timeline(self) -> Timeline:
        """Reads the log again if the cache has lost it."""
        if self._timeline is None and not self._load_timeline():
            self.reset()
            self.catch_up()
        assert self._timeline is not None
        self.last_used = time.monotonic()
        return self._timeline

    def snapshot(self) -> LogSnapshot:
        timeline = self.timeline().to_bytes()
        self.summary.stats, self.summary.lines = self.stats, self.lines
        return LogSnapshot(msgspec.msgpack.encode(self.summary), timeline)

    def restore(self, snapshot: LogSnapshot) -> None:
        """Takes over what another process has folded. The caller passes the claims to the ledger."""
        self.summary = decode_summary(snapshot.summary)
        self._timeline = Timeline.from_bytes(snapshot.timeline)
        self._long_chains = {}
        self.last_used, self.unsaved, self.read_error = time.monotonic(), True, None
        self.has_only_grown = False

    def unload(self) -> None:
        self._timeline = None
        self._long_chains = {}

    def fold_written(self, events: Sequence[Event | None], lines: Sequence[bytes], appended: Appended) -> None:
        """Folds lines that the board has just appended. They are read back only if another program wrote too."""
        timeline, position = self.timeline(), self.summary.position
        is_same_file = position.stamp.inode in (0, appended.stamp.inode)
        if is_same_file and appended.stamp.size == position.offset + appended.length:
            try:
                whole: list[tuple[Event, int]] = []
                for event, line in zip(events, lines, strict=True):
                    if event and "ts" in event:
                        whole.append((event, len(line)))
                    else:  # a forwarded line may be blank, or lack its time
                        self._fold(timeline, whole)
                        whole = []
                        self._fold_line(timeline, Line(line, len(line)))
                self._fold(timeline, whole)
                position.advance(lines[0], len(lines[0]))
                if len(lines) > 1:  # only the first and last lines' checksums are kept
                    position.advance(lines[-1], len(lines[-1]))
                    position.offset = appended.stamp.size
                position.stamp = appended.stamp
                self.unsaved = True
                return
            except OSError:
                self.reset()
        self.catch_up()

    def versions_of(self, event_id: str) -> Versions:
        """The event's versions. The caller may add to them, and they hold until the log next changes."""
        timeline = self.timeline()
        seq = timeline.seq_of(event_id)
        return Versions(None if seq is None else self._versions(timeline, seq).versions)

    def find(self, event_id: str) -> Event | None:
        versions = self.versions_of(event_id)
        return versions.current if versions else None

    def with_stem(self, stem: str) -> list[Event]:
        """The events whose ids have this stem, in the order in which they were stored. Removed ones are left out."""
        return self.read(self.timeline().with_stem(stem))

    def _open(self) -> contextlib.AbstractContextManager[tuple[IO[bytes], FileStamp]]:
        """A worker overrides this, to read its own copy of the file."""
        return reading(self.path)

    def _load_timeline(self) -> bool:
        """False if the cache has no timeline that fits the summary."""
        saved_logs, offset = self._context.saved_logs, self.summary.position.offset
        saved = saved_logs.timeline(self.path) if saved_logs and offset else None
        timeline = Timeline.from_bytes(saved) if saved else Timeline()
        if timeline.ends[-1] != offset:
            return False
        self._timeline = timeline
        # The ledger may have seen lines that a power cut then took from the log.
        if self._ledger:
            self._ledger.forget(self.summary.session_id, after=timeline.lines)
        return True

    def _fold_file(self, file: IO[bytes], stamp: FileStamp, deadline: float | None) -> bool:
        if not self.summary.position.fits(file, stamp) or (self._timeline is None and not self._load_timeline()):
            self.reset()
        timeline, position = self.timeline(), self.summary.position
        file.seek(position.offset)
        for line in whole_lines(file):
            if damage := self._fold_line(timeline, line):
                logger.warning("%s, %s", self.path, damage)
            position.advance(*line)
            self.summary.own_from = position.offset
            if deadline is not None and time.monotonic() > deadline:
                position.stamp = FileStamp(stamp.inode, -1)
                return False
        position.stamp = stamp
        return True

    @contextlib.contextmanager
    def _lines(self, timeline: Timeline) -> Iterator[LineReader]:
        ends = timeline.ends
        try:
            with self._open() as (file, _):
                yield lambda line: read_line(file, ends[line - 1], ends[line] - ends[line - 1])
        except LogChanged:
            self.reset()
            raise

    def _recompute(self, timeline: Timeline, names: set[str]) -> None:
        """In a long session this can read the whole log."""
        with self._lines(timeline) as read:
            for sought, seqs in scans_for(names, timeline.order):
                events = ((seq, self._read_versions(read, timeline, seq).versions.current) for seq in seqs)
                self.summary.state.recompute(sought, events)

    def _note_usage(self, seq: int, event: Event | None) -> None:
        if self._ledger:
            self._ledger.note(self.summary.session_id, seq, event)
