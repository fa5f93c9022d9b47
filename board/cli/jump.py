"""`board jump`."""

import click

from board.cli import suggestions
from board.cli.api import find_session, session_path
from board.cli.locating import board_api
from board.cli.options import home_option
from board.cli.terminal import plain_line
from board.model.pane import pane_name
from board.system.home import Home


@click.command()
@click.argument("session", required=False, shell_complete=suggestions.sessions)
@home_option
def jump(home: Home, session: str | None) -> None:
    """Select a session's tmux pane. With no session, that of the longest wait."""
    api = board_api(home)
    path = "/api" if session is None else session_path(find_session(api, session)["id"])
    try:
        reply = api.call("POST", f"{path}/jump")
    except click.ClickException as refusal:
        raise click.ClickException(plain_line(refusal.message)) from None
    click.echo(plain_line(f"Selected {pane_name(reply['tmux'])}."))
    if reply["attach"]:
        click.echo(plain_line(f"No terminal is attached to that tmux server. Run: {reply['attach']}"))
