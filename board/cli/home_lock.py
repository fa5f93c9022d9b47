"""Locks a home and loads its settings, for the daemon or for a command that works while the daemon is down."""

import contextlib
from collections.abc import Iterator

import click

from board.receivers.driven.config import load_checked_config
from board.system.config import Config, ConfigError
from board.system.home import Home
from board.system.lock import HomeInUse, own_home


@contextlib.contextmanager
def locked_home(home: Home) -> Iterator[Config]:
    with contextlib.ExitStack() as held:
        try:
            config = load_checked_config(home.config)
            home.create()
            held.enter_context(own_home(home))
        except (ConfigError, HomeInUse) as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            raise click.ClickException(f"cannot use {home.root} as the board's home: {error.strerror}") from None
        yield config
