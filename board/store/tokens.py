"""Tokens, kept as hashes in `state/tokens.jsonl`. Commands and the daemon both write it, each under a lock."""

import contextlib
import hashlib
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from board.store.state_table import StateTable
from board.system.files import FileStamp, locked, stamp_of

SCOPES = ("post", "read", "run", "admin")
OWNER = "owner"
BROWSER = "browser"
"""The name that all the sign-ins of browsers share."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
SECRET_SHAPE = re.compile(r"board_[0-9a-f]{48}")


class TokenError(Exception):
    pass


class Token(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    scopes: tuple[str, ...]
    created: float
    expires: float | None = None
    sign_in: str | None = None
    """The name of a browser's sign-in, which its key and its cookie share."""
    device: str | None = None
    through: str | None = None
    """The name of the token or sign-in that made this sign-in's link, or `owner`."""

    @property
    def own_name(self) -> str:
        """The name that revokes this token or sign-in alone."""
        if self.name != BROWSER:
            return self.name
        # An earlier release stored no name. There, only the time links a key to its cookie.
        return self.sign_in or sign_in_name(hash_of(str(self.created)))

    @property
    def is_browser_key(self) -> bool:
        """Each sign-in has one key. It may also have a cookie, which can only read."""
        return self.name == BROWSER and self.scopes != ("read",)

    @property
    def is_remembered(self) -> bool:
        """Whether this is the key of a browser that may act across restarts."""
        return self.name == BROWSER and "admin" in self.scopes

    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


def sign_in_name(digits: str) -> str:
    """No token can have this name, because of the colon."""
    return f"{BROWSER}:{digits[:6]}"


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise TokenError("a token's name is 1 to 64 letters, digits, dots, dashes and underscores, such as ci-1")


def new_secret() -> str:
    return f"board_{secrets.token_hex(24)}"


def hash_of(secret: str) -> str:
    """A secret is 192 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = str(folder / "tokens.jsonl")
        self._stamp: FileStamp | None = None
        self._by_hash: dict[str, Token] = {}

    def find(self, secret_hash: str) -> Token | None:
        token = self._current().get(secret_hash)
        return None if token is None or token.has_expired() else token

    def all(self) -> list[Token]:
        return [token for token in self._current().values() if not token.has_expired()]

    def create(self, name: str, scopes: Iterable[str]) -> str:
        check_name(name)
        if name.lower() in (OWNER, BROWSER):
            raise TokenError(f"the name {name} is the board's own: choose another")
        secret = new_secret()
        with self._table() as table:
            if any(token.name == name for token in self.all()):
                raise TokenError(f"there is a token named {name} already: revoke it first, or choose another name")
            token = Token(name, tuple(scope for scope in SCOPES if scope in set(scopes)), round(time.time()))
            table.update({hash_of(secret): msgspec.to_builtins(token)})
        return secret

    def add_sign_in(self, by_hash: Mapping[str, Token], maker_hash: str | None) -> bool:
        """Stores a sign-in in place of any with its name, and drops the tokens that have expired.

        Returns False if the token that made the link is gone. That is checked under the lock, so that a sign-in cannot
        slip past the token's revocation.
        """
        names = {token.own_name for token in by_hash.values()}
        with self._table() as table:
            if maker_hash and self.find(maker_hash) is None:
                return False
            old = [key for key, token in self._current().items() if token.has_expired() or token.own_name in names]
            table.update(dict.fromkeys(old) | msgspec.to_builtins(by_hash))
        return True

    def revoke(self, name: str) -> set[str]:
        """Also ends the sign-ins that were made through it, directly or not, and returns their names."""
        with self._table() as table:
            tokens = self._current()
            named = {token.own_name for token in tokens.values() if name in (token.name, token.own_name)}
            if not named:
                raise TokenError(f"no token is named {name!r}: `board token list` names them")
            ended = set(named)
            while more := {token.own_name for token in tokens.values() if token.through in ended} - ended:
                ended |= more
            # The newest go first, so that a write which is cut short leaves no sign-in without its token.
            table.update({key: None for key, token in reversed(tokens.items()) if token.own_name in ended})
        return ended - named

    def _current(self) -> dict[str, Token]:
        """The tokens by hash. Every call checks the file with one `stat`, so that a revocation takes effect at once."""
        stamp = stamp_of(self._path)
        if stamp != self._stamp:
            self._stamp, self._by_hash = stamp, {}
            for key, value in StateTable(self._folder, "tokens").items():
                with contextlib.suppress(msgspec.ValidationError):
                    self._by_hash[key] = msgspec.convert(value, Token)
        return self._by_hash

    @contextlib.contextmanager
    def _table(self) -> Iterator[StateTable]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(self._folder / "tokens.lock", 5):
                yield StateTable(self._folder, "tokens")
        except OSError as error:
            reason = "another program has locked it" if isinstance(error, BlockingIOError) else error.strerror
            raise TokenError(f"cannot write {self._path}: {reason}") from None
