"""One file of the index, which holds the words of some whole sessions and none of their text.

SQLite cannot erase words from such a file for certain. So a revised event's old words stay, and only lose their link
to the event. When a log is deleted or replaced, its whole shard is deleted and the other sessions are indexed again.
Everything here blocks, so it runs in a thread or a worker.
"""

import contextlib
import errno
import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple
from zlib import crc32

import msgspec

from board.model.event import Event
from board.model.masking import Masker
from board.model.revision import next_version, revised
from board.model.words import document
from board.store import seals, shard_connections
from board.store.cache import connect_to_existing, insert_rows
from board.store.jsonl import FilePosition, LogChanged, read_line, reading
from board.store.log_lines import LATEST_TS, Span, read_versions
from board.store.shard_connections import opened_to_read, opened_to_write
from board.system.config import Masking

# A row's id is its millisecond and then a count, so that FTS5 gives the newest matches first without sorting.
_COUNT_BITS = 18
# FTS5 merges the segments of recent writes whatever their sizes. So small writes go to `live_words`, or a few posts
# would have it rewrite a whole import.
_SMALL_WRITE_BYTES = 128 << 10
# `logs.reach` holds an IndexedOffset, and `events.spans` an _EventLines.
_SCHEMA = """
CREATE TABLE settings (made_by TEXT);
CREATE TABLE logs (number INTEGER PRIMARY KEY, session TEXT UNIQUE, reach BLOB);
CREATE TABLE events (id INTEGER PRIMARY KEY, log INTEGER, seq INTEGER, ts REAL, spans BLOB);
CREATE INDEX events_by_seq ON events (log, seq);
CREATE VIRTUAL TABLE words USING fts5(text, content='', columnsize=0, tokenize='ascii');
INSERT INTO words (words, rank) VALUES ('automerge', 16), ('crisismerge', 32), ('hashsize', 16777216);
CREATE VIRTUAL TABLE live_words USING fts5(text, content='', columnsize=0, tokenize='ascii');
INSERT INTO live_words (live_words, rank) VALUES ('automerge', 8);
"""
_NOTE_REACH = "INSERT INTO logs VALUES (?, ?, ?) ON CONFLICT (number) DO UPDATE SET reach = excluded.reach"
_NOT_AN_EVENT = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_decode_lines = msgspec.json.Decoder().decode_lines
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Outdated(Exception):
    """The shard is of another version, or holds a log that has since been replaced."""


class IndexedOffset(msgspec.Struct, array_like=True):
    """How much of a log is indexed."""

    lines: int = 0
    offset: int = 0
    position: FilePosition = msgspec.field(default_factory=FilePosition)
    """The log as it was when it was indexed, by which a replaced log is noticed."""


class IndexBatch(NamedTuple):
    """The new lines of one log that are to be indexed."""

    session_id: str
    path: str
    before: IndexedOffset
    after: IndexedOffset
    own_from: int
    ends: Sequence[int]
    """The end offset of the last indexed line, and then of each new line."""
    seqs: Sequence[int]
    """For each new line, the event that it is a version of, or 0."""
    revised: dict[int, list[Span]]
    """All the lines of each event that a new line revises."""


class Contents(NamedTuple):
    """How far each of a shard's sessions is indexed."""

    offsets: dict[str, IndexedOffset]
    newest: int
    """The millisecond of its latest event."""


class Match(NamedTuple):
    """An event that matches. Matches sort by time, and the same way however the index was built."""

    millisecond: int
    ts: float
    session_id: str
    seq: int
    spans: bytes = b""


_EventLines = tuple[Sequence[Span], int | None]
"""Where an event's lines are, and their checksum if they were clean: checking and masking would not change them."""
_EVENT_LINES = msgspec.msgpack.Decoder(tuple[list[Span], int | None])
_encode_lines: Callable[[_EventLines], bytes] = msgspec.msgpack.Encoder().encode

_Row = tuple[float, int, int, bytes, bytes]
"""An event's time, log, seq, _EventLines and document."""


def millisecond_of(ts: float) -> int:
    return int(min(ts, LATEST_TS) * 1000)


def create(path: Path, made_by: str) -> None:
    path.parent.parent.mkdir(mode=0o700, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    delete(path)
    path.touch(mode=0o600)
    with connect_to_existing(path) as db, db:
        db.executescript(f"BEGIN; {_SCHEMA}")
        db.execute("INSERT INTO settings VALUES (?)", (made_by,))
    seals.seal(path)


def delete(path: Path) -> None:
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    shard_connections.close(path)


def contents(path: Path, made_by: str) -> Contents:
    with opened_to_write(path) as db:  # waits for the worker of a daemon that was just killed
        if db.execute("SELECT made_by FROM settings").fetchall() != [(made_by,)]:
            raise Outdated
        logs = db.execute("SELECT session, reach FROM logs").fetchall()
        try:
            return Contents(
                {session: msgspec.msgpack.decode(data, type=IndexedOffset) for session, data in logs}, _newest(db)
            )
        except (ValueError, TypeError):
            raise Outdated from None


def add(path: Path, batches: list[IndexBatch], masking: Masking) -> Contents:
    """Returns what was added. A log that is being replaced is left out."""
    masker = masking.masker()
    offsets = {}
    rows: list[_Row] = []
    with opened_to_write(path) as db:
        (last_log,) = db.execute("SELECT coalesce(max(number), 0) FROM logs").fetchone()
        for new_log, batch in enumerate(batches, last_log + 1):
            held = db.execute("SELECT number, reach FROM logs WHERE session = ?", (batch.session_id,)).fetchone()
            log, reach = held or (new_log, msgspec.msgpack.encode(IndexedOffset()))
            try:
                rows += _rows(batch, log, masker)
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                    raise  # the log is sound, so the batch must be tried again
                continue
            if reach != msgspec.msgpack.encode(batch.before):
                raise Outdated
            db.execute(_NOTE_REACH, (log, batch.session_id, msgspec.msgpack.encode(batch.after)))
            outdated = [(log, seq) for seq in batch.revised if seq <= batch.before.lines]
            db.executemany("UPDATE events SET log = NULL, spans = NULL WHERE log = ? AND seq = ?", outdated)
            offsets[batch.session_id] = batch.after
        if rows:
            rows.sort()  # FTS5 starts a new segment whenever an id is lower than the last
            times, logs, seqs, spans, texts = zip(*rows, strict=True)
            ids = list(_free_ids(db, times))
            # sqlite3 takes a bytearray as it is, but searches for an adapter for each value of the type bytes.
            insert_rows(db, "events", list(zip(ids, logs, seqs, times, map(bytearray, spans), strict=True)))
            table = "live_words" if sum(map(len, texts)) <= _SMALL_WRITE_BYTES else "words"
            words = zip(ids, map(bytearray, texts), strict=True)
            db.executemany(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", words)
        return Contents(offsets, _newest(db))


def matches(
    path: Path,
    expression: str,
    sessions: Collection[str] | None,
    between: tuple[float, Match],
    limit: int,
    most_a_session: int | None,
    shown_from: Match | None = None,
) -> list[Match]:
    """At least the `limit` newest, if there are that many.

    Matches from `shown_from` on were on earlier pages. They are left out, but count towards `most_a_session`.
    """
    since, before = between
    values: list[object] = [expression, millisecond_of(since) << _COUNT_BITS, before.millisecond + 1 << _COUNT_BITS]
    chosen = ""
    if sessions is not None:
        chosen = "AND +session IN (SELECT value FROM json_each(?4))"
        values.append(msgspec.json.encode(list(sessions)).decode())
    in_each_table = (
        f"""SELECT id >> {_COUNT_BITS}, ts, session, seq, spans, found.rowid
            FROM {table}(?1) AS found CROSS JOIN events ON id = found.rowid CROSS JOIN logs ON number = log
            WHERE found.rowid >= ?2 AND found.rowid < ?3 {chosen}"""
        for table in ("words", "live_words")
    )
    query = f"{' UNION ALL '.join(in_each_table)} ORDER BY 6 DESC"  # by id, so SQLite merges the two without sorting
    found: list[Match] = []
    taken: Counter[str] = Counter()
    with opened_to_read(path) as db, contextlib.closing(db.execute(query, values)) as rows:
        for row in rows:
            millisecond, ts, session_id = row[:3]
            if len(found) >= limit and millisecond != found[-1].millisecond:
                break
            if taken[session_id] != most_a_session and ts >= since and row[:4] < before[:4]:
                taken[session_id] += 1
                if shown_from is None or row[:4] < shown_from[:4]:
                    found.append(Match._make(row[:5]))
    return found


def read_event(file: IO[bytes], match: Match, masker: Masker) -> Event:
    """Lines that were clean when they were indexed, and are still the same, are not checked and masked again."""
    spans, checksum = _EVENT_LINES.decode(match.spans)
    if checksum is not None and checksum == crc32(lines := _lines_at(file, spans)):
        return _as_written(lines, masker)
    return read_versions(file, spans, match.session_id, masker).current


def _rows(batch: IndexBatch, log: int, masker: Masker) -> list[_Row]:
    rows = []
    with reading(batch.path) as (file, stamp):
        if not batch.after.position.fits(file, stamp):
            raise LogChanged
        if not batch.before.position.fits(file, stamp):
            raise Outdated
        own_from = batch.own_from
        for seq, spans, lines in _events_in(batch, file):
            try:
                event = _as_written(lines, masker)
                # Checking and masking our own lines again would double the work.
                is_clean = spans[0][0] >= own_from and type(event["ts"]) in (float, int)
                text = document(event) if is_clean else b""
            except _NOT_AN_EVENT:
                event, is_clean = {}, False
            if not is_clean:
                as_written, event = event, read_versions(file, spans, batch.session_id, masker).current
                is_clean, text = _is_same(event, as_written), document(event)
            if not event.get("removed"):
                rows.append((event["ts"], log, seq, _encode_lines((spans, crc32(lines) if is_clean else None)), text))
    return rows


def _events_in(batch: IndexBatch, file: IO[bytes]) -> Iterator[tuple[int, Sequence[Span], bytes]]:
    """Each event's seq, spans and lines. The events that have a single line are read in one piece."""
    new = zip(batch.seqs, pairwise(batch.ends), strict=True)
    single = [(seq, span) for seq, span in new if seq and seq not in batch.revised]
    first = batch.ends[0]
    data = read_line(file, first, single[-1][1][1] - first) if single else b""
    for seq, (start, end) in single:
        yield seq, [(start, end)], data[start - first : end - first]
    for seq, spans in batch.revised.items():
        yield seq, spans, _lines_at(file, spans)


def _lines_at(file: IO[bytes], spans: Sequence[Span]) -> bytes:
    return b"".join([read_line(file, start, end - start) for start, end in spans])


def _as_written(lines: bytes, masker: Masker) -> Event:
    """The event, with its lines taken as they are."""
    event: Event
    event, *revisions = _decode_lines(lines)
    for line in revisions:
        event = revised(event, next_version(line, event, masker))
    return event


def _is_same(event: Event, other: Event) -> bool:
    """As JSON too, where `1`, `1.0` and `true` differ."""
    return event == other and _sorted_json(event) == _sorted_json(other)


def _free_ids(db: sqlite3.Connection, times: Sequence[float]) -> Iterator[int]:
    """Rising, and never one that was used before: a revised event's old words still point to its old id."""
    row_id = -1
    next_taken: float = -1  # no stored id lies between the last one given and this
    for ts in times:
        row_id = max(row_id + 1, millisecond_of(ts) << _COUNT_BITS)
        while row_id % (1 << _COUNT_BITS) == 0 and row_id + (1 << _COUNT_BITS) > next_taken:
            (lowest,) = db.execute("SELECT min(id) FROM events WHERE id >= ?", (row_id,)).fetchone()
            next_taken = math.inf if lowest is None else lowest
            if next_taken < row_id + (1 << _COUNT_BITS):
                query = "SELECT max(id) FROM events WHERE id < ?"
                row_id = db.execute(query, (row_id + (1 << _COUNT_BITS),)).fetchone()[0] + 1
        yield row_id


def _newest(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT max(id) FROM events").fetchone()[0] or 0) >> _COUNT_BITS
