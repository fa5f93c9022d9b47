"""Deletes what an admin removes, and what has expired. Each transaction is short, so batches are stored meanwhile."""

from board.store.tokens import TokenError, check_name
from board.system.config import Masking
from board.team import senders, settings, tokens
from board.team.connecting import Connection, Lock
from board.team.session_columns import decode_summary
from board.team.storing import release
from board.team.writing import Writer

_AT_ONCE = 50
_LOCK = "SELECT id, key FROM holdings WHERE id = ANY(%s) ORDER BY id FOR UPDATE"
_SET_UNWANTED = """
UPDATE holdings SET (generation, lines, summary_checksum, requests_checksum, is_unwanted) = (NULL, 0, '', '', true)
WHERE id = ANY(%s)
"""
_OLDEST_BY_SENDER = """
SELECT owner, home, array_agg(id)
FROM (SELECT owner, home, id FROM sessions WHERE last_active < %s ORDER BY last_active LIMIT %s) oldest
GROUP BY owner, home
"""


def remove_member(connection: Connection, name: str) -> int:
    """Revokes the member's tokens and deletes their sessions, which are never taken again. Returns how many.

    Raises TokenError for an unknown name. If it is cut short, a second call finishes the work.
    """
    check_name(name)
    had_tokens = tokens.revoke(connection, name)
    tokens.wait_for_writes(connection, name)
    homes = [home for (home,) in connection.execute("SELECT home FROM senders WHERE owner = %s", [name])]
    if not (had_tokens or homes):
        raise TokenError(f"no member is named {name}: `board team tokens` names those who have a token")
    removed = 0
    for home in homes:
        some = "SELECT id FROM holdings WHERE (owner, home) = (%s, %s) LIMIT %s"
        while ids := [session_id for (session_id,) in connection.execute(some, [name, home, _AT_ONCE])]:
            with connection.transaction():
                keys = [key for _, key in connection.execute(_LOCK, [ids])]
                removed += _delete(connection, name, home, ids, keys, unwanted=ids)
    connection.execute("DELETE FROM allowances WHERE owner = %s", [name])
    connection.execute("DELETE FROM senders WHERE owner = %s AND session_count = 0", [name])
    return removed


def expire_some(connection: Connection, now: float) -> bool:
    """Deletes a few sessions that are past the retention. False if there are none, or another server is at it."""
    keeps_since = settings.read(connection).keeps_since(now)
    if keeps_since is None:
        return False
    expired = connection.execute(_OLDEST_BY_SENDER, [keeps_since, _AT_ONCE]).fetchall()
    for owner, home, ids in expired:
        with connection.transaction():
            [(is_mine,)] = connection.execute("SELECT pg_try_advisory_xact_lock(%s, 0)", [Lock.RETENTION])
            if not is_mine:
                return False
            connection.execute(_LOCK, [ids])
            # A batch may have brought new activity before the lock was taken.
            query = "SELECT id, key, summary FROM sessions WHERE id = ANY(%s) AND last_active < %s"
            rows = connection.execute(query, [ids, keeps_since]).fetchall()
            # A sender whose clock runs ahead would take these for recent, and send them again.
            ahead = [session_id for session_id, _, text in rows if decode_summary(text).last_active >= keeps_since]
            _delete(connection, owner, home, [row[0] for row in rows], [row[1] for row in rows], unwanted=ahead)
    return bool(expired)


def _delete(connection: Connection, owner: str, home: str, ids: list[str], keys: list[int], unwanted: list[str]) -> int:
    connection.execute(_SET_UNWANTED, [unwanted])
    release(connection, ids)
    writer = Writer(connection, keys, Masking().masker(), 0)
    for key in keys:
        writer.delete(key)
    writer.finish()
    senders.note_removal(connection, owner, home, writer.growth)
    return -writer.growth
