"""One session's log, folded. Lines just written and lines read from disk go through the same `_fold`."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple
from zlib import crc32

import msgspec

from board.model.event import Event
from board.model.event_ids import SPAN_USAGE_PREFIX, TELEMETRY_PREFIX, is_from_agent, line_named_by
from board.model.masking import Masker
from board.model.revision import Versions, first_version, next_version, revised
from board.model.state import SessionState
from board.store.cache import Cache
from board.store.jsonl import Appended, FilePosition, Line, LogChanged, read_line, reading, whole_lines
from board.store.ledger import ClaimCollector, Ledger
from board.store.log_lines import parse_line, read_versions
from board.store.stats import SessionStats, compute_stats
from board.store.timeline import Timeline
from board.system.files import FileStamp, stamp_of

logger = logging.getLogger(__name__)

_DAMAGE_NOTES = 3
_LONG_CHAIN = 8
_MOST_LONG_CHAINS = 16
_MOST_BYTES_AT_ONCE = 128 * 1024


class LogSummary(msgspec.Struct, array_like=True):
    """What stays in memory for every session, and spares a restart from reading the log."""

    session_id: str
    position: FilePosition = msgspec.field(default_factory=FilePosition)
    state: SessionState = msgspec.field(default_factory=SessionState)
    damaged_lines: int = 0
    damage_notes: list[str] = []
    stats: SessionStats | None = msgspec.field(default_factory=SessionStats)
    """None after a change. `SessionLog.stats` computes them on demand, so that storing an event does not."""
    own_from: int = 0
    """From this offset on, every line was written by the board with today's masking."""
    has_event_without_id: bool = False
    has_event_from_agent: bool = False
    """Only a log with both can hold a second sender's copies, so no other log is searched for them."""
    telemetry_requests: int = 0
    telemetry_steps: int = 0
    """How many events of the timeline were made from OpenTelemetry: those of the kind `usage`, and the others."""
    has_span_usage: bool = False

    @property
    def is_only_telemetry(self) -> bool:
        return 0 < self.state.count == self.telemetry_requests + self.telemetry_steps

    def count_telemetry(self, event: Event, step: int) -> None:
        if event["kind"] == "usage":
            self.telemetry_requests += step
            self.has_span_usage = self.has_span_usage or event["id"].startswith(SPAN_USAGE_PREFIX)
        else:
            self.telemetry_steps += step


class Page(NamedTuple):
    """A slice of a timeline, its position in it, and the timeline's length."""

    events: list[Event]
    offset: int
    total: int


class _Chain(NamedTuple):
    """An event's versions, as read up to a line."""

    last_line: int
    versions: Versions


class LogSnapshot(NamedTuple):
    """A folded log, encoded as the cache keeps it and as workers exchange it."""

    summary: bytes
    timeline: bytes


class LogContext(NamedTuple):
    """What every log shares. In a worker there is no cache, and the claims are only collected."""

    masker: Masker
    cache: Cache | None
    ledger: Ledger | ClaimCollector


decode_summary = msgspec.msgpack.Decoder(LogSummary).decode


class SessionLog:
    """A log file with its summary, and its timeline while it is in use."""

    def __init__(self, path: str, summary: LogSummary, context: LogContext) -> None:
        self.path = path
        self.summary = summary
        self.unsaved = False
        self.last_used = 0.0
        self.read_error: str | None = None
        self._context = context
        self._timeline: Timeline | None = None
        self._long_chains: dict[tuple[int, bool], _Chain] = {}

    @property
    def is_torn(self) -> bool:
        """Whether the file ends with no newline, so that the next line would be glued on."""
        return self.summary.position.offset != self.summary.position.stamp.size

    @property
    def stats(self) -> SessionStats:
        if self.summary.stats is None:
            self.summary.stats = compute_stats(self.timeline(), self.summary.state.cwd or "")
        return self.summary.stats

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
        self._context.ledger.forget(self.summary.session_id)
        self.summary = LogSummary(self.summary.session_id)
        self._timeline = Timeline()
        self._long_chains = {}
        self.unsaved = True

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
        self.summary.stats = self.stats
        return LogSnapshot(msgspec.msgpack.encode(self.summary), timeline)

    def restore(self, snapshot: LogSnapshot) -> None:
        """Takes over what another process has folded. The caller passes the claims to the ledger."""
        self.summary = decode_summary(snapshot.summary)
        self._timeline = Timeline.from_bytes(snapshot.timeline)
        self._long_chains = {}
        self.last_used, self.unsaved, self.read_error = time.monotonic(), True, None

    def unload(self) -> None:
        self._timeline = None
        self._long_chains = {}

    def fold_written(self, events: Sequence[Event], lines: Sequence[bytes], appended: Appended) -> None:
        """Folds lines that the board has just appended. They are read back only if another program wrote too."""
        timeline, position = self.timeline(), self.summary.position
        is_same_file = position.stamp.inode in (0, appended.stamp.inode)
        if is_same_file and appended.stamp.size == position.offset + appended.length:
            try:
                for event, line in zip(events, lines, strict=True):
                    self._fold(timeline, event, len(line))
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

    def read(self, seqs: Sequence[int]) -> list[Event]:
        """Whole events, revisions applied, each with its `seq`."""
        timeline = self.timeline()
        if not seqs:
            return []
        with self._open() as (file, _):
            return [{"seq": seq, **self._read_versions(file, timeline, seq).versions.current} for seq in seqs]

    def page(self, limit: int, before: int | None = None, around: int | None = None) -> Page:
        """Raises KeyError if no event has the seq `around`."""
        timeline = self.timeline()
        total = len(timeline.order)
        if around is not None:
            if not timeline.has(around):
                raise KeyError(around)
            before = max(0, timeline.position(around) - limit // 2) + limit
        end = total if before is None else min(before, total)
        start = max(0, end - limit)
        return Page(self.read(timeline.order[start:end]), start, total)

    def cursor(self) -> str:
        """The last line's number and checksum. It stays valid across restarts, and matches no other file."""
        return f"{self.timeline().lines}-{self.summary.position.last_line[1]:x}"

    def stored_after(self, cursor: str, limit: int) -> list[tuple[str, Event | None]] | None:
        """The next lines, each as its cursor and the whole event as that line left it. None for an unknown cursor."""
        timeline = self.timeline()
        number, _, checksum = cursor.partition("-")
        if not (number.isascii() and number.isdigit() and len(number) < 12 and int(number) <= timeline.lines):
            return None
        if cursor == self.cursor():
            return []
        stored: list[tuple[str, Event | None]] = []
        with self._open() as (file, _):
            if _checksum(file, timeline, int(number)) != checksum:
                return None
            for line in range(int(number) + 1, min(int(number) + limit, timeline.lines) + 1):
                seq = timeline.seqs[line]
                event: Event | None = None
                if seq:
                    event = {"seq": seq, **self._read_versions(file, timeline, seq, line).versions.current}
                stored.append((f"{line}-{_checksum(file, timeline, line)}", event))
                if timeline.ends[line] - timeline.ends[int(number)] > _MOST_BYTES_AT_ONCE:
                    break  # a reader that has stalled keeps all of this in memory
        return stored

    def _open(self) -> contextlib.AbstractContextManager[tuple[IO[bytes], FileStamp]]:
        return reading(self.path)

    def _load_timeline(self) -> bool:
        """False if the cache has no timeline that fits the summary."""
        cache, offset = self._context.cache, self.summary.position.offset
        saved = cache.timeline(self.path) if cache and offset else None
        timeline = Timeline.from_bytes(saved) if saved else Timeline()
        if timeline.ends[-1] != offset:
            return False
        self._timeline = timeline
        # The ledger may have seen lines that a power cut then took from the log.
        self._context.ledger.forget(self.summary.session_id, after=timeline.lines)
        return True

    def _fold_file(self, file: IO[bytes], stamp: FileStamp, deadline: float | None) -> bool:
        if not self.summary.position.fits(file, stamp) or (self._timeline is None and not self._load_timeline()):
            self.reset()
        timeline, position = self.timeline(), self.summary.position
        file.seek(position.offset)
        for line in whole_lines(file):
            self._fold_line(timeline, line)
            position.advance(*line)
            self.summary.own_from = position.offset
            if deadline is not None and time.monotonic() > deadline:
                position.stamp = FileStamp(stamp.inode, -1)
                return False
        position.stamp = stamp
        return True

    def _fold_line(self, timeline: Timeline, line: Line) -> None:
        event, problem = parse_line(line.data, self.summary.session_id, self._context.masker)
        if event is not None and "ts" not in event and not ("id" in event and timeline.seq_of(event["id"])):
            event, problem = None, "'ts' is missing"
        if problem:
            self.summary.damaged_lines += 1
            if len(self.summary.damage_notes) < _DAMAGE_NOTES:
                self.summary.damage_notes.append(f"line {timeline.lines + 1}: {problem}")
                logger.warning("%s, %s", self.path, self.summary.damage_notes[-1])
        if event is None:
            timeline.add_skipped(line.length)
        else:
            self._fold(timeline, event, line.length)

    def _fold(self, timeline: Timeline, line: Event, length: int) -> None:
        state, masker = self.summary.state, self._context.masker
        if "id" in line:
            seq = timeline.seq_of(line["id"]) or _event_without_id(timeline, line)
            self.summary.has_event_from_agent = self.summary.has_event_from_agent or is_from_agent(line)
        else:
            seq, self.summary.has_event_without_id = None, True
        if seq is None:
            old = None
            seq = timeline.add_event(length, line.get("id"))
            new = line if "kind" in line and "summary" in line else first_version(line, 0, masker)
        else:
            last_line, versions = self._versions(timeline, seq)
            old = versions.current if "id" in versions.current else versions.current | {"id": line["id"]}
            timeline.add_revision(length, last_line, line["facts"].get("sourceId") if "facts" in line else None)
            new = revised(old, next_version(line, old, masker))
        shown = None if new.get("removed") else new
        was_shown = None if old is None or old.get("removed") else old
        if was_shown:
            timeline.hide(seq, was_shown)
        if shown:
            timeline.show(seq, shown)
        if "id" in new:
            timeline.note_stem(seq, new)
            if new["id"].startswith(TELEMETRY_PREFIX):
                self.summary.count_telemetry(was_shown or new, -bool(was_shown))
                self.summary.count_telemetry(new, bool(shown))
        self.summary.stats = None
        if was_shown:
            state.replace(seq, was_shown, shown, lambda newest_first: self._walk(timeline, newest_first))
        elif shown:
            state.add(seq, shown)
        if "usage" in new:
            self._context.ledger.note(self.summary.session_id, seq, shown)
        elif old and "usage" in old:
            self._context.ledger.note(self.summary.session_id, seq, None)

    def _walk(self, timeline: Timeline, newest_first: bool) -> Iterator[tuple[int, Event]]:
        with self._open() as (file, _):
            for seq in reversed(timeline.order) if newest_first else timeline.order:
                yield seq, self._read_versions(file, timeline, seq).versions.current

    def _versions(self, timeline: Timeline, seq: int) -> _Chain:
        with self._open() as (file, _):
            return self._read_versions(file, timeline, seq)

    def _read_versions(self, file: IO[bytes], timeline: Timeline, seq: int, up_to: int | None = None) -> _Chain:
        """For an event with many revisions, such as a progress report, reading resumes where it last stopped."""
        key, up_to = (seq, up_to is None), up_to or timeline.lines
        held = self._long_chains.pop(key, None)
        line, versions = held if held and held.last_line <= up_to else (0, Versions())
        spans = []
        while 0 < (following := timeline.next_versions[line] if line else seq) <= up_to:
            spans.append(timeline.span(line := following))
        try:
            chain = _Chain(line, read_versions(file, spans, self.summary.session_id, self._context.masker, versions))
        except LogChanged:
            self.reset()
            raise
        if len(versions.recent_states) >= _LONG_CHAIN:
            self._long_chains[key] = chain
            if len(self._long_chains) > _MOST_LONG_CHAINS:
                del self._long_chains[next(iter(self._long_chains))]
        return chain


def _event_without_id(timeline: Timeline, line: Event) -> int | None:
    """The event that the line names by its seq. The time must agree too, in case the log was edited."""
    seq = line_named_by(line)
    is_there = seq and timeline.has(seq) and not timeline.id_hashes[seq] and timeline.times[seq] == line.get("ts")
    return seq if is_there else None


def _checksum(file: IO[bytes], timeline: Timeline, line: int) -> str:
    start, end = timeline.span(line) if line else (0, 0)
    return f"{crc32(read_line(file, start, end - start)):x}"
