"""Lists the commands. A command's module is imported only when the command runs, which keeps start-up short."""

import gc
import importlib
import importlib.util
import sys

import click

from board import __version__

COMMANDS = {
    "serve": "serve",
    "demo": "demo",
    "open": "access",
    "connect": "connect",
    "disconnect": "connect",
    "import": "importing",
    "post": "post",
    "run": "run",
    "ls": "read",
    "show": "read",
    "tail": "read",
    "jump": "jump",
    "status": "read",
    "tag": "tagging",
    "token": "access",
    "search": "search",
    "usage": "usage",
    "report": "report",
    "mcp": "mcp.command",
    "prices": "prices",
    "export": "read",
    "forget": "upkeep",
    "prune": "upkeep",
    "scrub": "upkeep",
    "notify": "notify",
    "forward": "forward",
    "service": "service",
    "team": "team",
    "doctor": "doctor",
}
"""Each command, and the module in this package that defines it."""


class _LazyGroup(click.Group):
    """A group that imports its commands lazily, and runs `serve` when no command is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.set_threshold(50_000)  # with the default of 700, garbage collection takes a tenth of the start-up time
        members = vars(importlib.import_module(f"board.cli.{COMMANDS[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if sys.platform == "win32" or importlib.util.find_spec("resource") is None:
            raise click.ClickException("the board runs on Linux and macOS. On Windows, run it and your agents in WSL")
        is_bare = not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version"))
        return super().parse_args(ctx, ["serve", *args] if is_bare else args)


@click.group("board", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(prog)s %(version)s")
def main() -> None:
    """A local board for several coding agents at once. With no command, runs `serve`."""
