"""What driven sessions share, and which agents can be driven: from their specs, and `[agents]` in `config.toml`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from board.agents.catalog import AGENTS
from board.system.config import Agent, Config, ConfigError, load_config

if TYPE_CHECKING:
    from board.engine.approvals import Approvals
    from board.receivers.driven.folders import Folders
    from board.receivers.driven.records import Records

START_SECONDS = 60


class SessionContext(NamedTuple):
    """What all driven sessions share."""

    agents: Callable[[], dict[str, Agent]]
    folders: "Folders"
    records: "Records"
    approvals: "Approvals"
    check_capacity: Callable[[], None]
    """Raises Unavailable if no more agents may run."""


def drivable_agents(config: Config) -> dict[str, Agent]:
    """Every agent by name, each with a command. Raises ValueError for an agent that has none."""
    commands = {spec.name: spec.acp_command for spec in AGENTS if spec.acp_command}
    agents = dict.fromkeys(commands, Agent()) | config.agents
    for name, agent in agents.items():
        if not (command := agent.command or commands.get(name)):
            raise ValueError(f'`agents.{name}` needs a command, such as command = ["my-agent", "--acp"]')
        agents[name] = Agent(command, agent.permissions)
    return agents


def load_checked_config(path: Path) -> Config:
    """Like `load_config`, but also raises ConfigError for an agent with no command, which takes the specs to tell."""
    config = load_config(path)
    try:
        if config.agents:
            drivable_agents(config)
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config
