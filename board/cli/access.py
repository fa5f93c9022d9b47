"""`board token` and `board open`."""

import contextlib
import io
import os
import webbrowser
from collections.abc import Iterator
from datetime import datetime

import click

from board.cli.locating import board_api
from board.cli.options import home_option, json_option
from board.cli.terminal import echo_json, has_screen
from board.store.tokens import BROWSER, OWNER, SCOPES, Token, TokenError, Tokens
from board.system.home import Home

_REMEMBER_RISK = (
    "For 30 days, whoever has that browser or its stored key can answer your agents, and so run commands as you.\n"
    "`board token list` names each browser, and `board token revoke NAME` signs one out."
)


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
    """List the tokens, and each browser that is signed in. `browser` stands for all of those."""
    stored = Tokens(home.state).all()
    latest = {token.name: token for token in stored}
    scopes = {name: ("admin",) if name == BROWSER else token.scopes for name, token in latest.items()}
    keys = [token for token in stored if token.is_browser_key]
    if as_json:
        tokens = [{"name": name, "scopes": scopes[name], "created": latest[name].created} for name in latest]
        echo_json({"tokens": tokens, "browsers": list(map(_browser_fields, keys))})
    elif not latest:
        click.echo("There are no tokens. `board token create NAME --scope post` makes one.", err=True)
    else:
        lines = [(name, token, ",".join(scopes[name])) for name, token in latest.items()]
        lines += [(key.own_name, key, f"admin  {_browser_text(key)}") for key in keys]
        width = max(len(name) for name, _, _ in lines)
        for name, token, rest in lines:
            click.echo(f"{name:{width}}  {_minute(token.created)}  {rest}")


def _browser_fields(key: Token) -> dict[str, object]:
    return {
        "name": key.own_name,
        "device": key.device,
        "created": key.created,
        "expires": key.expires,
        "remembered": key.is_remembered,
        "through": key.through,
    }


def _browser_text(key: Token) -> str:
    through = f", through {'`board open`' if key.through == OWNER else key.through}" if key.through else ""
    rights = "acts" if key.is_remembered else "acts until the first restart, and reads"
    return f"{key.device or 'An unknown browser'}{through}: {rights} until {_minute(key.expires or 0)}"


def _minute(ts: float) -> str:
    return f"{datetime.fromtimestamp(ts):%Y-%m-%d %H:%M}"


@token.command()
@click.argument("name")
@home_option
def revoke(home: Home, name: str) -> None:
    """Revoke a token or a browser's sign-in at once, and close its open streams.

    The browsers that were signed in through it are signed out too. `browser` signs every browser out.
    """
    with _tokens(home) as tokens:
        also_ended = tokens.revoke(name)
    if name.partition(":")[0] == BROWSER:
        click.echo(f"{'Every browser' if name == BROWSER else name} is signed out.")
    else:
        click.echo(f"The token {name} is revoked.")
    for sign_in in sorted(also_ended):
        click.echo(f"{sign_in} was signed in through it, and is signed out.")


@click.command("open")
@click.option("--print", "only_print", is_flag=True, help="Print the link, and open no browser.")
@click.option("--qr", is_flag=True, help="Show a link to server.public_url as a QR code, good for ten minutes.")
@click.option(
    "--remember",
    is_flag=True,
    help="Let that browser act for 30 days, across restarts. So can whoever gets hold of it, or of its stored key.",
)
@home_option
def open_page(home: Home, only_print: bool, qr: bool, remember: bool) -> None:
    """Open the page, signed in as the owner. The link works once, for two minutes."""
    api = board_api(home)
    made = api.call("POST", "/ui/sign-in-links", {"public": int(qr), "remember": int(remember)})
    if (qr or remember) and "seconds" not in made:
        raise click.ClickException("the board that is running is too old for --qr and --remember: restart it")
    link = (made["publicUrl"] if qr else api.url) + made["path"]
    if remember:
        click.echo(_REMEMBER_RISK, err=True)
    if qr:
        click.echo(f"Scan this with the phone's camera. It works once, for {made['seconds'] // 60} minutes.", err=True)
        click.echo(_qr_code(link), color=True)  # `ssh host board open --qr` prints to a pipe, and still needs colours
    if qr or only_print or not (has_screen() or "BROWSER" in os.environ) or not webbrowser.open(link):
        click.echo(link)


def _qr_code(text: str) -> str:
    """Black on white in any terminal: a theme changes only the first 16 of the 256 colours."""
    import segno

    drawing = io.StringIO()
    segno.make_qr(text).terminal(drawing, compact=True)
    return "\n".join(click.style(line, fg=231, bg=16) for line in drawing.getvalue().splitlines())


@contextlib.contextmanager
def _tokens(home: Home) -> Iterator[Tokens]:
    try:
        home.create()
        yield Tokens(home.state)
    except TokenError as error:
        raise click.ClickException(str(error)) from None
    except BrokenPipeError:
        raise  # the reader of the output has gone, which is no fault of the home
    except OSError as error:
        raise click.ClickException(f"cannot use {home.root} as the board's home: {error.strerror}") from None
