"""`board export`."""

import os
from pathlib import Path

import click

from board.cli.api import board_or_files, session_path
from board.cli.options import home_option
from board.cli.read import find_session
from board.system.home import Home


@click.command()
@click.argument("session")
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["md", "jsonl"]),
    help="Markdown to read, or JSON Lines for `board import`.  [default: as FILE ends, else md]",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write it here.")
@home_option
def export(home: Home, session: str, form: str | None, output: Path | None) -> None:
    """Print a session with its subagents. The start of its id is enough."""
    form = form or ("jsonl" if output and output.suffix == ".jsonl" else "md")
    with board_or_files(home) as api:
        content = api.download(f"{session_path(find_session(api, session)['id'])}/export", format=form)
    if output is None:
        return click.echo(content, nl=False)
    try:
        with open(output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise click.ClickException(f"cannot write {output}: {error.strerror}") from None
    return None
