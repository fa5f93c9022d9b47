"""Stores new log lines, and keeps `events`, which search reads, as those lines leave each event."""

import hashlib
from collections.abc import Iterable, Sequence

from board.model.event import Event
from board.model.event_ids import line_named_by
from board.model.jsontext import decode, encode
from board.model.masking import Masker
from board.model.revision import first_version, next_version, revised
from board.team.connecting import Connection, copy_rows
from board.team.session_columns import not_ahead
from board.team.words import words_of

# LIMIT keeps PostgreSQL to one look-up for each event. It might otherwise scan a long session for a join.
_EARLIER_EVENTS = """
WITH named AS (
    SELECT id_hash, seq FROM lines WHERE session = %(key)s AND id_hash = ANY(%(hashes)s::bigint[])
    UNION ALL SELECT NULL, unnest(%(seqs)s::integer[])
)
SELECT id_hash, seq, has_no_id, data FROM named, LATERAL (
    SELECT id_hash IS NULL AS has_no_id, coalesce(revised, data) AS data FROM events JOIN lines USING (session)
    WHERE session = %(key)s AND events.seq = named.seq AND line = named.seq LIMIT 1
) event
"""


class NewLines:
    """The lines of one transaction, of any number of sessions."""

    def __init__(self, connection: Connection, masker: Masker, now: float) -> None:
        self._connection = connection
        self._masker = masker
        self._now = now
        self._lines: list[tuple[int, int | None, int, int | None, bytes]] = []
        self._events: list[tuple[int, float, int, bytes | None, bytes | None]] = []

    def add(self, key: int, first_line: int, lines: Sequence[Event | None]) -> None:
        revisions = _Revisions(self._masker)
        if first_line > 1:
            revisions.read_earlier(self._connection, key, first_line, filter(None, lines))
        for number, line in enumerate(lines, first_line):
            seq, id_hash = revisions.apply(number, line) if line else (None, None)
            self._lines.append((key, id_hash, number, seq, encode(line) if seq else b""))
        if outdated := [seq for seq in revisions.changed if seq < first_line]:
            self._connection.execute("DELETE FROM events WHERE session = %s AND seq = ANY(%s)", [key, outdated])
        for seq, event in revisions.changed.items():
            words = None if event.get("removed") else words_of(event)
            is_its_line = seq >= first_line and event is lines[seq - first_line]
            ts = not_ahead(event["ts"], self._now)
            self._events.append((key, ts, seq, words, None if is_its_line else encode(event)))

    def write(self) -> None:
        # UTF-8 in bytes has the same binary form as text, so it need not be decoded only to be encoded again.
        copy_rows(self._connection, "lines", ["int8", "int8", "int4", "int4", "bytea"], self._lines)
        copy_rows(self._connection, "events", ["int8", "float8", "int4", "bytea", "bytea"], self._events)


class _Revisions:
    """Matches lines to events by the rules of `store/fold.py`. It reads only the events that the new lines name,
    where a fold would read the session's whole log."""

    def __init__(self, masker: Masker) -> None:
        self.changed: dict[int, Event] = {}
        self._masker = masker
        self._earlier: dict[int, Event] = {}
        self._seqs: dict[int, int] = {}
        """By the hash of an id."""
        self._without_id: set[int] = set()

    def read_earlier(self, connection: Connection, key: int, first_line: int, lines: Iterable[Event]) -> None:
        with_id = [line for line in lines if "id" in line]
        if not with_id:
            return
        hashes = list({_hash(one) for line in with_id for one in (line["id"], _source_id(line)) if one})
        seqs = [seq for seq in map(line_named_by, with_id) if seq and seq < first_line]
        values = {"key": key, "hashes": hashes, "seqs": seqs}
        for id_hash, seq, has_no_id, data in connection.execute(_EARLIER_EVENTS, values):
            self._earlier[seq] = decode(data.encode())
            if id_hash is not None:
                self._seqs[id_hash] = seq
            if has_no_id:
                self._without_id.add(seq)

    def apply(self, number: int, line: Event) -> tuple[int | None, int | None]:
        """Returns the seq of the line's event, and the hash of the id that names it from this line on."""
        id_hash = _hash(line["id"]) if "id" in line else None
        seq = None if id_hash is None else self._seqs.get(id_hash) or self._named_by_line(line)
        if seq is not None:
            old = self._current(seq)
            self.changed[seq] = revised(old, next_version(line, old, self._masker))
            source_id = _source_id(line)
            id_hash = _hash(source_id) if source_id and _hash(source_id) not in self._seqs else None
        elif "ts" in line:
            seq = number
            is_whole = "kind" in line and "summary" in line and "unset" not in line.get("facts", ())
            self.changed[seq] = line if is_whole else first_version(line, 0, self._masker)
            if id_hash is None:
                self._without_id.add(seq)
        else:
            return None, None
        if id_hash is not None:
            self._seqs[id_hash] = seq
        return seq, id_hash

    def _current(self, seq: int) -> Event:
        return self.changed.get(seq) or self._earlier[seq]

    def _named_by_line(self, line: Event) -> int | None:
        seq = line_named_by(line)
        return seq if seq in self._without_id and self._current(seq)["ts"] == line.get("ts") else None


def _source_id(line: Event) -> str | None:
    return line["facts"].get("sourceId") if "facts" in line else None


def _hash(event_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(event_id.encode(), digest_size=8).digest(), signed=True)
