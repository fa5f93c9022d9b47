"""`board post`."""

import json
import os
import sys

import click

from board.cli import suggestions
from board.cli.locating import board_api
from board.cli.options import home_option, json_option
from board.cli.terminal import echo_json, plain_line
from board.client.hook import LABEL_VARIABLES
from board.system.home import Home


@click.command()
@click.argument("summary", nargs=-1)
@click.option("-s", "--session", help="The session's id. Without it, events are read as JSON from standard input.")
@click.option(
    "-k",
    "--kind",
    help="Such as message, edit, test, wait, idle or end.  [default: other]",
    shell_complete=suggestions.kinds,
)
@click.option("--detail", help="The body; - reads it from standard input.")
@click.option("--id", help="The event's id. Sending it again stores a revision if the event changed, else nothing.")
@click.option("--agent", help="The agent's id.  [default: $BOARD_AGENT_ID]")
@click.option("--name", help="The agent's name.  [default: $BOARD_AGENT_NAME]")
@click.option("--model", help="[default: $BOARD_MODEL]")
@click.option("--task", help="[default: $BOARD_TASK]")
@click.option("--title", help="The session's title.")
@click.option("--running", is_flag=True, default=None, help="Show it as the live line, and store nothing.")
@click.option("--ok/--failed", default=None, help="Whether a tool call succeeded.")
@json_option
@home_option
def post(home: Home, summary: tuple[str, ...], as_json: bool, **fields: str | bool | None) -> None:
    """Send one event, or those on standard input (an object, an array or JSON Lines).

    \b
      board post -s s1 --name Nell -k edit editing cart.py
      board post < events.jsonl
    """
    given = {name: value for name, value in fields.items() if value is not None}
    if "session" in given:
        if given.get("detail") == "-":
            given["detail"] = sys.stdin.buffer.read().decode(errors="replace")
        labels = {name: os.environ.get(variable) for name, variable in LABEL_VARIABLES.items()}
        body = json.dumps(labels | {"summary": " ".join(summary)} | given).encode()
    elif given or summary not in ((), ("-",)) or sys.stdin.isatty():
        raise click.ClickException("name the session with --session, or pipe whole events in as JSON")
    else:
        body = sys.stdin.buffer.read()
    receipt = board_api(home).call("POST", "/api/events", body=body)
    for warning in receipt.get("warnings", ()):
        click.echo(plain_line(f"Warning: {warning}"), err=True)
    if as_json:
        echo_json(receipt, indent=None)
