"""Tells the hook how a Copilot CLI process was started. This module is part of the installed hook."""

from board.client.hook import Context
from board.client.processes import arguments_of, hook_parent, terminal_of

_HEADLESS_FLAGS = ("-p", "--prompt", "--acp", "--server", "--headless")


def describe(context: Context) -> Context:
    return context | {"entrypoint": _entrypoint(hook_parent())}


def _entrypoint(pid: str) -> str:
    """Returns "terminal", "headless", or "" where the process does not show which."""
    options = [word.partition("=")[0] for word in arguments_of(pid)[1:] if word.startswith("-")]
    # Short options can be joined, as in `-sp PROMPT`.
    if any(option in _HEADLESS_FLAGS or option.replace("s", "", 1).startswith("-p") for option in options):
        return "headless"
    return "terminal" if terminal_of(pid) else ""
