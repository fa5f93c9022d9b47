"""`board run`."""

import errno
import os
import time
from importlib.util import find_spec

import click

from board.cli.options import home_option
from board.client.environment import labels, locate
from board.client.hook import LABEL_VARIABLES
from board.client.sender import Sender
from board.install.run.child import Child, exit_as
from board.install.run.report import RunReporter
from board.system.home import Home


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The agent's name.  [default: $BOARD_AGENT_NAME]")
@click.option("--task", help="Such as 45-fix-cart.md, which shows as #45.  [default: $BOARD_TASK]")
@click.option("--agent", help="The agent's id.  [default: a new one for this run]")
@click.option("--model", help="For a command that does not say.  [default: $BOARD_MODEL]")
@click.option("--tag", "tags", multiple=True, help="Tag its sessions. Can be repeated.")
@home_option
@click.argument("command", nargs=-1, required=True)
def run(
    home: Home,
    name: str | None,
    task: str | None,
    agent: str | None,
    model: str | None,
    tags: tuple[str, ...],
    command: tuple[str, ...],
) -> None:
    """Run a command, and label whatever it starts. A command that reports nothing gets a row of its own.

    \b
      board run --name Nell --task 45-fix-cart.md -- my-agent
    """
    given = labels(agent, name, model, task)
    own_agent = None
    if "agent" not in given or (name and not agent):
        given["agent"] = own_agent = f"run-{os.urandom(4).hex()}"
    environment = {key: value for key, value in os.environ.items() if key not in LABEL_VARIABLES.values()}
    environment |= {LABEL_VARIABLES[label]: text for label, text in given.items()}
    if home != Home.locate():
        environment["BOARD_HOME"] = str(home.root)
    board, row_id, started = locate(None, None, home.root), f"run-{os.urandom(6).hex()}", time.time()
    reporter = RunReporter(Sender(board), command, given, row_id, started)
    agents = [given[label] for label in ("agent", "name") if label in given]
    tagged_run = {"id": row_id, "tags": tags, "agents": agents, "ownAgent": own_agent, "since": started, "until": None}
    if tags:
        from board.cli import tagging  # it imports the HTTP client, which a run with no tags need not wait for

        tagging.check_tags(tags)
        is_tagged = tagging.send_tagged_run(home, board, tagged_run)
    try:
        child = Child(_adjusted(command), environment)
    except (OSError, ValueError) as error:
        is_missing = not isinstance(error, OSError) or error.errno == errno.ENOENT
        cause = "no such command" if is_missing else getattr(error, "strerror", error)
        problem, code = f"cannot run {command[0]!r}: {cause}", 127 if is_missing else 126
        click.echo(f"Error: {problem}", err=True)
        reporter.finish(code, problem)
    else:
        reporter.watch(child.pid)
        reporter.finish(code := child.wait())
    if tags and is_tagged:
        tagging.send_tagged_run(home, board, tagged_run | {"until": time.time()})
    exit_as(code)


def _adjusted(command: tuple[str, ...]) -> tuple[str, ...]:
    """Lets an agent change its own command line."""
    program = os.path.basename(command[0])
    # Importing the catalog would double the start-up time, so first check that the agent has a `running.py`.
    folder = f"board.agents.{program}"
    if not (program.isidentifier() and find_spec(folder) and find_spec(f"{folder}.running")):
        return command
    from board.agents.catalog import AGENTS

    adjust = next((agent.adjust_command for agent in AGENTS if agent.name == program), None)
    return adjust(command) if adjust else command
