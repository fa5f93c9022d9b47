"""`board report`."""

import click

from board.cli import suggestions, terminal
from board.cli.locating import board_or_files
from board.cli.options import filter_options, home_option, json_option
from board.system.home import Home


@click.command()
@click.option(
    "--by",
    default="ticket",
    show_default=True,
    help="Or branch, project, tag or owner.",
    shell_complete=suggestions.report_groupings,
)
@filter_options
@json_option
@home_option
def report(home: Home, by: str, as_json: bool, **filters: object) -> None:
    """Print today's work, or another period's, as Markdown."""
    with board_or_files(home) as api:
        if as_json:
            terminal.echo_json(api.get("/api/report", by=by, **filters))
        else:
            click.echo(api.download("/api/report", by=by, format="md", **filters), nl=False)
