"""What `board forward` has chosen, and the key by which a home is known. Both are owner-only files in `state/`."""

import hashlib
import ipaddress
import secrets
from urllib.parse import urlsplit

import msgspec

from board.model.forwarding import Share
from board.system.files import write_whole
from board.system.home import Home

_KEY_BYTES = 32


class Sharing(msgspec.Struct, frozen=True):
    """What leaves the machine. With no projects, every session does."""

    share: Share = "numbers"
    projects: tuple[str, ...] = ()

    def __str__(self) -> str:
        what = "everything" if self.share == "all" else "only numbers"
        return f"{what} from {', '.join(self.projects) or 'all projects'}"


class Settings(msgspec.Struct, frozen=True, rename="camel"):
    url: str
    token: str
    sharing: Sharing
    allow_http: bool = False

    def __repr__(self) -> str:
        return f"Settings({self.url!r})"  # the token must reach no traceback


def read_settings(home: Home) -> Settings | None:
    """None if nothing is forwarded. Raises ValueError with the cause if the file is unusable."""
    try:
        settings = msgspec.json.decode(home.forwarding.read_bytes(), type=Settings)
        checked_url(settings.url, settings.allow_http)
        checked_token(settings.token)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise ValueError(f"{home.forwarding} cannot be used: {getattr(error, 'strerror', None) or error}") from None
    return settings


def write_settings(home: Home, settings: Settings) -> None:
    write_whole(home.forwarding, msgspec.json.encode(settings), sync=True)


def checked_url(typed: str, allow_http: bool) -> str:
    """The receiver's address, with no slash at its end. Raises ValueError with the cause."""
    example = "write it like https://board.example.com"
    try:
        parts = urlsplit(typed.strip())
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise ValueError(f"the URL has an invalid host or port: {example}") from None
    if parts.scheme not in ("http", "https"):
        raise ValueError(f"the URL must start with https:// or http://: {example}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("the URL must hold no user name, password or query: put the token in BOARD_TOKEN")
    if not host or port == 0 or not (text := parts.geturl()).isprintable() or " " in text:
        raise ValueError(f"the URL has an invalid host or port: {example}")
    if parts.scheme == "http" and not allow_http and not _is_loopback(host):
        raise ValueError(
            f"the token and the sessions would travel to {host} unencrypted: use https:// or an SSH tunnel to "
            "localhost, or add --allow-http if you trust the network"
        )
    return text.rstrip("/")


def checked_token(typed: str) -> str:
    token = typed.strip()
    if not token:
        raise ValueError(
            "set BOARD_TOKEN to a token of the other board, from `board token create NAME --scope post` or "
            "`board team token NAME --scope post`"
        )
    if not (token.isascii() and token.isprintable()) or " " in token or len(token) > 1000:
        raise ValueError("BOARD_TOKEN must be a token alone, as the other board printed it")
    return token


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def own_key(home: Home) -> bytes:
    """A secret that never leaves the home. It is made at first use, and outlasts `--off`. Raises OSError."""
    if not home.forwarding_key.exists():
        write_whole(home.forwarding_key, secrets.token_hex(_KEY_BYTES).encode(), sync=True)
    return hashlib.sha256(home.forwarding_key.read_bytes().strip()).digest()


def home_id(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:32]
