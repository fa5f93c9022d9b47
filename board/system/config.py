"""The settings in `config.toml`. An unknown or wrong setting is an error, so that a typo cannot turn masking off."""

import functools
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import msgspec

from board.model.masking import Masker
from board.system.notify_settings import Notify
from board.system.public_url import public_origin

Rate = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Dollars = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Folder = Annotated[str, msgspec.Meta(pattern=r"^(/|~$|~/)[^\x00]*$")]


class ConfigError(ValueError):
    pass


class _Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    pass


class Server(_Section, frozen=True):
    allowed_hosts: tuple[str, ...] = ()
    public_url: str | None = None

    def __post_init__(self) -> None:
        if self.public_url is not None:
            msgspec.structs.force_setattr(self, "public_url", public_origin(self.public_url))

    def session_url(self, session_id: str, own_url: str) -> str:
        """The link to a session's page. `own_url` is the daemon's address, which serves if no public one is set."""
        return f"{self.public_url or own_url}/s/{quote(session_id, safe='')}"


class Masking(_Section, frozen=True):
    enabled: bool = True
    patterns: tuple[str, ...] = ()

    def masker(self) -> Masker:
        return _masker(self.patterns, self.enabled)


@functools.lru_cache(maxsize=1)
def _masker(patterns: tuple[str, ...], enabled: bool) -> Masker:
    """A masker compiles its patterns as it needs them, so a process keeps one from job to job."""
    return Masker(patterns, enabled)


class Follow(_Section, frozen=True):
    max_age_days: Positive | None = None
    folders: tuple[Folder, ...] = ()


class Retention(_Section, frozen=True):
    max_age_days: Positive | None = None
    max_size_mb: Positive | None = None


class Budget(_Section, frozen=True):
    """US dollars."""

    day: Dollars | None = None
    month: Dollars | None = None
    session: Dollars | None = None


class Price(_Section, frozen=True, rename="camel", omit_defaults=True):
    """US dollars for a million tokens."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = msgspec.field(default=None, name="cacheWrite1h")


class Agent(_Section, frozen=True):
    """An agent that can be driven. An agent that the board knows by name needs no command."""

    command: Annotated[tuple[Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")], ...], msgspec.Meta(min_length=1)] = ()
    permissions: Literal["ask", "allow", "deny"] = "ask"


class Driven(_Section, frozen=True):
    folders: tuple[Folder, ...] = ()
    max_agents: Annotated[int, msgspec.Meta(ge=1)] = 8
    idle_minutes: Annotated[float, msgspec.Meta(gt=0)] = 60


class Terminal(_Section, frozen=True):
    reply: bool = False


class Config(_Section, frozen=True):
    server: Server = Server()
    masking: Masking = Masking()
    follow: Follow = Follow()
    retention: Retention = Retention()
    prices: dict[str, Price] = {}
    budget: Budget = Budget()
    driven: Driven = Driven()
    terminal: Terminal = Terminal()
    agents: dict[str, Agent] = {}
    notify: tuple[Notify, ...] = ()


def load_config(path: Path) -> Config:
    try:
        config = msgspec.toml.decode(path.read_text("utf-8-sig"), type=Config)
        config.masking.masker()
    except FileNotFoundError:
        return Config()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        hint = ". Write [[notify]], in double brackets, above each target" if str(error).endswith("`$.notify`") else ""
        raise ConfigError(f"{path}: {str(error).replace('`$.', '`')}{hint}") from None
    return config
