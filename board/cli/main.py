"""Names the commands. Each is imported only when it runs, so that none pays for another's libraries."""

import gc
import importlib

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
    "token": "access",
    "search": "search",
    "usage": "usage",
    "export": "export",
    "forget": "upkeep",
    "prune": "upkeep",
    "scrub": "upkeep",
    "service": "service",
    "doctor": "doctor",
}
"""Each command, and the module beside this one that holds it."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        gc.set_threshold(50_000)  # at Python's 700, a tenth of a start goes on looking for cycles in what it loads
        members = vars(importlib.import_module(f"board.cli.{COMMANDS[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version"))
        return super().parse_args(ctx, ["serve", *args] if is_bare else args)


@click.group("board", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="%(prog)s %(version)s")
def main() -> None:
    """A local board for several coding agents at once. With no command, it serves."""
