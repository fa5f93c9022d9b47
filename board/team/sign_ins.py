"""Browsers' sign-ins, kept as hashes in the database. Each works on every server, and ends with its token."""

from collections.abc import Collection

from board.engine.access import SIGN_IN_SECONDS
from board.store.tokens import hash_of, new_secret
from board.team.announcing import announce_revocation
from board.team.connecting import Connection

MAX_FOR_A_TOKEN = 1000
"""Past this many, a new sign-in ends the oldest, so that a script which signs in at each run cannot fill the table."""

# The lock makes a revocation that is under way leave no row, where the foreign key would raise an error.
_ADD = """
INSERT INTO sign_ins SELECT %s, hash, now() + make_interval(secs => %s) FROM tokens WHERE hash = %s FOR KEY SHARE
"""
_DROP_OLDEST = """
DELETE FROM sign_ins WHERE hash IN (SELECT hash FROM sign_ins WHERE token = %s ORDER BY expires DESC OFFSET %s)
"""
_STILL_VALID = """
SELECT hash FROM tokens WHERE hash = ANY(%(hashes)s)
UNION ALL SELECT hash FROM sign_ins WHERE hash = ANY(%(hashes)s) AND expires > now()
"""


def add(connection: Connection, token_hash: str) -> str | None:
    """The new sign-in's secret. None if the token has been revoked."""
    secret = new_secret()
    if not connection.execute(_ADD, [hash_of(secret), SIGN_IN_SECONDS, token_hash]).rowcount:
        return None
    connection.execute(_DROP_OLDEST, [token_hash, MAX_FOR_A_TOKEN])
    return secret


def is_valid(connection: Connection, secret: str) -> bool:
    found = connection.execute("SELECT FROM sign_ins WHERE hash = %s AND expires > now()", [hash_of(secret)])
    return found.rowcount > 0


def end(connection: Connection, secret: str) -> None:
    with connection.transaction():
        if connection.execute("DELETE FROM sign_ins WHERE hash = %s", [hash_of(secret)]).rowcount:
            announce_revocation(connection)


def ended_among(connection: Connection, hashes: Collection[str]) -> set[str]:
    """The hashes that belong to no token, and to no sign-in that still holds."""
    return set(hashes) - {valid for (valid,) in connection.execute(_STILL_VALID, {"hashes": list(hashes)})}
