"""`board tag`, and the sending of `board run --tag`."""

import json
import time
from collections.abc import Mapping, Sequence

import click

from board.cli import suggestions, terminal
from board.cli.api import Api, Unreachable, find_session, session_path
from board.cli.locating import board_or_files
from board.cli.options import home_option, json_option
from board.client.destination import Destination
from board.client.spooling import spool_tagged_run
from board.model.masking import Masker
from board.model.tags import BadTags, checked_tags
from board.system.home import Home

_RUN_TIMEOUT_SECONDS = 1


@click.command()
@click.argument("session", shell_complete=suggestions.sessions)
@click.argument("tags", nargs=-1, metavar="[TAG]...", shell_complete=suggestions.from_rows("tags"))
@click.option("--remove", is_flag=True, help="Remove these tags.")
@json_option
@home_option
def tag(home: Home, session: str, tags: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Add tags to a session, and print all that it has. The start of its id is enough."""
    if tags or remove:
        check_tags(tags)
    with board_or_files(home) as api:
        row = find_session(api, session)
        if tags:
            change = json.dumps({"removeTags" if remove else "addTags": tags}).encode()
            row = api.call("PATCH", session_path(row["id"]), body=change)
    if as_json:
        terminal.echo_json(row["tags"])
    else:
        click.echo(terminal.plain_line(", ".join(row["tags"])) or "No tags.")


def check_tags(tags: Sequence[str]) -> None:
    try:
        if not checked_tags(tags, Masker()):
            raise click.UsageError("name at least one tag that is not empty")
    except BadTags as error:
        raise click.UsageError(str(error)) from None


def send_tagged_run(home: Home, to: Destination, run: Mapping[str, object]) -> bool:
    """Sends an `engine.run_tags.TaggedRun`, or spools it for this home's daemon. A failure never stops the command."""
    api, body = Api(to.url if "://" in to.url else f"http://{to.url}", home), json.dumps(run).encode()
    api.timeout = _RUN_TIMEOUT_SECONDS
    try:
        api.call("POST", "/ui/tagged-runs", body=body)
    except click.ClickException as error:
        problem = error.message
        if isinstance(error, Unreachable) and not to.is_other_board():
            try:
                if spool_tagged_run(to, time.time_ns() // 1000, body):
                    return True
                problem = f"{to.spool} is full"
            except OSError as cause:
                problem = f"cannot write to {to.spool}: {cause.strerror}"
        click.echo(f"The board did not get this run's tags: {terminal.plain_line(problem)}", err=True)
        return False
    return True
