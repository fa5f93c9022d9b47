"""`board run`."""

import errno
import os
import re
import subprocess

import click

from board.cli.options import home_option
from board.client.environment import LABEL_VARIABLES, labels, locate
from board.client.sender import Sender
from board.install.run.child import Child, exit_as
from board.install.run.report import Report
from board.system.home import Home


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The agent's name.  [default: $BOARD_AGENT_NAME]")
@click.option("--task", help="Such as 45-fix-cart.md, which shows as #45.  [default: $BOARD_TASK]")
@click.option("--agent", help="The agent's id.  [default: a new one for this run]")
@click.option("--model", help="For a command that does not say.  [default: $BOARD_MODEL]")
@home_option
@click.argument("command", nargs=-1, required=True)
def run(
    home: Home, name: str | None, task: str | None, agent: str | None, model: str | None, command: tuple[str, ...]
) -> None:
    """Run a command, and label whatever it starts. One that reports nothing gets a row of its own.

    \b
      board run --name Nell --task 45-fix-cart.md -- claude
    """
    given = labels(agent, name, model, task)
    if "agent" not in given or (name and not agent):
        given["agent"] = f"run-{os.urandom(4).hex()}"
    environment = {key: value for key, value in os.environ.items() if key not in LABEL_VARIABLES.values()}
    environment |= {LABEL_VARIABLES[label]: text for label, text in given.items()}
    if home != Home.locate():
        environment["BOARD_HOME"] = str(home.root)
    report = Report(Sender(locate(None, None, home.root)), command, given)
    try:
        child = Child(_outside_shared_daemon(command), environment)
    except (OSError, ValueError) as error:
        is_missing = not isinstance(error, OSError) or error.errno == errno.ENOENT
        cause = "no such command" if is_missing else getattr(error, "strerror", error)
        problem, code = f"cannot run {command[0]!r}: {cause}", 127 if is_missing else 126
        click.echo(f"Error: {problem}", err=True)
        report.finish(code, problem)
    else:
        report.watch(child.pid)
        report.finish(code := child.wait())
    exit_as(code)


def _outside_shared_daemon(command: tuple[str, ...]) -> tuple[str, ...]:
    """Codex's terminals share a daemon, whose hooks see the first one's labels. Releases that have it can opt out."""
    if os.path.basename(command[0]) != "codex" or any(re.match("--no-daemon$|--remote", word) for word in command):
        return command
    if command[1:2] in (("exec",), ("e",), ("review",)):
        return command  # headless, and so in a process of its own
    try:
        usage = subprocess.run([command[0], "--help"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return command
    return (command[0], "--no-daemon", *command[1:]) if b"--no-daemon" in usage else command
