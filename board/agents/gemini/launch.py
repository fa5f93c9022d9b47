"""Tells the hook how a Gemini CLI process was started. This module is part of the installed hook."""

import os

from board.client.hook import Context
from board.client.processes import TERMINAL_DEVICES, arguments_of, hook_parent

_HEADLESS_FLAGS = ("-p", "--prompt", "--acp", "--experimental-acp")
_FLAGS_WITH_A_VALUE = ("-m", "--model", "-r", "--resume", "-i", "--prompt-interactive", "-e", "--approval-mode")


def describe(context: Context) -> Context:
    return context | {"entrypoint": _entrypoint(hook_parent())}


def _entrypoint(pid: str) -> str:
    """Returns "terminal", "headless", or "" where the process does not show which."""
    command = arguments_of(pid)
    script = next((index for index, word in enumerate(command) if index and not word.startswith("-")), None)
    if script is None:
        return ""
    arguments = command[script + 1 :]
    if any(word.partition("=")[0] in _HEADLESS_FLAGS for word in arguments):
        return "headless"
    try:
        streams = [os.readlink(f"/proc/{pid}/fd/{number}") for number in (0, 1)]
    except OSError:
        return ""
    if not all(stream.startswith(TERMINAL_DEVICES) for stream in streams):
        return "headless"
    # A prompt with no flag opens the terminal UI in some releases, and runs headless in others.
    pairs = zip(["", *arguments], arguments, strict=False)
    has_prompt = any(not word.startswith("-") and before not in _FLAGS_WITH_A_VALUE for before, word in pairs)
    return "" if has_prompt or "true" in (os.environ.get("CI"), os.environ.get("GITHUB_ACTIONS")) else "terminal"
