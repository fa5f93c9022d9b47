"""Tells which sessions of one database have changed, at a cost that does not grow with their number.

While the files stand still, a look costs two `stat` calls. When they move, a glance asks for the rows past the last
ids and compares the latest few sessions. What that cannot see, such as a new title on an old session, is left to a
sweep of all sessions, which is rationed by what it costs.
"""

import hashlib
import math
import os
import time
from collections.abc import Collection
from typing import NamedTuple

from board.agents.hermes.database import Database, Unreadable, visit
from board.agents.hermes.messages import moment
from board.system.files import FileStamp, stamp_of

_READ_FROM_PARENT = ("id", "cwd", "end_reason")
_MOST_RECENT = 16
_SETTLING_SECONDS = 0.5  # a commit shows only some time after its bytes are written
_RETRY_SECONDS = {True: 0.5, False: 30.0}
# The pause between sweeps, in multiples of what one costs: after a change that a glance did not find, and otherwise.
_PAUSE_UNEXPLAINED, _PAUSE_EXPLAINED = 20, 2000
_LONGEST_PAUSE_SECONDS = 60


class Fingerprint(NamedTuple):
    digest: str
    """Changes whenever the session does."""
    active_at: float


class _Sight(NamedTuple):
    marks: dict[str, Fingerprint]
    last_ids: tuple[int, int]
    schema_version: int | None


class ChangeDetector:
    def __init__(self, path: str) -> None:
        self.path = path
        self.marks: dict[str, Fingerprint] = {}
        """As last seen, also while the database cannot be read."""
        self.failure: Unreadable | None = None
        self.schema_version: int | None = None
        self._real_path = os.path.realpath(path)
        self._stamps: tuple[FileStamp | None, FileStamp | None] = (None, None)
        self._last_ids = (0, 0)
        self._recent: list[str] = []
        self._settled_at = self._swept_at = self._sweep_cost = 0.0
        self._sweep_at = math.inf

    @property
    def exists(self) -> bool:
        return self._stamps[0] is not None

    def is_due(self) -> bool:
        now = time.monotonic()
        return now >= self._sweep_at or now < self._settled_at or self._stamps != self._stamps_now()

    def look(self) -> set[str]:
        """The sessions that are new, changed or gone. It blocks, so call it from a thread."""
        self._real_path = os.path.realpath(self.path)
        former, self._stamps = self._stamps, self._stamps_now()
        now, file = time.monotonic(), self._stamps[0]
        is_same_file = former[0] and file and former[0].inode == file.inode
        if self._stamps != former:
            self._settled_at = now + _SETTLING_SECONDS
        try:
            if file is None and not self.marks:
                self.failure, self._sweep_at = None, math.inf
                return set()
            if is_same_file and not self.failure and now < self._sweep_at:
                return self._glance(has_moved=self._stamps != former)
            return self._sweep()
        except Unreadable as failure:
            self.failure, self._sweep_at = failure, now + _RETRY_SECONDS[failure.is_passing]
            return set()

    def _stamps_now(self) -> tuple[FileStamp | None, FileStamp | None]:
        return stamp_of(self.path), stamp_of(self._real_path + "-wal")

    def _glance(self, has_moved: bool) -> set[str]:
        sight = visit(self.path, lambda database: _see(database, self._recent, self._last_ids))
        changed = self._note(sight)
        self.marks.update(sight.marks)
        if changed or has_moved:
            pause = self._sweep_cost * (_PAUSE_EXPLAINED if changed else _PAUSE_UNEXPLAINED)
            self._sweep_at = min(self._sweep_at, self._swept_at + min(pause, _LONGEST_PAUSE_SECONDS))
        return changed

    def _sweep(self) -> set[str]:
        started = time.thread_time()
        sight = visit(self.path, _see)
        changed = self._note(sight) | (self.marks.keys() - sight.marks.keys())
        self.marks, self.failure = sight.marks, None
        self._swept_at, self._sweep_cost, self._sweep_at = time.monotonic(), time.thread_time() - started, math.inf
        return changed

    def _note(self, sight: _Sight) -> set[str]:
        changed = [session for session, mark in sight.marks.items() if self.marks.get(session) != mark]
        changed.sort(key=lambda session: sight.marks[session].active_at, reverse=True)
        self._recent = list(dict.fromkeys([*changed[:_MOST_RECENT], *self._recent]))[:_MOST_RECENT]
        self._last_ids, self.schema_version = sight.last_ids, sight.schema_version
        return set(changed)


def _grown(database: Database, last_ids: tuple[int, int]) -> set[str]:
    query = "SELECT id FROM sessions WHERE rowid > ? UNION ALL SELECT session_id FROM messages WHERE rowid > ?"
    return {session for (session,) in database.execute(query, last_ids)}


def _see(database: Database, recent: Collection[str] = (), since: tuple[int, int] | None = None) -> _Sight:
    """Every session, or else the recent ones and those with a row past the ids in `since`."""
    query = _marks_query(database)
    if since is None:
        rows = database.execute(query).fetchall()
    else:
        only = {*recent, *_grown(database, since)}
        rows = [row for session in only for row in database.execute(f"{query} WHERE s.id = ?", (session,))]
    marks = {
        row[0]: Fingerprint(
            hashlib.blake2b(repr(row).encode(), digest_size=8).hexdigest(), moment(row[1]) or moment(row[2]) or 0
        )
        for row in rows
        if type(row[0]) is str
    }
    last = "SELECT (SELECT max(rowid) FROM sessions), (SELECT max(rowid) FROM messages)"
    session_id, message_id = database.execute(last).fetchone()
    return _Sight(marks, (session_id or 0, message_id or 0), database.schema_version())


def _marks_query(database: Database) -> str:
    """Hermes never edits a message's text in place, so an index can answer for all of a session's messages."""
    own = database.wanted("sessions")
    parts = [
        "s.id",
        "(SELECT max(timestamp) FROM messages WHERE session_id = s.id)",
        "s.started_at" if "started_at" in own else "NULL",
        "(SELECT count(*) || ' ' || total(rowid) || ' ' || total(timestamp) FROM messages"
        f" WHERE session_id = s.id AND {database.is_active})",
        *(f"s.{name}" for name in own),
    ]
    if "parent_session_id" in own:
        inherited = " || ".join(f"quote({name})" for name in own if name in _READ_FROM_PARENT)
        parts += [
            f"(SELECT {inherited} FROM sessions WHERE id = s.parent_session_id)",
            "(SELECT count(*) FROM sessions child WHERE parent_session_id = s.id"
            " AND EXISTS (SELECT 1 FROM messages WHERE session_id = child.id))",
        ]
    if {"session_id", "input_tokens", "output_tokens"} <= database.columns["session_model_usage"]:
        parts.append("(SELECT total(input_tokens + output_tokens) FROM session_model_usage WHERE session_id = s.id)")
    return f"SELECT {', '.join(parts)} FROM sessions s"
