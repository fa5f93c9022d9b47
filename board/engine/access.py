"""Identifies a request's caller from its token or cookie, and signs browsers in.

Another program can take the port while the daemon is down, and collect the credentials that are sent there. So the
keys of the commands and the hook, and a browser's admin rights, last only until this daemon stops.
"""

import secrets
import time
from typing import Literal, NamedTuple

from board.store.tokens import BROWSER, OWNER, SCOPES, Token, Tokens, hash_of, new_secret
from board.system.home import Home
from board.system.lock import Keys

Need = Literal["nothing", "post", "read", "mark", "run", "admin"]
"""What a route asks of its caller: a scope, or `mark` for the owner's small changes, such as a title."""

LINK_SECONDS = 120
SIGN_IN_SECONDS = 30 * 24 * 60 * 60

_OPEN = frozenset({"post", "read", "mark"})
# Driving an agent gives shell access, so it needs a token with the `run` scope. Even an admin lacks that scope.
_ADMIN = frozenset({*SCOPES, "mark"}) - {"run"}


class Caller(NamedTuple):
    """Who sent a request, and what they may do."""

    name: str | None
    """The token's name, `owner` for this home's commands and hook, `browser`, or None with no credential."""
    scopes: frozenset[str]
    token_hash: str | None = None
    """The hash of a stored token, by which a revocation is noticed. None for any other credential."""

    def may(self, need: Need) -> bool:
        return need in self.scopes or need == "nothing"


THE_OWNER = Caller(OWNER, _ADMIN)
NOBODY = Caller(None, frozenset())
LOCAL_USER = Caller(None, _OPEN)


class SignIn(NamedTuple):
    """The credentials of a browser that has just signed in."""

    key: str
    """The page keeps this key in local storage, which no other port can read, and sends it in a header."""
    cookie: str | None
    """A read-only credential, which is made only if reading the board needs a token."""


class Access:
    """The tokens, this run's own keys, and the sign-in links that are still open."""

    def __init__(self, home: Home) -> None:
        self.tokens = Tokens(home.state)
        self.keys = Keys(hook=new_secret(), seal=new_secret(), commands=new_secret())
        self._own = {
            hash_of(self.keys.commands): THE_OWNER,
            hash_of(self.keys.hook): Caller(OWNER, frozenset({"post"})),
        }
        self._links: dict[str, float] = {}
        self._signed_in_this_run: set[str] = set()

    def bearer(self, secret: str, anonymous: Caller) -> Caller | None:
        """None for a secret that is unknown or revoked. A valid secret adds to what `anonymous` may do."""
        token_hash = hash_of(secret)
        if token_hash in self._own:
            return self._own[token_hash]
        token = self.tokens.find(token_hash)
        if token is None:
            return None
        is_admin = "admin" in token.scopes or token_hash in self._signed_in_this_run
        return Caller(token.name, (_ADMIN if is_admin else anonymous.scopes).union(token.scopes), token_hash)

    def cookie(self, secret: str) -> Caller | None:
        token_hash = hash_of(secret)
        token = self.tokens.find(token_hash)
        return Caller(BROWSER, frozenset({"read"}), token_hash) if token and token.name == BROWSER else None

    def is_revoked(self, caller: Caller) -> bool:
        return caller.token_hash is not None and self.tokens.find(caller.token_hash) is None

    def new_link_code(self) -> str:
        now = time.time()
        code = secrets.token_urlsafe(24)
        self._links = {key: until for key, until in self._links.items() if until > now}
        self._links[hash_of(code)] = now + LINK_SECONDS
        return code

    def sign_in(self, code: str, *, with_cookie: bool) -> SignIn | None:
        """None for a code that is unknown, used or too old."""
        now = round(time.time())
        if self._links.pop(hash_of(code), 0) <= now:
            return None
        credentials = SignIn(new_secret(), new_secret() if with_cookie else None)
        stored = {hash_of(credentials.key): Token(BROWSER, ("read", "mark"), now, now + SIGN_IN_SECONDS)}
        if credentials.cookie:
            stored[hash_of(credentials.cookie)] = Token(BROWSER, ("read",), now, now + SIGN_IN_SECONDS)
        self.tokens.add(stored)
        self._signed_in_this_run.add(hash_of(credentials.key))
        return credentials
