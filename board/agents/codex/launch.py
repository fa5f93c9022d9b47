"""Tells the hook how a Codex process was started. This module is part of the installed hook.

Codex can run the sessions of every terminal in one shared server. That server has the environment of the first
terminal, so its BOARD_* variables say nothing about a later session.
"""

from board.client.hook import VARIABLES, Context
from board.client.processes import arguments_of, environment_of, hook_parent, parent_of

HEADLESS_SUBCOMMANDS = ("exec", "e", "review")

_MAX_ANCESTORS = 32


def describe(context: Context) -> Context:
    arguments = arguments_of(hook_parent())
    if not arguments or is_shared_server(arguments):
        return {"host": context["host"]}
    subcommand = next((word for word in arguments[1:] if word != "--no-daemon"), "")
    # For any other subcommand, the transcript tells.
    return context | {"entrypoint": "headless" if subcommand in HEADLESS_SUBCOMMANDS else ""}


def drop_inherited(context: Context) -> Context:
    """An agent that was started through the shared server keeps only the values that differ from the server's."""
    if not (server := _shared_server_above(hook_parent())):
        return context
    inherited = environment_of(server)
    return context | {
        key: "" for key, name in VARIABLES.items() if not inherited or inherited.get(name) == context[key]
    }


def is_shared_server(arguments: list[str]) -> bool:
    """A server that talks on its standard streams is not shared: it belongs to the program that started it."""
    listens = any(word.startswith(("unix:", "ws:", "--listen=unix:", "--listen=ws:")) for word in arguments)
    return "app-server" in arguments and (listens or "--managed-daemon" in arguments)


def _shared_server_above(pid: str) -> str:
    for _ in range(_MAX_ANCESTORS):
        pid = parent_of(pid)
        if not pid or is_shared_server(arguments_of(pid)):
            return pid
    return ""
