"""The homes that send: when each was heard from, its counter, and the list of what is held of it."""

from board.model.forwarding import HOLDINGS_A_PAGE, SILENT_AFTER, VERSION, Held, Holdings
from board.model.receiving import Origin
from board.team import settings
from board.team.announcing import announce_sessions
from board.team.connecting import Connection

HELD_COLUMNS = "id_at_home, coalesce(generation, ''), lines, summary_checksum, requests_checksum, is_unwanted"
"""The fields of a `Held`, from `holdings`."""

_NOTE_BATCH = """
INSERT INTO senders VALUES (%s, %s, %s, %s, %s, clock_timestamp())
ON CONFLICT (owner, home) DO UPDATE SET host = excluded.host, heard_at = excluded.heard_at,
    counter = senders.counter + excluded.counter, session_count = senders.session_count + excluded.session_count
RETURNING counter, is_silent
"""
# A sender whose row is locked is being heard from.
_FALL_SILENT = f"""
UPDATE senders SET is_silent = true WHERE (owner, home) IN (
    SELECT owner, home FROM senders WHERE NOT is_silent AND heard_at < now() - interval '{SILENT_AFTER} seconds'
    FOR UPDATE SKIP LOCKED
) RETURNING owner, home
"""
_LIVE = "SELECT id FROM sessions WHERE (owner, home) = (%s, %s) AND status IN ('waiting', 'working', 'idle')"
_PAGE = f"""
SELECT {HELD_COLUMNS} FROM holdings WHERE (owner, home) = (%s, %s) AND id_at_home > %s ORDER BY id_at_home LIMIT %s
"""


def note_batch(connection: Connection, origin: Origin, counter_step: int, growth: int) -> int:
    """Returns the new counter. It comes last in a transaction, since all of a sender's batches lock this one row."""
    [(counter, was_silent)] = connection.execute(_NOTE_BATCH, [*origin, counter_step, growth])
    if was_silent:
        connection.execute("UPDATE senders SET is_silent = false WHERE (owner, home) = (%s, %s)", origin[:2])
        _announce_live(connection, origin.owner, origin.home)
    return int(counter)


def note_removal(connection: Connection, owner: str, home: str, growth: int) -> None:
    """The change of the counter makes the sender ask again what is held."""
    connection.execute(
        "UPDATE senders SET counter = counter + 1, session_count = session_count + %s WHERE (owner, home) = (%s, %s)",
        [growth, owner, home],
    )


def mark_silent(connection: Connection) -> None:
    with connection.transaction():
        for owner, home in connection.execute(_FALL_SILENT).fetchall():
            _announce_live(connection, owner, home)


def _announce_live(connection: Connection, owner: str, home: str) -> None:
    announce_sessions(connection, [session_id for (session_id,) in connection.execute(_LIVE, [owner, home])])


def holdings(connection: Connection, owner: str, home: str, after: str, now: float) -> Holdings:
    home, after = home.replace("\0", " "), after.replace("\0", " ")
    counter = connection.execute("SELECT counter FROM senders WHERE (owner, home) = (%s, %s)", [owner, home]).fetchone()
    held = [Held(*row) for row in connection.execute(_PAGE, [owner, home, after, HOLDINGS_A_PAGE])]
    following = held[-1].session if len(held) == HOLDINGS_A_PAGE else None
    keeps_since = settings.read(connection).keeps_since(now)
    return Holdings(VERSION, owner, counter[0] if counter else 0, held, following, keeps_since)
