"""Tells every server what has changed. PostgreSQL delivers a notification when its transaction commits."""

from collections.abc import Collection

from board.team.connecting import Connection

SESSIONS_CHANNEL = "board_sessions"
"""Each payload is session ids with spaces between them."""
TOKENS_CHANNEL = "board_tokens"
"""A token was revoked, or a sign-in ended. There is no payload."""

# A payload holds 8,000 bytes. UNION ends the search where parents form a loop.
_WITH_ANCESTORS = """
WITH RECURSIVE changed (id) AS (
    SELECT unnest(%s::text[]) COLLATE "C"
    UNION SELECT (SELECT parent FROM sessions WHERE id = changed.id) FROM changed
)
SELECT pg_notify(%s, string_agg(id, ' '))
FROM (SELECT id, row_number() OVER () / 250 AS part FROM changed WHERE id IS NOT NULL) numbered GROUP BY part
"""


def announce_sessions(connection: Connection, session_ids: Collection[str]) -> None:
    """Also announces their ancestors."""
    if session_ids:
        connection.execute(_WITH_ANCESTORS, [list(session_ids), SESSIONS_CHANNEL])


def announce_revocation(connection: Connection) -> None:
    connection.execute(f"NOTIFY {TOKENS_CHANNEL}")
