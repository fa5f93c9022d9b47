"""The `--status-line` part of `board connect` and `board disconnect`."""

from collections.abc import Callable, Sequence

import click

from board.agents.catalog import agent_named
from board.install.connect import status_line
from board.install.connect.agent_cli import CLIS, AgentCli, Scope, SettingsCli
from board.install.connect.changes import Change
from board.install.connect.hook_copy import HookCopy
from board.system.home import Home

Apply = Callable[[Change, Home, bool, str], None]
"""Makes a change, or in a dry run shows it, under a headline."""

_CLIS = [cli for cli in CLIS.values() if (spec := agent_named(cli.name)) and spec.read_status_line]
_TITLES = " and ".join(cli.title for cli in _CLIS)

option = click.option(
    "--status-line/--no-status-line",
    default=None,
    help=f"Read context windows and plan limits from {_TITLES}'s status line.  [default: as it is, else off]",
)


def check_choice(chosen: Sequence[AgentCli], scope: Scope) -> None:
    example = f"run `board connect {_CLIS[0].name} --status-line`"
    if not any(cli in _CLIS for cli in chosen):
        raise click.ClickException(f"--status-line is for {_TITLES} alone: {example}.")
    if scope != "user":
        raise click.ClickException(
            f"--status-line is for your user settings, since a project's would hide yours: {example}."
        )


def connect(cli: AgentCli, scope: Scope, is_wanted: bool | None, home: Home, dry_run: bool, apply: Apply) -> None:
    if not (cli in _CLIS and isinstance(cli, SettingsCli) and scope == "user"):
        return
    path = cli.settings_path(scope)
    if is_wanted is False:
        disconnect(cli, scope, home, dry_run, apply)
    elif not (is_wanted or status_line.is_connected(path)):
        click.echo(f"  For its context window and your plan's limits, run `board connect {cli.name} --status-line`.")
    elif (change := status_line.adding(path, HookCopy(home).status_command(cli.name))).is_needed:
        verb = "would now send" if dry_run else "now sends"
        apply(change, home, dry_run, f"{cli.title}: the status line {verb} a copy of its input to the board")
    else:
        click.echo(f"{cli.title}: the status line already sends a copy of its input to the board")


def disconnect(cli: AgentCli, scope: Scope, home: Home, dry_run: bool, apply: Apply) -> None:
    if not (cli in _CLIS and isinstance(cli, SettingsCli) and scope == "user"):
        return
    if (change := status_line.removing(cli.settings_path(scope), home)).is_needed:
        apply(change, home, dry_run, f"{cli.title}: {'would put' if dry_run else 'put'} the status line back as it was")
