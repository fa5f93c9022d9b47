"""Reads a transcript into clean events, or into finished sessions. It writes nothing, so a worker can run it."""

import math
from collections import Counter, defaultdict
from typing import IO, Any, NamedTuple

import msgspec

from board.agents.shared import machine
from board.agents.shared.json_values import UNREAD_TOKENS, unread_token_counts
from board.agents.shared.transcripts import LineParser, NotUnderstood
from board.engine.building import BuildSettings, BuiltSession, SessionBuilder, log_path
from board.engine.change import MERGED, REREAD
from board.model.cleaning import clean
from board.model.event import Event, JSONObject, RawEvent
from board.model.jsontext import NotJSON, decode
from board.model.masking import Masker
from board.model.revision import best_of
from board.receivers.tail.packing import is_packed, unpacked
from board.receivers.tail.reread import reconciled
from board.store.jsonl import FilePosition, next_lines, salvage
from board.system.config import Masking
from board.system.files import FileStamp, stamp_of

_PART_BYTES = 1 << 20
_PACKED_PART_BYTES = 16 << 20  # each part unpacks all that lies before it
_FIRST_PART_BYTES = 128 << 20
_BATCH_BYTES = 512 * 1024
_MOST_REASONS = 20
_FEW_EVENTS = 16
_LOG_BYTES_AN_EVENT = 8192
"""A worker must fold an existing log to extend it, so it does that only up to this many bytes for each new event."""


class ReadOffset(msgspec.Struct, array_like=True):
    """How far a transcript's events are stored. This is the stored form in `state/transcripts.jsonl`."""

    position: FilePosition = msgspec.field(default_factory=FilePosition)
    skipped: dict[str, int] = {}
    """How many lines were passed over, by reason."""
    parser_version: int = 1


class ParserState(NamedTuple):
    """A parser, and how far it has read.

    If the saved state is lost, a new parser replays the file up to the read offset, and emits nothing until then.
    """

    parser: LineParser
    position: FilePosition


class Part(NamedTuple):
    events: list[Event]
    offset: ReadOffset
    state: ParserState | None
    """None where the file is read to its end, and the caller did not ask for the state."""
    is_last: bool


def read_part(
    path: str,
    parser: type[LineParser],
    offset: ReadOffset,
    state: ParserState | None,
    masking: Masking,
    most_bytes: float | None = None,
) -> Part:
    """A file that was cut or replaced is read from its start, which stable ids make harmless."""
    with unpacked(path) as (file, stamp):
        if not _fits(offset.position, path, file, stamp):
            offset, state = ReadOffset(), None
        if (
            state is None
            or state.position.offset > offset.position.offset
            or not _fits(state.position, path, file, stamp)
        ):
            state = ParserState(parser(path), FilePosition())
        reading = _Reading(state.parser, masking.masker(), offset)
        most_bytes = most_bytes or (_PACKED_PART_BYTES if is_packed(path) else _PART_BYTES)
        is_last = reading.read(file, state.position, most_bytes)
    state.position.stamp = stamp if is_last else stamp._replace(size=-1)
    if state.position.offset >= offset.position.offset:
        offset = ReadOffset(msgspec.structs.replace(state.position), dict(reading.skipped))
    return Part(list(reading.events.values()), offset, state, is_last)


def read_from_start(
    path: str, parser: type[LineParser], settings: BuildSettings, is_reread: bool, may_build: bool, wants_state: bool
) -> tuple[Part, list[BuiltSession]]:
    """The sessions that were worth building, and a part that holds the other sessions' events.

    A file that is read again is read whole, because a part of it could undo what a later line has said.
    """
    part = read_part(path, parser, ReadOffset(), None, settings.masking, math.inf if is_reread else _FIRST_PART_BYTES)
    by_session: defaultdict[str, list[Event]] = defaultdict(list)
    for event in part.events:
        by_session[event["session"]].append(event)
    mode, built, rest = REREAD if is_reread else MERGED, [], []
    for place, (session_id, events) in enumerate(by_session.items()):
        # A transcript starts with its own session. Of a subagent it may say no more than that it began and ended.
        is_own = place == 0
        size = (stamp_of(log_path(session_id, settings)) or FileStamp()).size
        is_worth_it = (is_own or len(events) > _FEW_EVENTS) and size <= len(events) * _LOG_BYTES_AN_EVENT
        if not (is_worth_it or (is_own and is_reread)):
            rest += events
            continue
        try:
            builder = SessionBuilder(session_id, settings)
        except OSError:
            rest += events  # the daemon meets the same fault, and reports it
            continue
        if is_own and is_reread:
            events = reconciled(events, builder.log, path)
        if not may_build:
            rest += builder.news_in(events, mode)
        elif session := builder.build(events, mode):
            built.append(session)
    return part._replace(events=rest, state=part.state if wants_state or not part.is_last else None), built


def masked_state(state: bytes, masking: Masking) -> bytes:
    """Takes a ParserState as JSON, and gives it back without its secrets."""
    parser, position = msgspec.json.decode(state)
    return msgspec.json.encode((masking.masker().value(parser), position))


def _fits(position: FilePosition, path: str, file: IO[bytes], now: FileStamp) -> bool:
    if is_packed(path):
        return position.stamp in (now, now._replace(size=-1))
    return position.fits(file, now)


class _Reading:
    """One run of a parser over some lines."""

    def __init__(self, parser: LineParser, masker: Masker, offset: ReadOffset) -> None:
        self._parser = parser
        self._masker = masker
        self._is_local = machine.is_local()
        self._stored_up_to = offset.position.offset
        self.skipped = Counter(offset.skipped)
        self.events: dict[tuple[str, str], Event] = {}

    def read(self, file: IO[bytes], position: FilePosition, most_bytes: float) -> bool:
        """False if it stopped before the end of the file."""
        end = position.offset + most_bytes
        while (start := position.offset) < end:
            is_stored = start < self._stored_up_to
            size = int(min(_BATCH_BYTES, end - start, self._stored_up_to - start if is_stored else math.inf))
            file.seek(start)
            batch, length = next_lines(file, size)
            self._take(batch, is_stored)
            position.advance_over(batch, length)
            if length < size:
                return True
        return False

    def _take(self, batch: list[bytes | None], is_stored: bool) -> None:
        """Takes all the lines through one step before the next, which suits the processor's caches far better."""
        lines: list[tuple[Any, str | None]] = []
        decode_strictly = self._parser.decoder.decode
        for data in batch:
            try:
                lines.append((decode_strictly(data or b""), None))
            except (ValueError, RecursionError):
                lines.append(_decoded(data))
        with unread_token_counts() as unread:
            parsed = [self._parsed(line, problem, unread) for line, problem in lines]
        if is_stored:
            return
        for events, problem in parsed:
            try:
                for raw in events:
                    event = clean(raw if self._is_local else machine.without_process(raw), self._masker)
                    # A call and its result, read together, are stored as one line.
                    key = event["session"], event["id"]
                    self.events[key] = best_of(self.events[key], event) if key in self.events else event
            except Exception as error:
                problem = problem or _unreadable(error)
            if problem:
                self.skipped[problem if problem in self.skipped or len(self.skipped) < _MOST_REASONS else "other"] += 1

    def _parsed(self, line: Any, problem: str | None, unread: list[object]) -> tuple[list[RawEvent], str | None]:
        unread_before = len(unread)
        try:
            events = [] if line is None else list(self._parser.feed(line))
            return events, problem or (f"only in part: {UNREAD_TOKENS}" if len(unread) > unread_before else None)
        except NotUnderstood as unknown:
            return [], problem or self._masker.text(f"unknown {unknown}")
        except Exception as error:  # no line, however strange, may cost its neighbours
            return [], problem or _unreadable(error)


def _decoded(data: bytes | None) -> tuple[JSONObject | None, str | None]:
    """For a line that the parser's decoder refuses: its object, and what was wrong with it, if anything."""
    if data is None:
        return None, "longer than 128 MiB"
    if data.isspace():
        return None, None
    try:
        line = decode(data)
    except NotJSON:
        return salvage(data), "not JSON"
    return (line, None) if type(line) is dict else (None, "not a JSON object")


def _unreadable(error: Exception) -> str:
    return f"of a shape that could not be read ({type(error).__name__})"
