"""Folds a log's lines into a timeline and a summary, and reads events back, wherever the lines are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple
from zlib import crc32

import msgspec

from board.model.event import Event
from board.model.event_ids import SPAN_USAGE_PREFIX, TELEMETRY_PREFIX, is_from_agent, line_named_by
from board.model.masking import Masker
from board.model.revision import Versions, first_version, next_version, revised
from board.model.state import SessionState
from board.store.jsonl import FilePosition, Line
from board.store.log_lines import parse_line, versions_in
from board.store.stats import SessionStats, compute_stats
from board.store.timeline import Timeline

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
    lines: int = 0
    """As of the last snapshot. Ask `SessionLog.lines`."""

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


LineReader = Callable[[int], bytes]
"""Gives a line by its number, with its newline."""


class LogFold(ABC):
    """A folded log. It holds no event, and reads the lines that it needs through `_lines`."""

    def __init__(self, summary: LogSummary, masker: Masker) -> None:
        self.summary = summary
        self._masker = masker
        self._long_chains: dict[tuple[int, bool], _Chain] = {}

    @abstractmethod
    def timeline(self) -> Timeline: ...

    @abstractmethod
    def _lines(self, timeline: Timeline) -> AbstractContextManager[LineReader]: ...

    @abstractmethod
    def _recompute(self, timeline: Timeline, names: set[str]) -> None:
        """Finds these values of the state again, since the event that gave them was revised or removed."""

    @abstractmethod
    def _note_usage(self, seq: int, event: Event | None) -> None:
        """None withdraws the event's usage."""

    @property
    def stats(self) -> SessionStats:
        if self.summary.stats is None:
            self.summary.stats = compute_stats(self.timeline(), self.summary.state.cwd or "")
        return self.summary.stats

    def read(self, seqs: Sequence[int]) -> list[Event]:
        """Whole events, revisions applied, each with its `seq`."""
        timeline = self.timeline()
        if not seqs:
            return []
        with self._lines(timeline) as read_line:
            return [{"seq": seq, **self._read_versions(read_line, timeline, seq).versions.current} for seq in seqs]

    def page(self, limit: int, before: int | None = None, around: int | None = None) -> Page:
        """Raises KeyError if no event has the seq `around`."""
        timeline = self.timeline()
        page = timeline.page(limit, before, around)
        return Page(self.read(timeline.order[page]), page.start, len(timeline.order))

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
        with self._lines(timeline) as read_line:
            if _checksum(read_line, int(number)) != checksum:
                return None
            for line in range(int(number) + 1, min(int(number) + limit, timeline.lines) + 1):
                seq = timeline.seqs[line]
                event: Event | None = None
                if seq:
                    event = {"seq": seq, **self._read_versions(read_line, timeline, seq, line).versions.current}
                stored.append((f"{line}-{_checksum(read_line, line)}", event))
                if timeline.ends[line] - timeline.ends[int(number)] > _MOST_BYTES_AT_ONCE:
                    break  # a reader that has stalled keeps all of this in memory
        return stored

    def _fold_line(self, timeline: Timeline, line: Line) -> str | None:
        """Returns a note on the line's damage, if the line is one of the first few that are damaged."""
        event, problem = parse_line(line.data, self.summary.session_id, self._masker)
        if event is not None and "ts" not in event and not ("id" in event and timeline.seq_of(event["id"])):
            event, problem = None, "'ts' is missing"
        note = None
        if problem:
            self.summary.damaged_lines += 1
            if len(self.summary.damage_notes) < _DAMAGE_NOTES:
                self.summary.damage_notes.append(note := f"line {timeline.lines + 1}: {problem}")
        if event is None:
            timeline.add_skipped(line.length)
        else:
            self._fold(timeline, [(event, line.length)])
        return note

    def _fold(self, timeline: Timeline, lines: Iterable[tuple[Event, int]]) -> None:
        """Takes lines with their lengths. New events that follow each other are shown together, which is quicker."""
        summary = self.summary
        new: dict[int, Event] = {}
        for line, length in lines:
            if "id" in line:
                seq = timeline.seq_of(line["id"])
                if seq is None and summary.has_event_without_id:
                    seq = _event_without_id(timeline, line)
                summary.has_event_from_agent = summary.has_event_from_agent or is_from_agent(line)
            else:
                seq, summary.has_event_without_id = None, True
            if seq is None:
                event = line if "kind" in line and "summary" in line else first_version(line, 0, self._masker)
                seq = timeline.add_event(length, event)
                if "id" in event and event["id"].startswith(TELEMETRY_PREFIX):
                    summary.count_telemetry(event, not event.get("removed"))
                if not event.get("removed"):
                    new[seq] = event
                elif "usage" in event:
                    self._note_usage(seq, None)
            else:
                if new:
                    self._show_new(timeline, new)
                    new = {}
                self._revise(timeline, seq, line, length)
        if new:
            self._show_new(timeline, new)
        summary.stats = None

    def _show_new(self, timeline: Timeline, events: dict[int, Event]) -> None:
        timeline.show(events)
        self.summary.state.add_all(events)
        for seq, event in events.items():
            if "usage" in event:
                self._note_usage(seq, event)

    def _revise(self, timeline: Timeline, seq: int, line: Event, length: int) -> None:
        state = self.summary.state
        last_line, versions = self._versions(timeline, seq)
        old = versions.current if "id" in versions.current else versions.current | {"id": line["id"]}
        timeline.add_revision(length, last_line, line["facts"].get("sourceId") if "facts" in line else None)
        new = revised(old, next_version(line, old, self._masker))
        shown = None if new.get("removed") else new
        was_shown = None if old.get("removed") else old
        if was_shown:
            timeline.hide(seq, was_shown)
        if shown:
            timeline.show({seq: shown})
        if "id" in new:
            timeline.note_stem(seq, new)
            if new["id"].startswith(TELEMETRY_PREFIX):
                self.summary.count_telemetry(was_shown or new, -bool(was_shown))
                self.summary.count_telemetry(new, bool(shown))
        if was_shown:
            if lost := state.replace(seq, was_shown, shown):
                self._recompute(timeline, lost)
        elif shown:
            state.add(seq, shown)
        if "usage" in new:
            self._note_usage(seq, shown)
        elif "usage" in old:
            self._note_usage(seq, None)

    def _versions(self, timeline: Timeline, seq: int) -> _Chain:
        with self._lines(timeline) as read_line:
            return self._read_versions(read_line, timeline, seq)

    def _read_versions(self, read_line: LineReader, timeline: Timeline, seq: int, up_to: int | None = None) -> _Chain:
        """For an event with many revisions, such as a progress report, reading resumes where it last stopped."""
        key, up_to = (seq, up_to is None), up_to or timeline.lines
        held = self._long_chains.pop(key, None)
        line, versions = held if held and held.last_line <= up_to else (0, Versions())
        lines = []
        while 0 < (following := timeline.next_versions[line] if line else seq) <= up_to:
            lines.append(line := following)
        chain = _Chain(line, versions_in(map(read_line, lines), self.summary.session_id, self._masker, versions))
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


def _checksum(read_line: LineReader, line: int) -> str:
    return f"{crc32(read_line(line)) if line else 0:x}"
