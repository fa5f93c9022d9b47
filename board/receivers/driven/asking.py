"""Keeps a driven agent in a mode that asks, since `permissions` can decide only the requests that reach the board.

An agent's own settings may start it in a mode where it approves everything, or lets a model approve.
"""

import os
from collections.abc import Mapping
from typing import NamedTuple

from board.agents.catalog import AGENTS
from board.agents.spec import AgentSpec
from board.receivers.driven.acp_values import ModeChoice
from board.receivers.driven.errors import AgentFailed
from board.system.config import Agent

WAY_OUT = 'To run it without being asked, set permissions = "allow" for it in config.toml'


class KnownAgent(NamedTuple):
    """The spec that describes a running agent."""

    spec: AgentSpec
    is_certain: bool
    """False if only the name in `config.toml` suggests it, which the owner may have given to any program."""


def recognise(name: str, agent: Agent, reported_name: str) -> KnownAgent | None:
    """Goes by what the agent calls itself, then by its command, then by its name in `config.toml`."""
    drivable = [(spec, spec.acp_command[0]) for spec in AGENTS if spec.acp_command]
    # `npx` and `uvx` take the program's package as an argument, perhaps with a version.
    programs = {os.path.basename(word).partition("@")[0] for word in agent.command}
    candidates = [
        *(KnownAgent(spec, True) for spec, _ in drivable if spec.acp_name == reported_name),
        *(KnownAgent(spec, True) for spec, program in drivable if program in programs),
        *(KnownAgent(spec, False) for spec, _ in drivable if spec.name == name),
    ]
    return candidates[0] if candidates else None


def variables_for(name: str, agent: Agent) -> Mapping[str, str]:
    """The environment variables without which the agent has no mode that asks."""
    known = recognise(name, agent, reported_name="")
    return known.spec.acp_asking_variables() if known and agent.permissions != "allow" else {}


def mode_to_set(known: KnownAgent, modes: ModeChoice | None) -> str | None:
    """None if the agent asks already, or is not known to have modes. Raises AgentFailed if it offers none that asks."""
    asking = known.spec.acp_asking_modes
    if not asking or (modes.current in asking if modes else not known.is_certain):
        return None
    offered = modes.offered if modes else ()
    if wanted := next((mode for mode in asking if mode in offered), None):
        return wanted
    raise AgentFailed(
        f"offers no mode that asks for permission: the board needs {' or '.join(asking)}, "
        f"and it offers {', '.join(offered) or 'none'}. {WAY_OUT}"
    )


def self_approval(known: KnownAgent | None) -> str | None:
    """The setting by which the agent approves requests in any mode, if one is in force. This reads a file."""
    find = known.spec.acp_self_approval if known and known.is_certain else None
    return find() if find else None
