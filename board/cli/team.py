"""`board team`, and its commands for an admin. They work on the database itself, so they need no running server."""

import contextlib
import importlib.util
import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

from board.cli.options import json_option, no_open_option
from board.cli.terminal import echo_json
from board.store.tokens import TokenError
from board.system.home import DEFAULT_PORT

if TYPE_CHECKING:
    from board.team.connecting import Connection

_PORT = click.IntRange(0, 65535)
_DEFAULT_PORT = DEFAULT_PORT + 1  # its machine may run an ordinary board too

database_option = click.option(
    "--database",
    "url",
    metavar="URL",
    envvar="BOARD_DATABASE_URL",
    show_envvar=True,
    required=True,
    help="The team's PostgreSQL, such as postgresql://USER:PASSWORD@HOST/NAME.",
)


@contextlib.contextmanager
def team_errors() -> Iterator[None]:
    """Import `board.team` inside this, since it needs the extra."""
    if not all(map(importlib.util.find_spec, ("psycopg", "psycopg_pool"))):
        raise click.ClickException(
            "a team's board needs the extra `team`: in the project's folder, run pipx install --force '.[team]', "
            "or install '.[team]' with uv or pip if you installed the board that way. "
            "From a git URL, install 'agent-activity-board[team] @ git+URL'"
        )
    from board.team.connecting import DatabaseDown, SetupError

    try:
        yield
    except (SetupError, DatabaseDown, TokenError) as error:
        raise click.ClickException(str(error)) from None


@contextlib.contextmanager
def _database(url: str) -> Iterator["Connection"]:
    with team_errors():
        from board.team import schema
        from board.team.connecting import checked_address, connected

        with connected(checked_address(url)) as connection:
            schema.prepare(connection)
            yield connection


@click.group()
def team() -> None:
    """Serve and manage a team's board, on PostgreSQL."""


@team.command()
@database_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=_PORT, default=_DEFAULT_PORT, show_default=True, help="0 takes any free port.")
def serve(url: str, host: str, port: int) -> None:
    """Run a server of the team's board. Any number can share one database."""
    with team_errors():
        from board.cli import team_serving

        team_serving.serve(url, host, port)


@team.command()
@click.option("--port", type=_PORT, default=0, help="The port to listen on.  [default: any free one]")
@no_open_option
def demo(port: int, no_open: bool) -> None:
    """Play a sample of several members on a scratch PostgreSQL."""
    with team_errors():
        from board.cli import team_serving

        team_serving.play_sample(port, not no_open)


@team.command("token")
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(("post", "read", "admin")),
    multiple=True,
    required=True,
    help="Forward one's own sessions, read everybody's, or do everything. It can be repeated.",
)
@database_option
def create_token(name: str, scopes: tuple[str, ...], url: str) -> None:
    """Print a new token for the member NAME. Only its hash is kept, so it cannot be shown again."""
    with _database(url) as connection:
        from board.team import tokens

        click.echo(tokens.create(connection, name, scopes))


@team.command("tokens")
@json_option
@database_option
def list_tokens(as_json: bool, url: str) -> None:
    """List the tokens."""
    with _database(url) as connection:
        from board.team import tokens

        stored = tokens.listed(connection)
    if as_json:
        fields = ("id", "name", "scopes", "created")
        echo_json({"tokens": [{name: getattr(token, name) for name in fields} for token in stored]})
    elif not stored:
        click.echo("There are no tokens. `board team token NAME --scope post` makes one.", err=True)
    else:
        width = max(len(token.id) for token in stored)
        for token in stored:
            created = datetime.fromtimestamp(token.created)
            click.echo(f"{token.id:{width}}  {created:%Y-%m-%d %H:%M}  {','.join(token.scopes)}")


@team.command()
@click.argument("name")
@database_option
def revoke(name: str, url: str) -> None:
    """Revoke a member's tokens on every server at once, or one token by its id. The sessions stay."""
    with _database(url) as connection:
        from board.team import tokens

        count = tokens.revoke(connection, name)
    if not count:
        raise click.ClickException(f"no token is named {name!r}: `board team tokens` names them")
    click.echo(f"Revoked {_counted(count, 'token')} of {name.partition(':')[0]}.")


@team.command()
@click.argument("name")
@database_option
def remove(name: str, url: str) -> None:
    """Delete a member's sessions for good, and revoke the member's tokens."""
    with _database(url) as connection:
        from board.team import removing

        count = removing.remove_member(connection, name)
    click.echo(f"Deleted {_counted(count, 'session')} of {name}, who now has no token.")


@team.command()
@click.argument("days", type=float, required=False)
@click.option("--off", is_flag=True, help="Keep every session.")
@database_option
def retention(days: float | None, off: bool, url: str) -> None:
    """Keep a session for DAYS after its last activity. With no DAYS, show the retention."""
    if off and days is not None:
        raise click.UsageError("give either DAYS or --off")
    with _database(url) as connection:
        from board.team import removing, settings

        if off or days is not None:
            try:
                settings.set_retention(connection, days)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint="DAYS") from None
            while removing.expire_some(connection, time.time()):
                pass
        kept = settings.read(connection).retention_days
    how_long = f"{_counted(kept, 'day')} after its last activity" if kept else "good"
    click.echo(f"A session is kept for {how_long}.")


@team.command()
@click.option("--batches", type=click.IntRange(30, 10**9), help="The most batches that a member sends in a minute.")
@click.option("--megabytes", type=click.IntRange(1, 10**9), help="The most megabytes, unpacked, in an hour.")
@database_option
def limit(batches: int | None, megabytes: int | None, url: str) -> None:
    """Set or show each member's rate limit."""
    with _database(url) as connection:
        from board.team import settings

        if batches or megabytes:
            settings.set_rate_limit(connection, batches, megabytes)
        _, batches, megabytes = settings.read(connection)
    click.echo(f"Each member may send {batches:,} batches a minute, and {megabytes:,} MB an hour.")


def _counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'s' * (count != 1)}"
