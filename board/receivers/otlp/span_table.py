"""Remembers how the spans of recent traces hang together, since a span's ancestors usually arrive after it.

The table holds ids, names and hashes. What the spans said is only in the sessions' logs.
"""

import contextlib
import functools
import sqlite3
from collections.abc import Callable, Collection, Iterable, Set
from pathlib import Path
from typing import Literal

import msgspec

from board.system.files import open_private

Role = Literal["agent", "model", "embedding", "tool", "other"]
Part = Literal["prompt", "thinking", "reply", "failure", "call", "usage", "end"]
"""Which of a span's events is meant."""

Effect = Literal["", "pause", "handoff"]
"""How a span shows that its agent's run ends before the work does."""

NO_TEXT = "-"
"""In place of the hash of a reply whose text was not sent."""

_KEPT_SECONDS = 7 * 24 * 3600
_KEPT_SECONDS_WITHOUT_WORK = 15 * 60
_MOST_EXPIRED_AT_ONCE = 2000
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS traces (trace TEXT PRIMARY KEY, expires REAL, data BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS spans (
    trace TEXT, span TEXT, parent TEXT, prompt TEXT, data BLOB, PRIMARY KEY (trace, span)
);
CREATE INDEX IF NOT EXISTS by_expiry ON traces (expires);
CREATE INDEX IF NOT EXISTS by_parent ON spans (trace, parent);
CREATE INDEX IF NOT EXISTS by_prompt ON spans (trace, prompt) WHERE prompt != '';
"""


class Learned(msgspec.Struct, omit_defaults=True):
    """What other spans have shown about a span, and where its events are."""

    session: str = ""
    parts: list[Part] = []
    has_usage_below: bool = False
    has_same_reply_below: bool = False
    has_prompt_below: bool = False
    has_work_below: bool = False
    """For the first span of a trace: whether it holds requests or calls that belong to no agent's span."""
    effect_below: Effect = ""
    child: str = ""
    """For a tool call, the session of the agent that it ran."""


class Node(msgspec.Struct, omit_defaults=True):
    """A span without its content. A log record about a request counts as a child of the span that it was written in."""

    span: str
    parent: str
    role: Role
    start: float
    end: float
    is_parent_remote: bool | None = None
    is_log: bool = False
    conversation: str = ""
    name: str = ""
    """The agent that the span names."""
    title: str = ""
    """For an agent's span, the span's own name."""
    service: str = ""
    is_nested: bool = False
    """Whether an agent's span itself shows that another agent runs it."""
    outcome: Literal["done", "failed", "unfinished"] = "done"
    prompt: str = ""
    reply: str = ""
    """The hashes of its texts."""
    has_usage: bool = False
    calls_tools: bool = False
    effect: Effect = ""
    learned: Learned = msgspec.field(default_factory=Learned)

    @property
    def is_entry(self) -> bool:
        """Whether the span is the first of its trace in its process."""
        return not self.parent or bool(self.is_parent_remote)


class TraceFacts(msgspec.Struct, omit_defaults=True):
    conversation: str = ""
    """The conversation of the earliest span that names one."""
    named_at: float = 0
    has_work: bool = False


_NODE = msgspec.msgpack.Decoder(Node)
_FACTS = msgspec.msgpack.Decoder(TraceFacts)


class SpanTable:
    """The file is made at the first span, so a board that gets none has none. Methods may raise `sqlite3.Error`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def facts(self, trace: str) -> TraceFacts | None:
        row = self._db().execute("SELECT data FROM traces WHERE trace = ?", (trace,)).fetchone()
        return _FACTS.decode(row[0]) if row else None

    def node(self, trace: str, span: str) -> Node | None:
        return next(iter(self._select("span = ?", trace, span)), None)

    def children(self, trace: str, span: str) -> list[Node]:
        return self._select("parent = ?", trace, span)

    def with_prompt(self, trace: str, prompt: str) -> list[Node]:
        return self._select("prompt = ? AND prompt != ''", trace, prompt)

    def nodes(self, trace: str) -> list[Node]:
        return self._select("1", trace)

    def save(self, trace: str, facts: TraceFacts, nodes: Iterable[Node], now: float) -> None:
        """Takes effect for a restart only at `commit`. Most of an application's traces hold no agent's work."""
        encode, expires = (
            msgspec.msgpack.encode,
            now + (_KEPT_SECONDS if facts.has_work else _KEPT_SECONDS_WITHOUT_WORK),
        )
        self._db().execute("REPLACE INTO traces VALUES (?, ?, ?)", (trace, expires, encode(facts)))
        rows = ((trace, node.span, node.parent, node.prompt, encode(node)) for node in nodes)
        self._db().executemany("REPLACE INTO spans VALUES (?, ?, ?, ?, ?)", rows)

    def commit(self, now: float) -> None:
        query = "SELECT trace FROM traces WHERE expires < ? LIMIT ?"
        self._drop_and_commit(self._db().execute(query, (now, _MOST_EXPIRED_AT_ONCE)).fetchall())

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def start_anew_if_damaged(self, error: sqlite3.Error) -> None:
        """Only the traces that are under way lose by it: their earlier events stay in the rows that they are in."""
        self.close()
        if type(error) is sqlite3.DatabaseError:  # a full or locked file raises a subclass
            with contextlib.suppress(OSError):
                self._delete()

    def wipe(self, session_ids: Set[str], mask: Callable[[str], str] | None) -> None:
        """Deletes the traces of these sessions, masks the names in the others, and leaves no old bytes in the file.

        It reads the whole table, so it is meant for a thread, while the table is closed. Raises only OSError.
        """
        try:
            db = self._db()
            traces, renamed = set(), []
            masked = functools.cache(mask or str)
            for trace, data in db.execute("SELECT trace, data FROM spans"):
                node = _NODE.decode(data)
                names = node.name, node.title, node.service
                if not session_ids.isdisjoint((trace, node.conversation, node.learned.session, node.learned.child)):
                    traces.add((trace,))
                elif (new_names := tuple(map(masked, names))) != names:
                    node.name, node.title, node.service = new_names
                    renamed.append((msgspec.msgpack.encode(node), trace, node.span))
            db.executemany("UPDATE spans SET data = ? WHERE trace = ? AND span = ?", renamed)
            self._drop_and_commit(traces)
            db.execute("VACUUM")
        except (sqlite3.Error, msgspec.DecodeError):
            self.close()
            self._delete()  # as on a full disk, where there is no room for the clean copy
        finally:
            self.close()  # which also removes the write-ahead log

    def _drop_and_commit(self, traces: Collection[tuple[str]]) -> None:
        db = self._db()
        db.executemany("DELETE FROM spans WHERE trace = ?", traces)
        db.executemany("DELETE FROM traces WHERE trace = ?", traces)
        db.commit()

    def _delete(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def _select(self, condition: str, *values: str) -> list[Node]:
        rows = self._db().execute(f"SELECT data FROM spans WHERE trace = ? AND {condition}", values)
        return [_NODE.decode(data) for (data,) in rows]

    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            open(self._path, "ab", opener=open_private).close()  # SQLite would let everyone read a new file
            self._connection = sqlite3.connect(self._path, timeout=0)
            self._connection.executescript(_SCHEMA)
        return self._connection
