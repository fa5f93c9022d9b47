"""Options that several commands share."""

from pathlib import Path

import click

from board.home import Home

home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda _context, _option, chosen: Home.locate(chosen),
    help="The board's folder.  [default: $BOARD_HOME, else ~/.agent-board]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
