"""One `[[notify]]` table of `config.toml`. Its addresses are secrets, so no error here quotes a value."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from board.model.regexes import regex

HappeningType = Literal["waiting", "failed", "died", "done", "limit", "budget", "warning"]

_SCHEME = regex(r"[A-Za-z0-9][A-Za-z0-9+.-]{0,31}://")
_SECRET = regex(r"(whsec_)?([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?")


class Notify(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Where notifications go, and which ones."""

    url: str | None = None
    webhook: str | None = None
    command: tuple[str, ...] | None = None
    desktop: bool = False
    secret: str | None = None
    on: tuple[HappeningType, ...] = ("waiting", "failed", "died")
    after_seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 30
    remind_minutes: Annotated[float, msgspec.Meta(gt=0, le=10_080)] | None = None
    detail: bool = True

    def __post_init__(self) -> None:
        if sum(given is not None for given in (self.url, self.webhook, self.command)) + self.desktop != 1:
            raise ValueError("a [[notify]] needs exactly one of url, webhook, command and desktop = true")
        if self.url is not None and not _SCHEME.match(self.url):
            raise ValueError("url must be an Apprise URL, such as ntfys://ntfy.sh/TOPIC")
        if self.webhook is not None and not _is_web_address(self.webhook):
            raise ValueError("webhook must be an address like https://host/path, with no spaces")
        if self.command is not None and (not any(self.command[:1]) or "\0" in "".join(self.command)):
            raise ValueError('command must be a program and its arguments, such as ["my-script", "--urgent"]')
        if self.secret is not None and self.webhook is None:
            raise ValueError("secret signs only a webhook")
        if self.secret is not None and not _SECRET.fullmatch(self.secret):
            raise ValueError("secret must be whsec_ and then a key in base64, such as `openssl rand -base64 32` prints")


def _is_web_address(text: str) -> bool:
    try:
        address = urlsplit(text)
        is_whole = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
    return is_whole and text.isprintable() and " " not in text
