"""Locks a home and loads its settings, for the daemon or for a command that works while the daemon is down."""

import contextlib
from collections.abc import Iterator

import click

from board.receivers.driven.config import load_checked_config
from board.system.config import Config, ConfigError
from board.system.home import Home
from board.system.lock import HomeInUse, daemon_starting, own_home


class HomeBusy(click.ClickException):
    """A daemon or another command holds the home's lock."""


@contextlib.contextmanager
def locked_home(home: Home, *, is_daemon: bool = False) -> Iterator[Config]:
    with contextlib.ExitStack() as held:
        try:
            config = load_checked_config(home.config)
            home.create()
            with daemon_starting(home) if is_daemon else contextlib.nullcontext():
                held.enter_context(own_home(home))
        except HomeInUse as error:
            raise HomeBusy(str(error)) from None
        except ConfigError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            raise click.ClickException(f"cannot use {home.root} as the board's home: {error.strerror}") from None
        yield config
