"""`board forget`, `board prune` and `board scrub`."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING

import click

from board.cli import suggestions, terminal
from board.cli.api import find_session, session_path
from board.cli.locating import board_or_files
from board.cli.options import home_option, json_option
from board.cli.terminal import plain_line
from board.model.jsontext import encode
from board.model.text import byte_size, counted
from board.system.home import Home

if TYPE_CHECKING:
    from board.cli.replies import PruneReply, ScrubReply

_POSITIVE = click.FloatRange(0, 1e12, min_open=True)

yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first. Without a terminal, nothing is asked.")


def _confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        click.confirm(f"{question} This cannot be undone.", abort=True, err=True)


@click.command()
@click.argument("sessions", nargs=-1, required=True, metavar="SESSION...", shell_complete=suggestions.sessions)
@yes_option
@home_option
def forget(home: Home, sessions: tuple[str, ...], yes: bool) -> None:
    """Delete sessions and their subagents for good. The start of an id is enough if you are asked first."""
    with board_or_files(home, timeout=None) as api:
        rows = {row["id"]: row for row in (find_session(api, session) for session in sessions)}
        # Without a confirmation, a repeated `forget job-1` must not match job-12.
        if (yes or not sys.stdin.isatty()) and (guessed := sorted(rows.keys() - set(sessions))):
            raise click.ClickException(f"no session has exactly that id; did you mean {plain_line(guessed[0])}?")
        gone: set[str] = set()
        for row in (row for row in rows.values() if row["id"] not in gone):
            _confirm(f"Forget {plain_line(row['label'])}, {plain_line(row['title'] or row['id'])[:60]!r}?", yes)
            ids = api.call("DELETE", session_path(row["id"]))["forgotten"]
            gone.update(ids)
            subagents = f" and {counted(len(ids) - 1, 'subagent')}" if len(ids) > 1 else ""
            click.echo(f"Forgot {plain_line(row['id'])}{subagents}.")


@click.command()
@click.option(
    "--max-age",
    "--older-than",
    type=_POSITIVE,
    metavar="DAYS",
    help="Forget sessions that have been silent for longer.",
)
@click.option(
    "--max-size", type=_POSITIVE, metavar="MB", help="Forget the oldest sessions until the logs fit in this size."
)
@click.option("--dry-run", is_flag=True, help="Only list the sessions that would be forgotten.")
@yes_option
@json_option
@home_option
def prune(home: Home, max_age: float | None, max_size: float | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Forget old sessions, with their subagents. Live sessions always stay."""
    if max_age is None and max_size is None:
        raise click.ClickException("give --max-age DAYS, --max-size MB or both")
    limits = {"maxAgeDays": max_age, "maxSizeMb": max_size}
    with board_or_files(home, timeout=None) as api:
        reply: PruneReply = api.call("POST", "/api/prune", body=encode(limits | {"dryRun": True}))
        if reply["sessions"] and not dry_run:
            _confirm(f"Forget {counted(len(reply['sessions']), 'session')} ({byte_size(reply['bytes'])})?", yes)
            reply = api.call("POST", "/api/prune", body=encode(limits))
    if as_json:
        return terminal.echo_json(reply)
    for session in reply["sessions"]:
        about = plain_line(f"{session['id']}  {session['label']}  {plain_line(session['title'])[:60]}")
        click.echo(f"{datetime.fromtimestamp(session['last']):%Y-%m-%d}  {byte_size(session['bytes']):>9}  {about}")
    verb = "Would forget" if dry_run else "Forgot"
    return click.echo(f"{verb} {counted(len(reply['sessions']), 'session')}, {byte_size(reply['bytes'])}.")


@click.command()
@home_option
def scrub(home: Home) -> None:
    """Mask secrets in what is already stored, with the patterns that config.toml has now."""
    with board_or_files(home, timeout=None) as api:
        done: ScrubReply = api.call("POST", "/api/scrub")
    click.echo(f"Masked {counted(done['lines'], 'line')} in {done['changed']:,} of {counted(done['logs'], 'log')}.")
    if done["needsRestart"]:
        click.echo("The running board still masks new events with the old patterns: restart it.", err=True)
    for session_id, reason in done["failures"].items():
        click.echo(plain_line(f"{session_id}: {reason}"), err=True)
    if done["failures"]:
        raise click.ClickException(f"{counted(len(done['failures']), 'log')} could not be scrubbed")
