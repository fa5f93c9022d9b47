"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path

import click

from board.cli.suggestions import Suggester, from_rows, outcomes, statuses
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
        _filter("--owner", "Only what this owner has forwarded.", from_rows("owner")),
        _filter("--host", "Only from this machine. The board's own is local.", from_rows("host", "local")),
        _filter("--branch", "Only on this branch.", from_rows("branch")),
        _filter("--tag", "Only with this tag.", from_rows("tags")),
        _filter("--ticket", "Only this ticket, such as SHOP-101, or 45 for #45.", from_rows("ticket")),
        _filter("--task", "Only this task.", from_rows("task")),
        _filter("--project", "Only this project, by its name or its folder.", from_rows("project")),
        _filter("--model", "Only what used this model, by its full name or its chip.", from_rows("chip")),
        _filter(
            "--agent", "Only this agent, by its id or name. You is your own sessions.", from_rows("agentName", "You")
        ),
        _filter("--source", "Only this source, such as an agent CLI's name.", from_rows("source")),
        _filter("--outcome", "Only done, failed, interrupted or died.", outcomes),
        _filter("--status", "Only waiting, working, idle, quiet or ended.", statuses),
    ):
        command = option(command)
    return command


def _filter(flag: str, meaning: str, suggester: Suggester) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(flag, multiple=True, help=meaning, shell_complete=suggester)
