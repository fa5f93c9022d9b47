"""Tells the hook how a Claude Code process was started, and whether its dialog is open.

This module is part of the installed hook.
"""

import os

from board.client.hook import Context
from board.client.processes import environment_of

ENTRYPOINT_VARIABLE = "CLAUDE_CODE_ENTRYPOINT"
TERMINAL_ENTRYPOINT = "cli"
CHILD_VARIABLE = "CLAUDE_CODE_CHILD_SESSION"


def describe(context: Context) -> Context:
    context = context | {"entrypoint": os.environ.get(ENTRYPOINT_VARIABLE, "")}
    if not _is_claude_code(context["pid"]):
        return context | {"pid": "", "tty": ""}
    # Claude Code sets these after it starts, so a process that started with one was run from inside another. Its
    # marker variable proves nothing, because its editor extensions also set that in a person's terminal.
    inherited = environment_of(context["pid"])
    is_nested = CHILD_VARIABLE in inherited or inherited.get(ENTRYPOINT_VARIABLE) == TERMINAL_ENTRYPOINT
    return context | {"nested": "1" if is_nested else ""}


def _is_claude_code(pid: str) -> bool:
    """With a shell prefix configured, the parent of the hook's shell may be a wrapper."""
    if "CLAUDE_PID" in os.environ:
        # CLAUDE_PID is only used as a check, because a release that does not set it inherits an outer session's.
        return os.environ["CLAUDE_PID"] == pid
    return not os.environ.get("CLAUDE_CODE_SHELL_PREFIX")


def is_dialog_open(context: Context, opened_by: float) -> bool:
    """Whether Claude Code's status file shows a dialog that has been open since that time, or longer."""
    import json  # too slow to import for every hook

    folder = os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
    try:
        os.kill(int(context["pid"]), 0)  # a killed process leaves its file behind
        with open(f"{folder}/sessions/{context['pid']}.json", "rb") as file:
            record = json.load(file)
        return bool(record["status"] == "waiting" and record["statusUpdatedAt"] / 1000 <= opened_by)
    except (OSError, ValueError, LookupError, TypeError):
        return False
