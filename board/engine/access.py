"""Identifies a request's caller from its token or cookie, and signs browsers in.

Another program can take the port while the daemon is down, and collect the credentials that are sent there. So the
keys of the commands and the hook, and a browser's admin rights, last only until this daemon stops. The owner accepts
that risk for a browser that is remembered.
"""

import secrets
import time
from typing import Literal, NamedTuple

from msgspec.structs import replace

from board.store.tokens import BROWSER, OWNER, SCOPES, Token, Tokens, hash_of, new_secret, sign_in_name
from board.system.home import Home
from board.system.lock import Keys

Need = Literal["nothing", "post", "read", "mark", "run", "admin"]
"""What a route asks of its caller: a scope, or `mark` for the owner's small changes, such as a title."""

LINK_SECONDS = 120
PUBLIC_LINK_SECONDS = 600
"""A link for another device lasts long enough to fetch that device."""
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


class _Link(NamedTuple):
    maker: Caller
    is_remembered: bool
    expires: float


class Access:
    """The tokens, this run's own keys, and the sign-in links that are still open."""

    def __init__(self, home: Home) -> None:
        self.tokens = Tokens(home.state)
        self.keys = Keys(hook=new_secret(), seal=new_secret(), commands=new_secret())
        self._own = {
            hash_of(self.keys.commands): THE_OWNER,
            hash_of(self.keys.hook): Caller(OWNER, frozenset({"post"})),
        }
        self._links: dict[str, _Link] = {}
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

    def new_link_code(self, maker: Caller = THE_OWNER, *, remember: bool = False, seconds: int = LINK_SECONDS) -> str:
        now = time.time()
        code = secrets.token_urlsafe(24)
        self._links = {key: link for key, link in self._links.items() if link.expires > now}
        self._links[hash_of(code)] = _Link(maker, remember, now + seconds)
        return code

    def sign_in(self, code: str, *, with_cookie: bool, device: str | None = None, old_key: str = "") -> SignIn | None:
        """None for a code that is unknown, used or too old, or whose maker is revoked.

        `old_key` is the key that the browser has so far. The new sign-in replaces that one.
        """
        link = self._links.pop(hash_of(code), None)
        if link is None or link.expires <= time.time():
            return None
        key = self._new_key(link, device, self.tokens.find(hash_of(old_key)))
        credentials = SignIn(new_secret(), new_secret() if with_cookie else None)
        stored = {hash_of(credentials.key): key}
        if credentials.cookie:
            stored[hash_of(credentials.cookie)] = replace(key, scopes=("read",))
        if not self.tokens.add_sign_in(stored, link.maker.token_hash):
            return None
        self._signed_in_this_run.add(hash_of(credentials.key))
        return credentials

    def _new_key(self, link: _Link, device: str | None, old: Token | None) -> Token:
        now = round(time.time())
        maker = self.tokens.find(link.maker.token_hash or "")
        name = sign_in_name(secrets.token_hex())
        # A cookie also reaches other ports, so a cookie that is sent as the old key replaces nothing.
        if old and old.is_browser_key:
            # `board serve` opens an ordinary link at each start, which must not make the board forget the browser.
            # And a link from a browser must not cut a sign-in loose from the token that it was made through.
            if (old.is_remembered and not link.is_remembered) or link.maker.name == BROWSER:
                return old
            name = old.own_name
        scopes = ("admin",) if link.is_remembered else ("read", "mark")
        expires = maker.expires if maker and maker.expires else now + SIGN_IN_SECONDS
        return Token(BROWSER, scopes, now, expires, name, device, maker.own_name if maker else OWNER)
