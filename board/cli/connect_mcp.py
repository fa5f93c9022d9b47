"""The part of `board connect` and `board disconnect` that is about the MCP server."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import click

from board.agents.shared.mcp_settings import SERVER_NAME
from board.install.connect import mcp_server
from board.install.connect.agent_cli import CLIS, SCOPES, Scope
from board.install.connect.changes import Change, SettingsError
from board.install.connect.mcp_server import MCP_CLIS, McpCli
from board.system.home import Home

ApplyOrShow = Callable[[Change, Home, bool, str], None]

option = click.option(
    "--mcp/--no-mcp",
    default=None,
    help="Also give it `board mcp`, so that it can ask about other sessions.  [default: as it is, else off]",
)


def choose(name: str | None, wanted: bool | None) -> list[McpCli]:
    """The CLIs whose MCP servers `board connect` changes."""
    if wanted is None:
        if name and name not in CLIS:
            raise click.ClickException(
                f"{MCP_CLIS[name].title} needs no hooks, since the board reads its files. "
                f"To give it the board's MCP server, run `board connect {name} --mcp`."
            )
        return []
    if name and name not in MCP_CLIS:
        raise click.ClickException(f"{CLIS[name].title} takes no MCP servers.")
    return [MCP_CLIS[name]] if name else list(filter(_is_installed, MCP_CLIS.values()))


def _is_installed(cli: McpCli) -> bool:
    if cli.name in CLIS:
        return CLIS[cli.name].is_installed()
    return bool(shutil.which(cli.name)) or any(map(Path.exists, cli.files("user")))


def connect(
    cli: McpCli, scope: Scope, home: Home, dry_run: bool, apply_or_show: ApplyOrShow, *, is_named: bool
) -> Path | None:
    """Returns the file that has the server. None if the CLI was skipped."""
    if not cli.files(scope):
        if is_named:
            raise SettingsError(
                f"{cli.title} loads no MCP servers from a project. Run `board connect {cli.name} --mcp`."
            )
        click.echo(f"{cli.title}: gets no MCP server, since it loads none from a project")
        return None
    change = cli.adding(scope, home)
    if not change.is_needed:
        click.echo(f"{cli.title}: already has the MCP server {SERVER_NAME} in {change.path}")
        return change.path
    if not mcp_server.can_run_board(sys.executable):
        raise SettingsError(
            f"{cli.title} could not start the MCP server, because `{sys.executable} -m board` works only with this "
            "shell's variables or folder. Install the board, and connect again."
        )
    headline = f"{cli.title}: {'would add' if dry_run else 'added'} the MCP server {SERVER_NAME} to {change.path}"
    apply_or_show(change, home, dry_run, headline)
    click.echo(f"  It reads the sessions in {home.root}. What an agent asks for goes to that agent's model provider.")
    if cli.mcp.advice:
        click.echo(f"  {cli.mcp.advice}")
    return change.path


def disconnect(cli: McpCli, scope: Scope | None, home: Home, dry_run: bool, apply_or_show: ApplyOrShow) -> None:
    paths = dict.fromkeys(path for each in ([scope] if scope else SCOPES) for path in cli.registered_in(each))
    if not paths and cli.name not in CLIS:
        click.echo(f"{cli.title}: not connected")
    for path in paths:
        change, verb = cli.removing(path, home), "would remove" if dry_run else "removed"
        apply_or_show(change, home, dry_run, f"{cli.title}: {verb} the MCP server {SERVER_NAME} from {path}")
