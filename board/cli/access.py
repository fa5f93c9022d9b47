"""`board token` and `board open`."""

import contextlib
import os
import webbrowser
from collections.abc import Iterator
from datetime import datetime

import click

from board.cli.locating import board_api
from board.cli.options import home_option, json_option
from board.cli.terminal import echo_json, has_screen
from board.store.tokens import BROWSER, SCOPES, TokenError, Tokens
from board.system.home import Home


@click.group()
def token() -> None:
    """Make, list and revoke the tokens by which programs and other machines reach the board."""


@token.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(SCOPES),
    multiple=True,
    required=True,
    help="Send events, read them, drive agents, or do everything. It can be repeated.",
)
@home_option
def create(home: Home, name: str, scopes: tuple[str, ...]) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    with _tokens(home) as tokens:
        click.echo(tokens.create(name, scopes))


@token.command("list")
@json_option
@home_option
def list_tokens(home: Home, as_json: bool) -> None:
    """List the tokens. `browser` stands for every browser that is signed in."""
    latest = {token.name: token for token in Tokens(home.state).all()}
    scopes = {name: ("admin",) if name == BROWSER else token.scopes for name, token in latest.items()}
    if as_json:
        echo_json(
            {"tokens": [{"name": name, "scopes": scopes[name], "created": latest[name].created} for name in latest]}
        )
    elif not latest:
        click.echo("There are no tokens. `board token create NAME --scope post` makes one.", err=True)
    else:
        width = max(map(len, latest))
        for name, token in latest.items():
            click.echo(
                f"{name:{width}}  {datetime.fromtimestamp(token.created):%Y-%m-%d %H:%M}  {','.join(scopes[name])}"
            )


@token.command()
@click.argument("name")
@home_option
def revoke(home: Home, name: str) -> None:
    """Revoke a token at once, and close its open streams. `browser` signs every browser out."""
    with _tokens(home) as tokens:
        tokens.revoke(name)
    click.echo("Every browser is signed out." if name == BROWSER else f"The token {name} is revoked.")


@click.command("open")
@click.option("--print", "only_print", is_flag=True, help="Print the link, and open no browser.")
@home_option
def open_page(home: Home, only_print: bool) -> None:
    """Open the page, signed in as the owner. The link works once, for two minutes."""
    api = board_api(home)
    link = api.url + api.call("POST", "/ui/sign-in-links")["path"]
    if only_print or not (has_screen() or "BROWSER" in os.environ) or not webbrowser.open(link):
        click.echo(link)


@contextlib.contextmanager
def _tokens(home: Home) -> Iterator[Tokens]:
    try:
        home.create()
        yield Tokens(home.state)
    except TokenError as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"cannot use {home.root} as the board's home: {error.strerror}") from None
