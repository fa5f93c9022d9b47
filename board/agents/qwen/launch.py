"""Tells the hook how a Qwen Code process was started. This module is part of the installed hook."""

from board.client.hook import Context
from board.client.processes import arguments_of, hook_parent, terminal_of

_HEADLESS_FLAGS = ("-p", "--prompt", "--acp", "--experimental-acp", "--input-format")
_FLAGS_WITH_A_VALUE = "-m --model -r --resume -i --prompt-interactive -e --approval-mode --auth-type --session-id"


def describe(context: Context) -> Context:
    return context | {"entrypoint": _entrypoint(hook_parent())}


def _entrypoint(pid: str) -> str:
    """Returns "terminal", "headless", or "" where the process does not show which."""
    command = arguments_of(pid)[1:]
    if any(word.partition("=")[0] in _HEADLESS_FLAGS for word in command):
        return "headless"
    # The first plain word is the script. Another may be a prompt, which runs headless, or an unknown flag's value.
    takes_value = _FLAGS_WITH_A_VALUE.split()
    pairs = zip(["", *command], command, strict=False)
    plain_words = [word for before, word in pairs if not word.startswith("-") and before not in takes_value]
    return "terminal" if len(plain_words) == 1 and terminal_of(pid) else ""
