"""Lists the commands. A command's module is imported only when the command runs, which keeps start-up short."""

import gc
import importlib
import importlib.util
import sys
from typing import NamedTuple

import click
from click.shell_completion import CompletionItem

from board import __version__


class _Entry(NamedTuple):
    """What the help and the shell's completion can know of a command without importing it."""

    module: str
    """The module in this package that defines the command."""
    summary: str


_BY_TASK = {
    "Set up": {
        "serve": _Entry("serve", "Run the board."),
        "demo": _Entry("demo", "Play a sample on a scratch board."),
        "connect": _Entry("connect", "Add the board's hooks to your agents."),
        "disconnect": _Entry("connect", "Take the hooks out again."),
        "service": _Entry("service", "Start the board at login."),
        "completion": _Entry("completion", "Set up Tab completion in your shell."),
        "doctor": _Entry("doctor", "Say what works and how to mend the rest."),
    },
    "See who needs you": {
        "open": _Entry("access", "Sign a browser or a phone in to the page."),
        "ls": _Entry("read", "List sessions or watch them live."),
        "status": _Entry("read", "Print one line for a status bar."),
        "jump": _Entry("jump", "Go to a session's tmux pane."),
        "tail": _Entry("read", "Follow events as they arrive."),
        "notify": _Entry("notify", "Send a test notification."),
    },
    "Look back": {
        "show": _Entry("read", "Print one session and its timeline."),
        "search": _Entry("search", "Find events by their words."),
        "report": _Entry("report", "Print a day's or a week's work as Markdown."),
        "usage": _Entry("usage", "Sum up tokens and cost."),
        "prices": _Entry("prices", "Show or update the models' prices."),
        "mcp": _Entry("mcp.command", "Let an agent ask about the history over MCP."),
    },
    "Put work on the board": {
        "run": _Entry("run", "Run a command under a name and a task."),
        "post": _Entry("post", "Send an event from a script."),
        "tag": _Entry("tagging", "Add or remove a session's tags."),
        "import": _Entry("importing", "Copy in transcripts or exports."),
    },
    "Share": {
        "export": _Entry("read", "Print a session as Markdown or JSON Lines."),
        "token": _Entry("access", "Manage the tokens of programs and browsers."),
        "forward": _Entry("forward", "Copy this board's sessions to another board."),
        "team": _Entry("team", "Serve and manage a team's board."),
    },
    "Clean up": {
        "forget": _Entry("upkeep", "Delete sessions for good."),
        "prune": _Entry("upkeep", "Delete old sessions."),
        "scrub": _Entry("upkeep", "Mask secrets in what is already stored."),
    },
}
_ENTRIES = {name: entry for entries in _BY_TASK.values() for name, entry in entries.items()}
COMMANDS = {name: entry.module for name, entry in _ENTRIES.items()}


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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, entries in _BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in entries.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)  # a group's own method imports every command
        return [*(CompletionItem(name, help=_ENTRIES[name].summary) for name in names), *options]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if sys.platform == "win32" or importlib.util.find_spec("resource") is None:
            raise click.ClickException("the board runs on Linux and macOS. On Windows, run it and your agents in WSL")
        if ctx.resilient_parsing and not args:  # the shell is completing the command's name
            return super().parse_args(ctx, args)
        is_bare = not args or (args[0].startswith("-") and args[0] not in ("-h", "--help", "--version"))
        return super().parse_args(ctx, ["serve", *args] if is_bare else args)


@click.group(
    "board",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`board COMMAND --help` explains a command and its options.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def main() -> None:
    """A local board for several coding agents at once. With no command, runs `serve`."""
