"""A team's tokens, kept as hashes. No server remembers one, so a revocation holds everywhere from its commit on.

A token's name is its member's. A member can have several tokens, such as one to post and one to read.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from board.model.receiving import YOU
from board.store.tokens import BROWSER, OWNER, TokenError, check_name, hash_of, new_secret
from board.team.announcing import announce_revocation
from board.team.connecting import Connection, Lock

SCOPES = ("post", "read", "admin")

_HASH_DIGITS_IN_ID = 8
_SELECT = "SELECT hash, name, scopes, extract(epoch FROM created)::float8 FROM tokens"


class Revoked(Exception):
    """The token was revoked while its request was under way."""


class Token(NamedTuple):
    hash: str
    name: str
    scopes: list[str]
    created: float

    @property
    def id(self) -> str:
        """Tells it from the member's other tokens."""
        return f"{self.name}:{self.hash[:_HASH_DIGITS_IN_ID]}"


def find(connection: Connection, secret: str) -> Token | None:
    row = connection.execute(f"{_SELECT} WHERE hash = %s", [hash_of(secret)]).fetchone()
    return None if row is None else Token(*row)


def listed(connection: Connection) -> list[Token]:
    return [Token(*row) for row in connection.execute(f"{_SELECT} ORDER BY lower(name), created")]


def create(connection: Connection, name: str, scopes: Collection[str]) -> str:
    """Returns the secret. Raises TokenError."""
    check_name(name)
    if not scopes or not set(scopes) <= set(SCOPES):
        raise TokenError(f"a token has one or more of the scopes {', '.join(SCOPES)}")
    if own := _lookalike(name, (YOU, OWNER, BROWSER)):
        raise TokenError(f"the name {name} could pass for {own}, which is the board's own: choose another")
    secret = new_secret()
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", [Lock.TOKENS])
        members = {
            member for (member,) in connection.execute("SELECT name FROM tokens UNION SELECT owner FROM senders")
        }
        if other := _lookalike(name, members - {name}):
            raise TokenError(f"the name {name} could pass for the member {other}: spell it {other}, or choose another")
        chosen = [scope for scope in SCOPES if scope in scopes]
        connection.execute("INSERT INTO tokens VALUES (%s, %s, %s)", [hash_of(secret), name, chosen])
    return secret


def revoke(connection: Connection, name_or_id: str) -> int:
    """Revokes one token, or all of a member's, with the sign-ins that were made with them. Returns how many."""
    with connection.transaction():
        hashes = [token.hash for token in listed(connection) if name_or_id in (token.name, token.id)]
        announce_revocation(connection)
        return connection.execute("DELETE FROM tokens WHERE hash = ANY(%s)", [hashes]).rowcount


def hold(connection: Connection, token: Token) -> None:
    """Makes `wait_for_writes` wait for this transaction. Raises Revoked."""
    connection.execute("SELECT pg_advisory_xact_lock_shared(%s, hashtext(%s))", [Lock.MEMBER, token.name])
    if not connection.execute("SELECT FROM tokens WHERE hash = %s", [token.hash]).rowcount:
        raise Revoked("the token is revoked")


def wait_for_writes(connection: Connection, name: str) -> None:
    """After a revocation, a batch that was already being stored can still commit until this returns."""
    connection.execute("SELECT pg_advisory_xact_lock(%s, hashtext(%s))", [Lock.MEMBER, name])


def _lookalike(name: str, others: Collection[str]) -> str | None:
    shapes = _shapes(name)
    return next((other for other in others if not shapes.isdisjoint(_shapes(other))), None)


def _shapes(name: str) -> set[str]:
    """What a reader could take the name for. A capital I is either an i or an l."""
    name = re.sub(r"[._-]+", "-", name).rstrip("-")
    readings = (name.lower(), name.replace("I", "l").lower())
    return {one.replace("0", "o").replace("1", "l").replace("rn", "m").replace("vv", "w") for one in readings}
