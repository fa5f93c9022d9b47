"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

from board.system.home import Home

home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda _context, _option, chosen: Home.locate(chosen),
    help="The board's folder.  [default: $BOARD_HOME, else ~/.agent-board]",
)
no_open_option = click.option("--no-open", is_flag=True, help="Do not open the page in a browser.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """The filters of `GET /api/sessions`, under the same names."""
    for option in (
        click.option("--until", metavar="TIME", help="Only before this time, or up to the end of this period."),
        click.option("--since", metavar="TIME", help="Only from this time on, such as 2026-03-09, 7d or today."),
        click.option("--owner", multiple=True, help="Only what this owner has forwarded."),
        click.option("--host", multiple=True, help="Only from this machine. The board's own is local."),
        click.option("--branch", multiple=True, help="Only on this branch."),
        click.option("--tag", multiple=True, help="Only with this tag."),
        click.option("--ticket", multiple=True, help="Only this ticket, such as SHOP-101, or 45 for #45."),
        click.option("--task", multiple=True, help="Only this task."),
        click.option("--project", multiple=True, help="Only this project, by its name or its folder."),
        click.option("--model", multiple=True, help="Only what used this model, by its full name or its chip."),
        click.option("--agent", multiple=True, help="Only this agent, by its id or name. You is your own sessions."),
        click.option("--source", multiple=True, help="Only this source, such as an agent CLI's name."),
        click.option("--outcome", multiple=True, help="Only done, failed, interrupted or died."),
        click.option("--status", multiple=True, help="Only waiting, working, idle, quiet or ended."),
    ):
        command = option(command)
    return command
